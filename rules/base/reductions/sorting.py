"""Sorting. A tangent is permuted as the values are, then averaged over each run of equal values."""

import math
from typing import Any

from rules._internal import as_one_operation, axis_of, routines, swap_last
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Option,
    Reverse,
    branch,
    detach,
    frule,
    linear_rule,
    namespace,
    partials,
    primitive,
    rrule,
    widened,
)
from rules.base.reductions.extremes import ordered


@primitive
def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """`x` in order along an axis, with NaN as the largest value.

    A tangent is permuted as the values are, and a cotangent is permuted back. Equal entries share
    theirs evenly, so the gradient does not depend on `stable`, and a second derivative that breaks
    such a tie is NaN. The gradient of a NaN entry is NaN.
    """
    xp, axis = namespace(x), axis_of("sort", axis, x.ndim)
    x = ordered("sort", x)
    if not descending:
        return xp.sort(x, axis=axis, stable=stable)
    return xp.flip(xp.sort(xp.flip(x, axis=axis), axis=axis, stable=stable), axis=axis)


def _rows_and_order(x: Array, axis: int, descending: bool, stable: bool) -> tuple[Array, Array]:
    xp = namespace(x)
    rows = swap_last(ordered("sort", x), axis_of("sort", axis, x.ndim))
    if not descending:
        return rows, xp.argsort(detach(rows), axis=-1, stable=stable)
    backwards = xp.argsort(xp.flip(detach(rows), axis=-1), axis=-1, stable=stable)
    return rows, rows.shape[-1] - 1 - xp.flip(backwards, axis=-1)


@rrule.register(sort)
def _sort_rrule(
    x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Reverse:
    rows, order = _rows_and_order(x, axis, descending, stable)
    y = swap_last(_arranged(rows, order=order), axis)

    def pullback(y_bar: Array) -> tuple:
        v, values = swap_last(widened(y_bar), axis), swap_last(y, axis)
        return NoTangent(), swap_last(_scatter(v, order=order, y=detach(values)), axis)

    return y, pullback


@frule.register(sort)
def _sort_frule(
    dots: Dots, x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Forward:
    rows, order = _rows_and_order(x, axis, descending, stable)
    y = _arranged(rows, order=order)
    y_dot = _gather(swap_last(widened(dots[1]), axis), order=order, y=detach(y))
    return swap_last(y, axis), swap_last(y_dot, axis)


def _to_partition(x: Array, kth: Any, axis: int | None) -> tuple[Array, int]:
    x = ordered("partition", x)
    if axis is None:
        x = namespace(x).reshape(x, (math.prod(x.shape),))
    axis = axis_of("partition", axis, x.ndim)
    several = isinstance(kth, (tuple, list)) or getattr(kth, "ndim", 0) > 0
    for k in kth if several else [kth]:
        if isinstance(k, bool) or not hasattr(k, "__index__"):
            raise TypeError(f"partition: kth must be an integer or several, not {kth!r}")
        if 0 not in x.shape and not -x.shape[axis] <= k < x.shape[axis]:
            raise ValueError(f"partition: kth {k} is out of range for {x.shape[axis]} entries")
    return x, axis


@primitive
def partition(x: Array, kth: Option, axis: Option = -1) -> Array:
    """`x` with entry `kth` in its sorted place, none larger before it and none smaller after.

    Each side is sorted too, so that the result and its gradient are the same in every library. The
    derivative is that of `sort`.
    """
    x, axis = _to_partition(x, kth, axis)
    return sort(x, axis=axis)


@rrule.register(partition)
def _(x: Array, kth: Any, axis: Any) -> Reverse:
    shape, (x, axis) = x.shape, _to_partition(x, kth, axis)
    y, pull = _sort_rrule(x, axis=axis)

    def pullback(y_bar: Array) -> tuple:
        x_bar = namespace(y_bar).reshape(pull(y_bar)[1], shape)
        return NoTangent(), x_bar, NoTangent(), NoTangent()

    return y, pullback


@frule.register(partition)
def _(dots: Dots, x: Array, kth: Any, axis: Any) -> Forward:
    x, axis = _to_partition(x, kth, axis)
    return _sort_frule((dots[0], namespace(x).reshape(dots[1], x.shape)), x, axis=axis)


@primitive
def _arranged(x: Array, *, order: Known) -> Array:
    """The sorted rows, given their order, so that one sort serves value and derivative."""
    return routines.take_along_rows(x, order)


def _arranged_map(y: Array, x: Array, *, order: Known) -> Map:
    known = {"order": order, "y": detach(y)}
    return Map(lambda v: _gather(v, **known), lambda v: _scatter(v, **known))


partials(_arranged, _arranged_map)


def _run_means(v: Array, y: Array) -> Array:
    xp = namespace(v)
    # JAX refuses `include_initial` on an explicitly sharded batch.
    steps = xp.concat(
        [xp.zeros_like(y[..., :1], dtype=xp.bool), y[..., 1:] != y[..., :-1]], axis=-1
    )
    runs = xp.cumulative_sum(steps, axis=-1)
    lengths = routines.take_along_rows(routines.add_along_rows(xp.ones_like(v), runs), runs)
    means = routines.take_along_rows(routines.add_along_rows(v / lengths, runs), runs)
    return xp.where(xp.isnan(y) & (v != 0), math.nan, means)


def _averaged(v: Array, y: Array) -> Array:
    """`v`, averaged over each run of equal values in the sorted `y`, with NaN for a NaN value.

    Most rows have no tie and no NaN, and are left as they are.
    """
    xp = namespace(v)
    flags = xp.any(y[..., 1:] == y[..., :-1], axis=-1) | xp.isnan(y[..., 0]) | xp.isnan(y[..., -1])
    return branch(~flags, lambda: v, _run_means, v, y, costly=True)


def _gather_kernel(v: Array, order: Array, y: Array) -> Array:
    return _averaged(routines.take_along_rows(v, order), y)


def _scatter_kernel(v: Array, order: Array, y: Array) -> Array:
    return routines.add_along_rows(_averaged(v, y), order)


def _like_first(v: Array, order: Array, y: Array) -> Array:
    return namespace(v).empty_like(v)


@primitive
def _gather(v: Array, *, order: Known, y: Known) -> Array:
    """The derivative of the sorted rows `y` along `v`."""
    return v if 0 in v.shape else as_one_operation(_gather_kernel, _like_first, v, order, y)


@primitive
def _scatter(v: Array, *, order: Known, y: Known) -> Array:
    """The adjoint of `_gather`."""
    return v if 0 in v.shape else as_one_operation(_scatter_kernel, _like_first, v, order, y)


linear_rule(_gather, lambda y_bar, v, **known: _scatter(y_bar, **known))
linear_rule(_scatter, lambda y_bar, v, **known: _gather(y_bar, **known))
