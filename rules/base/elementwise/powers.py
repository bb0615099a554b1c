"""Powers and roots."""

from rules.authoring import (
    LIBRARY,
    Array,
    Dots,
    Forward,
    Number,
    Numeric,
    Over,
    Reverse,
    ScalarRule,
    builtin,
    elementwise,
    floating,
    frule,
    is_complex,
    kind,
    like,
    namespace,
    promote,
    reusing,
    routines,
    rrule,
    scalar_rule,
    scale,
    shrink,
    surely_finite,
    with_repair,
)
from rules.base.elementwise.exponentials import log
from rules.base.elementwise.operands import real_floats


@elementwise(lambda y, x: Over(y, factor=0.5))
def sqrt(x: Numeric, /) -> Numeric:
    """The square root. Its slope at 0 is infinite."""
    return namespace(x).sqrt(floating(x))


@elementwise(lambda y, x: Over(x, y, -0.5))
def rsqrt(x: Numeric, /) -> Numeric:
    """1 / sqrt(x). Its slope at 0 is infinite."""
    return routines.rsqrt(floating(x))


@elementwise(lambda y, x: Over(y * y, factor=1 / 3))
def cbrt(x: Numeric, /) -> Numeric:
    """The real cube root. Its slope at 0 is infinite."""
    return routines.cbrt(*real_floats("cbrt", x))


@elementwise(
    lambda y, x1, x2: direction_cosine(x1, x2, y), lambda y, x1, x2: direction_cosine(x2, x1, y)
)
def hypot(x1: Numeric, x2: Numeric, /) -> Numeric:
    """sqrt(x1² + x2²), without overflow. Its gradient and Hessian at the origin are 0."""
    return namespace(x1, x2).hypot(*real_floats("hypot", x1, x2))


def nonzero_length(h: Array) -> Array:
    """A divisor for numerators that vanish with the length `h`."""
    return namespace(h).where(h == 0, 1, h)


def _fast_cosine(a: Array, b: Array, h: Array) -> Array:
    # The reciprocal overflows, and so reports, a length too small to have all its digits.
    return reusing(namespace(h).reciprocal(h), "multiply", a)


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
def direction_cosine(a: Array, b: Array, h: Array, /) -> Array:
    """a / h, given h = hypot(a, b): 0 at the origin, and right where h is out of range."""
    if surely_finite(h):
        return with_repair(_fast_cosine, _robust_cosine, a, b, h)
    return _robust_cosine(a, b, h)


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


def _plain_monomial(c: Numeric, x: Array, q: Numeric) -> Array:
    return reusing(pow(x, q), "multiply", c)


def _halved_monomial(c: Numeric, x: Array, q: Numeric) -> Array:
    """An odd exponent is split unevenly, since x may be negative."""
    xp = namespace(x)
    if LIBRARY[type(q)]:
        odd = like(xp.abs(q.real) % 2 == 1, x)
        first, second = pow(x, (q - odd) / 2), pow(x, (q + odd) / 2)
    elif type(q) is not complex and abs(q) < 2**24 and q % 1 == 0:
        first, second = pow(x, int(q) // 2), pow(x, int(q) - int(q) // 2)
    else:
        first = second = pow(x, q / 2)
    return xp.where((c == 0) | (first == 0), 0, c * first * second)


@elementwise(
    lambda y, c, x, q: pow(x, q),
    lambda y, c, x, q: _monomial(c * q, x, q - 1),
    lambda y, c, x, q: _in_exponent(y, x, q, c),
    literals=[0, 2],
)
def _monomial(c: Numeric, x: Array, q: Numeric) -> Array:
    """c x^q, which may be in range where x^q is not. It is 0 wherever c is."""
    return with_repair(_plain_monomial, _halved_monomial, c, x, q)


_SMALL = 0.125
"""Below this, p - 1 rounds off digits that x^(p-1) needs, so the slope is p x^p / x."""


def _in_base(y: Array | None, x: Array, p: Array) -> Array:
    xp, p = namespace(x), like(p, x)
    small = (xp.abs(p) < _SMALL) & (x != 0) & xp.isfinite(x)
    return shrink(_monomial(p, x, xp.where(small, p, p - 1)), xp.where(small, x, 1))


def _in_base_for_constant(y: Array, x: Array, p: Number) -> Numeric:
    if p in (0, 1):
        return p.real
    if abs(p) < _SMALL:
        return _in_base(None, x, p)  # To mention y would keep it.
    return p * x if p == 2 else _monomial(p, x, p - 1)


def _in_exponent(y: Array, x: Array, p: Numeric, c: Numeric = 1) -> Array:
    """y log x, for y = c x^p."""
    xp = namespace(x)
    logarithm = log(x if is_complex(x) else xp.abs(x))
    slope = scale(xp.where(x == 0, 0, y), logarithm)

    def guarded(slope: Array) -> Array:
        lost = ((y == 0) | xp.isinf(y)) & xp.isfinite(logarithm)
        return xp.where(lost, _monomial(c * xp.where(lost, logarithm, 0), x, p), slope)

    return with_repair(lambda slope: slope, guarded, slope)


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
