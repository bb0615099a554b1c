"""A tangent times a slope, where a zero against an infinite slope is 0 only if it is a mask.

Each function takes an optional `undefined`, which flags where the function being differentiated has
the value NaN. Only a mask can discard such a value, so every zero there counts as a mask.
`undefined` is a function that returns the flags, since they are seldom needed.
"""

from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import BACKENDS, as_array, namespace, routines
from rules.backends.arrays import LIBRARY, Array, Numeric
from rules.core.shorthands import products
from rules.core.values.masks import all_are_masks, live_entries
from rules.core.values.tangents import AbstractZero

Undefined = Callable[[], Any] | None


def _masks(t: Numeric, undefined: Undefined, *parts: Array | None) -> Any:
    """Flags for where a zero in `t` is a mask. Without `undefined`, NaNs in the slope serve."""
    if undefined:
        flags = undefined()
    else:
        first, *others = [x != x for x in parts if x is not None]
        flags = first | others[0] if others else first
    live = live_entries(t)
    return flags if live is True else flags | (live ^ True)


def scale(
    tangent: Any, partial: Numeric, kept: Sequence[Any] | None = None, undefined: Undefined = None
) -> Any:
    """`tangent * partial`, but zero wherever the tangent is masked, whatever the partial.

    With `kept`, the partial may be overwritten unless it shares memory with one of those values.
    """
    library = LIBRARY[type(partial)]
    if not library or all_are_masks() or isinstance(tangent, AbstractZero):
        return products.strong_product(tangent, partial, kept)
    if type(tangent) is type(partial):
        spare = kept if undefined else None
        y, is_finite = BACKENDS[library].eager_product(tangent, partial, spare)
        if is_finite:
            return y
        if y is not None:
            return namespace(y).where((tangent == 0) & _masks(tangent, undefined, partial), 0, y)
    return products.product(tangent, partial, masks=_masks(tangent, undefined, partial))


def shrink(tangent: Any, divisor: Array, undefined: Undefined = None) -> Any:
    """`tangent / divisor`, but zero wherever the tangent is masked."""
    return rescale(tangent, None, divisor, 1, undefined)


def rescale(
    tangent: Any,
    numerator: Array | None,
    divisor: Array,
    factor: float = 1,
    undefined: Undefined = None,
) -> Any:
    """`factor * tangent * numerator / divisor`, but zero wherever the tangent is masked.

    The ratio is never formed, so it may be out of range. A numerator of None stands for 1.
    """
    if all_are_masks() or isinstance(tangent, AbstractZero):
        return products.strong_ratio(tangent, numerator, divisor, factor)
    if LIBRARY[type(divisor)] and routines.are_plain(tangent, numerator, divisor):
        y = products.unguarded_ratio(tangent, numerator, divisor, factor)
        # A zero that has underflowed hides a slope that has overflowed.
        if products.surely_finite(y) and (
            numerator is None
            or as_array(tangent).all()
            or products.surely_finite(numerator / divisor)
        ):
            return y
        if as_array(tangent).all():  # With no zero to judge, only the failing entries are redone.
            return products.strong_ratio(tangent, numerator, divisor, factor)
    masks = _masks(tangent, undefined, numerator, divisor)
    if numerator is None and factor == 1:
        return products.quotient(tangent, divisor, masks=masks)
    return products.ratio(tangent, numerator, divisor, factor=factor, masks=masks)


def nan_unless_masked(tangent: Array, poles: Array) -> Array:
    """`tangent`, with NaN for its live zeros at the `poles`, where the slope is infinite.

    After that, a rule may take every zero that is left for a mask.
    """
    if all_are_masks():
        return tangent
    return products.nan_at(poles & (tangent == 0) & live_entries(tangent), tangent)
