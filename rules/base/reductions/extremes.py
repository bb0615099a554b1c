"""Reductions that pick an entry by its rank. The entries that tie share the derivative evenly."""

import math
from collections.abc import Callable
from typing import Any

from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    Known,
    NoTangent,
    Numeric,
    Option,
    Reduction,
    Reverse,
    as_array,
    as_rows,
    builtin,
    cast,
    detach,
    frule,
    is_complex,
    namespace,
    narrowed,
    routines,
    rrule,
    shrink,
    widened,
)


def ordered(name: str, x: Numeric) -> Array:
    if is_complex(x):
        raise TypeError(f"{name}: complex numbers have no order")
    return as_array(x)


def _ties(x: Array, value: Array, axes: tuple[int, ...], dtype: Any) -> tuple[Array, Array]:
    """Where `x` has the value, and in how many places. A NaN is everywhere, with a count of NaN."""
    xp = namespace(x)
    unknown = xp.isnan(value)
    mask = (x == value) | unknown
    count = xp.sum(mask, axis=axes, keepdims=True, dtype=dtype)
    return mask, xp.where(unknown, math.nan, count)


def _share(w: Array, x: Array, value: Array, axes: tuple[int, ...]) -> Array:
    """The cotangent `w` of a value picked from `x`, split among the entries equal to it."""
    mask, count = _ties(x, value, axes, w.dtype)
    return namespace(x).where(mask, shrink(w, count), 0)


def _average(v: Array, x: Array, value: Array, axes: tuple[int, ...]) -> Array:
    """The adjoint of `_share`."""
    xp, (mask, count) = namespace(x), _ties(x, value, axes, v.dtype)
    return xp.sum(shrink(xp.where(mask, v, 0), count), axis=axes, keepdims=True)


def _extreme(name: str, x: Numeric, axis: Axes, keepdims: bool) -> Array:
    over, x = Reduction(name, x, axis, keepdims), ordered(name, x)
    if not over.count:
        raise ValueError(f"{name}: cannot reduce over an empty axis, in shape {tuple(x.shape)}")
    return getattr(namespace(x), name)(x, axis=over.axes, keepdims=keepdims)


@builtin
def max(x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """The largest entry over the given axes. Ties share the gradient, and NaN gives NaN."""
    return _extreme("max", x, axis, keepdims)


@builtin
def min(x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """The smallest entry over the given axes. Ties share the gradient, and NaN gives NaN."""
    return _extreme("min", x, axis, keepdims)


def _register(f: Callable[..., Any]) -> None:
    @rrule.register(f)
    def _(x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Reverse:
        y, over = f(x, axis=axis, keepdims=keepdims), Reduction(f.__name__, x, axis, keepdims)

        def pullback(y_bar: Numeric) -> tuple:
            w = widened(over.keep(y_bar))
            return NoTangent(), _share(w, as_array(x), over.keep(y), over.axes)

        return y, pullback

    @frule.register(f)
    def _(dots: Dots, x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Forward:
        y, over = f(x, axis=axis, keepdims=keepdims), Reduction(f.__name__, x, axis, keepdims)
        return y, over.drop(_average(widened(dots[1]), as_array(x), over.keep(y), over.axes))


_register(max)
_register(min)


def _middle_pair(x: Numeric, over: Reduction) -> dict[str, Any]:
    """The options of `_midpoint`."""
    rows = as_rows(detach(widened(ordered("median", x))), over.axes)
    xp = namespace(rows)
    if over.count:
        unknown = xp.any(xp.isnan(rows), axis=-1, keepdims=True)
        pair = [xp.where(unknown, math.nan, v) for v in routines.middle_pair(rows)]
    else:
        pair = [xp.sum(rows, axis=-1) * math.nan] * 2
    low, high = (xp.reshape(value, over.kept) for value in pair)
    return {"low": low, "high": high, "axes": over.axes}


@builtin
def median(x: Numeric, axis: Option = None, *, keepdims: bool = False) -> Numeric:
    """The middle entry over the given axes, or the mean of the middle pair.

    The entries equal to a middle one share its gradient. NaN, or an empty axis, gives NaN.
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


@builtin
def _midpoint(x: Array, *, low: Known, high: Known, axes: tuple[int, ...]) -> Array:
    """The median, given the middle pair, so that one selection serves value and derivative."""
    xp, total = namespace(low), low + high
    return narrowed(xp.where(xp.isinf(total), low / 2 + high / 2, total / 2), x)


@rrule.register(_midpoint)
def _midpoint_rrule(x: Array, *, low: Any, high: Any, axes: tuple[int, ...]) -> Reverse:
    def pullback(y_bar: Array) -> tuple:
        w, z = widened(y_bar) / 2, cast(x, low.dtype)
        return NoTangent(), _share(w, z, low, axes) + _share(w, z, high, axes)

    return _midpoint(x, low=low, high=high, axes=axes), pullback


@frule.register(_midpoint)
def _midpoint_frule(dots: Dots, x: Array, *, low: Any, high: Any, axes: tuple[int, ...]) -> Forward:
    v, z = widened(dots[1]) / 2, cast(x, low.dtype)
    y_dot = _average(v, z, low, axes) + _average(v, z, high, axes)
    return _midpoint(x, low=low, high=high, axes=axes), y_dot
