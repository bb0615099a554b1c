"""Elementwise kernels that the array API lacks."""

import numpy as np

from rules.backends.arrays import LIBRARY, Array, Numeric

__all__ = ["add_product", "are_plain", "branches_cheaply", "cbrt", "clip", "from_parts", "rsqrt"]


cbrt = np.cbrt
"""The real cube root."""


clip = np.clip
"""`x` limited to two bounds of its own dtype, in one pass. One bound may be None."""


def rsqrt(x: Array) -> Array:
    """1 / sqrt(x)."""
    return 1 / np.sqrt(x)


def from_parts(re: Array, im: Array) -> Array:
    """re + i im, for real arrays of one dtype.

    Unlike `re + 1j * im`, it makes no NaN of an infinite part.
    """
    z = np.empty(np.broadcast_shapes(re.shape, im.shape), np.promote_types(re.dtype, np.complex64))
    z.real, z.imag = re, im
    return z[()]


def are_plain(*arrays: Numeric) -> bool:
    """Whether these are values on the CPU that nothing traces, batches or differentiates."""
    return all(type(x) is np.ndarray or x is None or np.isscalar(x) for x in arrays)


def branches_cheaply(x: Array) -> bool:
    """Whether Python can branch on `x` at little cost: eagerly on the CPU, even under `vmap`.

    Elsewhere it is cheaper to guard every entry, since a compiler fuses the guards.
    """
    return LIBRARY[type(x)] == "numpy"


def add_product(y: Array, a: Array, b: Array, *, sign: int, overwrite: bool) -> Array:
    """y + a b, or y - a b if `sign` is -1.

    With `overwrite`, the caller promises that `y` is a temporary with the result's shape and dtype,
    so it may be reused.
    """
    return y + a * b if sign > 0 else y - a * b
