"""The entrywise p-norm, y = (Σ |x|^p)^(1/p).

With u = x / y, its gradient in x is g = sign(u) |u|^(p-1), which is u itself at p = 2, and

    y_dot = Re<g, x_dot> + p_dot dy/dp        x_bar = y_bar g        p_bar = y_bar dy/dp

The gradient is a primitive too, so that its conventions at zeros and ties hold at every order.
"""

from typing import Any

from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Numeric,
    Reduction,
    Reverse,
    Thunk,
    ZeroTangent,
    as_array,
    axes_of,
    composite,
    detach,
    frule,
    is_zero,
    kind,
    like,
    namespace,
    narrowed,
    partials,
    primitive,
    rrule,
    strong_product,
)
from rules.linalg.norms import norm_kernels as kernels
from rules.linalg.norms.norm_expansions import Expansion, inner


@primitive
def norm(x: Numeric, p: Numeric = 2, *, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """The p-norm of the entries of `x`, for any real `p`; at 0, the number that are not zero.

    The gradient is sign(x) |x / y|^(p-1), which is x / y at p = 2.

    The gradient is 0 where the norm is, and at a zero entry. At an infinite `p`, ties share it. A
    second derivative that leaves a kink, such as x = 0, is NaN. A floating `p` has a derivative
    too, taken as 0 at 0 and at ±inf.
    """
    if axis is None and not keepdims and (y := kernels.short_length(x, p)) is not None:
        return y
    over = Reduction("norm", x, axis, keepdims)
    return over.drop(narrowed(kernels.magnitude(*kernels.operands("norm", x, p), over.axes), x))


@rrule.register(norm)
def _(x: Numeric, p: Numeric, *, axis: Axes = None, keepdims: bool = False) -> Reverse:
    y = norm(x, p, axis=axis, keepdims=keepdims)

    def pullback(y_bar: Numeric) -> tuple:
        if y_bar_over_y := kernels.short_ratio(y_bar, y, x, p):
            return NoTangent(), x * y_bar_over_y, NoTangent()
        at = _Slopes(y, x, p, axis, keepdims)
        return NoTangent(), Thunk(lambda: at.times_g(y_bar)), Thunk(lambda: at.times_dy_dp(y_bar))

    return y, pullback


@frule.register(norm)
def _(dots: Dots, x: Numeric, p: Numeric, *, axis: Axes = None, keepdims: bool = False) -> Forward:
    y = norm(x, p, axis=axis, keepdims=keepdims)
    (_, x_dot, p_dot), at = dots, _Slopes(y, x, p, axis, keepdims)
    return y, at.times_dy_dp(p_dot) + at.inner_with_g(x_dot)


@composite
def vector_norm(
    x: Numeric, /, *, axis: Axes = None, keepdims: bool = False, ord: Numeric = 2
) -> Numeric:
    """`norm` with the array API standard's signature, and the same derivatives."""
    axes_of("vector_norm", axis, len(getattr(x, "shape", ())))
    if isinstance(ord, str):
        raise TypeError(f"vector_norm: ord must be a real number, not {ord!r}")
    return norm(x, ord, axis=axis, keepdims=keepdims)


class _Slopes:
    """g and dy/dp for one call of `norm`, applied to tangents in that call's shapes."""

    def __init__(self, y: Numeric, x: Numeric, p: Numeric, axis: Axes, keepdims: bool) -> None:
        self.over, self.p_moves = Reduction("norm", x, axis, keepdims), kind(p) == "f"
        self.axes, (self.x, self.p) = self.over.axes, kernels.operands("norm", x, p)
        y = self.over.keep(y)
        if y.dtype.itemsize == 2:  # Rounded to half precision, it would spoil g.
            y = norm(detach(self.x), detach(self.p), axis=self.axes, keepdims=True)
        self.y = like(detach(y), self.x)

    def times_g(self, y_bar: Numeric) -> Array:
        w = like(self.over.keep(y_bar), self.x)
        return _weighted_gradient(self.x, self.p, w, y=self.y, axes=self.axes)

    def inner_with_g(self, x_dot: Any) -> Any:
        if is_zero(x_dot):
            return ZeroTangent()
        g = gradient(self.x, self.p, self.y, self.axes)
        return self.over.drop(inner(like(x_dot, self.x), g, self.axes))

    def times_dy_dp(self, v: Any) -> Any:
        if is_zero(v) or not self.p_moves:
            return NoTangent()
        return strong_product(
            like(v, self.x), self.over.drop(expand(self.x, self.p, self.axes).dy_dp())
        )


def gradient(x: Array, p: Numeric, y: Array, axes: tuple[int, ...]) -> Array:
    """The gradient g of the norm, given the norm `y` with its reduced axes kept."""
    y = detach(y)
    return _weighted_gradient(x, p, namespace(y).ones_like(y), y=y, axes=axes)


def expand(x: Array, p: Numeric, axes: tuple[int, ...]) -> Expansion:
    """The `Expansion` of the norm at `x`, which gives its higher derivatives."""
    y = as_array(norm(x, p, axis=axes, keepdims=True))
    return Expansion(x, p, y, gradient(x, p, y, axes), axes)


@primitive
def _weighted_gradient(x: Array, p: Numeric, w: Array, *, y: Known, axes: tuple[int, ...]) -> Array:
    """`w` times the gradient g. The norm `y` is passed as a constant, to save recomputing it."""
    return kernels.gradient(x, p, w, y, axes)


def _in_x(wg: Array, x: Array, p: Numeric, w: Array, y: Known, axes: tuple[int, ...]) -> Map:
    return Map(lambda v: strong_product(w, expand(x, p, axes).hessian_product(v)))


def _in_p(wg: Array, x: Array, p: Numeric, w: Array, y: Known, axes: tuple[int, ...]) -> Map:
    dg_dp = expand(x, p, axes).dg_dp()
    return Map(
        lambda p_dot: strong_product(w * p_dot, dg_dp),
        lambda v: strong_product(w, inner(v, dg_dp, axes)),
    )


def _in_w(wg: Array, x: Array, p: Numeric, w: Array, y: Known, axes: tuple[int, ...]) -> Map:
    g = gradient(x, p, y, axes)
    return Map(lambda w_dot: strong_product(w_dot, g), lambda v: inner(v, g, axes))


partials(_weighted_gradient, _in_x, _in_p, _in_w)
