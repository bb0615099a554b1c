"""Checking axes and shapes, and the `keepdims` of a reduction."""

import itertools
import math
import operator
from collections.abc import Sequence

from rules.backends import as_array, namespace, scalar_if_0d
from rules.backends.arrays import Array, Axes, Numeric
from rules.core.values.trees import ArrayFree


def axes_of(name: str, axis: Axes, ndim: int) -> tuple[int, ...]:
    """The axes in order, counted from the end so that they survive a new batch axis."""
    if axis is None:
        return tuple(range(-ndim, 0))
    try:
        given = [operator.index(a) for a in (axis if isinstance(axis, (tuple, list)) else [axis])]
    except TypeError:
        raise TypeError(f"{name}: an axis must be an integer, not {axis!r}") from None
    for a in given:
        if not -ndim <= a < ndim:
            raise ValueError(f"{name}: axis {a} is out of range for {ndim} dimensions")
    axes = sorted({a % ndim - ndim for a in given})
    if len(axes) < len(given):
        raise ValueError(f"{name}: an axis is repeated in {axis}")
    return tuple(axes)


def common_shape(name: str, *shapes: Sequence[int]) -> tuple[int, ...]:
    """The broadcast shape. Unlike NumPy's, it keeps symbolic lengths."""
    lengths = []
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        first, *others = [n for n in column if n != 1] or [1]
        if any(n != first for n in others):
            listed = " and ".join(str(tuple(shape)) for shape in shapes)
            raise ValueError(f"{name}: the shapes {listed} do not broadcast")
        lengths.append(first)
    return tuple(reversed(lengths))


class Reduction(ArrayFree):
    """Moves between the shape of a reduction's result, and that shape with its axes kept."""

    __slots__ = ("axes", "count", "kept", "shape")

    def __init__(self, name: str, x: Numeric, axis: Axes, keepdims: bool) -> None:
        shape = tuple(getattr(x, "shape", ()))
        self.axes = axes_of(name, axis, len(shape))
        self.count, kept, rest = 1, list(shape), list(shape)
        for a in self.axes:  # They count from the end, so removing earlier ones moves none.
            self.count *= rest.pop(a)
            kept[a] = 1
        self.kept = tuple(kept)
        self.shape = self.kept if keepdims else tuple(rest)

    def keep(self, y: Numeric) -> Array:
        """A result, or its cotangent, made to broadcast against the input."""
        return namespace(y).reshape(as_array(y), self.kept)

    def drop(self, y: Array) -> Array:
        """The reverse of `keep`."""
        return scalar_if_0d(namespace(y).reshape(y, self.shape))


def axis_of(name: str, axis: int | None, ndim: int) -> int:
    """One axis, counted from the end. None will do for a vector."""
    if axis is None and ndim != 1:
        raise ValueError(f"{name}: an axis must be given for an array of {ndim} dimensions")
    if isinstance(axis, (tuple, list)):
        raise TypeError(f"{name}: an axis must be an integer, not {axis!r}")
    return axes_of(name, axis, ndim)[0]


def along(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    """A slice of one axis, which is counted from the end."""
    return x[(..., slice(start, stop), *[slice(None)] * (-1 - axis))]


def _to_end(axes: tuple[int, ...], ndim: int) -> list[int]:
    return sorted(range(ndim), key=lambda a: a - ndim in axes)


def as_rows(x: Array, axes: tuple[int, ...]) -> Array:
    """`x` with these axes, from `axes_of`, merged into a last one."""
    xp, kept = namespace(x), x.ndim - len(axes)
    x = xp.permute_dims(x, tuple(_to_end(axes, x.ndim)))
    return xp.reshape(x, (*x.shape[:kept], math.prod(x.shape[kept:])))


def from_rows(rows: Array, axes: tuple[int, ...], shape: Sequence[int]) -> Array:
    """The reverse of `as_rows`."""
    xp, order = namespace(rows), _to_end(axes, len(shape))
    rows = xp.reshape(rows, tuple(shape[a] for a in order))
    return xp.permute_dims(rows, tuple(order.index(a) for a in range(len(shape))))


def swap_last(x: Array, axis: int) -> Array:
    """`x` with an axis and the last one exchanged. `torch.vmap` has no rule for `moveaxis`."""
    order = list(range(x.ndim))
    order[axis], order[-1] = order[-1], order[axis]
    return namespace(x).permute_dims(x, tuple(order))
