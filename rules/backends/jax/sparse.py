"""JAX's BCOO and BCSR matrices."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.sparse import BCOO, BCSR

from rules.backends.arrays import Array
from rules.backends.coordinates import Coordinates
from rules.backends.jax.private import Tracer


def _pattern(x: Any) -> tuple[Array, Array, Array]:
    indices = x.indices
    if isinstance(x, BCSR):
        rows = jnp.searchsorted(x.indptr, jnp.arange(x.nse), side="right") - 1
        indices = jnp.stack([rows, indices.astype(int)], -1)
    indices = indices if indices.dtype.itemsize >= 4 else indices.astype(jnp.int32)
    # JAX counts a negative index from the end, and takes one that is out of range for padding.
    sizes = jnp.array([x.shape], indices.dtype)
    indices = jnp.where(indices < 0, indices + sizes, indices)
    is_entry = jnp.all((indices >= 0) & (indices < sizes), axis=-1)
    rows, columns = jnp.where(is_entry[None], indices.T, 0)
    return rows, columns, is_entry


def coordinates(x: Any) -> Coordinates | None:
    if not (isinstance(x, (BCOO, BCSR)) and x.ndim == x.n_sparse == 2):
        return None
    flags = {"indices_sorted": x.indices_sorted, "unique_indices": x.unique_indices}
    stored = (x.indices,) if isinstance(x, BCOO) else (x.indices, x.indptr)
    # Under `jit`, what is computed from constants is traced, and the pattern would be unknown.
    is_traced = any(isinstance(indices, Tracer) for indices in stored)
    with contextlib.nullcontext() if is_traced else jax.ensure_compile_time_eval():
        rows, columns, is_entry = _pattern(x)

    def entries(values: Array) -> Array:
        return jnp.where(is_entry, values, jnp.zeros_like(values))

    def refill(values: Array) -> Any:
        return type(x)((entries(values), *stored), shape=x.shape, **flags)

    return Coordinates(entries(x.data), rows, columns, x.shape, refill, is_entry)
