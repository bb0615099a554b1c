"""Sums, multiples and products of structures, each in the narrowest structure that holds it.

`scaled`, `added` and `multiplied` take floating operands that fit, as `arithmetic.py` checks.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, is_complex, untraced
from rules.linalg.products.matrix_products import matmul
from rules.linalg.structures.algebra.bands import Band, as_banded, band_product, band_sum, widths
from rules.linalg.structures.algebra.operators import (
    DenseOperator,
    dense_operator,
    operator_product,
    operator_sum,
    scaled_operator,
)
from rules.linalg.structures.algebra.sparse import (
    as_sparse,
    scaled_lines,
    sparse_product,
    sparse_sum,
    with_values,
)
from rules.linalg.structures.banded import Banded, Tridiagonal
from rules.linalg.structures.conversions import is_array, to_dense
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import (
    Definite,
    Hermitian,
    PositiveDefinite,
    declared,
    hermitian_form,
)
from rules.linalg.structures.kronecker import Kronecker, has_hermitian_factor
from rules.linalg.structures.low_rank import LowRankUpdate, parts
from rules.linalg.structures.low_rank_methods import side_by_side
from rules.linalg.structures.methods import adjoint_product
from rules.linalg.structures.operators import HermitianOperator, Operator
from rules.linalg.structures.shifted import Shifted, terms
from rules.linalg.structures.shifted_sums import absorbed
from rules.linalg.structures.sparse import Sparse
from rules.linalg.structures.structure import changed
from rules.linalg.structures.triangular import Triangular

Scale = Callable[[Array, Any], Array]
"""`base.multiply` or `base.divide`."""


def unfactorized(A: Any) -> Any:
    """The matrix that A stands for. Its factors are of no use to a sum or a product."""
    if isinstance(A, Shifted):
        return dense_operator(M) if is_array(M := absorbed(A)) else M
    if not isinstance(A, Factorized):
        return A
    M = unfactorized(A.oriented(A.matrix))
    if isinstance(A, Definite) or (isinstance(A, HermitianOperator) and A.definite):
        return PositiveDefinite(M.matrix if isinstance(M, Hermitian) else M)
    return dense_operator(M) if is_array(M) else M


def undeclared(A: Any) -> Any:
    """The same matrix without `Hermitian` around it, if a structure like its own holds that."""
    if not isinstance(A := unfactorized(A), Hermitian):
        return A
    M = unfactorized(A.matrix)
    if isinstance(M, Hermitian):
        return undeclared(M)
    if _is_dense(M):
        return dense_operator(to_dense(A))
    if isinstance(M, Sparse):
        return as_sparse(Hermitian(M))
    if isinstance(M, Band | LowRankUpdate) or has_hermitian_factor(M):
        return hermitian_form(M, False)
    return A


def _is_dense(A: Any) -> bool:
    """Whether A stores an array of its own size."""
    return is_array(A) or isinstance(A, Triangular | DenseOperator)


def is_sparse(A: Any) -> bool:
    if isinstance(A, Hermitian | Factorized):
        return is_sparse(A.matrix)
    if isinstance(A, Kronecker):
        return is_sparse(A.left) and is_sparse(A.right)
    return isinstance(A, Band | Sparse)


def _is_hermitian(A: Any) -> bool:
    is_real_diagonal = isinstance(A, Diagonal) and not is_complex(untraced(A.diagonal))
    return is_real_diagonal or isinstance(A, Hermitian)


def _is_triangular(A: Any, lower: bool) -> bool:
    if isinstance(A, Band):
        return not widths(A)[int(lower)]
    return isinstance(A, Triangular) and A.lower == lower


def _from_dense(M: Array, A: Any, B: Any) -> Any:
    """The sum or the product M of A and B, one of which stores as many entries as M has."""
    for lower in False, True:
        if _is_triangular(A, lower) and _is_triangular(B, lower):
            return Triangular(M, lower)
    return dense_operator(M)


def _is_positive(c: Any) -> bool:
    """Whether c is a positive constant. The type of a result never depends on a traced value."""
    is_constant = isinstance(c, int | float | np.ndarray | np.generic)
    return is_constant and not is_complex(c) and bool(np.all((c > 0) & (c < math.inf)))


def _along_entries(c: Any) -> Any:
    return c[..., 0] if getattr(c, "ndim", 0) else c


@functools.singledispatch
def scaled(A: Any, c: Any, f: Scale) -> Any:
    """`f(A, c)`, for a number c, or an array of shape () or (..., 1, 1)."""
    return f(A, c) if is_array(A) else scaled_operator(f(1, c), A)


@scaled.register
def _(A: DenseOperator, c: Any, f: Scale) -> Operator:
    return dense_operator(f(A.params, c))


@scaled.register
def _(A: Factorized, c: Any, f: Scale) -> Any:
    return scaled(unfactorized(A), c, f)


@scaled.register
def _(A: Diagonal, c: Any, f: Scale) -> Diagonal:
    return Diagonal(f(A.diagonal, _along_entries(c)))


@scaled.register
def _(A: Tridiagonal, c: Any, f: Scale) -> Tridiagonal:
    return Tridiagonal(*[f(d, _along_entries(c)) for d in (A.lower, A.diagonal, A.upper)])


@scaled.register
def _(A: Banded, c: Any, f: Scale) -> Banded:
    A = as_banded(A)
    return changed(A, bands=f(A.bands, c))


@scaled.register
def _(A: Sparse, c: Any, f: Scale) -> Sparse:
    return with_values(A, f(A.values, _along_entries(c)))


@scaled.register
def _(A: Triangular, c: Any, f: Scale) -> Triangular:
    return Triangular(f(to_dense(A), c), A.lower)


@scaled.register
def _(A: Kronecker, c: Any, f: Scale) -> Kronecker:
    return Kronecker(scaled(A.left, c, f), A.right)


@scaled.register
def _(A: Shifted, c: Any, f: Scale) -> Shifted:
    M, s = terms(A, c)
    return Shifted(scaled(M, c, f), f(s, _along_entries(_along_entries(c))))


@scaled.register
def _(A: LowRankUpdate, c: Any, f: Scale) -> LowRankUpdate:
    M, L, R = parts(A)
    if A.right is None and _is_positive(c):
        return LowRankUpdate(scaled(M, c, f), f(L, c**0.5))
    return LowRankUpdate(scaled(M, c, f), f(L, c), R)


@scaled.register
def _(A: Hermitian, c: Any, f: Scale) -> Any:
    if not is_complex(untraced(c)):
        return declared(scaled(A.matrix, c, f), isinstance(A, PositiveDefinite) and _is_positive(c))
    M = undeclared(A)
    return scaled_operator(f(1, c), M) if isinstance(M, Hermitian) else scaled(M, c, f)


def added(A: Any, B: Any) -> Any:
    """A + B, of arrays or structures."""
    if is_array(A) or is_array(B):
        return base.add(to_dense(A), to_dense(B))
    A, B = unfactorized(A), unfactorized(B)
    if _is_hermitian(A) and _is_hermitian(B) and not (type(A) is type(B) is Diagonal):
        M, N = (X.matrix if isinstance(X, Hermitian) else X for X in (A, B))
        return declared(added(M, N), all(isinstance(X, PositiveDefinite) for X in (A, B)))
    if isinstance(B, LowRankUpdate) and not isinstance(A, LowRankUpdate):
        A, B = B, A
    if isinstance(A, LowRankUpdate):
        return _update_plus(A, B)
    for S, other in (A, B), (B, A):
        if isinstance(S, Shifted):
            return unfactorized(Shifted(added(S.matrix, other), S.shift))
    M, N = undeclared(A), undeclared(B)
    if isinstance(M, LowRankUpdate) or isinstance(N, LowRankUpdate):
        return added(M, N)
    if isinstance(M, Band) and isinstance(N, Band):
        return band_sum(M, N)
    if is_sparse(M) and is_sparse(N):
        return sparse_sum(as_sparse(M), as_sparse(N))
    if _are_one_array(M, N):
        return _from_dense(base.add(to_dense(M), to_dense(N)), M, N)
    return operator_sum(A, B)


def _are_one_array(A: Any, B: Any) -> bool:
    """Whether one is dense already, and the entries of the other are at hand."""
    have_entries = all(_is_dense(M) or is_sparse(M) or isinstance(M, Kronecker) for M in (A, B))
    return have_entries and (_is_dense(A) or _is_dense(B))


def _update_plus(A: LowRankUpdate, B: Any) -> LowRankUpdate:
    if not isinstance(B, LowRankUpdate):
        return LowRankUpdate(added(A.matrix, B), A.left, A.right)
    (M, L, R), (N, P, Q) = parts(A), parts(B)
    right = None if A.right is None and B.right is None else side_by_side([R, Q])
    return LowRankUpdate(added(M, N), side_by_side([L, P]), right)


def multiplied(A: Any, B: Any) -> Any:
    """A B, of structures for which `matmul` has no kernel of their own."""
    M, N = undeclared(A), undeclared(B)
    if _factors_fit(M, N):
        return Kronecker(matmul(M.left, N.left), matmul(M.right, N.right))
    if isinstance(M, Diagonal) and isinstance(N, Diagonal):
        return Diagonal(base.multiply(M.diagonal, N.diagonal))
    if isinstance(M, Band) and isinstance(N, Band):
        return band_product(M, N)
    if is_sparse(M) and is_sparse(N):
        if isinstance(M, Diagonal):
            return scaled_lines(as_sparse(N), M.diagonal, 0)
        if isinstance(N, Diagonal):
            return scaled_lines(as_sparse(M), N.diagonal, 1)
        return sparse_product(as_sparse(M), as_sparse(N)) or operator_product(A, B)
    if isinstance(M, Triangular) and isinstance(N, Triangular) and M.lower == N.lower:
        return Triangular(matmul(M, to_dense(N)), M.lower, M.unit_diagonal and N.unit_diagonal)
    if _are_one_array(M, N) and _is_no_larger(M, N):
        C = matmul(M, to_dense(N)) if _is_dense(N) else matmul(to_dense(M), N)
        return _from_dense(C, M, N)
    if isinstance(M, LowRankUpdate) and _is_stored(C := matmul(M.matrix, N)):
        _, L, R = parts(M)
        return LowRankUpdate(C, L, adjoint_product(N, R))
    if isinstance(N, LowRankUpdate) and _is_stored(C := matmul(M, N.matrix)):
        _, L, R = parts(N)
        return LowRankUpdate(C, matmul(M, L), R)
    return operator_product(A, B)


def _factors_fit(A: Any, B: Any) -> bool:
    if not (isinstance(A, Kronecker) and isinstance(B, Kronecker)):
        return False
    return (A.left.shape[-1], A.right.shape[-1]) == (B.left.shape[-2], B.right.shape[-2])


def _is_no_larger(A: Any, B: Any) -> bool:
    """Whether A B has no more entries than a dense one of the two."""
    return (_is_dense(A) and B.shape[-1] <= B.shape[-2]) or (
        _is_dense(B) and A.shape[-2] <= A.shape[-1]
    )


def _is_stored(A: Any) -> bool:
    return _is_dense(A) or not isinstance(A, Operator)
