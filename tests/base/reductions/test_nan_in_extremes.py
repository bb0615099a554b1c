"""On the CPU, XLA's own `max` and `min` of large arrays pass over NaN."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rules import base, linalg

FUNCTIONS = {
    "max of rows": (lambda x: base.max(x, axis=1), lambda x: x.max(1)),
    "min of columns": (lambda x: base.min(x, axis=0, keepdims=True), lambda x: x.min(0)[None]),
    "max": (base.max, np.max),
    "norm of rows": (lambda x: linalg.norm(x, np.inf, axis=1), lambda x: abs(x).max(1)),
    "matrix norm": (lambda x: linalg.matrix_norm(x, ord=1), lambda x: np.linalg.norm(x, 1)),
}


@pytest.mark.parametrize("run", [jax.jit, lambda f: f], ids=["jit", "eager"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_large_array_keeps_its_nan(name, run):
    x, (ours, theirs) = np.ones((30, 10_000), "float32"), FUNCTIONS[name]
    x[3, 517], x[5, 0], x[5, 1] = np.nan, np.inf, -np.inf
    assert_array_equal(run(ours)(jax.numpy.asarray(x)), theirs(x))
