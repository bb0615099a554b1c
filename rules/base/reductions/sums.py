"""Sums along axes."""

import math
from collections.abc import Callable
from typing import Any

from rules._internal import along, axis_of, routines
from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    Numeric,
    Reduction,
    as_array,
    axes_of,
    cast,
    frule,
    kind,
    linear_rule,
    namespace,
    narrowed,
    primitive,
    widened,
)


def with_dtype(name: str, x: Numeric, dtype: Any) -> Array:
    """`x` as an array of `dtype`, if one is given.

    A lower precision is allowed, but a lower kind, such as an integer dtype for floats, raises.
    """
    x = as_array(x)
    if dtype is None:
        return x
    try:
        empty = namespace(x).empty((), dtype=dtype, device=routines.device(x))
    except TypeError:
        raise TypeError(f"{name}: {dtype!r} is not a dtype of this array's library") from None
    if "bifc".find(kind(empty)) < "bifc".index(kind(x)):
        raise TypeError(f"{name}: {x.dtype} values do not fit dtype={empty.dtype}")
    return cast(x, empty.dtype)


def accumulate(name: str, f: Callable[..., Array], x: Numeric, dtype: Any, **options: Any) -> Array:
    """`f(x, **options)` with the standard's `dtype`. Half precision accumulates in float32."""
    x = with_dtype(name, x, dtype)
    if x.dtype.itemsize > 2 or kind(x) in "bi":
        return f(x, dtype=dtype, **options)
    return narrowed(f(widened(x), **options), x)


def count_along(x: Any, axes: tuple[int, ...]) -> int:
    """The number of entries that a reduction over these axes combines."""
    return math.prod(map(x.shape.__getitem__, axes))


def at_least_1d(x: Numeric) -> Array:
    x = as_array(x)
    return x if x.ndim else x[None]


@primitive
def sum(x: Numeric, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Numeric:
    """The sum over the given axes. It is linear, and its adjoint broadcasts the cotangent."""
    axes = axes_of("sum", axis, getattr(x, "ndim", 0))
    return accumulate("sum", namespace(x).sum, x, dtype, axis=axes, keepdims=keepdims)


def _sum_adjoint(
    y_bar: Numeric, x: Any, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False
) -> Array:
    if axis is not None and not keepdims:
        y_bar = Reduction("sum", x, axis, keepdims).keep(y_bar)
    return namespace(y_bar).broadcast_to(y_bar, x.shape)


linear_rule(sum, _sum_adjoint)


@primitive
def mean(x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """The arithmetic mean over the given axes; NaN if they are empty.

    It is linear, and its adjoint broadcasts the cotangent, divided by the count.
    """
    wide = widened(x)
    axes = axes_of("mean", axis, wide.ndim)
    total = namespace(x).sum(wide, axis=axes, keepdims=keepdims)
    return narrowed(total / count_along(wide, axes), x)


def _mean_adjoint(y_bar: Numeric, x: Any, *, axis: Axes = None, keepdims: bool = False) -> Array:
    share = widened(y_bar) / count_along(x, axes_of("mean", axis, x.ndim))
    return _sum_adjoint(narrowed(share, y_bar), x, axis=axis, keepdims=keepdims)


linear_rule(mean, _mean_adjoint)


@primitive
def cumulative_sum(
    x: Numeric, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running sum along an axis, which starts from 0 with `include_initial`.

    It is linear, and its adjoint is the running sum from the other end.
    """
    x, name = at_least_1d(x), "cumulative_sum"
    axis = axis_of(name, axis, x.ndim) % x.ndim
    f = namespace(x).cumulative_sum
    return accumulate(name, f, x, dtype, axis=axis, include_initial=include_initial)


def _cumulative_sum_adjoint(
    y_bar: Array,
    x: Any,
    *,
    axis: int | None = None,
    dtype: Any = None,
    include_initial: bool = False,
) -> Array:
    xp, axis = namespace(y_bar), axis_of("cumulative_sum", axis, y_bar.ndim)
    backwards = xp.flip(along(y_bar, axis, 1, None) if include_initial else y_bar, axis=axis)
    return xp.reshape(xp.flip(cumulative_sum(backwards, axis=axis), axis=axis), x.shape)


linear_rule(cumulative_sum, _cumulative_sum_adjoint)


def _register_frule(f: Callable[..., Any]) -> None:
    """Register an frule that does not round the tangent to an integer `dtype`."""

    @frule.register(f)
    def _(dots: Dots, x: Numeric, /, *, dtype: Any = None, **options: Any) -> Forward:
        y = f(x, dtype=dtype, **options)
        return y, f(dots[1], dtype=dtype if kind(y) in "fc" else None, **options)


_register_frule(sum)
_register_frule(cumulative_sum)
