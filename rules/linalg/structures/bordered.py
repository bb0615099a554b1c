"""A diagonal matrix plus one of rank k, whose diagonal may have small or zero entries.

With t = Rᴴ x, the equation (D + L Rᴴ) x = b is D x + L t = b beside Rᴴ x - t = 0. Woodbury's
identity eliminates all of x, which divides by every entry of D. But if the matrix is well
conditioned, at most k of those are small. So the k rows P in which the update most outweighs D are
kept, and only the others, Q, are eliminated. That leaves an equation for x_P and t, of matrix

    K = [[D_P, L_P], [R_Pᴴ, -I - R_Qᴴ D_Q⁻¹ L_Q]],    and    det A = (-1)^k det D_Q det K.

K is factorized with pivoting. P is a constant, so derivatives follow from these formulas.
"""

import math
from dataclasses import dataclass

from rules import base
from rules._internal import Tangent, log2_size, quiet, routines
from rules.authoring import (
    Array,
    NoTangent,
    Reverse,
    Thunk,
    branch,
    cast,
    conj,
    is_complex,
    namespace,
    promote,
    rrule,
    untraced,
    widened,
)
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import SlogdetResult, slogdet
from rules.linalg.matrices import adjoint, diagonal_of, joined
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import inv, solve
from rules.linalg.structures.bordered_matrix import (
    is_eliminated,
    log_size,
    placed,
    reduced_matrix,
    weights,
)
from rules.linalg.structures.conversions import (
    constants,
    factorize,
    in_dtype,
    one_like,
    stored_factor,
)
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.factorized import DenseLU, Factorized
from rules.linalg.structures.low_rank import LowRankUpdate, parts, refined
from rules.linalg.structures.methods import adjoint_product, in_one_library, rows_at, solver
from rules.linalg.structures.products import inner
from rules.linalg.structures.scaled_determinants import (
    Scaled,
    scaled_det,
    scaled_product,
    times,
    unscaled,
)
from rules.linalg.structures.solving import outer_cotangent


@dataclass(frozen=True, eq=False)
class Bordered(Factorized):
    """`matrix` updates a `Diagonal`, `kept` is P, and `reduced` is K with its rows scaled."""

    kept: Array
    row_scales: Array
    reduced: DenseLU


stored_factor.register(Bordered, lambda A: A.row_scales)


def _largest(scores: Array, count: int) -> Array:
    """The indices of the `count` largest scores.

    They lie in the blocks with the largest maxima, so only those blocks are sorted.
    """
    xp, (*batch, n) = namespace(scores), scores.shape
    length = math.isqrt(n // max(count, 1))
    if length < 4 or not count:
        return xp.argsort(-scores, axis=-1)[..., :count]
    padded = xp.concat([scores, xp.full_like(scores[..., : -n % length], -1)], axis=-1)
    runs = xp.reshape(padded, (*batch, -(-n // length), length))
    starts = length * xp.argsort(-xp.max(runs, axis=-1), axis=-1)[..., :count, None]
    places = starts + xp.arange(length, device=routines.device(scores))
    places = xp.reshape(places, (*batch, count * length))
    order = xp.argsort(-xp.take_along_axis(padded, places, axis=-1), axis=-1)
    return xp.take_along_axis(places, order[..., :count], axis=-1)


def row_norms(X: Array) -> Array:
    return namespace(X).linalg.vector_norm(X, axis=-1)


def arrays_of(A: LowRankUpdate) -> list[Array]:
    """The diagonal and the two factors, with the whole batch, in the precision of the work."""
    (M, L, R), batch, dtype = parts(A), A.shape[:-2], widened(one_like(A)).dtype

    def whole(x: Array, axes: int) -> Array:
        x, shape = in_dtype(x, dtype), (*batch, *x.shape[-axes:])
        return x if tuple(x.shape) == shape else base.broadcast_to(x, shape)

    return [whole(M.diagonal, 1), left := whole(L, 2), left if R is L else whole(R, 2)]


def rows_to_keep(d: Array, L: Array, R: Array) -> Array:
    """P: the k rows in which the update is largest beside the diagonal."""
    xp, sizes = namespace(d), row_norms(L)
    scores = sizes * (sizes if R is L else row_norms(R)) / abs(d)
    return _largest(xp.where(xp.isnan(scores), xp.inf, scores), min(L.shape[-2:]))


def _row_scales(K: Array, count: int) -> Array:
    """Powers of two that make the pivoting independent of units. Their signs supply the (-1)^k."""
    xp, L, R = namespace(K), K[..., :count, count:], K[..., count:, :count].mT
    d, corner = abs(diagonal_of(K)[..., :count]), diagonal_of(K)[..., count:]
    columns = xp.round(log2_size(row_norms(L.mT) / row_norms(R.mT)) / 2)
    left, right = (row_norms(X * 2 ** (s * columns[..., None, :])) for X, s in ((L, -1), (R, 1)))
    upper = -(log2_size(d + left * right) + log2_size(left / right)) / 2
    lower = columns - log2_size(1 + abs(corner + 1)) / 2
    return xp.concat([2 ** xp.round(upper), -(2 ** xp.round(lower))], axis=-1)


def known_to_hold(flags: Array) -> bool:
    """Whether all the flags are set, as a Python bool, for a choice between types.

    It is False where a compiler hides their values.
    """
    return routines.concrete(flags) is not None and branch(flags, lambda: True, lambda: False)


@quiet
def bordered(A: LowRankUpdate) -> Bordered:
    d, L, R = arrays_of(A)
    d_0, L_0, R_0 = constants(d, L, R)
    kept = rows_to_keep(d_0, L_0, L_0 if R is L else R_0)
    right = None if R is L and not is_complex(d_0) else R
    K = reduced_matrix(d, L, right, kept=kept, flags=is_eliminated(d_0, kept))
    scales = _row_scales(constants(K)[0], kept.shape[-1])
    return Bordered(A, kept, scales, factorize(K * scales[..., None]))


def _solved(A: Bordered, B: Array) -> tuple[Array, Array]:
    """The solution, and the term D_Q⁻¹ B, which is far larger if the subtraction has cancelled."""
    (d, L, R), kept, scales = arrays_of(A.oriented(A.matrix)), A.kept, A.row_scales[..., None]
    xp, count, inverse = namespace(B), kept.shape[-1], weights(d, is_eliminated(d, kept))
    Y = inverse * B
    side = xp.concat([rows_at(B, kept), -adjoint(inner(Y, R))], axis=-2)
    both = scales * solve(A.reduced.mT, side) if A.transposed else solve(A.reduced, scales * side)
    X_P = placed(both[..., :count, :], kept, B.shape)
    return X_P + Y - inverse * matmul(L, both[..., count:, :]), Y


@solver
def _(A: Bordered, B: Array) -> Array:
    return refined(_solved, A, B)


@outer_cotangent.register
def _(A: Bordered, P: Array, Q: Array) -> Tangent:
    U, P, Q = in_one_library(A.matrix, P, Q)
    P, Q = promote(P[..., None], Q[..., None]) if Q.ndim == 1 else promote(P, Q)
    xp, (_, L, R) = namespace(P), parts(U)
    P, Q = (conj(Q), conj(P)) if A.transposed else (P, Q)
    P, Q = (P, Q) if P.shape == Q.shape else xp.broadcast_arrays(P, Q)
    D_bar = Tangent(diagonal=xp.sum(P * conj(Q), axis=-1))
    if U.right is None:
        U_bar = Tangent(matrix=D_bar, left=matmul(joined(P, Q, -1), inner(joined(Q, P, -1), L)))
    else:
        U_bar = Tangent(matrix=D_bar, left=matmul(P, inner(Q, R)), right=matmul(Q, inner(P, L)))
    return Tangent(matrix=U_bar)


@rrule.register(matmul)
def _(A: Bordered, x: Array) -> Reverse:
    def pullback(y_bar: Array) -> tuple:
        def x_bar() -> Array:
            return (
                adjoint_product(A, y_bar[..., None])[..., 0]
                if x.ndim == 1
                else adjoint_product(A, y_bar)
            )

        return NoTangent(), Thunk(lambda: outer_cotangent(A, y_bar, x)), Thunk(x_bar)

    return matmul(A, x), pullback


@slogdet.register
@quiet
def _(A: Bordered) -> SlogdetResult:
    d, (sign, size), one = arrays_of(A.matrix)[0], slogdet(A.reduced), one_like(A.matrix)
    d_0, kept, scales = constants(d, A.kept, A.row_scales)
    xp, flags = namespace(d_0), is_eliminated(d_0, kept)
    # A real sign has no derivative.
    signs = base.prod(base.sign(base.where(flags, d if is_complex(d_0) else d_0, 1)), axis=-1)
    size = size - xp.sum(xp.log(abs(scales)), axis=-1) + log_size(d, flags=flags)
    return SlogdetResult(in_dtype(sign * signs, one.dtype), in_dtype(size, abs(one).dtype))


@scaled_det.register
def _(A: Bordered) -> Scaled:
    d = arrays_of(A.matrix)[0]
    rest = base.where(is_eliminated(d, A.kept), d, 1)
    pivots = base.concat([rest, 1 / abs(untraced(A.row_scales))], -1)
    return times(scaled_product(pivots), scaled_det(A.reduced))


@det.register
def _(A: Bordered) -> Array:
    return unscaled(scaled_det(A), A.matrix)


@inv.register
@quiet
def _(A: Bordered) -> LowRankUpdate:
    """D_Q⁻¹ + [E, -D_Q⁻¹ L] K⁻¹ [E, -D_Q⁻ᴴ R]ᴴ, where E has the columns P of the identity."""
    (d, L, R), kept, dtype = arrays_of(A.matrix), untraced(A.kept), one_like(A.matrix).dtype
    K_inverse, count = inv(A.reduced) * untraced(A.row_scales)[..., None, :], kept.shape[-1]
    d_0, K_0 = constants(base.take_along_axis(d, kept), K_inverse)
    # Where nothing cancels, Woodbury's form has half the rank, which a chain of inverses needs.
    if known_to_hold(abs(d_0 * diagonal_of(K_0)[..., :count]) > 1 / 64):
        inverse = inv(Diagonal(d)).diagonal
        left, right = -solve(A.oriented(A), L), conj(inverse)[..., None] * R
    else:
        flags, E = is_eliminated(d, kept), unit_columns(kept, untraced(d))
        inverse = base.divide(cast(flags, E.dtype), base.where(flags, d, 1))
        left = matmul(base.concat([E, -inverse[..., None] * L], -1), K_inverse)
        right = base.concat([E, -conj(inverse)[..., None] * R], -1)
    inverse, left, right = (in_dtype(x, dtype) for x in (inverse, left, right))
    return A.oriented(LowRankUpdate(Diagonal(inverse), left, right))


def unit_columns(places: Array, d: Array) -> Array:
    """The columns of the identity at these places, for a matrix whose diagonal is d."""
    rows = namespace(d).arange(d.shape[-1], device=routines.device(d))
    return cast(rows[:, None] == places[..., None, :], d.dtype)
