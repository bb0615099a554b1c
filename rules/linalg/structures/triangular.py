"""Triangular matrices."""

from dataclasses import dataclass
from typing import Any

from rules import base
from rules.authoring import Array, eye_like, untraced
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import slogdet
from rules.linalg.functions.exponential import expm
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import inv
from rules.linalg.solves.triangular import solve_triangular
from rules.linalg.structures.conversions import to_dense
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.methods import for_type, product, solver
from rules.linalg.structures.scaled_determinants import scaled_det
from rules.linalg.structures.structure import Shape, Structure, array_shape, changed, matrix_shape


@dataclass(frozen=True, eq=False)
class Triangular(Structure):
    """One triangle of a square array. The other is not read, nor a `unit_diagonal`.

    What is not read has a zero cotangent.
    """

    matrix: Array
    lower: bool = False
    unit_diagonal: bool = False

    def _check(self) -> None:
        array_shape(self, "matrix", 2)
        matrix_shape(self, "matrix")
        if not all(flag in (False, True) for flag in (self.lower, self.unit_diagonal)):
            raise TypeError("Triangular: lower and unit_diagonal are True or False")

    @property
    def shape(self) -> Shape:
        return tuple(self.matrix.shape)


@to_dense.register
def _(A: Triangular) -> Array:
    k = int(A.unit_diagonal)
    T = base.tril(A.matrix, -k) if A.lower else base.triu(A.matrix, k)
    return T + eye_like(untraced(T)) if k else T


@product
def _(A: Triangular, X: Array) -> Array:
    return matmul(to_dense(A), X)


@solver
def _(A: Triangular, B: Array) -> Array:
    return solve_triangular(A.matrix, B, 0, A.lower, A.unit_diagonal)


@matrix_transpose.register
def _(A: Triangular) -> Triangular:
    return changed(A, matrix=matrix_transpose(A.matrix), lower=not A.lower)


@diagonal.register
def _(A: Triangular, offset: int) -> Array:
    if offset:
        return diagonal(to_dense(A), offset)
    d = diagonal(A.matrix)
    return base.where(False, d, 1) if A.unit_diagonal else d


for_type(Triangular, lambda f, A: f(Diagonal(diagonal(A))), det, slogdet)
scaled_det.register(Triangular, lambda A: scaled_det(Diagonal(diagonal(A))))


@inv.register
def _(A: Triangular) -> Triangular:
    eye = eye_like(untraced(A.matrix))
    return changed(A, matrix=solve_triangular(A.matrix, eye, 0, A.lower, A.unit_diagonal))


@expm.register
def _(A: Triangular) -> Any:
    return Triangular(expm(to_dense(A)), A.lower)
