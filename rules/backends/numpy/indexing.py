"""Routines that gather, scatter, split and join entries.

A `picks` tuple holds, for each leading axis, `slice(None)` or an integer array that is not 0-d. An
index may be negative. One that is out of range raises, or else is clamped alike in a gather and in
its scatter. Index arrays belong to the library, or to NumPy.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules.backends.arrays import Array, Number

__all__ = [
    "above_diagonal",
    "concat",
    "concrete",
    "embed",
    "full",
    "gather",
    "gather_along",
    "index_range",
    "known_indices",
    "reshape",
    "scatter",
    "scatter_along",
    "split",
    "unstack",
]


concat = np.concatenate
"""Join arrays, which must have one dtype, along an axis."""

unstack = np.unstack
"""The slices along an axis."""


def concrete(x: Array) -> Array | None:
    """`x` in a form whose values may decide a shape; None if they are unknown."""
    return x


def known_indices(x: Array) -> Array | None:
    """Integers or flags as a NumPy array, which may share their memory; None if they are traced."""
    return x


def index_range(x: Array, n: int) -> Array:
    """The integers below n, from which to compute an index into `x` where that index is used."""
    return np.arange(n)


def above_diagonal(x: Array, n: int) -> Array:
    """An index into `x`: the flat positions above the diagonal of an n × n matrix, row by row."""
    return np.flatnonzero(~np.tri(n, dtype=bool))


def full(shape: tuple[int, ...], value: Array, dtype: Any, device: Any) -> Array:
    """`value` broadcast into fresh memory."""
    return np.full(shape, value, dtype, device=device)


def reshape(x: Array, shape: tuple[int, ...], copy: bool | None) -> Array:
    """The array API's `reshape`, with its `copy` argument."""
    return np.reshape(x, shape, copy=copy)


def split(x: Array, sizes: Sequence[int], axis: int) -> Sequence[Array]:
    """Pieces of these lengths along an axis."""
    return np.split(x, list(itertools.accumulate(sizes[:-1])), axis)


def embed(x: Array, shape: Sequence[int], slices: tuple[slice, ...], fill: Number = 0) -> Array:
    """An array that is `x` at `slices`, and `fill` elsewhere.

    There is a slice for each axis, with a start and a positive step.
    """
    y = (
        np.zeros(shape, x.dtype)
        if type(fill) is int and not fill
        else np.full(shape, fill, x.dtype)
    )
    y[slices] = x
    return y


def gather(x: Array, picks: tuple[Any, ...]) -> Array:
    """`x[picks]`."""
    return x[picks]


def scatter(target: Array, picks: tuple[Any, ...], values: Array) -> Array:
    """A copy of `target` with `values` added at `picks`, repeats included."""
    y = np.array(target, order="C")
    np.add.at(y, picks, values)
    return y


def gather_along(x: Array, indices: Array, axis: int) -> Array:
    """`take_along_axis`, for an `axis` that is not negative and shapes that agree on the others."""
    return np.take_along_axis(x, indices, axis)


def scatter_along(values: Array, indices: Array, axis: int, shape: tuple[int, ...]) -> Array:
    """The adjoint of `gather_along` on an array of this shape."""
    picks: list[Any] = list(np.indices(values.shape, sparse=True))
    picks[axis] = indices
    y = np.zeros(shape, values.dtype)
    np.add.at(y, tuple(picks), values)
    return y
