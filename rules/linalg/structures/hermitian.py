"""The Hermitian part of a matrix, and one that is declared positive definite."""

import functools
from dataclasses import dataclass
from typing import Any

from rules import base
from rules._internal import Tangent, describe
from rules.authoring import Array, conj, ignore_derivatives, is_complex, promote, untraced
from rules.linalg.checks import square
from rules.linalg.determinants import log_determinants
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import SlogdetResult, logdet, slogdet
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.factorizations.hermitian_eigenvalues import eigh, eigvalsh
from rules.linalg.functions.exponential import expm
from rules.linalg.functions.hermitian_functions import expmh
from rules.linalg.matrices import hermitian_part
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves import general
from rules.linalg.solves.general import inv, solve
from rules.linalg.structures.conversions import (
    factorize,
    is_array,
    one_like,
    stored_factor,
    to_dense,
)
from rules.linalg.structures.diagonal import Diagonal, positive_entries, real_entries
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.methods import (
    adjoint_product,
    for_type,
    marked,
    no_method,
    product,
    solver,
)
from rules.linalg.structures.panel_cholesky import factor_by_panels
from rules.linalg.structures.products import hermitian_product
from rules.linalg.structures.scaled_determinants import by_logarithm, scaled_det, unscaled
from rules.linalg.structures.solving import outer_cotangent
from rules.linalg.structures.structure import Shape, Structure, changed, matrix_shape
from rules.linalg.structures.triangular import Triangular


@dataclass(frozen=True, eq=False)
class Hermitian(Structure):
    """(A + Aᴴ) / 2, for an array or a structure A.

    The cotangent of an array A is the Hermitian part of the dense one.
    """

    matrix: Any

    def _check(self) -> None:
        matrix_shape(self, "matrix")

    @property
    def shape(self) -> Shape:
        return tuple(self.matrix.shape)


@dataclass(frozen=True, eq=False)
class PositiveDefinite(Hermitian):
    """(A + Aᴴ) / 2, declared positive definite. If it is not, what needs its factors is NaN.

    The cotangent of an array A is the Hermitian part of the dense one.
    """


@dataclass(frozen=True, eq=False)
class Definite(Factorized):
    """A factorized `PositiveDefinite`. `matrix` holds the factors, in whichever structure."""


@dataclass(frozen=True, eq=False)
class Cholesky(Factorized):
    factor: Array


stored_factor.register(Cholesky, lambda A: A.factor)


def declared(A: Any, definite: bool) -> Hermitian:
    return (PositiveDefinite if definite else Hermitian)(A)


@functools.singledispatch
def hermitian_form(A: Any, definite: bool) -> Any:
    """(A + Aᴴ) / 2 in a structure like A's own, or in a `Hermitian` of an array."""
    if not is_array(A):
        raise no_method("Hermitian", A)
    return declared(A, definite)


@hermitian_form.register
def _(A: Hermitian, definite: bool) -> Any:
    return hermitian_form(A.matrix, definite or isinstance(A, PositiveDefinite))


@hermitian_form.register
def _(A: Factorized, definite: bool) -> Any:
    is_ready = isinstance(A, (Definite, Cholesky))
    return A if is_ready else hermitian_form(A.oriented(A.matrix), definite)


@hermitian_form.register
def _(A: Diagonal, definite: bool) -> Diagonal:
    return Diagonal((positive_entries if definite else real_entries)(A.diagonal))


@hermitian_form.register
def _(A: Triangular, definite: bool) -> Hermitian:
    return declared(to_dense(A), definite)


@functools.singledispatch
def distributes(A: Any) -> bool:
    """Whether the `hermitian_form` of A is made of those of its parts.

    Then a nest of declarations reads each part once, where A and Aᴴ would read it twice per level.
    """
    return isinstance(A, (Hermitian, Factorized))


def _undeclared(A: Hermitian) -> Any:
    """The same matrix, with `Hermitian` moved onto its parts. It is not tested for definiteness."""
    if isinstance(M := A.matrix, Hermitian):
        return M
    return (
        Hermitian(M.oriented(M.matrix)) if isinstance(M, Factorized) else hermitian_form(M, False)
    )


@product
def _(A: Hermitian, X: Array) -> Array:
    if distributes(A.matrix):
        return matmul(_undeclared(A), X)
    if is_array(A.matrix):
        return hermitian_product(A.matrix, X)
    X = X * 0.5
    return matmul(A.matrix, X) + adjoint_product(A.matrix, X)


@to_dense.register
def _(A: Hermitian) -> Array:
    return hermitian_part(to_dense(A.matrix))


@matrix_transpose.register
def _(A: Hermitian) -> Hermitian:
    return changed(A, matrix=matrix_transpose(A.matrix))


@diagonal.register
def _(A: Hermitian, offset: int) -> Array:
    if distributes(A.matrix):
        return diagonal(_undeclared(A), offset)
    return diagonal(A.matrix, offset) * 0.5 + conj(diagonal(A.matrix, -offset)) * 0.5


@factorize.register
def _(A: Hermitian) -> Any:
    H, definite = hermitian_form(A, False), isinstance(A, PositiveDefinite)
    if isinstance(H, PositiveDefinite):
        M = square("factorize", ignore_derivatives(H.matrix))
        return Definite(Cholesky(H, factor_by_panels(M)))
    F = factorize(to_dense(H) if isinstance(H, Hermitian) else H)
    return Definite(F) if definite else F


def _is_only_declared(A: Any) -> bool:
    """Whether A, under any factors, is still the `Hermitian` of a structure."""
    if isinstance(A, Factorized):
        return _is_only_declared(A.matrix)
    return isinstance(A, Hermitian) and not is_array(A.matrix)


def _by_form(f: Any, A: Hermitian, *args: Any, **options: Any) -> Any:
    # Factors pass a call on to their matrix, so a form that is no simpler would send it back here.
    if _is_only_declared(H := hermitian_form(A, False)):
        raise no_method(f.__name__, A, f" of a {describe(A.matrix)}")
    if not isinstance(H, Hermitian):
        return f(H, *args, **options)
    if f is cholesky:
        return Triangular(cholesky(H.matrix, **options), not options.get("upper"))
    if f is inv:
        return inv(factorize(H)) if isinstance(H, PositiveDefinite) else Hermitian(inv(to_dense(H)))
    return PositiveDefinite(expmh(H.matrix)) if f is expm else f(H.matrix, *args, **options)


for_type(Hermitian, _by_form, cholesky, eigh, eigvalsh, expm, inv)


@logdet.register
def _(A: PositiveDefinite | Definite, *, assume_a: str = "pos") -> Array:
    sign, size = slogdet(A)
    return marked(size, untraced(base.real(sign)) > 0)


@solver
def _(A: Definite, B: Array) -> Array:
    return solve(A.oriented(A.matrix), B)


@outer_cotangent.register
def _(A: Definite, P: Array, Q: Array) -> Tangent:
    P, Q = (conj(Q), conj(P)) if A.transposed else (P, Q)
    return Tangent(matrix=outer_cotangent(A.matrix, P, Q))


for_type(Definite, lambda f, A: f(A.oriented(A.matrix)), slogdet, det, inv)
scaled_det.register(Definite, lambda A: scaled_det(A.matrix))


@solver
def _(A: Cholesky, B: Array) -> Array:
    L, B = promote(conj(A.factor) if A.transposed else A.factor, B)
    return general.solve_by_factors(L, B, assume_a="pos", factors=(L,), flipped=False)


@slogdet.register
def _(A: Cholesky) -> SlogdetResult:
    M = A.matrix.matrix
    size = log_determinants.logdet_by_factors(M, assume_a="pos", factors=(A.factor,))
    sign = ignore_derivatives(size) * 0 + 1
    return SlogdetResult(sign * one_like(M) if is_complex(M) else sign, size)


@det.register
def _(A: Cholesky) -> Array:
    return unscaled(by_logarithm(A), A)


@inv.register
def _(A: Cholesky) -> PositiveDefinite:
    X = log_determinants.positive_inverse_by_factor(A.matrix.matrix, L=A.factor)
    return PositiveDefinite(A.oriented(X))
