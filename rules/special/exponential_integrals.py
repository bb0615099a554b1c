"""The exponential integrals."""

import math

import numpy as np

from rules._internal import routines
from rules.authoring import Array, Numeric, elementwise, is_complex, namespace
from rules.special.evaluation import is_single, run_kernel
from rules.special.host import in_scipy


@elementwise(lambda y, x: _exp_over(-x if is_complex(x) else -x + _nan_if_negative(x)))
def exp1(x: Numeric, /) -> Numeric:
    """E₁(x), the integral of exp(-t) / t from x to infinity.

    Its slope is -exp(-x) / x. A negative real x gives NaN. Complex input runs on the host, and has
    a cut along the negative axis.
    """
    return in_scipy("exp1", x) if is_complex(x) else run_kernel(_exp1, x)


@elementwise(lambda y, x: _exp_over(x))
def expi(x: Numeric, /) -> Numeric:
    """Ei(x), the principal value of the integral of exp(t) / t up to x.

    Its slope is exp(x) / x. Complex input runs on the host, and has a cut along the negative axis.
    """
    return in_scipy("expi", x) if is_complex(x) else run_kernel(_expi, x)


def _nan_if_negative(x: Array) -> Array:
    # Adding NaN, unlike selecting it, carries it into the higher derivatives. -0 keeps a sign.
    xp = namespace(x)
    return xp.where(x < 0, math.nan, -xp.zeros_like(x))


@elementwise(lambda y, x: y * (1 - 1 / x))
def _exp_over(x: Array) -> Array:
    """exp(x) / x, which is in range a little beyond where exp(x) is."""
    xp = namespace(x)
    half = xp.exp(x / 2)
    return xp.where(x == math.inf, x, half / x * half)


def _by_series(x: Array, count: int) -> Array:
    """Ei(x) = γ + log |x| + the sum of x^k / (k k!) over k ≥ 1."""
    xp = namespace(x)

    def step(index: Numeric, total: Array) -> Array:
        k = count - index
        return 1 + total * x * k / ((k + 1) * (k + 1))

    return (np.euler_gamma + xp.log(xp.abs(x))) + x * routines.repeat(step, xp.ones_like(x), count)


def _by_fraction(x: Array) -> Array:
    """E₁(x) = exp(-x) / (x + 1 - 1 / (x + 3 - 4 / (x + 5 - ...))), for x ≥ 1."""
    xp, count = namespace(x), 24 if is_single(x) else 100

    def step(index: Numeric, tail: Array) -> Array:
        k = count - index
        return x + (2 * k - 1) - k * k / tail

    return xp.exp(-x) / routines.repeat(step, x + (count + 1), count)


def _exp1(x: Array) -> Array:
    count = 11 if is_single(x) else 19
    y = routines.either(x <= 1, lambda: -_by_series(-x, count), lambda: _by_fraction(x))
    return y + _nan_if_negative(x)


def _expi(x: Array) -> Array:
    xp, (end, count) = namespace(x), (20, 55) if is_single(x) else (40, 110)

    def asymptotic() -> Array:
        """exp(x) / x times the sum of k! / x^k, up to its least term."""
        rest = routines.repeat(lambda i, total: 1 + total * (end - i) / x, xp.ones_like(x), end)
        return _exp_over(x) * rest

    def outside() -> Array:
        return routines.either(x < 0, lambda: -_by_fraction(-x), asymptotic)

    return routines.either((x >= -1) & (x < end), lambda: _by_series(x, count), outside)
