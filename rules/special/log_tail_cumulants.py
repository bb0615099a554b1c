"""The second and higher derivatives of log F, for a gamma or beta tail F that lies beyond the mean.

The quotient rule would subtract products of slopes, which are huge there. Instead, log F is split
into elementary terms and the logarithm of a moderate factor. That factor is a power series, or an
integral of exp(φ), where φ vanishes at x. The derivatives of its logarithm follow from its own as
cumulants do from moments.

To stay in range, each order in x is taken with a factor of x, or of 1 - x if that is less.
"""

import functools
import itertools
import math
from collections.abc import Iterator

from rules._internal import routines
from rules.authoring import Array, Numeric, namespace
from rules.special import incomplete_beta_kernels as beta
from rules.special import incomplete_gamma_kernels as gamma
from rules.special.evaluation import on_columns
from rules.special.gamma_kernels import higher_polygamma, polygamma_drop

Orders = tuple[int, ...]
"""The order of a derivative in each shape, and then in x."""

Derivatives = dict[Orders, Numeric]


def _up_to(orders: Orders) -> list[Orders]:
    return list(itertools.product(*[range(n + 1) for n in orders]))


def _splits(orders: Orders) -> Iterator[tuple[int, Orders, Orders]]:
    """The terms of Leibniz's rule on f' = (log f)' f: a count, and the orders of log f and of f."""
    axis = next(i for i, n in enumerate(orders) if n)
    rest = tuple(n - (i == axis) for i, n in enumerate(orders))
    for k in _up_to(rest):
        yield math.prod(map(math.comb, rest, k)), tuple(n - i for n, i in zip(orders, k)), k


def _moments(weight: Array, of_log: Derivatives, orders: Orders) -> Derivatives:
    """The derivatives of a weight, from those of its logarithm that are not 0."""
    zero, *rest = _up_to(orders)
    f: Derivatives = {zero: weight}
    for k in rest:
        f[k] = sum(c * of_log[i] * f[j] for c, i, j in _splits(k) if i in of_log)
    return f


def _cumulant(f: Derivatives, orders: Orders) -> Array:
    """A derivative of log f, from those of f."""
    zero, *rest = _up_to(orders)
    of_log: Derivatives = {}
    for k in rest:
        lower = sum(c * of_log[i] * f[j] for c, i, j in _splits(k) if i != k)
        of_log[k] = (f[k] - lower) / f[zero]
    return of_log[orders]


def _of_series(S: Derivatives, orders: Orders) -> Array:
    """A derivative of log(1 + S)."""
    return _cumulant({k: d if any(k) else 1 + d for k, d in S.items()}, orders)


def _of_log(n: int) -> int:
    """xⁿ times the n-th derivative of log x."""
    return (-1) ** (n - 1) * math.factorial(n - 1)


def _of_power(c: Array, m: int, n: int) -> Numeric:
    """xⁿ times the derivative of c log x of order m in c and n in x, for m + n > 1."""
    return 0 if m > 1 else _of_log(n) * (1 if m else c)


def _unscaled(y: Array, scale: Array, n: int) -> Array:
    return functools.reduce(lambda y, _: y / scale, range(n), y)


def is_far_gamma(a: Array, x: Array, upper: bool) -> Array:
    """Whether `of_gamma` applies."""
    beyond = (x > 1) & (x >= a) if upper else (x < a - 1) | (x <= 1)
    return beyond & (a > 0) & (x > 0) & (a < math.inf) & (x < math.inf)


def _of_gamma(a: Array, x: Array, orders: Orders, upper: bool) -> Array:
    xp, (m, n) = namespace(a), orders

    def by_series() -> Array:
        """P is x^a (1 + S) / Γ(1 + a)."""
        y = _of_series({k: gamma._derivative_of_sum(a, x, *k) for k in _up_to(orders)}, orders)
        return y + _of_power(a, m, n) if n else y - higher_polygamma(1 + a, m - 1)

    def terms(s: Array, weight: Array) -> Derivatives:
        """At t = x exp(s). Q is integrated over t - x, and P over t / x."""
        phi: Derivatives = {(1, 0): s}
        if not upper:
            return _moments(weight, phi | {(0, 1): -x * xp.expm1(s)}, orders)
        for j in range(1, n + 1):
            phi[1, j] = _of_log(j) * xp.expm1(-j * s)
            phi[0, j] = (a - 1) * phi[1, j]
        return _moments(weight, phi, orders)

    def by_quadrature() -> Array:
        """F is x^c exp(-x) / Γ(a) times the integral, where c is a - 1 for Q, and a for P."""
        sums, _ = gamma._nodes(a, x, xp.full_like(a, upper, dtype=xp.bool))
        y = _cumulant(sums(terms), orders)
        return y + _of_power(a - 1 if upper else a, m, n) if n else y - higher_polygamma(a, m - 1)

    y = by_quadrature() if upper else routines.either(x <= 1, by_series, by_quadrature)
    return _unscaled(y, x, n)


def of_gamma(a: Array, x: Array, orders: Orders, upper: bool) -> Array:
    """F is P, or with `upper` Q. The arrays have one shape."""
    return on_columns(_of_gamma, (a, x), gamma._BLOCK, False, orders=orders, upper=upper)


def is_far_beta(a: Array, b: Array, x: Array, y: Array) -> Array:
    """Whether `of_beta` applies."""
    low = (x <= y) & ((b * x <= 1) | (b * x < a * y - 1))
    high = (x > y) & (a * y > 1) & (b * x <= a * y)
    return (low | high) & (a > 0) & (b > 0) & (x > 0) & (a + b < math.inf)


def _of_log_beta(a: Array, b: Array, m: int, n: int) -> Array:
    """A derivative of -log B(a, b)."""
    if m and n:
        return higher_polygamma(a + b, m + n - 1)
    return -polygamma_drop(a, b, m - 1) if m else -polygamma_drop(b, a, n - 1)


def _of_beta(a: Array, b: Array, x: Array, y: Array, orders: Orders) -> Array:
    xp, (m, n, in_x), swapped = namespace(a), orders, x > y
    lesser = xp.minimum(x, y)

    def by_series() -> Array:
        """I is x^a (1 + S) / (a B(a, b)), and a B(a, b) is (a + b) B(1 + a, b)."""
        value = _of_series(dict(beta._derivatives_of_sum(a, b, x, _up_to(orders))), orders)
        if in_x:
            return value if n else value + _of_power(a, m, in_x)
        if n:
            return value + _of_log_beta(a, b, m, n)
        return value + (_of_log_beta(1 + a, b, m, 0) - _of_log(m) / (a + b) ** m)

    def terms(distance: Array, _: Array, weight: Array) -> Derivatives:
        """At the t whose logit is that of x plus s. I is integrated over t / x."""
        s = -xp.abs(distance)
        phi: Derivatives = {
            (1, 0, 0): -gamma._log1p(y * xp.expm1(-s)),
            (0, 1, 0): -gamma._log1p(x * xp.expm1(s)),
        }
        for j in range(1, in_x + 1):
            phi[0, 1, j] = _of_log(j) * (-lesser / y) ** j * xp.expm1(j * s)
            phi[0, 0, j] = (b - 1) * phi[0, 1, j]
        return _moments(weight, phi, orders)

    def by_quadrature() -> Array:
        """I is x^a y^(b-1) / B(a, b) times the integral."""
        p, q = xp.where(swapped, b, a), xp.where(swapped, a, b)
        sums, _ = beta._nodes(p, q, lesser, q * lesser - p * (1 - lesser), swapped)
        value = _cumulant(sums(terms), orders)
        if not in_x:
            return value + _of_log_beta(a, b, m, n)
        of_x = 0 if n else _of_power(a, m, in_x) * (lesser / x) ** in_x
        of_y = 0 if m else _of_power(b - 1, n, in_x) * (-lesser / y) ** in_x
        return value + of_x + of_y

    value = routines.either(~swapped & (b * x <= 1), by_series, by_quadrature)
    return _unscaled(value, lesser, in_x)


def of_beta(a: Array, b: Array, x: Array, y: Array, orders: Orders) -> Array:
    """F is I, and y is 1 - x. The arrays have one shape."""
    return on_columns(_of_beta, (a, b, x, y), beta._BLOCK, False, orders=orders)
