"""Factorizations and solves in JAX. `rules.backends.numpy.solves` documents the contract."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg

from rules.backends.arrays import Array
from rules.backends.jax.linalg import SMALL, lower_inverse, matmul

plu = jax.scipy.linalg.lu


def _stacked(batch: tuple[int, ...], A: Array) -> Array:
    return jnp.broadcast_to(A, (*batch, *A.shape[-2:]))


def solve_triangular(A: Array, B: Array, lower: bool, unit: bool) -> Array:
    batch = jnp.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    return jax.lax.linalg.triangular_solve(
        _stacked(batch, A), _stacked(batch, B), left_side=True, lower=lower, unit_diagonal=unit
    )


def lu_solve(lu: Array, pivots: Array, B: Array, adjoint: bool) -> Array:
    batch = jnp.broadcast_shapes(lu.shape[:-2], B.shape[:-2])
    factors = _stacked(batch, lu), jnp.broadcast_to(pivots, (*batch, lu.shape[-1]))
    return jax.scipy.linalg.lu_solve(factors, _stacked(batch, B), trans=2 * adjoint)


def cholesky(A: Array) -> Array:
    return jax.lax.linalg.cholesky(A, symmetrize_input=False)


def cholesky_inverse(L: Array) -> Array:
    """JAX has no `potri`. Working by halves skips the blocks that are zero or mirror another."""
    W, h = lower_inverse(L, unit=False), L.shape[-1] // 2
    if L.shape[-1] <= SMALL:
        return matmul(W.conj().mT, W)
    left, bottom = W[..., :h], W[..., h:, h:]
    corner = matmul(bottom.conj().mT, left[..., h:, :])
    first, last = matmul(left.conj().mT, left), matmul(bottom.conj().mT, bottom)
    return jnp.block([[first, corner.conj().mT], [corner, last]])
