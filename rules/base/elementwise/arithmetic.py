"""Sums, products and quotients."""

import math

from rules._internal import LIBRARY, library_of, reusing, times_power_of_two, unit_slope
from rules.authoring import (
    Array,
    Map,
    Numeric,
    Over,
    elementwise,
    floating,
    kind,
    like,
    namespace,
    narrowed,
    promote,
    strong_product,
    widened,
)
from rules.base.elementwise.analytic import with_differential
from rules.base.elementwise.operands import real_floats


def _in_one_library(x1: Numeric, x2: Numeric) -> list[Numeric]:
    """Operands for Python's operators, which leave promotion to the library."""
    first, second = LIBRARY[type(x1)], LIBRARY[type(x2)]
    return promote(x1, x2) if first and second and first != second else [x1, x2]


@elementwise(unit_slope, unit_slope)
def add(x1: Numeric, x2: Numeric, /) -> Numeric:
    """x1 + x2. Both slopes are 1."""
    x1, x2 = _in_one_library(x1, x2)
    return x1 + x2


@elementwise(unit_slope, lambda y, x1, x2: -1)
def subtract(x1: Numeric, x2: Numeric, /) -> Numeric:
    """x1 - x2. The slopes are 1 and -1."""
    x1, x2 = _in_one_library(x1, x2)
    return x1 - x2


@elementwise(lambda y, x1, x2: x2, lambda y, x1, x2: x1)
def multiply(x1: Numeric, x2: Numeric, /) -> Numeric:
    """x1 * x2. The slopes are x2 and x1."""
    x1, x2 = _in_one_library(x1, x2)
    return x1 * x2


@elementwise(lambda y, x1, x2: Over(x2), lambda y, x1, x2: Over(x2, y, -1))
def divide(x1: Numeric, x2: Numeric, /) -> Numeric:
    """x1 / x2. The slopes are 1 / x2 and -y / x2. Neither forms x2², which may be out of range."""
    if not LIBRARY[type(x1)]:
        # Python raises at 0, and torch would multiply by a reciprocal that may overflow.
        x1, x2 = promote(x1, floating(x2))
    x1, x2 = _in_one_library(x1, x2)
    return x1 / x2


@elementwise(lambda y, x: -1)
def negative(x: Numeric, /) -> Numeric:
    """-x. Its slope is -1."""
    return -x


@elementwise(lambda y, x: 1)
def positive(x: Numeric, /) -> Numeric:
    """+x. Its slope is 1."""
    return +x


@elementwise(lambda y, x: Over(x, y, -1))
def reciprocal(x: Numeric, /) -> Numeric:
    """1 / x. Its slope is -y / x, which never forms x², as that may be out of range."""
    return namespace(x).reciprocal(floating(x))


def twice_scaled(t: Array, x: Array) -> Array:
    """2 t x. Doubling last needs no second array, and cannot overflow early."""
    return reusing(strong_product(t, x), "multiply", 2)


@with_differential(twice_scaled)
def square(x: Numeric, /) -> Numeric:
    """x * x. Its slope is 2x."""
    return x * x


@elementwise(lambda y, a, b, c: b, lambda y, a, b, c: a, lambda y, a, b, c: 1)
def muladd(a: Numeric, b: Numeric, c: Numeric, /) -> Numeric:
    """a * b + c. The product may or may not be rounded. The slopes are b, a and 1."""
    return add(multiply(a, b), c)


@elementwise(lambda y, x1, x2: Map(lambda t: ldexp(t, x2)), None)
def ldexp(x1: Numeric, x2: Numeric, /) -> Numeric:
    """x1 * 2^x2 for an integer x2, even where 2^x2 is out of range.

    The slope in x1 is 2^x2, and x2 has no derivative.
    """
    if kind(x2) not in "bi":
        raise TypeError("ldexp: the exponent must be an integer")
    (x,) = real_floats("ldexp", x1)
    if library_of(x) != library_of(x, x2):
        x = promote(x if LIBRARY[type(x1)] else float(x1), x2)[0]
    wide = widened(x)
    if isinstance(x2, int) and abs(x2) < 127:
        return narrowed(wide * math.ldexp(1, x2), x)
    return narrowed(times_power_of_two(wide, like(x2, wide)), x)
