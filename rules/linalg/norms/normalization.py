"""Vectors of unit norm.

With r the norm of x, g its gradient and u = x / r:

    u_dot = (x_dot - u r_dot) / r,   r_dot = Re<g, x_dot>

All of it is done on z = s x, where the constant s is 1 unless r is near an end of the range.
"""

import math
from typing import Any

from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    NoTangent,
    Numeric,
    Reverse,
    Thunk,
    ZeroTangent,
    axes_of,
    builtin,
    composite,
    detach,
    floating,
    frule,
    is_zero,
    kind,
    lasting_branch,
    like,
    namespace,
    reusing,
    rrule,
    scale,
    shrink,
    untraced,
)
from rules.base import astype
from rules.linalg.norms.norm_kernels import magnitude
from rules.linalg.norms.vector_norms import inner, norm_operands, slope_in_p, unit_gradient


@composite
def normalize(x: Array, p: Numeric = 2, *, axis: Axes = None) -> Array:
    """`x` over its entrywise p-norm. A zero vector stays zero, and has derivative 0."""
    u = _split(x, p, axes=axes_of("normalize", axis, x.ndim))[0]
    dtype = floating(untraced(x)).dtype
    return astype(u, dtype) if dtype.itemsize == 2 else u


def _rescaled(x: Array, s: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    return magnitude(x * s, p, axes)


@builtin
def _split(x: Array, p: Numeric, *, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """u, the norm r of z, and s. For a zero vector r is 1 and s is 0."""
    x, p = norm_operands("normalize", x, p)
    xp, r = namespace(x), magnitude(x, p, axes)
    info = xp.finfo(x.dtype)
    low, far = float(info.smallest_normal / info.eps), 2.0 ** (math.frexp(info.max)[1] // 2)
    s = xp.where(r < low, far, xp.where(r > 1 / low, 1 / far, xp.ones_like(r)))
    arrays, options = ((x, s), {"p": p}) if type(p) is float else ((x, s, p), {})
    r = lasting_branch((s == 1) | (r == 0), lambda: r, _rescaled, *arrays, axes=axes, **options)
    zero = r == 0
    if type(p) is float and p >= 0:
        u = reusing(x * s, "divide", xp.where(zero, 1, r))
    else:  # One zero entry makes a negative order's norm zero, and the other entries infinite.
        u = shrink(x * s, r)
    return u, xp.where(zero, 1, r), xp.where(zero, 0, s)


def _is_euclidean(p: Numeric) -> bool:
    return type(p) in (int, float) and p == 2


def _scaled(x: Array, p: Numeric, s: Array) -> tuple[Array, Numeric]:
    x, p = norm_operands("normalize", x, p)
    return x * detach(s), p


def _gradient(x: Array, p: Numeric, u: Array, r: Array, s: Array, axes: tuple[int, ...]) -> Array:
    return u if _is_euclidean(p) else unit_gradient(*_scaled(x, p, s), axes, r)


@frule.register(_split)
def _(dots: Dots, x: Array, p: Numeric, *, axes: tuple[int, ...]) -> Forward:
    (u, r, s), (_, x_dot, p_dot) = _split(x, p, axes=axes), dots
    z_dot: Any = ZeroTangent()
    r_dot: Any = ZeroTangent()
    if not is_zero(x_dot):
        z_dot = like(x_dot, u) * s
        r_dot = inner(z_dot, _gradient(x, p, u, r, s, axes), axes)
    if not is_zero(p_dot) and kind(p) == "f":
        r_dot = r_dot + scale(like(p_dot, u), slope_in_p(*_scaled(x, p, s), axes))
    return (u, r, s), (shrink(z_dot - scale(r_dot, u), r), r_dot, ZeroTangent())


@rrule.register(_split)
def _(x: Array, p: Numeric, *, axes: tuple[int, ...]) -> Reverse:
    u, r, s = _split(x, p, axes=axes)

    def pullback(bars: tuple) -> tuple:
        u_bar, r_bar, _ = bars
        # r times the whole cotangent of r. Dividing last keeps the terms in range.
        w = r_bar * r - (u_bar if is_zero(u_bar) else inner(u_bar, u, axes))
        if is_zero(w):
            return NoTangent(), w, w

        def x_bar() -> Array:
            z_bar = scale(w, _gradient(x, p, u, r, s, axes))
            z_bar = z_bar if is_zero(u_bar) else reusing(z_bar, "add", u_bar)
            return reusing(shrink(z_bar, r), "multiply", s)

        p_bar = Thunk(lambda: scale(w, slope_in_p(*_scaled(x, p, s), axes) / r))
        return NoTangent(), Thunk(x_bar), p_bar if kind(p) == "f" else NoTangent()

    return (u, r, s), pullback
