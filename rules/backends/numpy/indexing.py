"""Moving entries about."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules.backends.arrays import Array, Number

concat = np.concatenate
unstack = np.unstack


def concrete(x: Array) -> Array | None:
    return x


def full(shape: tuple[int, ...], value: Array, dtype: Any, device: Any) -> Array:
    return np.full(shape, value, dtype, device=device)


def reshape(x: Array, shape: tuple[int, ...], copy: bool | None) -> Array:
    return np.reshape(x, shape, copy=copy)


def split(x: Array, sizes: Sequence[int], axis: int) -> Sequence[Array]:
    return np.split(x, list(itertools.accumulate(sizes[:-1])), axis)


def embed(x: Array, shape: tuple[int, ...], slices: tuple[slice, ...], fill: Number = 0) -> Array:
    y = (
        np.zeros(shape, x.dtype)
        if type(fill) is int and not fill
        else np.full(shape, fill, x.dtype)
    )
    y[slices] = x
    return y


def gather(x: Array, picks: tuple[Any, ...]) -> Array:
    return x[picks]


def scatter(target: Array, picks: tuple[Any, ...], values: Array) -> Array:
    y = np.array(target, order="C")
    np.add.at(y, picks, values)
    return y


def gather_along(x: Array, indices: Array, axis: int) -> Array:
    return np.take_along_axis(x, indices, axis)


def scatter_along(values: Array, indices: Array, axis: int, shape: tuple[int, ...]) -> Array:
    picks: list[Any] = list(np.indices(values.shape, sparse=True))
    picks[axis] = indices
    y = np.zeros(shape, values.dtype)
    np.add.at(y, tuple(picks), values)
    return y
