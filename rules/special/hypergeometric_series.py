"""Hypergeometric series and ratios of gamma functions, in ball arithmetic."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from rules.authoring import Array
from rules.special.balls import Jet, assemble, where

TERMS = 10_000
_ASYMPTOTIC_TERMS = 400
_STIRLING = [
    (1, 12),
    (-1, 360),
    (1, 1260),
    (-1, 1680),
    (1, 1188),
    (-691, 360360),
    (1, 156),
    (-3617, 122400),
    (43867, 244188),
    (-174611, 125400),
]
"""The fractions B₂ₙ / (2n (2n - 1)). The next is below 14."""


def degree(*tops: Jet) -> Array:
    """The last power of a series that ends, and otherwise inf.

    It does not end at a whole parameter in which it is differentiated.
    """

    def of(a: Jet) -> Array:
        whole = np.rint(a.rough)
        ends = (whole <= 0) & (a.parts[0].value == whole) & (a.parts[0].error == 0)
        fixed = [p.value == 0 for key, p in a.parts.items() if key]
        return np.where(np.all([ends, *fixed], axis=0), -whole, math.inf)

    return np.min([of(a) for a in tops], axis=0)


def _ratio(tops: Sequence[Array], bottoms: Sequence[Array], x: Array, k: int) -> Array:
    """A bound on the ratio of each term after the kth to the one before it.

    The asymptotic series has none, and this is the first such ratio.
    """
    a, *others = (np.where(a + k >= 1, a, abs(a)) for a in tops)
    if not bottoms:
        return abs(x) * (a + k) * (others[0] + k) / (k + 1)
    (c,) = bottoms
    if others:
        excess = a + others[0] - c - 1 + np.maximum((a - 1) * (others[0] - 1), 0) / (k + 1)
        ratio = 1 + np.maximum(excess, 0) / (c + k)
    else:
        ratio = np.maximum(1, (a + k) / np.minimum(c + k, k + 1)) / np.maximum(c + k, k + 1)
    return np.where(c + k >= 1, abs(x) * ratio, math.inf)


def has_converged(total: Jet, tail: dict[int, Array]) -> Array:
    """Whether the tail is below the rounding error, or that is no longer finite."""
    small = [tail[key] <= p.error for key, p in total.parts.items()]
    finite = [p.error < math.inf for p in total.parts.values()]
    return np.all(small, axis=0) | ~np.all(finite, axis=0)


def series(tops: Sequence[Jet], bottoms: Sequence[Jet], x: Jet) -> Jet:
    """₁F₁, ₂F₁ or the asymptotic ₂F₀, with a geometric bound on the tail in its error."""
    last = np.where(x.parts[0].size() == 0, 0, degree(*tops))
    limit, stops = TERMS if bottoms else _ASYMPTOTIC_TERMS, set(last.tolist())
    places, pieces = np.arange(last.size), []
    total = term = x.full(1)
    for k in range(limit + 1):
        if k in stops or (k and k % (8 if k < 200 else 40) == 0):
            rough = [a.rough for a in tops], [c.rough for c in bottoms], x.rough
            ratio, n = _ratio(*rough, k), 1 + term.order
            factor = np.where((ratio < 1) & (k > 0), (n / (1 - ratio)) ** n, math.inf)
            tail = term.sizes(np.where(last == k, 0, factor))
            done = has_converged(total, tail) | (k == limit)
            if bottoms:
                done |= (last > limit) & ~(_ratio(*rough, limit) < 1)
            if done.any():
                pieces.append((places[done], total.blurred(tail)[done]))
                if done.all():
                    break
                tops, bottoms = [a[~done] for a in tops], [c[~done] for c in bottoms]
                places, last = places[~done], last[~done]
                x, term, total = x[~done], term[~done], total[~done]
        step = functools.reduce(operator.mul, [a + k for a in tops], x / (k + 1))
        term = term * functools.reduce(operator.truediv, [c + k for c in bottoms], step)
        total = total + term
    return assemble(pieces)


def _stirling(z: Jet) -> tuple[Jet, Jet]:
    """p and g such that Γ(z) = √(2π) exp(g) / p. So 1 / Γ is smooth at the poles."""
    one = product = z.full(1)
    shifts = np.maximum(np.ceil((100 if z.dtype == object else 20) - z.rough), 0)
    for k in range(int(shifts.max())):
        product = product * (z + k if k < shifts.min() else where(k < shifts, z + k, one))
    z = z + z.full(shifts)
    r = one / z
    square, total = r * r, z.full(0)
    for top, bottom in reversed(_STIRLING):
        total = total * square + one * top / bottom
    g = (z - one / 2) * z.log() - z + total * r
    rest = z.full(14 * 2**g.order * z.rough**-21).parts[0].value
    return product, g.blurred(dict.fromkeys(g.parts, rest))


def gamma_ratio(tops: Sequence[Jet], bottoms: Sequence[Jet], exponent: Jet) -> Jet:
    """exp(exponent) Π Γ(top) / Π Γ(bottom), with as many above as below."""
    ratio = exponent.full(1)
    for top, bottom in zip(tops, bottoms, strict=True):
        (p, g), (q, h) = _stirling(top), _stirling(bottom)
        ratio, exponent = ratio * q / p, exponent + (g - h)
    return ratio * exponent.exp()


def is_moderate(*args: Array) -> Array:
    """Whether `gamma_ratio` can take these. It climbs from a negative one in steps of 1."""
    return np.all([(z > -TERMS) & (z < 1e12) for z in args], axis=0)
