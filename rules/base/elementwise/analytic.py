"""Helpers of the analytic functions: precision, branch cuts, and two shapes of rule."""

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
    """Decorates a kernel of several steps, which then gets a floating array and no halves."""

    @functools.wraps(kernel)
    def wide(x: Numeric, /) -> Numeric:
        return narrowed(kernel(widened(x)), x)

    return wide


def times_i(z: Array) -> Array:
    """Unlike `1j * z`, this keeps signed zeros and infinities."""
    return from_parts(-z.imag, z.real)


def over_i(z: Array) -> Array:
    return from_parts(z.imag, -z.real)


def with_signs(y: Array, re: Array, im: Array) -> Array:
    """Complex `y`, moved to the quadrant of re + i im.

    On a branch cut the sign of a zero part picks the side, which XLA's functions ignore.
    """
    xp = namespace(y)
    return from_parts(xp.copysign(y.real, re), xp.copysign(y.imag, im))


def in_quadrant_of(x: Array, y: Array) -> Array:
    return with_signs(y, x.real, x.imag) if is_complex(x) else y


def inverse(x: Array) -> Array:
    """1 / x, on the matching side of either axis."""
    return with_signs(1 / x, x.real, -x.imag) if is_complex(x) else 1 / x


def real_or_complex(if_real: Callable[..., Any], if_complex: Callable[..., Any]) -> Definition:
    """`elementwise` with a partial for each kind of input. Each keeps only what it reads."""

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
    """`elementwise`, from t f'(x) as a function of t and x, which may fit where f'(x) does not.

    f' commutes with conjugation.
    """
    return elementwise(
        lambda y, x: Map(lambda t: differential(t, x), lambda t: differential(t, conj(x)))
    )
