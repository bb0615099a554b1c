"""The Hankel functions, and the other Bessel functions where their argument is complex."""

from collections.abc import Callable
from typing import Any

from rules.authoring import (
    Array,
    Map,
    NoTangent,
    Numeric,
    common_shape,
    conj,
    elementwise,
    is_complex,
    kind,
    like,
    namespace,
    promote,
    widened,
)
from rules.base.elementwise.complex_numbers import imag, real
from rules.special.complex_bessel_kernels import derivative
from rules.special.evaluation import evaluate
from rules.special.host import on_host


def _evaluated(v: Numeric, z: Numeric, name: str, m: int, n: int) -> Numeric:
    # The result is complex, and so stays in single precision.
    arrays = map(widened, promote(v, z))
    return evaluate(on_host, *arrays, kernel=derivative, options=(name, m, n), is_complex=True)


def complex_value(name: str, v: Numeric, z: Numeric) -> Numeric:
    """The function of this name, with a complex result."""
    if is_complex(v):
        raise TypeError(f"{name}: complex input is supported for z, but not for the order v")
    common_shape(name, getattr(v, "shape", ()), getattr(z, "shape", ()))
    return _evaluated(v, z, name, 0, 0)


def _in_order(v: Numeric, z: Numeric, name: str, m: int = 0, n: int = 0) -> Any:
    if kind(v) != "f":
        return NoTangent()
    return _derivative(v, z, name=name, m=m + 1, n=n)


def _in_argument(v: Numeric, z: Numeric, name: str, m: int = 0, n: int = 0) -> Any:
    slope = _derivative(v, z, name=name, m=m, n=n + 1)
    if name != "ive":
        return slope
    # exp(-|Re z|) is exp(-s z) exp(i s Im z) with s = ±1, and `slope` leaves out the second factor.
    sign = namespace(slope).sign(real(z))
    turn = 1j * sign * _derivative(v, z, name=name, m=m, n=n)
    return Map(
        lambda t: slope * t + turn * imag(t),
        lambda t: conj(slope) * t + 1j * real(conj(turn) * t),
    )


@elementwise(
    lambda y, v, z, *, name, m, n: _in_order(v, z, name, m, n),
    lambda y, v, z, *, name, m, n: _in_argument(v, z, name, m, n),
    literals=[0, 1],
)
def _derivative(v: Numeric, z: Numeric, *, name: str, m: int, n: int) -> Array:
    """The m-th in v and the n-th in z."""
    return _evaluated(v, z, name, m, n)


def slopes(name: str, in_order: Callable[..., Any], in_argument: Callable[..., Any]) -> list[Any]:
    """The two partials of a function, given those for a real argument as functions of v and z.

    They take v as a literal, since it would otherwise be made complex beside a complex z.
    """
    return [
        lambda y, v, z: _in_order(v, z, name) if is_complex(z) else in_order(like(v, z), z),
        lambda y, v, z: _in_argument(v, z, name) if is_complex(z) else in_argument(like(v, z), z),
    ]


@elementwise(
    lambda y, v, z: _in_order(v, z, "hankel1"),
    lambda y, v, z: _in_argument(v, z, "hankel1"),
    literals=[0, 1],
)
def hankel1(v: Numeric, z: Numeric, /) -> Numeric:
    """The Hankel function of the first kind, jv(v, z) + i yv(v, z), of real order v.

    The slope in z is (hankel1(v - 1, z) - hankel1(v + 1, z)) / 2, and every higher derivative
    works. Those in v are NaN unless |v| ≤ 10,000 and 1e-100 ≤ |z| ≤ 1e9.

    The result is complex, and NaN at z = 0. It is accurate as a whole, so use `jv` for a real part
    that is far smaller than the imaginary one. It runs on the host.
    """
    return complex_value("hankel1", v, z)


@elementwise(
    lambda y, v, z: _in_order(v, z, "hankel2"),
    lambda y, v, z: _in_argument(v, z, "hankel2"),
    literals=[0, 1],
)
def hankel2(v: Numeric, z: Numeric, /) -> Numeric:
    """The Hankel function of the second kind, jv(v, z) - i yv(v, z), of real order v.

    The slope in z is (hankel2(v - 1, z) - hankel2(v + 1, z)) / 2. Otherwise it is as `hankel1`.
    """
    return complex_value("hankel2", v, z)
