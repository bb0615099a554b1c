"""J, Y and K of orders 0 and 1, with their derivatives, on NumPy in double precision."""

import math

import numpy as np

_STEP = 0.2


def _far_out(x: np.ndarray, name: str) -> np.ndarray:
    """J or Y for |x| > 1000, by Hankel's expansion. SciPy rounds x - π/4, and loses the phase."""
    order, size, total = int(name[1]), abs(x), np.ones_like(x)
    for k in range(6, 0, -1):
        total = 1 + total * 1j * (4 * order - (2 * k - 1) ** 2) / (8 * k) / size
    hankel = np.exp(1j * size) * (-1 - 1j if order else 1 - 1j) * total / np.sqrt(size)
    y = hankel.real * np.sign(x) ** order if name[0] == "j" else hankel.imag
    return y / math.sqrt(math.pi)


def _value(x: np.ndarray, name: str) -> np.ndarray:
    from scipy import special

    y = getattr(special, name)(x)
    if name[0] != "k" and (far := (abs(x) if name[0] == "j" else x) > 1000).any():
        y[far] = _far_out(x[far], name)
    if name == "j1":  # SciPy's underflows on the way.
        y = np.where(abs(x) < 1e-9, x / 2, y)
    if name[0] == "k":  # So does its log(x / 2), where XLA flushes subnormal numbers to 0.
        leading = 1 / x if name[1] == "1" else math.log(2) - np.euler_gamma - np.log(x)
        y = np.where((x > 0) & (x < 1e-300), leading, y)
    return np.where(np.isinf(x) if name[0] == "j" else x == np.inf, 0, y)


def _orders(x: np.ndarray, name: str, top: int, factor: float) -> list[np.ndarray]:
    """The orders from 0 to `top`, times a factor that comes first lest they overflow."""
    from scipy import special

    found = [factor * _value(x, f"{name[0]}{order}{name[2:]}") for order in (0, 1)]
    for m in range(1, top):
        y = 2 * m / x * found[m] + (found[m - 1] if name[0] == "k" else -found[m - 1])
        if name[0] == "j":  # Its recurrence is unstable at orders above x.
            small = abs(x) < m + 1
            y[small] = factor * special.jv(m + 1, x[small])
        found.append(y)
    return found


def _by_recurrence(x: np.ndarray, name: str, n: int) -> np.ndarray:
    """A slope is a combination of the orders beside it, and for a scaled K of its own too."""
    order, is_k = int(name[1]), name[0] == "k"
    weights = np.ones(1)
    for _ in range(n):
        weights = np.convolve(weights, [-1, 2 * name.endswith("e"), -1] if is_k else [1, 0, -1])
    found = _orders(x, name, order + n, 0.5**n)
    y = np.zeros_like(x)
    for m, weight in enumerate(weights, order - n):
        if weight:
            y += weight * (1 if is_k or m >= 0 else (-1) ** m) * found[abs(m)]
    if name[0] == "j":
        return y
    # Near 0 the highest order outgrows the others.
    overflows = (x >= 0) & (x < 1) & ~np.isfinite(y)
    return np.where(overflows, (-1) ** (n if is_k else n + 1) * np.inf, y)


def _by_quadrature(x: np.ndarray, order: int, n: int) -> np.ndarray:
    """A scaled K for x > 1, where its recurrence cancels.

    It is the integral over all s of exp(-s²) (1 + order w) / √(x (2 + w)), with w = s² / x. Each
    derivative puts a factor -w under that. The trapezoidal rule converges fast.
    """
    total = np.zeros_like(x)
    for s in _STEP * np.arange(1, 35 + n):
        w = s * s / x
        total += math.exp(-s * s) * (-s * s) ** n * (1 + order * w) / np.sqrt(2 + w)
    return 2 * _STEP * total * x ** -(n + 0.5)


def derivative(x: np.ndarray, name: str, n: int) -> np.ndarray:
    """The n-th derivative of SciPy's function of this name, such as "j1" or "k0e"."""
    if n == 0:
        return _value(x, name)
    y = _by_recurrence(x, name, n)
    if name.endswith("e"):
        y[x > 1] = _by_quadrature(x[x > 1], int(name[1]), n)
    return y
