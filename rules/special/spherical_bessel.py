"""The spherical Bessel functions of whole order, of real or complex input. They run on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules._internal import library_of
from rules.authoring import (
    Array,
    NoTangent,
    Numeric,
    Option,
    common_shape,
    elementwise,
    kind,
    like,
    not_implemented,
    promote,
)
from rules.special.evaluation import evaluate
from rules.special.host import on_host

_SIGNS = {"j": (1, -1), "y": (1, -1), "i": (1, 1), "k": (-1, -1)}
"""Those of n f(n - 1) and (n + 1) f(n + 1), whose sum is 2n + 1 times the slope of f(n)."""


def _by_scipy(n: np.ndarray, z: np.ndarray, letter: str) -> np.ndarray:
    from scipy import special

    # Adding 0 clears an imaginary part of -0, at which SciPy takes the wrong square root.
    y = getattr(special, f"spherical_{letter}n")(n.astype(int), z + 0)
    if letter in "ji":  # SciPy's underflow early, since they divide by √z last.
        tiny = (abs(z) < 1e-9) & (z != 0)
        y[tiny] = z[tiny] ** n[tiny] / special.factorial2(2 * n[tiny].astype(int) + 1)
    return y


def _kernel(n: np.ndarray, z: np.ndarray, letter: str, count: int) -> np.ndarray:
    """The derivative of order `count`, by a recurrence that does not divide by z."""
    (below, above), is_valid = _SIGNS[letter], (n.real >= 0) & (n.real % 1 == 0)
    n = np.where(is_valid, n.real, 0)
    weights: dict[int, Any] = {0: 1}
    for _ in range(count):
        before, weights = weights, {}
        for step, weight in before.items():
            m = n + step
            weights[step - 1] = weights.get(step - 1, 0) + below * weight * m / (2 * m + 1)
            weights[step + 1] = above * weight * (m + 1) / (2 * m + 1)
    terms = [w * _by_scipy(np.maximum(n + step, 0), z, letter) for step, w in weights.items()]
    # At the pole the highest order outgrows the others.
    y = np.where(np.isinf(terms[-1]), terms[-1], sum(terms))
    return np.where(is_valid, y, np.nan)


def _on_host(z: Array, n: Numeric, letter: str, count: int) -> Array:
    return on_host(like(n, z), z, kernel=_kernel, options=(letter, count))


def _value(letter: str, n: Numeric, z: Numeric, count: int) -> Numeric:
    name = f"spherical_{letter}n"
    if kind(n) not in "if":
        raise TypeError(f"{name}: the order n must be a whole number, or an array of them")
    common_shape(name, getattr(n, "shape", ()), getattr(z, "shape", ()))
    z = z if library_of(z, n) == library_of(z) else promote(z, n)[0]
    return evaluate(_on_host, z, n=n, letter=letter, count=count)


def _in_order(y: Array, n: Numeric, *args: Any, **options: Any) -> Any:
    if kind(n) != "f":
        return NoTangent()
    return not_implemented("a spherical Bessel function has no derivative in its whole order")


@elementwise(
    _in_order,
    lambda y, n, z, *, letter, count: _derivative(n, z, letter=letter, count=count + 1),
    types=[Numeric, Numeric],
    literals=[0],
)
def _derivative(n: Numeric, z: Array, *, letter: str, count: int) -> Array:
    return _value(letter, n, z, count)


def _slope(letter: str) -> Callable[..., Array]:
    return lambda y, n, z, derivative: _derivative(n, z, letter=letter, count=1 + bool(derivative))


_TYPES = [Numeric, Numeric, object]


@elementwise(_in_order, _slope("j"), None, types=_TYPES, literals=[0])
def spherical_jn(n: Numeric, z: Numeric, derivative: Option = False) -> Numeric:
    """The spherical Bessel function of the first kind, √(π / 2z) jv(n + 1/2, z), or its slope.

    With f(n) for this function, the slope is (n f(n - 1) - (n + 1) f(n + 1)) / (2n + 1). Every
    higher derivative works, at z = 0 too.

    n has no derivative, and gives NaN if it is negative or not a whole number. z may be
    complex. It runs on the host.
    """
    return _value("j", n, z, int(bool(derivative)))


@elementwise(_in_order, _slope("y"), None, types=_TYPES, literals=[0])
def spherical_yn(n: Numeric, z: Numeric, derivative: Option = False) -> Numeric:
    """The spherical Bessel function of the second kind, √(π / 2z) yv(n + 1/2, z), or its slope.

    It has a pole at z = 0. Its arguments and the formula of its slope are those of `spherical_jn`.
    """
    return _value("y", n, z, int(bool(derivative)))


@elementwise(_in_order, _slope("i"), None, types=_TYPES, literals=[0])
def spherical_in(n: Numeric, z: Numeric, derivative: Option = False) -> Numeric:
    """The modified spherical Bessel function √(π / 2z) iv(n + 1/2, z), or its slope.

    With f(n) for this function, the slope is (n f(n - 1) + (n + 1) f(n + 1)) / (2n + 1). Otherwise
    it is as `spherical_jn`.
    """
    return _value("i", n, z, int(bool(derivative)))


@elementwise(_in_order, _slope("k"), None, types=_TYPES, literals=[0])
def spherical_kn(n: Numeric, z: Numeric, derivative: Option = False) -> Numeric:
    """The modified spherical Bessel function √(π / 2z) kv(n + 1/2, z), or its slope.

    With f(n) for this function, the slope is -(n f(n - 1) + (n + 1) f(n + 1)) / (2n + 1). It has a
    pole at z = 0. Its arguments are those of `spherical_jn`.
    """
    return _value("k", n, z, int(bool(derivative)))
