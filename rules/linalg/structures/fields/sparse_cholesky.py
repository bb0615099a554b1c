"""`cholesky` of banded and sparse matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rules import base
from rules._internal import lookup
from rules.authoring import Array, conj, ignore_derivatives
from rules.linalg.checks import require_square
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import slogdet
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.structures.banded import Banded, Tridiagonal, diagonals, from_diagonals
from rules.linalg.structures.diagonal import Diagonal, real_entries
from rules.linalg.structures.fields.cholesky_derivatives import derivative
from rules.linalg.structures.fields.host_cholesky import SparseFactor
from rules.linalg.structures.fields.tridiagonal_pivots import pivots
from rules.linalg.structures.hermitian import hermitian_form
from rules.linalg.structures.methods import conjugated, for_type, no_method, product, solver
from rules.linalg.structures.scaled_determinants import scaled_det
from rules.linalg.structures.sparse import Sparse
from rules.linalg.structures.sparse_factors import SparseLU, with_factors
from rules.linalg.structures.structure import Shape, Structure, changed


def lower_bands(A: Tridiagonal | Banded) -> Array:
    """The diagonal and bands below it, end to end, of a matrix with the Hermitian part of A."""
    parts = diagonals(A)
    below = {k: parts.get(k, 0) + conj(parts.get(-k, 0)) for k in range(-max(map(abs, parts)), 0)}
    bands = from_diagonals({**below, 0: parts[0]}).bands
    return base.reshape(bands, (*A.shape[:-2], bands.shape[-2] * A.shape[-1]))


@cholesky.register
def _(A: Tridiagonal | Banded, *, upper: bool = False) -> Banded:
    *batch, n = A.shape[:-1]
    if isinstance(H := hermitian_form(A, False), Tridiagonal):
        roots = base.sqrt(pivots(real_entries(H.diagonal), H.lower))
        L = from_diagonals({-1: base.divide(H.lower, roots[..., :-1]), 0: roots})
    elif n:
        values = derivative(lower_bands(H), None, None, F=None, n=n, adjoint=False)
        L = Banded(base.reshape(values, (*batch, H.lower + 1, n)), H.lower, 0)
    else:
        L = H
    return matrix_transpose(changed(L, bands=conj(L.bands))) if upper else L


@dataclass(frozen=True, eq=False)
class SparseCholesky(Structure):
    """The L with L Lᴴ = `factors`, or its `adjoint`, and either of them `conjugated`.

    It is lower triangular once its rows and columns are both put in the order of elimination.
    That order depends on the pattern alone.
    """

    factors: SparseLU
    adjoint: bool
    conjugated: bool

    @property
    def shape(self) -> Shape:
        return self.factors.shape


@cholesky.register
def _(A: Sparse, *, upper: bool = False) -> Any:
    require_square("cholesky", A)
    return cholesky(hermitian_form(A, True), upper=upper)


@cholesky.register
def _(A: SparseLU, *, upper: bool = False) -> Any:
    if not A.shape[-1]:
        return Diagonal(diagonal(A))
    F = A if A.definite else hermitian_form(A, True)
    return SparseCholesky(changed(F, transposed=False), bool(upper), F.transposed)


lookup(cholesky).converts_arguments = True  # type: ignore[union-attr]


def _times(A: SparseCholesky, X: Array | None, adjoint: bool) -> Array:
    F = A.factors
    options = {"F": ignore_derivatives(F), "n": A.shape[-1], "adjoint": adjoint}
    return derivative(F.matrix.values, None, X, **options)


@product
def _(A: SparseCholesky, X: Array) -> Array:
    def times(X: Array) -> Array:
        return _times(A, X, A.adjoint)

    return conjugated(times, X) if A.conjugated else times(X)


@solver
def _(A: SparseCholesky, B: Array) -> Array:
    adjoint = A.adjoint

    def on_host(factors: Any, rows: Array, columns: Array, B: Array) -> list[Array]:
        L = SparseFactor(factors, rows, columns)
        return [L.solve(B, adjoint) if L.is_definite else B * np.nan]

    def solved(B: Array) -> Array:
        return with_factors(A.factors, on_host, [(B, 2)], [(B.shape[-2:], B.dtype)], False)[0]

    return conjugated(solved, B) if A.conjugated else solved(B)


@matrix_transpose.register
def _(A: SparseCholesky) -> SparseCholesky:
    return changed(A, adjoint=not A.adjoint, conjugated=not A.conjugated)


@diagonal.register
def _(A: SparseCholesky, offset: int) -> Array:
    if offset:
        raise no_method("diagonal", A, " with an offset")
    return _times(A, None, False)


for_type(SparseCholesky, lambda f, A: f(Diagonal(diagonal(A))), det, slogdet)
scaled_det.register(SparseCholesky, lambda A: scaled_det(Diagonal(diagonal(A))))
