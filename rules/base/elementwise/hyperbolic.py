"""Hyperbolic functions and their inverses. On a cut, the sign of a zero part picks the side."""

from rules._internal import routines
from rules.authoring import (
    Array,
    Numeric,
    elementwise,
    floating,
    fused,
    is_complex,
    like,
    namespace,
    strong_product,
    strong_quotient,
    with_repair,
)
from rules.base.elementwise.analytic import (
    in_quadrant_of,
    inverse,
    over_i,
    times_i,
    widening,
    with_differential,
    with_signs,
)
from rules.base.elementwise.inverse_slopes import (
    acosh_slope,
    acsch_slope,
    asin_slope,
    asinh_slope,
    atanh_slope,
)

_FAR = 20
"""Beyond this real part, exp(-2|x|) is lost beside 1 in double precision."""


@elementwise(lambda y, x: cosh(x))
def sinh(x: Numeric, /) -> Numeric:
    """The hyperbolic sine. Its slope is cosh x."""
    x, xp = floating(x), namespace(x)
    # XLA's complex sinh subtracts two exponentials, which cancel near 0.
    return over_i(xp.sin(times_i(x))) if is_complex(x) else routines.sinh(x)


@elementwise(lambda y, x: sinh(x))
def cosh(x: Numeric, /) -> Numeric:
    """The hyperbolic cosine. Its slope is sinh x."""
    return routines.cosh(floating(x))


def _plain_tanh_differential(t: Array, x: Array) -> Array:
    c = namespace(x).cosh(x)
    return t / c / c


def _guarded_tanh_differential(t: Array, x: Array) -> Array:
    xp = namespace(x)
    # XLA reuses the tanh from the value, which is faster than a division.
    s = sech(x) if is_complex(x) else xp.exp(-xp.abs(x)) * (1 + xp.abs(xp.tanh(x)))
    return routines.zero_with(t, t * s * s)


@elementwise(
    lambda y, t, x: _tanh_differential(like(1.0, x), x),
    lambda y, t, x: strong_product(y, -2 * tanh(x)),
)
@fused(least=1 << 15)
def _tanh_differential(t: Array, x: Array) -> Array:
    """t sech² x, without forming sech² x, which may underflow when the product does not."""
    return with_repair(_plain_tanh_differential, _guarded_tanh_differential, t, x, entrywise=True)


@with_differential(_tanh_differential)
def tanh(x: Numeric, /) -> Numeric:
    """The hyperbolic tangent. Its slope is sech² x, which keeps the tails that 1 - y² loses."""
    return namespace(x).tanh(floating(x))


@elementwise(lambda y, x: -y * tanh(x))
@widening
def sech(x: Numeric, /) -> Numeric:
    """The hyperbolic secant, 1 / cosh x. Its slope is -y tanh x."""
    xp, y = namespace(x), 1 / cosh(x)
    if not is_complex(x):
        return y
    # The reciprocal of a complex infinity is NaN.
    return xp.where(xp.abs(x.real) > _FAR, 2 * xp.exp(-routines.unit(x.real) * x), y)


@elementwise(lambda y, x: strong_product(-y, coth(x)))
@widening
def csch(x: Numeric, /) -> Numeric:
    """The hyperbolic cosecant, 1 / sinh x. Its slope is -y coth x."""
    xp, y = namespace(x), 1 / sinh(x)
    if not is_complex(x):
        return y
    side = routines.unit(x.real)
    return xp.where(xp.abs(x.real) > _FAR, 2 * side * xp.exp(-side * x), y)


@elementwise(lambda y, x: strong_product(-(s := csch(x)), s))
@widening
def coth(x: Numeric, /) -> Numeric:
    """The hyperbolic cotangent, 1 / tanh x. Its slope is -csch² x."""
    return 1 / tanh(x)


@elementwise(lambda y, x: asinh_slope(x))
def asinh(x: Numeric, /) -> Numeric:
    """The inverse hyperbolic sine. Its slope is 1 / sqrt(1 + x²)."""
    x = floating(x)
    return in_quadrant_of(x, namespace(x).asinh(x))


@elementwise(lambda y, x: acosh_slope(x))
def acosh(x: Numeric, /) -> Numeric:
    """The inverse hyperbolic cosine.

    Its slope is 1 / (sqrt(x - 1) sqrt(x + 1)), and infinite at 1.
    """
    x = floating(x)
    y = namespace(x).acosh(x)
    return with_signs(y, y.real, x.imag) if is_complex(x) else y


@elementwise(lambda y, x: atanh_slope(x))
def atanh(x: Numeric, /) -> Numeric:
    """The inverse hyperbolic tangent. Its slope is 1 / (1 - x²), and infinite at ±1."""
    x = floating(x)
    return in_quadrant_of(x, namespace(x).atanh(x))


@elementwise(lambda y, x: strong_quotient(-asin_slope(x), x))
@widening
def asech(x: Numeric, /) -> Numeric:
    """The inverse hyperbolic secant, acosh(1 / x). Its slope is -1 / (x sqrt(1 - x²))."""
    return acosh(inverse(x))


@elementwise(lambda y, x: acsch_slope(x))
@widening
def acsch(x: Numeric, /) -> Numeric:
    """The inverse hyperbolic cosecant, asinh(1 / x). Its slope is -1 / (x² sqrt(1 + 1/x²))."""
    return asinh(inverse(x))


@elementwise(lambda y, x: atanh_slope(x))
@widening
def acoth(x: Numeric, /) -> Numeric:
    """The inverse hyperbolic cotangent, atanh(1 / x). Its slope is 1 / (1 - x²)."""
    return atanh(inverse(x))
