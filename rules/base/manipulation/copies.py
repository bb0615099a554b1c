"""Linear maps that copy entries several times. Each adjoint adds the copies' cotangents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rules._internal import (
    LIBRARY,
    is_framework_array,
    one_axis,
    replaced,
    require_broadcast,
    routines,
    sizes,
    sum_to,
)
from rules.authoring import Array, Option, composite, kind, linear_rule, namespace, primitive
from rules.base.manipulation.indexing import take
from rules.base.manipulation.shapes import reshape


@primitive
def _repeat_each(x: Array, count: int, axis: int) -> Array:
    return namespace(x).repeat(x, count, axis=axis)


def _sum_runs(y_bar: Array, x: Any, count: int, axis: int) -> Array:
    xp, n = namespace(y_bar), x.shape[axis]
    runs = xp.reshape(y_bar, replaced(x.shape, axis, n, count))
    return xp.reshape(sum_to(runs, replaced(x.shape, axis, n, 1)), x.shape)


linear_rule(_repeat_each, _sum_runs)


def _sources(repeats: Any, n: int) -> Array:
    """For each entry of the result, the position that it copies."""
    if not LIBRARY[type(repeats)]:
        repeats = np.array(sizes("repeat", "the repeats", repeats), np.intp)
    if kind(repeats) != "i":
        raise TypeError(f"repeat: the repeats must be integers, not {repeats.dtype}")
    require_broadcast("repeat", repeats.shape, (n,))
    repeats = routines.concrete(repeats)
    if repeats is None:
        raise TypeError("repeat: traced repeats leave the shape of the result unknown")
    if not is_framework_array(repeats) and (repeats < 0).any():
        raise ValueError("repeat: the repeats must not be negative")
    xp = namespace(repeats)
    positions = xp.arange(int(n), device=routines.device(repeats))
    return xp.repeat(positions, xp.astype(repeats, positions.dtype))


@composite
def repeat(x: Array, repeats: Option, /, axis: Option = None) -> Array:
    """Each entry along an axis, `repeats` times in a row; by default, of the flattened array.

    `repeats` is one count, or a count for each entry. It is linear, and its adjoint adds the
    cotangents of an entry's copies.
    """
    if axis is None:
        x, axis = x if x.ndim == 1 else reshape(x, -1), 0
    axis = one_axis("repeat", axis, x.ndim)
    if LIBRARY[type(repeats)] or isinstance(repeats, (list, tuple, range)):
        return take(x, _sources(repeats, x.shape[axis]), axis)
    return _repeat_each(x, sizes("repeat", "the repeats", repeats)[0], axis)


def _tiling(shape: Sequence[int], repetitions: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and the counts, with leading ones to make them equally long."""
    counts = sizes("tile", "the repetitions", repetitions)
    extra = len(counts) - len(shape)
    return (1,) * extra + tuple(shape), (1,) * -extra + counts


@primitive
def tile(x: Array, repetitions: Option, /) -> Array:
    """`x` laid side by side with itself, `repetitions[i]` times along each of the last axes.

    It is linear, and its adjoint adds the cotangents of the tiles.
    """
    return namespace(x).tile(x, _tiling(x.shape, repetitions)[1])


def _sum_tiles(y_bar: Array, x: Any, repetitions: Any) -> Array:
    xp, (shape, counts) = namespace(y_bar), _tiling(x.shape, repetitions)
    # An axis that is not repeated is left whole, since it may be a sharded batch.
    parts = [(n,) if count == 1 else (count, n) for count, n in zip(counts, shape)]
    tiles = xp.reshape(y_bar, tuple(m for part in parts for m in part))
    return xp.reshape(sum_to(tiles, [m for p in parts for m in (1, p[-1])[-len(p) :]]), x.shape)


linear_rule(tile, _sum_tiles)
