import numpy as np
import scipy.linalg
from numpy.testing import assert_allclose

from examples import tuned_masses
from examples.tuned_masses import DENSITY, LENGTH, RIGIDITY, TARGETS
from rules.linalg import to_dense


def test_the_bare_bar_rings_as_beam_theory_says():
    roots = np.array([4.7300407449, 7.8532046241, 10.9956078380])  # Of cos x cosh x = 1.
    found = tuned_masses.modes(np.zeros(201), tuned_masses.uniform_bar(200))[0]
    assert_allclose(2 * np.pi * found, (roots / LENGTH) ** 2 * (RIGIDITY / DENSITY) ** 0.5, 1e-6)


def test_both_frameworks_tune_the_bar_and_draw_it(tmp_path):
    results, bar = tuned_masses.main(tmp_path / "bar.png", 20), tuned_masses.uniform_bar(20)
    assert list(results) == ["torch", "JAX"]
    for weights in results.values():
        M = to_dense(bar.mass) + np.diag(np.kron(weights, [1, 0]))
        w = scipy.linalg.eigh(to_dense(bar.stiffness), M)[0]
        assert_allclose(w[2:5] ** 0.5 / (2 * np.pi), TARGETS, rtol=1e-4)
        assert weights.min() >= 0
    assert (tmp_path / "bar.png").stat().st_size > 1000
