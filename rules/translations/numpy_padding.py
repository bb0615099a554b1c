"""The translation of `np.pad`, whose modes and options go beyond those of our `pad`."""

from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, Option
from rules.translations import uncovered
from rules.translations.numpy_like import is_whole
from rules.translations.numpy_results import derivative_of, floats, is_traced

_STATISTICS = {"maximum": base.max, "minimum": base.min, "mean": base.mean, "median": base.median}


def _pairs(given: Any, ndim: int) -> Array:
    """A value for each side of each axis."""
    return base.broadcast_to(floats(given), (ndim, 2))


def _oddly_reflected(a: Array, places: Array, mode: str) -> Array:
    """The entries at places beyond the last axis. Each two reflections add one step to them."""
    n = a.shape[-1]
    turns = places // max(n - (mode == "reflect"), 1)
    sources = np.pad(np.arange(n), reach := abs(places).max(initial=0), mode)[places + reach]  # type: ignore[call-overload]
    first, last, is_odd = a[..., :1], a[..., -1:], turns % 2
    return (1 - 2 * is_odd) * a[..., sources] + is_odd * (first + last) + turns * (last - first)


def _margin(a: Array, side: int, width: int, mode: str, value: Any) -> Array:
    """What is put before the last axis for a `side` of 0, and after it for 1."""
    n, shape = a.shape[-1], (*a.shape[:-1], width)
    if mode in _STATISTICS:
        count = min(n, round(value))
        value = _STATISTICS[mode](a[..., n - count :] if side else a[..., :count], axis=-1)[
            ..., None
        ]
    elif mode == "linear_ramp":
        t = np.linspace(0, 1, width, endpoint=False)[:: -1 if side else 1]
        value = value * (1 - t) + (a[..., -1:] if side else a[..., :1]) * t
    elif mode != "constant":
        value = _oddly_reflected(a, np.arange(width) + (n if side else -width), mode)
    return base.broadcast_to(value, shape)


@derivative_of(np.pad)
def _axis_by_axis(y: Array, array: Any, widths: Any, mode: Any, **options: Any) -> Array:
    if is_whole(y) or not y.size:
        return None
    a = floats(array)
    given = [x for name, x in options.items() if name != "reflect_type" and x is not None]
    values = _pairs(given[0] if given else max(y.shape) * (mode in _STATISTICS), a.ndim)
    for axis, pair in enumerate(np.broadcast_to(widths, (a.ndim, 2)).tolist()):
        a = base.moveaxis(a, axis, -1)
        before, after = (_margin(a, i, pair[i], mode, values[axis, i]) for i in (0, 1))
        a = base.moveaxis(base.concat([before, a, after], axis=-1), -1, axis)
    return a


def pad(array: Array, pad_width: Option, mode: Option = "constant", **options: Any) -> Array:
    if isinstance(pad_width, dict):
        by_axis, pad_width = pad_width, np.zeros((array.ndim, 2), int)
        for axis, pair in by_axis.items():
            pad_width[axis] = pair
    if callable(mode) or mode == "empty":
        uncovered("np.pad", mode=mode)
    if mode in ("reflect", "symmetric") and options.get("reflect_type") == "even":
        del options["reflect_type"]
    if (
        mode in (*_STATISTICS, "linear_ramp")
        or is_traced(options)
        or options.keys() - {"constant_values"}
    ):
        return _axis_by_axis(array, pad_width, mode, **options)
    return base.pad(array, pad_width, mode, **options)
