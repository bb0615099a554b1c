"""Reading entries. In each adjoint, the cotangents of an entry that was read twice add up.

An index that is out of range raises. A JAX index array is clamped instead, as it is by JAX, and the
cotangent goes to the entry that was read.
"""

import math
from collections.abc import Sequence
from typing import Any

from rules._internal import library_of, one_axis, replaced, routines, sum_to
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Option,
    Reverse,
    common_shape,
    composite,
    converted,
    frule,
    is_zero,
    linear_rule,
    namespace,
    primitive,
    rrule,
    scalar_if_0d,
    widened,
)
from rules.base.manipulation.selections import ALL, Selection, index_array, parse, require_in_range
from rules.base.manipulation.shapes import Outline, reshape


def _in_library_of(x: Array, *indices: Array) -> Array:
    """`x` in the library of the indices, so that a framework's indices can read a NumPy array."""
    return x if library_of(x) == library_of(x, *indices) else converted(x, None, *indices)


def _shaped(x: Array, shape: tuple[int, ...]) -> Array:
    return x if x.shape == shape else namespace(x).reshape(x, shape)


@primitive
def _select(x: Array, s: Selection, *arrays: Array) -> Array:
    if arrays:
        x = _in_library_of(x, *arrays)
    if s.sliced != x.shape:
        x = x[s.slices]
    x = _shaped(namespace(x).flip(x, axis=s.flips) if s.flips else x, s.view)
    if arrays:
        x = _shaped(routines.gather(x, s.picks(arrays)), s.shape)
    return scalar_if_0d(x)


def _spread(y_bar: Array, x: Any, s: Selection, *arrays: Array) -> Array:
    """The adjoint of `_select`, which undoes its steps in reverse order."""
    if arrays:
        values = _shaped(widened(y_bar), s.gathered)
        zeros = namespace(values).broadcast_to(routines.new_zeros(values, ()), s.view)
        y_bar = routines.scatter(zeros, s.picks(arrays), values)
    y_bar = _shaped(y_bar, s.sliced)
    if s.flips:
        y_bar = namespace(y_bar).flip(y_bar, axis=s.flips)
    return y_bar if s.sliced == x.shape else routines.embed(y_bar, x.shape, s.slices)


linear_rule(_select, _spread)


# The index is parsed outside the primitive, where JAX has not yet made a tracer of a known mask.
@composite
def getitem(x: Array, index: Option, /) -> Array:
    """`x[index]`, as NumPy defines it, on every library: slices, masks and integer arrays.

    It is linear. Its adjoint adds each cotangent at the place that was read, so repeats add up. An
    index out of range raises, except that a JAX index array is clamped, in the gradient too.
    """
    return _select(x, *parse("getitem", x.shape, index))


# An integer or a slice holds no boolean array that would need parsing early. A direct rule for
# these is faster than tracing the composite's body.
@rrule.register(getitem)
def _(x: Array, index: int | slice) -> Reverse:
    outline, parts = Outline(x), parse("getitem", x.shape, index)

    def pullback(y_bar: Array) -> tuple:
        return NoTangent(), _spread(y_bar, outline, *parts), NoTangent()

    return _select(x, *parts), pullback


@frule.register(getitem)
def _(dots: Dots, x: Array, index: int | slice) -> Forward:
    return getitem(x, index), dots[1] if is_zero(dots[1]) else getitem(dots[1], index)


@composite
def take(x: Array, indices: Option, /, axis: Option = None) -> Array:
    """The entries at `indices` along an axis; by default, of the flattened array.

    It is linear, with the adjoint and the range checks of `getitem`.
    """
    if axis is None:
        x, axis = x if x.ndim == 1 else reshape(x, -1), 0
    index = (*[ALL] * one_axis("take", axis, x.ndim), index_array("take", indices, "i"))
    return _select(x, *parse("take", x.shape, index))


def _aligned(shape: Sequence[int], indices: Any, axis: Any) -> tuple[Array, int, tuple[int, ...]]:
    """The indices and the shape, broadcast against each other off the axis, and that axis."""
    name = "take_along_axis"
    indices, axis = index_array(name, indices, "i"), one_axis(name, axis, len(shape))
    if indices.ndim != len(shape):
        raise ValueError(f"{name}: the indices need {len(shape)} axes, but have {indices.ndim}")
    full = tuple(shape)
    if (batch := replaced(shape, axis, 1)) != replaced(indices.shape, axis, 1):
        batch = common_shape(name, batch, replaced(indices.shape, axis, 1))
        wanted, full = (
            replaced(batch, axis, indices.shape[axis]),
            replaced(batch, axis, shape[axis]),
        )
        indices = namespace(indices).broadcast_to(indices, wanted)
    return indices, axis, full


@primitive
def take_along_axis(x: Array, indices: Option, /, axis: Option = -1) -> Array:
    """From each line of `x` along an axis, the entries that the same line of `indices` names.

    It is linear, with the adjoint and the range checks of `getitem`.
    """
    if axis is None:
        x, axis = reshape(x, -1), 0
    indices, axis, shape = _aligned(x.shape, indices, axis)
    require_in_range("take_along_axis", indices, shape[axis])
    x = _in_library_of(x, indices)
    return routines.gather_along(namespace(x).broadcast_to(x, shape), indices, axis)


def _put_along_axis(y_bar: Array, x: Any, indices: Any, axis: Any) -> Array:
    before = (math.prod(x.shape),) if axis is None else x.shape
    aligned = _aligned(before, indices, 0 if axis is None else axis)
    x_bar = routines.scatter_along(widened(y_bar), *aligned)
    return _shaped(sum_to(x_bar, before), x.shape)


linear_rule(take_along_axis, _put_along_axis)
