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
    numpy_arrangements,
    numpy_conveniences,
    numpy_elementwise,
    numpy_polynomials,
    numpy_sequences,
    numpy_sets,
    numpy_statistics,
    numpy_tensors,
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

_DISCRETE = """
    array_equiv iscomplex isreal isposinf isneginf nanargmax nanargmin flatnonzero lexsort digitize
    diag_indices_from tril_indices_from triu_indices_from ravel_multi_index unravel_index
    gcd lcm bitwise_count packbits unpackbits spacing min_scalar_type einsum_path
"""
"""Functions whose results change only by jumps, beyond those that we list for JAX too."""

add_translations("np", np, _OWN, FUNCTIONS, PRODUCTS, ARRAYS)
add_translations("np", np, numpy_arrangements.FUNCTIONS, numpy_conveniences.FUNCTIONS)
add_translations("np", np, numpy_elementwise.FUNCTIONS, numpy_polynomials.FUNCTIONS)
add_translations("np", np, numpy_sequences.FUNCTIONS, numpy_sets.FUNCTIONS)
add_translations("np", np, numpy_statistics.FUNCTIONS, numpy_tensors.FUNCTIONS)
add_translations("np.lib.stride_tricks", np.lib.stride_tricks, numpy_arrangements.STRIDE_TRICKS)
for _name, _translation in numpy_conveniences.OUTER.items():
    add_translations(f"np.{_name}", getattr(np, _name), {"outer": _translation})
add_translations("np.fft", np.fft, FFT)
add_translations("np.linalg", np.linalg, LINALG, LINALG_PRODUCTS, NUMPY_ONLY, numpy_tensors.LINALG)
add_translations("np.polynomial.polynomial", np.polynomial.polynomial, {"polyval": base.polyval})
add_constants("np", np, CONSTANTS + _DISCRETE)
add_constants("np.linalg", np.linalg, "matrix_rank")
for _name in "equal not_equal greater greater_equal less less_equal".split():  # noqa: SIM905
    add_constants(f"np.{_name}", getattr(np, _name), "outer")
for _name in "logical_and", "logical_or", "logical_xor":
    add_constants(f"np.{_name}", getattr(np, _name), "outer reduce accumulate")
