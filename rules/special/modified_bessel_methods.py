"""The expansions and the integral for I and K, differentiated in the order v and the argument x.

Far from the origin of the (v, x) plane, Debye's expansion gives both. Near it, I is its power
series and K is the integral of exp(-x cosh t) cosh(v t) over t > 0. Each is differentiated term by
term.

The methods are for v, x ≥ 0. They return jets of log I - x and log K + x, in which a derivative in
x is multiplied by `unit_of`, once for each x, so that it stays in range.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules._internal import routines, tabulated
from rules.authoring import Array, fused, namespace
from rules.special import jets
from rules.special.evaluation import LEAST, gauss_legendre, horner, is_single
from rules.special.gamma_kernels import higher_polygamma
from rules.special.jets import Jet, jet, times

_LOG_FACTORIAL = [0, -np.euler_gamma, math.pi**2 / 12, -0.4006856343865314, math.pi**4 / 360]
"""The Taylor coefficients of log Γ at 1."""


def is_near(v: Array, x: Array) -> Array:
    return namespace(v).hypot(v, x) < (10 if is_single(v) else 25)


def unit_of(x: Array) -> Array:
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


def by_debye(v: Array, x: Array, wrt: str, sign: int) -> Jet:
    """I if `sign` is 1 and K if it is -1, in powers of 1 / s, where s = hypot(v, x)."""
    xp, count = namespace(v), 8 if is_single(v) else 13
    s, unit, per_x = xp.hypot(v, x), unit_of(x), xp.where(x < 1, 1, 1 / x)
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
    height = v * peak - (s - x)

    def integrand(nodes: Array, weights: Array) -> tuple[Array, ...]:
        shape = (*v.shape[:-1], 4 * nodes.shape[0])
        t = end - xp.reshape(starts + (stops - starts) * nodes, shape)
        # The standard's sinh is several times slower than this.
        grown = xp.expm1(t / 2)
        c = (root * grown * (1 + 1 / (1 + grown))) ** 2 / 2
        rising = xp.reshape((stops - starts) * weights, shape) * xp.exp(v * t - c - height)
        odd = -rising * xp.expm1(-2 * v * t)
        return t, c, rising, odd, 2 * rising - odd

    def moments(t: Array, c: Array, rising: Array, odd: Array, even: Array) -> Jet:
        return {"": even} | {k: odd * t if k == "v" else even * c for k in sorted({*wrt})}

    def central_moment(t: Array, c: Array, rising: Array, odd: Array, even: Array) -> Jet:
        if wrt == "vv":
            falling = rising * xp.exp(-2 * v * t)
            return {wrt: rising * (t - means["v"]) ** 2 + falling * (t + means["v"]) ** 2}
        return {wrt: odd * t * (means["x"] - c) if wrt == "vx" else even * (c - means["x"]) ** 2}

    sums = routines.summation(integrand, tabulated(v, gauss_legendre, count), 1)
    means = sums(moments)
    total = means.pop("")
    means = {k: y / total for k, y in means.items()}
    return jet(
        wrt,
        xp.where(at_zero, math.inf, height + xp.log(total / 2)),
        v=lambda: xp.where(at_zero & (v > 0), math.inf, means["v"]),
        x=lambda: -means["x"] * per_x,
        vv=lambda: sums(central_moment)[wrt] / total,
        vx=lambda: sums(central_moment)[wrt] / total * per_x,
        xx=lambda: sums(central_moment)[wrt] / total * per_x**2,
    )


@fused(ndim=1, least=LEAST)
def log_of_k(v: Array, x: Array, *, wrt: str) -> Jet:
    return routines.either(
        is_near(v, x), lambda: _k_by_quadrature(v, x, wrt), lambda: by_debye(v, x, wrt, -1)
    )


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
        vv=lambda: z * _total(terms * (h**2 + xp.cumulative_sum(1 / (v + k) ** 2, axis=-1))),
        vx=lambda: -x / 2 * _total(terms * k * h),
        xx=lambda: _total(terms * (k * (k - 0.5))),
    ), rest


def log_factorials(v: Array, wrt: str) -> list[Array]:
    """log Γ(1 + v), and as many of its derivatives as `wrt` needs."""
    value = namespace(v).where(v < 1e-3, horner(_LOG_FACTORIAL, v), routines.gammaln(1 + v))
    derivatives: list[Any] = [routines.digamma, functools.partial(higher_polygamma, n=1)]
    return [value, *[f(1 + v) for f in derivatives[: wrt.count("v")]]]


def _score(x: Array, log_factorial: Sequence[Array]) -> Array:
    return namespace(x).log(x) - math.log(2) - log_factorial[1]


def i_by_series(
    v: Array, x: Array, log_factorial: Sequence[Array], wrt: str, scaled: bool
) -> Array:
    """By the series itself: the derivatives of its logarithm cancel near 0, at orders 0 and 1."""
    xp, factor = namespace(v), namespace(v).exp(-v * math.log(2) - log_factorial[0])
    power = factor * x**v
    leading = jet(
        wrt,
        power,
        v=lambda: times(power, _score(x, log_factorial)),
        x=lambda: times(factor * v, x ** (v - 1)),
        vv=lambda: times(power, _score(x, log_factorial) ** 2 - log_factorial[2]),
        vx=lambda: times(factor * x ** (v - 1), 1 + times(v, _score(x, log_factorial))),
        xx=lambda: times(factor * v * (v - 1), x ** (v - 2)),
    )
    y = jets.product(leading, _power_series(v, x, wrt)[0])
    if not scaled:
        return y[wrt]
    return jets.product(y, {k: 0 if "v" in k else (-1) ** len(k) for k in y})[wrt] * xp.exp(-x)


def log_i_by_series(
    v: Array, x: Array, log_factorial: Sequence[Array], wrt: str, unit: Array
) -> Jet:
    """The jet of log I itself, and not of log I - x."""
    xp, (S, rest) = namespace(v), _power_series(v, x, wrt)
    per_x = xp.where(unit == x, 1, unit / x)
    leading = jet(
        wrt,
        times(v, xp.log(x) - math.log(2)) - log_factorial[0],
        v=lambda: _score(x, log_factorial),
        x=lambda: times(v, per_x),
        vv=lambda: -log_factorial[2],
        vx=lambda: per_x,
        xx=lambda: -times(v, per_x**2),
    )
    S = {k: d * unit ** k.count("x") for k, d in S.items()}
    return jets.add(leading, jets.log(S, xp.log1p(rest)))
