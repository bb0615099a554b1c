"""A matrix that carries its factors, and the factors of a dense one."""

from dataclasses import dataclass, field
from typing import Any

from rules._internal import atoms, library_of
from rules.authoring import Array, converted, ignore_derivatives, promote
from rules.linalg.checks import square
from rules.linalg.determinants import determinant, log_determinants
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import slogdet
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.factorizations.hermitian_eigenvalues import eigh, eigvalsh
from rules.linalg.functions.exponential import expm
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves import general
from rules.linalg.solves.general import inv
from rules.linalg.structures.conversions import copied, factorize, stored_factor, to_dense
from rules.linalg.structures.methods import conjugated, for_type, product, solver
from rules.linalg.structures.structure import Shape, Structure, changed


@dataclass(frozen=True, eq=False)
class Factorized(Structure):
    """The base class of what `factorize` returns.

    It represents `matrix`, or if `transposed` the transpose, which has the same factors.
    """

    matrix: Any
    transposed: bool = field(default=False, kw_only=True)
    _is_factorized = True

    def __post_init__(self) -> None:
        # The caller may change an array, and the factors would then be those of another matrix.
        object.__setattr__(self, "matrix", copied(self.matrix, _has_own_arrays))
        super().__post_init__()

    @property
    def shape(self) -> Shape:
        return tuple(self.matrix.shape)

    def oriented(self, X: Any) -> Any:
        """X, or its transpose if this is `transposed`."""
        return matrix_transpose(X) if self.transposed else X


def _has_own_arrays(A: Any) -> bool:
    """Whether A has copied its arrays already. One that holds an `Operator` may not have."""
    return isinstance(A, Factorized) and not any(map(callable, atoms(A)))


@factorize.register
def _(A: Factorized) -> Factorized:
    return A


def _of_the_matrix(f: Any, A: Factorized, *args: Any, **options: Any) -> Any:
    return copied(f(A.oriented(A.matrix), *args, **options), _has_own_arrays)


for_type(Factorized, _of_the_matrix, to_dense, diagonal, cholesky, eigh, eigvalsh, expm)


@product
def _(A: Factorized, X: Array) -> Array:
    return matmul(A.oriented(A.matrix), X)


@matrix_transpose.register
def _(A: Factorized) -> Factorized:
    return changed(A, transposed=not A.transposed)


@dataclass(frozen=True, eq=False)
class DenseLU(Factorized):
    factors: tuple[Array, Array]


stored_factor.register(DenseLU, lambda A: A.factors[0])


@factorize.register
def _(A: Array) -> DenseLU:
    return DenseLU(A, general.factors_of(square("factorize", ignore_derivatives(A)), "gen"))


@solver
def _(A: DenseLU, B: Array) -> Array:
    M, lu, B = promote(A.matrix, A.factors[0], B)
    if library_of(pivots := A.factors[1]) != library_of(lu):
        pivots = converted(pivots, None, lu)
    options: Any = {"assume_a": "gen", "factors": (lu, pivots), "flipped": A.transposed}

    def solved(B: Array) -> Array:
        return general.solve_by_factors(M, B, **options)

    return conjugated(solved, B) if A.transposed else solved(B)


@slogdet.register
def _(A: DenseLU) -> Any:
    return log_determinants.slogdet_by_factors(A.matrix, factors=A.factors)


@det.register
def _(A: DenseLU) -> Array:
    return determinant.det_by_factors(A.matrix, factors=A.factors)


@inv.register
def _(A: DenseLU) -> Array:
    return A.oriented(log_determinants.inverse_by_factors(A.matrix, factors=A.factors))
