"""Linear maps that rearrange, broadcast or mask the entries of one array."""

import math
import operator
from typing import Any

from rules._internal import (
    LIBRARY,
    ArrayFree,
    integers,
    listed,
    one_axis,
    ordered_axes,
    require_broadcast,
    routines,
    shape_of,
    sizes,
    sum_to,
)
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Numeric,
    Option,
    Reverse,
    ZeroTangent,
    as_array,
    frule,
    is_complex,
    is_zero,
    kind,
    linear_rule,
    namespace,
    primitive,
    rrule,
)


class Outline(ArrayFree):
    """The shape of an array or a number. A pullback keeps this so that the array can be freed."""

    def __init__(self, x: Numeric) -> None:
        self.shape = shape_of(x)


def _reshape_back(y_bar: Array, x: Any, *options: Any) -> Array:
    return namespace(y_bar).reshape(y_bar, x.shape)


@primitive
def reshape(x: Numeric, /, shape: Option, *, copy: bool | None = None) -> Array:
    """The entries of `x` in row-major order, in a new shape. One length may be -1.

    It is linear, and its adjoint reshapes back.
    """
    x, shape = as_array(x), integers("reshape", "the shape", shape)
    size, known, free = math.prod(x.shape), abs(math.prod(shape)), shape.count(-1)
    fits = known > 0 and size % known == 0 if free else known == size
    if not fits or free > 1 or min(shape, default=0) < -1:
        raise ValueError(f"reshape: shape {tuple(x.shape)} cannot become {shape}")
    return routines.reshape(x, shape, copy)


# `linear_rule` would pass on `copy=False`, which a tangent with other strides cannot honour.
@frule.register(reshape)
def _(dots: Dots, x: Numeric, shape: Any, *, copy: bool | None = None) -> Forward:
    return reshape(x, shape, copy=copy), reshape(dots[1], shape, copy=copy or None)


@rrule.register(reshape)
def _(x: Numeric, shape: Any, *, copy: bool | None = None) -> Reverse:
    before = shape_of(x)

    def pullback(y_bar: Numeric) -> tuple:
        return NoTangent(), namespace(y_bar).reshape(y_bar, before), NoTangent()

    return reshape(x, shape, copy=copy), pullback


@primitive
def squeeze(x: Numeric, /, axis: Option = None) -> Array:
    """`x` without these axes of length 1; by default, without any.

    It is linear, and its adjoint puts the axes back.
    """
    shape = shape_of(x)
    axes = ordered_axes("squeeze", axis, len(shape))
    if axis is not None and any(shape[a] != 1 for a in axes):
        raise ValueError(f"squeeze: axis {axis} of shape {shape} does not have length 1")
    return namespace(x).reshape(x, tuple(n for a, n in enumerate(shape) if n != 1 or a not in axes))


linear_rule(squeeze, _reshape_back)


@primitive
def expand_dims(x: Numeric, /, axis: Option = 0) -> Array:
    """`x` with axes of length 1 at these positions of the result.

    It is linear, and its adjoint removes them.
    """
    shape, new = list(shape_of(x)), integers("expand_dims", "an axis", axis)
    for a in sorted(ordered_axes("expand_dims", new, len(shape) + len(new))):
        shape.insert(a, 1)
    return namespace(x).reshape(x, tuple(shape))


linear_rule(expand_dims, _reshape_back)


def _permutation(axes: Any, ndim: int) -> tuple[int, ...]:
    order = ordered_axes("permute_dims", axes, ndim)
    if len(order) != ndim:
        raise ValueError(f"permute_dims: {axes} is not a permutation of {ndim} axes")
    return order[::-1] if axes is None else order


@primitive
def permute_dims(x: Array, /, axes: Option = None) -> Array:
    """`x` with its axes in this order; by default, reversed.

    It is linear, and its adjoint is the inverse permutation.
    """
    return namespace(x).permute_dims(x, _permutation(axes, x.ndim))


def _permute_back(y_bar: Array, x: Any, axes: Any) -> Array:
    order = _permutation(axes, x.ndim)
    return namespace(y_bar).permute_dims(y_bar, tuple(map(order.index, range(x.ndim))))


linear_rule(permute_dims, _permute_back)


@primitive
def moveaxis(x: Array, source: Option, destination: Option, /) -> Array:
    """`x` with the axes `source` at the positions `destination`, and the rest in order.

    It is linear, and its adjoint moves them back.
    """
    old, new = (ordered_axes("moveaxis", listed(a), x.ndim) for a in (source, destination))
    if len(old) != len(new):
        raise ValueError(f"moveaxis: {len(old)} axes cannot move to {len(new)} positions")
    order = [a for a in range(x.ndim) if a not in old]
    for position, a in sorted(zip(new, old)):
        order.insert(position, a)
    return namespace(x).permute_dims(x, tuple(order))


linear_rule(moveaxis, lambda y_bar, x, source, destination: moveaxis(y_bar, destination, source))


@primitive
def broadcast_to(x: Numeric, /, shape: Option) -> Array:
    """`x` repeated along new leading axes, and along its axes of length 1.

    It is linear, and its adjoint sums along those axes.
    """
    shape = sizes("broadcast_to", "the shape", shape)
    require_broadcast("broadcast_to", shape_of(x), shape)
    return namespace(x).broadcast_to(x, shape)


linear_rule(broadcast_to, lambda y_bar, x, shape: sum_to(as_array(y_bar), x.shape))


@primitive
def flip(x: Array, /, axis: Option = None) -> Array:
    """`x` reversed along these axes; by default, along all. It is linear, and its own adjoint."""
    return namespace(x).flip(x, axis=ordered_axes("flip", axis, x.ndim))


linear_rule(flip, lambda y_bar, x, axis: flip(y_bar, axis))


def _shift(shift: Any) -> Any:
    try:
        return operator.index(shift)
    except TypeError:
        if not LIBRARY[type(shift)] or kind(shift) != "i" or shift.ndim:
            raise TypeError(f"roll: a shift must be an integer, not {shift!r}") from None
    # A traced shift, which must be signed for the adjoint to negate it.
    return shift if shift.dtype.kind == "i" else shift.astype(int)


@primitive
def roll(x: Array, /, shift: Option, axis: Option = None) -> Array:
    """`x` shifted cyclically along each axis; by default, in row-major order.

    It is linear, and its adjoint is the opposite shift.
    """
    xp, shifts = namespace(x), [_shift(s) for s in listed(shift)]
    if axis is None:
        return xp.reshape(xp.roll(xp.reshape(x, (-1,)), sum(shifts), axis=0), x.shape)
    axes = [one_axis("roll", a, x.ndim) for a in listed(axis)]
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    elif len(axes) != len(shifts):
        raise ValueError(f"roll: {len(shifts)} shifts do not match {len(axes)} axes")
    return xp.roll(x, tuple(shifts), axis=tuple(axes)) if axes else roll(x, 0)


linear_rule(
    roll, lambda y_bar, x, shift, axis: roll(y_bar, [-_shift(s) for s in listed(shift)], axis)
)


@primitive
def full(shape: Option, fill_value: Numeric, *, dtype: Any = None, device: Any = None) -> Array:
    """A new array of `fill_value`'s library, filled by broadcasting it.

    It is linear, and its adjoint sums the copies. Rounding to an integer `dtype` has derivative 0.
    """
    shape, value = sizes("full", "the shape", shape), as_array(fill_value)
    require_broadcast("full", value.shape, shape)
    y = routines.full(shape, value, dtype, device)
    if is_complex(value) and not is_complex(y):
        raise TypeError(f"full: a complex value does not fit the dtype {y.dtype}")
    return y


def _is_rounded(value: Numeric, y: Numeric) -> bool:
    return kind(y) == "b" or (kind(y) == "i" and kind(value) == "f")


@frule.register(full)
def _(
    dots: Dots, shape: Any, fill_value: Numeric, *, dtype: Any = None, device: Any = None
) -> Forward:
    y = full(shape, fill_value, dtype=dtype, device=device)
    if is_zero(dots[2]) or _is_rounded(fill_value, y):
        return y, ZeroTangent()
    return y, full(shape, dots[2], dtype=None if kind(y) == "i" else dtype, device=device)


@rrule.register(full)
def _(shape: Any, fill_value: Numeric, *, dtype: Any = None, device: Any = None) -> Reverse:
    y = full(shape, fill_value, dtype=dtype, device=device)
    before, rounded = shape_of(fill_value), _is_rounded(fill_value, y)

    def pullback(y_bar: Numeric) -> tuple:
        return (
            NoTangent(),
            NoTangent(),
            ZeroTangent() if rounded else sum_to(as_array(y_bar), before),
        )

    return y, pullback


def _diagonal(name: str, x: Array, k: Any) -> int:
    if x.ndim < 2:
        raise ValueError(
            f"{name}: expected a matrix or a stack of them, not shape {tuple(x.shape)}"
        )
    return integers(name, "k", [k])[0]


@primitive
def tril(x: Array, /, k: Option = 0) -> Array:
    """Each matrix with zeros above its `k`-th diagonal. It is linear, and its own adjoint."""
    return namespace(x).tril(x, k=_diagonal("tril", x, k))


linear_rule(tril, lambda y_bar, x, k: tril(y_bar, k))


@primitive
def triu(x: Array, /, k: Option = 0) -> Array:
    """Each matrix with zeros below its `k`-th diagonal. It is linear, and its own adjoint."""
    return namespace(x).triu(x, k=_diagonal("triu", x, k))


linear_rule(triu, lambda y_bar, x, k: triu(y_bar, k))
