"""Factorizations and products in JAX. `rules.backends.numpy.linalg` documents the contract."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from rules.backends import entries as on_entries
from rules.backends.arrays import Array
from rules.backends.jax.control import as_one_operation
from rules.backends.jax.private import Tracer, unwrapped
from rules.backends.jax.sharding import mesh_axes, sharded_alike, sharded_as

SMALL = 128
"""Up to this size, splitting a triangular matrix into halves costs more than it saves."""

eye = jnp.eye
packed = functools.partial(on_entries.packed, jnp)


def matmul(A: Array, B: Array) -> Array:
    product = functools.partial(jnp.matmul, precision="highest")
    if not (mesh_axes(A)[-1] and mesh_axes(B)[-2:][0]):
        return product(A, B)
    # A sum over a sharded axis, as in a shared operand's cotangent, must be told where to end up.
    model = A if A.ndim >= B.ndim else B
    return sharded_as(model, product, A, B, leading=max(model.ndim - 2, 0))


def lu_factor(A: Array) -> tuple[Array, Array]:
    return tuple(jax.lax.linalg.lu(A)[:2])


def solve_triangular(A: Array, B: Array, lower: bool, unit: bool) -> Array:
    batch = jnp.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    A, B = sharded_alike([jnp.broadcast_to(M, (*batch, *M.shape[-2:])) for M in (A, B)], len(batch))
    return jax.lax.linalg.triangular_solve(A, B, left_side=True, lower=lower, unit_diagonal=unit)


def lower_inverse(L: Array, unit: bool) -> Array:
    """The inverse of a lower triangular matrix, by recursion on its halves.

    JAX has no `trtri`, and a solve against the identity spends most of its work on zeros.
    """
    n, h = L.shape[-1], L.shape[-1] // 2
    if n <= SMALL:
        return solve_triangular(L, jnp.eye(n, dtype=L.dtype), lower=True, unit=unit)
    top, bottom = lower_inverse(L[..., :h, :h], unit), lower_inverse(L[..., h:, h:], unit)
    corner = -matmul(bottom, matmul(L[..., h:, :h], top))
    return jnp.block([[top, jnp.zeros_like(corner.mT)], [corner, bottom]])


def lu_inverse(lu: Array, pivots: Array) -> Array:
    W = solve_triangular(lu, lower_inverse(lu, unit=True), lower=False, unit=False)
    rows = jax.lax.linalg.lu_pivots_to_permutation(pivots, lu.shape[-1])
    order = sharded_as(rows, jnp.argsort, rows)
    return jnp.take_along_axis(W.mT, order[..., None], -2, mode="promise_in_bounds").mT


def entries(A: Array) -> list[list[Array]]:
    return [[A[..., i, j] for j in range(A.shape[-1])] for i in range(A.shape[-2])]


def along_batch(A: Array) -> Array:
    return A


contiguous = along_batch


def from_entries(rows: list[list[Array]]) -> Array:
    flat = jnp.stack([entry for row in rows for entry in row], -1)
    return flat.reshape(*flat.shape[:-1], len(rows), len(rows[0]))


def stack_size(A: Array) -> float:
    size = unwrapped(A).size
    return size // (A.shape[-2] * A.shape[-1]) if type(size) is int else math.inf


def _once_batched(factor: float, many: Any, few: Any, *arrays: Array) -> Any:
    """`few(*arrays)`, or `many(*arrays)` if `vmap` enlarges the first array by `factor` or more."""
    if factor <= 1:
        return many(*arrays)
    chooser = jax.custom_batching.custom_vmap(lambda *arrays: few(*arrays))

    @chooser.def_vmap
    def _(size: int, batched: list[bool], *arrays: Array) -> Any:
        mapped = [jax.vmap(f, [0 if b else None for b in batched]) for f in (many, few)]
        gain = 1 if not batched[0] else max(size, 1) if type(size) is int else math.inf
        results = _once_batched(factor / gain, *mapped, *arrays)
        return results, jax.tree.map(lambda _: True, results)

    return chooser(*arrays)


def by_stack_size(least: int, many: Any, few: Any, *arrays: Array, **options: object) -> Any:
    count = math.prod(arrays[0].shape[:-2])
    few = functools.partial(few, **options)

    def compiled(*arrays: Array) -> Any:
        return as_one_operation(many, many, arrays, options)

    if type(count) is not int or count >= least:
        return compiled(*arrays)
    if not (count and isinstance(arrays[0], Tracer)):
        return few(*arrays)
    return _once_batched(least / count, compiled, few, *arrays)


# XLA fuses a chain of products on entries, and then computes the early ones many times over.
small_matmul = matmul
