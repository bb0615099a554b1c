"""Where the derivatives of the base functions are conventions, for `debug(strict=True)`."""

from typing import Any

from rules import base
from rules.authoring import Array, Axes, Numeric, as_rows, axes_of, is_complex, kinks, namespace


def _at_zero(y: Array, x: Array, *others: Any) -> Array:
    return x == 0


def _vanishes(y: Array, *args: Any, **options: Any) -> Array:
    return y == 0


def _equal(y: Array, x1: Array, x2: Array) -> Array:
    return x1 == x2


def _meets(x: Numeric | None, bound: Numeric | None) -> Any:
    return x is not None and bound is not None and x == bound


kinks(base.abs, _at_zero)
kinks(base.sign, _at_zero)
kinks(base.copysign, _at_zero, lambda y, x1, x2: (x2 == 0) & (x1 != 0))
kinks(base.hypot, _vanishes, _vanishes)
kinks(base.std, _vanishes)
kinks(base.maximum, _equal, _equal)
kinks(base.minimum, _equal, _equal)
kinks(
    base.clip,
    lambda y, x, low, high: _meets(x, low) | _meets(x, high),
    lambda y, x, low, high: _meets(low, x) | _meets(low, high),
    lambda y, x, low, high: _meets(high, x) | _meets(high, low),
)


def _divides(y: Array, x1: Array, x2: Array) -> Array:
    return base.remainder(x1, x2) == 0


kinks(base.floor, lambda y, x: x == y)
kinks(base.ceil, lambda y, x: x == y)
kinks(base.trunc, lambda y, x: (x == y) & (x != 0))
kinks(base.round, lambda y, x: (abs(base.real(x - y)) == 0.5) | (abs(base.imag(x - y)) == 0.5))
kinks(base.fmod, *[lambda y, x1, x2: (y == 0) & (x1 != 0)] * 2)
kinks(base.remainder, _divides, _divides)
kinks(base.floor_divide, _divides, _divides)


def _left_of(z: Numeric, end: float = 0) -> Any:
    """Whether a complex z is on the branch cut from -inf to `end`."""
    return is_complex(z) and (base.imag(z) == 0) & (base.real(z) < end)


for f in base.log, base.log2, base.log10, base.sqrt, base.rsqrt:
    kinks(f, lambda y, x: _left_of(x))
for f in base.asin, base.acos, base.atanh:
    kinks(f, lambda y, x: _left_of(x, -1) | _left_of(-x, -1))
for f in base.asinh, base.atan:
    kinks(f, lambda y, x: is_complex(x) and _left_of(1j * x, -1) | _left_of(-1j * x, -1))
kinks(base.log1p, lambda y, x: _left_of(x, -1))
kinks(base.acosh, lambda y, x: _left_of(x, 1))
kinks(base.angle, lambda y, z, deg: (z == 0) | _left_of(z))
kinks(base.atan2, lambda y, x1, x2: (x1 == 0) & (x2 <= 0), lambda y, x1, x2: (x1 == 0) & (x2 == 0))
kinks(
    base.pow,
    lambda y, x, p: _left_of(x) & (p != base.round(p)),
    lambda y, x, p: ((x == 0) & (p == 0)) | (not is_complex(y) and x < 0),
)


def _ties(x: Array, axis: Axes) -> Array:
    """Entry k says whether the k-th least value equals the next."""
    rows = namespace(x).sort(as_rows(x, axes_of("sort", axis, x.ndim)), axis=-1)
    return rows[..., 1:] == rows[..., :-1]


def _beside_the_middle(y: Array, x: Array, axis: Axes, keepdims: bool = False) -> Array:
    """An equal middle pair is no kink, since the median is their mean."""
    ties = _ties(x, axis)
    below = slice(ties.shape[-1] // 2 - 1, ties.shape[-1] // 2)
    return (ties | namespace(x).flip(ties, axis=-1))[..., below]


kinks(base.max, lambda y, x, axis=None, keepdims=False: _ties(x, axis)[..., -1:])
kinks(base.min, lambda y, x, axis=None, keepdims=False: _ties(x, axis)[..., :1])
kinks(base.median, _beside_the_middle)
kinks(base.sort, lambda y, x, axis=-1, **options: _ties(x, axis))
kinks(base.partition, lambda y, x, kth, axis: _ties(x, axis))
