"""Factorizations and solves in torch. `rules.backends.numpy.solves` documents the contract."""

import torch

from rules.backends.arrays import Array
from rules.backends.numpy import solves as numpy_solves
from rules.backends.torch.buffers import reusing
from rules.backends.torch.host import call_on_host
from rules.backends.torch.linalg import lu_solve as lu_solve

plu = torch.linalg.lu
cholesky_inverse = torch.cholesky_inverse


def solve_triangular(A: Array, B: Array, lower: bool, unit: bool) -> Array:
    return torch.linalg.solve_triangular(A, B, upper=not lower, unitriangular=unit)


def solve_tridiagonal(lower: Array, diagonal: Array, upper: Array, B: Array) -> Array:
    def on_host(*arrays: Array) -> list[Array]:
        return [numpy_solves.solve_tridiagonal(*arrays)]

    return call_on_host(on_host, [B], [lower, diagonal, upper, B])[0]


def cholesky(A: Array) -> Array:
    # The upper factor of the transpose is the same, and torch copies for it without transposing.
    U, failed = torch.linalg.cholesky_ex(A.mT, upper=True)
    marks = torch.where(failed == 0, 1.0, torch.nan).to(U.dtype)
    return reusing(U, "multiply", [marks[..., None, None]]).mT
