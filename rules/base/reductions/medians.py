"""The median: the mean of the lower and the upper middle entry, each with half the derivative."""

import math
from typing import Any

from rules._internal import as_rows, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Numeric,
    Option,
    Reduction,
    Reverse,
    as_array,
    cast,
    detach,
    frule,
    namespace,
    narrowed,
    primitive,
    rrule,
    widened,
)
from rules.base.reductions.extremes import averaged, ordered, shared


def _middle_pair(x: Numeric, over: Reduction) -> dict[str, Any]:
    """The lower and upper middle entries, and the axes, as keyword arguments for `_midpoint`."""
    rows = as_rows(widened(as_array(detach(ordered("median", x)))), over.axes)
    xp = namespace(rows)
    if over.count:
        unknown = xp.any(xp.isnan(rows), axis=-1, keepdims=True)
        pair = [xp.where(unknown, math.nan, v) for v in routines.middle_pair(rows)]
    else:
        pair = [xp.sum(rows, axis=-1) * math.nan] * 2
    low, high = (xp.reshape(value, over.kept) for value in pair)
    return {"low": low, "high": high, "axes": over.axes}


@primitive
def median(x: Numeric, axis: Option = None, *, keepdims: bool = False) -> Numeric:
    """The middle entry over the given axes, or the mean of the middle pair.

    The gradient is 1 at the middle entry, or 1/2 at each of the pair, and is shared with the
    entries equal to it. NaN, or an empty axis, gives NaN.
    """
    over = Reduction("median", x, axis, keepdims)
    return over.drop(_midpoint(as_array(x), **_middle_pair(x, over)))


@rrule.register(median)
def _(x: Numeric, axis: Any, *, keepdims: bool = False) -> Reverse:
    over = Reduction("median", x, axis, keepdims)
    y, pull = _midpoint_rrule(as_array(x), **_middle_pair(x, over))
    return over.drop(y), lambda y_bar: (*pull(over.keep(y_bar)), NoTangent())


@frule.register(median)
def _(dots: Dots, x: Numeric, axis: Any, *, keepdims: bool = False) -> Forward:
    over = Reduction("median", x, axis, keepdims)
    y, y_dot = _midpoint_frule(dots, as_array(x), **_middle_pair(x, over))
    return over.drop(y), over.drop(y_dot)


@primitive
def _midpoint(x: Array, *, low: Known, high: Known, axes: tuple[int, ...]) -> Array:
    """The median, given the middle pair, so that one selection serves value and derivative."""
    xp, total = namespace(low), low + high
    return narrowed(xp.where(xp.isinf(total), low / 2 + high / 2, total / 2), x)


@rrule.register(_midpoint)
def _midpoint_rrule(x: Array, *, low: Any, high: Any, axes: tuple[int, ...]) -> Reverse:
    def pullback(y_bar: Array) -> tuple:
        w, z = widened(y_bar) / 2, cast(x, low.dtype)
        return NoTangent(), shared(w, z, low, axes) + shared(w, z, high, axes)

    return _midpoint(x, low=low, high=high, axes=axes), pullback


@frule.register(_midpoint)
def _midpoint_frule(dots: Dots, x: Array, *, low: Any, high: Any, axes: tuple[int, ...]) -> Forward:
    v, z = widened(dots[1]) / 2, cast(x, low.dtype)
    y_dot = averaged(v, z, low, axes) + averaged(v, z, high, axes)
    return _midpoint(x, low=low, high=high, axes=axes), y_dot
