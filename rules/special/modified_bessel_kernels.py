"""I and K, with their derivatives, at every real order v and argument x.

The costly parts are fused one by one, so that a rare case is compiled only when it occurs.
"""

import math
from collections.abc import Callable

from rules._internal import routines
from rules.authoring import Array, branch, fused, namespace
from rules.special import jets
from rules.special.evaluation import LEAST, is_single, on_columns
from rules.special.jets import Jet, jet, times
from rules.special.modified_bessel_methods import (
    by_debye,
    i_by_series,
    is_near,
    log_factorials,
    log_i_by_series,
    log_of_k,
    unit_of,
)

_BLOCK = 512


def _shifted(log_f: Jet, x: Array, rate: int) -> Jet:
    """The jet of log f + rate x."""
    if not rate:
        return log_f
    changes = {"": rate * x, "x": rate * unit_of(x)}
    return {k: d + changes[k] if k in changes else d for k, d in log_f.items()}


def _exponential(log_f: Jet, x: Array, wrt: str) -> Array:
    """A derivative of f, which may be in range where f is not."""
    xp, n = namespace(x), wrt.count("x")
    size = log_f[""] - n * xp.log(unit_of(x)) if n else log_f[""]
    if not wrt:
        return xp.exp(size)
    half = xp.where(log_f[""] == -math.inf, 0, xp.exp(size / 2))
    return times(half, times(jets.relative(log_f)[wrt], half))


def _without_unit(log_f: Jet, unit: Array, wrt: str) -> Array:
    y = log_f[wrt]
    for _ in range(wrt.count("x")):
        y = times(y, 1 / unit)
    return y


def _reflection(a: Array, wrt: str) -> Jet:
    """The jet of c = 2 sin(π a) / π, for which I at order -a is I + c K."""
    xp, whole = namespace(a), namespace(a).round(a)
    sign, angle = 1 - 2 * (whole % 2), math.pi * (a - whole)
    sine, cosine = sign * xp.sin(angle), sign * xp.sin(math.pi * (0.5 - xp.abs(a - whole)))
    zero = xp.zeros_like(a)
    c = jet(wrt, 2 / math.pi * sine, v=lambda: 2 * cosine, vv=lambda: -2 * math.pi * sine)
    return {k: zero + d for k, d in c.items()}


def _k(v: Array, x: Array, wrt: str, form: str) -> Array:
    log_k = _shifted(log_of_k(namespace(v).abs(v), x, wrt=wrt), x, 0 if form == "scaled" else -1)
    return _without_unit(log_k, unit_of(x), wrt) if form == "log" else _exponential(log_k, x, wrt)


def _log_i_by_debye(v: Array, x: Array, wrt: str, scaled: bool) -> Jet:
    log_i = _shifted(by_debye(v, x, wrt, 1), x, 0 if scaled else 1)
    if not scaled:
        log_i[""] = namespace(x).where(x == math.inf, x, log_i[""])
    return log_i


@fused(ndim=1, least=LEAST)
def _i_given(v: Array, x: Array, *log_factorial: Array, wrt: str, scaled: bool) -> Array:
    return routines.either(
        is_near(v, x),
        lambda: i_by_series(v, x, log_factorial, wrt, scaled),
        lambda: _exponential(_log_i_by_debye(v, x, wrt, scaled), x, wrt),
    )


@fused(ndim=1, least=LEAST)
def _log_i_given(v: Array, x: Array, unit: Array, *log_factorial: Array, wrt: str) -> Jet:
    return routines.either(
        is_near(v, x),
        lambda: log_i_by_series(v, x, log_factorial, wrt, unit),
        lambda: _log_i_by_debye(v, x, wrt, False),
    )


def _i_of_positive(v: Array, x: Array, wrt: str, scaled: bool) -> Array:
    return _i_given(v, x, *log_factorials(v, wrt), wrt=wrt, scaled=scaled)


def _log_i_of_positive(v: Array, x: Array, wrt: str, unit: Array) -> Jet:
    return _log_i_given(v, x, unit, *log_factorials(v, wrt), wrt=wrt)


def _from_order_zero(slope: Array, v: Array, x: Array, form: str) -> Array:
    """Mends the slope of I in a small v ≥ 0, where the terms of the series cancel.

    At 0 it is -K, far smaller than I. From there Gauss's two-point rule integrates the curvature.
    """
    xp = namespace(v)
    small = (v < (0.2 if is_single(v) else 1e-3)) & (x > 1)

    def mended() -> Array:
        size, xs = log_of_k(0 * v, x, wrt="")[""] - x, xp.stack([x, x])
        nodes = xp.stack([v * (0.5 - 12**-0.5), v * (0.5 + 12**-0.5)])
        if form == "log":
            curvatures = _log_i_of_positive(nodes, xs, "vv", unit_of(xs))["vv"]
            size = size - xp.log(routines.i0e(x)) - x
        else:
            curvatures = _i_of_positive(nodes, xs, "vv", form == "scaled")
            size = size - x if form == "scaled" else size
        return xp.where(small, times(v, xp.mean(curvatures, axis=0)) - xp.exp(size), slope)

    return branch(~small, lambda: slope, mended)


def _i(v: Array, x: Array, wrt: str, form: str) -> Array:
    xp, a, scaled = namespace(v), namespace(v).abs(v), form == "scaled"
    y = _i_of_positive(a, x, wrt, scaled)
    y = _from_order_zero(y, a, x, form) if wrt == "v" else y

    def reflected() -> Array:
        log_k = _shifted(log_of_k(a, x, wrt=wrt), x, -2 if scaled else -1)
        K = {k: _exponential(log_k, x, k) for k in log_k}
        return xp.where(v < 0, y + jets.product(_reflection(a, wrt), K)[wrt], y)

    return branch(v >= 0, lambda: y, reflected)


def _log_i(v: Array, x: Array, wrt: str, form: str) -> Array:
    xp, a = namespace(v), namespace(v).abs(v)
    # At order 0 nothing grows as x shrinks, and x = 0 is an ordinary point.
    unit = xp.where(v == 0, 1, unit_of(x))
    log_i = _log_i_of_positive(a, x, wrt, unit)
    if wrt == "v":
        log_i["v"] = _from_order_zero(log_i["v"], a, x, form)
    y = _without_unit(log_i, unit, wrt)

    def reflected() -> Array:
        """log(I + c K), with the larger of I and c K taken out."""
        log_k, c = _shifted(log_of_k(a, x, wrt=wrt), x, -1), _reflection(a, wrt)
        ratio = jets.add(log_k, log_i, -1)
        k_leads = ratio[""] + xp.log(xp.abs(c[""])) > 0
        small = jets.product(c, jets.exp(ratio))
        by_i = jets.log(small | {"": 1 + small[""]}, xp.log1p(small[""]))
        large = jets.add(c, jets.exp(jets.add(log_i, log_k, -1)))
        by_k = jets.log(large, xp.log(large[""]))
        both = jets.select(k_leads, jets.add(log_k, by_k), jets.add(log_i, by_i))
        z = xp.where(xp.isnan(both[""]), math.nan, _without_unit(both, unit, wrt))
        return xp.where(v < 0, z, y)

    return branch(v >= 0, lambda: y, reflected)


def _of_any_order(f: Callable[..., Array], v: Array, x: Array, wrt: str, form: str) -> Array:
    """`f` differentiates in |v|."""
    xp, y = namespace(v), on_columns(f, (v, x), _BLOCK, True, wrt=wrt, form=form)
    y = xp.where(v < 0, -y, y) if wrt.count("v") == 1 else y
    return xp.where(xp.isfinite(v) & (x >= 0), y, math.nan)


def second_kind(v: Array, x: Array, wrt: str, form: str) -> Array:
    """A derivative of K, whose `form` is "plain", "scaled" or "log". The arrays have one shape."""
    return _of_any_order(_k, v, x, wrt, form)


def first_kind(v: Array, x: Array, wrt: str, form: str) -> Array:
    """A derivative of I, as `second_kind` is of K. At a whole v, I has the parity of v in x."""
    xp, n = namespace(v), wrt.count("x")
    y = _of_any_order(_log_i if form == "log" else _i, v, xp.abs(x), wrt, form)
    if "v" in wrt:
        return xp.where(x < 0, math.nan, y)
    even, odd = v % 2 == 0, v % 2 == 1
    if form == "log":
        return xp.where(x < 0, xp.where(even, (-1) ** n * y, math.nan), y)
    keeps, flips = (odd, even) if n % 2 else (even, odd)
    return xp.where(flips, routines.unit(x) * y, xp.where(keeps | (x >= 0), y, math.nan))
