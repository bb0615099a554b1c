"""Declares the kinks, jumps and branch cuts of the functions in `rules.base`.

`debug(strict=True)` raises at all of these points. At a kink, a second derivative is also NaN if
the perturbation moves an entry off it. The `_left_*` functions flag the entries of a result that
leave their kink in this way, when the arguments move by `vs`.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from rules import base
from rules._internal import Kink, as_rows, from_rows, one_sided, routines
from rules.authoring import (
    Array,
    Axes,
    Numeric,
    Reduction,
    as_array,
    axes_of,
    is_complex,
    kinks,
    namespace,
    promote,
)


def _at_zero(y: Array, x: Array, *others: Any) -> Array:
    return x == 0


def _vanishes(y: Array, *args: Any, **options: Any) -> Array:
    return y == 0


def _equal(y: Array, x1: Array, x2: Array) -> Array:
    return x1 == x2


def _meets(x: Numeric | None, bound: Numeric | None) -> Any:
    return x is not None and bound is not None and x == bound


def _parted(x: Any, bound: Any, u: Any, v: Any, y: Array = None) -> Any:
    """Whether `x` equals `bound`, and `y` if that is given, while their tangents u and v differ."""
    if x is None or bound is None:
        return False
    x, bound, u, v, y = promote(x, bound, u, v, x if y is None else y)
    return (x == bound) & (x == y) & (u != v)


def _left_in_clip(vs: Any, x: Any, low: Any, high: Any) -> Array:
    y, pairs = base.clip(x, low, high), itertools.combinations(zip((x, low, high), vs), 2)
    found = [_parted(a, b, u, v, y) for (a, u), (b, v) in pairs]
    return functools.reduce(
        operator.or_, found, namespace(y).zeros_like(y, dtype=namespace(y).bool)
    )


def _left_in_std(
    vs: Any, x: Array, *, axis: Axes = None, keepdims: bool = False, **options: Any
) -> Array:
    """Flags where the input is constant along the axes and its perturbation is not."""
    spreads = [base.std(a, axis=axis, keepdims=keepdims) for a in (x, vs[0])]
    return (spreads[0] == 0) & (spreads[1] != 0)


def reduced_entries(
    flags: Array, x: Array, axis: Axes = None, keepdims: bool = False, **options: Any
) -> list[Array]:
    """Flags on the result of a reduction, reshaped to broadcast against its input `x`."""
    return [Reduction("kinks", x, axis, keepdims).keep(flags)]


def _left_at_origin(vs: Any, x1: Numeric, x2: Numeric) -> Array:
    x1, x2, u, v = promote(x1, x2, *vs)
    return (x1 == 0) & (x2 == 0) & ((u != 0) | (v != 0))


_ORIGIN = Kink(_left_at_origin)
_TIE = Kink(lambda vs, x1, x2: _parted(x1, x2, *vs))

kinks(base.abs, _at_zero)
kinks(base.sign, _at_zero)
kinks(
    base.copysign,
    _at_zero,
    lambda y, x1, x2: (x2 == 0) & (x1 != 0),
    kink=Kink(lambda vs, x1, x2: _parted(x1, 0 * x2, vs[0], 0)),
)
kinks(base.hypot, _vanishes, _vanishes, kink=_ORIGIN)
kinks(base.std, _vanishes, kink=Kink(_left_in_std, reduced_entries))
kinks(base.maximum, _equal, _equal, kink=_TIE)
kinks(base.minimum, _equal, _equal, kink=_TIE)
kinks(
    base.clip,
    lambda y, x, low, high: _meets(x, low) | _meets(x, high),
    lambda y, x, low, high: _meets(low, x) | _meets(low, high),
    lambda y, x, low, high: _meets(high, x) | _meets(high, low),
    kink=Kink(_left_in_clip),
)


def _divides(y: Array, x1: Array, x2: Array) -> Array:
    return base.remainder(x1, x2) == 0


one_sided(base.floor, lambda y, x: x == y)
one_sided(base.ceil, lambda y, x: x == y)
one_sided(base.trunc, lambda y, x: (x == y) & (x != 0))
one_sided(base.round, lambda y, x: (abs(base.real(x - y)) == 0.5) | (abs(base.imag(x - y)) == 0.5))
one_sided(base.fmod, *[lambda y, x1, x2: (y == 0) & (x1 != 0)] * 2)
one_sided(base.remainder, _divides, _divides)
one_sided(base.floor_divide, _divides, _divides)


def _left_of(z: Numeric, end: float = 0) -> Any:
    """Whether a complex z is on the branch cut from -inf to `end`."""
    return is_complex(z) and (base.imag(z) == 0) & (base.real(z) < end)


for f in base.log, base.log2, base.log10, base.sqrt, base.rsqrt:
    one_sided(f, lambda y, x: _left_of(x))
for f in base.asin, base.acos, base.atanh:
    one_sided(f, lambda y, x: _left_of(x, -1) | _left_of(-x, -1))
for f in base.asinh, base.atan:
    one_sided(f, lambda y, x: is_complex(x) and _left_of(1j * x, -1) | _left_of(-1j * x, -1))
one_sided(base.log1p, lambda y, x: _left_of(x, -1))
one_sided(base.acosh, lambda y, x: _left_of(x, 1))
kinks(
    base.angle,
    lambda y, z, deg: (z == 0) | _left_of(z),
    kink=Kink(lambda vs, z, deg: (z == 0) & (vs[0] != 0)),
)
kinks(
    base.atan2,
    lambda y, x1, x2: (x1 == 0) & (x2 <= 0),
    lambda y, x1, x2: (x1 == 0) & (x2 == 0),
    kink=_ORIGIN,
)
one_sided(
    base.pow,
    lambda y, x, p: _left_of(x) & (p != base.round(p)),
    lambda y, x, p: ((x == 0) & (p == 0)) | (not is_complex(y) and x < 0),
)


def _ties(x: Array, axis: Axes) -> Array:
    """Entry k says whether the k-th least value equals the next."""
    rows = namespace(x).sort(as_rows(x, axes_of("sort", axis, x.ndim)), axis=-1)
    return rows[..., 1:] == rows[..., :-1]


def _beside_the_middle(y: Array, x: Array, axis: Axes, keepdims: bool = False) -> Array:
    """Flags where a middle entry ties with its outer neighbour, which is a kink of the median.

    A tie between the two middle entries alone is not, since the median is their mean.
    """
    ties = _ties(x, axis)
    below = slice(ties.shape[-1] // 2 - 1, ties.shape[-1] // 2)
    return (ties | namespace(x).flip(ties, axis=-1))[..., below]


def _broken_ties(v: Array, x: Array, axis: Axes) -> tuple[Array, Array]:
    """The sorted rows of `x`, and flags for the neighbours in them that tie but differ in `v`."""
    rows, moves = (as_rows(as_array(a), axes_of("sort", axis, as_array(x).ndim)) for a in (x, v))
    order = namespace(rows).argsort(rows, axis=-1)
    rows, moves = routines.take_along_rows(rows, order), routines.take_along_rows(moves, order)
    return rows, (rows[..., 1:] == rows[..., :-1]) & (moves[..., 1:] != moves[..., :-1])


def _order_statistic(ranks: Callable[[int], tuple[int, int]]) -> Kink:
    """The `Kink` of a reduction that averages two entries of the sorted input.

    `ranks(n)` gives their positions among n entries. For `max` and `min` the two are the same.
    """

    def left(vs: Any, x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
        over, (rows, broken) = Reduction("sort", x, axis, keepdims), _broken_ties(vs[0], x, axis)
        low, high = ranks(over.count)
        found = namespace(rows).zeros_like(broken)
        for k, beyond in (low, low - 1), (high, high + 1):
            if 0 <= beyond < over.count or low == high:
                value = rows[..., k : k + 1]
                is_tied = low == high or rows[..., beyond : beyond + 1] == value
                found = found | (broken & (rows[..., 1:] == value) & is_tied)
        return over.drop(namespace(rows).any(found, axis=-1))

    return Kink(left, reduced_entries)


def _left_in_sort(
    vs: Any, x: Array, axis: Axes = -1, descending: bool = False, **options: Any
) -> Array:
    """Flags the sorted entries whose tie the perturbation breaks.

    If it separates any two entries of a run of equal values, the whole run is flagged.
    """
    xp, (rows, broken) = namespace(x), _broken_ties(vs[0], x, axis)
    first = xp.zeros_like(rows[..., :1], dtype=xp.bool)
    runs = xp.cumulative_sum(xp.concat([first, rows[..., 1:] != rows[..., :-1]], axis=-1), axis=-1)
    counts = routines.add_along_rows(
        xp.astype(xp.concat([first, broken], axis=-1), runs.dtype), runs
    )
    flags = routines.take_along_rows(counts, runs) > 0
    flags = xp.flip(flags, axis=-1) if descending else flags
    return flags if axis is None else from_rows(flags, axes_of("sort", axis, x.ndim), x.shape)


def _sorted_entries(flags: Array, x: Array, axis: Axes = -1, **options: Any) -> list[Array]:
    """Flags each line of `x` that has a flagged entry in its sorted result."""
    return [namespace(flags).any(flags, axis=axis, keepdims=axis is not None)]


kinks(
    base.max,
    lambda y, x, axis=None, keepdims=False: _ties(x, axis)[..., -1:],
    kink=_order_statistic(lambda n: (n - 1, n - 1)),
)
kinks(
    base.min,
    lambda y, x, axis=None, keepdims=False: _ties(x, axis)[..., :1],
    kink=_order_statistic(lambda n: (0, 0)),
)
kinks(base.median, _beside_the_middle, kink=_order_statistic(lambda n: ((n - 1) // 2, n // 2)))
kinks(
    base.sort,
    lambda y, x, axis=-1, **options: _ties(x, axis),
    kink=Kink(_left_in_sort, _sorted_entries),
)
kinks(
    base.partition,
    lambda y, x, kth, axis: _ties(x, axis),
    kink=Kink(
        lambda vs, x, kth, axis: _left_in_sort(vs, x, axis),
        lambda flags, x, kth, axis: _sorted_entries(flags, x, axis),
    ),
)
