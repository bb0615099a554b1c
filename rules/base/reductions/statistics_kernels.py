"""Deviations from the mean, without cancellation and at any magnitude."""

import math

from rules._internal import along, log2_size, reusing, routines
from rules.authoring import Array, branch, is_complex, like, namespace, real_part
from rules.base.reductions.sums import count_along


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    return routines.accurate_sum(x, axes) / count_along(x, axes)


def _first(x: Array, axes: tuple[int, ...]) -> Array:
    for axis in axes:
        x = along(x, axis, 0, 1)
    return x


def _shifted(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """`x` less a number near its mean, and the mean of what is left, which is then accurate."""
    xp, mean = namespace(x), _mean(x, axes)
    if 0 in x.shape:
        return x, mean
    first = _first(x, axes)
    # If x is constant, subtracting one of its entries leaves exact zeros. A rounded mean might not.
    s = x - xp.where(xp.abs(mean - first) <= xp.abs(first) / 64, first, mean)
    return s, _mean(s, axes)


def _scaled_deviations(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """The deviations in units of a power of two near the largest entry, and that unit."""
    xp = namespace(x)
    if 0 in x.shape:
        return x, xp.ones_like(real_part(_mean(x, axes)))
    limit = math.frexp(xp.finfo(x.dtype).max)[1] - 4.0
    size = log2_size(xp.max(xp.abs(x), axis=axes, keepdims=True))
    e, two = xp.clip(xp.round(size), -limit, limit), like(2.0, x)
    s, offset = _shifted(x * two**-e, axes)
    return s - offset, two**e


def _unscaled(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The deviations, the sum of their squares, and flags for the sums that are accurate."""
    s, offset = _shifted(x, axes)
    d, info = reusing(s, "subtract", offset), namespace(x).finfo(x.dtype)
    squares = routines.sum_of_squares(d, axes)
    floor = count_along(x, axes) * float(info.smallest_normal / info.eps)
    safe = (squares > floor) & (squares <= info.max)
    if 0 in x.shape or is_complex(x) or routines.branches_cheaply(x):
        return d, squares, safe
    # Here one constant row would send all to the repair. Numbers this large cannot differ by so
    # little that the square underflows.
    large = abs(_first(x, axes)) > 16 * float(info.smallest_normal**0.5 / info.eps)
    return d, squares, safe | (large & (squares == 0))


def _scaled_spread(x: Array, weight: Array, axes: tuple[int, ...], root: bool) -> Array:
    xp, (d, unit) = namespace(x), _scaled_deviations(x, axes)
    y = routines.sum_of_squares(d, axes) * weight
    # Without the `where`, XLA may square the unit first.
    return xp.sqrt(y) * unit if root else xp.where(y == 0, 0, y * unit) * unit


def spread(x: Array, axes: tuple[int, ...], weight: float, root: bool) -> Array:
    """`weight` times the sum of the squared deviations, or the root of that."""
    xp, (_, squares, safe) = namespace(x), _unscaled(x, axes)
    y = xp.sqrt(squares * weight) if root else squares * weight
    return branch(safe, lambda: y, _scaled_spread, x, like(weight, x), axes=axes, root=root)


def _rescaled_deviations(x: Array, axes: tuple[int, ...]) -> Array:
    d, unit = _scaled_deviations(x, axes)
    return d * unit


def deviations(x: Array, axes: tuple[int, ...]) -> Array:
    """x minus its mean along the axes."""
    s, offset = _shifted(x, axes)
    safe = namespace(x).isfinite(offset)
    return branch(safe, lambda: reusing(s, "subtract", offset), _rescaled_deviations, x, axes=axes)


def _scaled_direction(x: Array, axes: tuple[int, ...]) -> Array:
    xp, (d, _) = namespace(x), _scaled_deviations(x, axes)
    squares = routines.sum_of_squares(d, axes)
    return d / xp.sqrt(xp.where(squares == 0, 1, squares))


def direction(x: Array, axes: tuple[int, ...]) -> Array:
    """The deviations divided by their 2-norm, or 0 where they all are."""
    xp, (d, squares, safe) = namespace(x), _unscaled(x, axes)
    norm = xp.sqrt(xp.where(squares == 0, 1, squares))
    return branch(safe, lambda: reusing(d, "divide", norm), _scaled_direction, x, axes=axes)
