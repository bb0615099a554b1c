"""`fixed_point`: right for each entry, of the function that was solved, with any solver."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import torch
from numpy.testing import assert_allclose

import rules
from adapters.torch import override
from rules import NoTangent, fixed_point
from rules.base import cos, sqrt, tanh
from rules.testing import check_rule
from tests.support.libraries import ROUTES, gradient, host, to

X = np.array([0.5, -1.5])
GRADS = {
    "numpy": rules.grad,
    "backward": lambda f: lambda x: torch.autograd.grad(f(x.requires_grad_()), x)[0],
    "func.grad": torch.func.grad,
    "func.jacfwd": torch.func.jacfwd,
    "jax.grad": jax.grad,
    "grad of jit": lambda f: jax.grad(jax.jit(f)),
}


def slope(way, f, x):
    library = "numpy" if way == "numpy" else "jax" if "j" in way.replace("jac", "") else "torch"
    return host(GRADS[way](f)(to(library, x)))


@dataclasses.dataclass
class Layer:
    W: rules.Array

    def __call__(self, x, b):
        return tanh(self.W @ x + b)


def heron(x, a):
    return (x + a / x) / 2


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("y_bar", [1.0, 1e-20, 0.0])
def test_square_root(route, dtype, y_bar):
    a = np.array([2.0, 9.0], dtype)
    bar = gradient(route, fixed_point, heron, 1.0, a, wrt=2, y_bar=y_bar)
    assert bar.dtype == dtype
    np.testing.assert_allclose(bar, y_bar / (2 * np.sqrt(a)), rtol=10 * np.finfo(dtype).eps)


def test_structured_state_and_parameters():
    def step(state, p):
        return {"x": tanh(p["W"] @ state["x"] + state["y"]), "y": p["b"] * cos(state["x"]) / 4}

    params = {"W": np.array([[0.2, -0.3], [0.1, 0.3]]), "b": X}
    check_rule(fixed_point, step, {"x": 0 * X, "y": 0 * X}, params, libraries="all", tol=1e-15)


def test_parameters_in_the_function_itself():
    check_rule(fixed_point, Layer(np.array([[0.2, -0.3], [0.1, 0.3]])), 0 * X, X, tol=1e-15)


def test_a_number_as_the_parameter(library):
    assert rules.rrule(fixed_point, heron, to(library, 1.0), 4.0)[1](1.0)[3] == pytest.approx(0.25)
    dots = (NoTangent(), NoTangent(), NoTangent(), 1.0)
    assert rules.frule(dots, fixed_point, heron, to(library, 1.0), 4.0)[1] == pytest.approx(0.25)


def test_a_limit_of_zero():
    assert abs(fixed_point(lambda x, p: p * x, 1.0, 0.9)) < 1e-20


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("f", [lambda x, p: x + p, lambda x, p: x * x + p])
def test_no_convergence_is_an_error(route, f):
    with pytest.raises(
        RuntimeError,
        match="fixed_point: the value did not converge in .* steps, and has a residual of",
    ):
        gradient(route, fixed_point, f, 0.0, np.array([2.0]), wrt=2, max_iterations=50)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("copies", [1, 40])
def test_each_member_of_a_batch_is_right(route, dtype, copies):
    """Scalar Kalman filters, of which the small one is lightly weighted too."""
    q, r, w = (np.tile(np.array(v, dtype), copies) for v in ([1e4, 1e-4], [1e4, 1], [1e6, 1]))

    def variance(q, r):
        return fixed_point(lambda P, p: P - P * P / (P + p[1]) + p[0], 1 + 0 * r, (q, r))

    root, rtol = np.sqrt(q * q + 4.0 * q * r), 1e-3 if dtype == "float32" else 1e-6
    assert_allclose(variance(q, r), (q + root) / 2, rtol=rtol)
    f = rules.authoring.composite(variance)
    assert_allclose(gradient(route, f, q, r, y_bar=w), w * (1 + (q + 2 * r) / root) / 2, rtol=rtol)


@pytest.mark.parametrize("route", ["numpy", "jit"])
@pytest.mark.parametrize("n", [3, 100])
@pytest.mark.parametrize("radius", [0.9999, 1.6])
def test_where_plain_iteration_crawls_or_diverges(route, n, radius):
    Q = np.linalg.qr(np.random.default_rng(0).normal(size=(n, n)))[0]
    A, b = Q * np.r_[radius, -radius, np.linspace(-0.5, 0.5, n - 2)] @ Q.T, np.cos(np.arange(n))
    inverse = np.linalg.inv(np.eye(n) - A)
    assert_allclose(fixed_point(lambda x, b: A @ x + b, 0 * b, b), inverse @ b, rtol=1e-8)
    bar = gradient(route, fixed_point, lambda x, b: A @ x + b, 0 * b, b, wrt=2)
    assert_allclose(bar, inverse.sum(0), rtol=1e-8)


def test_a_small_step_is_not_a_small_error():
    x = fixed_point(lambda x, a: x + 1e-3 * (a - x), 0.99, 1.0, tol=1e-4)
    assert x == pytest.approx(1, abs=2e-4)


def test_acceleration_does_not_lead_back_to_an_unstable_point():
    beta = np.array([0.999, 1.002, 1.5])
    m = fixed_point(lambda m, beta: np.tanh(beta * m), 1e-3, beta)
    assert_allclose(m, np.tanh(beta * m), atol=1e-13)
    assert abs(m[0]) < 1e-10 and (m[1:] > 0.07).all()


@pytest.mark.parametrize("way", ["numpy", "backward"])
def test_a_step_that_works_in_place(way):
    def step(x, a):
        x *= 0.5
        x += a
        return x

    assert_allclose(slope(way, lambda a: (fixed_point(step, 0 * a, a) ** 2).sum(), X), 8 * X)


@pytest.mark.parametrize("way", GRADS)
def test_a_closure_gets_its_gradient(way):
    assert slope(
        way, lambda w: fixed_point(lambda x, p: w * x + p, 0.0, 1.0), 0.5
    ) == pytest.approx(4)
    assert slope(way, lambda w: fixed_point(lambda x, p: w * x + p, 0.0, w), 0.5) == pytest.approx(
        4
    )


@pytest.mark.parametrize("grad", [rules.grad, torch.func.grad, jax.grad])
def test_third_order_through_a_closure_and_a_nested_solve(grad):
    def f(w):
        return fixed_point(
            lambda x, _: w * fixed_point(lambda y, x: y / 2 + x / 2, 0.0, x) + 1, 0.0, None
        )

    w = to("torch", 0.5) if grad is torch.func.grad else 0.5
    order = 1 if grad is jax.grad else 3
    for _ in range(order):
        f = grad(f)
    assert float(f(w)) == pytest.approx(4 if order == 1 else 96)


@pytest.mark.parametrize("way", GRADS)
def test_the_derivative_is_of_the_function_that_was_solved(way):
    def loss(a):
        total = 0
        for c in 0.1, 0.5:
            total = total + fixed_point(lambda x, a: c * x + a, 0.0, a)  # noqa: B023
        return total

    if way == "func.grad":  # It runs a rule only in the backward pass.
        with pytest.raises(RuntimeError, match="fixed_point.*has changed"):
            slope(way, loss, 1.0)
    else:
        assert slope(way, loss, 1.0) == pytest.approx(1 / 0.9 + 2)


@pytest.mark.parametrize("way", ["backward", "func.grad"])
def test_override_reaches_the_function(way):
    @override()
    def loss(A):
        return fixed_point(lambda x, A: x / 2 + A.det(), 0.0, A)

    assert slope(way, loss, np.diag([0.0, 1, 2, 3]))[0, 0] == pytest.approx(12)


def test_a_torch_module_trains_as_it_would_unrolled():
    torch.manual_seed(0)
    layer, u = torch.nn.Linear(9, 9, dtype=torch.float64), torch.randn(8, 9, dtype=torch.float64)

    def step(z, m):
        return tanh(m(z) + u) / 2

    z = 0 * u
    for _ in range(60):
        z = step(z, layer)
    weights = dict(layer.named_parameters())
    want = torch.autograd.grad(z.square().sum(), [*weights.values()], create_graph=True)
    got = torch.autograd.grad(
        fixed_point(step, 0 * u, layer).square().sum(), [*weights.values()], create_graph=True
    )
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(
        *[torch.autograd.grad(g[0].square().sum(), layer.bias) for g in (got, want)]
    )

    def loss(weights):
        def call(z):
            return torch.func.functional_call(layer, weights, (z,))

        return fixed_point(step, 0 * u, call).square().sum()

    torch.testing.assert_close(tuple(torch.func.grad(loss)(weights).values()), want)


def test_vmap_with_members_that_take_different_times():
    def f(c):
        return fixed_point(lambda x, c: c * x + 1, 0.0, c)

    c = np.array([0.0, 0.5, 0.999, -3])
    for got in torch.vmap(torch.func.grad(f))(to("torch", c)), jax.jit(jax.vmap(jax.grad(f)))(c):
        assert_allclose(host(got), (1 - c) ** -2, rtol=1e-8)


@pytest.mark.parametrize("way", ["numpy", "backward", "jax.grad"])
def test_a_solution_that_is_found_elsewhere(way):
    """The logistic map repels at a = 3.5."""

    def brent(f, x0, a):
        return scipy.optimize.brentq(lambda x: float(f(x, a)) - x, 0.5, 0.9)

    def solution(a):
        return fixed_point(lambda x, a: a * x * (1 - x), 0.5, a, solver=brent)

    assert slope(way, solution, 3.5) == pytest.approx(1 / 3.5**2)


def test_a_linear_solver_of_your_own():
    def loss(b, linear_solver):
        return fixed_point(lambda x, b: cos(x) / 2 + b, 0 * b, b, linear_solver=linear_solver).sum()

    def by_jax(matvec, b):
        return jax.scipy.sparse.linalg.cg(matvec, b, tol=1e-12)[0]

    assert_allclose(jax.grad(loss)(jnp.asarray(X), by_jax), rules.grad(loss)(X, None))
    with pytest.raises(RuntimeError, match="the derivative did not converge: the solver's answer"):
        rules.grad(loss)(X, lambda matvec, b: b)
    with pytest.raises(RuntimeError, match="the value did not converge: .* residual of 1"):
        fixed_point(lambda x, a: a, 0.0, 1.0, solver=lambda f, x0, a: x0)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_a_solution_with_no_derivative(route):
    with pytest.raises(RuntimeError, match="fixed_point: the derivative did not converge"):
        gradient(route, fixed_point, lambda x, p: x + p - 1, 1.0, np.ones(1), wrt=2)


def test_a_gauge_that_the_loss_ignores():
    def cost(C):
        K = np.exp(-C)
        v = fixed_point(lambda v, K: 1 / (K.T @ (1 / (K @ v))), np.ones(2), K)
        return (C * K * v / (K @ v)[:, None]).sum()

    C, E = np.array([[0.1, 0.7], [0.4, 0.2]]), np.array([[1.0, 0], [2, -1]])
    want = (cost(C + 1e-5 * E) - cost(C - 1e-5 * E)) / 2e-5
    assert (rules.grad(cost)(C) * E).sum() == pytest.approx(want)


def test_what_is_saved_does_not_grow_with_the_iterations():
    def saved(rate):
        sizes, a = [], torch.ones(100, dtype=torch.float64, requires_grad=True)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: sizes.append(x.numel()), lambda x: x
        ):
            fixed_point(lambda x, a: rate * x + a, 0.0, a)
        return sum(sizes)

    assert saved(0.1) == saved(0.99) <= 300


def test_under_torch_compile():
    def loss(a):
        return fixed_point(heron, 1.0, a) * sqrt(a)

    torch.compiler.reset()
    assert slope("backward", torch.compile(loss, backend="aot_eager"), 4.0) == pytest.approx(1)
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="fixed_point loops until values converge"):
        slope("backward", torch.compile(loss, fullgraph=True, backend="aot_eager"), 4.0)


def test_bad_input():
    with pytest.raises(TypeError, match="fixed_point: expected a result with the structure of x0"):
        fixed_point(lambda x, p: (x, x), 0.0, 1.0)
    with pytest.raises(ValueError, match="fixed_point: tol"):
        fixed_point(heron, 1.0, 2.0, tol=-1)


def test_an_entry_that_only_drifts_has_no_limit():
    q, a = np.array([0.3, 1], "float32"), np.array([1e6, 1e-3], "float32")
    with pytest.raises(RuntimeError, match="the value did not converge"):
        fixed_point(lambda x, a: q * x + a, 0 * a, a, max_iterations=500)


def test_a_step_that_takes_a_gradient_with_autograd():
    def descend(x, w):
        with torch.enable_grad():
            x = x if x.requires_grad else x.requires_grad_()
            return x - 0.1 * torch.autograd.grad((x - 3 * w) ** 2, x, create_graph=True)[0]

    w = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    fixed_point(descend, torch.zeros((), dtype=torch.float64), w).backward()
    assert_allclose(w.grad, 3)
