"""Translations of NumPy's quantiles, covariances and histograms, and of reductions that skip NaN.

An entry that is skipped has derivative 0.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules import base, linalg
from rules._internal import routines
from rules.authoring import Array, Axes, Option, axes_of, untraced
from rules.translations import Translation, Translations, masked_reductions, matrices, numpy_like
from rules.translations.numpy_like import is_whole, ravel
from rules.translations.numpy_results import array, at_least, derivative_of, floats, is_traced


def _with_nan_as(fill: int, name: str) -> Translation:
    f = numpy_like.FUNCTIONS[name]

    @functools.wraps(f)
    def translation(a: Any, *args: Any, **kwargs: Any) -> Array:
        a = array(a)
        return f(a if is_whole(a) else base.where(np.isnan(untraced(a)), fill, a), *args, **kwargs)

    return translation


def _with_nan_masked(name: str) -> Translation:
    f = numpy_like.FUNCTIONS[name]

    @functools.wraps(f)
    def translation(a: Any, *args: Any, where: Any = None, **kwargs: Any) -> Array:
        if not is_whole(a := array(a)):
            where = masked_reductions.mask_for(f"nan{name}", a, where) & ~np.isnan(untraced(a))
        return f(a, *args, where=where, **kwargs)

    return translation


def _extreme_of_numbers(name: str, fill: float) -> Translation:
    f = numpy_like.FUNCTIONS[name]

    def translation(
        a: Any,
        axis: Axes = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Array:
        if not is_whole(a := array(a)):
            skipped = np.isnan(untraced(a))
            if initial is None:  # A line of nothing but NaN keeps them, and so gives NaN.
                skipped = skipped & ~skipped.all(axis, keepdims=True)
            a = base.where(skipped, fill, a)
        return f(a, axis, out, keepdims, initial, where)

    return translation


_RANKS_PER_QUANTILE = {
    "linear": -1,
    "interpolated_inverted_cdf": 0,
    "hazen": 0,
    "weibull": 1,
    "median_unbiased": 1 / 3,
    "normal_unbiased": 1 / 4,
}
"""Among n entries, the slope of the rank in q is n plus this. In the other methods it is 0."""


def _sorted_rows(a: Any, axis: Axes, skips_nan: bool) -> tuple[Array, Array]:
    """The lines to reduce, and in a column the number of entries that count in each.

    That number is 0 where the result is NaN.
    """
    a = floats(a)
    axes = axes_of("quantile", tuple(axis) if isinstance(axis, list) else axis, a.ndim)
    n = math.prod(a.shape[i] for i in axes)
    rows = base.reshape(base.moveaxis(a, axes, tuple(range(-len(axes), 0))), (-1, n))
    counts = n - np.isnan(untraced(rows)).sum(axis=1, keepdims=True)
    return base.sort(rows), counts if skips_nan else counts * (counts == n)


def _ranks(f: Any, q: Any, method: str, counts: Array) -> Array:
    """The places of the quantiles in each sorted row, which are the quantiles of 0, 1, 2, ...

    A row whose result is NaN gets -1, the place of a NaN, so that its derivative is NaN too.
    """
    distinct, inverse = np.unique(counts[:, 0], return_inverse=True)
    q = np.ravel(untraced(q))
    found = [f(np.arange(float(n)), q, method=method) if n else 0 * q - 1.0 for n in distinct]
    return np.array(found, float)[inverse]


def _at_ranks(rows: Array, ranks: Array) -> Array:
    low, high = (base.take_along_axis(rows, f(ranks).astype(int)) for f in (np.floor, np.ceil))
    return low * (1 - ranks % 1) + high * (ranks % 1)


def _change_with_rank(rows: Array, ranks: Array, counts: Array, move: Array) -> Array:
    """What `_at_ranks` gains if the ranks move by `move`, whose value is 0.

    A rank that falls on an inner entry is at a kink, between the gaps below and above it.
    """
    last = counts - 1
    k = np.minimum(np.floor(ranks).astype(int), np.maximum(last - 1, 0))
    at_kink = (ranks == k) & (k > 0)
    below, here, above = (
        base.take_along_axis(rows, i) for i in (k - at_kink, k, np.minimum(k + 1, last))
    )
    up = base.where(at_kink, base.maximum(base.where(at_kink, move, 1), 0), move)
    return up * (above - here) + (move - up) * (here - below)


def _quantiles(f: Any, whole: int, skips_nan: bool) -> Translation:
    """For NumPy's `f`, whose q runs from 0 to `whole`."""

    @derivative_of(f)
    def translation(
        y: Array,
        a: Any,
        q: Any,
        axis: Option = None,
        out: None = None,
        overwrite_input: Option = False,
        method: Option = "linear",
        keepdims: Option = False,
        *,
        weights: Any = None,
    ) -> Array:
        if not (array(a).size and np.size(y)):
            return None
        rows, counts = _sorted_rows(a, axis, skips_nan)
        if weights is None:
            ranks = _ranks(f, q, method, counts)
        else:  # The result is one of the entries.
            picked = np.reshape(y, (-1, len(rows))).T
            ranks = np.array([*map(np.searchsorted, untraced(rows), picked)], float)
        found = _at_ranks(rows, ranks)
        if is_traced(q) and method in _RANKS_PER_QUANTILE:
            moves = (method == "linear") | ((ranks > 0) & (ranks < counts - 1))
            slope, q = moves * (counts + _RANKS_PER_QUANTILE[method]) / whole, ravel(floats(q))
            found = found + _change_with_rank(rows, ranks, counts, slope * (q - untraced(q)))
        return linalg.matrix_transpose(found)

    return translation


@derivative_of(np.nanmedian)
def _nanmedian(
    y: Array,
    a: Any,
    axis: Option = None,
    out: None = None,
    overwrite_input: Option = False,
    keepdims: Option = False,
) -> Array:
    if not array(a).size:
        return None
    rows, counts = _sorted_rows(a, axis, True)
    return _at_ranks(rows, np.where(counts, (counts - 1) / 2, -1))


def _centered(result: Array, m: Any, y: Any, rowvar: bool, weights: Array) -> Array:
    """A row for each variable, less its mean, in double precision."""
    X = at_least(2, m)
    X = X if rowvar or array(m).ndim == 1 else linalg.matrix_transpose(X)
    if y is not None:
        Y = at_least(2, y)
        X = base.concat([X, Y if rowvar or len(Y) == 1 else linalg.matrix_transpose(Y)])
    X = base.astype(X, np.promote_types(result.dtype, np.float64))
    if weights is None:
        return X - base.mean(X, axis=1, keepdims=True)
    return X - base.sum(X * weights, axis=1, keepdims=True) / base.sum(weights)


@derivative_of(np.cov)
def _cov(
    C: Array,
    m: Any,
    y: Any = None,
    rowvar: Option = True,
    bias: Option = False,
    ddof: Option = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Array:
    if not array(m).size:
        return None
    f, a = (1 if w is None else base.astype(array(w), np.float64) for w in (fweights, aweights))
    weights = None if fweights is None and aweights is None else f * a
    X, lost = _centered(C, m, y, rowvar, weights), int(not bias) if ddof is None else ddof
    if weights is None:
        weighted, freedom = X, X.shape[1] - lost
    else:
        total = base.sum(weights)
        weighted, freedom = X * weights, total - lost * base.sum(weights * a) / total
    products = linalg.matmul(X, matrices.adjoint(weighted))
    return base.divide(products, freedom if freedom > 0 else math.nan)


@derivative_of(np.corrcoef)
def _corrcoef(
    R: Array, x: Any, y: Any = None, rowvar: Option = True, *, dtype: Any = None
) -> Array:
    if not array(x).size:
        return None
    # A variable that is constant or has a NaN spoils its own row and column, and no others.
    is_known = ~np.isnan(R := np.atleast_2d(R))
    rows = is_known.diagonal()[:, None]
    X = base.where(rows, _centered(R, x, y, rowvar, None), 1)
    X = X / linalg.norm(X, 2, axis=1, keepdims=True)
    found = linalg.matmul(X, matrices.adjoint(X))
    return found if is_known.all() else found * np.where(is_known, 1, math.nan)


def _totals(places: Array, weights: Array, size: int) -> Array:
    return routines.scatter(np.zeros(size, weights.dtype), (places,), weights)


@derivative_of(np.bincount)
def _bincount(y: Array, x: Option, /, weights: Any = None, minlength: Option = 0) -> Array:
    places = np.asarray(untraced(x), np.intp)
    return None if weights is None else _totals(places, floats(weights), len(y))


def _edges(found: Array, a: Array, bins: Any, limits: Any) -> Array:
    """Bins that are not given divide the range evenly, which by default is that of the data."""
    if np.ndim(untraced(bins)):
        return floats(bins)
    if limits is None and not a.size:
        return found
    low, high = (base.min(a), base.max(a)) if limits is None else map(floats, limits)
    t = np.linspace(0, 1, len(found))
    moved = low * (1 - t) + high * t
    return moved + (found - untraced(moved))  # NumPy widens a range of one point.


def _histogram(
    found: Sequence[Array], columns: Any, bins: Any, limits: Any, density: Any, weights: Any
) -> tuple[Array, list[Array]]:
    """The heights and the edges, given NumPy's edges. A point that changes bins is a jump."""
    columns = [ravel(floats(x)) for x in columns]
    edges = [*map(_edges, found, columns, bins, [None] * len(found) if limits is None else limits)]
    if weights is None and not density:
        return None, edges
    # There is one more bin on each side, for the points outside. The last edge is inside.
    places = [
        np.searchsorted(e, x, "right") - (x == e[-1]) for e, x in zip(found, untraced(columns))
    ]
    shape = tuple(len(e) + 1 for e in found)
    weights = np.ones(columns[0].shape) if weights is None else ravel(floats(weights))
    heights = _totals(np.ravel_multi_index(places, shape), weights, math.prod(shape))
    heights = base.reshape(heights, shape)[(slice(1, -1),) * len(shape)]
    if density:
        heights = heights / base.sum(heights)
        for i, e in enumerate(edges):
            heights = heights / base.reshape(base.diff(e), (-1, *[1] * (len(shape) - 1 - i)))
    return heights, edges


@derivative_of(np.histogram_bin_edges)
def _bin_edges(y: Array, a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    return _edges(y, floats(a), bins, range)


@derivative_of(np.histogram)
def _histogram1d(
    y: Any, a: Any, bins: Any = 10, range: Any = None, density: Option = None, weights: Any = None
) -> tuple:
    heights, edges = _histogram(y[1:], [a], [bins], [range], density, weights)
    return heights, *edges


@derivative_of(np.histogram2d)
def _histogram2d(
    found: Any,
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: Option = None,
    weights: Any = None,
) -> tuple:
    each = bins if np.iterable(untraced(bins)) and len(bins) == 2 else [bins] * 2
    heights, edges = _histogram(found[1:], [x, y], each, range, density, weights)
    return heights, *edges


@derivative_of(np.histogramdd)
def _histogramdd(
    y: Any,
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: Option = None,
    weights: Any = None,
) -> tuple:
    columns = base.unstack(sample, 1) if getattr(sample, "ndim", 0) == 2 else at_least(2, sample)
    each = bins if np.iterable(untraced(bins)) else [bins] * len(y[1])
    return _histogram(y[1], columns, each, range, density, weights)


FUNCTIONS: Translations = {
    **{f"nan{name}": _with_nan_as(0, name) for name in ("sum", "cumsum")},
    **{f"nan{name}": _with_nan_as(1, name) for name in ("prod", "cumprod")},
    **{f"nan{name}": _with_nan_masked(name) for name in ("mean", "var", "std")},
    "nanmax": _extreme_of_numbers("max amax", -math.inf),
    "nanmin": _extreme_of_numbers("min amin", math.inf),
    "nanmedian": _nanmedian,
    "quantile": _quantiles(np.quantile, 1, False),
    "percentile": _quantiles(np.percentile, 100, False),
    "nanquantile": _quantiles(np.nanquantile, 1, True),
    "nanpercentile": _quantiles(np.nanpercentile, 100, True),
    "cov": _cov,
    "corrcoef": _corrcoef,
    "bincount": _bincount,
    "histogram_bin_edges": _bin_edges,
    "histogram": _histogram1d,
    "histogram2d": _histogram2d,
    "histogramdd": _histogramdd,
}
