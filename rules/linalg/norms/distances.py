"""Pairwise distances, D_ij = ‖x_i - y_j‖.

With g_ij the gradient of the norm at x_i - y_j, which at p = 2 is (x_i - y_j) / D_ij:

    D_dot_ij = Re<g_ij, x_dot_i>        x_bar_i = Σ_j D_bar_ij g_ij

Everything for `y` is the same as for `x`, with the two exchanged and D transposed.
"""

from typing import Any, NamedTuple

from rules._internal import routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Map,
    NoTangent,
    Numeric,
    Option,
    Reverse,
    Thunk,
    composite,
    detach,
    frule,
    is_zero,
    like,
    narrowed,
    partials,
    primitive,
    rrule,
    widened,
)
from rules.base import reshape, take
from rules.linalg.norms import distance_kernels as kernels
from rules.linalg.norms.distance_derivatives import as_move, pulled, pushed
from rules.linalg.norms.norm_kernels import order


@primitive
def cdist(x: Array, y: Array, p: Option = 2) -> Array:
    """The p-norm of the difference between each row of `x` and each row of `y`.

    With g_ij the gradient of `norm` at x_i - y_j,

        x_bar_i = Σ_j D_bar_ij g_ij,    y_bar_j = -Σ_i D_bar_ij g_ij.

    Equal rows are exactly 0 apart, and that distance has gradient 0. A second derivative that moves
    them apart is NaN, so use `sqdist` for squared distances. `p` has no derivative.
    """
    X, Y = kernels.points("cdist", x, y)
    D = kernels.run(kernels.distances, kernels.distances_like, order("cdist", p, X), X, Y)
    return narrowed(D, x, y)


@rrule.register(cdist)
def _(x: Array, y: Array, p: Numeric) -> Reverse:
    D = cdist(x, y, p)

    def pullback(D_bar: Array) -> tuple:
        g = _gradients(D, x, y, p)
        x_bar = Thunk(lambda: g.pull(D_bar))
        y_bar = Thunk(lambda: g.exchanged().pull(D_bar.mT))
        return NoTangent(), x_bar, y_bar, NoTangent()

    return D, pullback


@frule.register(cdist)
def _(dots: Dots, x: Array, y: Array, p: Numeric) -> Forward:
    D = cdist(x, y, p)
    (_, x_dot, y_dot, _), g = dots, _gradients(D, x, y, p)
    return D, g.push(x_dot) + g.exchanged().push(y_dot).mT


class _Gradients(NamedTuple):
    """All the g_ij, which are applied without ever being stored."""

    D: Array
    x: Array
    y: Array
    p: Numeric

    def push(self, u: Any) -> Any:
        """Re<g_ij, u_i>."""
        D, x, y, p = self
        return u if is_zero(u) else pushed(x, y, as_move(u, x), p=p, D=D)

    def pull(self, W: Array) -> Array:
        """Σ_j W_ij g_ij."""
        D, x, y, p = self
        return pulled(x, y, like(W, x), p=p, D=D)

    def exchanged(self) -> "_Gradients":
        return _Gradients(self.D.mT, self.y, self.x, self.p)


def _gradients(D: Array, x: Array, y: Array, p: Numeric) -> _Gradients:
    x, y = kernels.points("cdist", x, y)
    if D.dtype.itemsize == 2:  # Rounded to half precision, it would spoil g.
        D = cdist(detach(x), detach(y), p)
    return _Gradients(like(detach(D), x), x, y, order("cdist", p, x))


@composite
def pdist(x: Array, p: Option = 2) -> Array:
    """The p-norm of the difference between rows i and j of `x`, for each i < j in row order.

    The derivative is that of `cdist(x, x, p)`, through both of its arguments.

    Equal rows are exactly 0 apart, and that distance has gradient 0. A second derivative that moves
    them apart is NaN.
    """
    if x.ndim < 2:
        raise ValueError(f"pdist: expected points of shape (..., n, d), not {tuple(x.shape)}")
    *batch, n, _ = x.shape
    above = routines.above_diagonal(detach(x), n)
    return take(reshape(_among(x, p), (*batch, n * n)), above, axis=-1)


@primitive
def _among(x: Array, p: Option) -> Array:
    """`cdist(x, x, p)`, except that the diagonal is arbitrary and must not be read."""
    X = widened(x)
    D = kernels.run(
        kernels.distances_off_diagonal, kernels.distances_like, order("pdist", p, X), X, X
    )
    return narrowed(D, x)


def _in_both(D: Array, x: Array, p: Numeric) -> Map:
    g = _gradients(D, x, x, p)

    def push(x_dot: Array) -> Array:
        one_side = g.push(x_dot)
        return one_side + one_side.mT

    return Map(push, lambda D_bar: g.pull(D_bar + D_bar.mT))


partials(_among, _in_both, None, types=[Array, Numeric])
