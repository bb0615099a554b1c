"""Iterative solves with an `Operator`."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import rules
from rules import base
from rules.linalg import Diagonal, LowRankUpdate, Operator, PositiveDefinite, matmul, solve
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import normal

n = 300
D, b = np.geomspace(1, 1e6, n), normal(n)
DECLARATIONS = pytest.mark.parametrize(
    "declare", [lambda A: A, PositiveDefinite], ids=["GMRES", "CG"]
)


def stiff(d, x):
    return d * x - 0.4 * (base.roll(x, 1) + base.roll(x, -1))


DENSE = np.stack([stiff(D, e) for e in np.eye(n)])


@DECLARATIONS
@pytest.mark.parametrize("kind", ["matrix", "function"])
def test_a_preconditioner(library, declare, kind):
    d, v = to(library, D), to(library, b)
    P = Diagonal(d) if kind == "matrix" else lambda d, r: r / d
    with pytest.raises(RuntimeError, match="solve: the Operator did not converge in 4. steps"):
        solve(declare(Operator(stiff, d, (n, n), max_iterations=40)), v)
    A = declare(Operator(stiff, d, (n, n), max_iterations=40, preconditioner=P))
    x, pullback = rules.rrule(solve, A, v)
    assert_allclose(host(x), expected := np.linalg.solve(DENSE, b), atol=1e-10)
    assert_allclose(host(pullback(v)[2]), expected, atol=1e-10)


@DECLARATIONS
def test_a_tolerance_shortens_the_solve(declare):
    def products(tol):
        calls = []
        A = Operator(lambda d, x: calls.append(1) or stiff(d, x), 1.0, (n, n), tol=tol)
        x = solve(declare(A), b)
        assert np.linalg.norm(stiff(1.0, x) - b) <= 2 * tol * np.linalg.norm(b)
        return len(calls)

    assert products(1e-2) < products(1e-12) / 2


@DECLARATIONS
def test_each_column_is_solved_to_its_own_scale(library, declare):
    B = normal(n, 4) * [1e-20, 1e20, 0, np.nan]
    X = host(solve(declare(Operator(stiff, 1.0, (n, n))), to(library, B)))
    expected = np.linalg.solve(DENSE + np.diag(1 - D), B)
    assert_allclose(X / [1e-20, 1e20, 1, 1], expected / [1e-20, 1e20, 1, 1], atol=1e-9)


@DECLARATIONS
def test_a_singular_operator_raises(declare):
    with pytest.raises(RuntimeError, match="did not converge"):
        solve(declare(Operator(stiff, 0.8, (8, 8))), b[:8])


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize("nested", [False, True])
def test_what_matvec_reads_from_a_closure_gets_its_gradient(route, nested):
    def loss(w):
        A = PositiveDefinite(Operator(lambda _, x: base.multiply(w, x), None, (3, 3)))
        A = LowRankUpdate(A, 0 * b[:3, None]) if nested else A
        return base.sum(solve(A, base.multiply(w, 0) + 1))

    w = np.array([1.0, 2, 4])
    got = rules.grad(loss)(w) if route == "numpy" else gradient(route, loss, w)
    assert_allclose(got, -1 / w**2)


def test_a_torch_module_as_the_parameters():
    layer = torch.nn.Linear(3, 3, bias=False, dtype=torch.float64)
    v = to("torch", b[:3])
    [got] = torch.autograd.grad(
        solve(Operator(lambda f, x: f(x) + 2 * x, layer, (3, 3)), v).sum(), layer.weight
    )
    dense = torch.linalg.solve(layer.weight + 2 * torch.eye(3), v)
    assert_allclose(host(got), host(torch.autograd.grad(dense.sum(), layer.weight)[0]))


def test_a_function_that_has_changed_by_backward_raises():
    d, total = to("torch", D[:3]).requires_grad_(), 0
    for shift in 1.0, 2.0:
        total = total + solve(Operator(lambda d, x: (d + shift) * x, d, (3, 3)), d).sum()  # noqa: B023
    with pytest.raises(RuntimeError, match="solve: .* gave another result"):
        total.backward()


def test_a_nan_in_one_long_column_spares_the_other():
    """From 4,096 entries on, XLA's `max` passes over NaN."""
    B = np.ones((5000, 2))
    B[37, 0] = np.nan
    X = jax.jit(lambda B: solve(PositiveDefinite(Operator(stiff, 1.0, (5000, 5000))), B))(B)
    assert np.isnan(X[37, 0])
    assert_allclose(X[:, 1], 1 / (1 - 0.8))


def test_no_convergence_under_jit():
    f = jax.jit(lambda M: solve(Operator(matmul, M, (n, n), max_iterations=3), b))
    with pytest.raises(Exception, match="did not converge"):
        f(DENSE).block_until_ready()


def test_no_convergence_is_nan_even_if_nothing_raises(monkeypatch):
    monkeypatch.setattr("rules.linalg.structures.operators.require", lambda *_, result: result)

    def A(d):
        return Operator(base.multiply, d, (n, n), max_iterations=3)

    X = jax.jit(lambda d: solve(A(d), np.stack([b, np.eye(n)[0]], 1)))(D)
    assert np.isnan(X[:, 0]).all()
    assert_allclose(X[:, 1], np.eye(n)[0])


@DECLARATIONS
def test_an_iteration_is_not_believed(monkeypatch, declare):
    """It claims that the operator is so large that its residual is rounding error."""
    for name in "preconditioned_gmres", "conjugate_gradients":

        def careless(M, b, *_):
            return (b + 1e-5, 1, 1e30)

        monkeypatch.setattr(f"rules.linalg.iterative.krylov.{name}", careless)
    with pytest.raises(RuntimeError, match="did not converge"):
        solve(declare(Operator(base.multiply, 3.0, (n, n))), b)


@DECLARATIONS
def test_a_block_in_small_units_is_solved_too(library, declare):
    d = np.r_[np.linspace(1, 2, 10), np.linspace(1, 2, 10) * 1e-13]
    x = solve(declare(Operator(base.multiply, to(library, d), (20, 20))), to(library, d))
    assert_allclose(host(x), 1, 1e-9)


def test_a_small_block_that_is_not_symmetric():
    M = np.array([[1, 0, 0], [0, 2e-16, 1e-16], [0, 0, 2e-16]])
    x = solve(PositiveDefinite(Operator(matmul, M, (3, 3))), (M + M.T).sum(1) / 2)
    assert_allclose(x, 1)
