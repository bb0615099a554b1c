"""Diagonal matrices."""

from dataclasses import dataclass
from typing import Any

from rules import base
from rules.authoring import Array, is_complex, namespace, untraced
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import slogdet
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.factorizations.hermitian_eigenvalues import EighResult, eigh, eigvalsh
from rules.linalg.functions.exponential import expm
from rules.linalg.products.diagonals import diagonal, matrix_transpose, on_diagonal
from rules.linalg.solves.general import inv
from rules.linalg.structures.conversions import to_dense
from rules.linalg.structures.methods import marked, product, solver, triangular_slogdet
from rules.linalg.structures.reordered import ascending
from rules.linalg.structures.scaled_determinants import (
    Scaled,
    product_in_range,
    scaled_det,
    scaled_product,
)
from rules.linalg.structures.structure import Shape, Structure, array_shape
from rules.linalg.systems import nan_unless


@dataclass(frozen=True, eq=False)
class Diagonal(Structure):
    """The square matrix with this diagonal, of shape (..., n).

    The cotangent of `diagonal` is the diagonal of the dense one.
    """

    diagonal: Array
    _is_diagonal = True

    def _check(self) -> None:
        array_shape(self, "diagonal", 1)

    @property
    def shape(self) -> Shape:
        return *self.diagonal.shape, self.diagonal.shape[-1]


def zeros_beside(d: Array, offset: int) -> Array:
    """The zeros at this offset, in the diagonal matrix whose main diagonal is d."""
    return namespace(d := untraced(d)).zeros_like(d[..., abs(offset) :])


def real_entries(d: Array) -> Array:
    return base.real(d) if is_complex(d) else d


def throughout(flags: Array) -> Array:
    """Whether all the flags along the last axis are set, with that axis kept."""
    return namespace(flags).all(flags, axis=-1, keepdims=True)


def positive_entries(d: Array) -> Array:
    """The real parts of a diagonal, or NaN throughout if one of them is not positive."""
    return marked(d := real_entries(d), throughout(untraced(d) > 0))


@product
def _(A: Diagonal, X: Array) -> Array:
    return A.diagonal[..., None] * X


@solver
def _(A: Diagonal, B: Array) -> Array:
    return nan_unless(abs(A.diagonal) > 0, B / A.diagonal[..., None])


@to_dense.register
def _(A: Diagonal) -> Array:
    return on_diagonal(A.diagonal, A.shape[-2:], 0)


@matrix_transpose.register
def _(A: Diagonal) -> Diagonal:
    return A


@diagonal.register
def _(A: Diagonal, offset: int) -> Array:
    return zeros_beside(A.diagonal, offset) if offset else A.diagonal


@det.register
def _(A: Diagonal) -> Array:
    return product_in_range(A.diagonal)


@scaled_det.register
def _(A: Diagonal) -> Scaled:
    return scaled_product(A.diagonal)


@slogdet.register
def _(A: Diagonal) -> Any:
    return triangular_slogdet(A.diagonal)


@inv.register
def _(A: Diagonal) -> Diagonal:
    return Diagonal(base.reciprocal(marked(A.diagonal, throughout(untraced(A.diagonal) != 0))))


@cholesky.register
def _(A: Diagonal, *, upper: bool = False) -> Diagonal:
    return Diagonal(base.sqrt(positive_entries(A.diagonal)))


@expm.register
def _(A: Diagonal) -> Diagonal:
    return Diagonal(base.exp(A.diagonal))


@eigh.register
def _(A: Diagonal) -> EighResult:
    d = untraced(A.diagonal)
    return ascending(real_entries(A.diagonal), Diagonal(namespace(d).ones_like(d)))


@eigvalsh.register
def _(A: Diagonal) -> Array:
    return base.sort(real_entries(A.diagonal))
