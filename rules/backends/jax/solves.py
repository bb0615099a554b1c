"""Factorizations and solves in JAX. `rules.backends.numpy.solves` documents the contract."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg

from rules.backends.arrays import Array
from rules.backends.jax.linalg import SMALL, lower_inverse, matmul
from rules.backends.jax.linalg import solve_triangular as solve_triangular
from rules.backends.jax.sharding import sharded_alike, sharded_as
from rules.backends.jax.tridiagonal import solve_tridiagonal as solve_tridiagonal


def plu(A: Array) -> tuple[Array, Array, Array]:
    """P, L and U, unpacked here because `jax.scipy.linalg.lu` takes no stack of matrices."""
    packed, _, rows = jax.lax.linalg.lu(A)
    m, k = A.shape[-2], min(A.shape[-2:])
    P = rows[..., None, :] == jnp.arange(m, dtype=rows.dtype)[:, None]
    L = jnp.tril(packed[..., :k], -1) + jnp.eye(m, k, dtype=A.dtype)
    return P.astype(A.dtype), L, jnp.triu(packed[..., :k, :])


def lu_solve(lu: Array, pivots: Array, B: Array, adjoint: bool) -> Array:
    def solve(lu: Array, pivots: Array, B: Array) -> Array:
        return jax.scipy.linalg.lu_solve((lu, pivots), B, trans=2 * adjoint)

    batch = jnp.broadcast_shapes(lu.shape[:-2], B.shape[:-2])
    parts = [
        jnp.broadcast_to(x, (*batch, *x.shape[-k:])) for x, k in ((lu, 2), (pivots, 1), (B, 2))
    ]
    lu, pivots, B = sharded_alike(parts, len(batch))
    return sharded_as(B, solve, lu, pivots, B)


def cholesky(A: Array) -> Array:
    return sharded_as(A, lambda A: jax.lax.linalg.cholesky(A, symmetrize_input=False), A)


def cholesky_inverse(L: Array) -> Array:
    """(L Lᴴ)⁻¹, built from products because JAX lacks LAPACK's `potri`.

    X L = L⁻ᴴ is zero below the diagonal. So with Y = -L₂₁ L₁₁⁻¹,

        X₂₁ = X₂₂ Y,    X₁₁ = (L₁₁ L₁₁ᴴ)⁻¹ + Yᴴ X₂₁.

    Narrow panels take the fewest operations, and each one adds to the time to compile.
    """
    n = L.shape[-1]
    width = max(SMALL, -(-n // 8))

    def corner(start: int) -> Array:
        panel, rest = slice(start, start + width), slice(start + width, n)
        W = lower_inverse(L[..., panel, panel], unit=False)
        first = matmul(W.conj().mT, W)
        if start + width >= n:
            return first
        Y = -matmul(L[..., rest, panel], W)
        last = corner(start + width)
        side = matmul(last, Y)
        # XLA would fold the transpose into the product, which then takes twice as long.
        flipped = jax.lax.optimization_barrier(side.conj().mT)
        half = (first + matmul(flipped, Y)) * 0.5
        return jnp.block([[half + half.conj().mT, flipped], [side, last]])

    return corner(0)
