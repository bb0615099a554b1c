"""A generalized or shifted eigenproblem as an ordinary one, for an A that has only its product."""

from dataclasses import dataclass
from typing import Any

from rules.authoring import Array, conj
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import solve
from rules.linalg.structures.methods import product
from rules.linalg.structures.structure import Shape, Structure, changed


@dataclass(frozen=True, eq=False)
class ReducedPencil(Structure):
    """L⁻¹ H L⁻ᴴ - shift I, for a Hermitian H and M = L Lᴴ. No `factor` stands for the identity."""

    matrix: Any
    factor: Any
    shift: Array
    shape: Shape
    transposed: bool = False

    def vectors(self, U: Array) -> Array:
        """The pencil's eigenvectors, from this matrix's."""
        return U if self.factor is None else conj(solve(matrix_transpose(self.factor), conj(U)))


@product
def _(A: ReducedPencil, X: Array) -> Array:
    X = conj(X) if A.transposed else X
    Y = matmul(A.matrix, A.vectors(X))
    Y = (Y if A.factor is None else solve(A.factor, Y)) - A.shift * X
    return conj(Y) if A.transposed else Y


@matrix_transpose.register
def _(A: ReducedPencil) -> ReducedPencil:
    return changed(A, transposed=not A.transposed)
