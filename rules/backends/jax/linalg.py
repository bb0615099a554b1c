"""Factorizations and products in JAX. `rules.backends.numpy.linalg` documents the contract."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg

from rules.backends.arrays import Array


def matmul(A: Array, B: Array) -> Array:
    return jnp.matmul(A, B, precision="highest")


def lu_factor(A: Array) -> tuple[Array, Array]:
    return tuple(jax.lax.linalg.lu(A)[:2])


def lu_inverse(lu: Array, pivots: Array) -> Array:
    eye = jnp.broadcast_to(jnp.eye(lu.shape[-1], dtype=lu.dtype), lu.shape)
    return jax.scipy.linalg.lu_solve((lu, pivots), eye)


def entries(A: Array) -> list[list[Array]]:
    return [[A[..., i, j] for j in range(A.shape[-1])] for i in range(A.shape[-2])]


def from_entries(rows: list[list[Array]]) -> Array:
    flat = jnp.stack([entry for row in rows for entry in row], -1)
    return flat.reshape(*flat.shape[:-1], len(rows), len(rows[0]))
