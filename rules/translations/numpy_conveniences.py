"""Translations of NumPy's shorthands, which ordinary programs call and the array API lacks."""

from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, Axes, Numeric, Option, axes_of, untraced
from rules.translations import Translations
from rules.translations.numpy_like import ravel
from rules.translations.numpy_results import array, derivative_of, floats


def _shape(a: Any) -> tuple[int, ...]:
    return np.shape(untraced(a))


def _broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(_shape, args))
    return tuple(base.broadcast_to(array(a), shape) for a in args)


def _meshgrid(*xi: Any, sparse: bool = False, indexing: Any = "xy") -> tuple[Array, ...]:
    lines = [ravel(array(x)) for x in xi]
    axes = np.meshgrid(*[np.arange(len(x)) for x in lines], sparse=sparse, indexing=indexing)
    return tuple(map(base.take, lines, axes))


@derivative_of(np.average)
def _average(
    y: Any,
    a: Any,
    axis: Option = None,
    weights: Any = None,
    returned: Option = False,
    *,
    keepdims: Option = False,
) -> Any:
    a, y = floats(a), y[0] if returned else y
    axes = range(a.ndim) if axis is None else np.ravel(axis).tolist()
    over = axes_of("average", tuple(axes), a.ndim)
    if weights is None:
        found: tuple[Array, ...] = (base.mean(a, axis=over),)
    else:
        if (w := base.astype(array(weights), y.dtype)).shape != a.shape:  # It has just `axes`.
            w = base.reshape(w, w.shape + (1,) * (a.ndim - w.ndim))
            w = base.broadcast_to(base.moveaxis(w, tuple(range(len(axes))), tuple(axes)), a.shape)
        total = base.sum(w, axis=over)
        found = base.sum(a * w, axis=over) / total, total
    return found if returned else found[0]


def _ptp(a: Array, axis: Axes = None, out: None = None, keepdims: bool = False) -> Array:
    return base.max(a, axis=axis, keepdims=keepdims) - base.min(a, axis=axis, keepdims=keepdims)


def _trapezoid(y: Any, x: Any = None, dx: Numeric = 1.0, axis: Option = -1) -> Array:
    y = array(y)
    before = (slice(None),) * (y.ndim + axes_of("trapezoid", axis, y.ndim)[0])
    if x is not None and (x := array(x)).ndim == 1:
        dx = base.reshape(base.diff(x), (-1, *[1] * (y.ndim - 1 - len(before))))
    elif x is not None:
        dx = base.diff(x, axis=axis)
    return base.sum(dx * (y[*before, 1:] + y[*before, :-1]) / 2, axis=axis)


def _one_period(x: Array, xp: Array, fp: Array, period: Array) -> tuple[Array, Array, Array]:
    """The points within one period, and the samples in order, with one more at each end."""
    xp = base.remainder(xp, period)
    order = np.argsort(untraced(xp))
    order, turns = np.r_[order[-1], order, order[0]], np.r_[-1, np.zeros(len(order)), 1]
    return base.remainder(x, period), xp[order] + turns * period, fp[order]


@derivative_of(np.interp)
def _interp(
    y: Array, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    """At a sample the slope is that of the piece on its right, or at the last one on its left."""
    if not np.size(y):
        return None
    x, xp = base.astype(array(x), np.float64), base.astype(array(xp), np.float64)
    fp = base.astype(array(fp), y.dtype)
    if period is not None:
        (x, xp, fp), left, right = _one_period(x, xp, fp, base.abs(floats(period))), None, None
    at, knots = untraced((x, xp))
    if not np.all(knots[1:] >= knots[:-1]):
        raise ValueError("interp: xp must be increasing")
    i = np.clip(np.searchsorted(knots, at, "right") - 1, 0, max(len(knots) - 2, 0))
    j, below, above = np.minimum(i + 1, len(knots) - 1), at < knots[0], at > knots[-1]
    # Outside, and on a piece that has no width or no end, the value is that of one sample.
    is_flat = below | above | (knots[i] == knots[j]) | np.isinf(knots[i]) | np.isinf(knots[j])
    low, high = base.where(is_flat, 0, xp[i]), base.where(is_flat, 1, xp[j])
    is_second = (at >= knots[j]) | np.isinf(knots[i])
    t = (base.where(is_flat, is_second, x) - low) / (high - low)
    found = fp[i] * (1 - t) + fp[j] * t
    for outside, value in (below, left), (above, right):
        found = found if value is None else base.where(outside, array(value), found)
    return found


def _copy(a: Any, order: Any = "K", subok: bool = False) -> Array:
    """The order is that in memory, which changes no value."""
    return base.astype(array(a), np.result_type(untraced(a)))


FUNCTIONS: Translations = {
    "broadcast_arrays": _broadcast_arrays,
    "meshgrid": _meshgrid,
    "copy": _copy,
    "average": _average,
    "ptp": _ptp,
    "trapezoid": _trapezoid,
    "interp": _interp,
}
