"""The singular value decomposition A = U diag(s) Vh.

With H and K the Hermitian and skew parts of P = Uᴴ A_dot V, and entrywise products,

    s_dot = diag H,    Uᴴ U_dot = F H + G K,    Vᴴ V_dot = F H - G K,

where F is 1 / (s[j] - s[i]) and G is 1 / (s[j] + s[i]). Only F is infinite at a repeated value. It
turns U and V alike, which a loss of the subspaces ignores, so it is dropped there; G stays, and is
the derivative of U Vh. The part of A_dot V that is outside the span of U adds to U_dot, over s.
"""

import math
from typing import Any, NamedTuple

from rules.backends import cast, conj, eye_like, matmul, namespace, narrowed, real_part
from rules.backends.arrays import Array, Known
from rules.core.primitives import builtin
from rules.core.products import shrink
from rules.core.registry import frule, rrule
from rules.core.tangents import Dots, Forward, NoTangent, Reverse, is_zero
from rules.linalg.extra_columns import extend, fold, guard_cotangent, guard_tangent
from rules.linalg.gaps import broadened_inverse, inverse_gaps, resolution
from rules.linalg.matrices import adjoint, diagonal_of
from rules.linalg.singular_kernels import (
    Factors,
    assemble,
    cliff,
    decompose,
    degenerate,
    negligible,
    share_ties,
    sums,
    values_only,
)
from rules.linalg.tied_factors import check_split, moved_apart


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@builtin
def svd(
    x: Array, /, *, full_matrices: bool = True, broadening: float = 0.0, split: bool | float = False
) -> SVDResult:
    """The singular value decomposition `U, S, Vh`, with `S` descending.

    At repeated or zero values the gradient is right for a symmetric function of `S`, a projector
    on a whole group, and `U @ Vh`, but not for a matrix rebuilt from all three; second derivatives
    are NaN there. Two or more extra columns have NaN tangents, and a NaN gradient unless only
    their span is used. `broadening` turns each 1 / d in the derivative into d / (d² + broadening).
    `split` moves tied and zero values apart, as in `eigh`.
    """
    return _narrowed(_factors(x, full_matrices, broadening, split), x)


def _factors(A: Array, full_matrices: bool, broadening: float, split: bool | float) -> Factors:
    if not (isinstance(broadening, (int, float)) and 0 <= broadening < math.inf):
        raise ValueError(f"svd: broadening must be a finite number, 0 or more, not {broadening!r}")
    check_split("svd", split)
    U, s, Vh = decompose("svd", A, bool(full_matrices))
    if split:
        flip = namespace(s).flip
        s = flip(moved_apart(flip(s, axis=-1), split, from_zero=True), axis=-1)
    return U, s, Vh


def _narrowed(factors: Factors, A: Array) -> SVDResult:
    return SVDResult(*[narrowed(part, A) for part in factors])


@rrule.register(svd)
def _(
    x: Array, /, *, full_matrices: bool = True, broadening: float = 0.0, split: bool | float = False
) -> Reverse:
    U, s, Vh = attached(
        x, factors=_factors(x, full_matrices, broadening, split), broadening=broadening
    )

    def pullback(y_bar: tuple[Any, Any, Any]) -> tuple:
        U_bar, s_bar, Vh_bar = y_bar
        y_bar = guard_cotangent(U, s, U_bar), s_bar, guard_cotangent(Vh.mT, s, Vh_bar.mT).mT
        return NoTangent(), _pull((U, s, Vh), y_bar, broadening)

    return _narrowed((U, s, Vh), x), pullback


@frule.register(svd)
def _(
    dots: Dots,
    x: Array,
    /,
    *,
    full_matrices: bool = True,
    broadening: float = 0.0,
    split: bool | float = False,
) -> Forward:
    U, s, Vh = attached(
        x, factors=_factors(x, full_matrices, broadening, split), broadening=broadening
    )
    U_dot, s_dot, Vh_dot = _push((U, s, Vh), dots[1], broadening)
    y_dot = guard_tangent(U, s, U_dot), s_dot, guard_tangent(Vh.mT, s, Vh_dot.mT).mT
    return _narrowed((U, s, Vh), x), y_dot


@builtin
def attached(A: Array, *, factors: Known, broadening: float = 0.0) -> Factors:
    """A's factors, which are known already, as a function of A."""
    U, s, Vh = factors
    return 1 * U, 1 * s, 1 * Vh


@rrule.register(attached)
def _(A: Array, *, factors: Known, broadening: float = 0.0) -> Reverse:
    y = attached(A, factors=factors, broadening=broadening)
    return y, lambda y_bar: (NoTangent(), _pull(y, y_bar, broadening))


@frule.register(attached)
def _(dots: Dots, A: Array, *, factors: Known, broadening: float = 0.0) -> Forward:
    y = attached(A, factors=factors, broadening=broadening)
    return y, _push(y, dots[1], broadening)


def _over(M: Array, d: Array, broadening: float) -> Array:
    return M * broadened_inverse(d, broadening) if broadening else shrink(M, d)


def _over_sums(M: Array, s: Array, broadening: float) -> Array:
    """G M. Between two zeros G only turns the null spaces, and is dropped as F is."""
    xp, d = namespace(s), sums(s)
    return _over(M, d if broadening else xp.where(d <= 2 * resolution(s), xp.inf, d), broadening)


def _outside(U: Array, W: Array, P: Array, s: Array, broadening: float) -> Array:
    """(W - U P) / s, where P is Uᴴ W: the part of W outside the span of U's first columns."""
    xp, k = namespace(s), s.shape[-1]
    if U.shape[-1] > k and not broadening:
        # A zero is in one group with the extra columns.
        s = xp.where(negligible(s), xp.inf, s)
    return _over(W - matmul(U[..., :k], P), s[..., None, :], broadening)


def _last_order(s: Array, broadening: float = 0.0) -> Any:
    """Zero, with a NaN derivative wherever that of the rule would be wrong."""
    return 0 if broadening else cliff(s, where=degenerate(s))


def _push(factors: Factors, A_dot: Array, broadening: float) -> Factors:
    U, s, Vh = factors
    if U.shape[-2] < Vh.shape[-1]:
        Vh_dot, s_dot, U_dot = _push((Vh.mT, s, U.mT), A_dot.mT, broadening)
        return U_dot.mT, s_dot, Vh_dot.mT
    U1 = U[..., : s.shape[-1]]
    W = matmul(cast(A_dot, U.dtype), adjoint(Vh))
    P = matmul(adjoint(U1), W)
    if not broadening:
        P = P + _last_order(s)[..., None]
    FH = (P + adjoint(P)) * 0.5 * inverse_gaps(s, broadening)
    GK = _over_sums((P - adjoint(P)) * 0.5, s, broadening)
    U_dot = matmul(U1, FH + GK)
    if U.shape[-2] > s.shape[-1]:
        U_dot = extend(U, U_dot + _outside(U, W, P, s, broadening))
    return U_dot, share_ties(real_part(diagonal_of(P)), s), matmul(GK - FH, Vh)


def _pull(factors: Factors, bars: tuple[Any, Any, Any], broadening: float) -> Array:
    (U, s, Vh), (U_bar, s_bar, Vh_bar) = factors, bars
    if U.shape[-2] < Vh.shape[-1]:
        return _pull((Vh.mT, s, U.mT), (Vh_bar.mT, s_bar, U_bar.mT), broadening).mT
    k = s.shape[-1]
    U1 = U[..., :k]
    w = namespace(s).zeros_like(s) if is_zero(s_bar) else share_ties(cast(s_bar, s.dtype), s)
    w = w + _last_order(s, broadening)
    if is_zero((U_bar, Vh_bar)):
        return assemble(U1, w, Vh)
    U_bar = U_bar if is_zero(U_bar) else fold(U, cast(U_bar, U.dtype), k)
    J = U_bar if is_zero(U_bar) else matmul(adjoint(U1), U_bar)
    L = Vh_bar if is_zero(Vh_bar) else matmul(Vh, adjoint(cast(Vh_bar, U.dtype)))
    alike, apart = J + L, J - L
    P_bar = (alike - adjoint(alike)) * inverse_gaps(s, broadening)
    P_bar = (P_bar + _over_sums(apart - adjoint(apart), s, broadening)) * 0.5
    W_bar = matmul(U1, P_bar + eye_like(P_bar, s.dtype) * w[..., None, :])
    if U.shape[-2] > k and not is_zero(U_bar):
        W_bar = W_bar + _outside(U, U_bar, J, s, broadening)
    return matmul(W_bar, Vh)


@builtin
def svdvals(x: Array, /) -> Array:
    """The singular values, descending.

    Equal values share their gradient, and one that is exactly 0 has none. Where a value is
    repeated or zero, second derivatives are NaN; those of `matrix_norm` are not.
    """
    return narrowed(values_only("svdvals", x), x)


def _least_norm(w: Array, s: Array) -> Array:
    return namespace(s).where(s == 0, 0, share_ties(cast(w, s.dtype), s)) + _last_order(s)


@rrule.register(svdvals)
def _(x: Array, /) -> Reverse:
    U, s, Vh = attached(x, factors=decompose("svdvals", x))
    return narrowed(s, x), lambda s_bar: (NoTangent(), assemble(U, _least_norm(s_bar, s), Vh))


@frule.register(svdvals)
def _(dots: Dots, x: Array, /) -> Forward:
    U, s, Vh = attached(x, factors=decompose("svdvals", x))
    terms = conj(U) * matmul(cast(dots[1], U.dtype), adjoint(Vh))
    return narrowed(s, x), _least_norm(namespace(s).sum(real_part(terms), axis=-2), s)
