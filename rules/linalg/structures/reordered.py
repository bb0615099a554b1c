"""A structure with its columns permuted.

`eigh` of a structure returns its eigenvectors so, to put them in the order of their eigenvalues.
"""

from dataclasses import dataclass
from typing import Any

from rules import base
from rules.authoring import Array, namespace, untraced
from rules.linalg.factorizations.hermitian_eigenvalues import EighResult
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import solve
from rules.linalg.structures.methods import product, rows_at, solver
from rules.linalg.structures.structure import Shape, Structure, changed


@dataclass(frozen=True, eq=False)
class Reordered(Structure):
    """The columns of `matrix` in this `order`, or the transpose of that."""

    matrix: Any
    order: Array
    transposed: bool = False

    @property
    def shape(self) -> Shape:
        return tuple(self.matrix.shape)


def ascending(w: Array, V: Any) -> EighResult:
    order = namespace(untraced(w)).argsort(untraced(w), axis=-1, stable=True)
    return EighResult(base.take_along_axis(w, order), Reordered(V, order))


def _rows(X: Array, order: Array, undo: bool = False) -> Array:
    return rows_at(X, namespace(order).argsort(order, axis=-1) if undo else order)


@product
def _(A: Reordered, X: Array) -> Array:
    if A.transposed:
        return _rows(matmul(matrix_transpose(A.matrix), X), untraced(A.order))
    return matmul(A.matrix, _rows(X, untraced(A.order), undo=True))


@solver
def _(A: Reordered, B: Array) -> Array:
    if A.transposed:
        return solve(matrix_transpose(A.matrix), _rows(B, A.order, undo=True))
    return _rows(solve(A.matrix, B), A.order)


@matrix_transpose.register
def _(A: Reordered) -> Reordered:
    return changed(A, transposed=not A.transposed)
