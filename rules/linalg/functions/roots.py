"""The principal square root and logarithm of a general matrix, from one Schur form.

X² = A gives X X_dot + X_dot X = A_dot, a Sylvester equation whose Schur forms are the root's own.
"""

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    backend_of,
    builtin,
    cast,
    frule,
    matmul,
    narrowed,
    rrule,
    run_eagerly,
    widened,
)
from rules.linalg.checks import square
from rules.linalg.functions import root_kernels as kernels
from rules.linalg.functions.frechet import block_triangular, first, frechet_rules
from rules.linalg.functions.schur_kernels import Schur, schur
from rules.linalg.functions.sylvester import sylvester_from_factors
from rules.linalg.matrices import adjoint


def _root_factors(A: Array) -> Schur:
    return schur(square("sqrtm", A), kernels.schur_of_root)


@builtin
def sqrtm(A: Array) -> Array:
    """The principal square root, of a defective matrix too.

    It is NaN if there is none, or if A is real and the root is not. At a singular matrix the
    derivative is NaN.
    """
    return narrowed(_sqrtm(widened(A), factors=_root_factors(A)), A)


@builtin
def _sqrtm(A: Array, *, factors: Known) -> Array:
    return backend_of(A).matrix_functions.fused(kernels.from_schur)(A, *factors)


def _root_derivative(X: Array, E: Array, factors: Schur) -> Array:
    return sylvester_from_factors(
        X, X, cast(E, X.dtype), factors=(factors, factors), discrete=False
    )


@rrule.register(sqrtm)
@rrule.register(_sqrtm)
def _(A: Array, *, factors: Known = None) -> Reverse:
    factors = factors or _root_factors(A)
    X = _sqrtm(widened(A), factors=factors)

    def pullback(X_bar: Array) -> tuple:
        return NoTangent(), adjoint(_root_derivative(X, adjoint(X_bar), factors))

    return narrowed(X, A), pullback


@frule.register(sqrtm)
@frule.register(_sqrtm)
def _(dots: Dots, A: Array, *, factors: Known = None) -> Forward:
    factors = factors or _root_factors(A)
    X = _sqrtm(widened(A), factors=factors)
    return narrowed(X, A), _root_derivative(X, dots[1], factors)


def _log_factors(A: Array) -> Schur:
    return schur(square("logm", A), kernels.schur_for_logarithm)


def _doubled_factors(M: Array, factors: Schur) -> Schur:
    """The Schur form of M = [[A, F], [0, A]] from that of A, since M is defective."""
    (T, Q), n = factors, M.shape[-1] // 2
    F = matmul(adjoint(Q), cast(M[..., :n, n:], Q.dtype), Q)
    return Schur(block_triangular(T, F, T), block_triangular(Q, 0 * Q, Q))


@builtin
def logm(A: Array) -> Array:
    """The principal logarithm, of a defective matrix too.

    It is NaN if A is singular, or if A is real and the logarithm is not.
    """
    return _logm(A, factors=_log_factors(A))


@builtin
def _logm(A: Array, *, factors: Known) -> Array:
    B = widened(A)
    return narrowed(
        1 * B if 0 in B.shape else run_eagerly(kernels.logarithm, first, B, *factors), A
    )


@builtin
def _logm_derivative(A: Array, E: Array, *, factors: Known) -> Array:
    E = cast(E, widened(A).dtype)
    return 1 * E if 0 in E.shape else run_eagerly(kernels.logarithm_derivative, first, E, *factors)


frechet_rules(logm, _logm, _logm_derivative, _log_factors, _doubled_factors)
