"""Translations of NumPy's shorthands, which ordinary programs call and the array API lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rules import base, linalg
from rules.authoring import Array, Axes, Numeric, Option, untraced
from rules.translations import Translation, Translations, uncovered
from rules.translations.numpy_like import inexact, ravel


def _shape(a: Any) -> tuple[int, ...]:
    return np.shape(untraced(a))


def _array(a: Any) -> Array:
    """A list may hold values that have derivatives."""
    return base.stack([*map(_array, a)]) if isinstance(a, (list, tuple)) and a else _as_is(a)


def _as_is(a: Any) -> Array:
    return np.asarray(a) if untraced(a) is a else a


def _at_least(ndim: int) -> Translation:
    def translation(a: Numeric, /) -> Array:
        shape = _shape(a := _array(a))
        return a if len(shape) >= ndim else base.reshape(a, (1,) * (ndim - len(shape)) + shape)

    return translation


def _hstack(tup: Sequence[Any]) -> Array:
    parts = [*map(_at_least(1), tup)]
    return base.concat(parts, axis=int(parts[0].ndim > 1))


def _vstack(tup: Sequence[Any]) -> Array:
    return base.concat([*map(_at_least(2), tup)], axis=0)


def _column_stack(tup: Sequence[Any]) -> Array:
    parts = [base.reshape(a, (-1, 1)) if a.ndim < 2 else a for a in map(_array, tup)]
    return base.concat(parts, axis=1)


def _append(arr: Any, values: Any, axis: Option = None) -> Array:
    parts = [_array(arr), _array(values)]
    return base.concat([*map(ravel, parts)] if axis is None else parts, axis=axis or 0)


def _splitting(f: Any) -> Translation:
    def translation(ary: Array, indices_or_sections: Option, axis: Option = 0) -> list[Array]:
        places = f(np.arange(ary.shape[axis]), indices_or_sections)
        before = (slice(None),) * (axis % ary.ndim)
        return [ary[*before, slice(p[0], p[-1] + 1) if len(p) else slice(0)] for p in places]

    return translation


def _broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(_shape, args))
    return tuple(base.broadcast_to(_array(a), shape) for a in args)


def _meshgrid(*xi: Any, indexing: str = "xy") -> tuple[Array, ...]:
    axes = np.meshgrid(*[np.arange(int(np.prod(_shape(x)))) for x in xi], indexing=indexing)  # type: ignore[call-overload]
    return tuple(base.take(ravel(_array(x)), places) for x, places in zip(xi, axes))


def _linspace(start: Numeric, stop: Numeric, num: Option = 50, endpoint: Option = True) -> Array:
    dtype = np.result_type(untraced(start), untraced(stop), 1.0)
    axes = len(np.broadcast_shapes(_shape(start), _shape(stop)))
    t = np.linspace(0, 1, num, endpoint, dtype=np.finfo(dtype).dtype).reshape(num, *[1] * axes)
    return start * (1 - t) + stop * t


def _average(a: Any, axis: Axes = None, weights: Any = None, *, keepdims: bool = False) -> Array:
    a = inexact(_array(a))
    if weights is None:
        return base.mean(a, axis=axis, keepdims=keepdims)
    if (weights := _array(weights)).shape != a.shape:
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
    y = base.moveaxis(_array(y), axis, -1)
    if x is not None:
        x = _array(x)
        dx = base.diff(x if x.ndim == 1 else base.moveaxis(x, axis, -1))
    return base.sum(dx * (y[..., 1:] + y[..., :-1]) / 2, axis=-1)


def _convolve(a: Any, v: Any, mode: Option = "full") -> Array:
    a, v = sorted([_at_least(1)(a), _at_least(1)(v)], key=len, reverse=True)
    n, k = len(a), len(v)
    first, count = {"full": (0, n + k - 1), "same": ((k - 1) // 2, n), "valid": (k - 1, n - k + 1)}[
        mode
    ]
    windows = np.arange(first, first + count)[:, None] + np.arange(k - 1, -1, -1)
    # A zero of the padding must not meet an infinity in v.
    inside = (windows >= k - 1) & (windows < n + k - 1)
    return linalg.einsum(
        "ij,ij->i", base.take(base.pad(a, k - 1), windows), base.where(inside, v, False)
    )


def _interp(x: Numeric, xp: Any, fp: Any) -> Array:
    xp, fp = _array(xp), _array(fp)
    if len(xp) < 2:
        uncovered("np.interp", points=len(xp))
    i = np.clip(np.searchsorted(untraced(xp), untraced(x), "right") - 1, 0, len(xp) - 2)
    t = (x - base.astype(xp, np.float64)[i]) / (xp[i + 1] - xp[i])
    t = base.where(untraced(t) < 0, 0, base.where(untraced(t) > 1, 1, t))
    return fp[i] * (1 - t) + fp[i + 1] * t


def _outer(f: Translation) -> Translation:
    return lambda A, B, /: f(base.reshape(_array(A), _shape(A) + (1,) * len(_shape(B))), _array(B))


FUNCTIONS: Translations = {
    "atleast_1d": _at_least(1),
    "atleast_2d": _at_least(2),
    "hstack": _hstack,
    "vstack": _vstack,
    "column_stack": _column_stack,
    "append": _append,
    "split": _splitting(np.split),
    "array_split": _splitting(np.array_split),
    "broadcast_arrays": _broadcast_arrays,
    "meshgrid": _meshgrid,
    "linspace": _linspace,
    "copy": lambda a: base.astype(_array(a), np.result_type(untraced(a))),
    "fliplr": lambda m: base.flip(m, axis=1),
    "flipud": lambda m: base.flip(m, axis=0),
    "average": _average,
    "ptp": _ptp,
    "trapezoid": _trapezoid,
    "convolve": _convolve,
    "interp": _interp,
}
OUTER = {name: _outer(getattr(base, name)) for name in ("add", "subtract", "multiply")}
"""For `np.subtract.outer` and its kin."""
