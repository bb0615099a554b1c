"""Kronecker products. Each function acts on the two factors, one at a time."""

import functools
from dataclasses import dataclass
from typing import Any

from rules import base
from rules._internal import NoRuleError, new_record
from rules.authoring import Array, ignore_derivatives, untraced
from rules.linalg.checks import require_square
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import SlogdetResult, slogdet
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.factorizations.hermitian_eigenvalues import EighResult, eigh, eigvalsh
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import inv, solve
from rules.linalg.structures.conversions import factorize, is_array, to_dense
from rules.linalg.structures.diagonal import Diagonal, real_entries
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import (
    Cholesky,
    Definite,
    Hermitian,
    declared,
    hermitian_form,
)
from rules.linalg.structures.methods import (
    for_type,
    in_one_library,
    marked,
    no_method,
    product,
    solver,
)
from rules.linalg.structures.reordered import ascending
from rules.linalg.structures.scaled_determinants import Scaled, power, scaled_det, times, unscaled
from rules.linalg.structures.structure import (
    Shape,
    Structure,
    batch_of,
    matrix_shape,
    require_batches,
)


@dataclass(frozen=True, eq=False)
class Kronecker(Structure):
    """`kron(left, right)`, of arrays or structures.

    Each function acts on one factor at a time, and so does its derivative.
    """

    left: Any
    right: Any

    def _check(self) -> None:
        shapes = [matrix_shape(self, name, square=False) for name in ("left", "right")]
        require_batches("Kronecker", *shapes)

    @property
    def shape(self) -> Shape:
        (*left, m, n), (*right, p, q) = self.left.shape, self.right.shape
        return *batch_of("Kronecker", left, right), m * p, n * q


def _squares(name: str, A: Kronecker) -> tuple[Any, Any]:
    require_square(name, A)
    if A.left.shape[-1] != A.left.shape[-2]:
        raise no_method(name, A, " of factors that are not square")
    return in_one_library(A.left, A.right)


def _along_each(f: Any, A: Kronecker, X: Array) -> Array:
    """Apply `f(left, ·)` and `f(right, ·)` to the two axes into which the rows of X split."""
    (m, n), (p, q), k = A.left.shape[-2:], A.right.shape[-2:], X.shape[-1]
    Y = f(A.left, base.reshape(X, (*X.shape[:-2], n, q * k)))
    Y = base.moveaxis(base.reshape(Y, (*Y.shape[:-2], m, q, k)), -3, -2)
    Y = f(A.right, base.reshape(Y, (*Y.shape[:-3], q, m * k)))
    Y = base.moveaxis(base.reshape(Y, (*Y.shape[:-2], p, m, k)), -3, -2)
    return base.reshape(Y, (*Y.shape[:-3], m * p, k))


def all_products(a: Array, b: Array) -> Array:
    table = base.multiply(a[..., :, None], b[..., None, :])
    return base.reshape(table, (*table.shape[:-2], a.shape[-1] * b.shape[-1]))


@product
def _(A: Kronecker, X: Array) -> Array:
    return _along_each(matmul, A, X)


@solver
def _(A: Kronecker, B: Array) -> Array:
    _squares("solve", A)
    return _along_each(solve, A, B)


@to_dense.register
def _(A: Kronecker) -> Array:
    L, R = to_dense(A.left), to_dense(A.right)
    return base.reshape(base.multiply(L[..., :, None, :, None], R[..., None, :, None, :]), A.shape)


@matrix_transpose.register
def _(A: Kronecker) -> Kronecker:
    return Kronecker(matrix_transpose(A.left), matrix_transpose(A.right))


def _of_each(f: Any, A: Kronecker, **options: Any) -> Kronecker:
    return Kronecker(*[f(M, **options) for M in _squares(f.__name__, A)])


for_type(Kronecker, _of_each, factorize, inv)


@diagonal.register
def _(A: Kronecker, offset: int) -> Array:
    if offset:
        raise no_method("diagonal", A, " with an offset")
    return all_products(*map(diagonal, _squares("diagonal", A)))


@scaled_det.register
def _(A: Kronecker) -> Scaled:
    L, R = _squares("det", A)
    return times(power(scaled_det(L), R.shape[-1]), power(scaled_det(R), L.shape[-1]))


@det.register
def _(A: Kronecker) -> Array:
    return unscaled(scaled_det(A), A)


@slogdet.register
def _(A: Kronecker) -> SlogdetResult:
    L, R = _squares("slogdet", A)
    (s, a), (t, b), m, n = slogdet(L), slogdet(R), L.shape[-1], R.shape[-1]
    return SlogdetResult(base.pow(s, n) * base.pow(t, m), n * a + m * b)


@cholesky.register
def _(A: Kronecker, *, upper: bool = False) -> Kronecker:
    return _of_each(cholesky, hermitian_form(A, True), upper=upper)


@eigh.register
def _(A: Kronecker, **options: Any) -> EighResult:
    (v, V), (w, W) = (eigh(M, **options) for M in _squares("eigh", hermitian_form(A, False)))
    return ascending(all_products(v, w), Kronecker(V, W))


@eigvalsh.register
def _(A: Kronecker) -> Array:
    return base.sort(all_products(*map(eigvalsh, _squares("eigvalsh", hermitian_form(A, False)))))


@functools.singledispatch
def is_declared(A: Any) -> bool:
    """Whether A is Hermitian by its type, whatever its entries."""
    if isinstance(A, Kronecker):
        return is_declared(A.left) and is_declared(A.right)
    is_real_diagonal = isinstance(A, Diagonal) and "complex" not in str(A.dtype)
    return is_real_diagonal or isinstance(A, (Hermitian, Definite, Cholesky))


def has_hermitian_factor(A: Any) -> bool:
    """Whether A is a Kronecker product whose Hermitian part is one too."""
    return isinstance(A, Kronecker) and (is_declared(A.left) or is_declared(A.right))


@hermitian_form.register
def _(A: Kronecker, definite: bool) -> Kronecker:
    if not has_hermitian_factor(A):
        raise NoRuleError(
            "Kronecker: its Hermitian part is a Kronecker product only if a factor is Hermitian. "
            "Declare the factors, as in Kronecker(PositiveDefinite(A), PositiveDefinite(B)), or "
            "use `to_dense`."
        )
    L, R = _squares("Hermitian", A)
    if definite and _has_a_sign(L) and _has_a_sign(R):
        # Two negative definite factors have a positive definite product.
        s, t = (base.sign(base.real(ignore_derivatives(diagonal(M)[..., :1]))) for M in (L, R))
        L, R = _times(L, s), _times(R, marked(t, untraced(s == t)))
    return Kronecker(declared(L, definite), declared(R, definite))


def factors_of(A: Any) -> list[Any]:
    """The factors of a nest of Kronecker products, in order. None is still declared definite."""
    if isinstance(A, Kronecker):
        return [*factors_of(A.left), *factors_of(A.right)]
    if isinstance(A, Factorized):
        return factors_of(A.oriented(A.matrix))
    if not isinstance(A, Hermitian):
        return [A]
    inner = factors_of(A.matrix)
    if len(inner) > 1 and sum(not is_declared(M) for M in inner) < 2:
        return [M for factor in inner for M in factors_of(Hermitian(factor))]
    M = inner[0] if len(inner) == 1 else A.matrix
    if isinstance(M, Diagonal):
        return [Diagonal(real_entries(M.diagonal))]
    # The fields were checked when A was made.
    return [new_record(Hermitian, [("matrix", M.matrix if isinstance(M, Hermitian) else M)])]


def _has_a_sign(M: Any) -> bool:
    """Whether M may be negative definite, and `_times` can negate it."""
    if type(M) is Hermitian:
        return _has_a_sign(M.matrix)
    return (is_array(M) or isinstance(M, Diagonal)) and M.shape[-1] > 0


def _times(M: Any, s: Array) -> Any:
    if isinstance(M, Hermitian):
        return Hermitian(_times(M.matrix, s))
    return Diagonal(M.diagonal * s) if isinstance(M, Diagonal) else M * s[..., None]
