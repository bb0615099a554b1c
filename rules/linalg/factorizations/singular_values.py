"""The singular value decomposition A = U diag(s) Vh.

`svd` decomposes A as a constant, and the primitive `_svd` attaches the derivatives to the result.
`_push` and `_pull` hold the formulas, in which F[i, j] = 1 / (s[j] - s[i]) and
G[i, j] = 1 / (s[j] + s[i]) multiply entrywise.

Only F is infinite at a repeated value. It rotates U and V alike, which a loss of the subspaces
ignores, so it is dropped there. G stays, and gives the derivative of U Vh. That suffices for
`attached`, which other rules use. A user's loss may need what was dropped, so the rules of `_svd`
add the guards of `ties`.
"""

import math
from typing import Any, NamedTuple

from rules._internal import is_chained, quiet, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    ZeroTangent,
    cast,
    composite,
    conj,
    detach,
    eye_like,
    frule,
    is_complex,
    is_zero,
    namespace,
    narrowed,
    primitive,
    real_part,
    rrule,
    strong_product,
    strong_quotient,
    untraced,
)
from rules.linalg.factorizations.singular_kernels import Factors, assemble, decompose, values_only
from rules.linalg.gaps import (
    broadened_inverse,
    degenerate,
    inverse_gaps,
    negligible,
    resolution,
    share_ties,
    sums,
)
from rules.linalg.matrices import adjoint, diagonal_of, joined
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.small.stacks import contiguous, is_long_stack, matmul
from rules.linalg.ties.factors import check_split, moved_apart, rotated_singular
from rules.linalg.ties.guards import svd_cotangent
from rules.linalg.ties.higher_orders import is_whole, marked, nan_derivative
from rules.linalg.ties.tangents import svd_rotations


class SVDResult(NamedTuple):
    """What `svd` returns: A = U diag(S) Vh."""

    U: Array
    S: Array
    Vh: Array


@composite
def svd(
    x: Array, /, *, full_matrices: bool = True, broadening: float = 0.0, split: bool | float = False
) -> SVDResult:
    """The singular value decomposition `U, S, Vh`, with `S` descending.

    With H and K the Hermitian and skew parts of Uᴴ x_dot V, and with F[i, j] = 1 / (S[j] - S[i])
    and G[i, j] = 1 / (S[j] + S[i]) multiplying entrywise,

        S_dot = diag H,    Uᴴ U_dot = F H + G K,    Vᴴ V_dot = F H - G K.

    At repeated or zero values the gradient is right or NaN, and second derivatives are NaN. In
    forward mode their vectors have NaN tangents if x_dot mixes them, unless `split` moves the
    values apart as in `eigh`. `polar` gives `U @ Vh` without that.
    Two or more extra columns have NaN tangents, and a NaN gradient unless only their span is used.
    A loss that depends on a complex phase has a NaN gradient. `broadening` replaces each 1 / d in
    the derivative by d / (d² + broadening). The vectors' signs may depend on the size of the batch.
    """
    return _checked_svd(x, bool(full_matrices), broadening, split, lapack=False)


@quiet
def lapack_svd(x: Array, /, *, full_matrices: bool, split: bool | float = False) -> SVDResult:
    """`svd`, with the signs that the library gives the vectors, whatever the shape."""
    return _checked_svd(x, bool(full_matrices), 0.0, split, lapack=True)


def _checked_svd(
    x: Array, full: bool, broadening: float, split: bool | float, lapack: bool
) -> SVDResult:
    if not (isinstance(broadening, (int, float)) and 0 <= broadening < math.inf):
        raise ValueError(f"svd: broadening must be a finite number, 0 or more, not {broadening!r}")
    check_split("svd", split)
    factors = _factors(decompose("svd", untraced(x), full, lapack), broadening, split)
    # The phases of U and Vh cancel, and the pullback that `rrule` returns may be given one alone.
    through_adapter = not is_chained(x)
    phases = is_complex(factors[0]) and through_adapter and not broadening
    U, s, Vh, *marks = _svd(x, factors=factors, broadening=broadening, phases=phases)
    if phases:
        U, Vh = marked(U, marks[0]), marked(Vh, marks[1])
    return SVDResult(U, s, Vh)


def _factors(found: Factors, broadening: float, split: bool | float) -> Factors:
    U, s, Vh = found
    if is_long_stack(U):
        U, s, Vh = contiguous(U), routines.contiguous(s), contiguous(Vh)
    if split:
        flip = namespace(s).flip
        s = flip(moved_apart(flip(s, axis=-1), split, from_zero=True), axis=-1)
    return (U, s, Vh) if broadening else rotated_singular((U, s, Vh))


def _outputs(factors: Factors, A: Array, phases: bool) -> tuple[Array, ...]:
    """With `phases`, zeros follow the factors, as the marks for `marked`."""
    parts = tuple(narrowed(part, A) for part in factors)
    return (*parts, *map(namespace(A).zeros_like, parts[::2])) if phases else parts


@primitive
def _svd(A: Array, *, factors: Known, broadening: float, phases: bool) -> tuple[Array, ...]:
    return _outputs(attached(A, factors=factors), A, phases)


@rrule.register(_svd)
def _(A: Array, *, factors: Known, broadening: float, phases: bool) -> Reverse:
    U, s, Vh = attached(A, factors=factors, broadening=broadening)

    def pullback(y_bar: tuple[Any, ...]) -> tuple:
        U_bar, s_bar, Vh_bar, *mark_bars = y_bar
        bars = _guard_cotangent(U, s, U_bar), s_bar, _guard_cotangent(Vh.mT, s, Vh_bar.mT).mT
        whole = phases and is_whole(mark_bars)
        return NoTangent(), _pull((U, s, Vh), bars, broadening, guard=True, whole=whole)

    return _outputs((U, s, Vh), A, phases), pullback


@frule.register(_svd)
def _(dots: Dots, A: Array, *, factors: Known, broadening: float, phases: bool) -> Forward:
    U, s, Vh = attached(A, factors=factors, broadening=broadening)
    U_dot, s_dot, Vh_dot = _push((U, s, Vh), dots[1], broadening, guard=not broadening)
    y_dot = _guard_tangent(U, s, U_dot), s_dot, _guard_tangent(Vh.mT, s, Vh_dot.mT).mT
    return _outputs((U, s, Vh), A, phases), (*y_dot, *[ZeroTangent()] * 2 * phases)


@primitive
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
    return M * broadened_inverse(d, broadening) if broadening else strong_quotient(M, d)


def _over_sums(M: Array, s: Array, broadening: float) -> Array:
    """G M. Between two zeros G only rotates the null spaces, and is dropped as F is."""
    xp, d = namespace(s), sums(s)
    return _over(M, d if broadening else xp.where(d <= 2 * resolution(s), xp.inf, d), broadening)


def _over_values(R: Array, U: Array, s: Array, broadening: float) -> Array:
    """R / s, where R is outside the span of U's first columns."""
    xp, k = namespace(s), s.shape[-1]
    if U.shape[-1] > k and not broadening:
        # A zero is in one group with the extra columns.
        s = xp.where(negligible(s), xp.inf, s)
    return _over(R, s[..., None, :], broadening)


def _last_order(s: Array, broadening: float = 0.0) -> Any:
    """Zero, with a NaN derivative wherever that of the rule would be wrong."""
    return 0 if broadening else nan_derivative(s, where=degenerate(s))


def _push(factors: Factors, A_dot: Array, broadening: float, guard: bool = False) -> Factors:
    """With W = A_dot V, and H and K the Hermitian and skew parts of P = Uᴴ W,

        s_dot = diag(H),    U_dot = U (F H + G K) + (W - U P) / s,    V_dot = V (F H - G K).

    A wide matrix is transposed first. With `guard`, tied vectors get NaN if A_dot mixes them.
    """
    U, s, Vh = factors
    if U.shape[-2] < Vh.shape[-1]:
        Vh_dot, s_dot, U_dot = _push((Vh.mT, s, U.mT), A_dot.mT, broadening, guard)
        return U_dot.mT, s_dot, Vh_dot.mT
    U1 = U[..., : s.shape[-1]]
    W = matmul(cast(A_dot, U.dtype), adjoint(Vh))
    P = matmul(adjoint(U1), W)
    if not broadening:
        P = P + _last_order(s)[..., None]
    FH = (P + adjoint(P)) * 0.5 * inverse_gaps(s, broadening)
    GK = _over_sums((P - adjoint(P)) * 0.5, s, broadening)
    s_dot, nans = share_ties(real_part(diagonal_of(P)), s), 0
    if guard and s.shape[-1]:
        FH, GK, nans = svd_rotations(FH, GK, P, W, s, s_dot)
    U_dot = matmul(U1, FH + GK) + nans
    V_dot = matmul(adjoint(Vh), FH - GK) + nans
    if U.shape[-2] > s.shape[-1]:
        U_dot = _extend(U, U_dot + _over_values(W - matmul(U1, P), U, s, broadening))
    return U_dot, s_dot, adjoint(V_dot)


def _pull(
    factors: Factors, bars: tuple, broadening: float, guard: bool = False, whole: Any = False
) -> Array:
    """With J = Uᴴ U_bar, L = Vᴴ V_bar and P_bar = F skew(J + L) + G skew(J - L),

        A_bar = (U (P_bar + diag(s_bar)) + (U_bar - U J) / s) Vh.

    A wide matrix is transposed first. With `guard`, the quotients at ties are those that the loss
    calls for, or NaN, and its phases are tested where the cotangent is `whole`.
    """
    (U, s, Vh), (U_bar, s_bar, Vh_bar) = factors, bars
    if U.shape[-2] < Vh.shape[-1]:
        return _pull((Vh.mT, s, U.mT), (Vh_bar.mT, s_bar, U_bar.mT), broadening, guard, whole).mT
    xp, k = namespace(s), s.shape[-1]
    U1 = U[..., :k]
    b = xp.zeros_like(s) if is_zero(s_bar) else cast(s_bar, s.dtype)
    if is_zero((U_bar, Vh_bar)):
        return assemble(U1, share_ties(b, s) + _last_order(s, broadening), Vh)
    U_bar = U_bar if is_zero(U_bar) else _fold(U, cast(U_bar, U.dtype), k)
    given = [None if is_zero(M) else cast(M, U.dtype) for M in (U_bar, Vh_bar)]
    J, alike, apart, F, G = _quotients(U1, s, Vh, *given, broadening=broadening)
    guarded, rest = guard and k and not broadening, list[Array]()
    if U.shape[-2] > k and not is_zero(U_bar):
        rest = [U_bar - matmul(U1, J)]
    elif U.shape[-2] > k and guarded:
        rest = [xp.zeros_like(U1)]
    if guarded:
        P_bar, b, *rest = svd_cotangent((U1, s, Vh), b, (alike, apart), (F, G), rest, whole)
    else:
        P_bar, b = (F + G) * 0.5, share_ties(b, s)
        rest = [_over_values(R, U, s, broadening) for R in rest]
    b = b + _last_order(s, broadening)
    return _from_bases(U1, P_bar, b, rest[0] if rest else None, Vh)


@fused_if_small(ndim=(2, 1, 2, 2, 2))
def _quotients(
    U: Array, s: Array, Vh: Array, U_bar: Array | None, Vh_bar: Array | None, *, broadening: float
) -> tuple[Any, ...]:
    """J if there is one, J + L, J - L, and twice the two terms of P_bar."""
    J = None if U_bar is None else matmul(adjoint(U), U_bar)
    alike: Array = J
    apart: Array = J
    if Vh_bar is not None:
        L = matmul(Vh, adjoint(Vh_bar))
        alike, apart = (L, -L) if J is None else (J + L, J - L)
    F = (alike - adjoint(alike)) * inverse_gaps(s, broadening)
    G = _over_sums(apart - adjoint(apart), s, broadening)
    return J, alike, apart, F, G


@fused_if_small(ndim=(2, 2, 1, 2, 2))
def _from_bases(U: Array, P_bar: Array, b: Array, rest: Array | None, Vh: Array) -> Array:
    W_bar = matmul(U, P_bar + eye_like(P_bar, b.dtype) * b[..., None, :])
    return matmul(W_bar if rest is None else W_bar + rest, Vh)


@primitive
def svdvals(x: Array, /) -> Array:
    """The singular values, descending.

        S_dot = Re diag(Uᴴ x_dot V),    x_bar = U diag(S_bar) Vh.

    Equal values share their gradient, and one that is exactly 0 has none. Where a value is
    repeated or zero, second derivatives are NaN; those of `matrix_norm` are not.
    """
    return narrowed(values_only("svdvals", x), x)


def _least_norm(w: Array, s: Array) -> Array:
    return _shared(cast(w, s.dtype), s) + _last_order(s)


@fused_if_small(ndim=1)
def _shared(w: Array, s: Array) -> Array:
    return share_ties(w, s) * cast(s != 0, s.dtype)


@rrule.register(svdvals)
def _(x: Array, /) -> Reverse:
    U, s, Vh = attached(x, factors=decompose("svdvals", x))
    y = narrowed(routines.contiguous(s), x)
    return y, lambda s_bar: (NoTangent(), assemble(U, _least_norm(s_bar, s), Vh))


@frule.register(svdvals)
def _(dots: Dots, x: Array, /) -> Forward:
    U, s, Vh = attached(x, factors=decompose("svdvals", x))
    y = narrowed(routines.contiguous(s), x)
    return y, _least_norm(_diagonal_in_bases(U, cast(dots[1], U.dtype), Vh), s)


@fused_if_small
def _diagonal_in_bases(U: Array, E: Array, Vh: Array) -> Array:
    """Re diag(Uᴴ E V)."""
    return namespace(U).sum(real_part(conj(U) * matmul(E, adjoint(Vh))), axis=-2)


def _extend(U: Array, thin_dot: Array) -> Array:
    """The tangent of U from that of its first columns, to which the others stay orthogonal.

    The others are the extra columns of `full_matrices=True`. Their span has a derivative, and they
    move no more than it requires.
    """
    k = thin_dot.shape[-1]
    if k == U.shape[-1]:
        return thin_dot
    extra_dot = -matmul(U[..., :k], matmul(adjoint(thin_dot), U[..., k:]))
    return joined(thin_dot, extra_dot, axis=-1)


def _fold(U: Array, U_bar: Array, k: int) -> Array:
    """The adjoint of `_extend`."""
    if k == U.shape[-1]:
        return U_bar
    return U_bar[..., :k] - matmul(U[..., k:], matmul(adjoint(U_bar[..., k:]), U[..., :k]))


def _arbitrary(U: Array, s: Array) -> Array:
    """Which columns of U, as a row of flags, are one choice among many.

    If two or more lie outside the range of the matrix, LAPACK's choice among the bases of their
    span moves in some other way than `_extend` says. Whatever depends on that choice gets NaN.
    """
    xp, k = namespace(U), s.shape[-1]
    outside = xp.concat([negligible(s), xp.ones_like(U[..., 0, k:], dtype=xp.bool)], axis=-1)
    return (outside & (xp.sum(outside, axis=-1, keepdims=True) > 1))[..., None, :]


def _guard_tangent(U: Array, s: Array, U_dot: Array) -> Array:
    """NaN in the arbitrary columns, since forward mode cannot see how they will be used."""
    if U.shape[-1] == s.shape[-1]:
        return U_dot
    xp = namespace(U)
    return strong_product(
        U_dot, xp.where(_arbitrary(U, s), xp.nan, xp.ones_like(detach(U[..., :1, :])))
    )


def _guard_cotangent(U: Array, s: Array, U_bar: Any) -> Any:
    """NaN unless Uᴴ U_bar is Hermitian in the extra columns, as for a loss of their span."""
    xp, k = namespace(U), s.shape[-1]
    if U.shape[-1] < k + 2 or is_zero(U_bar):
        return U_bar
    N, N_bar = [cast(detach(M[..., k:]), U.dtype) for M in (U, U_bar)]
    # One generic vector tests the symmetry without the cubic cost of the product.
    index = xp.arange(N.shape[-1], dtype=s.dtype, device=routines.device(U))
    z = cast(xp.cos(index * index), U.dtype)[:, None]
    skew = matmul(adjoint(N), matmul(N_bar, z)) - matmul(adjoint(N_bar), matmul(N, z))
    skew, size = [xp.max(xp.abs(M), axis=(-2, -1), keepdims=True) for M in (skew, N_bar)]
    return xp.where(skew > math.sqrt(xp.finfo(U_bar.dtype).eps) * size, xp.nan, U_bar)
