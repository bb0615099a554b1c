"""A coarse run of the accuracy sweep."""

import numpy as np
import pytest

from benchmarks import accuracy
from benchmarks.accuracy import TRUTHS


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("truth", TRUTHS, ids=lambda truth: truth.label)
def test_derivative_is_within_the_limit(truth):
    measured = {dtype: accuracy.measure(truth, dtype, 12) for dtype in accuracy.DTYPES}
    assert measured["float64"]
    assert [(d, f) for d, e in measured.items() if e for f in e.failures(truth.limit)] == []


def test_the_sweep_sees_a_small_error_and_a_lost_tail():
    tanh = next(truth for truth in TRUTHS if truth.name == "tanh")
    shifted = tanh._replace(slope=lambda x: tanh.slope(x) * (1 + 40 * np.finfo(float).eps))
    assert len(accuracy.measure(shifted, "float64", 12).failures()) == len(accuracy.OURS)
    native = accuracy.measure(tanh, "float32", 12, native=True).routes
    assert min(native[route].max() for route in accuracy.NATIVE) > accuracy.LIMIT
