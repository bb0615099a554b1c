"""Checked axes and shapes for the linear maps, and the sum that undoes a broadcast."""

import operator
from collections.abc import Sequence
from typing import Any

from rules.backends import backend_of, namespace, widened
from rules.backends.arrays import Array
from rules.core.shorthands.axes import axes_of


def listed(value: Any) -> list[Any]:
    """The entries of a sequence or a vector; anything else as the only entry."""
    several = isinstance(value, (tuple, list, range)) or bool(shape_of(value))
    return list(value) if several else [value]


def integers(name: str, what: str, value: Any) -> tuple[int, ...]:
    """An integer or a sequence of them, as a tuple."""
    try:
        return tuple(map(operator.index, listed(value)))
    except TypeError:
        raise TypeError(f"{name}: {what} must be given as integers, not {value!r}") from None


def sizes(name: str, what: str, value: Any) -> tuple[int, ...]:
    """`integers`, none of which is negative."""
    found = integers(name, what, value)
    if any(n < 0 for n in found):
        raise ValueError(f"{name}: {what} must not be negative, but got {value!r}")
    return found


def ordered_axes(name: str, axis: Any, ndim: int) -> tuple[int, ...]:
    """Distinct axes, counted from the start and in the order given. None means all."""
    if axis is None:
        return tuple(range(ndim))
    axes = integers(name, "an axis", axis)
    axes_of(name, axes, ndim)
    return tuple(a % ndim for a in axes)


def one_axis(name: str, axis: Any, ndim: int) -> int:
    if axis is None or isinstance(axis, (tuple, list)):
        raise TypeError(f"{name}: the axis must be one integer, not {axis!r}")
    return axes_of(name, axis, ndim)[0] + ndim


def shape_of(x: Any) -> tuple[int, ...]:
    return tuple(getattr(x, "shape", ()))


def replaced(shape: Sequence[int], axis: int, *lengths: int) -> tuple[int, ...]:
    """A shape with these lengths in place of one axis."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def require_broadcast(name: str, small: Sequence[int], large: Sequence[int]) -> None:
    pairs = zip(reversed(small), reversed(large))
    if len(small) > len(large) or any(m not in (1, n) for m, n in pairs):
        raise ValueError(f"{name}: shape {tuple(small)} does not broadcast to {tuple(large)}")


def sum_to(y_bar: Array, shape: Sequence[int]) -> Array:
    """The adjoint of broadcasting from `shape`. Half precision accumulates in float32."""
    padded = (1,) * (y_bar.ndim - len(shape)) + tuple(shape)
    if axes := tuple(a for a, n in enumerate(padded) if n != y_bar.shape[a]):
        y_bar = backend_of(y_bar).accurate_sum(widened(y_bar), axes)
    return namespace(y_bar).reshape(y_bar, tuple(shape))
