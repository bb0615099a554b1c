"""The slopes of the inverse circular and hyperbolic functions.

They are primitives, so that a kernel can avoid overflow and pick the side of a branch cut while
the next derivative stays a short product with nothing to cancel.
"""

from rules._internal import nan_unless_masked, reusing, surely_finite
from rules.authoring import (
    Array,
    elementwise,
    is_complex,
    like,
    namespace,
    strong_product,
    strong_quotient,
    with_repair,
)
from rules.base.elementwise.analytic import from_parts, times_i


def _root(re: Array, im: Array) -> Array:
    """The square root of re + i im, on the side of the cut that the sign of a zero `im` names."""
    xp = namespace(re)
    root = xp.sqrt(from_parts(re, xp.abs(im)))
    return from_parts(root.real, xp.copysign(root.imag, im))


@elementwise(lambda y, x: strong_product(y * y, x * y))
def asin_slope(x: Array) -> Array:
    """1 / sqrt(1 - x²)."""
    if is_complex(x):
        return 1 / (_root(1 - x.real, -x.imag) * _root(1 + x.real, x.imag))
    return reusing(reusing(reusing(1 - x, "multiply", 1 + x), "sqrt"), "reciprocal")


@elementwise(lambda y, x: strong_product(y * y, -x * y))
def asinh_slope(x: Array) -> Array:
    """1 / sqrt(1 + x²)."""
    if is_complex(x):
        return asin_slope(times_i(x))
    return reusing(namespace(x).hypot(x, like(1.0, x)), "reciprocal")


@elementwise(lambda y, x: strong_product(y * y, -x * y))
def acosh_slope(x: Array) -> Array:
    """1 / (sqrt(x - 1) sqrt(x + 1))."""
    if is_complex(x):
        return 1 / (_root(x.real - 1, x.imag) * _root(x.real + 1, x.imag))
    root = reusing(reusing(x - 1, "sqrt"), "multiply", reusing(x + 1, "sqrt"))
    return reusing(root, "reciprocal")


@elementwise(lambda y, x: strong_product(y, 2 * (x * y)))
def atanh_slope(x: Array) -> Array:
    """1 / (1 - x²)."""
    if is_complex(x):
        return (1 / (1 - x)) * (1 / (1 + x))
    return reusing(reusing(1 - x, "multiply", 1 + x), "reciprocal")


def asec_slope(x: Array, factor: float = 1.0) -> Array:
    """factor / (x² sqrt(1 - 1/x²))."""
    x = x if is_complex(x) else namespace(x).abs(x)
    return strong_quotient(strong_product(acosh_slope(x), factor), x)


def acsch_slope(x: Array) -> Array:
    """-1 / (x² sqrt(1 + 1/x²))."""
    if is_complex(x):
        return asec_slope(times_i(x))
    return strong_quotient(-asinh_slope(x), namespace(x).abs(x))


def _plain_atan_differential(t: Array, x: Array) -> Array:
    divisor = reusing(x * x, "add", 1.0)
    if not surely_finite(divisor):
        divisor = divisor + 0 * divisor  # NaN reports where the square overflowed.
    return reusing(reusing(divisor, "reciprocal"), "multiply", t)


def _guarded_atan_differential(t: Array, x: Array) -> Array:
    xp = namespace(t, x)
    if is_complex(x):
        return xp.where(t == 0, 0, t * (1 / (x + 1j)) * (1 / (x - 1j)))
    large = xp.abs(x) > 1
    r = xp.where(large, 1 / x, x)
    return xp.where(t == 0, 0, xp.where(large, t * r * r, t) / (1 + r * r))


@elementwise(
    lambda y, t, x: atan_differential(like(1.0, x), x),
    lambda y, t, x: strong_product(y, -2 * atan_differential(x, x)),
)
def atan_differential(t: Array, x: Array) -> Array:
    """t / (1 + x²), also where x² overflows."""
    if is_complex(x):
        return _guarded_atan_differential(t, x)
    return with_repair(_plain_atan_differential, _guarded_atan_differential, t, x, entrywise=True)


def times_atan_slope(t: Array, x: Array) -> Array:
    """t / (1 + x²) for a tangent t. At the poles ±i, a zero in t gives NaN unless it is a mask."""
    return atan_differential(nan_unless_masked(t, x * x == -1) if is_complex(x) else t, x)


def _plain_atan2_slope(p: Array, q: Array) -> Array:
    radius = namespace(p, q).hypot(p, q)
    return reusing(p / radius, "divide", radius)


def _guarded_atan2_slope(p: Array, q: Array) -> Array:
    xp = namespace(p, q)
    size = xp.maximum(xp.abs(p), xp.abs(q))
    flat = (size == 0) | xp.isinf(size)
    u, v = p / size, q / size
    return xp.where(flat, 0, u / (u * u + v * v)) / xp.where(flat, 1, size)


@elementwise(
    lambda y, p, q: (atan2_slope(q, p) - y) * (atan2_slope(q, p) + y),
    lambda y, p, q: -2 * y * atan2_slope(q, p),
)
def atan2_slope(p: Array, q: Array) -> Array:
    """p / (p² + q²), and 0 at the origin and at infinity."""
    zeros = p if surely_finite(q) else None
    return with_repair(
        _plain_atan2_slope, _guarded_atan2_slope, p, q, entrywise=True, zero_with=zeros
    )
