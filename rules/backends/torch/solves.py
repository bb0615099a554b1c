"""Factorizations and solves in torch. `rules.backends.numpy.solves` documents the contract."""

import torch

from rules.backends.arrays import Array
from rules.backends.numpy import solves as numpy_solves
from rules.backends.torch.branching import are_plain
from rules.backends.torch.buffers import reusing
from rules.backends.torch.host import call_on_host
from rules.backends.torch.linalg import lu_solve as lu_solve
from rules.backends.torch.linalg import matmul

plu = torch.linalg.lu

_PANEL = 128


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


def cholesky_inverse(L: Array) -> Array:
    """Large matrices go by panels, since MKL's `potri` runs at half the speed of its products.

    X L = L⁻ᴴ is zero below the diagonal. So with Y = -L₂₁ L₁₁⁻¹,

        X₂₁ = X₂₂ Y,    X₁₁ = (L₁₁ L₁₁ᴴ)⁻¹ + Yᴴ X₂₁.
    """
    if not (are_plain(L) and L.ndim == 2) or (n := L.shape[-1]) < 4 * _PANEL:
        return torch.cholesky_inverse(L)
    X = L.new_empty(n, n)
    for start in reversed(range(0, n, _PANEL)):
        panel, rest = slice(start, start + _PANEL), slice(start + _PANEL, n)
        Y = torch.linalg.solve_triangular(L[panel, panel], -L[rest, panel], upper=False, left=False)
        # In some other layouts MKL takes four times as long over this product.
        side = matmul(Y.mH.contiguous(), X[rest, rest])
        half = (torch.cholesky_inverse(L[panel, panel]) + matmul(side, Y)) * 0.5
        X[panel, panel], X[panel, rest], X[rest, panel] = half + half.mH, side, side.mH
    # The same matrix, in the layout of torch's own result.
    return X.conj_physical_().mT
