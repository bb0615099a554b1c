"""Inverse circular functions. On a branch cut, the sign of a zero part picks the side."""

from rules.authoring import Numeric, elementwise, floating, is_complex, namespace
from rules.base.elementwise.analytic import (
    in_quadrant_of,
    inverse,
    widening,
    with_differential,
    with_signs,
)
from rules.base.elementwise.inverse_slopes import (
    asec_slope,
    asin_slope,
    atan2_slope,
    times_atan_slope,
)
from rules.base.elementwise.operands import real_floats


@elementwise(lambda y, x: asin_slope(x))
def asin(x: Numeric, /) -> Numeric:
    """The inverse sine. Its slope is 1 / sqrt(1 - x²), and infinite at ±1."""
    x = floating(x)
    return in_quadrant_of(x, namespace(x).asin(x))


@elementwise(lambda y, x: -asin_slope(x))
def acos(x: Numeric, /) -> Numeric:
    """The inverse cosine. Its slope is -1 / sqrt(1 - x²), and infinite at ±1."""
    x = floating(x)
    y = namespace(x).acos(x)
    return with_signs(y, y.real, -x.imag) if is_complex(x) else y


@with_differential(times_atan_slope)
def atan(x: Numeric, /) -> Numeric:
    """The inverse tangent. Its slope is 1 / (1 + x²)."""
    x = floating(x)
    return in_quadrant_of(x, namespace(x).atan(x))


@elementwise(lambda y, x1, x2: atan2_slope(x2, x1), lambda y, x1, x2: -atan2_slope(x1, x2))
def atan2(x1: Numeric, x2: Numeric, /) -> Numeric:
    """The angle of the real point (x2, x1).

    Its gradient is (x2, -x1) / (x1² + x2²), and 0 at the origin and at infinity.
    """
    return namespace(x1, x2).atan2(*real_floats("atan2", x1, x2))


@elementwise(lambda y, x: asec_slope(x))
@widening
def asec(x: Numeric, /) -> Numeric:
    """The inverse secant, acos(1 / x). Its slope is 1 / (x² sqrt(1 - 1/x²))."""
    return acos(inverse(x))


@elementwise(lambda y, x: asec_slope(x, -1.0))
@widening
def acsc(x: Numeric, /) -> Numeric:
    """The inverse cosecant, asin(1 / x). Its slope is -1 / (x² sqrt(1 - 1/x²))."""
    return asin(inverse(x))


@with_differential(lambda t, x: times_atan_slope(-t, x))
@widening
def acot(x: Numeric, /) -> Numeric:
    """The inverse cotangent, atan(1 / x). Its slope is -1 / (1 + x²), at the jump at 0 too."""
    return atan(inverse(x))
