"""The diagonal of an inverse, for each structure."""

from typing import Any

from rules import base
from rules._internal import describe, lookup
from rules.authoring import Array, composite, conj, ignore_derivatives
from rules.linalg.checks import require_square
from rules.linalg.products.diagonals import diagonal
from rules.linalg.solves.general import inv
from rules.linalg.structures.banded import BandedLU, Tridiagonal
from rules.linalg.structures.bordered import Bordered
from rules.linalg.structures.conversions import in_dtype, is_array
from rules.linalg.structures.diagonal import Diagonal, real_entries
from rules.linalg.structures.factorized import DenseLU
from rules.linalg.structures.fields.cholesky_derivatives import logdet_slopes
from rules.linalg.structures.fields.sparse_cholesky import SparseCholesky, lower_bands
from rules.linalg.structures.fields.tridiagonal_pivots import variances
from rules.linalg.structures.hermitian import Cholesky, Definite
from rules.linalg.structures.kronecker import Kronecker
from rules.linalg.structures.low_rank import Woodbury, change_of_inverse
from rules.linalg.structures.methods import by_factors, for_type
from rules.linalg.structures.patterns import diagonal_slopes, with_diagonal
from rules.linalg.structures.shifted_kronecker import Diagonalized
from rules.linalg.structures.shifted_variances import grid_variances
from rules.linalg.structures.sparse_factors import SparseLU
from rules.linalg.structures.structure import Structure
from rules.linalg.structures.triangular import Triangular


@composite
def inverse_diagonal(A: Any, /) -> Array:
    """The diagonal y of A⁻¹, such as the marginal variances of a Gaussian of precision A.

    A is an array, a structure with entries, or a library's sparse matrix. Only the inverse of a
    dense matrix or factor is formed. A banded or sparse one costs a few factorizations. A `Shifted`
    of a `Kronecker` needs Hermitian factors, and its derivatives are NaN beyond the first.

        y_dot = -diag(A⁻¹ A_dot A⁻¹),    A_bar = -A⁻ᴴ diag(y_bar) A⁻ᴴ, on A's own entries.

    If elimination meets a zero pivot, or A is not definite as declared, y and its derivatives are
    NaN throughout.
    """
    if not is_array(A):
        raise TypeError(f"inverse_diagonal: expected a matrix or a structure, not a {describe(A)}")
    require_square("inverse_diagonal", A)
    return diagonal(inv(A))


lookup(inverse_diagonal).converts_arguments = True  # type: ignore[union-attr]
for_type(Structure, by_factors, inverse_diagonal)


@inverse_diagonal.register
def _(A: Definite) -> Array:
    """A Cholesky factor serves the derivatives too, for which LU has to factorize again."""
    F, n = A.matrix, A.shape[-1]
    if n > 1 and isinstance(F, Tridiagonal):
        return in_dtype(variances(real_entries(F.diagonal), F.lower), F.dtype)
    if n and isinstance(F, BandedLU):
        return logdet_slopes(lower_bands(F.matrix), None, n)[..., :n]
    if n and isinstance(F, SparseLU):
        F = with_diagonal(F)
        return logdet_slopes(F.matrix.values, ignore_derivatives(F), n)[..., -n:]
    return inverse_diagonal(F)


@inverse_diagonal.register
def _(A: DenseLU | Cholesky | Bordered) -> Array:
    return diagonal(inv(A))


@inverse_diagonal.register
def _(A: Diagonal | Triangular | SparseCholesky) -> Array:
    return inv(Diagonal(diagonal(A))).diagonal


@inverse_diagonal.register
def _(A: Tridiagonal | BandedLU | SparseLU) -> Array:
    return diagonal_slopes(A)


@inverse_diagonal.register
def _(A: Kronecker) -> Array:
    return diagonal(Kronecker(*[Diagonal(inverse_diagonal(M)) for M in (A.left, A.right)]))


@inverse_diagonal.register
def _(A: Diagonalized) -> Array:
    return grid_variances(A)


@inverse_diagonal.register
def _(A: Woodbury) -> Array:
    left, right = change_of_inverse(A)
    return inverse_diagonal(A.matrix.matrix) + base.sum(left * conj(right), axis=-1)
