"""Hypergeometric series and ratios of gamma functions, in ball arithmetic."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from rules.authoring import Array
from rules.special.balls import Ball, Jet, assemble, epsilon, where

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


def _by_terms(tops: Sequence[Jet], bottoms: Sequence[Jet], x: Jet, ks: range) -> tuple[Jet, Jet]:
    """The last of the terms k + 1 and their sum, over the term before them."""
    term, total = x.full(1), x.full(0)
    for k in ks:
        step = functools.reduce(operator.mul, [a + k for a in tops], x / (k + 1))
        term = term * functools.reduce(operator.truediv, [c + k for c in bottoms], step)
        total = total + term
    return term, total


def _running(f: np.ufunc, rows: Array) -> Array:
    """`f.accumulate`, which is slow on long rows. This may overwrite them."""
    if rows.shape[1] < 128:
        return f.accumulate(rows)
    for before, row in itertools.pairwise(rows):
        f(before, row, out=row)
    return rows


def _at_once(tops: Sequence[Jet], bottoms: Sequence[Jet], x: Jet, ks: range) -> tuple[Jet, Jet]:
    """`_by_terms` for a value or one slope in long doubles, with one bound for all the terms.

    A term's slope is the term times the sum of the logarithmic slopes of its factors.
    """
    k, z = np.array(ks, np.longdouble)[:, None], x.parts[0]
    eps, ratios, rates = epsilon(z.value), 1 / (k + 1), []
    drift = 6 * eps + np.where(z.error == 0, 0, z.error / abs(z.value))
    for sign, a in [*[(1, a) for a in tops], *[(-1, c) for c in bottoms]]:
        a = a.collapsed()
        factor, error = a.parts[0].value + k, a.parts[0].error
        ratios = ratios * factor if sign > 0 else ratios / factor
        if error.any():
            drift = drift + np.where(error == 0, 0, error / abs(factor).min(axis=0))
        if 1 in a.parts:
            rates.append(sign * a.parts[1].value / factor)
    # The relative errors of the factors add up, as long as they are small.
    drift = np.where(drift < 1e-6, 1.01 * (len(ks) + 2) * drift, math.inf)
    terms = _running(np.multiply, ratios * z.value)
    size = abs(terms).sum(axis=0)
    last = {0: Ball(terms[-1], drift * abs(terms[-1]))}
    total = {0: Ball(terms.sum(axis=0), drift * size)}
    if rates:
        slopes = terms * _running(np.add, np.sum(np.broadcast_arrays(*rates), axis=0))
        bound = 2 * drift * sum(abs(rate).sum(axis=0) for rate in rates)
        last[1] = Ball(slopes[-1], bound * abs(terms[-1]))
        total[1] = Ball(slopes.sum(axis=0), bound * size)
    return Jet(last), Jet(total)


def _advance(tops: Sequence[Jet], bottoms: Sequence[Jet], x: Jet, ks: range) -> tuple[Jet, Jet]:
    """`_at_once` if it applies, but not where a factor is near 0 and its logarithm is no use."""
    parameters = [*tops, *bottoms]
    if x.dtype == object or x.order or any(max(a.parts) > 1 for a in parameters):
        return _by_terms(tops, bottoms, x, ks)
    is_hard = np.zeros(x.parts[0].value.shape, bool)
    for a in parameters:
        if a.order or a.parts[0].error.any():
            is_hard |= abs(a.rough + np.clip(np.rint(-a.rough), ks[0], ks[-1])) < 1e-2
    if is_hard.all() or not is_hard.any():
        return (_by_terms if is_hard.all() else _at_once)(tops, bottoms, x, ks)
    places = np.flatnonzero(is_hard), np.flatnonzero(~is_hard)
    found = [
        method([a[at] for a in tops], [c[at] for c in bottoms], x[at], ks)
        for method, at in zip((_by_terms, _at_once), places)
    ]
    last, total = (assemble(list(zip(places, jets))) for jets in zip(*found))
    return last, total


def series(tops: Sequence[Jet], bottoms: Sequence[Jet], x: Jet) -> Jet:
    """₁F₁, ₂F₁ or the asymptotic ₂F₀, with a geometric bound on the tail in its error."""
    last = np.where(x.parts[0].size() == 0, 0, degree(*tops))
    limit, places, pieces = TERMS if bottoms else _ASYMPTOTIC_TERMS, np.arange(last.size), []
    total = term = x.full(1)
    k = 0
    while True:
        if k or not last.all():
            rough = [a.rough for a in tops], [c.rough for c in bottoms], x.rough
            ratio, n = _ratio(*rough, k), 1 + term.order
            factor = np.where((ratio < 1) & (k > 0), (n / (1 - ratio)) ** n, math.inf)
            tail = term.sizes(np.where(last == k, 0, factor))
            done = has_converged(total, tail) | (k == limit) | (last == k)
            if bottoms:
                done |= (last > limit) & ~(_ratio(*rough, limit) < 1)
            if done.any():
                pieces.append((places[done], total.blurred(tail)[done]))
                if done.all():
                    return assemble(pieces)
                left = np.flatnonzero(~done)
                tops, bottoms = [a[left] for a in tops], [c[left] for c in bottoms]
                places, last = places[left], last[left]
                x, term, total = x[left], term[left], total[left]
        end = int(min(k + min(max(k // 2, 24), 128), last.min(), limit))
        ratios, added = _advance(tops, bottoms, x, range(k, end))
        k, term, total = end, term * ratios, total + term * added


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
        (p, g), (q, h) = _stirling(top.collapsed()), _stirling(bottom.collapsed())
        ratio, exponent = ratio * q / p, exponent + (g - h)
    return ratio * exponent.exp()


def is_moderate(*args: Array) -> Array:
    """Whether `gamma_ratio` can take these. It climbs from a negative one in steps of 1."""
    return np.all([(z > -TERMS) & (z < 1e12) for z in args], axis=0)
