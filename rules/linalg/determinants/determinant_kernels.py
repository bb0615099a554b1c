"""The determinant and its derivatives, each by the method that suits the matrix's size.

Nothing here is differentiated. `A` is in a precision that LAPACK has.
"""

from rules.authoring import Array, cast, namespace, real_part, with_repair
from rules.linalg.checks import square
from rules.linalg.determinants import lu_determinants as lu
from rules.linalg.determinants import small_determinants as small
from rules.linalg.determinants.singular_frame import SingularFrame
from rules.linalg.matrices import diagonal_of

Factors = tuple[Array, ...]


def factors(name: str, A: Array) -> Factors:
    """`lu.kept_factors`, or none where there is a closed form."""
    A = square(name, A)
    return () if A.shape[-1] in (0, 1, *small.SIZES) else lu.kept_factors(A)


def determinant(A: Array, factors: Factors) -> Array:
    if A.shape[-1] < 2:
        return namespace(A).prod(diagonal_of(A), axis=-1)
    if A.shape[-1] not in small.SIZES:
        return with_repair(lu.det_by_lu, lu.det_repaired, A, lu.pivots_of(A, *factors), heavy=True)
    return with_repair(small.det_closed, small.det_repaired, A, heavy=True)


def cofactors(A: Array, factors: Factors) -> Array:
    if A.shape[-1] < 2:
        return namespace(A).ones_like(A)
    if A.shape[-1] not in small.SIZES:
        return with_repair(lu.cofactor_by_lu, lu.cofactor_repaired, A, *factors, heavy=True)
    return with_repair(small.cofactor_closed, small.cofactor_repaired, A, heavy=True)


def second(A: Array, E: Array) -> Array:
    """The derivative of the cofactors along E, which is the second derivative of `det`."""
    E = cast(E, A.dtype)
    if A.shape[-1] < 2:
        return 0 * E
    return small.second(A, E) if A.shape[-1] in small.SIZES else SingularFrame(A, E).second(E)


def third(A: Array, E: Array, F: Array) -> Array:
    """The second derivative of the cofactors along E and F, which is the third of `det`."""
    E, F = cast(E, A.dtype), cast(F, A.dtype)
    if A.shape[-1] < 3:
        return 0 * E * F
    return small.second(E, F) if A.shape[-1] == 3 else SingularFrame(A, E, F).third(E, F)


def sign_and_log(A: Array, factors: Factors) -> tuple[Array, Array]:
    if A.shape[-1] == 0:
        one = determinant(A, factors)
        return one, 0 * real_part(one)
    u = lu.pivots_of(A, *factors)
    both = with_repair(lu.slogdet_by_lu, lu.slogdet_repaired, A, u, heavy=True)
    return 1 * both[..., 0], 1 * real_part(both[..., 1])


def inverse(A: Array, factors: Factors) -> Array:
    if A.shape[-1] == 0:
        return 1 * A
    fast, robust = lu.transposed_inverse_by_lu, lu.transposed_inverse_repaired
    return with_repair(fast, robust, A, *factors, heavy=True).mT
