"""Vectors of unit norm.

With r the norm of x, g its gradient and u = x / r:

    u_dot = (x_dot - u r_dot) / r,   r_dot = Re<g, x_dot>

All of it is done on z = s x, where the constant s is 1 unless r is near an end of the range.
"""

from typing import Any

from rules._internal import reusing, routines, surely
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
    composite,
    detach,
    floating,
    frule,
    is_zero,
    kind,
    like,
    namespace,
    primitive,
    rrule,
    strong_product,
    strong_quotient,
    untraced,
)
from rules.base import astype
from rules.linalg.norms.norm_expansions import inner
from rules.linalg.norms.norm_kernels import operands, split
from rules.linalg.norms.vector_norms import expand, gradient


@composite
def normalize(x: Array, p: Numeric = 2, *, axis: Axes = None) -> Array:
    """`x` over its entrywise p-norm. A zero vector stays zero, and has derivative 0.

    With r the norm, y_dot = (x_dot - y r_dot) / r.
    """
    u = _split(x, p, axes=axes_of("normalize", axis, x.ndim))[0]
    dtype = floating(untraced(x)).dtype
    return astype(u, dtype) if dtype.itemsize == 2 else u


@primitive
def _split(x: Array, p: Numeric, *, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The unit vector u, the norm r of z = s x, and the scale s."""
    return split(*operands("normalize", x, p), axes)


def _scaled(x: Array, p: Numeric, s: Array) -> tuple[Array, Numeric]:
    x, p = operands("normalize", x, p)
    return x * detach(s), p


def _gradient(x: Array, p: Numeric, u: Array, r: Array, s: Array, axes: tuple[int, ...]) -> Array:
    return u if type(p) in (int, float) and p == 2 else gradient(*_scaled(x, p, s), r, axes)


def _is_ordinary(r: Array, s: Array) -> bool:
    """Whether every vector has a finite norm and no scale, and nothing differentiates the norm."""
    return not routines.is_tracked(r) and surely((s == 1) & namespace(r).isfinite(r))


@frule.register(_split)
def _(dots: Dots, x: Array, p: Numeric, *, axes: tuple[int, ...]) -> Forward:
    (u, r, s), (_, x_dot, p_dot) = _split(x, p, axes=axes), dots
    z_dot: Any = ZeroTangent()
    r_dot: Any = ZeroTangent()
    if not is_zero(x_dot):
        z_dot = like(x_dot, u) * s
        r_dot = inner(z_dot, _gradient(x, p, u, r, s, axes), axes)
    if not is_zero(p_dot) and kind(p) == "f":
        r_dot = r_dot + strong_product(like(p_dot, u), expand(*_scaled(x, p, s), axes).dy_dp())
    return (u, r, s), (strong_quotient(z_dot - strong_product(r_dot, u), r), r_dot, ZeroTangent())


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
            z_bar = strong_product(w, _gradient(x, p, u, r, s, axes))
            z_bar = z_bar if is_zero(u_bar) else reusing(z_bar, "add", u_bar)
            if _is_ordinary(r, s):
                return reusing(z_bar, "divide", r)
            return reusing(strong_quotient(z_bar, r), "multiply", s)

        p_bar = Thunk(lambda: strong_product(w, expand(*_scaled(x, p, s), axes).dy_dp() / r))
        return NoTangent(), Thunk(x_bar), p_bar if kind(p) == "f" else NoTangent()

    return (u, r, s), pullback
