"""Exponentials and logarithms."""

import math

from rules._internal import reusing, routines
from rules.authoring import (
    Array,
    Numeric,
    Over,
    elementwise,
    floating,
    fused,
    is_complex,
    like,
    namespace,
    promote,
    strong_quotient,
    with_repair,
)
from rules.base.elementwise.analytic import from_parts

_LN2, _LN10 = math.log(2), math.log(10)


@elementwise(lambda y, x: y)
def exp(x: Numeric, /) -> Numeric:
    """e to the power x. Its slope is y."""
    return namespace(x).exp(floating(x))


def _power_slope(y: Array, x: Array, rate: float) -> Array:
    """The slope rate * y of y = exp(rate x), even where y itself has overflowed or underflowed."""

    def guarded(y: Array, x: Array) -> Array:
        xp = namespace(x)
        return xp.where((y == 0) | xp.isinf(y), exp(rate * x + math.log(rate)), rate * y)

    return with_repair(lambda y, x: rate * y, guarded, y, x, entrywise=True)


@elementwise(lambda y, x: _power_slope(exp2(x), x, _LN2))
def exp2(x: Numeric, /) -> Numeric:
    """2 to the power x. Its slope is y log 2."""
    return routines.exp2(floating(x))


@elementwise(lambda y, x: _power_slope(y, x, _LN10))
def exp10(x: Numeric, /) -> Numeric:
    """10 to the power x. Its slope is y log 10."""
    return 10.0 ** floating(x)


@elementwise(lambda y, x: y)
@fused(least=1 << 18)
def _expm1_slope(x: Array) -> Array:
    return namespace(x).exp(x)


@elementwise(lambda y, x: _expm1_slope(x))
def expm1(x: Numeric, /) -> Numeric:
    """exp(x) - 1, accurate near 0. Its slope is exp x, which keeps the tail that y + 1 loses."""
    return namespace(x).expm1(floating(x))


@elementwise(lambda y, x: Over(x))
def log(x: Numeric, /) -> Numeric:
    """The natural logarithm. Its slope is 1 / x, and infinite at 0."""
    return namespace(x).log(floating(x))


@elementwise(lambda y, x: Over(1 + x))
def log1p(x: Numeric, /) -> Numeric:
    """log(1 + x), accurate near 0. Its slope is 1 / (1 + x), and infinite at -1."""
    x, xp = floating(x), namespace(x)
    if not is_complex(x):
        return xp.log1p(x)
    # NumPy's complex log1p rounds 1 + x first.
    return xp.where(xp.abs(x) < 0.5, 2 * xp.atanh(x / (2 + x)), xp.log1p(x))[()]


# The divisor x log 2 would be subnormal for the least normal x.
@elementwise(lambda y, x: strong_quotient(like(1 / _LN2, x), x))
def log2(x: Numeric, /) -> Numeric:
    """The logarithm to base 2. Its slope is 1 / (x log 2), and infinite at 0."""
    return namespace(x).log2(floating(x))


@elementwise(lambda y, x: Over(_LN10 * x))
def log10(x: Numeric, /) -> Numeric:
    """The logarithm to base 10. Its slope is 1 / (x log 10), and infinite at 0."""
    return namespace(x).log10(floating(x))


def _plain_share(a: Array, b: Array) -> Array:
    return reusing(reusing(reusing(b - a, "exp"), "add", 1.0), "reciprocal")


def _guarded_share(a: Array, b: Array) -> Array:
    # `torch.compile` would save the mask a == b of its logaddexp, and stores booleans slowly.
    return namespace(a, b).where(a != b, _plain_share(a, b), 0.5)


def excess_over(z: Array, peak: Array) -> Array:
    """z - peak, as an argument for exp.

    Equal infinities give 0 and not NaN. Where the real part of z is -inf the imaginary part is
    dropped, since the exponential is 0 whatever it is.
    """
    xp = namespace(z)
    if not is_complex(z):
        return xp.where(z == peak, 0, z - peak)
    im = z.imag - peak.imag if is_complex(peak) else z.imag
    return from_parts(excess_over(z.real, peak.real), xp.where(z.real == -math.inf, 0, im))


def _larger_and_ratio(a: Array, b: Array) -> tuple[Array, Array]:
    """The argument with the larger real part, and exp(other - larger)."""
    xp, first = namespace(a, b), a.real >= b.real
    larger = xp.where(first, a, b)
    return larger, xp.exp(excess_over(xp.where(first, b, a), larger))


@elementwise(lambda y, a, b: y * _share(b, a), lambda y, a, b: -y * _share(b, a))
def _share(a: Array, b: Array) -> Array:
    """exp(a) / (exp(a) + exp(b))."""
    if not is_complex(a):
        return with_repair(_plain_share, _guarded_share, a, b, entrywise=True)
    _, ratio = _larger_and_ratio(a, b)
    return namespace(a, b).where(a.real >= b.real, 1, ratio) / (1 + ratio)


@elementwise(lambda y, x1, x2: _share(x1, x2), lambda y, x1, x2: _share(x2, x1))
def logaddexp(x1: Numeric, x2: Numeric, /) -> Numeric:
    """log(exp(x1) + exp(x2)).

    The slopes are exp(x1 - y) and exp(x2 - y), and equal infinities split the gradient evenly. As
    in torch, a complex result is on the branch of the argument with the larger real part.
    """
    a, b = map(floating, promote(x1, x2))
    if not is_complex(a):
        return namespace(a).logaddexp(a, b)
    larger, ratio = _larger_and_ratio(a, b)
    return larger + log1p(ratio)
