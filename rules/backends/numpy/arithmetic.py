"""Elementwise kernels that the array API lacks."""

import numpy as np

from rules.backends.arrays import LIBRARY, Array, Numeric

cbrt = np.cbrt

clip = np.clip


def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


def from_parts(re: Array, im: Array) -> Array:
    z = np.empty(np.broadcast_shapes(re.shape, im.shape), np.promote_types(re.dtype, np.complex64))
    z.real, z.imag = re, im
    return z[()]


def are_plain(*arrays: Numeric) -> bool:
    return all(type(x) is np.ndarray or x is None or np.isscalar(x) for x in arrays)


def branches_cheaply(x: Array) -> bool:
    return LIBRARY[type(x)] == "numpy"


def add_product(y: Array, a: Array, b: Array, *, sign: int, overwrite: bool) -> Array:
    return y + a * b if sign > 0 else y - a * b
