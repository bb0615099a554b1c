"""The QR factorization.

For A = Q R with R square, Qᴴ A_dot R⁻¹ = Qᴴ Q_dot + R_dot R⁻¹. The first term is skew-Hermitian and
the second is upper triangular with a real diagonal, so each can be read off. The other columns of
a wide matrix, and those of a complete Q, follow from the leading ones.
"""

from typing import Any, NamedTuple

from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    ZeroTangent,
    detach,
    eye_like,
    frule,
    is_complex,
    is_zero,
    matmul,
    namespace,
    narrowed,
    primitive,
    rrule,
    widened,
)
from rules.linalg.checks import matrix
from rules.linalg.factorizations.lost_pivots import nudged, vetted
from rules.linalg.matrices import (
    adjoint,
    diagonal_of,
    half_triangle,
    in_dtype_of,
    joined,
    product,
    triangle,
)
from rules.linalg.solves.general import inv
from rules.linalg.solves.triangular import over_triangle
from rules.linalg.systems import (
    is_empty,
    nan_unless,
    stands_out,
    zero_where_masked,
    zero_where_tangent_is,
)


class QRResult(NamedTuple):
    """What `qr` returns: A = Q R."""

    Q: Array
    R: Array


@primitive
def qr(A: Array, /, *, mode: str = "reduced") -> QRResult:
    """Q with orthonormal columns and an upper triangular R; Q is square if `mode` is "complete".

    For a square R, let C = A_dot R⁻¹, and T be the upper triangle of Qᴴ C + Cᴴ Q with its diagonal
    halved. Then Q_dot = C - Q T and R_dot = T R.

    The derivative holds the signs of R's diagonal fixed. If the leading columns of A are dependent
    to within rounding, the gradient is right or NaN, and other derivatives are NaN. That of the
    extra columns of a complete Q is NaN also where they jump, which is where a column of A needs no
    reflection.
    """
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode must be 'reduced' or 'complete', not {mode!r}")
    Q, R = namespace(A).linalg.qr(matrix("qr", A), mode=mode)
    return QRResult(narrowed(Q, A), narrowed(R, A))


def _terms(R: Array) -> Array:
    """The size of the terms that each pivot is a sum of."""
    return namespace(R).max(abs(detach(R)), axis=-2)


def _divisor(R: Array) -> Array:
    """The square R, or NaN if a column is a combination of the earlier ones."""
    return nan_unless(stands_out(diagonal_of(R), _terms(R)), R)


def _push(Q: Array, R: Array, A_dot: Array) -> tuple[Array, Array]:
    """For a square R. With C = A_dot R⁻¹ and T = R_dot R⁻¹, Q_dot is C - Q T."""
    C = over_triangle(A_dot, _divisor(R), lower=False)
    S = matmul(adjoint(Q), C)
    T = half_triangle(S + adjoint(S), lower=False)
    return C - matmul(Q, T), matmul(T, R)


def _pull_tall(Q: Array, R: Array, Q_bar: Any, R_bar: Any) -> Array:
    """The steps of `_push`, transposed."""
    T_bar = half_triangle(product(R_bar, adjoint(R)) - product(adjoint(Q), Q_bar), lower=False)
    C_bar = Q_bar + matmul(Q, T_bar + adjoint(T_bar))
    return vetted(over_triangle(C_bar, adjoint(R), lower=True), R, _terms(R), Q_bar, R_bar)


def _pull_square(Q: Array, R: Array, Q_bar: Any, R_bar: Any) -> Array:
    """For a square Q. If it is real, its last column follows from the others, with no pivot."""
    d = Q.shape[-1] - (not is_complex(Q))
    S = product(adjoint(Q), Q_bar) - product(R_bar, adjoint(R))
    E, R1 = half_triangle(S - adjoint(S), lower=True), R[..., :d, :d]
    B_bar = over_triangle(E[..., :d], adjoint(R1), lower=True)
    B_bar = joined(B_bar, namespace(R).zeros_like(R[..., d:]), axis=-1)
    return vetted(matmul(Q, B_bar + R_bar), R, _terms(R[..., :d]), Q_bar, R_bar)


def _completion(Q: Array) -> tuple[Array, Array, Array]:
    """D, W and Z, where the extra columns that complete Q are those of the identity plus D Zᴴ.

    The k reflections multiply to I - Y T Yᴴ, whose first k columns are Q. So D = Q - I spans Y, and
    with W the inverse of D's top square, Z = (the rest of D) W is the rest of Y over its top.
    """
    xp, k = namespace(Q), Q.shape[-1]
    D = Q - eye_like(Q)
    W = inv(D[..., :k, :])
    # D's top is singular just where a reflection is skipped, and otherwise well conditioned.
    W = nan_unless(xp.max(abs(detach(W)), axis=-1) < xp.finfo(Q.dtype).eps ** -0.5, W)
    return D, W, matmul(D[..., k:, :], W)


def _push_completion(Q: Array, Q_dot: Array) -> Array:
    (D, W, Z), k = _completion(Q), Q.shape[-1]
    Z_dot = matmul(Q_dot[..., k:, :] - matmul(Z, Q_dot[..., :k, :]), W)
    return matmul(Q_dot, adjoint(Z)) + matmul(D, adjoint(Z_dot))


def _pull_completion(Q: Array, extra_bar: Array) -> Array:
    D, W, Z = _completion(Q)
    G = matmul(adjoint(extra_bar), D, adjoint(W))
    Q_bar = matmul(extra_bar, Z) + joined(-matmul(adjoint(Z), G), G, axis=-2)
    return zero_where_tangent_is(Q_bar, extra_bar)


@rrule.register(qr)
def _(A: Array, *, mode: str = "reduced") -> Reverse:
    whole_Q, whole_R = qr(widened(A), mode=mode)
    k, empty = min(A.shape[-2:]), is_empty(A)

    def pullback(y_bar: tuple[Any, Any]) -> tuple:
        if empty:
            return NoTangent(), ZeroTangent()
        Q, R = whole_Q[..., :k], whole_R[..., :k, :]
        Q_bar, R_bar = given = [in_dtype_of(Q, bar) for bar in y_bar]
        if whole_Q.shape[-1] > k and not is_zero(Q_bar):
            Q_bar = Q_bar[..., :k] + _pull_completion(Q, Q_bar[..., k:])
        R_bar = R_bar if is_zero(R_bar) else triangle(R_bar[..., :k, :], lower=False)
        pull = _pull_square if Q.shape[-2] == k else _pull_tall
        return NoTangent(), zero_where_masked(pull(Q, R, Q_bar, R_bar), R, *given)

    return QRResult(narrowed(nudged(whole_Q, whole_R), A), narrowed(whole_R, A)), pullback


@frule.register(qr)
def _(dots: Dots, A: Array, *, mode: str = "reduced") -> Forward:
    whole_Q, whole_R = qr(widened(A), mode=mode)
    y, k = QRResult(narrowed(whole_Q, A), narrowed(whole_R, A)), min(A.shape[-2:])
    if is_empty(A):
        return y, (ZeroTangent(), ZeroTangent())
    Q, R, A_dot = whole_Q[..., :k], whole_R[..., :k, :], in_dtype_of(whole_Q, dots[1])
    Q_dot, R_dot = _push(Q, R[..., :k], A_dot[..., :k])
    if R.shape[-1] > k:
        V_dot = matmul(adjoint(Q_dot), Q, R[..., k:]) + matmul(adjoint(Q), A_dot[..., k:])
        R_dot = joined(R_dot, V_dot, axis=-1)
    if whole_Q.shape[-1] > k:
        Q_dot = joined(Q_dot, _push_completion(Q, Q_dot), axis=-1)
        R_dot = joined(R_dot, namespace(R).zeros_like(whole_R[..., k:, :]), axis=-2)
    return y, (zero_where_masked(Q_dot, R, A_dot), zero_where_masked(R_dot, R, A_dot))
