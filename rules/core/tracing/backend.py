"""The backend for tracers. Its namespace is NumPy, whose functions come back to our rules.

A routine that writes into an array, which cannot hold a tracer, becomes a primitive here.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends import backend_of
from rules.backends.arrays import Array, Number, Numeric
from rules.backends.numpy import arithmetic as _arithmetic
from rules.backends.numpy import indexing as _indexing
from rules.core.definitions import primitive
from rules.core.shorthands.axes import along
from rules.core.shorthands.linear_rules import linear_rule
from rules.core.shorthands.scalar_rules import elementwise
from rules.core.tracing.tracers import concrete, is_tracer

xp = np
detach = to_numpy = concrete


@functools.cache
def kind(dtype: Any) -> str:
    """The kind of a dtype, judged by its name, since a tracer may hold any library's array."""
    kinds = {"complex": "c", "float": "f", "bool": "b"}
    return next((k for word, k in kinds.items() if word in str(dtype)), "i")


def defect(x: Array) -> str | None:
    return (
        None
        if not is_tracer(x) or not hasattr(x.value, "dtype")
        else backend_of(x.value).defect(x.value)
    )


def result_type(*values: Numeric) -> Any:
    return np.result_type(*map(concrete, values))


def convert(value: Numeric, dtype: Any, device: None) -> Array:
    if not is_tracer(value):
        return np.asarray(value, dtype)
    is_array = hasattr(concrete(value), "dtype")
    return value if is_array and value.dtype == dtype else value.astype(dtype)


@elementwise(lambda y, re, im: 1, lambda y, re, im: 1j)
def from_parts(re: Array, im: Array) -> Array:
    return _arithmetic.from_parts(re, im)


def _linear(kernel: Callable[..., Array], adjoint: Callable[..., Array]) -> Callable[..., Array]:
    f = primitive(kernel)
    linear_rule(f, adjoint)
    return f


_embedded = _linear(
    lambda x, shape, slices: _indexing.embed(x, shape, slices),
    lambda y_bar, x, shape, slices: y_bar[slices],
)
_scattered = _linear(
    lambda x, shape, picks: _indexing.scatter(np.zeros(shape, x.dtype), picks, x),
    lambda y_bar, x, shape, picks: y_bar[picks],
)
scatter_along = _linear(
    lambda x, indices, axis, shape: _indexing.scatter_along(x, indices, axis, shape),
    lambda y_bar, x, indices, axis, shape: np.take_along_axis(y_bar, indices, axis),
)


def embed(x: Array, shape: Sequence[int], slices: tuple[slice, ...], fill: Number = 0) -> Array:
    y = _embedded(x, tuple(shape), slices)
    return y + _indexing.embed(np.zeros_like(x), tuple(shape), slices, fill) if fill else y


def scatter(target: Array, picks: tuple[Any, ...], values: Array) -> Array:
    return target + _scattered(values, target.shape, picks)


def split(x: Array, sizes: Sequence[int], axis: int) -> Sequence[Array]:
    axis, ends = axis % x.ndim - x.ndim, itertools.accumulate(sizes)
    return [along(x, axis, end - size, end) for size, end in zip(sizes, ends)]


def full(shape: tuple[int, ...], value: Array, dtype: Any, device: Any) -> Array:
    return np.broadcast_to(value, shape).astype(dtype)


def reshape(x: Array, shape: tuple[int, ...], copy: bool | None) -> Array:
    return np.reshape(x, shape)


def entries(A: Array) -> list[list[Array]]:
    return [list(row) for row in np.moveaxis(A, (-2, -1), (0, 1))]


def from_entries(rows: list[list[Array]]) -> Array:
    return np.stack([np.stack(row, axis=-1) for row in rows], axis=-2)
