"""What the elementary functions need beyond the array API."""

import numpy as np

from rules.backends.arrays import Array

__all__ = ["cosh", "exp2", "fmod", "sech", "sinh", "tanh_differential"]


cosh, sinh = np.cosh, np.sinh
"""These must be finite wherever the true value is, even where exp(x) overflows."""


exp2 = np.exp2
"""2 to the power x."""

fmod = np.fmod
"""The exact remainder, with the sign of the dividend."""


def sech(x: Array) -> Array:
    """1 / cosh x, for real x."""
    e = np.exp(-np.abs(x))
    return 2 * e / (1 + e * e)


def tanh_differential(t: Array, x: Array) -> Array:
    """t sech² x, computed without forming sech² x, which may underflow when the product does not.

    The caller repairs a result that is not finite.
    """
    divisor = np.cosh(x)
    return t / divisor / divisor
