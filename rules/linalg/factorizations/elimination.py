"""The Cholesky and LU factorizations.

Dividing a change in A = L U by both factors leaves L⁻¹ L_dot + U_dot U⁻¹, the sum of a lower and an
upper triangle, from which each is read off. A pullback is those steps transposed.
"""

from typing import Any, NamedTuple

from rules._internal import as_annotated, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Map,
    NoTangent,
    Option,
    Reverse,
    ZeroTangent,
    cast,
    detach,
    eye_like,
    frule,
    is_zero,
    matmul,
    namespace,
    narrowed,
    partials,
    primitive,
    real_part,
    rrule,
    widened,
)
from rules.linalg.checks import matrix, square
from rules.linalg.factorizations.lost_pivots import nudged, vetted
from rules.linalg.matrices import (
    adjoint,
    diagonal_of,
    half_triangle,
    hermitian_part,
    in_dtype_of,
    joined,
    product,
    triangle,
)
from rules.linalg.small.entrywise import fused_if_small, is_small_batch
from rules.linalg.small.maps import cholesky_pull, cholesky_push
from rules.linalg.solves.general import cholesky_factor
from rules.linalg.solves.triangular import over_triangle, solve_triangular
from rules.linalg.systems import (
    finite_matrices,
    is_empty,
    nan_if_singular,
    nan_outside,
    nan_unless,
    stands_out,
    zero_where_masked,
    zero_where_tangent_is,
)

_SMALL = 128
"""The size up to which working by halves, to skip a block of zeros, costs more than it saves."""


@primitive
def cholesky(A: Array, /, *, upper: bool = False) -> Array:
    """The lower L with L Lᴴ equal to the Hermitian part of A, or Lᴴ if `upper`.

    With Φ keeping the lower triangle and halving its diagonal, and each of A_dot and A_bar standing
    for its Hermitian part,

        L_dot = L Φ(L⁻¹ A_dot L⁻ᴴ),    A_bar = L⁻ᴴ Φ(Lᴴ L_bar) L⁻¹.

    Unless A's Hermitian part is positive definite, L and its derivatives are NaN throughout.
    """
    return narrowed(_cholesky(square("cholesky", A), upper=bool(upper)), A)


@fused_if_small
def _cholesky(A: Array, *, upper: bool) -> Array:
    L = cholesky_factor(A)
    # The product makes torch carry out the conjugation, which it would otherwise only note.
    return nan_if_singular(L, 1 * adjoint(L) if upper else L)


def _lower_product(L: Array, M: Array) -> Array:
    """A matrix with the lower triangle of Lᴴ M, for a lower triangular L, in half the work."""
    h = L.shape[-1] // 2
    if L.shape[-1] <= _SMALL:
        return matmul(adjoint(L), M)
    top = joined(matmul(adjoint(L[..., :h]), M[..., :h]), M[..., :h, h:], axis=-1)
    return joined(top, matmul(adjoint(L[..., h:, h:]), M[..., h:, :]), axis=-2)


def _cholesky_map(C: Array, A: Array, *, upper: bool = False) -> Map:
    """L_dot = L Φ(L⁻¹ A_dot L⁻ᴴ), where Φ keeps the lower triangle and halves its diagonal."""

    def as_lower(M: Array) -> Array:
        return adjoint(M) if upper else M

    L = as_lower(C)

    def push(E: Array) -> Array:
        A_dot = hermitian_part(in_dtype_of(L, E))
        if is_small_batch(L):
            return as_lower(cholesky_push(L, A_dot))
        F = over_triangle(solve_triangular(L, A_dot, lower=True), adjoint(L), lower=False)
        return as_lower(zero_where_tangent_is(matmul(L, half_triangle(F, lower=True)), A_dot))

    def pull(C_bar: Array) -> Array:
        L_bar = as_lower(in_dtype_of(L, C_bar))
        if is_small_batch(L):
            return cholesky_pull(L, L_bar)
        F_bar = half_triangle(_lower_product(L, triangle(L_bar, lower=True)), lower=True)
        A_bar = over_triangle(solve_triangular(L, F_bar, "C", lower=True), L, lower=True)
        return hermitian_part(zero_where_tangent_is(A_bar, L_bar))

    return Map(push, pull)


partials(cholesky, _cholesky_map)


class LUResult(NamedTuple):
    """What `lu` returns: A = P L U."""

    P: Array
    L: Array
    U: Array


@as_annotated
@primitive
def lu(A: Array, permute_l: Option = False, *, p_indices: bool = False) -> Any:
    """`P, L, U` with A = P L U by partial pivoting, or `P L, U` if `permute_l`.

    For a square A, F = L⁻¹ Pᵀ A_dot U⁻¹ gives L_dot = L tril(F, -1) and U_dot = triu(F) U.

    With `p_indices`, P is the indices for which A = L[P] U. The derivative holds P fixed. If
    elimination divides by a pivot that is zero to within rounding, the gradient is right or NaN,
    and other derivatives are NaN.
    """
    B = matrix("lu", A)
    if is_empty(B):
        zeros, k = matmul(B, B.mT), min(B.shape[-2:])
        P = eye_like(zeros) + zeros
        L, U = 1 * B[..., :k], 1 * B[..., :k, :]
    else:
        # The search for a pivot can pass over NaN, and leave a factor finite and wrong.
        B, finite = finite_matrices(B)
        P, L, U = routines.plu(B)
        L, U = nan_outside(finite, L, U)
    return _arranged(A, cast(P, B.dtype), L, U, permute_l, p_indices)


def _indices(P: Array) -> Array:
    """The column of the one in each row."""
    xp, ones = namespace(P), real_part(detach(P))
    return xp.argmax(ones, axis=-1) if P.shape[-1] else xp.sum(ones > 0, axis=-1)


def _permuted(P: Array, M: Any) -> Any:
    """P M, without the arithmetic."""
    if is_zero(M) or is_empty(M):
        return M
    return namespace(M).take_along_axis(M, _indices(P)[..., None], axis=-2)


def _arranged(A: Array, P: Array, L: Array, U: Array, permute_l: bool, p_indices: bool) -> Any:
    L, U = narrowed(L, A), narrowed(U, A)
    if permute_l:
        return _permuted(P, L), U
    return LUResult(_indices(P) if p_indices else narrowed(P, A), L, U)


def _leading_squares(L: Array, U: Array) -> tuple[Array, Array, Array]:
    """Those of both factors, and the size of the terms that each pivot is a sum of."""
    xp, (m, k) = namespace(L), L.shape[-2:]
    # The pivot of the last row divides nothing, so it may be zero, and any column serves there.
    last = xp.arange(k, device=routines.device(L)) == m - 1
    L1, U1 = L[..., :k, :], xp.where(last, 1, U[..., :k])
    return L1, U1, xp.sum(abs(detach(L1) * detach(U1).mT), axis=-1)


def _push(L: Array, U: Array, B_dot: Array) -> tuple[Array, Array]:
    """For B = L U. With L1 and U1 the leading squares, C = L1⁻¹ B_dot and F = L1⁻¹ L1_dot."""
    (m, k), (L1, U1, terms) = L.shape[-2:], _leading_squares(L, U)
    U1 = nan_unless(stands_out(diagonal_of(U1), terms), U1)
    C = solve_triangular(L1, B_dot[..., :k, :], lower=True, unit_diagonal=True)
    F = triangle(over_triangle(C[..., :k], U1, lower=False), lower=True, strict=True)
    L_dot, U_dot = matmul(L1, F), triangle(C - matmul(F, U), lower=False)
    if m > k:
        rest = over_triangle(B_dot[..., k:, :] - matmul(L[..., k:, :], U_dot), U1, lower=False)
        L_dot = joined(L_dot, rest, axis=-2)
    return zero_where_masked(L_dot, U, B_dot), zero_where_masked(U_dot, U, B_dot)


def _pull(L: Array, U: Array, L_bar: Any, U_given: Any) -> Array:
    """The steps of `_push`, transposed."""
    (m, k), n, xp = L.shape[-2:], U.shape[-1], namespace(L)
    L_bar = xp.zeros_like(L) if is_zero(L_bar) else triangle(L_bar, lower=True, strict=True)
    U_bar, (L1, U1, terms) = U_given, _leading_squares(L, U)
    if m > k:
        rest = over_triangle(L_bar[..., k:, :], adjoint(U1), lower=True)
        U_bar = U_bar - matmul(adjoint(L[..., k:, :]), rest)
    U_bar = triangle(U_bar, lower=False)
    F_bar = matmul(adjoint(L1), L_bar[..., :k, :]) - product(U_bar, adjoint(U))
    C_bar = over_triangle(triangle(F_bar, lower=True, strict=True), adjoint(U1), lower=True)
    if n > k:
        C_bar = joined(C_bar, xp.zeros_like(U[..., k:]), axis=-1)
    B_bar = solve_triangular(L1, C_bar + U_bar, "C", lower=True, unit_diagonal=True)
    if m > k:
        B_bar = joined(B_bar, rest, axis=-2)
    return vetted(B_bar, U, terms[..., : m - 1], L_bar, triangle(U_given, lower=False))


@rrule.register(lu)
def _(A: Array, permute_l: Any, *, p_indices: bool = False) -> Reverse:
    P, L, U = lu(widened(A))

    def pullback(y_bar: tuple) -> tuple:
        L_bar, U_bar = given = in_dtype_of(L, y_bar[-2]), in_dtype_of(U, y_bar[-1])
        if is_zero(given) or is_empty(L, U):
            return NoTangent(), ZeroTangent(), NoTangent()
        B_bar = _pull(L, U, _permuted(P.mT, L_bar) if permute_l else L_bar, U_bar)
        return NoTangent(), zero_where_masked(_permuted(P, B_bar), U, *given), NoTangent()

    return _arranged(A, P, nudged(L, U), U, permute_l, p_indices), pullback


@frule.register(lu)
def _(dots: Dots, A: Array, permute_l: Any, *, p_indices: bool = False) -> Forward:
    P, L, U = lu(widened(A))
    L_dot, U_dot = _push(L, U, _permuted(P.mT, in_dtype_of(L, dots[1])))
    y_dot = (_permuted(P, L_dot), U_dot) if permute_l else (ZeroTangent(), L_dot, U_dot)
    return _arranged(A, P, L, U, permute_l, p_indices), y_dot
