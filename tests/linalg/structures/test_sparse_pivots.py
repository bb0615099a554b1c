"""The choice of pivots for a sparse LU: neither the units nor a frequency may spoil it."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import rules
from rules.linalg import slogdet, solve
from rules.linalg.structures.superlu import Factors

SIDE = 30
LINE = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
GRID, EYE = scipy.sparse.kronsum(LINE, LINE, "csr"), scipy.sparse.eye_array(SIDE**2, format="csr")
FREE = 1.0 * (np.arange(SIDE**2) >= SIDE)


def held(how, modulus):
    if how == "multipliers":
        return scipy.sparse.block_array([[modulus * GRID, EYE[:SIDE].T], [EYE[:SIDE], None]])
    return scipy.sparse.diags_array(modulus * FREE) @ GRID + scipy.sparse.diags_array(1 - FREE)


@pytest.mark.parametrize("modulus", [1e-9, 2e11])
@pytest.mark.parametrize("how", ["multipliers", "identity rows"])
def test_constraints_beside_a_stiffness_in_other_units(how, modulus):
    A, n = held(how, modulus), SIDE**2
    u = scipy.sparse.linalg.spsolve(GRID[SIDE:, SIDE:], np.ones(n - SIDE)) / modulus
    b = np.r_[FREE, np.zeros(A.shape[0] - n)]
    assert_allclose(solve(A, b)[SIDE:n], u, rtol=1e-11)
    assert_allclose(rules.grad(lambda f: b @ solve(A, f))(b)[SIDE:n], u, rtol=1e-11)
    size = np.linalg.slogdet(GRID[SIDE:, SIDE:].toarray())[1] + len(u) * np.log(modulus)
    assert_allclose(slogdet(A)[1], size, rtol=1e-12)


@pytest.mark.parametrize("axis", [0, 1])
def test_equations_or_unknowns_in_mixed_units(axis):
    units = 10 ** np.random.default_rng(0).uniform(-8, 8, SIDE**2)
    A, D = GRID - 1.5 * EYE, scipy.sparse.diags_array(units)
    A, x = (A @ D, 1 / units) if axis else (D @ A, np.ones(SIDE**2))
    assert_allclose(solve(A, A @ x), x, rtol=1e-11)


@pytest.mark.parametrize("signs", [GRID, abs(GRID)])
@pytest.mark.parametrize("square", [0.03, 1.5 + 0.01j, 2.95])
def test_a_high_frequency_does_not_fill_in_the_factors(square, signs):
    A = (signs - square * EYE).tocoo()
    factors = Factors(A.data, *A.coords, SIDE**2, False)
    assert factors.lu.nnz <= 1.2 * scipy.sparse.linalg.splu(A.tocsc()).nnz
    assert_allclose(solve(A, A @ np.ones(SIDE**2)), 1, rtol=1e-10)


@pytest.mark.parametrize("transposed", [False, True])
def test_factors_of_rows_in_mixed_units_solve_for_one_vector(transposed):
    A, x = np.array([[1e-9, 3e-9], [2.0, -1]]), np.array([1.0, -2])
    factors = Factors(A.ravel(), *np.indices((2, 2)).reshape(2, 4), 2, False)
    assert factors.scales is not None
    b = np.array([1e-9, 1]) * x
    expected = np.linalg.solve(A.T if transposed else A, b)
    assert_allclose(factors.solve(b, transposed), expected, rtol=1e-13, strict=True)
