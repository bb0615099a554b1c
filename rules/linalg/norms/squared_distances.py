"""Squared Euclidean distances.

With S_ij = |x_i - y_j|², the two first derivatives are twice

    summed      P_i = Σ_j W_ij (x_i - y_j)
    projected   Q_ij = Re<x_i - y_j, u_i>

and the same with x and y exchanged. Both are primitives, so that close pairs keep their digits.
Both are bilinear, and Σ Re<P_i, u_i> = Σ W_ij Q_ij, so that every higher derivative is one of the
two again, or a plain matrix product.
"""

from typing import Any

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
    builtin,
    conj,
    detach,
    frule,
    is_zero,
    like,
    namespace,
    narrowed,
    real_part,
    rrule,
    run_eagerly,
)
from rules.linalg.norms import distance_kernels as kernels
from rules.linalg.norms.distances import as_move, points
from rules.linalg.products.matrix_products import matmul


@builtin
def sqdist(x: Array, y: Array) -> Array:
    """The squared Euclidean distance between each row of `x` and each row of `y`.

    Unlike `cdist(x, y) ** 2`, it has its true derivatives of every order at equal rows.
    """
    X, Y = points("sqdist", x, y)
    return narrowed(run_eagerly(kernels.squares, kernels.distances_like, X, Y), x, y)


@rrule.register(sqdist)
def _(x: Array, y: Array) -> Reverse:
    S = sqdist(x, y)

    def pullback(S_bar: Array) -> tuple:
        X, Y = points("sqdist", x, y)
        W, known = like(S_bar, X), like(detach(S), X)
        x_bar = Thunk(lambda: 2 * _summed(X, Y, W, S=known))
        return NoTangent(), x_bar, Thunk(lambda: 2 * _summed(Y, X, W.mT, S=known.mT))

    return S, pullback


@frule.register(sqdist)
def _(dots: Dots, x: Array, y: Array) -> Forward:
    S, (X, Y) = sqdist(x, y), points("sqdist", x, y)
    known = like(detach(S), X)
    S_dot: Any = ZeroTangent()
    if not is_zero(dots[1]):
        S_dot = S_dot + _projected(X, Y, 2 * as_move(dots[1], X), S=known)
    if not is_zero(dots[2]):
        S_dot = S_dot + _projected(Y, X, 2 * as_move(dots[2], Y), S=known.mT).mT
    return S, S_dot


@builtin
def _summed(x: Array, y: Array, W: Array, *, S: Known) -> Array:
    return run_eagerly(kernels.summed, kernels.points_like, x, y, W, S)


@builtin
def _projected(x: Array, y: Array, u: Array, *, S: Known) -> Array:
    return run_eagerly(kernels.projected, kernels.distances_like, x, y, u, S)


def _row_sums(Z: Array) -> Array:
    return namespace(Z).sum(Z, axis=-1, keepdims=True)


def _second_cotangents(W: Array, u: Array) -> tuple[Thunk, Thunk]:
    """The gradients in x and y of Σ W_ij Re<x_i - y_j, u_i>."""
    return Thunk(lambda: _row_sums(W) * u), Thunk(lambda: -matmul(W.mT, u))


@rrule.register(_summed)
def _(x: Array, y: Array, W: Array, *, S: Known) -> Reverse:
    def pullback(u: Array) -> tuple:
        return NoTangent(), *_second_cotangents(W, u), Thunk(lambda: _projected(x, y, u, S=S))

    return _summed(x, y, W, S=S), pullback


@frule.register(_summed)
def _(dots: Dots, x: Array, y: Array, W: Array, *, S: Known) -> Forward:
    _, x_dot, y_dot, W_dot = dots
    P_dot = W_dot if is_zero(W_dot) else _summed(x, y, W_dot, S=S)
    if not is_zero(x_dot):
        P_dot = P_dot + _row_sums(W) * x_dot
    if not is_zero(y_dot):
        P_dot = P_dot - matmul(W, y_dot)
    return _summed(x, y, W, S=S), P_dot


@rrule.register(_projected)
def _(x: Array, y: Array, u: Array, *, S: Known) -> Reverse:
    def pullback(W: Array) -> tuple:
        return NoTangent(), *_second_cotangents(W, u), Thunk(lambda: _summed(x, y, W, S=S))

    return _projected(x, y, u, S=S), pullback


@frule.register(_projected)
def _(dots: Dots, x: Array, y: Array, u: Array, *, S: Known) -> Forward:
    _, x_dot, y_dot, u_dot = dots
    Q_dot = u_dot if is_zero(u_dot) else _projected(x, y, u_dot, S=S)
    if not is_zero((x_dot, y_dot)):
        own = _row_sums(conj(u) * as_move(x_dot, x))
        Q_dot = Q_dot + real_part(own - matmul(conj(u), as_move(y_dot, y).mT))
    return _projected(x, y, u, S=S), Q_dot
