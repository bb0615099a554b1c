"""Divided differences of a scalar function at eigenvalues, accurate at every gap.

f[a, b] is the quotient (f(b) - f(a)) / (b - a), which cancels when a is near b. It is also the mean
of f' from a to b, and a quadrature gives that accurately in just this case. How near a and b must
be depends on f, so the two results are compared, and no threshold is put on the gap. Nothing here
is differentiated.

The points x and the values y come as rows, of shape (..., 1, n), and derivatives at `nodes(x)`.
"""

import itertools
from typing import NamedTuple

from rules._internal import routines
from rules.authoring import Array, matmul, namespace, strong_product
from rules.linalg.matrices import epsilon
from rules.linalg.small.entrywise import fused_if_small, total
from rules.linalg.small.stacks import is_long_stack

# Lobatto's four points are the ends, this one and its mirror image, which a transpose supplies.
_NODE = (1 - 5**-0.5) / 2


class Differences(NamedTuple):
    """Entry i, j of each matrix belongs to the interval from x[i] to x[j]."""

    values: Array
    """f[x[i], x[j]]."""
    quadrature: Array
    """The estimate of f[x[i], x[j]] by a quadrature of f' at four points."""
    bend: Array
    """How far f' is from its chord, at the inner point that is nearer x[i]."""
    ends: Array
    """f'(x), as a row."""
    near: Array
    """Whether the value is the quadrature."""


@fused_if_small
def nodes(x: Array) -> Array:
    """The quadrature's inner points.

    Entry i, j lies between x[i] and x[j], and the diagonal is x.
    """
    return _NODE * (x - x.mT) + x.mT


class _End(NamedTuple):
    """One end of each interval: f and its slope there, and the errors that they may have."""

    x: Array
    y: Array
    slope: Array
    rounding: Array
    slack: Array
    doubt: Array


def _end(x: Array, y: Array, slope: Array) -> _End:
    xp = namespace(x)
    info, size = xp.finfo(x.dtype), xp.abs(y)
    eps, tiny = float(max(info.eps, xp.finfo(y.dtype).eps)), float(info.smallest_normal)
    # A slope may be finite outside the domain, as 1 / x is for log.
    slope = xp.where(size < xp.inf, slope, xp.nan)
    slack, doubt = eps ** (1 / 3) * xp.abs(slope), 256 * eps * (1 + size + xp.abs(x * slope))
    return _End(x, y, slope, 2 * eps * size + tiny, slack, doubt)


def _half(a: _End, b: _End, inner: Array) -> tuple[Array, Array]:
    """How far f' is from its chord, and this end's half of the quadrature.

    `inner` is f' at the inner point that is nearer b.
    """
    bend = inner - _NODE * a.slope - (1 - _NODE) * b.slope
    return bend, bend * (5 / 12) + a.slope / 2


def _chosen(a: _End, b: _End, quadrature: Array, bend: Array) -> tuple[Array, Array]:
    """f[a, b], and whether the quadrature was chosen for it over the quotient.

    `bend` is how far f' is from its chord, at the worse of the two inner points.
    """
    xp, gap, rise = namespace(a.x), a.x - b.x, a.y - b.y
    mismatch = xp.abs(quadrature * gap - rise)
    # The values may have cancelled inside f, as in exp(x) - 1. Where f' is all but straight the
    # quadrature is exact, unless f has a step that lies between its points.
    straight = (bend < a.slack + b.slack) & (mismatch <= xp.minimum(a.doubt, b.doubt))
    near = (mismatch <= a.rounding + b.rounding) | straight | (a.x == b.x)
    return xp.where(near, quadrature, rise / xp.where(near, 1, gap)), near


def first_differences(x: Array, y: Array, slopes: Array) -> Differences:
    """f[x[i], x[j]] for all i and j, given y = f(x) and the slopes f' at `nodes(x)`."""
    xp = namespace(x)
    a = _end(x, y, xp.linalg.diagonal(slopes)[..., None, :])
    b = _End(*[part.mT for part in a])
    bend, half = _half(a, b, slopes)
    quadrature, size = half + half.mT, xp.abs(bend)
    values, near = _chosen(a, b, quadrature, xp.maximum(size, size.mT))
    return Differences(values, quadrature, bend, a.slope, near)


def first_values(x: Array, y: Array, slopes: Array) -> Array:
    """`first_differences(...).values`.

    For a long stack of small matrices it works entry by entry, and computes each symmetric pair
    once.
    """
    if not is_long_stack(slopes):
        return first_differences(x, y, slopes).values
    xp, places = namespace(x), range(x.shape[-1])
    ends = [_end(x[..., 0, i], y[..., 0, i], slopes[..., i, i]) for i in places]
    F = {(i, i): 2 * _half(a, a, slopes[..., i, i])[1] for i, a in enumerate(ends)}
    for (i, a), (j, b) in itertools.combinations(enumerate(ends), 2):
        bends, halves = zip(_half(a, b, slopes[..., j, i]), _half(b, a, slopes[..., i, j]))
        F[i, j] = F[j, i] = _chosen(a, b, total(halves), xp.maximum(*map(xp.abs, bends)))[0]
    return routines.packed([[F[i, j] for j in places] for i in places])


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
        strong_product(matmul(E_far, G) - matmul(E_near, G_far), F)
        + matmul(strong_product(E_near, F), G_far)
        - matmul(E_far, strong_product(G, F))
        + matmul(strong_product(E_near, H), G_near)
        + matmul(E_near, strong_product(G_near, H))
        + strong_product(matmul(E_near, G_near), H)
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
