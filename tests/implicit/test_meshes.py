"""Newton's method on a fine mesh, where the equations next to a support have the smallest terms."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import rules
from rules.linalg import Diagonal


@pytest.mark.parametrize("throw", [True, False])
def test_a_hardening_bar_on_a_penalty_takes_few_steps(throw):
    n = 700
    B = scipy.sparse.diags_array([-1.0, 1], offsets=[0, 1], shape=(n, n + 1), format="csr")
    support, tip = Diagonal(1e12 * np.eye(1, n + 1)[0]), np.eye(1, n + 1, n)[0]

    def strain(load):
        u = rules.root(
            lambda u, load: B.T @ (B @ u + (B @ u) ** 3) + support @ u - load * tip,
            np.zeros(n + 1),
            load,
            jacobian=lambda u, _: B.T @ Diagonal(1 + 3 * (B @ u) ** 2) @ B + support,
            max_iterations=12,
            throw=throw,
        )
        return u[-1] / n

    assert_allclose([strain(10.0), rules.grad(strain)(10.0)], [2, 1 / 13], rtol=1e-9)
