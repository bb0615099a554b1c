"""The largest and the smallest entry. The entries that tie share the derivative evenly."""

import math
from collections.abc import Callable
from typing import Any

from rules._internal import routines
from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    NoTangent,
    Numeric,
    Reduction,
    Reverse,
    as_array,
    frule,
    is_complex,
    namespace,
    primitive,
    rrule,
    strong_quotient,
    widened,
)


def ordered(name: str, x: Numeric) -> Array:
    """`x` as an array. Complex input raises, since it cannot be compared."""
    if is_complex(x):
        raise TypeError(f"{name}: complex numbers have no order")
    return as_array(x)


def _ties(x: Array, value: Array, axes: tuple[int, ...], dtype: Any) -> tuple[Array, Array]:
    """Flags for the entries of `x` that equal `value`, and their count along the axes.

    If the value is NaN, every entry is flagged and the count is NaN.
    """
    xp = namespace(x)
    unknown = xp.isnan(value)
    mask = (x == value) | unknown
    count = xp.sum(mask, axis=axes, keepdims=True, dtype=dtype)
    return mask, xp.where(unknown, math.nan, count)


def shared(w: Array, x: Array, value: Array, axes: tuple[int, ...]) -> Array:
    """The cotangent `w` of a value picked from `x`, split among the entries equal to it."""
    mask, count = _ties(x, value, axes, w.dtype)
    return namespace(x).where(mask, strong_quotient(w, count), 0)


def averaged(v: Array, x: Array, value: Array, axes: tuple[int, ...]) -> Array:
    """The mean of the tangent `v` over the entries that equal `value`: the adjoint of `shared`."""
    xp, (mask, count) = namespace(x), _ties(x, value, axes, v.dtype)
    return xp.sum(strong_quotient(xp.where(mask, v, 0), count), axis=axes, keepdims=True)


def _extreme(name: str, x: Numeric, axis: Axes, keepdims: bool) -> Array:
    over, x = Reduction(name, x, axis, keepdims), ordered(name, x)
    if not over.count:
        raise ValueError(f"{name}: cannot reduce over an empty axis, in shape {tuple(x.shape)}")
    y = getattr(namespace(x), name)(x, axis=over.axes, keepdims=keepdims)
    return routines.with_nan_of(y, x, over.axes)


@primitive
def max(x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """The largest entry over the given axes.

    The gradient is 1 / k at each of the k entries that equal it, and 0 elsewhere. A second
    derivative that breaks such a tie is NaN. NaN gives NaN.
    """
    return _extreme("max", x, axis, keepdims)


@primitive
def min(x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """The smallest entry over the given axes.

    The gradient is 1 / k at each of the k entries that equal it, and 0 elsewhere. A second
    derivative that breaks such a tie is NaN. NaN gives NaN.
    """
    return _extreme("min", x, axis, keepdims)


def _register(f: Callable[..., Any]) -> None:
    @rrule.register(f)
    def _(x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Reverse:
        y, over = f(x, axis=axis, keepdims=keepdims), Reduction(f.__name__, x, axis, keepdims)

        def pullback(y_bar: Numeric) -> tuple:
            w = widened(over.keep(y_bar))
            return NoTangent(), shared(w, as_array(x), over.keep(y), over.axes)

        return y, pullback

    @frule.register(f)
    def _(dots: Dots, x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Forward:
        y, over = f(x, axis=axis, keepdims=keepdims), Reduction(f.__name__, x, axis, keepdims)
        return y, over.drop(averaged(widened(dots[1]), as_array(x), over.keep(y), over.axes))


_register(max)
_register(min)
