"""What the elementary functions need beyond the array API."""

import numpy as np

from rules.backends.arrays import Array

exp2 = np.exp2
fmod = np.fmod
"""The exact remainder, with the sign of the dividend."""


def from_parts(re: Array, im: Array) -> Array:
    """re + i im for parts of one shape and dtype, keeping signed zeros and infinities."""
    z = np.array(re, np.promote_types(re.dtype, np.complex64))
    z.imag = im
    return z[()]
