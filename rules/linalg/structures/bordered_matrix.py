"""The matrix K of `bordered.py` and the logarithm of |det D_Q|, each with a rule of its own.

With W = D_Q⁻¹, padded with zeros, K holds C = Rᴴ W L, whose cotangent gives

    L_bar = Wᴴ R C_bar,    R_bar = W L C_barᴴ,    d_bar = -Wᴴ diag(L_bar Lᴴ).

If R is L and they are real, the sum of the first two takes one product.
"""

from typing import Any

from rules._internal import reusing, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Reverse,
    cast,
    conj,
    eye_like,
    frule,
    fused,
    is_zero,
    matmul,
    namespace,
    partials,
    primitive,
    real_part,
    rrule,
    scalar_if_0d,
    strong_product,
)
from rules.linalg.matrices import adjoint, diagonal_of, joined
from rules.linalg.structures.products import inner
from rules.linalg.systems import zero_where_tangent_is


def is_eliminated(d: Array, kept: Array) -> Array:
    ones = namespace(kept).ones_like(kept)
    return routines.scatter_along(ones, kept, d.ndim - 1, tuple(d.shape)) == 0


def weights(d: Array, flags: Array) -> Array:
    """The diagonal of W, as a column. The flags mark Q."""
    return (cast(flags, d.dtype) / namespace(d).where(flags, d, 1))[..., None]


def placed(rows: Array, kept: Array, shape: Any) -> Array:
    """A matrix of this shape that has these rows at P, and zeros elsewhere."""
    places = namespace(kept).broadcast_to(kept[..., None], rows.shape)
    return routines.scatter_along(rows, places, len(shape) - 2, tuple(shape))


def _assembled(d: Array, L: Array, R: Array, corner: Array, kept: Array) -> Array:
    """[[D_P, L_P], [R_Pᴴ, corner]]."""
    xp = namespace(d, L, R)
    d_P, L_P, R_P = (xp.take_along_axis(X, kept[..., None], axis=-2) for X in (d[..., None], L, R))
    places = xp.arange(kept.shape[-1], device=routines.device(kept))
    D_P = xp.where(places[:, None] == places, d_P, 0)
    return joined(joined(D_P, L_P, -1), joined(adjoint(R_P), corner, -1), -2)


@primitive
def reduced_matrix(d: Array, L: Array, R: Array | None, *, kept: Known, flags: Known) -> Array:
    """K, for arrays of one dtype and batch. A real R that is L may be None."""
    R = L if R is None else R
    C = inner(R, L * weights(d, flags))
    return _assembled(d, L, R, -C - eye_like(C), kept)


@frule.register(reduced_matrix)
def _(dots: Dots, d: Array, L: Array, R: Array | None, *, kept: Known, flags: Known) -> Forward:
    K, w = reduced_matrix(d, L, R, kept=kept, flags=flags), weights(d, flags)
    R, R_dot = (L, dots[2]) if R is None else (R, dots[3])
    d_dot, L_dot, right_dot = (
        namespace(x).zeros_like(x) if is_zero(dot) else dot
        for x, dot in ((d, dots[1]), (L, dots[2]), (R, R_dot))
    )
    C_dot = inner(R, w * (L_dot - d_dot[..., None] * (w * L)))
    if not is_zero(R_dot):
        C_dot = C_dot + inner(R_dot, w * L)
    return K, _assembled(d_dot, L_dot, right_dot, -C_dot, kept)


@fused(rows=True)
def _row_products(X: Array, Y: Array) -> Array:
    return namespace(X, Y).sum(conj(X) * Y, axis=-1, keepdims=True)


def _with_rows(temporary: Array, rows: Array, kept: Array) -> Array:
    """`temporary`, which may be overwritten, plus these rows at P."""
    if temporary.ndim > 2 or not routines.are_plain(temporary, rows, kept):
        return temporary + placed(rows, kept, temporary.shape)
    temporary[kept] += rows
    return temporary


@rrule.register(reduced_matrix)
def _(d: Array, L: Array, R: Array | None, *, kept: Known, flags: Known) -> Reverse:
    def pullback(K_bar: Array) -> tuple:
        p, w = kept.shape[-1], zero_where_tangent_is(weights(d, flags), K_bar)

        def cotangent(T: Array, B: Array, w: Array) -> Array:
            return _with_rows(reusing(T, "multiply", w), B[..., :p, p:], kept)

        if R is None:
            B, share, R_bar = K_bar + K_bar.mT, 0.5, NoTangent()
        else:
            B, share, H = K_bar, 1.0, adjoint(K_bar)
            R_bar = cotangent(matmul(L, -H[..., p:, p:]), H, w)
        T, v = matmul(L if R is None else R, -B[..., p:, p:]), conj(w)
        d_bar = _with_rows(
            -share * v * (v * _row_products(L, T)), diagonal_of(K_bar)[..., :p, None], kept
        )
        return NoTangent(), d_bar[..., 0], cotangent(T, B, v), R_bar

    return reduced_matrix(d, L, R, kept=kept, flags=flags), pullback


@primitive
def log_size(d: Array, *, flags: Known) -> Array:
    """log |det D_Q|."""
    xp = namespace(d)
    return scalar_if_0d(xp.sum(xp.log(abs(xp.where(flags, d, 1))), axis=-1))


def _log_size_map(y: Array, d: Array, *, flags: Known) -> Map:
    w = weights(d, flags)[..., 0]
    return Map(
        lambda d_dot: namespace(w).sum(real_part(strong_product(d_dot, w)), axis=-1),
        lambda y_bar: strong_product(y_bar[..., None], conj(w)),
    )


partials(log_size, _log_size_map)
