"""Powers at zero and at the ends of the floating-point range."""

from collections.abc import Callable

from rules._internal import LIBRARY, reusing
from rules.authoring import (
    Array,
    Numeric,
    floating,
    kind,
    like,
    namespace,
    promote,
    strong_product,
    with_repair,
)

SMALL = 0.125
"""Below this, p - 1 rounds off digits of p that x^(p-1) needs."""


def power(x: Numeric, p: Numeric) -> Numeric:
    """x^p, with the same result at a complex 0 in every library."""
    if type(p) is int and p < 0:
        x = floating(x)
    if type(x) is int and type(p) is int:
        return x**p
    # Each library has faster kernels for an exponent that stays a Python number.
    if not (LIBRARY[type(x)] and type(p) in (int, float) and (field := kind(x)) in "fc"):
        x, p = promote(x, p)
        field = kind(x)
    return _at_complex_zero(x**p, x, p) if field == "c" else x**p


def _at_complex_zero(y: Array, x: Array, p: Numeric) -> Array:
    """The complex power `y`, with 0^p set to 0 for Re p > 0 and x^0 set to 1.

    The libraries compute exp(p log x), and disagree on which of its NaNs at 0 they correct.
    """
    xp = namespace(y)
    y = xp.where((x == 0) & (p.real > 0), 0, y)
    return xp.where(p == 0, 1, y) if LIBRARY[type(p)] else y if p else xp.ones_like(y)


def monomial(c: Numeric, x: Array, q: Numeric) -> Array:
    """c x^q, even where x^q alone is out of range."""
    return with_repair(_plain_monomial, _halved_monomial, c, x, q, entrywise=True)


def _plain_monomial(c: Numeric, x: Array, q: Numeric) -> Array:
    return reusing(power(x, q), "multiply", c)


def _halved_monomial(c: Numeric, x: Array, q: Numeric) -> Array:
    """c x^(q/2) x^(q/2). An odd exponent is split unevenly, since x may be negative."""
    xp = namespace(x)
    if LIBRARY[type(q)]:
        odd = like(xp.abs(q.real) % 2 == 1, x)
        first, second = power(x, (q - odd) / 2), power(x, (q + odd) / 2)
    elif type(q) is not complex and abs(q) < 2**24 and q % 1 == 0:
        first, second = power(x, int(q) // 2), power(x, int(q) - int(q) // 2)
    else:
        first = second = power(x, q / 2)
    return xp.where((c == 0) | (first == 0), 0, c * first * second)


def lowered(x: Array, p: Array) -> tuple[Array, Array]:
    """q and d such that x^(p-1) = x^q / d.

    They are p - 1 and 1, except that for small p they are p and x, since p - 1 would lose digits of
    p.
    """
    xp = namespace(x)
    small = (xp.abs(p) < SMALL) & (x != 0) & xp.isfinite(x)
    return xp.where(small, p, p - 1), xp.where(small, x, 1)


def times_power(a: Array, y: Array, afresh: Callable[[Array], Array]) -> Array:
    """a y, where y is a power that may have overflowed or underflowed although a y would not.

    At such entries, `afresh(a)` computes the product from the start.
    """
    xp = namespace(a)

    def guarded(product: Array) -> Array:
        lost = ((y == 0) | xp.isinf(y)) & xp.isfinite(a)
        return xp.where(lost, afresh(xp.where(lost, a, 0)), product)

    return with_repair(lambda product: product, guarded, strong_product(y, a))
