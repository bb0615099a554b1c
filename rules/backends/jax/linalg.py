"""Factorizations and products in JAX. `rules.backends.numpy.linalg` documents the contract."""

import jax
import jax.numpy as jnp

from rules.backends.arrays import Array

SMALL = 128
"""The size up to which working by halves costs more than it saves."""


def matmul(A: Array, B: Array) -> Array:
    return jnp.matmul(A, B, precision="highest")


def lu_factor(A: Array) -> tuple[Array, Array]:
    return tuple(jax.lax.linalg.lu(A)[:2])


def lower_inverse(L: Array, unit: bool) -> Array:
    """JAX has no `trtri`, and a solve against the identity spends most of its work on zeros."""
    n, h = L.shape[-1], L.shape[-1] // 2
    if n <= SMALL:
        eye = jnp.broadcast_to(jnp.eye(n, dtype=L.dtype), L.shape)
        return jax.lax.linalg.triangular_solve(
            L, eye, left_side=True, lower=True, unit_diagonal=unit
        )
    top, bottom = lower_inverse(L[..., :h, :h], unit), lower_inverse(L[..., h:, h:], unit)
    corner = -matmul(bottom, matmul(L[..., h:, :h], top))
    return jnp.block([[top, jnp.zeros_like(corner.mT)], [corner, bottom]])


def lu_inverse(lu: Array, pivots: Array) -> Array:
    W = jax.lax.linalg.triangular_solve(lu, lower_inverse(lu, unit=True), left_side=True)
    order = jnp.argsort(jax.lax.linalg.lu_pivots_to_permutation(pivots, lu.shape[-1]))
    return jnp.take_along_axis(W.mT, order[..., None], -2, mode="promise_in_bounds").mT


def entries(A: Array) -> list[list[Array]]:
    return [[A[..., i, j] for j in range(A.shape[-1])] for i in range(A.shape[-2])]


def from_entries(rows: list[list[Array]]) -> Array:
    flat = jnp.stack([entry for row in rows for entry in row], -1)
    return flat.reshape(*flat.shape[:-1], len(rows), len(rows[0]))
