"""Translations of NumPy's functions that move, copy and choose entries."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules import base, linalg
from rules.authoring import Array, Option, untraced
from rules.translations import Translation, Translations, uncovered
from rules.translations.numpy_like import as_dtype, ravel
from rules.translations.numpy_results import array, at_least, derivative_of, rearranged


def _for_each(f: Translation) -> Translation:
    return lambda *arys: f(arys[0]) if len(arys) == 1 else tuple(map(f, arys))


def _in_three_axes(a: Any) -> Array:
    a = at_least(2, a)
    return a if a.ndim > 2 else base.expand_dims(a, axis=-1)


def joined(f: Translation, parts: Sequence[Array], axis: Any, dtype: Any, casting: Any) -> Array:
    """`concat` or `stack`, whichever f is, with NumPy's options for the dtype."""
    if dtype is not None or casting != "same_kind":  # NumPy raises if it would not cast these.
        np.concatenate([np.empty(0, array(a).dtype) for a in parts], dtype=dtype, casting=casting)
        parts = [as_dtype(a, dtype) for a in parts]
    return f(parts, axis)


def _hstack(tup: Sequence[Any], *, dtype: Any = None, casting: str = "same_kind") -> Array:
    parts = [at_least(1, a) for a in tup]
    return joined(base.concat, parts, int(parts[0].ndim > 1), dtype, casting)


def _vstack(tup: Sequence[Any], *, dtype: Any = None, casting: str = "same_kind") -> Array:
    return joined(base.concat, [at_least(2, a) for a in tup], 0, dtype, casting)


def _column_stack(tup: Sequence[Any]) -> Array:
    parts = [base.reshape(a, (-1, 1)) if a.ndim < 2 else a for a in map(array, tup)]
    return base.concat(parts, axis=1)


def _append(arr: Any, values: Any, axis: Option = None) -> Array:
    parts = [array(arr), array(values)]
    return base.concat([*map(ravel, parts)] if axis is None else parts, axis=axis or 0)


def _splitting(f: Any) -> Translation:
    def translation(ary: Array, indices_or_sections: Option, axis: Option = 0) -> list[Array]:
        places = f(np.arange(ary.shape[axis]), indices_or_sections)
        before = (slice(None),) * (axis % ary.ndim)
        return [ary[*before, slice(p[0], p[-1] + 1) if len(p) else slice(0)] for p in places]

    return translation


_split = _splitting(np.split)


def _splitting_along(name: str, axis: int, fewest_axes: int) -> Translation:
    def translation(ary: Array, indices_or_sections: Option) -> list[Array]:
        if ary.ndim < fewest_axes:
            raise ValueError(f"{name}: expected {fewest_axes} or more axes, not shape {ary.shape}")
        return _split(ary, indices_or_sections, min(axis, ary.ndim - 1))

    return translation


def _rot90(m: Any, k: Option = 1, axes: Option = (0, 1)) -> Array:
    return rearranged(lambda i: np.rot90(i, k, axes), m)


def _rollaxis(a: Array, axis: Option, start: Option = 0) -> Array:
    labels = np.broadcast_to(0, range(a.ndim))  # Each axis has its number for its length.
    return base.permute_dims(a, np.rollaxis(labels, axis, start).shape)


def _resize(a: Any, new_shape: Option) -> Array:
    if not array(a).size:
        return np.resize(untraced(a), new_shape)
    return rearranged(lambda i: np.resize(i, new_shape), a)


def _delete(arr: Any, obj: Option, axis: Option = None) -> Array:
    return rearranged(lambda i: np.delete(i, obj, axis), arr)


def _insert(arr: Any, obj: Option, values: Any, axis: Option = None) -> Array:
    values = base.astype(array(values), array(arr).dtype)
    return rearranged(lambda i, j: np.insert(i, obj, j, axis), arr, values)


def _compress(condition: Option, a: Any, axis: Option = None, out: None = None) -> Array:
    return rearranged(lambda i: np.compress(untraced(condition), i, axis), a)


def _extract(condition: Option, arr: Any) -> Array:
    return rearranged(lambda i: np.extract(untraced(condition), i), arr)


def _trim_zeros(filt: Array, trim: Option = "fb", axis: Option = None) -> Array:
    options = {} if axis is None else {"axis": axis}
    numbers = np.arange(1, filt.size + 1).reshape(filt.shape) * (untraced(filt) != 0)
    kept = np.trim_zeros(numbers, trim, **options)
    first = np.zeros(filt.ndim, int)
    if filt.ndim and kept.any():  # One entry that is kept shows by how much all have moved.
        first += np.unravel_index(kept.max() - 1, filt.shape)
        first -= np.unravel_index(kept.argmax(), kept.shape)
    return filt[*map(slice, first.tolist(), (first + kept.shape).tolist())]


def _sliding_window_view(
    x: Any, window_shape: Option, axis: Option = None, *, writeable: bool = False
) -> Array:
    if writeable:
        uncovered("sliding_window_view", writeable=writeable)
    return rearranged(lambda i: np.lib.stride_tricks.sliding_window_view(i, window_shape, axis), x)


@derivative_of(np.choose)
def _choose(y: Array, a: Option, choices: Any, out: None = None, mode: Option = "raise") -> Array:
    return rearranged(lambda *numbers: np.choose(a, numbers, mode=mode), *choices)


@derivative_of(np.select)
def _select(y: Array, condlist: Option, choicelist: Any, default: Any = 0) -> Array:
    chosen = array(default)
    for condition, choice in reversed([*zip(condlist, choicelist)]):
        chosen = base.where(np.asarray(condition), array(choice), chosen)
    return chosen


def _piecewise(x: Any, condlist: Option, funclist: Any, *args: Any, **kw: Any) -> Array:
    """Each function sees only its own entries, so it need not be defined at the others."""
    x = array(x)
    pieces = [np.zeros(1, x.dtype)]

    def numbering(f: Any) -> Translation:
        def numbers(i: Array) -> Array:
            piece = f(base.take(x, i), *args, **kw) if callable(f) else f
            start = sum(map(len, pieces))
            pieces.append(base.broadcast_to(base.astype(array(piece), x.dtype), i.shape))
            return start + np.arange(len(i))

        return numbers

    entries = np.arange(x.size).reshape(x.shape)
    sources = np.piecewise(entries, untraced(condlist), [*map(numbering, funclist)])
    return base.take(base.concat(pieces), sources)


def _apply_along_axis(
    func1d: Callable[..., Any], axis: Option, arr: Any, *args: Any, **kwargs: Any
) -> Array:
    """As in NumPy, the first result decides the dtype."""
    lines = np.moveaxis(array(arr), axis, -1)
    axis, batch = operator.index(axis) % lines.ndim, lines.shape[:-1]
    if 0 in batch:
        raise ValueError(f"apply_along_axis: there is no line to apply it to, in {batch} of them")
    rows = np.reshape(lines, (int(np.prod(batch)), lines.shape[-1]))
    results = [array(func1d(row, *args, **kwargs)) for row in rows]
    dtype, shape = results[0].dtype, results[0].shape
    y = np.stack([a if a.dtype == dtype else a.astype(dtype) for a in results])
    own = range(len(batch), len(batch) + len(shape))
    y = np.reshape(y, batch + shape)
    return np.moveaxis(y, tuple(own), tuple(range(axis, axis + len(shape))))


def _apply_over_axes(func: Callable[..., Any], a: Array, axes: Option) -> Array:
    for axis in np.atleast_1d(axes).tolist():
        axis += a.ndim * (axis < 0)
        y = array(func(a, axis))
        if y.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError(f"apply_over_axes: the function made shape {y.shape} from {a.shape}")
        a = y if y.ndim == a.ndim else base.expand_dims(y, axis=axis)
    return a


FUNCTIONS: Translations = {
    "atleast_1d": _for_each(lambda a: at_least(1, a)),
    "atleast_2d": _for_each(lambda a: at_least(2, a)),
    "atleast_3d": _for_each(_in_three_axes),
    "hstack": _hstack,
    "vstack": _vstack,
    "dstack": lambda tup: base.concat([*map(_in_three_axes, tup)], axis=2),
    "column_stack": _column_stack,
    "append": _append,
    "split": _split,
    "array_split": _splitting(np.array_split),
    "vsplit": _splitting_along("vsplit", 0, 2),
    "hsplit": _splitting_along("hsplit", 1, 1),
    "dsplit": _splitting_along("dsplit", 2, 3),
    "fliplr": lambda m: base.flip(m, axis=1),
    "flipud": lambda m: base.flip(m, axis=0),
    "rot90": _rot90,
    "rollaxis": _rollaxis,
    "resize": _resize,
    "delete": _delete,
    "insert": _insert,
    "compress": _compress,
    "extract": _extract,
    "trim_zeros": _trim_zeros,
    "diagflat": lambda v, k=0: linalg.diag(ravel(array(v)), k),
    "choose": _choose,
    "select": _select,
    "piecewise": _piecewise,
    "apply_along_axis": _apply_along_axis,
    "apply_over_axes": _apply_over_axes,
}
STRIDE_TRICKS: Translations = {"sliding_window_view": _sliding_window_view}
