import numpy as np
from numpy.testing import assert_allclose

from examples import gaussian_process
from rules import linalg


def test_both_frameworks_fit_the_repeated_inputs():
    results, (X, y) = gaussian_process.main(), gaussian_process.data()

    def loss(parameters):
        return gaussian_process.loss(linalg, parameters, X, y)

    differences = [(loss(step) - loss(-step)) / 2e-5 for step in 1e-5 * np.eye(4)]
    for label in "torch, ours", "JAX, ours":
        gradient, (short, long, _, noise) = results[label]
        assert_allclose(gradient, differences, atol=1e-6)
        assert short < long / 2 and 0.08 < noise < 0.12
