"""Products with a strong zero: a zero on the left gives zero, even against infinity or NaN.

These are primitives so that the convention holds at every order. Their rules differentiate
`t * where((t == 0) & ~isfinite(r), 0, r)`. Differentiating `where(t == 0, 0, t * r)` instead would
drop the derivative in `t` wherever `t` is 0, and give 0 for the curvature of sin² at 0.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import (
    BACKENDS,
    as_array,
    conj,
    detach,
    floating,
    like,
    namespace,
    reusing,
    routines,
)
from rules.backends.arrays import LIBRARY, Array, Known, Numeric
from rules.backends.branching import with_repair
from rules.core.definitions import primitive
from rules.core.dispatch.registry import frule, rrule
from rules.core.values.masks import live_entries
from rules.core.values.tangents import AbstractZero, Dots, Forward, NoTangent, Reverse, Thunk


def strong_product(tangent: Any, partial: Numeric, kept: Sequence[Any] | None = None) -> Any:
    """`tangent * partial`, but zero wherever the tangent is, even at an infinite or NaN partial.

    With `kept`, the partial may be overwritten unless it shares memory with one of those values.
    """
    if type(tangent) is type(partial) and (library := LIBRARY[type(partial)]):
        y, is_finite = BACKENDS[library].eager_product(tangent, partial, kept)
        if y is None:
            return product(tangent, partial)
        return y if is_finite else routines.zero_with(tangent, y)
    if isinstance(tangent, AbstractZero):
        return tangent
    if not LIBRARY[type(partial)]:
        return tangent if partial == 1 else tangent * partial
    return product(tangent, partial)


def strong_quotient(tangent: Any, divisor: Array) -> Any:
    """`tangent / divisor`, but zero wherever the tangent is."""
    return tangent if isinstance(tangent, AbstractZero) else quotient(tangent, divisor)


def strong_ratio(tangent: Any, numerator: Array | None, divisor: Array, factor: float = 1) -> Any:
    """`factor * tangent * numerator / divisor`, but zero wherever the tangent is.

    The ratio is never formed, so it may be out of range. A numerator of None stands for 1.
    """
    if isinstance(tangent, AbstractZero) or (numerator is None and factor == 1):
        return strong_quotient(tangent, divisor)
    return ratio(tangent, numerator, divisor, factor=factor)


def surely_finite(x: Array) -> bool:
    """Whether `x` is finite throughout. It is False wherever no branch can be taken."""
    return with_repair(lambda x: x, lambda x: None, x) is not None


def _masked_product(t: Numeric, r: Array) -> Array:
    return routines.zero_with(t, t * r)


def _masked_quotient(t: Numeric, d: Array) -> Array:
    return routines.zero_with(t, t / d)


def nan_at(flags: Array, x: Array) -> Array:
    """`x`, with NaN at the flagged entries of its value and of all its derivatives."""
    model = x if LIBRARY[type(x)] else floating(flags)
    return x * namespace(x, flags).where(flags, like(math.nan, model), like(1.0, model))


def _unless_live(y: Array, t: Numeric, masks: Array, r: Array | None, d: Array | None) -> Array:
    """The strong product `y`, with NaN where a live zero in `t` met an r / d that is not finite."""
    return namespace(y).where(_is_switched_off(t, r, d) & (masks ^ True), math.nan, y)


@primitive
def product(t: Any, r: Any, *, masks: Known = None) -> Array:
    """`t * r`, but zero wherever `t` is.

    If `masks` is given, that holds only for the zeros that it flags. The same goes for `quotient`
    and `ratio`.
    """
    if masks is None:
        return with_repair(operator.mul, _masked_product, t, r, entrywise=True)
    return namespace(t, r).where((t == 0) & masks, 0, t * r)


@primitive
def quotient(t: Any, d: Any, *, masks: Known = None) -> Array:
    if masks is None:
        return with_repair(operator.truediv, _masked_quotient, t, d, entrywise=True)
    return namespace(t, d).where((t == 0) & masks, 0, t / d)


def unguarded_ratio(t: Array, r: Array | None, d: Array, factor: float) -> Array:
    y = t / d if r is None else reusing(t / d, "multiply", r)
    return y if factor == 1 else reusing(y, "multiply", factor)


def _robust_ratio(t: Array, r: Array | None, d: Array, factor: float) -> Array:
    if r is None:
        return _masked_quotient(t, d / factor)
    xp, q, r = namespace(t, d), t / d, factor * r
    in_range = xp.isfinite(q) & (xp.abs(q) >= xp.finfo(q.dtype).smallest_normal)
    # If t / d is out of range and the result is not, t r is in range. The inner `where` keeps
    # XLA from merging the division with one that made r.
    return xp.where(t == 0, 0, xp.where(in_range, q * r, t * xp.where(in_range, 0, r) / d))


@primitive
def ratio(t: Any, r: Any, d: Any, *, factor: float, masks: Known = None) -> Array:
    y = with_repair(
        unguarded_ratio, _robust_ratio, t, r, d, entrywise=True, zero_with=t, factor=factor
    )
    return y if masks is None else _unless_live(y, t, masks, r, d)


def _zero_where(mask: Array, x: Any) -> Any:
    return x if isinstance(x, AbstractZero) else namespace(mask, x).where(mask, 0, x)


def _tamed(t: Numeric, r: Array) -> Array:
    """`r`, with 0 in place of each entry that is not finite and meets a zero in `t`."""
    xp = namespace(t, r)
    return with_repair(lambda r: r, lambda r: _zero_where((t == 0) & ~xp.isfinite(r), r), r)


def _either_zero(t: Numeric, u: Any) -> Any:
    """The product of two tangents, zero wherever either is."""
    if isinstance(u, AbstractZero) or not LIBRARY[type(t)]:
        return strong_product(u, t)
    return strong_product(_tamed(u, t), u)


def constant(x: Any) -> Any:
    """`x` detached if it is an array, and otherwise as it is."""
    return detach(x) if LIBRARY[type(x)] else x


def _is_switched_off(t: Numeric, r: Array | None, d: Array | None) -> Array:
    """Where a zero in `t` meets an r / d that is not finite."""
    xp = namespace(r, d)
    if r is None:
        return (t == 0) & ((d == 0) | xp.isnan(d))
    slope = constant(as_array(r))
    return (t == 0) & ~xp.isfinite(slope if d is None else slope / constant(d))


def _ratio_in_t(v: Any, t: Array, r: Array | None, d: Array, factor: float) -> Any:
    return strong_ratio(_zero_where(_is_switched_off(t, r, d), v), r, d, factor)


def _ratio_in_r(v: Any, t: Array, r: Array | None, d: Array, factor: float) -> Any:
    return NoTangent() if r is None else _either_zero(strong_ratio(t, None, d, factor), v)


def _ratio_in_d(v: Any, t: Array, r: Array | None, d: Array, factor: float) -> Any:
    return strong_quotient(_either_zero(strong_ratio(t, r, d, -factor), v), d)


def _register(f: Callable[..., Array], *maps: Callable[..., Any]) -> None:
    """Register both rules of `f`, from one map per argument that gives its term of the tangent.

    Each map multiplies entry by entry, so conjugating its coefficients transposes it.
    """

    def term(i: int, v: Any, masks: Any, options: Any, t: Numeric, *slope: Array) -> Any:
        """Given `masks`, a live zero in `t` or in its own tangent gives NaN against infinity."""
        found = maps[i](v, t, *slope, **options)
        if masks is None or isinstance(found, AbstractZero):
            return found
        r, d = (*slope, None) if f is product else (None, *slope)[-2:]
        lost = _is_switched_off(t, r, d)
        if i == 0:
            lost = lost | (_is_switched_off(v, r, d) & live_entries(v))
        return nan_at(lost & (masks ^ True), found)

    @frule.register(f)
    def _(dots: Dots, *args: Any, masks: Any = None, **options: Any) -> Forward:
        terms = [term(i, dot, masks, options, *args) for i, dot in enumerate(dots[1:])]
        return f(*args, masks=masks, **options), functools.reduce(operator.add, terms)

    @rrule.register(f)
    def _(*args: Any, masks: Any = None, **options: Any) -> Reverse:
        def pullback(y_bar: Array) -> tuple:
            given = y_bar, masks, options, *map(conj, args)
            return NoTangent(), *[
                Thunk(functools.partial(term, i, *given)) for i in range(len(maps))
            ]

        return f(*args, masks=masks, **options), pullback


_register(
    product, lambda v, t, r: strong_product(v, _tamed(t, r)), lambda v, t, r: _either_zero(t, v)
)
_register(
    quotient,
    lambda v, t, d: strong_quotient(_zero_where(_is_switched_off(t, None, d), v), d),
    lambda v, t, d: -strong_quotient(_either_zero(strong_quotient(t, d), v), d),
)
_register(ratio, _ratio_in_t, _ratio_in_r, _ratio_in_d)
