"""The complex Schur form A = Q T Qᴴ, and recurrences on its triangle.

Nothing here is differentiated. A recurrence halves its triangle until it is small, so that most of
the work is in products, and then goes column by column.
"""

from collections.abc import Callable
from typing import NamedTuple

import array_api_extra as xpx

from rules._internal import as_one_operation, complex_dtype, routines
from rules.authoring import Array, cast, detach, eye_like, matmul, namespace
from rules.linalg.functions.split_products import split_product
from rules.linalg.matrices import adjoint, block_triangular, diagonal_of, epsilon, largest_entry
from rules.linalg.systems import finite_matrices

_SMALL = 64
_MOST_SOLVES = 6


class Schur(NamedTuple):
    T: Array
    Q: Array


def _stacked_like(A: Array) -> Array:
    A = cast(A, complex_dtype(A))
    return namespace(A).stack([A, A], axis=-3)


def stacked_schur(A: Array) -> Array:
    """T and Q as one array. T is NaN where A is not finite, which LAPACK must not see."""
    xp, (A, finite) = namespace(A), finite_matrices(A)
    T, Q = routines.schur(A)
    return xp.stack([xp.where(finite, T, xp.nan), Q], axis=-3)


def schur(A: Array, kernel: Callable[[Array], Array] = stacked_schur) -> Schur:
    """The Schur factors of A, as constants.

    `kernel` may be a variant of `stacked_schur` that processes them further.
    """
    A = detach(A)
    both = _stacked_like(A) if 0 in A.shape else as_one_operation(kernel, _stacked_like, A)
    return Schur(both[..., 0, :, :], both[..., 1, :, :])


def schur_of_adjoint(factors: Schur) -> Schur:
    """The Schur form of Aᴴ from that of A. Reversing the basis makes Tᴴ upper triangular again."""
    T, Q = factors
    xp = namespace(T)
    return Schur(xp.flip(adjoint(T), axis=(-2, -1)), xp.flip(Q, axis=-1))


def eigenvalue_rounding(T: Array, Q: Array) -> Array:
    """The least error to expect in an eigenvalue: none if the matrix was only permuted."""
    xp = namespace(T)
    exact = xp.all((Q == 0) | (xp.abs(Q) == 1), axis=(-2, -1), keepdims=True)
    return xp.where(exact, 0, epsilon(T) * largest_entry(T))


def solve_upper(T: Array, B: Array) -> Array:
    """T⁻¹ B for an upper triangular T.

    A zero pivot is replaced by a huge number, so that its unknown comes out near 0. The caller must
    check the result.
    """
    xp = namespace(T)
    T = xp.where(eye_like(T, xp.bool) & (T == 0), float(xp.finfo(T.dtype).max) ** 0.45, T)
    return routines.solve_triangular(T, B, lower=False, unit=False)


def _by_columns(Y: Array, increment: Callable[[Array, int], Array]) -> Array:
    """Add `increment(Y, j)` to each column j in turn. Y may be overwritten."""
    xp, n = namespace(Y), Y.shape[-1]

    def step(j: int, Y: Array) -> Array:
        return xpx.at(Y)[..., j].add(increment(Y, j)[..., 0], xp=xp)

    return routines.repeat(step, Y, n)


def triangular_sylvester(T: Array, S: Array, F: Array, discrete: bool = False) -> Array:
    """Y with T Y + Y S = F, or Y - T Y S = F if `discrete`, after Bartels and Stewart."""
    xp, k = namespace(T), T.shape[-1] // 2
    if T.shape[-1] > _SMALL:
        Y2 = triangular_sylvester(T[..., k:, k:], S, F[..., k:, :], discrete)
        known = matmul(T[..., :k, k:], Y2)
        F1 = F[..., :k, :] + (matmul(known, S) if discrete else -known)
        return xp.concat([triangular_sylvester(T[..., :k, :k], S, F1, discrete), Y2], axis=-2)
    eye = eye_like(T)

    def column(Y: Array, j: int) -> Array:
        # The columns of Y from j on are still zero.
        known, f = matmul(Y, S[..., j][..., None]), F[..., j][..., None]
        s = S[..., j, j][..., None, None]
        if discrete:
            return solve_upper(eye - s * T, f + matmul(T, known))
        return solve_upper(T + s * eye, f - known)

    return _by_columns(xp.zeros_like(F), column)


def triangular_root(T: Array) -> Array:
    """The U with U² = T whose diagonal is the principal root of T's."""
    xp, k = namespace(T), T.shape[-1] // 2
    if T.shape[-1] > _SMALL:
        U1, U2 = triangular_root(T[..., :k, :k]), triangular_root(T[..., k:, k:])
        return block_triangular(U1, triangular_sylvester(U1, U2, T[..., :k, k:]), U2)
    eye, above = eye_like(T), xp.triu(T, k=1)

    def column(U: Array, j: int) -> Array:
        return solve_upper(U + U[..., j, j][..., None, None] * eye, above[..., j][..., None])

    return _by_columns(xp.sqrt(diagonal_of(T))[..., None] * eye, column)


def as_dtype_of(Y: Array, A: Array) -> Array:
    """The complex result Y in A's dtype.

    If A is real, Y's imaginary part is only rounding error.
    """
    return Y if Y.dtype == A.dtype else 1 * namespace(Y).real(Y)


def _residual(X: Array, A: Array, B: Array, C: Array, discrete: bool) -> Array:
    """The residual of the Sylvester equation.

    It is computed in extended precision, since the rounding of the terms would hide a singularity.
    """
    AX, rest = split_product(A, X)
    if discrete:
        AXB, more = split_product(AX, B)
        return (C - (X - AXB)) + (more + matmul(rest, B))
    XB, more = split_product(X, B)
    return (C - (AX + XB)) - (rest + more)


def _rounding_of_each(A: Array, T: Array, Q: Array) -> Array:
    """`eigenvalue_rounding` as a column, and less for a block that is small and decoupled."""
    xp = namespace(T)
    own = xp.sum(xp.abs(Q) * matmul(xp.abs(A), xp.abs(Q)), axis=-2)[..., None]
    return xp.minimum(eigenvalue_rounding(T, Q), epsilon(T) * own)


def _is_within(change: Array, X: Array, share: float) -> Array:
    """Whether each entry of `change` is at most `share` of the size of its row and column of X.

    Comparing with all of X would overlook the errors of a block of small entries.
    """
    xp, size = namespace(X), abs(X)
    near = xp.minimum(xp.max(size, axis=-1, keepdims=True), xp.max(size, axis=-2, keepdims=True))
    within = abs(change) <= share * near + epsilon(X) * largest_entry(X)
    return xp.all(within, axis=(-2, -1), keepdims=True)


def checked_sylvester(
    C: Array, A: Array, B: Array, T: Array, P: Array, S: Array, Q: Array, discrete: bool
) -> Array:
    """X with A X + X B = C, or X - A X B = C, given A = P T Pᴴ and B = Q S Qᴴ; else NaN.

    The residual of a singular equation is small beside its huge X. So the residual is solved for
    in turn, which both refines X and measures its error. A correction is kept only if it is
    smaller than the one before.
    """
    xp, eps = namespace(C), epsilon(C)

    def is_unfinished(state: tuple) -> Array:
        count, _, _, going = state
        return xp.any(going) & (count < _MOST_SOLVES)

    def refine(state: tuple) -> tuple:
        count, X, last, going = state
        F = matmul(adjoint(P), cast(_residual(X, A, B, C, discrete), P.dtype), Q)
        change = as_dtype_of(matmul(P, triangular_sylvester(T, S, F, discrete), adjoint(Q)), C)
        shrinks = going & ((largest_entry(change) < largest_entry(last) / 2) | (count == 0))
        X = xp.where(shrinks, X + change, X)
        # Rounding the data could change X by as much as the first correction does.
        sensitive = (largest_entry(change) > eps**0.25 * largest_entry(X)) & (count == 1)
        X, shrinks = xp.where(sensitive, xp.nan, X), shrinks & ~sensitive
        unfinished = shrinks & ~_is_within(change, X, eps**0.5)
        return count + 1, X, xp.where(going, change, last), unfinished

    zero = xp.zeros_like(C)
    start = 0, zero, zero, largest_entry(zero) == 0
    _, X, error, _ = routines.while_loop(is_unfinished, refine, start)
    t, s = diagonal_of(T)[..., :, None], diagonal_of(S)[..., None, :]
    t_error, s_error = 2 * _rounding_of_each(A, T, P), 2 * _rounding_of_each(B, S, Q).mT
    if discrete:
        meet = xp.abs(1 - t * s) <= eps + t_error * xp.abs(s) + s_error * xp.abs(t)
    else:
        meet = xp.abs(t + s) <= t_error + s_error
    singular = xp.any(meet, axis=(-2, -1), keepdims=True) & (largest_entry(C) != 0)
    return xp.where(_is_within(error, X, eps**0.25) & ~singular, X, xp.nan)
