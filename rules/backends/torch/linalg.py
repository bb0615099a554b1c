"""Factorizations and products in torch. `rules.backends.numpy.linalg` documents the contract."""

import functools
import math
from typing import Any

import torch

from rules.backends import entries as on_entries
from rules.backends.arrays import Array
from rules.backends.torch import private
from rules.backends.torch.branching import are_plain, as_one_operation

# The array API's `eye` writes into zeros, and `torch.func.linearize` then takes the zeros for the
# result.
eye = torch.eye
packed = functools.partial(on_entries.packed, torch)


def _rounds_to_tf32(A: Array) -> bool:
    settings = torch.backends.cuda.matmul if A.is_cuda else torch.backends.mkldnn.matmul
    single = A.dtype in (torch.float32, torch.complex64)
    # MPS heeds neither setting, and has no double precision to widen to.
    return single and settings.fp32_precision not in ("ieee", "none") and not A.is_mps


def matmul(A: Array, B: Array) -> Array:
    if private.any_autocast_enabled() and torch.is_autocast_enabled(A.device.type):
        with torch.autocast(A.device.type, enabled=False):
            return matmul(A, B)
    if _rounds_to_tf32(A):
        # The setting is global, so changing it for one product would race with other threads.
        wide = torch.promote_types(A.dtype, torch.float64)
        return (A.to(wide) @ B.to(wide)).to(A.dtype)
    return A @ B


def lu_factor(A: Array) -> tuple[Array, Array]:
    lu, pivots, _ = torch.linalg.lu_factor_ex(A)
    return lu, pivots - 1


def _flat_lu_solve(B: Array, lu: Array, pivots: Array, adjoint: bool) -> Array:
    flat = lu.reshape(-1, *lu.shape[-2:]), pivots.reshape(-1, lu.shape[-1]) + 1
    X = torch.linalg.lu_solve(*flat, B.reshape(-1, *B.shape[-2:]), adjoint=adjoint)
    return X.reshape(B.shape)


def _like_first(B: Array, *factors: Array, adjoint: bool) -> Array:
    return torch.empty_like(B)


def lu_solve(lu: Array, pivots: Array, B: Array, adjoint: bool) -> Array:
    if not private.transforms_active() or not B.numel():
        return torch.linalg.lu_solve(lu, pivots + 1, B, adjoint=adjoint)
    # torch's result is wrong if an outer `vmap` batches the factors and an inner one only B.
    # So it is given plain tensors, with one batch axis.
    batch = torch.broadcast_shapes(lu.shape[:-2], B.shape[:-2])
    arrays = B.expand(*batch, -1, -1), lu.expand(*batch, -1, -1), pivots.expand(*batch, -1)
    return as_one_operation(_flat_lu_solve, _like_first, arrays, {"adjoint": adjoint})


def lu_inverse(lu: Array, pivots: Array) -> Array:
    identity = eye(lu.shape[-1], dtype=lu.dtype, device=lu.device)
    # MKL takes a sixth less time over the adjoint system.
    return lu_solve(lu, pivots, identity.mT.expand_as(lu), adjoint=True).mH.resolve_conj()


def entries(A: Array) -> list[list[Array]]:
    first = A.permute(-2, -1, *range(A.ndim - 2)).contiguous()
    return [list(row.unbind()) for row in first.unbind()]


def along_batch(A: Array) -> Array:
    return A.movedim((-2, -1), (0, 1)).contiguous().movedim((0, 1), (-2, -1))


def contiguous(x: Array) -> Array:
    return x.contiguous()


def from_entries(rows: list[list[Array]]) -> Array:
    flat = torch.stack([entry for row in rows for entry in row], -1)
    return flat.reshape(*flat.shape[:-1], len(rows), len(rows[0]))


def stack_size(A: Array) -> float:
    size = torch.func.debug_unwrap(A).numel()
    # Comparing a symbolic size would tie the graph to one side of the comparison.
    return size // (A.shape[-2] * A.shape[-1]) if type(size) is int else math.inf


def by_stack_size(least: int, many: Any, few: Any, *arrays: Array, **options: object) -> Any:
    return (many if stack_size(arrays[0]) >= least else few)(*arrays, **options)


def small_matmul(A: Array, B: Array) -> Array:
    # A batch that `vmap` hides cannot be moved innermost.
    if not are_plain(A, B):
        return matmul(A, B)
    columns, rows = along_batch(A).split(1, -1), along_batch(B).split(1, -2)
    total = columns[0] * rows[0]
    for column, row in zip(columns[1:], rows[1:]):
        total.addcmul_(column, row)
    return total
