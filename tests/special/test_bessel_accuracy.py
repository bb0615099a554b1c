"""A coarse run of the Bessel functions' sweep."""

import numpy as np
import pytest

from benchmarks.accuracy_bessel import GRID, LIMITS, NAMES, measure

PAIRS = (*GRID[::9], (0, 24.75), (2**-30, 26), (1000, 1e4))


@pytest.mark.sweep(one_in=2, on_jax=6)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("route", ["NumPy", "torch", "JAX"])
def test_values_and_slopes_are_within_the_limits(name, route):
    for dtype, limits in LIMITS.items():
        errors = measure(name, route, dtype, PAIRS)
        assert errors.any(axis=1).all()
        np.testing.assert_array_less(errors.max(axis=1), limits)
