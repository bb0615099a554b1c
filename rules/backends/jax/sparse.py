"""JAX's BCOO matrices."""

from typing import Any

import jax.numpy as jnp
from jax.experimental.sparse import BCOO

from rules.backends.arrays import Array
from rules.backends.coordinates import Coordinates


def coordinates(x: Any) -> Coordinates | None:
    if not (isinstance(x, BCOO) and x.ndim == x.n_sparse == 2):
        return None
    # Padding is marked by an index that is out of range.
    is_entry = jnp.all(x.indices < jnp.array(x.shape, x.indices.dtype), axis=-1)
    rows, columns = jnp.where(is_entry, x.indices.T, 0)
    flags = {"indices_sorted": x.indices_sorted, "unique_indices": x.unique_indices}

    def refill(values: Array) -> Any:
        return BCOO((jnp.where(is_entry, values, 0), x.indices), shape=x.shape, **flags)

    return Coordinates(jnp.where(is_entry, x.data, 0), rows, columns, x.shape, refill)
