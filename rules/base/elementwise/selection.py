"""Functions that choose among their arguments. What is not chosen gets 0, even from inf or NaN."""

import math
import operator
from collections.abc import Callable
from typing import Any

from rules._internal import LIBRARY, flat, library_of, reusing, routines, surely_finite
from rules.authoring import (
    Array,
    Map,
    Numeric,
    Option,
    ZeroTangent,
    as_array,
    converted,
    detach,
    elementwise,
    is_complex,
    kind,
    like,
    namespace,
    promote,
    scalar_if_0d,
)
from rules.base.elementwise.casts import astype
from rules.base.elementwise.complex_numbers import complex, times_sign
from rules.base.elementwise.operands import real_floats, real_operands


@elementwise(
    None,
    lambda y, condition, x1, x2: Map(lambda t: where(condition, t, 0)),
    lambda y, condition, x1, x2: Map(lambda t: where(condition, 0, t)),
)
def where(condition: Numeric, x1: Numeric, x2: Numeric, /) -> Numeric:
    """x1 where the condition holds, and x2 elsewhere.

    The slope is 1 in the side that is chosen and 0 in the other, even if that side is NaN or
    infinite. If that side was computed with an infinite slope, as `sqrt(0)` is, a framework still
    gets NaN from zero times infinity, unless it was computed inside `masked()`.
    """
    xp, alike = namespace(condition, x1, x2), library_of(x1, x2) == library_of(condition, x1, x2)
    condition = converted(condition, xp.bool, x1, x2)
    x1, x2 = promote(x1, x2) if alike else promote(x1, x2, condition)[:2]
    return scalar_if_0d(xp.where(condition, x1, x2))


def _fast_share(t: Array, x: Array, low: Array | None, high: Array | None) -> Array:
    """`_share` for finite input, by arithmetic on signs.

    In eager torch that is several times faster than comparisons and `where`.
    """
    gaps = [a - b for a, b in [(x, low), (high, x)] if a is not None and b is not None]
    first, *second = [reusing(gap, "sign") for gap in gaps]
    weight = reusing(first, "add", second[0] if second else 1)
    if second:
        weight = reusing(weight, "clip", 0, 2)
    return reusing(reusing(weight, "multiply", 0.5), "multiply", t)


def _robust_share(t: Array, x: Array, low: Array | None, high: Array | None) -> Array:
    xp, part, unordered = namespace(t), t, x != x
    for bound, beyond in [(low, operator.lt), (high, operator.gt)]:
        if bound is not None:
            part = xp.where(beyond(x, bound), 0, xp.where(x == bound, part / 2, part))
            unordered = unordered | (bound != bound)
    if low is not None and high is not None:
        part = xp.where(low == high, 0, part)
    return xp.where(unordered & (t != 0), math.nan, part)


def _promoted(*values: Numeric | None) -> list[Any]:
    arrays = iter(real_operands("clip", *[v for v in values if v is not None]))
    return [None if v is None else next(arrays) for v in values]


def _between(x: Numeric | None, low: Numeric | None, high: Numeric | None) -> Any:
    """The partial 1 where low < x < high, 1/2 at a bound, and 0 beyond. NaN gives NaN."""
    if x is None:
        return ZeroTangent()
    if low is None and high is None:
        return 1
    return Map(lambda t: _share(t, x, low, high))


@elementwise(lambda y, t, x, low, high: _between(x, low, high), None, None, None)
def _share(t: Array, x: Any, low: Any, high: Any, /) -> Array:
    """`t` times the slope that `_between` describes."""
    # The comparison is made in the dtype in which the function made it.
    x, low, high = _promoted(x, low, high)
    if library_of(x) != library_of(t):
        x, low, high = (v if v is None else like(v, t) for v in (x, low, high))
    fast = kind(x) == "f" and all(v is None or surely_finite(v) for v in (t, x, low, high))
    return (_fast_share if fast else _robust_share)(t, x, low, high)


@elementwise(
    lambda y, x1, x2: _between(x1, x2, None),
    lambda y, x1, x2: _between(x2, x1, None),
    literals=[0, 1],
)
def maximum(x1: Numeric, x2: Numeric, /) -> Numeric:
    """The greater of x1 and x2.

    The slope is 1 in the greater and 0 in the other. A tie splits it evenly, and a second
    derivative that breaks the tie is NaN. NaN gives NaN to both.
    """
    return namespace(x1, x2).maximum(*real_operands("maximum", x1, x2))


@elementwise(
    lambda y, x1, x2: _between(x1, None, x2),
    lambda y, x1, x2: _between(x2, None, x1),
    literals=[0, 1],
)
def minimum(x1: Numeric, x2: Numeric, /) -> Numeric:
    """The lesser of x1 and x2.

    The slope is 1 in the lesser and 0 in the other. A tie splits it evenly, and a second derivative
    that breaks the tie is NaN. NaN gives NaN to both.
    """
    return namespace(x1, x2).minimum(*real_operands("minimum", x1, x2))


def _clip_in_max(y: Array, x: Numeric, low: Numeric | None, high: Numeric | None) -> Any:
    if low is None or high is None:
        return _between(high, None, x)
    x, low, high = promote(x, low, high)
    # Where all three are equal the other two partials are 0, and the three must add up to 1.
    all_equal = (x == low) & (low == high)
    return Map(lambda t: where(all_equal, t, _share(t, high, None, maximum(x, low))))


@elementwise(
    lambda y, x, low, high: _between(x, low, high),
    lambda y, x, low, high: _between(low, x, high),
    _clip_in_max,
    types=[Numeric, Numeric | None, Numeric | None],
    literals=[0, 1, 2],
)
def clip(x: Numeric, /, min: Numeric | None = None, max: Numeric | None = None) -> Numeric:
    """minimum(maximum(x, min), max), where a bound may be None.

    The slope is 1 in whichever of the three is returned. On a bound, x and the bound split it
    evenly, and a second derivative that moves them apart is NaN. If the bounds are equal, the slope
    in x is 0.
    """
    x, low, high = _promoted(x, min, max)
    if low is None and high is None:
        return astype(x, x.dtype)
    return routines.clip(x, low, high)


@elementwise(lambda y, x1, x2: Map(lambda t: times_sign(t, x1) * copysign(1, detach(x2))), flat)
def copysign(x1: Numeric, x2: Numeric, /) -> Numeric:
    """|x1| with the sign bit of x2.

    The slope in x1 is sign(x1) copysign(1, x2), and so 0 at x1 = 0. That in x2 is 0.
    """
    return namespace(x1, x2).copysign(*real_floats("copysign", x1, x2))


def _finite_parts(t: Array, x: Array) -> Array:
    if is_complex(x):
        return complex(_finite_parts(t.real, x.real), _finite_parts(t.imag, x.imag))
    return t if surely_finite(x) else where(namespace(x).isfinite(x), t, 0)


def _replacing(x: Array, test: Callable[[Array], Array]) -> Map:
    """The partial in the value that replaces the parts of x that pass the test."""
    if not is_complex(x):
        return Map(lambda t: where(test(x), t, 0))
    re, im = test(x.real), test(x.imag)
    return Map(
        lambda t: complex(where(re, t, 0), where(im, t, 0)),
        lambda t: where(re, t.real, 0) + where(im, t.imag, 0),
    )


@elementwise(
    lambda y, x, copy, nan, posinf, neginf: Map(lambda t: _finite_parts(t, x)),
    None,
    lambda y, x, copy, nan, posinf, neginf: _replacing(x, namespace(x).isnan),
    lambda y, x, copy, nan, posinf, neginf: _replacing(x, lambda v: v == math.inf),
    lambda y, x, copy, nan, posinf, neginf: _replacing(x, lambda v: v == -math.inf),
    types=[Numeric, object, Numeric, Numeric | None, Numeric | None],
)
def nan_to_num(
    x: Numeric,
    copy: Option = True,
    nan: Numeric = 0.0,
    posinf: Numeric | None = None,
    neginf: Numeric | None = None,
) -> Numeric:
    """x with NaN and the infinities replaced, the latter by default with the dtype's extremes.

    The slope is 1 at a finite entry. A replaced entry passes its derivative to its replacement.
    `copy=False` is refused.
    """
    if not copy:
        raise ValueError("nan_to_num: copy=False would change x in place")
    if any(map(is_complex, (nan, posinf, neginf))):
        raise TypeError("nan_to_num: the replacements must be real")
    if is_complex(x):
        return complex(*[nan_to_num(v, True, nan, posinf, neginf) for v in (x.real, x.imag)])
    x = as_array(x)
    constants = not any(LIBRARY[type(v)] for v in (nan, posinf, neginf))
    if kind(x) != "f" or (constants and surely_finite(x)):
        return astype(x, x.dtype)
    top = float(namespace(x).finfo(x.dtype).max)
    y = where(x == math.inf, like(top if posinf is None else posinf, x), x)
    y = where(x == -math.inf, like(-top if neginf is None else neginf, x), y)
    return where(x != x, like(nan, x), y)
