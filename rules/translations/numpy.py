"""Registers the translations of NumPy's functions."""

import numpy as np

from rules import base
from rules.translations import (
    add_constants,
    add_translations,
    numpy_arrangements,
    numpy_conveniences,
    numpy_elementwise,
    numpy_options,
    numpy_padding,
    numpy_polynomials,
    numpy_sequences,
    numpy_sets,
    numpy_statistics,
    numpy_tensors,
    numpy_ufuncs,
)
from rules.translations.numpy_like import CONSTANTS, FFT, FUNCTIONS
from rules.translations.numpy_linalg import ARRAYS, LINALG, LINALG_PRODUCTS, NUMPY_ONLY, PRODUCTS

_DISCRETE = """
    array_equiv iscomplex isreal isposinf isneginf nanargmax nanargmin flatnonzero lexsort digitize
    diag_indices_from tril_indices_from triu_indices_from ravel_multi_index unravel_index
    gcd lcm bitwise_count packbits unpackbits spacing min_scalar_type einsum_path
"""
"""Functions whose results change only by jumps, beyond those that we list for JAX too."""

add_translations(
    "np", np, {"pad": numpy_padding.pad}, numpy_options.FUNCTIONS, FUNCTIONS, PRODUCTS, ARRAYS
)
add_translations("np", np, numpy_arrangements.FUNCTIONS, numpy_conveniences.FUNCTIONS)
add_translations("np", np, numpy_elementwise.FUNCTIONS, numpy_polynomials.FUNCTIONS)
add_translations("np", np, numpy_sequences.FUNCTIONS, numpy_sets.FUNCTIONS)
add_translations("np", np, numpy_statistics.FUNCTIONS, numpy_tensors.FUNCTIONS)
add_translations("np.lib.stride_tricks", np.lib.stride_tricks, numpy_arrangements.STRIDE_TRICKS)
for _name, _methods in numpy_ufuncs.METHODS.items():
    add_translations(f"np.{_name}", getattr(np, _name), _methods)
add_translations("np.fft", np.fft, FFT)
add_translations("np.linalg", np.linalg, LINALG, LINALG_PRODUCTS, NUMPY_ONLY, numpy_tensors.LINALG)
add_translations("np.polynomial.polynomial", np.polynomial.polynomial, {"polyval": base.polyval})
add_constants("np", np, CONSTANTS + _DISCRETE)
add_constants("np.linalg", np.linalg, "matrix_rank")
for _name in "equal not_equal greater greater_equal less less_equal".split():  # noqa: SIM905
    add_constants(f"np.{_name}", getattr(np, _name), "outer")
for _name in "logical_and", "logical_or", "logical_xor":
    add_constants(f"np.{_name}", getattr(np, _name), "outer reduce accumulate")
