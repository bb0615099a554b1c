"""A tangent times a derivative, where zero times infinity is zero.

These are primitives so that the convention holds at every order. Their rules differentiate
`t * where((t == 0) & ~isfinite(r), 0, r)`. Differentiating `where(t == 0, 0, t * r)` instead would
drop the derivative in `t` wherever `t` is 0, and give 0 for the curvature of sin² at 0.
"""

import operator
from collections.abc import Callable
from typing import Any

from rules.backends import conj, namespace, with_repair
from rules.backends.arrays import LIBRARY, Array, Numeric
from rules.core.primitives import primitive
from rules.core.registry import frule, rrule
from rules.core.tangents import AbstractZero, Dots, Forward, NoTangent, Reverse, Thunk


def scale(tangent: Any, partial: Numeric) -> Any:
    """`tangent * partial`, but zero wherever the tangent is, even at an infinite or NaN partial."""
    if isinstance(tangent, AbstractZero):
        return tangent
    if not LIBRARY[type(partial)]:
        return tangent if partial == 1 else tangent * partial
    return _product(tangent, partial)


def shrink(tangent: Any, divisor: Array) -> Any:
    """`tangent / divisor`, but zero wherever the tangent is."""
    return tangent if isinstance(tangent, AbstractZero) else _quotient(tangent, divisor)


def _masked_product(t: Numeric, r: Array) -> Array:
    return namespace(t, r).where(t == 0, 0, t * r)


def _masked_quotient(t: Numeric, d: Array) -> Array:
    return namespace(t, d).where(t == 0, 0, t / d)


@primitive
def _product(t: Any, r: Any) -> Array:
    return with_repair(operator.mul, _masked_product, t, r)


@primitive
def _quotient(t: Any, d: Any) -> Array:
    return with_repair(operator.truediv, _masked_quotient, t, d)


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


def _register(f: Callable[..., Array], in_t: Callable[..., Any], in_r: Callable[..., Any]) -> None:
    """Both maps multiply entrywise, so conjugating their coefficients transposes them."""

    @frule.register(f)
    def _(dots: Dots, t: Any, r: Any) -> Forward:
        y = f(t, r)
        return y, in_t(dots[1], t, r) + in_r(dots[2], t, r)

    @rrule.register(f)
    def _(t: Any, r: Any) -> Reverse:
        def pullback(y_bar: Array) -> tuple:
            t_bar = Thunk(lambda: in_t(y_bar, conj(t), conj(r)))
            return NoTangent(), t_bar, Thunk(lambda: in_r(y_bar, conj(t), conj(r)))

        return f(t, r), pullback


_register(_product, lambda v, t, r: scale(v, _tamed(t, r)), lambda v, t, r: _either_zero(t, v))
_register(
    _quotient,
    lambda v, t, d: shrink(_zero_where(_is_switched_off(t, d), v), d),
    lambda v, t, d: -shrink(_either_zero(shrink(t, d), v), d),
)
