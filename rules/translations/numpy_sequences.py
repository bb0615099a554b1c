"""Translations of NumPy's functions on sampled signals, and of its grids."""

import math
from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, Map, Option, is_complex, partials, primitive, untraced
from rules.translations import Translations
from rules.translations.numpy_like import as_dtype, is_whole, ravel
from rules.translations.numpy_results import (
    array,
    at_least,
    derivative_of,
    floats,
    is_traced,
    require_numpy,
)


@primitive
def _convolution(a: Array, v: Array, mode: Option) -> Array:
    """NumPy's, in the mode "full" or "valid". Its adjoints are convolutions too."""
    return np.convolve(a, v, mode)


def _backwards(a: Array) -> Array:
    return base.conj(a[::-1]) if is_complex(untraced(a)) else a[::-1]


def _in_one_factor(x: Array, other: Array, mode: str) -> Map:
    back = "full" if mode == "valid" and len(x) > len(other) else "valid"
    return Map(
        lambda t: _convolution(t, other, mode), lambda t: _convolution(t, _backwards(other), back)
    )


partials(
    _convolution,
    lambda y, a, v, mode: _in_one_factor(a, v, mode),
    lambda y, a, v, mode: _in_one_factor(v, a, mode),
    None,
)


def convolve(a: Any, v: Any, mode: Option = "full") -> Array:
    require_numpy("np.convolve", (a, v))
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"convolve: the mode must be 'full', 'same' or 'valid', not {mode!r}")
    a, v = at_least(1, a), at_least(1, v)
    if mode != "same":
        return _convolution(a, v, mode)
    first = (min(len(a), len(v)) - 1) // 2
    return _convolution(a, v, "full")[first : first + max(len(a), len(v))]


def _correlate(a: Any, v: Any, mode: Option = "valid") -> Array:
    a, v = array(a), array(v)
    if (a.ndim, v.ndim) != (1, 1):
        raise ValueError(f"correlate: expected two vectors, not shapes {a.shape} and {v.shape}")
    if len(a) < len(v):  # NumPy swaps them, which decides where "same" is centred.
        return _backwards(convolve(v, _backwards(a), mode))
    return convolve(a, _backwards(v), mode)


def _slopes(f: Array, spacing: Any, axis: int, edge_order: int) -> Array:
    """At each point, the slope of the parabola through it and its two nearest neighbours.

    With an `edge_order` of 1, the ends have the slope of a line instead.
    """
    f, spacing = base.moveaxis(f, axis, -1), floats(spacing)
    h = base.diff(spacing) if spacing.ndim else base.broadcast_to(spacing, (f.shape[-1] - 1,))
    chords = base.diff(f) / h
    first, last, spans = chords[..., :1], chords[..., -1:], h[:-1] + h[1:]
    inner = chords[..., :-1] * (h[1:] / spans) + chords[..., 1:] * (h[:-1] / spans)
    if edge_order != 1:
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return base.moveaxis(base.concat([first, inner, last], axis=-1), -1, axis)


@derivative_of(np.gradient)
def _gradient(y: Any, f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = floats(f)
    axes = range(f.ndim) if axis is None else np.atleast_1d(axis).tolist()
    spacings = varargs if len(varargs) == len(axes) else (varargs or (1.0,)) * len(axes)
    found = [_slopes(f, h, i, edge_order) for h, i in zip(spacings, axes)]
    return found[0] if len(found) == 1 else found


@derivative_of(np.ediff1d)
def _ediff1d(y: Array, ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    parts = [to_begin, base.diff(ravel(floats(ary))), to_end]
    return base.concat([ravel(floats(part)) for part in parts if part is not None])


@derivative_of(np.unwrap)
def _unwrap(
    y: Array, p: Any, discont: Option = None, axis: Option = -1, *, period: Any = 2 * math.pi
) -> Array:
    """Each entry gains a whole number of periods."""
    p = floats(p)
    return p + np.rint((y - untraced(p)) / untraced(period)) * period if is_traced(period) else p


def _between(start: Array, stop: Array, num: int, endpoint: bool, ndim: int) -> Array:
    t = np.linspace(0, 1, num, endpoint).reshape(num, *[1] * (ndim - 1))
    return start * (1 - t) + stop * t


@derivative_of(np.arange)
def _arange(
    y: Array, start: Any, /, stop: Any = None, step: Any = None, dtype: Option = None
) -> Array:
    """The number of points changes only by jumps."""
    if is_whole(y):
        return None
    return (0 if stop is None else start) + np.arange(len(y)) * (1 if step is None else step)


@derivative_of(np.linspace)
def _linspace(
    y: Any,
    start: Any,
    stop: Any,
    num: Option = 50,
    endpoint: Option = True,
    retstep: Option = False,
    dtype: Option = None,
    axis: Option = 0,
    *,
    device: Option = None,
) -> Any:
    start, stop, grid = floats(start), floats(stop), y[0] if retstep else y
    points = base.moveaxis(_between(start, stop, num, endpoint, grid.ndim), 0, axis)
    points, steps = None if is_whole(grid) else points, num - bool(endpoint)
    return (points, (stop - start) / steps if steps > 0 else None) if retstep else points


@derivative_of(np.logspace)
def _logspace(
    y: Array,
    start: Any,
    stop: Any,
    num: Option = 50,
    endpoint: Option = True,
    base: Any = 10.0,
    dtype: Option = None,
    axis: Option = 0,
) -> Array:
    powers = floats(base) ** _between(floats(start), floats(stop), num, endpoint, y.ndim)
    return as_dtype(np.moveaxis(powers, 0, axis), dtype)


@derivative_of(np.geomspace)
def _geomspace(
    y: Array,
    start: Any,
    stop: Any,
    num: Option = 50,
    endpoint: Option = True,
    dtype: Option = None,
    axis: Option = 0,
) -> Array:
    sign = np.sign(untraced(floats(start))).astype(np.result_type(y, untraced(array(start)), float))
    first, last = (base.log(array(x) / sign) for x in (start, stop))
    logs = _between(first, last, num, endpoint, y.ndim)
    return as_dtype(base.moveaxis(sign * base.exp(logs), 0, axis), dtype)


FUNCTIONS: Translations = {
    "convolve": convolve,
    "correlate": _correlate,
    "gradient": _gradient,
    "ediff1d": _ediff1d,
    "unwrap": _unwrap,
    "arange": _arange,
    "linspace": _linspace,
    "logspace": _logspace,
    "geomspace": _geomspace,
}
