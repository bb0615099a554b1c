"""Helpers for the analytic functions: precision, branch cuts, and two variants of `elementwise`."""

import functools
from collections.abc import Callable
from typing import Any

from rules._internal import Definition, ScalarRule, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Map,
    Numeric,
    Reverse,
    conj,
    elementwise,
    frule,
    is_complex,
    namespace,
    narrowed,
    primitive,
    rrule,
    widened,
)

from_parts = routines.from_parts


def widening(kernel: Callable[[Array], Array]) -> Callable[[Numeric], Numeric]:
    """Decorate a kernel to get a floating array of at least single precision.

    A kernel of several steps would lose accuracy in half precision. The result is cast back.
    """

    @functools.wraps(kernel)
    def wide(x: Numeric, /) -> Numeric:
        return narrowed(kernel(widened(x)), x)

    return wide


def times_i(z: Array) -> Array:
    """i z. Unlike `1j * z`, this keeps signed zeros and infinities."""
    return from_parts(-z.imag, z.real)


def over_i(z: Array) -> Array:
    """z / i, keeping signed zeros and infinities."""
    return from_parts(z.imag, -z.real)


def with_signs(y: Array, re: Array, im: Array) -> Array:
    """Complex `y`, with the sign of `re` on its real part and that of `im` on its imaginary part.

    On a branch cut the sign of a zero part picks the side, which XLA's functions ignore.
    """
    xp = namespace(y)
    return from_parts(xp.copysign(y.real, re), xp.copysign(y.imag, im))


def in_quadrant_of(x: Array, y: Array) -> Array:
    """`y` with the signs of x's two parts if `x` is complex, and else `y` itself."""
    return with_signs(y, x.real, x.imag) if is_complex(x) else y


def inverse(x: Array) -> Array:
    """1 / x, with the signs of zero parts that put it on the correct side of a branch cut."""
    return with_signs(1 / x, x.real, -x.imag) if is_complex(x) else 1 / x


def real_or_complex(if_real: Callable[..., Any], if_complex: Callable[..., Any]) -> Definition:
    """Like `elementwise`, with one partial for real input and another for complex input.

    They are separate rules, so that each pullback keeps only the arrays that its own partial reads.
    """

    def define(kernel: Any) -> Any:
        f = primitive(kernel)
        by_kind = ScalarRule(f, [if_real]), ScalarRule(f, [if_complex])

        @rrule.register(f)
        def _(x: Numeric) -> Reverse:
            return by_kind[is_complex(x)].rrule(x)

        @frule.register(f)
        def _(dots: Dots, x: Numeric) -> Forward:
            return by_kind[is_complex(x)].frule(dots, x)

        return f

    return define


def with_differential(differential: Callable[[Array, Array], Array]) -> Definition:
    """Like `elementwise`, given `differential(t, x)`, which is t f'(x), in place of the slope.

    That product may be in range where f'(x) alone is not. f' must commute with conjugation.
    """
    return elementwise(
        lambda y, x: Map(lambda t: differential(t, x), lambda t: differential(t, conj(x)))
    )
