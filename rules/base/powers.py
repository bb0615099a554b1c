"""Powers and roots."""

from rules.backends import floating, is_complex, kind, like, namespace, promote
from rules.backends.arrays import LIBRARY, Array, Number, Numeric
from rules.base.exponentials import log
from rules.core.definitions import Over, ScalarRule, elementwise, scalar_rule
from rules.core.primitives import builtin
from rules.core.products import scale
from rules.core.registry import frule, rrule
from rules.core.tangents import Dots, Forward, Reverse


@elementwise(lambda y, x: Over(2 * y))
def sqrt(x: Numeric, /) -> Numeric:
    """The square root. Its slope at 0 is infinite."""
    return namespace(x).sqrt(floating(x))


@builtin
def pow(x1: Numeric, x2: Numeric, /) -> Numeric:
    """x1 to the power x2.

    The slope in the base is p x^(p-1), and 0 wherever p is 0. That in the exponent is y log x: with
    |x| for x if the power is real, and 0 where x is 0. An integer exponent has no derivative.
    """
    if type(x2) is int and x2 < 0:
        x1 = floating(x1)
    if type(x1) is int and type(x2) is int:
        return x1**x2
    if LIBRARY[type(x1)] and type(x2) in (int, float) and kind(x1) in "fc":
        # Each library has faster kernels for a constant exponent.
        return _at_complex_zero(x1**x2, x1, x2)
    x, p = promote(x1, x2)
    return _at_complex_zero(x**p, x, p)


def _at_complex_zero(y: Array, x: Array, p: Numeric) -> Array:
    """The libraries take exp(p log x), and disagree on which of its NaNs at 0 to mend."""
    if not is_complex(y):
        return y
    xp = namespace(y)
    y = xp.where((x == 0) & (p.real > 0), 0, y)
    return xp.where(p == 0, 1, y) if LIBRARY[type(p)] else y if p else xp.ones_like(y)


def _may_overflow_early(p: Numeric) -> Numeric:
    """Whether x^(p-1) can be out of range while p times it is not. Then it is taken in halves."""
    return (abs(p) < 1) & (p.real < 0.25) & (p != 0)


def _in_base(y: Array, x: Array, p: Array) -> Array:
    xp, p = namespace(x), like(p, x)
    halved = _may_overflow_early(p)
    power = pow(x, xp.where(halved, (p - 1) / 2, p - 1))
    return scale(scale(p, power), xp.where(halved, power, 1))


def _in_base_for_constant(y: Array, x: Array, p: Number) -> Numeric:
    if p in (0, 1):
        return p.real
    if _may_overflow_early(p):
        half = pow(x, (p - 1) / 2)
        return scale(p * half, half)
    return p * (x if p == 2 else pow(x, p - 1))


def _in_exponent(y: Array, x: Array, p: Numeric) -> Array:
    xp = namespace(x)
    return scale(xp.where(x == 0, 0, y), log(x if is_complex(x) else xp.abs(x)))


_INTEGER_EXPONENT = ScalarRule(pow, [_in_base, None])
_FLOATING_EXPONENT = ScalarRule(pow, [_in_base, _in_exponent])


def _for_exponent(p: Array) -> ScalarRule:
    return _FLOATING_EXPONENT if kind(p) in "fc" else _INTEGER_EXPONENT


@rrule.register(pow)
def _(x: Numeric, p: Numeric) -> Reverse:
    return _for_exponent(p).rrule(x, p)


@frule.register(pow)
def _(dots: Dots, x: Numeric, p: Numeric) -> Forward:
    return _for_exponent(p).frule(dots, x, p)


scalar_rule(pow, _in_base_for_constant, None, types=[Numeric, int])
# A constant's cotangent is seldom wanted, so y is computed again instead of being kept.
ScalarRule(
    pow, [_in_base_for_constant, lambda y, x, p: _in_exponent(pow(x, p), x, p)], literals=[1]
).register([Numeric, float | complex])
