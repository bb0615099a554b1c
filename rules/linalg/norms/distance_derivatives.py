"""The two first derivatives of pairwise distances, as primitives, so that they run in blocks too.

With g_ij and H_ij the norm's gradient and Hessian at x_i - y_j,

    pulled_i = Σ_j W_ij g_ij        pushed_ij = Re<g_ij, u_i>

and g_ij moves by H_ij (x_dot_i - y_dot_j). H is symmetric and even. It is huge for a close pair, so
the two moves are subtracted before it is applied.
"""

from typing import Any

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Numeric,
    Reverse,
    Thunk,
    cast,
    frule,
    is_zero,
    like,
    namespace,
    primitive,
    rrule,
    strong_product,
)
from rules.linalg.norms import distance_kernels as kernels
from rules.linalg.norms.norm_expansions import inner
from rules.linalg.norms.vector_norms import expand


def as_move(dot: Any, x: Array) -> Array:
    """A tangent in the shape and dtype of the points."""
    xp = namespace(x)
    if is_zero(dot):
        return xp.zeros_like(x)
    return xp.broadcast_to(cast(like(dot, x), x.dtype), x.shape)


@primitive
def pulled(x: Array, y: Array, W: Array, *, p: Numeric, D: Known) -> Array:
    """Σ_j W_ij g_ij: the cotangent of x, if W is that of the distances D."""
    return kernels.run(kernels.pulled, kernels.points_like, p, x, y, W, D)


@primitive
def pushed(x: Array, y: Array, u: Array, *, p: Numeric, D: Known) -> Array:
    """Re<g_ij, u_i>: the tangent of the distances D, if u is that of x."""
    return kernels.run(kernels.pushed, kernels.distances_like, p, x, y, u, D)


def _curved(x: Array, y: Array, W: Array, u: Array, v: Array, p: Numeric) -> Array:
    """The sum over j of W_ij H_ij (u_i - v_j)."""

    def block(delta: Array, W: Array, u: Array) -> Array:
        change = expand(delta, p, (-1,)).hessian_product(u[..., :, None, :] - v[..., None, :, :])
        return namespace(x).sum(strong_product(W[..., None], change), axis=-2)

    return kernels.by_rows(block, x, y, W, u)


def _second_cotangents(x: Array, y: Array, W: Array, u: Array, p: Numeric) -> tuple[Thunk, Thunk]:
    """The gradients in x and y of the sum of W_ij Re<g_ij, u_i>."""
    still = namespace(y).zeros_like(y)
    x_bar = Thunk(lambda: _curved(x, y, W, u, still, p))
    return x_bar, Thunk(lambda: _curved(y, x, W.mT, still, u, p))


@rrule.register(pulled)
def _(x: Array, y: Array, W: Array, *, p: Numeric, D: Known) -> Reverse:
    def pullback(u: Array) -> tuple:
        W_bar = Thunk(lambda: pushed(x, y, u, p=p, D=D))
        return NoTangent(), *_second_cotangents(x, y, W, u, p), W_bar

    return pulled(x, y, W, p=p, D=D), pullback


@frule.register(pulled)
def _(dots: Dots, x: Array, y: Array, W: Array, *, p: Numeric, D: Known) -> Forward:
    _, x_dot, y_dot, W_dot = dots
    z_dot = W_dot if is_zero(W_dot) else pulled(x, y, W_dot, p=p, D=D)
    if not is_zero((x_dot, y_dot)):
        z_dot = z_dot + _curved(x, y, W, as_move(x_dot, x), as_move(y_dot, y), p)
    return pulled(x, y, W, p=p, D=D), z_dot


@rrule.register(pushed)
def _(x: Array, y: Array, u: Array, *, p: Numeric, D: Known) -> Reverse:
    def pullback(W: Array) -> tuple:
        u_bar = Thunk(lambda: pulled(x, y, W, p=p, D=D))
        return NoTangent(), *_second_cotangents(x, y, W, u, p), u_bar

    return pushed(x, y, u, p=p, D=D), pullback


@frule.register(pushed)
def _(dots: Dots, x: Array, y: Array, u: Array, *, p: Numeric, D: Known) -> Forward:
    _, x_dot, y_dot, u_dot = dots
    v = as_move(y_dot, y)

    def block(delta: Array, u: Array, w: Array) -> Array:
        change = expand(delta, p, (-1,)).hessian_product(w[..., :, None, :] - v[..., None, :, :])
        return inner(u[..., None, :], change, (-1,))[..., 0]

    z_dot = u_dot if is_zero(u_dot) else pushed(x, y, u_dot, p=p, D=D)
    if not is_zero((x_dot, y_dot)):
        z_dot = z_dot + kernels.by_rows(block, x, y, u, as_move(x_dot, x))
    return pushed(x, y, u, p=p, D=D), z_dot
