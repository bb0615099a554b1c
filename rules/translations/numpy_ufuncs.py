"""Translations of the methods of NumPy's binary ufuncs, such as `np.maximum.accumulate`."""

import inspect
import math
from typing import Any

import numpy as np

from rules import base, linalg, special
from rules.authoring import Array, Axes, Option, untraced
from rules.translations import Translation, Translations, numpy_elementwise, numpy_statistics
from rules.translations.numpy_like import FUNCTIONS, is_whole
from rules.translations.numpy_results import array, derivative_of, floats

_FUNCTIONS = {**FUNCTIONS, **numpy_elementwise.FUNCTIONS, **numpy_statistics.FUNCTIONS}
_NOT_GIVEN = inspect.signature(np.sum).parameters["initial"].default
"""NumPy's default for `initial`. None would mean that even the identity is not to be used."""


def _log2_sum(a: Array, axis: Axes) -> Array:
    """The largest entry is taken out first, since scaling would round the differences."""
    top = np.max(untraced(a), axis, keepdims=True, initial=-math.inf)
    top = np.where(np.isfinite(top), top, 0)
    return np.squeeze(top, axis) + special.logsumexp((a - top) * math.log(2), axis) / math.log(2)


def _with_mask_and_start(name: str, reduce: Translation) -> Translation:
    def reduction(a: Array, axis: Axes, initial: Any = None, where: Any = None) -> Array:
        y = reduce(a if where is None else base.where(where, a, getattr(np, name).identity), axis)
        return y if initial is None else _FUNCTIONS[name](y, initial)

    return reduction


_REDUCTIONS: Translations = {
    "add": _FUNCTIONS["sum"],
    "multiply": _FUNCTIONS["prod"],
    "maximum": _FUNCTIONS["max amax"],
    "minimum": _FUNCTIONS["min amin"],
    "fmax": _FUNCTIONS["nanmax"],
    "fmin": _FUNCTIONS["nanmin"],
    "logaddexp": _with_mask_and_start("logaddexp", special.logsumexp),
    "logaddexp2": _with_mask_and_start("logaddexp2", _log2_sum),
    "hypot": _with_mask_and_start("hypot", lambda a, axis: linalg.norm(a, 2, axis=axis)),
}
"""The associative ufuncs, each with its reduction."""


def _scan(f: Translation, a: Array) -> Array:
    """The running f along the first axis, in O(n) work and O(log n) steps, by joining pairs."""
    if (n := len(a)) < 2:
        return a
    odd = _scan(f, f(a[:-1:2], a[1::2]))
    even = base.concat([a[:1], f(odd[: (n - 1) // 2], a[2::2])])
    return base.take(base.concat([even, odd]), np.arange(n) // 2 + np.arange(n) % 2 * len(even), 0)


def _reduce(name: str) -> Translation:
    @derivative_of(getattr(np, name).reduce)
    def translation(
        y: Array,
        array: Any,
        axis: Option = 0,
        dtype: Option = None,
        out: None = None,
        keepdims: Option = False,
        initial: Any = _NOT_GIVEN,
        where: Option = True,
    ) -> Array:
        if is_whole(y):
            return None
        a, where = base.astype(floats(array), y.dtype), None if where is True else np.asarray(where)
        initial = None if initial is _NOT_GIVEN else initial
        return _REDUCTIONS[name](a, axis if a.ndim else None, initial=initial, where=where)

    return translation


def _accumulate(name: str) -> Translation:
    running = {"add": base.cumulative_sum, "multiply": base.cumulative_prod}.get(name)

    @derivative_of(getattr(np, name).accumulate)
    def translation(
        y: Array, array: Any, axis: Option = 0, dtype: Option = None, out: None = None
    ) -> Array:
        if is_whole(y):
            return None
        a, axis = base.astype(floats(array), y.dtype), np.ravel(axis or 0).item()
        if running:
            return running(a, axis=axis)
        return base.moveaxis(_scan(_FUNCTIONS[name], base.moveaxis(a, axis, 0)), 0, axis)

    return translation


def _reduceat(name: str) -> Translation:
    @derivative_of(getattr(np, name).reduceat)
    def translation(
        y: Array,
        array: Any,
        indices: Option,
        axis: Option = 0,
        dtype: Option = None,
        out: None = None,
    ) -> Array:
        if is_whole(y) or not y.size:
            return None
        axis, starts = np.ravel(axis or 0).item(), np.asarray(indices, np.intp)
        a = base.moveaxis(base.astype(floats(array), y.dtype), axis, 0)
        # The slices of one length are reduced together. One that would be empty has one entry.
        sizes = np.maximum(np.diff(starts, append=len(a)), 1)
        blocks = [
            base.take(a, starts[sizes == n, None] + np.arange(n), 0) for n in np.unique(sizes)
        ]
        by_size = base.concat(
            [_REDUCTIONS[name](b, 1) if b.shape[1] > 1 else b[:, 0] for b in blocks]
        )
        found = base.take(by_size, np.argsort(np.argsort(sizes, stable=True)), 0)
        return base.moveaxis(found, 0, axis)

    return translation


def _outer(f: Translation, A: Any, B: Any, /) -> Array:
    A, B = array(A), array(B)
    return f(base.reshape(A, A.shape + (1,) * B.ndim), B)


def _methods(name: str) -> Translations:
    outer = {"outer": lambda A, B, /: _outer(_FUNCTIONS[name], A, B)}
    if name not in _REDUCTIONS:
        return outer
    return outer | {f.__name__[1:]: f(name) for f in (_reduce, _accumulate, _reduceat)}


_OTHERS = "subtract divide floor_divide remainder fmod pow float_power atan2 copysign"
METHODS = {name: _methods(name) for name in (*_REDUCTIONS, *_OTHERS.split())}
