"""Where the default changes method, the cost does not jump, and a singular system says so."""

import numpy as np
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import rules
from rules import fixed_point, linalg, root
from tests.support.libraries import gradient


@pytest.mark.parametrize("limit", [512, 2048])
def test_no_cliff_just_past_a_limit(limit):
    def evaluations(n):
        y = np.random.default_rng(0).poisson(np.exp(np.sin(np.arange(n) / 60)))
        off, calls = np.full(n - 1, -54.0), []

        def score(u, d):
            calls.append(1)
            return linalg.Tridiagonal(off, d, off) @ u + np.exp(u) - y

        rules.grad(lambda d: root(score, np.zeros(n), d).sum())(np.full(n, 108.0))
        return len(calls)

    assert evaluations(limit + 8) < 5 * evaluations(limit - 12)


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize(("route", "shuffled"), [("numpy", False), ("autograd", True)])
def test_a_stiff_sparse_system_whose_pattern_grows(route, shuffled):
    n, rng = 2100, np.random.default_rng(0)
    order = rng.permutation(n) if shuffled else np.arange(n)
    K = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)).tocsr()
    K, x, far = K[order][:, order], rng.uniform(1, 2, n), np.roll(np.arange(n), 7)
    slopes = scipy.sparse.csr_array((2e-7 * x[far], (np.arange(n), far)))

    def f(u, b):
        return linalg.matmul(K, u) + 1e-7 * u[far] ** 2 - b

    bar = gradient(route, root, f, np.zeros(n), K @ x + 1e-7 * x[far] ** 2, wrt=2)
    assert_allclose(bar, scipy.sparse.linalg.spsolve((K + slopes).T, np.ones(n)), rtol=1e-7)


@pytest.mark.parametrize("n", [60, 70, 600])
def test_the_derivative_of_a_fixed_point_on_which_gmres_stagnates(n):
    """x = x - (P x - b) for a cyclic shift P, which no short Krylov space inverts."""

    def first(b):
        f = lambda x, b: x - np.roll(x, 1) + b  # noqa: E731
        return fixed_point(f, 0 * b, b, solver=lambda f, x, b: np.roll(b, -1))[0]

    assert_allclose(rules.grad(first)(np.arange(1.0, n + 1)), np.eye(n)[1], atol=1e-12)


@pytest.mark.parametrize("n", [4, 100])
def test_a_singular_fixed_point_says_that_it_is_singular(n):
    def first(P):
        P = P / P.sum(1, keepdims=True)
        return fixed_point(lambda p, P: p @ P, np.full(n, 1 / n), P)[0]

    with pytest.raises(RuntimeError, match="derivative did not converge: .* is singular"):
        rules.grad(first)(np.random.default_rng(0).uniform(size=(n, n)))


@pytest.mark.parametrize(("n", "given"), [(6, False), (6, True), (2100, False), (2100, True)])
def test_a_floating_body_says_that_it_is_singular(n, given):
    K = linalg.Tridiagonal(-np.ones(n - 1), np.r_[1, np.full(n - 2, 2.0), 1], -np.ones(n - 1))

    def solved(b):
        jacobian = (lambda u, b: K) if given else None
        return root(lambda u, b: K @ u - b, np.zeros(n), b, jacobian=jacobian, max_iterations=3)

    with pytest.raises(RuntimeError, match="value did not converge .* is singular"):
        solved(np.ones(n))
    with pytest.raises(RuntimeError, match="derivative did not converge: .* is singular"):
        rules.grad(lambda b: solved(b)[0])(np.zeros(n))


def test_a_light_singular_member_is_not_hidden_by_the_others():
    """The last three unknowns float. Rounding keeps their matrix from being exactly singular."""
    stiff = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(600, 600))
    floating = np.array([[0.1, -0.1, 0], [-0.1, 0.1 + 0.2, -0.2], [0, -0.2, 0.2]])
    K, weights = scipy.sparse.block_diag([stiff, floating], "csr"), np.r_[np.ones(600), [1e-9] * 3]

    def gradient_with(**options):
        f = lambda u, b: linalg.matmul(K, u) - b  # noqa: E731
        return rules.grad(lambda b: weights @ root(f, 0 * b, b, **options))(np.zeros(603))

    with pytest.raises(RuntimeError, match="singular"):
        gradient_with(jacobian=lambda u, b: K)
    i = np.arange(1, 601)
    assert_allclose(gradient_with(throw=False), np.r_[i * (601 - i) / 2, [np.nan] * 3])


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("route", ["numpy", "jit"])
def test_one_nan_in_a_long_cotangent_is_passed_on(route):
    """From 4,096 entries on, XLA's `max` passes over NaN."""
    y_bar = np.ones(5000)
    y_bar[37] = np.nan
    args = lambda x, a: x / 2 + a, np.zeros(5000), np.ones(5000)
    assert np.isnan(gradient(route, fixed_point, *args, wrt=2, y_bar=y_bar)[37])
