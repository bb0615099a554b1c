"""The principal square root and logarithm of a general matrix, from one Schur form.

X² = A gives X X_dot + X_dot X = A_dot, a Sylvester equation whose Schur forms are the root's own.
"""

from rules._internal import as_one_operation, nan_unless_masked, routines
from rules.authoring import Array, Known, cast, matmul, namespace, narrowed, primitive, widened
from rules.linalg.checks import square
from rules.linalg.functions import root_kernels as kernels
from rules.linalg.functions.frechet import Linear, first, first_order_rules, frechet_rules
from rules.linalg.functions.schur_kernels import Schur, schur
from rules.linalg.functions.sylvester import sylvester_from_factors
from rules.linalg.matrices import adjoint, block_triangular, diagonal_of


def _root_factors(A: Array) -> Schur:
    return schur(square("sqrtm", A), kernels.schur_of_root)


@primitive
def sqrtm(A: Array) -> Array:
    """The principal square root of a square matrix, which may be defective.

    X_dot solves the Sylvester equation X X_dot + X_dot X = A_dot.

    It is NaN if there is none, or if A is real and the root is not. At a singular matrix the
    derivative is NaN.
    """
    return narrowed(_sqrtm(widened(A), factors=_root_factors(A)), A)


@primitive
def _sqrtm(A: Array, *, factors: Known) -> Array:
    return routines.jit(kernels.from_schur)(A, *factors)


def _linearized_root(A: Array, factors: Schur) -> tuple[Array, Linear]:
    X = _sqrtm(widened(A), factors=factors)

    def L(E: Array) -> Array:
        xp = namespace(X)
        singular = xp.any(diagonal_of(factors[0]) == 0, axis=-1)[..., None, None] & ~xp.isnan(X)
        C = nan_unless_masked(cast(E, X.dtype), singular)
        return sylvester_from_factors(X, X, C, factors=(factors, factors), discrete=False)

    return narrowed(X, A), L


first_order_rules(sqrtm, _sqrtm, _root_factors, _linearized_root)


def _log_factors(A: Array) -> Schur:
    return schur(square("logm", A), kernels.schur_for_logarithm)


def _doubled_factors(M: Array, factors: Schur) -> Schur:
    """The Schur form of M = [[A, F], [0, A]], built from that of A.

    M is defective, so factoring it afresh would be inaccurate.
    """
    (T, Q), n = factors, M.shape[-1] // 2
    F = matmul(adjoint(Q), cast(M[..., :n, n:], Q.dtype), Q)
    return Schur(block_triangular(T, F, T), block_triangular(Q, 0 * Q, Q))


@primitive
def logm(A: Array) -> Array:
    """The principal logarithm of a square matrix, which may be defective.

    Y_dot is the Fréchet derivative L(A, A_dot), the integral of M⁻¹ A_dot M⁻¹ over t from 0 to 1,
    where M = I + t (A - I).

    It is NaN if A is singular, or if A is real and the logarithm is not.
    """
    return _logm(A, factors=_log_factors(A))


@primitive
def _logm(A: Array, *, factors: Known) -> Array:
    B = widened(A)
    Y = 1 * B if 0 in B.shape else as_one_operation(kernels.logarithm, first, B, *factors)
    return narrowed(Y, A)


@primitive
def _logm_derivative(A: Array, E: Array, *, factors: Known) -> Array:
    return (
        1 * E
        if 0 in E.shape
        else as_one_operation(kernels.logarithm_derivative, first, E, *factors)
    )


frechet_rules(logm, _logm, _logm_derivative, _log_factors, _doubled_factors)
