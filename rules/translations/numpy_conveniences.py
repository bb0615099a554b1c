"""Translations of NumPy's shorthands, which ordinary programs call and the array API lacks."""

from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, Axes, Numeric, Option, untraced
from rules.translations import Translation, Translations, uncovered
from rules.translations.numpy_like import inexact, ravel
from rules.translations.numpy_results import array


def _shape(a: Any) -> tuple[int, ...]:
    return np.shape(untraced(a))


def _broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(_shape, args))
    return tuple(base.broadcast_to(array(a), shape) for a in args)


def _meshgrid(*xi: Any, indexing: str = "xy") -> tuple[Array, ...]:
    axes = np.meshgrid(*[np.arange(int(np.prod(_shape(x)))) for x in xi], indexing=indexing)  # type: ignore[call-overload]
    return tuple(base.take(ravel(array(x)), places) for x, places in zip(xi, axes))


def _linspace(start: Numeric, stop: Numeric, num: Option = 50, endpoint: Option = True) -> Array:
    dtype = np.result_type(untraced(start), untraced(stop), 1.0)
    axes = len(np.broadcast_shapes(_shape(start), _shape(stop)))
    t = np.linspace(0, 1, num, endpoint, dtype=np.finfo(dtype).dtype).reshape(num, *[1] * axes)
    return start * (1 - t) + stop * t


def _average(a: Any, axis: Axes = None, weights: Any = None, *, keepdims: bool = False) -> Array:
    a = inexact(array(a))
    if weights is None:
        return base.mean(a, axis=axis, keepdims=keepdims)
    if (weights := array(weights)).shape != a.shape:
        if not isinstance(axis, int) or weights.shape != (a.shape[axis],):
            uncovered("np.average", axis=axis, weights=weights.shape)
        weights = base.reshape(weights, (-1, *[1] * (a.ndim - 1 - axis % a.ndim)))
    options: Any = {"axis": axis, "keepdims": keepdims}
    return base.sum(a * weights, **options) / base.sum(
        base.broadcast_to(weights, a.shape), **options
    )


def _ptp(a: Array, axis: Axes = None, out: None = None, keepdims: bool = False) -> Array:
    return base.max(a, axis=axis, keepdims=keepdims) - base.min(a, axis=axis, keepdims=keepdims)


def _trapezoid(y: Any, x: Any = None, dx: Numeric = 1.0, axis: Option = -1) -> Array:
    y = base.moveaxis(array(y), axis, -1)
    if x is not None:
        x = array(x)
        dx = base.diff(x if x.ndim == 1 else base.moveaxis(x, axis, -1))
    return base.sum(dx * (y[..., 1:] + y[..., :-1]) / 2, axis=-1)


def _interp(x: Numeric, xp: Any, fp: Any) -> Array:
    xp, fp = array(xp), array(fp)
    if len(xp) < 2:
        uncovered("np.interp", points=len(xp))
    i = np.clip(np.searchsorted(untraced(xp), untraced(x), "right") - 1, 0, len(xp) - 2)
    t = (x - base.astype(xp, np.float64)[i]) / (xp[i + 1] - xp[i])
    t = base.where(untraced(t) < 0, 0, base.where(untraced(t) > 1, 1, t))
    return fp[i] * (1 - t) + fp[i + 1] * t


def _outer(f: Translation) -> Translation:
    return lambda A, B, /: f(base.reshape(array(A), _shape(A) + (1,) * len(_shape(B))), array(B))


FUNCTIONS: Translations = {
    "broadcast_arrays": _broadcast_arrays,
    "meshgrid": _meshgrid,
    "linspace": _linspace,
    "copy": lambda a: base.astype(array(a), np.result_type(untraced(a))),
    "average": _average,
    "ptp": _ptp,
    "trapezoid": _trapezoid,
    "interp": _interp,
}
OUTER = {name: _outer(getattr(base, name)) for name in ("add", "subtract", "multiply")}
"""For `np.subtract.outer` and its kin."""
