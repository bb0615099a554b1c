"""Stirling's series and its derivatives, with the recurrences that reach it from small input."""

import functools
import math
from collections.abc import Sequence

from rules._internal import LIBRARY, entrywise_in_blocks, routines
from rules.authoring import Array, Numeric, is_complex, namespace, real_part, with_repair
from rules.special.evaluation import horner, is_single

_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]


def stirling_limit(x: Array) -> int:
    """From here on, the series in this module are accurate in x's precision."""
    return 5 if is_single(x) else 10


def _bernoulli(x: Array) -> list[tuple[int, float]]:
    """Pairs of an even index and its Bernoulli number."""
    return list(zip(range(2, 9 if is_single(x) else 17, 2), _BERNOULLI))


def stirling_remainder(x: Array) -> Array:
    """log Γ(x) less (x - 1/2) log x - x + log √(2π), for large x."""
    return horner([b / (k * (k - 1)) for k, b in _bernoulli(x)], 1 / (x * x)) / x


def digamma_remainder(x: Array) -> Array:
    """ψ(x) less log x, for large x."""
    u = 1 / x
    return -u * (0.5 + u * horner([b / k for k, b in _bernoulli(x)], u * u))


def complex_digamma(z: Array) -> Array:
    xp, shift = namespace(z), stirling_limit(z)
    w = xp.where(z.real < 0, 1 - z, z)
    y = xp.log(w + shift) + digamma_remainder(w + shift) - sum(1 / (w + k) for k in range(shift))
    return xp.where(z.real < 0, y - math.pi / xp.tan(math.pi * (z - xp.round(z.real))), y)


def _root_of_factorial(n: Numeric) -> Numeric:
    """c with c^(n+1) = n!. Powers of c / x stay in range when n! and x^n do not."""
    if LIBRARY[type(n)]:
        return namespace(n).exp(routines.gammaln(n + 1) / (n + 1))
    return math.exp(math.lgamma(n + 1) / (n + 1))


def _power_sum(x: Array, n: Numeric) -> Array:
    """n! times the sum of (x + k)^-(n+1) over k ≥ 0, for positive x, by Euler and Maclaurin."""
    c, shift = _root_of_factorial(n), stirling_limit(x)
    w, factor, coefficients = x + shift, (n + 1) / 2, []
    for k, b in _bernoulli(x):
        coefficients.append(b * factor)
        factor = factor * (n + k) * (n + k + 1) / ((k + 1) * (k + 2))
    u = 1 / w
    total = (c * u) ** n * (c / n + c * u * (0.5 + u * horner(coefficients, u * u)))
    for k in reversed(range(shift)):
        total = total + (c / (x + k)) ** (n + 1)
    return total


def _positive_trigamma(x: Array) -> Array:
    return routines.trigamma(x, functools.partial(entrywise_in_blocks, _power_sum, n=1))


def _trigamma(x: Array) -> Array:
    xp = namespace(x)
    y = _positive_trigamma(xp.where(x < 0, 1 - x, x))
    return xp.where(x < 0, (math.pi / xp.sin(math.pi * (x - xp.round(x)))) ** 2 - y, y)


def _power_sum_anywhere(x: Array, n: Numeric) -> Array:
    """Left of 0, the sum over all integers k less the sum over the negative ones."""
    xp, left = namespace(x), real_part(x) < 0
    offset = x - xp.round(real_part(x))
    stacked = xp.stack([xp.where(left, 1 - x, x), 1 + offset, 1 - offset])
    sums = _power_sum(stacked, n)
    own, above, below = sums[0], sums[1], sums[2]  # torch cannot batch the array API's `unstack`.
    nearest = (_root_of_factorial(n) / offset) ** (n + 1)
    return xp.where(left, nearest + above + (2 * (n % 2) - 1) * (below - own), own)


def higher_polygamma(x: Array, n: Numeric) -> Array:
    """ψₙ(x) for n ≥ 1, where n is an int, or a real array of x's shape and precision."""
    xp = namespace(x)
    if type(n) is int and n == 1 and not is_complex(x):
        # The root is NaN, and so asks for the reflection, exactly where x is negative.
        return with_repair(
            lambda x: _positive_trigamma(x) + 0 * xp.sqrt(x), _trigamma, x, entrywise=True
        )
    return (2 * (n % 2) - 1) * with_repair(
        lambda x, n: xp.where(real_part(x) < 0, math.nan, _power_sum(x, n)),
        _power_sum_anywhere,
        x,
        n,
        entrywise=True,
    )


def _polynomial_drop(coefficients: Sequence[float], a: Array, b: Array) -> Array:
    """p(1 / a) - p(1 / (a + b)), with the small factor b taken out by synthetic division."""
    u, v = 1 / a, 1 / (a + b)
    value = slope = coefficients[-1]
    for c in coefficients[-2:0:-1]:
        value = value * u + c
        slope = slope * v + value
    return u * (b / (a + b)) * slope


def polygamma_drop(a: Array, b: Array, n: int) -> Array:
    """ψₙ(a) - ψₙ(a + b) for positive a and a + b, accurate however small b is."""
    xp, shift = namespace(a), stirling_limit(a) + n
    series = [0.0] * n + [math.factorial(n - 1) if n else 0, math.factorial(n) / 2]
    for k, bernoulli in _bernoulli(a):
        series += [bernoulli * math.factorial(n + k - 1) / math.factorial(k), 0]
    total = _polynomial_drop(series[:-1], a + shift, b)
    if n == 0:
        total = total + xp.log1p(b / (a + shift))
    for k in reversed(range(shift)):
        total = total + _polynomial_drop([0.0] * (n + 1) + [math.factorial(n)], a + k, b)
    return total if n % 2 else -total


def log_beta(a: Array, b: Array) -> Array:
    """log B(a, b). The large terms of Stirling's series are cancelled in the formula."""
    xp, gammaln, limit = namespace(a), routines.gammaln, stirling_limit(a)
    p, q, s = xp.minimum(a, b), xp.maximum(a, b), a + b
    growth, log_gamma_p = xp.log1p(p / q), gammaln(p)
    shared = stirling_remainder(q) - stirling_remainder(s) - (q - 0.5) * growth
    one_large = log_gamma_p + p * (1 - xp.log(s)) + shared
    both_large = (math.log(2 * math.pi) - xp.log(p)) / 2 - p * xp.log1p(q / p)
    large = xp.where(p < limit, one_large, both_large + stirling_remainder(p) + shared)
    y = xp.where((q < limit) | (s < limit), log_gamma_p + (gammaln(q) - gammaln(s)), large)
    return xp.where((q == math.inf) & (p > 0), -q, y)
