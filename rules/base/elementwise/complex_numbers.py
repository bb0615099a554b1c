"""Parts, modulus and argument. None is holomorphic, so each partial is a real-linear map."""

import math
from typing import Any

from rules import authoring
from rules._internal import reusing, routines, strong_ratio, surely_finite
from rules.authoring import (
    Array,
    Map,
    Numeric,
    Option,
    ZeroTangent,
    as_array,
    detach,
    elementwise,
    floating,
    is_complex,
    kind,
    namespace,
    real_part,
    scalar_if_0d,
    strong_product,
    widened,
)
from rules.base.elementwise.arithmetic import twice_scaled
from rules.base.elementwise.operands import real_floats
from rules.base.elementwise.roots import direction_cosine, nonzero_length


@elementwise(lambda y, x: Map(real_part, lambda t: t))
def real(x: Numeric, /) -> Numeric:
    """The real part. y_dot = Re x_dot, and x_bar = y_bar."""
    return real_part(x)


def _imaginary(t: Array) -> Array:
    """i t for a real t, with no NaN where t is infinite."""
    return complex(0, t)


@elementwise(lambda y, x: Map(imag, _imaginary))
def imag(x: Numeric, /) -> Numeric:
    """The imaginary part, which is 0 for real input. y_dot = Im x_dot, and x_bar = i y_bar."""
    return x.imag if is_complex(x) else scalar_if_0d(namespace(x).zeros_like(x))


@elementwise(lambda y, x: Map(conj))
def conj(x: Numeric, /) -> Numeric:
    """The complex conjugate. y_dot = conj(x_dot), and x_bar = conj(y_bar)."""
    return authoring.conj(x)


@elementwise(
    lambda y, re, im: Map(lambda t: complex(t, 0), real_part),
    lambda y, re, im: Map(_imaginary, imag),
)
def complex(re: Numeric, im: Numeric, /) -> Numeric:
    """re + i im, for real re and im. Half precision gives complex64.

    y_dot = re_dot + i im_dot. The cotangents are the two parts of y_bar.
    """
    return routines.from_parts(*map(widened, real_floats("complex", re, im)))


def times_sign(t: Array, x: Array) -> Array:
    """t sign(x) for real arrays."""
    if surely_finite(x):
        return reusing(routines.unit(detach(x)), "multiply", t)
    xp, x = namespace(x), detach(x)
    # Inductor's `sign` goes through integers, which is slower than choosing.
    return strong_product(t, xp.where(x > 0, 1, xp.where(x < 0, -1, x)))


def _with_gradient(g: Array, times: Any = strong_product) -> Map:
    """The partial of a real-valued function with gradient `g`. `times(t, g)` multiplies by it."""
    return Map(lambda t: real_part(times(t, authoring.conj(g))), lambda t: times(t, g))


@elementwise(
    lambda y, x: _with_gradient(sign(x)) if is_complex(x) else _with_gradient(x, times_sign)
)
def abs(x: Numeric, /) -> Numeric:
    """The absolute value. Its gradient is sign(x), and so 0 at 0.

    The second derivative at 0 is NaN.
    """
    return x if kind(x) == "b" else namespace(x).abs(x)


@elementwise(lambda y, x: _with_gradient(x, twice_scaled))
def abs2(x: Numeric, /) -> Numeric:
    """|x|², which is smooth at 0. Its gradient is 2x."""
    return x.real * x.real + x.imag * x.imag if is_complex(x) else x * x


def _angle_partial(z: Array, factor: float = 1) -> Map:
    """The partial of `factor * angle(z)`. The gradient of the angle is i sign(z) / |z|."""
    length = nonzero_length(abs(z))
    return _with_gradient(sign(z) * 1j, lambda t, g: strong_ratio(t, g, length, factor))


_DEGREES = 180 / math.pi


@elementwise(
    lambda y, z, deg: _angle_partial(z, _DEGREES if deg else 1) if is_complex(z) else ZeroTangent(),
    None,
)
def angle(z: Numeric, deg: Option = False) -> Numeric:
    """The argument, in radians unless `deg`. In radians its gradient is i z / |z|², and 0 at 0."""
    z = floating(z)
    y = namespace(z).atan2(imag(z), real_part(z))
    return y * _DEGREES if deg else y


def _sign_partial(y: Array, x: Array) -> Map:
    """The partial of y = sign(x), which moves by i y times the change in the angle of x.

    This map is its own adjoint.
    """
    return Map(lambda t: strong_product(_angle_partial(x).push(t), y * 1j))


@elementwise(lambda y, x: _sign_partial(sign(x), x) if is_complex(x) else ZeroTangent())
def sign(x: Numeric, /) -> Numeric:
    """x / |x|, and 0 at 0. An infinite x gives its direction.

    y_dot = i y Im(x_dot / x), which is 0 for real x. At 0 the derivative is 0 too.
    """
    xp, x = namespace(x), as_array(x)
    if is_complex(x):
        re, im, length = x.real, x.imag, xp.abs(x)
        return complex(direction_cosine(re, im, length), direction_cosine(im, re, length))
    if kind(x) == "b":
        return x
    y = routines.unit(x)
    return y if kind(x) == "i" or surely_finite(x) else scalar_if_0d(xp.where(xp.isnan(x), x, y))
