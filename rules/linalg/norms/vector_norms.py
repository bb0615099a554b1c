"""The entrywise p-norm.

With u = x / y and g = sign(u) |u|^(p-1) the gradient, the Hessian takes v to

    (dg/du [v] - (p - 1) g Re<g, v>) / y

and with e the sum of |u|^p log|u|, dy/dp = y e / p and dg/dp = g (log|u| - (p - 1) e / p).
"""

import math
from typing import Any

from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    Known,
    NoTangent,
    Numeric,
    Reduction,
    Reverse,
    Thunk,
    ZeroTangent,
    as_array,
    axes_of,
    backend_of,
    builtin,
    composite,
    conj,
    detach,
    frule,
    is_complex,
    is_zero,
    kind,
    like,
    namespace,
    narrowed,
    promote,
    real_part,
    routines,
    rrule,
    scale,
    shrink,
    widened,
)
from rules.base import log, pow
from rules.linalg.norms import norm_kernels


@builtin
def norm(x: Numeric, p: Numeric = 2, *, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """The p-norm of the entries of `x`, for any real `p`; at 0, the number that are not zero.

    The gradient is 0 where the norm is, and at a zero entry. At an infinite `p`, ties share it.
    A floating `p` has a derivative too, taken as 0 at 0 and at ±inf.
    """
    if axis is None and not keepdims and (y := norm_kernels.short_length(x, p)) is not None:
        return y
    over, (z, q) = Reduction("norm", x, axis, keepdims), norm_operands("norm", x, p)
    return over.drop(narrowed(norm_kernels.magnitude(z, q, over.axes), x))


@composite
def vector_norm(
    x: Numeric, /, *, axis: Axes = None, keepdims: bool = False, ord: Numeric = 2
) -> Numeric:
    """`norm` with the array API standard's signature."""
    axes_of("vector_norm", axis, len(getattr(x, "shape", ())))
    if isinstance(ord, str):
        raise TypeError(f"vector_norm: ord must be a real number, not {ord!r}")
    return norm(x, ord, axis=axis, keepdims=keepdims)


def norm_operands(name: str, x: Numeric, p: Numeric) -> tuple[Array, Numeric]:
    x = widened(x)
    if backend_of(x, p) is not backend_of(x):
        x = promote(x, p)[0]
    return x, norm_kernels.order(name, p, x)


def _unrounded(y: Array, x: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    """The norm `y` as a constant in x's precision, computed again if it was rounded to half."""
    if y.dtype.itemsize == 2:
        y = norm(detach(x), detach(p), axis=axes, keepdims=True)
    return like(detach(y), x)


@rrule.register(norm)
def _(x: Numeric, p: Numeric, *, axis: Axes = None, keepdims: bool = False) -> Reverse:
    y = norm(x, p, axis=axis, keepdims=keepdims)

    def pullback(y_bar: Numeric) -> tuple:
        if type(p) is int and (factor := norm_kernels.short_factor(x, p, y, y_bar)):
            return NoTangent(), x * factor, NoTangent()
        over, (z, q) = Reduction("norm", x, axis, keepdims), norm_operands("norm", x, p)
        w, kept = like(over.keep(y_bar), z), _unrounded(over.keep(y), z, q, over.axes)
        x_bar = Thunk(lambda: _gradient(z, q, w, y=kept, axes=over.axes))
        p_bar = Thunk(lambda: scale(w, slope_in_p(z, q, over.axes)))
        return NoTangent(), x_bar, p_bar if kind(p) == "f" else NoTangent()

    return y, pullback


@frule.register(norm)
def _(dots: Dots, x: Numeric, p: Numeric, *, axis: Axes = None, keepdims: bool = False) -> Forward:
    y, over = norm(x, p, axis=axis, keepdims=keepdims), Reduction("norm", x, axis, keepdims)
    (z, q), (_, x_dot, p_dot) = norm_operands("norm", x, p), dots
    y_dot: Any = ZeroTangent()
    if not is_zero(x_dot):
        g = unit_gradient(z, q, over.axes, _unrounded(over.keep(y), z, q, over.axes))
        y_dot = y_dot + inner(like(x_dot, z), g, over.axes)
    if not is_zero(p_dot) and kind(p) == "f":
        y_dot = y_dot + scale(like(p_dot, z), slope_in_p(z, q, over.axes))
    return y, y_dot if is_zero(y_dot) else over.drop(y_dot)


def inner(v: Array, g: Array, axes: tuple[int, ...]) -> Array:
    """Re<g, v>, to which a zero in `v` adds nothing."""
    return routines.accurate_sum(real_part(scale(v, conj(g))), axes)


@builtin
def _gradient(x: Array, p: Numeric, w: Array, *, y: Known, axes: tuple[int, ...]) -> Array:
    """`w` times the gradient. The norm `y` travels as a constant."""
    return norm_kernels.gradient(x, p, w, y, axes)


def unit_gradient(x: Array, p: Numeric, axes: tuple[int, ...], y: Array) -> Array:
    y = detach(y)
    return _gradient(x, p, namespace(y).ones_like(y), y=y, axes=axes)


@rrule.register(_gradient)
def _(x: Array, p: Numeric, w: Array, *, y: Known, axes: tuple[int, ...]) -> Reverse:
    def pullback(v: Array) -> tuple:
        return (
            NoTangent(),
            Thunk(lambda: scale(w, hessian_product(x, p, v, axes))),
            Thunk(lambda: scale(w, inner(v, _gradient_in_p(x, p, axes), axes))),
            Thunk(lambda: inner(v, unit_gradient(x, p, axes, y), axes)),
        )

    return _gradient(x, p, w, y=y, axes=axes), pullback


@frule.register(_gradient)
def _(dots: Dots, x: Array, p: Numeric, w: Array, *, y: Known, axes: tuple[int, ...]) -> Forward:
    _, x_dot, p_dot, w_dot = dots
    g_dot: Any = ZeroTangent()
    if not is_zero(x_dot):
        g_dot = g_dot + scale(w, hessian_product(x, p, x_dot, axes))
    if not is_zero(p_dot):
        g_dot = g_dot + scale(w * p_dot, _gradient_in_p(x, p, axes))
    if not is_zero(w_dot):
        g_dot = g_dot + scale(w_dot, unit_gradient(x, p, axes, y))
    return _gradient(x, p, w, y=y, axes=axes), g_dot


class _Normalized:
    """u = x / y, with stand-ins where the norm is flat: at y = 0, p = 0 and infinite p."""

    def __init__(self, x: Array, p: Numeric, axes: tuple[int, ...]) -> None:
        xp = namespace(x)
        y = as_array(norm(x, p, axis=axes, keepdims=True))
        piecewise = (p == 0) | (abs(p) == math.inf)
        self.p = (2.0 if piecewise else p) if type(p) is float else xp.where(piecewise, 2.0, p)
        self.flat = (y == 0) | piecewise
        self.y = xp.where(y == 0, 1, y)
        self.u = shrink(x, norm_kernels.spread(self.y, xp.abs(x)))
        self.g = unit_gradient(x, p, axes, y)

    def logs_and_entropy(self, axes: tuple[int, ...]) -> tuple[Array, Array]:
        xp = namespace(self.u)
        a = xp.abs(self.u)
        a = xp.where(a == 0, 1, a)
        logs = log(a)
        return logs, routines.accurate_sum(scale(pow(a, self.p), logs), axes)


def slope_in_p(x: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    n = _Normalized(x, p, axes)
    return namespace(x).where(n.flat, 0, n.y * (n.logs_and_entropy(axes)[1] / n.p))


def _gradient_in_p(x: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    n = _Normalized(x, p, axes)
    logs, entropy = n.logs_and_entropy(axes)
    return namespace(x).where(n.flat, 0, n.g * (logs - (n.p - 1) / n.p * entropy))


def _signed_power_change(u: Array, q: Numeric, v: Array) -> Array:
    """The derivative along `v` of sign(u) |u|^q. A zero entry is a kink if q ≤ 0."""
    if type(q) is float and q == 1:
        return v
    xp = namespace(u)
    a = xp.abs(u)
    if is_complex(u):
        phase = shrink(u, a)
        v = v + (q - 1) * phase * (conj(phase) * v).real
    else:
        v = q * v
    return scale(v, xp.where((a == 0) & (q <= 0), 0, pow(a, q - 1)))


def hessian_product(x: Array, p: Numeric, v: Array, axes: tuple[int, ...]) -> Array:
    xp, n = namespace(x), _Normalized(x, p, axes)
    change = _signed_power_change(n.u, n.p - 1, v) - (n.p - 1) * n.g * inner(v, n.g, axes)
    # Where the norm is the modulus of the largest entries, it curves as their phases turn.
    turning = scale(xp.abs(n.g), _signed_power_change(x, 0.0, v)) if is_complex(x) else 0
    return xp.where(n.flat, turning, shrink(change, n.y))
