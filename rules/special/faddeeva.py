"""The error functions of a complex array, accurate relative to the modulus of the result."""

import functools
import math

import numpy as np

from rules.authoring import Array, namespace
from rules.base.elementwise.exponentials import log1p
from rules.special.evaluation import horner, is_single

_ERF_SERIES = [2 / math.pi**0.5 * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(18)]


@functools.cache
def _expansion(count: int) -> tuple[float, list[float]]:
    """L, and the Fourier coefficients of (L² + t²) exp(-t²) in the angle 2 atan(t / L)."""
    length = math.sqrt(count / math.sqrt(2))
    angles = np.arange(1 - 2 * count, 2 * count) * np.pi / (2 * count)
    t = length * np.tan(angles / 2)
    waves = np.cos(np.outer(np.arange(1, count + 1), angles))
    return length, (waves @ (np.exp(-t * t) * (length**2 + t * t)) / (4 * count)).tolist()


def _reflected(z: Array) -> Array:
    """erfcx at whichever of z and -z is in the right half plane, by Weideman's rational series."""
    length, coefficients = _expansion(20 if is_single(z) else 42)
    z = namespace(z).where(z.real < 0, -z, z)
    u = 1 / (length + z)
    return (2 * horner(coefficients, (length - z) * u) * u + math.pi**-0.5) * u


def complex_erfcx(z: Array) -> Array:
    xp, w = namespace(z), _reflected(z)
    return xp.where(z.real < 0, 2 * xp.exp(z * z) - w, w)


def complex_erfc(z: Array) -> Array:
    xp = namespace(z)
    tail = xp.exp(-z * z) * _reflected(z)
    return xp.where(z.real < 0, 2 - tail, tail)


def complex_erf(z: Array) -> Array:
    xp = namespace(z)
    far = 1 - xp.exp(-z * z) * _reflected(z)
    return xp.where(xp.abs(z) < 1, z * horner(_ERF_SERIES, z * z), xp.where(z.real < 0, -far, far))


def principal(w: Array) -> Array:
    """A logarithm, moved to the principal branch."""
    return w - 2j * math.pi * namespace(w).round(w.imag / (2 * math.pi))


def complex_log_ndtr(z: Array) -> Array:
    xp, t = namespace(z), z * -math.sqrt(0.5)
    log_tail = xp.log(_reflected(t) / 2) - t * t
    # log(1 - tail), where the tail may overflow.
    large = log_tail.real > 0
    rest = log1p(-xp.exp(xp.where(large, -log_tail, log_tail)))
    upper = xp.where(large, rest + log_tail + 1j * math.pi, rest)
    return principal(xp.where(t.real < 0, upper, log_tail))
