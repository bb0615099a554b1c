"""Bessel functions of real order and complex argument, on NumPy in double precision.

The values are SciPy's, and a derivative in z is a combination of nearby orders. For `ive`, whose
scale is not holomorphic, the n-th derivative stands for exp(-|Re z|) (d/dz - sign(Re z))ⁿ iv(v, z).
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from rules.special.complex_bessel_orders import in_order
from rules.special.ordinary_bessel_kernels import exp_i_pi

_SIGNS = {"i": (1, 1), "k": (-1, -1)}
"""Those of the orders v - 1 and v + 1 in twice the slope, where they are not 1 and -1."""
_TERMS = 40


def _value(name: str, v: np.ndarray, z: np.ndarray) -> np.ndarray:
    """SciPy's, but for two faults of its scaled functions beyond |v| = 86.

    Its `kve` is often 0 in the left half plane, so it is continued from -z. Its `ive` of a negative
    order loses the term in K, there and where exp(-2z) underflows, so it is reflected here.
    """
    from scipy import special

    if name not in ("ive", "kve"):
        return getattr(special, name)(v, z)
    left, side = z.real < 0, np.where(z.imag < 0, -1, 1)
    if name == "ive":
        w = np.where(left, -z, z)
        y, reflected = special.ive(abs(v), w), (v < 0) & (v != np.round(v))
        a, w = -v[reflected], w[reflected]
        second = special.kve(a, w) * np.exp(-w) * np.exp(-w.real)
        y[reflected] += 2 / np.pi * exp_i_pi(a).imag * second
        return np.where(left, y * exp_i_pi(side * v), y)
    y = special.kve(v, z)
    lost = left & (y == 0)
    a, z, side = abs(v[lost]), z[lost], side[lost]
    first = special.kve(a, -z) * np.exp(z) * np.exp(z) * exp_i_pi(-side * a)
    y[lost] = first - 1j * np.pi * side * special.ive(a, -z) * np.exp(1j * z.imag)
    return y


def _by_neighbours(
    f: Callable[..., np.ndarray], v: np.ndarray, z: np.ndarray, n: int, below: int, above: int
) -> np.ndarray:
    weights = [math.comb(n, k) * below ** (n - k) * above**k / 2**n for k in range(n + 1)]
    return np.sum([w * f(v + (2 * k - n), z) for k, w in enumerate(weights)], axis=0)


def _by_higher_orders(
    f: Callable[..., np.ndarray], v: np.ndarray, z: np.ndarray, n: int, above: int
) -> np.ndarray:
    """By f' = v f / z ± f(v + 1). Weight k is that of f(v + k) / z^(n - k)."""
    weights = [np.ones_like(v)]
    for j in range(n):
        pairs = enumerate(zip([*weights, 0 * v], [0 * v, *weights]))
        weights = [(v + (2 * k - j)) * same + above * lower for k, (same, lower) in pairs]
    y = np.zeros_like(z)
    for k, w in enumerate(weights):
        y = y / z + w * f(v + k, z)
    return y


def _of_unscaled(v: np.ndarray, z: np.ndarray, name: str, m: int, n: int) -> np.ndarray:
    """The derivative of the function without its scale, times that scale."""
    f = functools.partial(in_order, name, m=m) if m else functools.partial(_value, name)
    below, above = _SIGNS.get(name[0], (1, -1))
    if n == 0:
        return f(v, z)
    y = _by_neighbours(f, v, z, n, below, above)
    if m:
        return y
    # Rounding v - 1 would lose a small v, which near z = 0 is all of the slope.
    small = (v != 0) & (abs(v) < 0.01) & (z != 0)
    y[small] = _by_higher_orders(f, v[small], z[small], n, above)
    return y


def _relative_derivative(v: np.ndarray, z: np.ndarray, rate: np.ndarray, n: int) -> np.ndarray:
    """That of Hankel's series in rate / z, with its factor 1 / √z, over the series itself."""
    term, series, derived = np.ones_like(z), np.zeros_like(z), np.zeros_like(z)
    for k in range(_TERMS):
        series += term
        derived += term * math.prod(-(k + j + 0.5) for j in range(n))
        term = term * rate * (4 * v * v - (2 * k + 1) ** 2) / (8 * (k + 1)) / z
    return derived / series * (1 / z) ** n


def _of_scaled(v: np.ndarray, z: np.ndarray, name: str, m: int, n: int) -> np.ndarray:
    """By Leibniz's rule, and where that cancels by the asymptotic series."""
    rate = np.ones_like(v) if name == "kve" else -np.sign(z.real)
    parts = [_of_unscaled(v, z, name, m, k) for k in range(n + 1)]
    y = np.sum([math.comb(n, k) * rate ** (n - k) * part for k, part in enumerate(parts)], axis=0)
    if m:
        return y
    # Near the imaginary axis I has a second exponential, which the series leaves out.
    far = (abs(z) > np.maximum(_TERMS, v * v / 8)) & ((name == "kve") | (abs(z.real) > 25))
    y[far] = parts[0][far] * _relative_derivative(v[far], z[far], rate[far], n)
    return y


def derivative(v: np.ndarray, z: np.ndarray, name: str, m: int, n: int) -> np.ndarray:
    """SciPy's function of this name, differentiated m times in v and n times in z."""
    method = _of_scaled if n and name in ("ive", "kve") else _of_unscaled
    return method(v.real, z.astype(complex), name, m, n)
