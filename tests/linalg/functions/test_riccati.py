import jax
import mpmath as mp
import numpy as np
import pytest
import scipy.linalg
import torch

import rules
from rules.linalg import solve_continuous_are, solve_discrete_are
from rules.testing import check_rule
from tests.support.libraries import gradient, hessian, host, to
from tests.support.riccati import exact_riccati
from tests.support.samples.table import normal

both = pytest.mark.parametrize("f", [solve_continuous_are, solve_discrete_are])
A, B, Q, R = normal(3, 3) / 2, normal(3, 2), np.eye(3), np.eye(2)


def rotated(a, b, q, seed):
    T = np.linalg.qr(normal(*a.shape, seed=seed))[0]
    return T @ a @ T.T, T @ b, T @ q @ T.T


@pytest.mark.sweep(one_in=2)
@both
@pytest.mark.parametrize(("library", "order"), [("numpy", 1), ("torch", 2), ("jax", 2)])
def test_descriptor_and_cross_term_in_a_complex_batch(f, library, order):
    a, b, e, s = (normal(2, k, seed=i, complex=True) for i, k in enumerate([2, 1, 2, 1]))
    q, r, e, s = 3 * np.eye(2), np.array([[[1.0]], [[2.0]]]), np.eye(2) + e / 5, s / 5
    expected = [getattr(scipy.linalg, f.__name__)(a, b, q, member, e, s) for member in r]
    np.testing.assert_allclose(f(a, b, q, r, e, s), expected, rtol=1e-11)
    check_rule(f, a, b, q, r, e, s, libraries=[library], order=order)


@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (solve_continuous_are, lambda a: a + mp.sqrt(a**2 + 1)),
        (solve_discrete_are, lambda a: (a**2 + mp.sqrt(a**4 + 4)) / 2),
    ],
)
def test_curvature_of_the_scalar_solution(f, exact, framework):
    found = hessian(framework, lambda a: f(a, 1, 1.0, 1)[0, 0], 1.5)
    np.testing.assert_allclose(found, float(mp.diff(exact, 1.5, 2)), rtol=1e-12)


def test_singular_and_indefinite_weights():
    assert solve_discrete_are(2, 1, 0, 1) == pytest.approx(3)
    assert solve_continuous_are(2, 1, 0, 1) == pytest.approx(4)
    assert solve_discrete_are(0.5, 1, 1, 0) == pytest.approx(1)
    assert solve_continuous_are(-2, 1, 3, -1) == pytest.approx(1)
    np.testing.assert_allclose(solve_discrete_are(A / 4, B, 0 * Q, R), 0, atol=1e-25)


@both
def test_nan_where_scipy_may_return_numbers(f):
    """A mode is unstable or marginal and out of reach, or marginal and free of cost."""
    edge = float(f is solve_discrete_are)
    for value, reached, cost in (1.5, 0, 1), (edge, 0, 1), (edge, 0, 0), (edge, 1, 0):
        a, b = scipy.linalg.block_diag(A[:2, :2], value), B * [[1], [1], [reached]]
        members = [rotated(a, b, np.diag([1.0, 1, cost]), seed) for seed in range(8)]
        assert np.isnan(f(*map(np.array, zip(*members)), R)).all()
    assert np.isnan(f(edge, 1, -1, 1)) and np.isnan(f(A, B, Q, R, e=0 * Q)).all()


@both
@pytest.mark.parametrize("route", ["numpy", "autograd"])
def test_a_member_with_no_solution_spoils_only_itself(f, route):
    a, b, alone = A + 2 * Q, np.stack([B, 0 * B]), np.array([1.0, 0.0])[:, None, None]
    b_bar = gradient(route, f, a, b, Q, R, wrt=1)
    assert np.isnan(b_bar[1]).all()
    np.testing.assert_allclose(b_bar[0], gradient(route, f, a, B, Q, R, wrt=1), rtol=1e-9)
    shared = gradient(route, f, a, b, Q, R, y_bar=alone * np.ones((3, 3)))
    np.testing.assert_allclose(shared, gradient(route, f, a, B, Q, R), rtol=1e-9)


@both
def test_costly_control_scales_the_solution(f):
    """As r grows, X / r tends to the solution for q = 0, with an error of 1 / r."""
    a = A + 3 * Q
    np.testing.assert_allclose(f(a, B, Q, 1e12 * R) / 1e12, f(a, B, 0 * Q, R), rtol=1e-9)


@both
def test_units_of_the_state_do_not_matter_in_single_precision(f):
    d = np.array([1e-4, 1, 1e4])
    units = d * d[:, None]
    given = [np.float32(M) for M in (A * d / d[:, None], B / d[:, None], Q * units, R)]
    a_bar = gradient("autograd", f, *given, y_bar=np.float32(1 / units))
    assert a_bar.dtype == np.float32
    np.testing.assert_allclose(a_bar * d / d[:, None], gradient("numpy", f, A, B, Q, R), rtol=1e-4)


@pytest.mark.parametrize("library", ["torch", "jax"])
@both
def test_vmap_beside_numpy_constants(f, library):
    func = torch.func if library == "torch" else jax
    mapped = func.vmap(func.grad(lambda b: f(A + 2 * Q, b, Q, R).sum()))
    b = np.stack([B, 0 * B, 2 * B])
    found = (jax.jit(mapped) if library == "jax" else mapped)(to(library, b))
    expected = gradient("numpy", f, A + 2 * Q, b, Q, R, wrt=1)
    # One entry cancels to 3e-6 of its member's largest, which is what sets the rounding error.
    scale = np.abs(expected).max(axis=(1, 2), keepdims=True)
    assert np.isfinite(scale).ravel().tolist() == [True, False, True]
    np.testing.assert_allclose(host(found) / scale, expected / scale, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(np.isnan(host(found)), np.isnan(expected))


@both
def test_bad_input(f):
    with pytest.raises(ValueError, match=rf"{f.__name__}: r must end in the shape \(2, 2\)"):
        f(A, B, Q, Q)
    with pytest.raises(ValueError, match=f"{f.__name__}: expected a square"):
        f(B, B, Q, R)
    with pytest.raises(ValueError, match=f"{f.__name__}: q must be Hermitian"):
        rules.rrule(getattr(scipy.linalg, f.__name__), A, B, Q + A / 9, R)


@both
@pytest.mark.parametrize(("n", "seed"), [(16, 2), (20, 0)])
def test_one_input_for_many_states(f, n, seed):
    """X reaches 1e11, and SciPy keeps 5 to 10 digits of it."""
    rng, discrete = np.random.default_rng(seed), f is solve_discrete_are
    given = rng.normal(size=(n, n)) / (1 + discrete), rng.normal(size=(n, 1)), np.eye(n), np.eye(1)
    X, X_dot = exact_riccati(*given, discrete, E := rng.normal(size=(n, n)))
    assert abs(f(*given) - X).max() < 1e-11 * abs(X).max()
    terms = E * gradient("numpy", f, *given)
    assert not abs(terms.sum() - X_dot.sum()) > 1e-4 * abs(terms).sum()
    assert n > 16 or np.isfinite(terms).all()
