"""Registers the translations of NumPy's functions."""

from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, Numeric, Option
from rules.base.elementwise.rounding import round_to_decimals
from rules.translations import (
    Translations,
    add_constants,
    add_translations,
    numpy_conveniences,
    uncovered,
)
from rules.translations.numpy_like import CONSTANTS, FFT, FUNCTIONS, as_dtype, is_whole
from rules.translations.numpy_linalg import ARRAYS, LINALG, LINALG_PRODUCTS, NUMPY_ONLY, PRODUCTS


def _clip(
    a: Numeric, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("np.clip: give a_min and a_max, or min and max, not both")
    return base.clip(a, min if a_min is None else a_min, max if a_max is None else a_max)


def _full(shape: Any, fill_value: Numeric, dtype: Any = None) -> Array:
    return as_dtype(base.full(shape, fill_value), dtype)


def _reciprocal(x: Numeric, /) -> Array:
    """An integer is refused, since NumPy truncates its reciprocal."""
    return uncovered("np.reciprocal", dtype="integer") if is_whole(x) else base.reciprocal(x)


def _round(a: Numeric, decimals: Option = 0) -> Array:
    return round_to_decimals(a, decimals)


_OWN: Translations = {
    "round around": _round,
    "clip": _clip,
    "full": _full,
    "reciprocal": _reciprocal,
}

add_translations("np", np, _OWN, FUNCTIONS, PRODUCTS, ARRAYS)
add_translations("np", np, numpy_conveniences.FUNCTIONS)
for _name, _translation in numpy_conveniences.OUTER.items():
    add_translations(f"np.{_name}", getattr(np, _name), {"outer": _translation})
add_translations("np.fft", np.fft, FFT)
add_translations("np.linalg", np.linalg, LINALG, LINALG_PRODUCTS, NUMPY_ONLY)
add_translations("np.polynomial.polynomial", np.polynomial.polynomial, {"polyval": base.polyval})
add_constants("np", np, CONSTANTS)
