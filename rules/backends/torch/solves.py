"""Factorizations and solves in torch. `rules.backends.numpy.solves` documents the contract."""

import torch

from rules.backends.arrays import Array
from rules.backends.torch import private

plu = torch.linalg.lu
cholesky_inverse = torch.cholesky_inverse


def solve_triangular(A: Array, B: Array, lower: bool, unit: bool) -> Array:
    return torch.linalg.solve_triangular(A, B, upper=not lower, unitriangular=unit)


def lu_solve(lu: Array, pivots: Array, B: Array, adjoint: bool) -> Array:
    if private.transforms_active():
        # torch's result is wrong if an outer `vmap` batches the factors and an inner one only B.
        # These zeros are batched wherever B is.
        zero = B.new_zeros((), dtype=pivots.dtype)
        lu, pivots = lu + zero, pivots + zero
    return torch.linalg.lu_solve(lu, pivots + 1, B, adjoint=adjoint)


def cholesky(A: Array) -> Array:
    L, failed = torch.linalg.cholesky_ex(A)
    return L.mul_(torch.where(failed == 0, 1.0, torch.nan)[..., None, None])
