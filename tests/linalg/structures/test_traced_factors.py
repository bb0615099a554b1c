"""A constant SciPy matrix, scaled by a number that `rules.grad` traces."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import rules
from rules.linalg import solve

K = np.array([[2, -1, 0], [-1, 2, -1], [0, -1, 1]])
FORMATS = ["csr", "csc", "coo", "dia", "bsr"]


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_damped_response(form, kind):
    def response(w, K, M):
        return abs(solve(K / (1 + w) + M * (0.1j * w) - w**2 * M, np.ones(3))[-1])

    parts = K, np.diag([1.0, 2, 3])
    sparse = [*map(getattr(scipy.sparse, f"{form}_{kind}"), parts)]
    for derivative in rules.grad, lambda f: rules.grad(rules.grad(f)):
        found = derivative(lambda w: response(w, *sparse))(0.7)
        assert_allclose(found, derivative(lambda w: response(w, *parts))(0.7), rtol=1e-12)


def test_integers_keep_single_precision():
    def tip(c):
        x = solve(c * scipy.sparse.csr_array(K, dtype=np.int8), np.ones(3, np.float32))
        assert x.dtype == np.float32
        return x[-1]

    assert_allclose(rules.grad(tip)(np.float32(2)), -6 / 4, rtol=1e-6)
