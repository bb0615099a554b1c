"""Circular functions."""

import functools
import math

from rules._internal import entrywise_in_blocks, reusing, surely_finite
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Numeric,
    Reverse,
    conj,
    elementwise,
    floating,
    frule,
    is_complex,
    namespace,
    primitive,
    rrule,
    strong_product,
)
from rules.base.elementwise.analytic import from_parts, real_or_complex, times_i, widening
from rules.base.elementwise.angle_reduction import cosine, quick_sine, sine
from rules.base.elementwise.hyperbolic import csch, sech

_SERIES_RADIUS = 0.5


@elementwise(lambda y, x: cos(x))
def sin(x: Numeric, /) -> Numeric:
    """The sine. Its slope is cos x."""
    return namespace(x).sin(floating(x))


@elementwise(lambda y, x: reusing(sin(x), "negative"))
def cos(x: Numeric, /) -> Numeric:
    """The cosine. Its slope is -sin x."""
    return namespace(x).cos(floating(x))


# Far from the real axis y tends to ±i, and 1 + y² cancels.
@real_or_complex(lambda y, x: reusing(y * y, "add", 1.0), lambda y, x: (s := sec(x)) * s)
def tan(x: Numeric, /) -> Numeric:
    """The tangent. Its slope is 1 + y², or for complex x sec² x, which does not cancel."""
    return namespace(x).tan(floating(x))


@elementwise(lambda y, x: y * tan(x))
@widening
def sec(x: Numeric, /) -> Numeric:
    """The secant, 1 / cos x. Its slope is y tan x."""
    return sech(times_i(x)) if is_complex(x) else 1 / cos(x)


@elementwise(lambda y, x: strong_product(-y, cot(x)))
@widening
def csc(x: Numeric, /) -> Numeric:
    """The cosecant, 1 / sin x. Its slope is -y cot x."""
    return times_i(csch(times_i(x))) if is_complex(x) else 1 / sin(x)


@real_or_complex(
    lambda y, x: -1 - strong_product(y, y), lambda y, x: strong_product(-(s := csc(x)), s)
)
@widening
def cot(x: Numeric, /) -> Numeric:
    """The cotangent, 1 / tan x. Its slope is -csc² x."""
    return 1 / tan(x)


@primitive
def sincos(x: Numeric, /) -> tuple[Numeric, Numeric]:
    """The sine and the cosine, which serve as their own slopes, cos x and -sin x."""
    return sin(x), cos(x)


@rrule.register(sincos)
def _(x: Numeric) -> Reverse:
    s, c = sincos(x)
    return (s, c), lambda bars: (
        NoTangent(),
        strong_product(bars[0], conj(c)) - strong_product(bars[1], conj(s)),
    )


@frule.register(sincos)
def _(dots: Dots, x: Numeric) -> Forward:
    s, c = sincos(x)
    return (s, c), (strong_product(dots[1], c), strong_product(dots[1], -s))


@elementwise(lambda y, x: math.pi * cospi(x))
@widening
def sinpi(x: Numeric, /) -> Numeric:
    """sin(πx), with exact argument reduction: it is 0 at every integer. Its slope is π cos(πx)."""
    if not is_complex(x):
        return sine(x, 1)
    xp, b = namespace(x), math.pi * x.imag
    return from_parts(sine(x.real, 1) * xp.cosh(b), cosine(x.real, 1) * xp.sinh(b))


@elementwise(lambda y, x: -math.pi * sinpi(x))
@widening
def cospi(x: Numeric, /) -> Numeric:
    """cos(πx), with exact argument reduction: it is 0 halfway between integers.

    Its slope is -π sin(πx).
    """
    if not is_complex(x):
        return cosine(x, 1)
    xp, b = namespace(x), math.pi * x.imag
    return from_parts(cosine(x.real, 1) * xp.cosh(b), -sine(x.real, 1) * xp.sinh(b))


@elementwise(lambda y, x: _sinc_derivative(x, order=1))
@widening
def sinc(x: Numeric, /) -> Numeric:
    """sin(πx) / (πx), and 1 at 0.

    Its slope is (cos(πx) - y) / x. Near 0, derivatives of every order come from the series.
    """
    return entrywise_in_blocks(_sinc, x)


def _sinc(x: Array) -> Array:
    y = _wave(x) / (math.pi * x)
    return y if surely_finite(y) else namespace(x).where(x == 0, 1, y)


def _wave(x: Array) -> Array:
    return sinpi(x) if is_complex(x) else quick_sine(x, 1)


@functools.cache
def _sinc_series(order: int, single: bool) -> list[float]:
    """The Taylor coefficients of sinc's derivative of this order, in powers of x², highest first.

    For an odd order, the series must still be multiplied by x.
    """
    first = (order + 1) // 2
    return [
        (-(math.pi**2)) ** k / ((2 * k + 1) * math.factorial(2 * k - order))
        for k in reversed(range(first, first + (7 if single else 11)))
    ]


@elementwise(lambda y, x, order: _sinc_derivative(x, order=order + 1))
def _sinc_derivative(x: Array, *, order: int) -> Array:
    return entrywise_in_blocks(_recurrence_or_series, x, order=order)


def _recurrence_or_series(x: Array, order: int) -> Array:
    """The derivative of f = sinc of this order: by its series near 0, and else by a recurrence.

    Differentiating x f = sin(πx) / π gives x f⁽ⁿ⁾ + n f⁽ⁿ⁻¹⁾ = πⁿ⁻¹ sin(πx + nπ/2).
    """
    xp, waves = namespace(x), (_wave(x), cospi(x))
    far = waves[0] / (math.pi * x)
    for n in range(1, order + 1):
        wave = strong_product(waves[n % 2], (-1) ** (n // 2) * math.pi ** (n - 1))
        far = reusing(wave - strong_product(far, n), "divide", x)
    leading, *others, constant = _sinc_series(order, xp.finfo(x.dtype).bits == 32)
    square = x * x
    near = leading * square
    for coefficient in others:
        near = reusing(reusing(near, "add", coefficient), "multiply", square)
    near = reusing(near, "add", constant)
    return xp.where(xp.abs(x) < _SERIES_RADIUS, near * x if order % 2 else near, far)
