"""The power y = x^p, with dy = p x^(p-1) dx + y log x dp.

A derivative of any order is a sum of monomials c x^q, where c may hold logarithms of x. The
monomial is a primitive, so what holds of the first derivative at 0 and at the ends of the range
holds of the rest.
"""

from rules._internal import Number, ScalarRule
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Numeric,
    Reverse,
    elementwise,
    frule,
    is_complex,
    kind,
    like,
    namespace,
    primitive,
    rrule,
    strong_quotient,
)
from rules.base.elementwise import power_kernels as kernels
from rules.base.elementwise.exponentials import log


@primitive
def pow(x1: Numeric, x2: Numeric, /) -> Numeric:
    """x1 to the power x2.

    For y = x^p the slope in the base is p x^(p-1). It is 0 wherever p is 0, even at x = 0.

    The slope in the exponent is y log x, or y log |x| if the power is real. It is 0 where x is 0.
    An integer exponent has no derivative.
    """
    return kernels.power(x1, x2)


def _in_base(y: Array | None, x: Array, p: Numeric) -> Array:
    """The slope in the base, p x^(p-1), in the form that `kernels.lowered` gives."""
    p = like(p, x)
    q, d = kernels.lowered(x, p)
    return strong_quotient(_monomial(p, x, q), d)


def _in_base_for_number(y: Array, x: Array, p: Number) -> Numeric:
    """The slope in the base for a Python number p, with shortcuts for 0, 1 and 2."""
    if p in (0, 1):
        return p.real
    if p == 2:
        return p * x
    return _in_base(None, x, p) if abs(p) < kernels.SMALL else _monomial(p, x, p - 1)


def _in_exponent(y: Array, x: Array, p: Numeric, c: Numeric = 1) -> Array:
    """The slope in the exponent, y log x, for y = c x^p."""
    xp = namespace(x)
    log_x = log(x if is_complex(x) else xp.abs(x))
    return kernels.times_power(log_x, xp.where(x == 0, 0, y), lambda a: _monomial(c * a, x, p))


def _in_exponent_for_number(y: Array, x: Array, p: Number) -> Array:
    """y log x. It is seldom wanted, so y is computed again instead of being kept."""
    return _in_exponent(pow(x, p), x, p)


@elementwise(
    lambda y, c, x, q: pow(x, q),
    lambda y, c, x, q: _monomial(c * q, x, q - 1),
    lambda y, c, x, q: _in_exponent(y, x, q, c),
    literals=[0, 2],
)
def _monomial(c: Numeric, x: Array, q: Numeric) -> Array:
    """c x^q, which may be in range where x^q is not. It is 0 wherever c is."""
    return kernels.monomial(c, x, q)


# The exponent picks the rule: a number by its type, and an array by its dtype.
_INTEGER_ARRAY = ScalarRule(pow, [_in_base, None])
_FLOATING_ARRAY = ScalarRule(pow, [_in_base, _in_exponent])


@rrule.register(pow)
def _(x: Numeric, p: Numeric) -> Reverse:
    return (_FLOATING_ARRAY if kind(p) in "fc" else _INTEGER_ARRAY).rrule(x, p)


@frule.register(pow)
def _(dots: Dots, x: Numeric, p: Numeric) -> Forward:
    return (_FLOATING_ARRAY if kind(p) in "fc" else _INTEGER_ARRAY).frule(dots, x, p)


ScalarRule(pow, [_in_base_for_number, None]).register([Numeric, int])
ScalarRule(pow, [_in_base_for_number, _in_exponent_for_number], literals=[1]).register(
    [Numeric, float | complex]
)
