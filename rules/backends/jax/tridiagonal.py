"""Tridiagonal systems in JAX.

`tridiagonal_solve` promises no pivoting. It has it from LAPACK on a CPU, but its generic lowering,
which a TPU gets, is the Thomas algorithm, and on a GPU the choice is jaxlib's. So its answer is
checked, and replaced by that of an elimination with pivoting if it fails.
"""

from typing import Any

import jax
import jax.numpy as jnp

from rules.backends.arrays import Array
from rules.backends.jax.control import branch, vary, varying_axes
from rules.backends.jax.sharding import sharded_alike


def _is_solution(lower: Array, diagonal: Array, upper: Array, B: Array, X: Array) -> Array:
    """Whether X satisfies every equation as closely as elimination with pivoting would.

    That is to within rounding error relative to the largest unknown. Each equation must also hold
    to half of the digits relative to its own terms, so that a block of small unknowns is not
    overlooked.
    """
    info, batch = jnp.finfo(X.dtype), [(0, 0)] * (X.ndim - 2)
    padded = jnp.pad(X, [*batch, (1, 1), (0, 0)])
    row = lower[..., None], diagonal[..., None], upper[..., None]
    terms = row[0] * padded[..., :-2, :], row[1] * X, row[2] * padded[..., 2:, :], -B
    size, largest = sum(map(abs, row)), jnp.max(abs(X), axis=-2, keepdims=True)
    # A solution that decays along the chain underflows.
    own = info.eps**0.5 * sum(map(abs, terms)) + info.tiny / info.eps * (1 + size)
    allowed = jnp.minimum(32 * info.eps * size * largest, own)
    return jnp.all((abs(sum(terms)) <= allowed) & jnp.isfinite(X))


def _with_pivoting(lower: Array, diagonal: Array, upper: Array, B: Array) -> Array:
    """Solve by Gaussian elimination with partial pivoting, as two scans.

    A row is held as its three entries from the current column on, followed by its right-hand side.
    """

    def eliminate(left: Any, new: Any) -> Any:
        swap = abs(new[0]) > abs(left[0])
        pivot = tuple(jnp.where(swap, x, y) for x, y in zip(new, left))
        other = tuple(jnp.where(swap, y, x) for x, y in zip(new, left))
        p, q, b = (y - other[0] / pivot[0] * x for x, y in zip(pivot[1:], other[1:]))
        return (p, q, jnp.zeros_like(q), b), pivot

    def substitute(later: Any, row: Any) -> Any:
        x = (row[3] - row[1] * later[0] - row[2] * later[1]) / row[0]
        return (x, later[0]), x

    columns = lower[..., None], diagonal[..., None], upper[..., None], B
    rows = [jnp.moveaxis(x, -2, 0) for x in columns]
    first = rows[1][0], rows[2][0], jnp.zeros_like(rows[2][0]), rows[3][0]
    # A last row of zeros makes the final step like the others.
    rest = tuple(jnp.concat([x[1:], jnp.zeros_like(x[:1])]) for x in rows)
    U = jax.lax.scan(eliminate, first, rest)[1]
    X = jax.lax.scan(substitute, (jnp.zeros_like(first[3]),) * 2, U, reverse=True)[1]
    return jnp.moveaxis(jnp.where(jnp.all(U[0] != 0, 0, keepdims=True), X, jnp.nan), 0, -2)


@jax.jit
def solve_tridiagonal(lower: Array, diagonal: Array, upper: Array, B: Array) -> Array:
    lower, diagonal, upper, B = sharded_alike([lower, diagonal, upper, B], B.ndim - 2)
    zero = jnp.zeros_like(diagonal[..., :1])
    lower, upper = jnp.concat([zero, lower], axis=-1), jnp.concat([upper, zero], axis=-1)
    X = jax.lax.linalg.tridiagonal_solve(lower, diagonal, upper, B)
    system = [vary(x, varying_axes(jax.typeof(X))) for x in (lower, diagonal, upper, B)]
    is_sound = _is_solution(lower, diagonal, upper, B, X)
    return branch(is_sound, lambda: X, lambda: _with_pivoting(*system))
