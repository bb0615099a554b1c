"""NumPy's functions."""

from typing import Any

import numpy as np

from rules import base
from rules.backends.arrays import Array, Numeric
from rules.keys import add_constants, add_keys
from rules.keys.numpy_like import CONSTANTS, FFT, FUNCTIONS, as_dtype
from rules.keys.numpy_linalg import ARRAYS, LINALG, LINALG_PRODUCTS, NUMPY_ONLY, PRODUCTS


def _clip(
    a: Numeric, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("np.clip: give a_min and a_max, or min and max, not both")
    return base.clip(a, min if a_min is None else a_min, max if a_max is None else a_max)


def _full(shape: Any, fill_value: Numeric, dtype: Any = None) -> Array:
    return as_dtype(base.full(shape, fill_value), dtype)


add_keys("np", np, FUNCTIONS, PRODUCTS, ARRAYS, {"clip": _clip, "full": _full})
add_keys("np.fft", np.fft, FFT)
add_keys("np.linalg", np.linalg, LINALG, LINALG_PRODUCTS, NUMPY_ONLY)
add_keys("np.polynomial.polynomial", np.polynomial.polynomial, {"polyval": base.polyval})
add_constants("np", np, CONSTANTS)
