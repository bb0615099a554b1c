"""I and K, with their derivatives in the order v and the argument x, at one cost for all input.

Far from the origin of the (v, x) plane, Debye's expansion gives both. Near it, I is its power
series and K is the integral of exp(-x cosh t) cosh(v t) over t > 0. Each is differentiated term by
term.

The methods are for v, x ≥ 0. They return jets of log I - x and log K + x, in which a derivative in
x is multiplied by `_unit`, once for each x, so that it stays in range.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from rules._internal import routines, tabulated
from rules.authoring import Array, branch, namespace
from rules.special import jets
from rules.special.evaluation import gauss_legendre, horner, is_single
from rules.special.gamma_kernels import higher_polygamma
from rules.special.jets import Jet, jet, times

_BLOCK = 512

_LOG_FACTORIAL = [0, -np.euler_gamma, math.pi**2 / 12, -0.4006856343865314, math.pi**4 / 360]
"""The Taylor coefficients of log Γ at 1."""


def _is_near(v: Array, x: Array) -> Array:
    return namespace(v).hypot(v, x) < (10 if is_single(v) else 25)


def _unit(x: Array) -> Array:
    return namespace(x).where(x < 1, x, 1)


def _total(terms: Array) -> Array:
    return namespace(terms).sum(terms, axis=-1, keepdims=True)


@functools.cache
def _debye_table(count: int, sign: int, wrt: str) -> np.ndarray:
    """Entry (j, k) multiplies p^j / s^(k + 1/2 + len(wrt)), and x / s too if `wrt` has one x.

    It is a derivative of the sum of sign^k U_k(p) / (v^k √s), for Debye's U_k and p = v / s.
    """
    p = np.polynomial.Polynomial([0, 1])
    U, table = p**0, np.zeros((2 * count + len(wrt) - 1, count))
    for k in range(count):
        P, power = sign**k * np.polynomial.Polynomial(U.coef[k:]), k + 0.5
        for i, name in enumerate(wrt):
            in_s = -(power + i) * P - p * P.deriv()
            if name == "v":
                P = P.deriv() + p * in_s
            else:
                P = (1 - p**2) * in_s + p**2 * P if wrt[:i] == "x" else in_s
        table[: len(P.coef), k] = P.coef
        U = p**2 * (1 - p**2) * U.deriv() / 2 + ((1 - 5 * p**2) * U).integ() / 8
    return table


def _by_debye(v: Array, x: Array, wrt: str, sign: int) -> Jet:
    """I if `sign` is 1 and K if it is -1, in powers of 1 / s, where s = hypot(v, x)."""
    xp, count = namespace(v), 8 if is_single(v) else 13
    s, unit, per_x = xp.hypot(v, x), _unit(x), xp.where(x < 1, 1, 1 / x)
    p, q, u = v / s, xp.where(x == math.inf, 1, x / s), 1 / s
    angle = xp.where(x < 1, xp.log(v + s) - xp.log(x), xp.asinh(v / x))
    gap = v * (p / (1 + q))
    exponent = jet(
        wrt,
        gap - v * angle,
        v=lambda: -angle,
        x=lambda: gap * per_x,
        vv=lambda: -u,
        vx=lambda: p * per_x,
        xx=lambda: -p * (v * per_x) * per_x,
    )

    def series(k: str) -> Array:
        # Only the powers of p of one parity occur.
        odd = k.count("v") % 2
        rows = tabulated(v, _debye_table, count, sign, k)[odd::2, ...]
        columns = horner(xp.unstack(rows), p * p)
        y = horner(xp.unstack(columns[..., None], axis=-2), u)
        for name in k:
            y = y * (u if name == "v" else u * unit)
        return y * (p if odd else 1) * (q if k.count("x") == 1 else 1)

    W = {k: series(k) for k in exponent}
    constant = math.log(math.pi / 2 if sign < 0 else 1 / (2 * math.pi)) / 2
    return jets.add(jets.log(W, xp.log(W[""]) - xp.log(s) / 2 + constant), exponent, sign)


def _k_by_quadrature(v: Array, x: Array, wrt: str) -> Jet:
    """The derivatives of the logarithm are cumulants of t and cosh t under the integrand."""
    xp, (count, depth) = namespace(v), (10, 22) if is_single(v) else (20, 42)
    at_zero, per_x = x == 0, xp.where(x < 1, 1, 1 / x)
    x = xp.where(at_zero, xp.finfo(x.dtype).smallest_normal, x)
    s, root = xp.hypot(v, x), xp.sqrt(x)
    peak = end = xp.log(v + s) - xp.log(x)
    for _ in range(3):
        end = 2 * xp.asinh(xp.sqrt((s - x + depth + v * (end - peak)) / 2) / root)
    length = xp.minimum(end, end - peak + 1 + depth / v)

    # A small x gives a long plateau with a drop at its end, so the panels shrink towards that.
    cuts = [0 * length]
    for share, most in (0.25, 3), (0.5, 8), (0.75, 26):
        cuts.append(xp.where(share * length < most, share * length, most))
    starts, stops = xp.stack(cuts, axis=-2), xp.stack([*cuts[1:], length], axis=-2)
    nodes, weights = tabulated(v, gauss_legendre, count)
    shape = (*v.shape[:-1], 4 * count)
    t = end - xp.reshape(starts + (stops - starts) * nodes, shape)
    # The standard's sinh is several times slower than this.
    grown = xp.expm1(t / 2)
    c = (root * grown * (1 + 1 / (1 + grown))) ** 2 / 2
    height = v * peak - (s - x)
    rising = xp.reshape((stops - starts) * weights, shape) * xp.exp(v * t - c - height)
    odd = -rising * xp.expm1(-2 * v * t)
    even = 2 * rising - odd
    total = _total(even)
    means = jet(wrt, 0, v=lambda: _total(odd * t) / total, x=lambda: _total(even * c) / total)

    def variance_of_t() -> Array:
        falling = rising * xp.exp(-2 * v * t)
        return _total(rising * (t - means["v"]) ** 2 + falling * (t + means["v"]) ** 2) / total

    return jet(
        wrt,
        xp.where(at_zero, math.inf, height + xp.log(total / 2)),
        v=lambda: xp.where(at_zero & (v > 0), math.inf, means["v"]),
        x=lambda: -means["x"] * per_x,
        vv=variance_of_t,
        vx=lambda: _total(odd * t * (means["x"] - c)) / total * per_x,
        xx=lambda: _total(even * (c - means["x"]) ** 2) / total * per_x**2,
    )


def _log_k(v: Array, x: Array, wrt: str) -> Jet:
    return jets.select(_is_near(v, x), _k_by_quadrature(v, x, wrt), _by_debye(v, x, wrt, -1))


def _power_series(v: Array, x: Array, wrt: str) -> tuple[Jet, Array]:
    """The jet of S = I Γ(v + 1) / (x / 2)^v, with no unit, and S - 1."""
    xp, z = namespace(v), x * x / 4
    k = tabulated(v, np.arange, 1.0, 19 if is_single(v) else 41)
    terms = xp.cumulative_prod(xp.where(k == 1, 1, z) / (k * (v + k)), axis=-1)
    h: Array = xp.cumulative_sum(1 / (v + k), axis=-1) if "v" in wrt else None
    rest = z * _total(terms)
    return jet(
        wrt,
        1 + rest,
        v=lambda: -z * _total(terms * h),
        x=lambda: x / 2 * _total(terms * k),
        vv=lambda: z * _total(terms * (h**2 + xp.cumulative_sum((v + k) ** -2, axis=-1))),
        vx=lambda: -x / 2 * _total(terms * k * h),
        xx=lambda: _total(terms * (k * (k - 0.5))),
    ), rest


def _log_factorial(v: Array) -> Array:
    return namespace(v).where(v < 1e-3, horner(_LOG_FACTORIAL, v), routines.gammaln(1 + v))


def _score(v: Array, x: Array) -> Array:
    return namespace(v).log(x) - math.log(2) - routines.digamma(1 + v)


def _i_by_series(v: Array, x: Array, wrt: str, scaled: bool) -> Array:
    """By the series itself: the derivatives of its logarithm cancel near 0, at orders 0 and 1."""
    xp, factor = namespace(v), namespace(v).exp(-v * math.log(2) - _log_factorial(v))
    power = factor * x**v
    leading = jet(
        wrt,
        power,
        v=lambda: times(power, _score(v, x)),
        x=lambda: times(factor * v, x ** (v - 1)),
        vv=lambda: times(power, _score(v, x) ** 2 - higher_polygamma(1 + v, 1)),
        vx=lambda: times(factor * x ** (v - 1), 1 + times(v, _score(v, x))),
        xx=lambda: times(factor * v * (v - 1), x ** (v - 2)),
    )
    y = jets.product(leading, _power_series(v, x, wrt)[0])
    if not scaled:
        return y[wrt]
    return jets.product(y, {k: 0 if "v" in k else (-1) ** len(k) for k in y})[wrt] * xp.exp(-x)


def _log_i_by_series(v: Array, x: Array, wrt: str, unit: Array) -> Jet:
    """The jet of log I itself, and not of log I - x."""
    xp, (S, rest) = namespace(v), _power_series(v, x, wrt)
    per_x = xp.where(unit == x, 1, unit / x)
    leading = jet(
        wrt,
        times(v, xp.log(x) - math.log(2)) - _log_factorial(v),
        v=lambda: _score(v, x),
        x=lambda: times(v, per_x),
        vv=lambda: -higher_polygamma(1 + v, 1),
        vx=lambda: per_x,
        xx=lambda: -times(v, per_x**2),
    )
    S = {k: d * unit ** k.count("x") for k, d in S.items()}
    return jets.add(leading, jets.log(S, xp.log1p(rest)))


def _shifted(log_f: Jet, x: Array, rate: int) -> Jet:
    """The jet of log f + rate x."""
    if not rate:
        return log_f
    changes = {"": rate * x, "x": rate * _unit(x)}
    return {k: d + changes[k] if k in changes else d for k, d in log_f.items()}


def _exponential(log_f: Jet, x: Array, wrt: str) -> Array:
    """A derivative of f, which may be in range where f is not."""
    xp, n = namespace(x), wrt.count("x")
    size = log_f[""] - n * xp.log(_unit(x)) if n else log_f[""]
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
    log_k = _shifted(_log_k(namespace(v).abs(v), x, wrt), x, 0 if form == "scaled" else -1)
    return _without_unit(log_k, _unit(x), wrt) if form == "log" else _exponential(log_k, x, wrt)


def _log_i_by_debye(v: Array, x: Array, wrt: str, scaled: bool) -> Jet:
    log_i = _shifted(_by_debye(v, x, wrt, 1), x, 0 if scaled else 1)
    if not scaled:
        log_i[""] = namespace(x).where(x == math.inf, x, log_i[""])
    return log_i


def _i_of_positive(v: Array, x: Array, wrt: str, scaled: bool) -> Array:
    far = _exponential(_log_i_by_debye(v, x, wrt, scaled), x, wrt)
    return namespace(v).where(_is_near(v, x), _i_by_series(v, x, wrt, scaled), far)


def _log_i_of_positive(v: Array, x: Array, wrt: str, unit: Array) -> Jet:
    near, far = _log_i_by_series(v, x, wrt, unit), _log_i_by_debye(v, x, wrt, False)
    return jets.select(_is_near(v, x), near, far)


def _from_order_zero(slope: Array, v: Array, x: Array, form: str) -> Array:
    """Mends the slope of I in a small v ≥ 0, where the terms of the series cancel.

    At 0 it is -K, far smaller than I. From there Gauss's two-point rule integrates the curvature.
    """
    xp = namespace(v)
    small = (v < (0.2 if is_single(v) else 1e-3)) & (x > 1)

    def mended() -> Array:
        size, xs = _log_k(0 * v, x, "")[""] - x, xp.stack([x, x])
        nodes = xp.stack([v * (0.5 - 12**-0.5), v * (0.5 + 12**-0.5)])
        if form == "log":
            curvatures = _log_i_of_positive(nodes, xs, "vv", _unit(xs))["vv"]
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
        log_k = _shifted(_log_k(a, x, wrt), x, -2 if scaled else -1)
        K = {k: _exponential(log_k, x, k) for k in log_k}
        return xp.where(v < 0, y + jets.product(_reflection(a, wrt), K)[wrt], y)

    return branch(v >= 0, lambda: y, reflected)


def _log_i(v: Array, x: Array, wrt: str, form: str) -> Array:
    xp, a = namespace(v), namespace(v).abs(v)
    # At order 0 nothing grows as x shrinks, and x = 0 is an ordinary point.
    unit = xp.where(v == 0, 1, _unit(x))
    log_i = _log_i_of_positive(a, x, wrt, unit)
    if wrt == "v":
        log_i["v"] = _from_order_zero(log_i["v"], a, x, form)
    y = _without_unit(log_i, unit, wrt)

    def reflected() -> Array:
        """log(I + c K), with the larger of I and c K taken out."""
        log_k, c = _shifted(_log_k(a, x, wrt), x, -1), _reflection(a, wrt)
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


def _in_blocks(f: Callable[..., Array], v: Array, x: Array, wrt: str, form: str) -> Array:
    """`f` differentiates in |v|. It gets columns, and lays its terms along the rows."""
    xp = namespace(v)
    columns = [xp.reshape(z, (math.prod(v.shape), 1)) for z in (v, x)]
    y = routines.in_blocks(functools.partial(f, wrt=wrt, form=form), columns, _BLOCK)
    y = xp.reshape(y, v.shape)
    y = xp.where(v < 0, -y, y) if wrt.count("v") == 1 else y
    return xp.where(xp.isfinite(v) & (x >= 0), y, math.nan)


def second_kind(v: Array, x: Array, wrt: str, form: str) -> Array:
    """A derivative of K, whose `form` is "plain", "scaled" or "log". The arrays have one shape."""
    return _in_blocks(_k, v, x, wrt, form)


def first_kind(v: Array, x: Array, wrt: str, form: str) -> Array:
    """A derivative of I, as `second_kind` is of K. At a whole v, I has the parity of v in x."""
    xp, n = namespace(v), wrt.count("x")
    y = _in_blocks(_log_i if form == "log" else _i, v, xp.abs(x), wrt, form)
    if "v" in wrt:
        return xp.where(x < 0, math.nan, y)
    even, odd = v % 2 == 0, v % 2 == 1
    if form == "log":
        return xp.where(x < 0, xp.where(even, (-1) ** n * y, math.nan), y)
    keeps, flips = (odd, even) if n % 2 else (even, odd)
    return xp.where(flips, routines.unit(x) * y, xp.where(keeps | (x >= 0), y, math.nan))
