"""Circular functions of angles in degrees, which are reduced exactly."""

import math

from rules._internal import routines
from rules.authoring import Array, Numeric, elementwise, is_complex, strong_product
from rules.base.elementwise.analytic import from_parts, widening, with_differential
from rules.base.elementwise.angle_reduction import cosine, sine
from rules.base.elementwise.inverse_slopes import asec_slope, asin_slope, times_atan_slope
from rules.base.elementwise.inverse_trigonometric import acos, acot, acsc, asec, asin, atan
from rules.base.elementwise.trigonometric import cos, cot, csc, sec, sin, tan

_DEGREE = math.pi / 180
_RADIAN = 180 / math.pi


def _times(x: Array, factor: float) -> Array:
    """x times a real factor, part by part.

    A complex product would lose signed zeros and infinities.
    """
    return from_parts(x.real * factor, x.imag * factor) if is_complex(x) else x * factor


def _radians(z: Array) -> Array:
    """A complex angle in degrees as radians, after removing its whole turns exactly."""
    return deg2rad(from_parts(routines.fmod(z.real, 360), z.imag))


@elementwise(lambda y, x: _DEGREE)
@widening
def deg2rad(x: Numeric, /) -> Numeric:
    """Degrees as radians. Its slope is π/180."""
    return _times(x, _DEGREE)


@elementwise(lambda y, x: _RADIAN)
@widening
def rad2deg(x: Numeric, /) -> Numeric:
    """Radians as degrees. Its slope is 180/π."""
    return _times(x, _RADIAN)


@elementwise(lambda y, x: _DEGREE * cosd(x))
@widening
def sind(x: Numeric, /) -> Numeric:
    """The sine of x degrees, exactly 0 at multiples of 180. Its slope is (π/180) cosd x."""
    return sin(_radians(x)) if is_complex(x) else sine(x, 180)


@elementwise(lambda y, x: -_DEGREE * sind(x))
@widening
def cosd(x: Numeric, /) -> Numeric:
    """The cosine of x degrees, exactly 0 at odd multiples of 90. Its slope is -(π/180) sind x."""
    return cos(_radians(x)) if is_complex(x) else cosine(x, 180)


@elementwise(lambda y, x: strong_product(_DEGREE * (s := secd(x)), s))
@widening
def tand(x: Numeric, /) -> Numeric:
    """The tangent of x degrees: inf at 90, and -inf at 270. Its slope is (π/180) secd² x."""
    return tan(_radians(x)) if is_complex(x) else sind(x) / cosd(x)


@elementwise(lambda y, x: strong_product(_DEGREE * y, tand(x)))
@widening
def secd(x: Numeric, /) -> Numeric:
    """The secant of x degrees. Its slope is (π/180) y tand x."""
    return sec(_radians(x)) if is_complex(x) else 1 / cosd(x)


@elementwise(lambda y, x: strong_product(-_DEGREE * y, cotd(x)))
@widening
def cscd(x: Numeric, /) -> Numeric:
    """The cosecant of x degrees. Its slope is -(π/180) y cotd x."""
    return csc(_radians(x)) if is_complex(x) else 1 / sind(x)


@elementwise(lambda y, x: strong_product(-_DEGREE * (s := cscd(x)), s))
@widening
def cotd(x: Numeric, /) -> Numeric:
    """The cotangent of x degrees. Its slope is -(π/180) cscd² x."""
    return cot(_radians(x)) if is_complex(x) else cosd(x) / sind(x)


@elementwise(lambda y, x: _RADIAN * asin_slope(x))
@widening
def asind(x: Numeric, /) -> Numeric:
    """The inverse sine, in degrees. Its slope is (180/π) / sqrt(1 - x²), and infinite at ±1."""
    return rad2deg(asin(x))


@elementwise(lambda y, x: -_RADIAN * asin_slope(x))
@widening
def acosd(x: Numeric, /) -> Numeric:
    """The inverse cosine, in degrees. Its slope is -(180/π) / sqrt(1 - x²), and infinite at ±1."""
    return rad2deg(acos(x))


@with_differential(lambda t, x: times_atan_slope(_RADIAN * t, x))
@widening
def atand(x: Numeric, /) -> Numeric:
    """The inverse tangent, in degrees. Its slope is (180/π) / (1 + x²)."""
    return rad2deg(atan(x))


@elementwise(lambda y, x: asec_slope(x, _RADIAN))
@widening
def asecd(x: Numeric, /) -> Numeric:
    """The inverse secant, in degrees. Its slope is (180/π) / (x² sqrt(1 - 1/x²))."""
    return rad2deg(asec(x))


@elementwise(lambda y, x: asec_slope(x, -_RADIAN))
@widening
def acscd(x: Numeric, /) -> Numeric:
    """The inverse cosecant, in degrees. Its slope is -(180/π) / (x² sqrt(1 - 1/x²))."""
    return rad2deg(acsc(x))


@with_differential(lambda t, x: times_atan_slope(-_RADIAN * t, x))
@widening
def acotd(x: Numeric, /) -> Numeric:
    """The inverse cotangent, in degrees. Its slope is -(180/π) / (1 + x²), at the jump at 0 too."""
    return rad2deg(acot(x))
