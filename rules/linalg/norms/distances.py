"""Pairwise distances.

The two first derivatives are primitives, so that they run in blocks too. Their own derivatives
need H_ij, the norm's Hessian at x_i - y_j, which is symmetric and even. Everything for `y` is
the same as for `x` with the two exchanged.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Numeric,
    Option,
    Reverse,
    Thunk,
    ZeroTangent,
    builtin,
    cast,
    common_shape,
    composite,
    detach,
    floating,
    frule,
    is_zero,
    like,
    namespace,
    narrowed,
    promote,
    rrule,
    run_eagerly,
    scale,
    untraced,
    widened,
)
from rules.base import astype, reshape, take
from rules.linalg.norms import distance_kernels as kernels
from rules.linalg.norms.norm_kernels import order
from rules.linalg.norms.vector_norms import hessian_product, inner


def points(name: str, x: Array, y: Array) -> list[Array]:
    """Both sets in one floating dtype, with the same batch axes."""
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError(
            f"{name}: expected points of shapes (..., n, d) and (..., m, d), "
            f"not {tuple(x.shape)} and {tuple(y.shape)}"
        )
    x, y = map(widened, promote(x, y))
    if x.shape[:-2] == y.shape[:-2]:
        return [x, y]
    batch = common_shape(name, x.shape[:-2], y.shape[:-2])
    return [namespace(x).broadcast_to(z, (*batch, *z.shape[-2:])) for z in (x, y)]


def _run(
    f: Callable[..., Array], result: Callable[..., Array], p: Numeric, *arrays: Array
) -> Array:
    if type(p) is float:
        return run_eagerly(f, result, *arrays, p=p)
    return run_eagerly(f, result, *arrays, namespace(p).reshape(p, (1,) * (arrays[0].ndim + 1)))


@builtin
def cdist(x: Array, y: Array, p: Option = 2) -> Array:
    """The p-norm of the difference between each row of `x` and each row of `y`.

    Equal rows are exactly 0 apart, and that distance has gradient 0.
    """
    X, Y = points("cdist", x, y)
    D = _run(kernels.distances, kernels.distances_like, order("cdist", p, X), X, Y)
    return narrowed(D, x, y)


def _unrounded(D: Array, x: Array, y: Array, p: Numeric) -> Array:
    """`D` as a constant in x's precision, computed again if it was rounded to half."""
    return like(detach(cdist(detach(x), detach(y), p) if D.dtype.itemsize == 2 else D), x)


@rrule.register(cdist)
def _(x: Array, y: Array, p: Numeric) -> Reverse:
    D = cdist(x, y, p)

    def pullback(D_bar: Array) -> tuple:
        X, Y = points("cdist", x, y)
        q, W, known = order("cdist", p, X), like(D_bar, X), _unrounded(D, X, Y, p)
        x_bar = Thunk(lambda: _pulled(X, Y, W, p=q, D=known))
        return NoTangent(), x_bar, Thunk(lambda: _pulled(Y, X, W.mT, p=q, D=known.mT)), NoTangent()

    return D, pullback


@frule.register(cdist)
def _(dots: Dots, x: Array, y: Array, p: Numeric) -> Forward:
    D, (X, Y) = cdist(x, y, p), points("cdist", x, y)
    q, known = order("cdist", p, X), _unrounded(D, X, Y, p)
    D_dot: Any = ZeroTangent()
    if not is_zero(dots[1]):
        D_dot = D_dot + _pushed(X, Y, as_move(dots[1], X), p=q, D=known)
    if not is_zero(dots[2]):
        D_dot = D_dot + _pushed(Y, X, as_move(dots[2], Y), p=q, D=known.mT).mT
    return D, D_dot


def as_move(dot: Any, x: Array) -> Array:
    xp = namespace(x)
    return (
        xp.zeros_like(x) if is_zero(dot) else xp.broadcast_to(cast(like(dot, x), x.dtype), x.shape)
    )


@composite
def pdist(x: Array, p: Option = 2) -> Array:
    """The p-norm of the difference between rows i and j of `x`, for each i < j in row order.

    Equal rows are exactly 0 apart, and that distance has gradient 0.
    """
    if x.ndim < 2:
        raise ValueError(f"pdist: expected points of shape (..., n, d), not {tuple(x.shape)}")
    (*batch, n, _), dtype = x.shape, floating(untraced(x)).dtype
    above = np.flatnonzero(~np.tri(n, dtype=bool))
    y = take(reshape(_among(x, p), (*batch, n * n)), above, axis=-1)
    return astype(y, dtype) if dtype.itemsize == 2 else y


@builtin
def _among(x: Array, p: Option) -> Array:
    """`cdist(x, x, p)`, not rounded to half, but for a diagonal that must not be read."""
    X = widened(x)
    return _run(kernels.distances_off_diagonal, kernels.distances_like, order("pdist", p, X), X, X)


@rrule.register(_among)
def _(x: Array, p: Numeric) -> Reverse:
    D = _among(x, p)

    def pullback(W: Array) -> tuple:
        X = widened(x)
        x_bar = _pulled(X, X, W + W.mT, p=order("pdist", p, X), D=detach(D))
        return NoTangent(), x_bar, NoTangent()

    return D, pullback


@frule.register(_among)
def _(dots: Dots, x: Array, p: Numeric) -> Forward:
    D, X = _among(x, p), widened(x)
    one_side = _pushed(X, X, as_move(dots[1], X), p=order("pdist", p, X), D=detach(D))
    return D, one_side + one_side.mT


@builtin
def _pulled(x: Array, y: Array, W: Array, *, p: Numeric, D: Known) -> Array:
    return _run(kernels.pulled, kernels.points_like, p, x, y, W, D)


@builtin
def _pushed(x: Array, y: Array, u: Array, *, p: Numeric, D: Known) -> Array:
    return _run(kernels.pushed, kernels.distances_like, p, x, y, u, D)


def _curved(x: Array, y: Array, W: Array, u: Array, v: Array, p: Numeric) -> Array:
    """The sum over j of W_ij H_ij (u_i - v_j)."""

    def block(delta: Array, W: Array, u: Array) -> Array:
        change = hessian_product(delta, p, u[..., :, None, :] - v[..., None, :, :], (-1,))
        return namespace(x).sum(scale(W[..., None], change), axis=-2)

    return kernels.by_rows(block, x, y, W, u)


def _second_cotangents(x: Array, y: Array, W: Array, u: Array, p: Numeric) -> tuple[Thunk, Thunk]:
    """The gradients in x and y of the sum of W_ij Re<g_ij, u_i>."""
    still = namespace(y).zeros_like(y)
    x_bar = Thunk(lambda: _curved(x, y, W, u, still, p))
    return x_bar, Thunk(lambda: _curved(y, x, W.mT, still, u, p))


@rrule.register(_pulled)
def _(x: Array, y: Array, W: Array, *, p: Numeric, D: Known) -> Reverse:
    def pullback(u: Array) -> tuple:
        W_bar = Thunk(lambda: _pushed(x, y, u, p=p, D=D))
        return NoTangent(), *_second_cotangents(x, y, W, u, p), W_bar

    return _pulled(x, y, W, p=p, D=D), pullback


@frule.register(_pulled)
def _(dots: Dots, x: Array, y: Array, W: Array, *, p: Numeric, D: Known) -> Forward:
    _, x_dot, y_dot, W_dot = dots
    z_dot = W_dot if is_zero(W_dot) else _pulled(x, y, W_dot, p=p, D=D)
    if not is_zero((x_dot, y_dot)):
        z_dot = z_dot + _curved(x, y, W, as_move(x_dot, x), as_move(y_dot, y), p)
    return _pulled(x, y, W, p=p, D=D), z_dot


@rrule.register(_pushed)
def _(x: Array, y: Array, u: Array, *, p: Numeric, D: Known) -> Reverse:
    def pullback(W: Array) -> tuple:
        u_bar = Thunk(lambda: _pulled(x, y, W, p=p, D=D))
        return NoTangent(), *_second_cotangents(x, y, W, u, p), u_bar

    return _pushed(x, y, u, p=p, D=D), pullback


@frule.register(_pushed)
def _(dots: Dots, x: Array, y: Array, u: Array, *, p: Numeric, D: Known) -> Forward:
    _, x_dot, y_dot, u_dot = dots
    v = as_move(y_dot, y)

    def block(delta: Array, u: Array, w: Array) -> Array:
        change = hessian_product(delta, p, w[..., :, None, :] - v[..., None, :, :], (-1,))
        return inner(u[..., None, :], change, (-1,))[..., 0]

    z_dot = u_dot if is_zero(u_dot) else _pushed(x, y, u_dot, p=p, D=D)
    if not is_zero((x_dot, y_dot)):
        z_dot = z_dot + kernels.by_rows(block, x, y, u, as_move(x_dot, x))
    return _pushed(x, y, u, p=p, D=D), z_dot
