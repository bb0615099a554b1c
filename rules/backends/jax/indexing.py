"""Moving entries about in JAX. `rules.backends.numpy.indexing` documents the contract.

By default JAX clamps an index when it reads and drops it when it adds, so its gradient misses an
entry that the value did read. Here both clamp.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rules.backends.arrays import Array, Number
from rules.backends.jax.private import Tracer
from rules.backends.jax.sharding import sharded_alike, sharded_as
from rules.backends.numpy.indexing import above_diagonal as above_diagonal
from rules.backends.numpy.indexing import index_range as index_range

unstack = jnp.unstack


def concat(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    return jnp.concatenate(sharded_alike(arrays), axis)


def concrete(x: Array) -> Array | None:
    value = x.to_concrete_value() if isinstance(x, Tracer) else x
    return None if value is None else np.asarray(value)


known_indices = concrete


def full(shape: tuple[int, ...], value: Array, dtype: Any, device: Any) -> Array:
    return jnp.full(shape, value, dtype, device=device)


def reshape(x: Array, shape: tuple[int, ...], copy: bool | None) -> Array:
    return jnp.reshape(x, shape, copy=copy)


def split(x: Array, sizes: Sequence[int], axis: int) -> Sequence[Array]:
    return jnp.split(x, list(itertools.accumulate(sizes[:-1])), axis)


def embed(x: Array, shape: tuple[int, ...], slices: tuple[slice, ...], fill: Number = 0) -> Array:
    if not x.size:
        return jnp.full_like(x, fill, shape=shape)
    widths = [
        (s.start, n - s.start - (m - 1) * s.step - 1, s.step - 1)
        for s, m, n in zip(slices, x.shape, shape)
    ]
    return jax.lax.pad(x, jnp.asarray(fill, x.dtype), widths)


def gather(x: Array, picks: tuple[Any, ...]) -> Array:
    return x.at[picks].get(mode="clip")


def scatter(target: Array, picks: tuple[Any, ...], values: Array) -> Array:
    def add(target: Array, values: Array) -> Array:
        return target.at[picks].add(values, mode="clip")

    pairs = zip(picks, target.shape, values.shape)
    batch = itertools.takewhile(lambda p: type(p[0]) is slice and p[1] == p[2], pairs)
    target, values = sharded_alike([target, values], len(list(batch)))
    return sharded_as(target, add, target, values)


def gather_along(x: Array, indices: Array, axis: int) -> Array:
    return jnp.take_along_axis(x, indices, axis, mode="clip")


def scatter_along(values: Array, indices: Array, axis: int, shape: tuple[int, ...]) -> Array:
    # Transposing gives a scatter with batch axes, which needs no grid of positions.
    example, values = sharded_alike([jnp.zeros_like(values, shape=shape), values], axis)
    return jax.linear_transpose(lambda x: gather_along(x, indices, axis), example)(values)[0]
