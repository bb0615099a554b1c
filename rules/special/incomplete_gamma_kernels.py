"""The gamma density and its integrals, with their derivatives in the shape a.

The density is a G, where G = t^(a-1) exp(-t) / Γ(a + 1) is smooth at a = 0. The n-th derivative of
G in a is G times a Bell polynomial in the score, log t - ψ(a + 1). Up to x = 1 a power series gives
the integral. Beyond, Gaussian quadrature covers the smaller tail, at the same cost for every a.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rules._internal import routines, tabulated
from rules.authoring import Array, Numeric, namespace
from rules.special.evaluation import (
    fused_up_to_slopes,
    gauss_legendre,
    horner,
    is_single,
    on_columns,
)
from rules.special.gamma_kernels import (
    digamma_remainder,
    higher_polygamma,
    stirling_limit,
    stirling_remainder,
)

_BLOCK = 2048

_MIDPOINT = [1, -1 / 24, 7 / 5760, -31 / 967680, 127 / 154828800]
"""(D/2) / sinh(D/2) in powers of D², which turns a central difference into a derivative."""


@functools.cache
def _log_gamma_series() -> list[float]:
    """The Taylor coefficients of log Γ at 2."""
    rest = [float(higher_polygamma(np.float64(2), k - 1)) / math.factorial(k) for k in range(2, 28)]
    return [0.0, 1 - np.euler_gamma, *rest]


def _log1p(f: Array) -> Array:
    """XLA's loses two digits near -0.4 in double precision."""
    xp = namespace(f)
    return xp.where(f < -0.25, xp.log(1 + f), xp.log1p(f))


def _log_factorial(f: Array) -> Array:
    """log Γ(1 + f) for |f| ≤ 1/2, without rounding 1 + f."""
    return horner(_log_gamma_series()[: 14 if is_single(f) else None], f) - _log1p(f)


def _factorial(a: Array) -> Array:
    """Γ(1 + a), up to Stirling's limit."""
    xp = namespace(a)
    whole = xp.round(a)
    y = xp.exp(_log_factorial(a - whole))
    for k in range(stirling_limit(a)):
        y = y * xp.where(k < whole, a - k, 1)
    return y


def _excess(s: Array, expm1: Array) -> Array:
    """expm1(s) - s."""
    xp = namespace(s)
    series = horner([1 / math.factorial(k) for k in range(2, 10 if is_single(s) else 16)], s)
    return xp.where(xp.abs(s) < 0.5, s * s * series, expm1 - s)


def _log_ratio(a: Array, x: Array) -> Array:
    xp = namespace(a)
    # atanh keeps the accuracy of a small difference.
    near = 2 * xp.atanh((x / 2 - a / 2) / (x / 2 + a / 2))
    return xp.where(xp.abs(x - a) < a / 2, near, xp.log(x / a))


def _envelope(a: Array, x: Array) -> Array:
    """G max(a, 1), in forms whose rounding errors the exponentials do not magnify."""
    xp = namespace(a)

    def small() -> Array:
        half = xp.exp(-x / 2)
        power = xp.where((a < 0.5) & (x > 0), x**a / x, x ** (a - 1))
        return xp.where(half == 0, 0, power * half * (xp.where(a > 1, a, 1) / _factorial(a)) * half)

    def large() -> Array:
        ratio = x / a
        decay = xp.exp(1 - ratio)
        central = xp.exp(-a * _excess(_log_ratio(a, x), (x - a) / a)) / ratio
        y = xp.where(ratio < 0.5, (ratio * decay) ** (a - 1) * decay, central)
        y = y * xp.exp(-stirling_remainder(a)) * (2 * math.pi) ** -0.5 / xp.sqrt(a)
        return xp.where(x == math.inf, 0, y)

    return routines.either(a < stirling_limit(a), small, large)


def _score(a: Array, x: Array) -> Array:
    """log x - ψ(a + 1). The two cancel near x = a, so the logarithm in ψ's series joins log x."""
    xp, limit = namespace(a), stirling_limit(a)
    steps = xp.where(a < limit, limit - xp.floor(a), 0)
    b, passed = a + steps, sum(xp.where(k <= steps, 1 / (a + k), 0) for k in range(limit, 0, -1))
    log_ratio = xp.where(x < 1, xp.log(x) - xp.log(b), _log_ratio(b, x))
    return log_ratio + (passed - (digamma_remainder(b) + 1 / b))


def _bell_polynomials(a: Array, score: Array, n: int) -> list[Numeric]:
    """The derivatives of G over G, from order 0 to n."""
    return _moments([score, *[-higher_polygamma(a + 1, k) for k in range(1, n)]][:n])


def _moments(cumulants: list[Array]) -> list[Numeric]:
    bell: list[Numeric] = [1]
    for m in range(len(cumulants)):
        bell.append(sum(math.comb(m, i) * bell[m - i] * cumulants[i] for i in range(m + 1)))
    return bell


def _weight(a: Array, score: Array, n: int) -> Array:
    """The n-th derivative of the density, over the envelope."""
    xp, bell = namespace(a), _bell_polynomials(a, score, n)
    y = xp.where(a > 1, 1, a) * bell[n]
    return y + n / xp.where(a > 1, a, 1) * bell[n - 1] if n else y


def _in_domain(y: Array, a: Array, x: Array) -> Array:
    """NaN outside, and at the two corners, where the limit depends on the direction."""
    corner = (a == x) & ((a == 0) | (a == math.inf))
    return namespace(y).where((a >= 0) & (x >= 0) & ~corner, y, math.nan)


def _density(a: Array, x: Array, n: int) -> Array:
    xp, envelope = namespace(a), _envelope(a, x)
    y = envelope * _weight(a, _score(a, x), n)
    return _in_domain(xp.where((envelope == 0) | (a == math.inf), 0, y), a, x)


def density(a: Array, x: Array, n: int) -> Array:
    return fused_up_to_slopes(_density, n)(a, x, n=n)


def _derivative_of_sum(a: Array, x: Array, j: int, in_x: int = 0) -> Array:
    """That of S in `_series`, of order j in a. Each order in x comes with a factor of x."""
    powers = range(1, (12 if is_single(a) else 20) + in_x)
    top = math.factorial(j)
    c = [(-1) ** (k + j + 1) * top * math.perm(k, in_x) / math.factorial(k) for k in powers]
    return x * horner([c * (k if j else -a) / (a + k) ** (j + 1) for k, c in zip(powers, c)], x)


def _series(a: Array, x: Array, n: int) -> tuple[Array, Array]:
    """P = x^a (1 + S) / Γ(1 + a), where S sums (-x)^k a / (k! (a + k)) over k ≥ 1.

    Returns S, and the n-th derivative of P over x^a / Γ(1 + a).
    """
    rest, bell = _derivative_of_sum(a, x, 0), _bell_polynomials(a, _score(a, x), n)
    total = bell[n] * (1 + rest)
    for j in range(1, n + 1):
        total = total + math.comb(n, j) * bell[n - j] * _derivative_of_sum(a, x, j)
    return rest, total


def _from_series(a: Array, x: Array, rest: Array, total: Array, upper: bool) -> Array:
    xp = namespace(a)
    large = xp.exp(-routines.gammaln(1 + a))
    half = x ** (a / 2)
    factor = half * xp.where(a < stirling_limit(a), 1 / _factorial(a), large)
    lower = xp.where(factor == 0, 0, factor * total * half)
    if not upper:
        return lower
    complement = -xp.expm1(a * xp.log(x) - _log_factorial(a)) - factor * half * rest
    return xp.where(a < 0.5, complement, 1 - lower)


def _nodes(a: Array, x: Array, above: Array) -> tuple[Callable[..., dict[Any, Array]], Array]:
    """A `summation` over one tail, of a function of s and its weight; and the last s.

    With t = x exp(s), the integrand falls off as exp((a - x) s - x (expm1(s) - s)).
    """
    xp = namespace(a)
    count, depth = (24, 22) if is_single(a) else (48, 43)

    # Newton's method finds where the exponent reaches -depth, from where its parabola does.
    gap = xp.where(above, x - a, a - x)
    reach = 2 * depth / (gap + xp.hypot(gap, math.sqrt(2 * depth) * xp.sqrt(x)))
    end = xp.where(above, xp.where(reach < 4.2, reach, 4.2), -reach)
    for _ in range(2):
        growth = xp.expm1(end)
        end = end - ((x - a) * end + x * _excess(end, growth) - depth) / (x - a + x * growth)

    def node(t: Array, weight: Array) -> tuple[Array, Array]:
        s = end * t
        return s, xp.exp((a - x) * s - x * _excess(s, xp.expm1(s))) * weight

    return routines.summation(node, tabulated(a, gauss_legendre, count), 4), end


def _quadrature(a: Array, x: Array, orders: set[int]) -> tuple[dict[int, Array], Array]:
    """Derivatives of the smaller tail over the envelope, and whether that tail is the upper one."""
    xp, above, score = namespace(a), a - x <= 1, _score(a, x)
    sums, end = _nodes(a, x, above)

    def terms(s: Array, weights: Array) -> dict[int, Array]:
        return {n: _weight(a, score + s, n) * weights for n in sorted(orders)}

    return {n: total * (xp.abs(end) * x) for n, total in sums(terms).items()}, above


def _by_quadrature(a: Array, x: Array, n: int, upper: bool) -> Array:
    xp, (totals, above), envelope = namespace(a), _quadrature(a, x, {n}), _envelope(a, x)
    tail = xp.where((envelope == 0) | (a == math.inf), 0, envelope * totals[n])
    return xp.where(above == upper, tail, -tail if n else 1 - tail)


def _near_mean(a: Array, x: Array, n: int) -> Array:
    """For large a, where the quadrature of an even derivative cancels.

    P(a - 1/2) - P(a + 1/2) is the density at a + 1/2, and the central difference of log Γ(a + 1/2)
    is log a. The midpoint series gives the derivatives of both.
    """
    u, last = 1 / a, n + 2 * len(_MIDPOINT) - 3

    def of_log(k: int, series: list[float]) -> Array:
        terms = [c * math.factorial(k + 2 * j - 1) for j, c in enumerate(series)]
        return (-u) ** k * horner(terms, u * u)

    score = _log_ratio(a, x) + of_log(2, _MIDPOINT[1:])
    bell = _moments([score, *[of_log(k, _MIDPOINT[:3]) for k in range(1, last)]])
    return -_envelope(a + 0.5, x) * sum(c * b for c, b in zip(_MIDPOINT, bell[n - 1 :: 2]))


def _integral(a: Array, x: Array, n: int, upper: bool) -> Array:
    xp = namespace(a)
    y = routines.either(
        x <= 1,
        lambda: _from_series(a, x, *_series(a, x, n), upper),
        lambda: _by_quadrature(a, x, n, upper),
    )
    if n > 1:
        y = xp.where((a > 500) & (xp.abs(x - a) < xp.sqrt(a) / 4), _near_mean(a, x, n), y)
    return _in_domain(y, a, x)


def integral(a: Array, x: Array, n: int, upper: bool) -> Array:
    """The n-th derivative of P in a; or, with `upper` and n = 0, Q. The arrays have one shape."""
    kernel = fused_up_to_slopes(_integral, n, ndim=1)
    return on_columns(kernel, (a, x), _BLOCK, n < 2, n=n, upper=upper)
