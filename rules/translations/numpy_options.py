"""Translations for NumPy alone, of functions that `jax.numpy` has with other options."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rules import base, linalg
from rules.authoring import Array, Numeric, Option, untraced
from rules.base.elementwise.rounding import round_to_decimals
from rules.translations import Translations, matrices, uncovered
from rules.translations.numpy_arrangements import joined
from rules.translations.numpy_like import along, as_dtype, is_whole, ravel
from rules.translations.numpy_results import array


def _clip(
    a: Numeric, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("np.clip: give a_min and a_max, or min and max, not both")
    return base.clip(a, min if a_min is None else a_min, max if a_max is None else a_max)


def _full(shape: Any, fill_value: Numeric, dtype: Any = None) -> Array:
    return as_dtype(base.full(shape, fill_value), dtype)


def _reciprocal(x: Numeric, /) -> Array:
    """An integer is refused, since NumPy truncates its reciprocal."""
    return uncovered("np.reciprocal", dtype="integer") if is_whole(x) else base.reciprocal(x)


def _round(a: Numeric, decimals: Option = 0) -> Array:
    return round_to_decimals(a, decimals)


def _dot(a: Numeric, b: Numeric) -> Array:
    """For vectors and matrices it is `matmul`, which takes much less time to trace."""
    if all(type(x := untraced(z)) is np.ndarray and 0 < x.ndim < 3 for z in (a, b)):
        return linalg.matmul(a, b)
    return matrices.inner(a, b, -2)


def _reversed_axes(a: Array) -> Array:
    return base.permute_dims(a, tuple(reversed(range(a.ndim))))


def _reshape(a: Numeric, shape: Any, order: Any = "C") -> Array:
    """The orders "A" and "K" depend on a layout in memory, which need not be NumPy's here."""
    if order in ("C", None):
        return base.reshape(a, shape)
    if order != "F":
        uncovered("reshape", order=order)
    return _reversed_axes(base.reshape(_reversed_axes(array(a)), np.ravel(shape).tolist()[::-1]))


def _ravel(a: Numeric, order: Any = "C") -> Array:
    return ravel(a) if order == "C" or np.ndim(untraced(a)) < 2 else _reshape(a, -1, order)


def _parts(arrays: Any) -> Sequence[Array]:
    return arrays if isinstance(arrays, (list, tuple)) else base.unstack(arrays)


def _concatenate(
    arrays: Any, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Array:
    return joined(base.concat, _parts(arrays), axis, dtype, casting)


def _stack(
    arrays: Any, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Array:
    return joined(base.stack, _parts(arrays), axis, dtype, casting)


def _diff(
    a: Any, n: Option = 1, axis: Option = -1, prepend: Any = None, append: Any = None
) -> Array:
    if n and not (prepend is None and append is None):
        shape = [*(a := array(a)).shape]
        shape[axis] = 1
        parts = [array(x) for x in (prepend, a, append) if x is not None]
        a = base.concat([x if x.ndim else base.broadcast_to(x, shape) for x in parts], axis=axis)
    return base.diff(a, n=n, axis=axis)


def _take(
    a: Array, indices: Any, axis: int | None = None, out: None = None, mode: Any = "raise"
) -> Array:
    a, axis = along(a, axis)
    if mode != "raise":
        indices = np.take(np.arange(a.shape[axis]), indices, mode=mode)
    return base.take(a, indices, axis)


FUNCTIONS: Translations = {
    "round around": _round,
    "clip": _clip,
    "full": _full,
    "reciprocal": _reciprocal,
    "dot": _dot,
    "reshape": _reshape,
    "ravel": _ravel,
    "concatenate concat": _concatenate,
    "stack": _stack,
    "diff": _diff,
    "take": _take,
}
