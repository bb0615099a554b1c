"""Helpers for JAX's explicit sharding, where some operations need operands sharded alike."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from rules.backends.arrays import Array


def mesh_axes(x: Array) -> tuple[Any, ...]:
    """For each axis of `x`, the explicit mesh axes that divide it, or None."""
    spec = tuple(jax.typeof(x).sharding.spec)
    return spec + (None,) * (x.ndim - len(spec))


def _sharding(x: Array, axes: Sequence[Any]) -> NamedSharding:
    return NamedSharding(jax.typeof(x).sharding.mesh, PartitionSpec(*axes))


def sharded_alike(arrays: Sequence[Array], leading: int | None = None) -> Sequence[Array]:
    """The arrays, resharded to match the first one that is sharded.

    Only the first `leading` axes are matched, or by default all of them.
    """
    model = next((x for x in arrays if any(mesh_axes(x)[:leading])), None)
    if model is None:
        return arrays
    return [jax.reshard(x, _sharding(model, mesh_axes(model)[:leading])) for x in arrays]


def sharded_as(
    x: Array, f: Callable[..., Array], *arrays: Array, leading: int | None = None
) -> Array:
    """`f(*arrays)`, with the compiler choosing the sharding inside `f`.

    The first `leading` axes of the result, or by default all, are sharded like those of `x`.
    """
    if not any(mesh_axes(x)):
        return f(*arrays)
    return jax.sharding.auto_axes(f, out_sharding=_sharding(x, mesh_axes(x)[:leading]))(*arrays)
