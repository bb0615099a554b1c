"""Sylvester equations that are singular, or nearly so in one block only."""

import jax
import numpy as np
import pytest
import scipy.linalg

from rules.linalg import solve_discrete_lyapunov, solve_sylvester
from rules.linalg.functions.split_products import split_product
from tests.support.libraries import host, to


def with_eigenvalue(value, rng, count, n=4):
    """Integer matrices, far from normal, that have this eigenvalue exactly."""
    T = np.triu(rng.integers(-3, 4, (count, n, n)), 1) + np.diag([value, *range(5, 4 + n)])
    L = np.tril(rng.integers(-2, 3, (count, n, n)), -1) + np.eye(n)
    return np.float32(L @ T @ np.round(np.linalg.inv(L)))


def test_a_singular_equation_in_single_precision(library):
    rng = np.random.default_rng(0)
    A, B = with_eigenvalue(1, rng, 2000), with_eigenvalue(-1, rng, 2000)
    A, B, C = (to(library, M) for M in (A, B, np.float32(rng.normal(size=A.shape))))
    assert np.isnan(host(solve_sylvester(A, B, C))).all()
    assert np.isnan(host(solve_discrete_lyapunov(A, C))).all()


def test_decoupled_blocks_are_judged_each_on_its_own_scale():
    M = np.float32([[2, 1], [-1, 3]])
    A, C = scipy.linalg.block_diag(1e-5 * M, 1e5 * M), np.ones((4, 4), "float32")
    want = scipy.linalg.solve_sylvester(*map(np.float64, (A, A, C)))
    np.testing.assert_allclose(solve_sylvester(A, A, C), want, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("product", [split_product, jax.jit(split_product)], ids=["numpy", "jit"])
def test_a_split_product_has_more_digits(product, dtype):
    parts = np.random.default_rng(0).normal(size=(2, 2, 9, 9))
    A, B = (parts[0] + (1j if dtype == "complex64" else 0) * parts[1]).astype(dtype)
    exact, rest = (np.asarray(M, complex) for M in product(A, B))
    assert abs(exact + rest - A.astype(complex) @ B).max() < 3e-8
