"""Roots, and the length of a pair."""

from rules._internal import routines
from rules.authoring import (
    Array,
    Numeric,
    Over,
    elementwise,
    floating,
    fused,
    namespace,
    with_repair,
)
from rules.base.elementwise.operands import real_floats


@elementwise(lambda y, x: Over(y, factor=0.5))
def sqrt(x: Numeric, /) -> Numeric:
    """The square root. Its slope is 1 / (2y), and infinite at 0."""
    return namespace(x).sqrt(floating(x))


@elementwise(lambda y, x: Over(x, y, -0.5))
def rsqrt(x: Numeric, /) -> Numeric:
    """1 / sqrt(x). Its slope is -y / (2x), and infinite at 0."""
    return routines.rsqrt(floating(x))


@elementwise(lambda y, x: Over(y * y, factor=1 / 3))
def cbrt(x: Numeric, /) -> Numeric:
    """The real cube root. Its slope is 1 / (3y²), and infinite at 0."""
    return routines.cbrt(*real_floats("cbrt", x))


@elementwise(
    lambda y, x1, x2: direction_cosine(x1, x2, y), lambda y, x1, x2: direction_cosine(x2, x1, y)
)
def hypot(x1: Numeric, x2: Numeric, /) -> Numeric:
    """sqrt(x1² + x2²), without overflow.

    Its gradient is (x1, x2) / y. At the origin that is 0, and the Hessian is NaN.
    """
    return namespace(x1, x2).hypot(*real_floats("hypot", x1, x2))


def nonzero_length(h: Array) -> Array:
    """The length `h` with 1 in place of 0, as a safe divisor for a numerator that is 0 there."""
    return namespace(h).where(h == 0, 1, h)


def _plain_cosine(a: Array, b: Array, h: Array) -> Array:
    # A length that is infinite, or too small to have all its digits, triggers the repair.
    return a * namespace(h).reciprocal(h) + 0 * h


def _cosine_or_zero(a: Array, b: Array, h: Array) -> Array:
    """The first repair is for the origin, where a ReLU leaves many points."""
    return with_repair(_plain_cosine, _robust_cosine, a, b, nonzero_length(h), entrywise=True)


def _robust_cosine(a: Array, b: Array, h: Array) -> Array:
    xp = namespace(a, b)
    size = nonzero_length(xp.maximum(xp.abs(a), xp.abs(b)))
    a, b = (xp.where(xp.abs(v) == size, routines.unit(v), v / size) for v in (a, b))
    return a / nonzero_length(xp.sqrt(a * a + b * b))


@elementwise(
    lambda c, a, b, h: Over(nonzero_length(h), direction_cosine(b, a, h) ** 2),
    lambda c, a, b, h: Over(nonzero_length(h), c * direction_cosine(b, a, h), -1),
    None,
)
@fused(least=1 << 17)
def direction_cosine(a: Array, b: Array, h: Array, /) -> Array:
    """a / h, given h = hypot(a, b): 0 at the origin, and right where h is out of range."""
    return with_repair(_plain_cosine, _cosine_or_zero, a, b, h, entrywise=True)
