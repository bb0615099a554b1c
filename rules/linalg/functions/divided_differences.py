"""Divided differences of a scalar function at eigenvalues, accurate at every gap.

f[a, b] is the quotient (f(b) - f(a)) / (b - a), which cancels when a is near b. It is also the
mean of f' from a to b, which a quadrature gets right just then. How near is near depends on f, so
the two are compared, and no threshold is put on the gap. Nothing here is differentiated.

The points x and the values y come as rows, of shape (..., 1, n), and derivatives at `nodes(x)`.
"""

from typing import NamedTuple

from rules.authoring import Array, matmul, namespace, reusing, scale
from rules.linalg.matrices import epsilon

# Lobatto's four points are the ends, this one and its mirror image, which a transpose supplies.
_NODE = (1 - 5**-0.5) / 2


class Differences(NamedTuple):
    """Entry i, j of each matrix belongs to the interval from x[i] to x[j]."""

    values: Array
    """f[x[i], x[j]]."""
    quadrature: Array
    """The same, as far as f' at four points tells."""
    bend: Array
    """How far f' is from its chord, at the inner point that is nearer x[i]."""
    ends: Array
    """f'(x), as a row."""
    near: Array
    """Whether the value is the quadrature."""


def nodes(x: Array) -> Array:
    """Entry i, j lies between x[i] and x[j], and the diagonal is x."""
    return reusing(_NODE * (x - x.mT), "add", x.mT)


def first_differences(x: Array, y: Array, slopes: Array) -> Differences:
    xp, gap = namespace(x), x - x.mT
    info = xp.finfo(x.dtype)
    eps, tiny = float(max(info.eps, xp.finfo(y.dtype).eps)), float(info.smallest_normal)
    # A slope may be finite outside the domain, as 1 / x is for log.
    ends = xp.where(xp.isfinite(y), xp.linalg.diagonal(slopes)[..., None, :], xp.nan)
    bend = reusing(slopes - _NODE * ends, "subtract", (1 - _NODE) * ends.mT)
    half = reusing(bend * (5 / 12), "add", ends / 2)
    quadrature, rise = half + half.mT, y - y.mT
    mismatch = xp.abs(reusing(quadrature * gap, "subtract", rise))
    rounding = 2 * eps * xp.abs(y) + tiny
    # The values may have cancelled inside f, as in exp(x) - 1. Where f' is all but straight the
    # quadrature is exact, unless f has a step that lies between its points.
    slack, doubt = eps ** (1 / 3) * xp.abs(ends), 256 * eps * (1 + xp.abs(y) + xp.abs(x * ends))
    straight = (xp.abs(bend) < slack + slack.mT) & (mismatch <= doubt)
    near = (mismatch <= rounding + rounding.mT) | (straight & straight.mT) | (x == x.mT)
    values = xp.where(near, quadrature, reusing(rise, "divide", xp.where(near, 1, gap)))
    return Differences(values, quadrature, bend, ends, near)


def second_differences(
    x: Array, y: Array, slopes: Array, curvatures: Array, E: Array, G: Array
) -> Array:
    """Entry i, j is the sum over k of f[x[i], x[k], x[j]] (E[i, k] G[k, j] + G[i, k] E[k, j]).

    The n³ differences are never formed. If x[k] is far from x[i] or from x[j], one is a quotient
    over that gap. If not, it is the integral of f'' over a small triangle, which is H[i, k] +
    H[k, j] + H[i, j] to third order. Either way the sum over k is made of matrix products.
    """
    xp, gap = namespace(x), x - x.mT
    first = first_differences(x, y, slopes)
    second = first_differences(x, first.ends, curvatures)
    F, H = first.values, second.values / 4 - (second.ends + second.ends.mT) / 24
    near = _are_near(first, second, gap)
    R = xp.where(near, 0, -1 / gap)
    # A leading axis holds both orders of the product.
    E = xp.stack(xp.broadcast_arrays(E, G, F)[:2])
    E_far, E_near = E * R, xp.where(near, E, 0)
    G, G_far, G_near = (xp.flip(M, axis=0) for M in (E, E_far, E_near))
    both = (
        scale(matmul(E_far, G) - matmul(E_near, G_far), F)
        + matmul(scale(E_near, F), G_far)
        - matmul(E_far, scale(G, F))
        + matmul(scale(E_near, H), G_near)
        + matmul(E_near, scale(G_near, H))
        + scale(matmul(E_near, G_near), H)
    )
    return both[0] + both[1]


def _are_near(first: Differences, second: Differences, gap: Array) -> Array:
    """Whether taking f'' for a parabola loses less than dividing by the gap would."""
    xp, bend = namespace(gap), second.bend
    eps = epsilon(gap)
    # A kink or a step of f shows only as the failure of a quadrature.
    kink, step = (xp.abs(d.values - d.quadrature) for d in (second, first))
    error = xp.abs(gap) * xp.abs(bend - bend.mT)
    # The cubic part of f'' is the error. The other signs overstate it by a power of the gap.
    warning = xp.abs(gap) * (xp.abs(bend + bend.mT) + kink) + step
    size = xp.max(xp.abs(first.values), axis=-1, keepdims=True)
    return (gap == 0) | (error + eps**0.25 * warning <= 8 * eps * xp.maximum(size, size.mT))
