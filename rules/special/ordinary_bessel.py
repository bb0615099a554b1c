"""The Bessel functions of real order, differentiable to any order in both arguments."""

import functools
from typing import Any

from rules._internal import routines
from rules.authoring import Array, Numeric, elementwise, is_complex, namespace
from rules.special import ordinary_bessel_kernels as kernels
from rules.special.complex_bessel import complex_value, slopes
from rules.special.evaluation import evaluate, require_real


def _run(name: str, m: int, n: int, v: Array, x: Array) -> list[Array]:
    return [kernels.derivative(v, x, name, m, n)]


def _on_host(v: Array, x: Array, name: str, m: int = 0, n: int = 0) -> Array:
    v, x = namespace(v, x).broadcast_arrays(v, x)
    return routines.call_on_host(functools.partial(_run, name, m, n), [x], [v, x])[0]


@elementwise(
    lambda y, v, x, *, name, m, n: _derivative(v, x, name=name, m=m + 1, n=n),
    lambda y, v, x, *, name, m, n: _derivative(v, x, name=name, m=m, n=n + 1),
)
def _derivative(v: Array, x: Array, *, name: str, m: int, n: int) -> Array:
    """The m-th in v and the n-th in x."""
    return evaluate(_on_host, v, x, name=name, m=m, n=n)


def _value(name: str, v: Numeric, z: Numeric) -> Numeric:
    if is_complex(v) or is_complex(z):
        return complex_value(name, v, z)
    require_real(name, v, z)
    return evaluate(_on_host, v, z, name=name)


def _slopes(name: str) -> list[Any]:
    return slopes(
        name,
        lambda v, x: _derivative(v, x, name=name, m=1, n=0),
        lambda v, x: _derivative(v, x, name=name, m=0, n=1),
    )


@elementwise(*_slopes("jv"), literals=[0])
def jv(v: Numeric, z: Numeric, /) -> Numeric:
    """The Bessel function of the first kind, of real order v and argument z.

    The slope in z is (jv(v - 1, z) - jv(v + 1, z)) / 2. The slope in v is the real part of the
    integral of i w exp(z sinh w - v w) / π from -∞ to ∞ + π i. Every higher derivative works.

    A negative z gives NaN unless v is whole, and the slope in v is NaN there. A derivative that is
    infinite at z = 0 may be NaN. It runs on the host, vectorized, in double precision.

    A complex z gives the principal branch. Derivatives in v then have the range of `hankel1`.
    """
    return _value("jv", v, z)


@elementwise(*_slopes("yv"), literals=[0])
def yv(v: Numeric, z: Numeric, /) -> Numeric:
    """The Bessel function of the second kind, of real order v and argument z.

    The slope in z is (yv(v - 1, z) - yv(v + 1, z)) / 2. The slope in v is the imaginary part of the
    integral in `jv`. Every higher derivative works.

    It is -inf at z = 0 for v ≥ 0, and NaN for negative z. A derivative that overflows near z = 0
    may be NaN. It runs on the host, vectorized, in double precision.

    A complex z gives the principal branch. Derivatives in v then have the range of `hankel1`.
    """
    return _value("yv", v, z)
