"""Factorizations and solves in torch. `rules.backends.numpy.solves` documents the contract."""

import torch

from rules.backends.arrays import Array
from rules.backends.torch.linalg import lu_solve as lu_solve

plu = torch.linalg.lu
cholesky_inverse = torch.cholesky_inverse


def solve_triangular(A: Array, B: Array, lower: bool, unit: bool) -> Array:
    return torch.linalg.solve_triangular(A, B, upper=not lower, unitriangular=unit)


def cholesky(A: Array) -> Array:
    L, failed = torch.linalg.cholesky_ex(A)
    return L.mul_(torch.where(failed == 0, 1.0, torch.nan)[..., None, None])
