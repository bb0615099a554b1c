"""Rounding to whole numbers, and remainders. The derivative at a jump is that beside it."""

from rules._internal import flat
from rules.authoring import (
    Array,
    Numeric,
    Option,
    detach,
    elementwise,
    is_complex,
    kind,
    namespace,
    promote,
    widened,
)
from rules.base.elementwise.complex_numbers import complex
from rules.base.elementwise.operands import real_operands


def _rounded(name: str, x: Numeric) -> Array:
    (x,) = real_operands(name, x)
    return x if kind(x) == "b" else getattr(namespace(x), name)(x)


@elementwise(flat)
def ceil(x: Numeric, /) -> Numeric:
    """The least whole number that is not below x. Its slope is 0, at the jumps too."""
    return _rounded("ceil", x)


@elementwise(flat)
def floor(x: Numeric, /) -> Numeric:
    """The greatest whole number that is not above x. Its slope is 0, at the jumps too."""
    return _rounded("floor", x)


@elementwise(flat)
def trunc(x: Numeric, /) -> Numeric:
    """x without its fractional part. Its slope is 0, at the jumps too."""
    return _rounded("trunc", x)


@elementwise(flat)
def round(x: Numeric, /) -> Numeric:
    """The nearest whole number, and the even one of two. Complex parts are rounded separately.

    Its slope is 0, at the jumps too.
    """
    return complex(round(x.real), round(x.imag)) if is_complex(x) else _rounded("round", x)


@elementwise(flat, None)
def round_to_decimals(x: Numeric, decimals: Option, /) -> Numeric:
    """`x` rounded to this many decimals, by its library's own function.

    Each library scales in a different precision and may overflow, and a translation has to match
    it.
    """
    if is_complex(x):
        return complex(round_to_decimals(x.real, decimals), round_to_decimals(x.imag, decimals))
    return namespace(x).round(x, decimals=decimals)


@elementwise(flat, flat)
def floor_divide(x1: Numeric, x2: Numeric, /) -> Numeric:
    """The floor of x1 / x2. Both slopes are 0, at the jumps too."""
    return namespace(x1, x2).floor_divide(*real_operands("floor_divide", x1, x2))


def _quotient(x1: Numeric, x2: Numeric, floored: bool) -> Array:
    """The whole number of x2's that were taken from x1.

    Rounding x1 / x2 would be off by one where the quotient is just short of a whole number.
    """
    x1, x2 = (widened(detach(x)) for x in promote(x1, x2))
    xp = namespace(x1)
    left = xp.fmod(x1, x2)
    q = xp.round((x1 - left) / x2)
    return xp.where((left != 0) & ((left < 0) != (x2 < 0)), q - 1, q) if floored else q


@elementwise(lambda y, x1, x2: 1, lambda y, x1, x2: -_quotient(x1, x2, False), literals=[0, 1])
def fmod(x1: Numeric, x2: Numeric, /) -> Numeric:
    """The remainder of x1 / x2 that has the sign of x1.

    The slopes are 1 and -trunc(x1 / x2), at the jumps too.
    """
    return namespace(x1, x2).fmod(*real_operands("fmod", x1, x2))


@elementwise(lambda y, x1, x2: 1, lambda y, x1, x2: -_quotient(x1, x2, True), literals=[0, 1])
def remainder(x1: Numeric, x2: Numeric, /) -> Numeric:
    """The remainder of x1 / x2 that has the sign of x2.

    The slopes are 1 and -floor(x1 / x2), at the jumps too.
    """
    return namespace(x1, x2).remainder(*real_operands("remainder", x1, x2))
