"""Squared Euclidean distances.

With S_ij = |x_i - y_j|², the two first derivatives are twice

    summed      P_i = Σ_j W_ij (x_i - y_j)
    projected   Q_ij = Re<x_i - y_j, u_i>

and the same with x and y exchanged. Both are primitives, so that close pairs keep their digits.
Both are bilinear, and Σ Re<P_i, u_i> = Σ W_ij Q_ij, so that every higher derivative is one of the
two again, or a plain matrix product.
"""

from rules._internal import as_one_operation
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Reverse,
    Thunk,
    conj,
    detach,
    frule,
    is_zero,
    like,
    namespace,
    narrowed,
    partials,
    primitive,
    real_part,
    rrule,
)
from rules.linalg.norms import distance_kernels as kernels
from rules.linalg.norms.distance_derivatives import as_move
from rules.linalg.products.matrix_products import matmul


@primitive
def sqdist(x: Array, y: Array) -> Array:
    """The squared Euclidean distance between each row of `x` and each row of `y`.

        x_bar_i = 2 Σ_j S_bar_ij (x_i - y_j),    y_bar_j = -2 Σ_i S_bar_ij (x_i - y_j).

    Unlike `cdist(x, y) ** 2`, it has its true derivatives of every order at equal rows.
    """
    X, Y = kernels.points("sqdist", x, y)
    return narrowed(as_one_operation(kernels.squares, kernels.distances_like, X, Y), x, y)


@rrule.register(sqdist)
def _(x: Array, y: Array) -> Reverse:
    S = sqdist(x, y)

    def pullback(S_bar: Array) -> tuple:
        X, Y = kernels.points("sqdist", x, y)
        W, known = like(S_bar, X), like(detach(S), X)
        x_bar = Thunk(lambda: 2 * _summed(X, Y, W, S=known))
        return NoTangent(), x_bar, Thunk(lambda: 2 * _summed(Y, X, W.mT, S=known.mT))

    return S, pullback


@frule.register(sqdist)
def _(dots: Dots, x: Array, y: Array) -> Forward:
    S, (X, Y) = sqdist(x, y), kernels.points("sqdist", x, y)
    (_, x_dot, y_dot), known = dots, like(detach(S), X)
    in_x = x_dot if is_zero(x_dot) else _projected(X, Y, 2 * as_move(x_dot, X), S=known)
    in_y = y_dot if is_zero(y_dot) else _projected(Y, X, 2 * as_move(y_dot, Y), S=known.mT)
    return S, in_x + in_y.mT


@primitive
def _summed(x: Array, y: Array, W: Array, *, S: Known) -> Array:
    return as_one_operation(kernels.summed, kernels.points_like, x, y, W, S)


@primitive
def _projected(x: Array, y: Array, u: Array, *, S: Known) -> Array:
    return as_one_operation(kernels.projected, kernels.distances_like, x, y, u, S)


def _row_sums(Z: Array) -> Array:
    return namespace(Z).sum(Z, axis=-1, keepdims=True)


partials(
    _summed,
    lambda P, x, y, W, S: Map(lambda x_dot: _row_sums(W) * x_dot),
    lambda P, x, y, W, S: Map(lambda y_dot: -matmul(W, y_dot), lambda u: -matmul(W.mT, u)),
    lambda P, x, y, W, S: Map(lambda V: _summed(x, y, V, S=S), lambda u: _projected(x, y, u, S=S)),
)
partials(
    _projected,
    lambda Q, x, y, u, S: Map(
        lambda x_dot: namespace(u).broadcast_to(_row_sums(real_part(conj(u) * x_dot)), S.shape),
        lambda W: _row_sums(W) * u,
    ),
    lambda Q, x, y, u, S: Map(
        lambda y_dot: -real_part(matmul(conj(u), y_dot.mT)), lambda W: -matmul(W.mT, u)
    ),
    lambda Q, x, y, u, S: Map(lambda v: _projected(x, y, v, S=S), lambda W: _summed(x, y, W, S=S)),
)
