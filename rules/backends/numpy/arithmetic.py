"""Elementwise kernels that the array API lacks."""

import numpy as np

from rules.backends.arrays import Array

cbrt = np.cbrt

clip = np.clip


def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


def from_parts(re: Array, im: Array) -> Array:
    z = np.empty(np.broadcast_shapes(re.shape, im.shape), np.promote_types(re.dtype, np.complex64))
    z.real, z.imag = re, im
    return z[()]
