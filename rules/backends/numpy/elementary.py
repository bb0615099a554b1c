"""What the elementary functions need beyond the array API."""

import numpy as np

from rules.backends.arrays import Array

cosh, sinh = np.cosh, np.sinh

exp2 = np.exp2
fmod = np.fmod


def sech(x: Array) -> Array:
    e = np.exp(-np.abs(x))
    return 2 * e / (1 + e * e)


def tanh_differential(t: Array, x: Array) -> Array:
    divisor = np.cosh(x)
    return t / divisor / divisor
