"""A tangent times a derivative, where zero times infinity is zero.

These are primitives so that the convention holds at every order. Their rules differentiate
`t * where((t == 0) & ~isfinite(r), 0, r)`. Differentiating `where(t == 0, 0, t * r)` instead would
drop the derivative in `t` wherever `t` is 0, and give 0 for the curvature of sin² at 0.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import BACKENDS, conj, namespace, reusing, routines, with_repair
from rules.backends.arrays import LIBRARY, Array, Numeric
from rules.backends.members import with_entry_repair
from rules.core.dispatch.registry import frule, rrule
from rules.core.primitives.definitions import primitive
from rules.core.values.tangents import AbstractZero, Dots, Forward, NoTangent, Reverse, Thunk


def scale(tangent: Any, partial: Numeric, kept: Sequence[Any] | None = None) -> Any:
    """`tangent * partial`, but zero wherever the tangent is, even at an infinite or NaN partial.

    With `kept`, the partial may be overwritten unless it shares memory with one of those values.
    """
    if type(tangent) is type(partial) and (library := LIBRARY[type(partial)]):
        product = BACKENDS[library].eager_product(tangent, partial, kept)
        return _product(tangent, partial) if product is None else product
    if isinstance(tangent, AbstractZero):
        return tangent
    if not LIBRARY[type(partial)]:
        return tangent if partial == 1 else tangent * partial
    return _product(tangent, partial)


def shrink(tangent: Any, divisor: Array) -> Any:
    """`tangent / divisor`, but zero wherever the tangent is."""
    return tangent if isinstance(tangent, AbstractZero) else _quotient(tangent, divisor)


def rescale(tangent: Any, numerator: Array | None, divisor: Array, factor: float = 1) -> Any:
    """`factor * tangent * numerator / divisor`, but zero wherever the tangent is.

    The ratio is never formed, so it may be out of range. A numerator of None stands for 1.
    """
    if isinstance(tangent, AbstractZero) or (numerator is None and factor == 1):
        return shrink(tangent, divisor)
    return _ratio(tangent, numerator, divisor, factor=factor)


def surely_finite(x: Array) -> bool:
    """Whether `x` is finite throughout. It is False wherever no branch can be taken."""
    return with_repair(lambda x: x, lambda x: None, x) is not None


def _masked_product(t: Numeric, r: Array) -> Array:
    return routines.zero_with(t, t * r)


def _masked_quotient(t: Numeric, d: Array) -> Array:
    return routines.zero_with(t, t / d)


@primitive
def _product(t: Any, r: Any) -> Array:
    return with_entry_repair(operator.mul, _masked_product, t, r)


@primitive
def _quotient(t: Any, d: Any) -> Array:
    return with_entry_repair(operator.truediv, _masked_quotient, t, d)


def _fast_ratio(t: Array, r: Array | None, d: Array, factor: float) -> Array:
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
def _ratio(t: Any, r: Any, d: Any, *, factor: float) -> Array:
    return with_entry_repair(_fast_ratio, _robust_ratio, t, r, d, zeros=t, factor=factor)


def _zero_where(mask: Array, x: Any) -> Any:
    return x if isinstance(x, AbstractZero) else namespace(mask, x).where(mask, 0, x)


def _tamed(t: Numeric, r: Array) -> Array:
    """`r`, less the entries that are not finite and that `t` switches off."""
    xp = namespace(t, r)
    return with_repair(lambda r: r, lambda r: _zero_where((t == 0) & ~xp.isfinite(r), r), r)


def _either_zero(t: Numeric, u: Any) -> Any:
    """The product of two tangents, zero wherever either is."""
    if isinstance(u, AbstractZero) or not LIBRARY[type(t)]:
        return scale(u, t)
    return scale(_tamed(u, t), u)


def _is_switched_off(t: Numeric, d: Array) -> Array:
    return (t == 0) & ((d == 0) | namespace(d).isnan(d))


def _ratio_in_t(v: Any, t: Array, r: Array | None, d: Array, factor: float) -> Any:
    off = _is_switched_off(t, d)
    if r is not None:
        off = off | ((t == 0) & ~namespace(r).isfinite(r))
    return rescale(_zero_where(off, v), r, d, factor)


def _ratio_in_r(v: Any, t: Array, r: Array | None, d: Array, factor: float) -> Any:
    return NoTangent() if r is None else _either_zero(rescale(t, None, d, factor), v)


def _ratio_in_d(v: Any, t: Array, r: Array | None, d: Array, factor: float) -> Any:
    return shrink(_either_zero(rescale(t, r, d, -factor), v), d)


def _register(f: Callable[..., Array], *maps: Callable[..., Any]) -> None:
    """Each map multiplies entrywise, so conjugating its coefficients transposes it."""

    @frule.register(f)
    def _(dots: Dots, *args: Any, **options: Any) -> Forward:
        terms = [in_x(dot, *args, **options) for in_x, dot in zip(maps, dots[1:])]
        return f(*args, **options), functools.reduce(operator.add, terms)

    @rrule.register(f)
    def _(*args: Any, **options: Any) -> Reverse:
        def pullback(y_bar: Array) -> tuple:
            bars = [functools.partial(in_x, y_bar, *map(conj, args), **options) for in_x in maps]
            return NoTangent(), *map(Thunk, bars)

        return f(*args, **options), pullback


_register(_product, lambda v, t, r: scale(v, _tamed(t, r)), lambda v, t, r: _either_zero(t, v))
_register(
    _quotient,
    lambda v, t, d: shrink(_zero_where(_is_switched_off(t, d), v), d),
    lambda v, t, d: -shrink(_either_zero(shrink(t, d), v), d),
)
_register(_ratio, _ratio_in_t, _ratio_in_r, _ratio_in_d)
