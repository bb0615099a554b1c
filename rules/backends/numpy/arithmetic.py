"""Elementwise kernels that the array API lacks."""

import numpy as np

from rules.backends.arrays import Array

cbrt = np.cbrt
"""The real cube root."""

clip = np.clip
"""`clip(x, low, high)` in one pass, for arrays of one dtype. One bound may be None."""


def rsqrt(x: Array) -> Array:
    """1 / sqrt(x)."""
    return 1 / np.sqrt(x)


def from_parts(re: Array, im: Array) -> Array:
    """re + i im for real arrays of one dtype. Unlike the sum, it keeps infinite parts apart."""
    z = np.empty(np.broadcast_shapes(re.shape, im.shape), np.promote_types(re.dtype, np.complex64))
    z.real, z.imag = re, im
    return z[()]
