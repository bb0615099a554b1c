"""Sums and differences along axes."""

import math
import operator
from collections.abc import Callable
from typing import Any

from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    Numeric,
    Reduction,
    along,
    as_array,
    axes_of,
    axis_of,
    builtin,
    cast,
    frule,
    kind,
    linear_rule,
    namespace,
    narrowed,
    promote,
    routines,
    widened,
)


def with_dtype(name: str, x: Numeric, dtype: Any) -> Array:
    """`x` as an array of `dtype`, if one is given. A cast may round, but not truncate."""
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
    return math.prod(map(x.shape.__getitem__, axes))


def at_least_1d(x: Numeric) -> Array:
    x = as_array(x)
    return x if x.ndim else x[None]


@builtin
def sum(x: Numeric, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Numeric:
    """The sum over the given axes."""
    axes = axes_of("sum", axis, getattr(x, "ndim", 0))
    return accumulate("sum", namespace(x).sum, x, dtype, axis=axes, keepdims=keepdims)


def _sum_adjoint(
    y_bar: Numeric, x: Any, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False
) -> Array:
    if axis is not None and not keepdims:
        y_bar = Reduction("sum", x, axis, keepdims).keep(y_bar)
    return namespace(y_bar).broadcast_to(y_bar, x.shape)


linear_rule(sum, _sum_adjoint)


@builtin
def mean(x: Numeric, /, *, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """The arithmetic mean over the given axes; NaN if they are empty."""
    wide = widened(x)
    axes = axes_of("mean", axis, wide.ndim)
    total = namespace(x).sum(wide, axis=axes, keepdims=keepdims)
    return narrowed(total / count_along(wide, axes), x)


def _mean_adjoint(y_bar: Numeric, x: Any, *, axis: Axes = None, keepdims: bool = False) -> Array:
    share = widened(y_bar) / count_along(x, axes_of("mean", axis, x.ndim))
    return _sum_adjoint(narrowed(share, y_bar), x, axis=axis, keepdims=keepdims)


linear_rule(mean, _mean_adjoint)


@builtin
def cumulative_sum(
    x: Numeric, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running sum along an axis, which starts from 0 with `include_initial`."""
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
    """An integer `dtype` suits integer data, but not their tangent."""

    @frule.register(f)
    def _(dots: Dots, x: Numeric, /, *, dtype: Any = None, **options: Any) -> Forward:
        y = f(x, dtype=dtype, **options)
        return y, f(dots[1], dtype=dtype if kind(y) in "fc" else None, **options)


_register_frule(sum)
_register_frule(cumulative_sum)


def _edge(edge: Array, x: Array, axis: int) -> Array:
    """What `diff` puts at one end of `x`. A scalar stands for one whole slice."""
    shape = list(x.shape)
    shape[axis] = edge.shape[axis] if edge.ndim == x.ndim else 1
    if edge.ndim and list(edge.shape) != shape:
        raise ValueError(f"diff: shape {tuple(edge.shape)} cannot extend shape {tuple(x.shape)}")
    return namespace(x).broadcast_to(edge, tuple(shape))


@builtin
def diff(
    x: Array,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Numeric | None = None,
    append: Numeric | None = None,
) -> Array:
    """The n-th forward difference along an axis. `prepend` and `append` are constants."""
    axis = axis_of("diff", axis, x.ndim)
    if not hasattr(n, "__index__") or n < 0:
        raise ValueError(f"diff: n must be an integer that is not negative, not {n!r}")
    if n and (edges := [edge for edge in (prepend, append) if edge is not None]):
        x, *edges = promote(x, *edges)
        parts = [_edge(edge, x, axis) for edge in edges]
        parts.insert(prepend is not None, x)
        x = routines.concat(parts, axis)
    subtract = operator.ne if kind(x) == "b" else operator.sub
    for _ in range(n):
        x = subtract(along(x, axis, 1, None), along(x, axis, None, -1))
    return x


def _diff_adjoint(
    y_bar: Array, x: Any, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None
) -> Array:
    axis, start = axis_of("diff", axis, x.ndim), 0
    if not y_bar.shape[axis]:
        return routines.new_zeros(y_bar, x.shape)
    if n and prepend is not None:
        start = prepend.shape[axis] if getattr(prepend, "ndim", 0) else 1
    for _ in range(n):
        y_bar = diff(y_bar, axis=axis, prepend=0, append=0)
    x_bar = along(y_bar, axis, start, start + x.shape[axis])
    return -x_bar if n % 2 else x_bar


linear_rule(diff, _diff_adjoint)


@frule.register(diff)
def _(dots: Dots, x: Array, /, **options: Any) -> Forward:
    edges = {end: options[end] for end in ("prepend", "append") if options.get(end) is not None}
    zeros = {
        end: namespace(edge).zeros_like(edge) if hasattr(edge, "shape") else 0
        for end, edge in edges.items()
    }
    return diff(x, **options), diff(dots[1], **options | zeros)
