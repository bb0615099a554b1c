"""One run of a host rrule serves the value and all its pullbacks."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose
from torch.utils.checkpoint import checkpoint

import rules
from rules import NoTangent, NumpyArray
from rules.core.host.kept_runs import SHELF_SIZE
from tests.support.libraries import host, to

N = 20
K = np.random.default_rng(0).normal(size=(N, N)) / N
D = np.linspace(1, 2, N)


class Factors:
    def __init__(self, A):
        self.lu = scipy.linalg.lu_factor(A)

    def solve(self, b, trans=0):
        return scipy.linalg.lu_solve(self.lu, b, trans)


class Solver:
    """`f(d)` solves (K + diag d) x = scale. It counts its factorizations, and those alive."""

    def __init__(self):
        self.kernels, self.made, self.scale = 0, [], 1.0

        @rules.primitive(host=True)
        def f(d):
            self.kernels += 1
            return np.linalg.solve(K + np.diag(d), np.full(N, self.scale))

        @rules.rrule.register(f)
        def _(d: NumpyArray):
            factors = Factors(K + np.diag(d))
            self.made.append(weakref.ref(factors))
            x = factors.solve(np.full(N, self.scale))
            return x, lambda x_bar: (NoTangent(), -factors.solve(x_bar, 1) * x)

        self.f = f

    def loss(self, d):
        return self.f(d).sum()

    def alive(self):
        return sum(ref() is not None for ref in self.made)


@pytest.fixture
def solver():
    return Solver()


def jacobian(d):
    inverse = np.linalg.inv(K + np.diag(d))
    return -inverse * inverse.sum(1)


def slope(d):
    return jacobian(d).sum(0)


def backward(f, **options):
    return lambda x: torch.autograd.grad(f(x.requires_grad_()), x, **options)[0]


def by_vjp(framework):
    def rows(f, x):
        pull = framework.vjp(f, x)[1]
        return [host(pull(row)[0]) for row in to("jax" if framework is jax else "torch", np.eye(N))]

    return lambda f: lambda x: rows(f, x)


GRADIENTS = {
    "torch backward": backward,
    "torch create_graph": lambda f: backward(f, create_graph=True),
    "torch func": torch.func.grad,
    "torch compile": lambda f: backward(torch.compile(f, fullgraph=True, backend="aot_eager")),
    "jax eager": jax.grad,
    "jax jit": lambda f: jax.jit(jax.grad(f)),
    "jax grad of jit": lambda f: jax.grad(jax.jit(f)),
}
JACOBIANS = {
    "torch loop": lambda f: lambda x: torch.autograd.functional.jacobian(f, x),
    "torch batched": lambda f: lambda x: torch.autograd.functional.jacobian(f, x, vectorize=True),
    "torch jacrev": torch.func.jacrev,
    "torch vjp": by_vjp(torch.func),
    "jax jacrev": jax.jacrev,
    "jax jit": lambda f: jax.jit(jax.jacrev(f)),
    "jax vjp": by_vjp(jax),
}


@pytest.mark.parametrize("route", GRADIENTS)
def test_a_gradient_factorizes_once(solver, route):
    f = GRADIENTS[route](solver.loss)
    for count, d in enumerate([D, 2 * D, D], 1):
        assert_allclose(host(f(to(route.split()[0], d))), slope(d))
        assert (len(solver.made), solver.kernels) == (count, 0)


@pytest.mark.parametrize("route", JACOBIANS)
def test_a_jacobian_factorizes_once(solver, route):
    got = JACOBIANS[route](solver.f)(to(route.split()[0], D))
    assert_allclose(host(got), jacobian(D), atol=1e-15)
    assert (len(solver.made), solver.kernels) == (1, 0)


@pytest.mark.parametrize("route", ["torch", "jax", "jax jit"])
@pytest.mark.parametrize("inside", [False, True])
def test_vmap_factorizes_once_per_member(solver, route, inside):
    framework, ds = torch.func if route == "torch" else jax, D + np.arange(SHELF_SIZE + 3)[:, None]
    if inside:
        f = framework.grad(lambda ds: framework.vmap(solver.loss)(ds).sum())
    else:
        f = framework.vmap(framework.grad(solver.loss))
    got = (jax.jit(f) if "jit" in route else f)(to(route.split()[0], ds))
    assert_allclose(host(got), [*map(slope, ds)])
    assert (len(solver.made), solver.kernels) == (len(ds), 0)


def test_only_the_kernel_runs_where_nothing_is_differentiated(solver):
    x = to("torch", D)
    solver.f(x), torch.vmap(solver.f)(x[None]), jax.jit(solver.f)(D).block_until_ready()
    with torch.no_grad():
        solver.f(x.requires_grad_()), torch.vmap(solver.f)(x[None])
    assert (len(solver.made), solver.kernels) == (0, 5)


def test_torch_frees_a_run_with_its_graph(solver):
    x = to("torch", D).requires_grad_()
    gc.disable()
    try:
        ys = [solver.loss(x * (1 + i)) for i in range(SHELF_SIZE + 3)]
        assert solver.alive() == len(ys)
        ys[0].backward(retain_graph=True)
        ys[0].backward()
        assert solver.alive() == len(ys) - 1 == len(solver.made) - 1
        del ys
        torch.func.grad(solver.loss)(x.detach())
        assert solver.alive() == 0
    finally:
        gc.enable()
    assert_allclose(x.grad, 2 * slope(D))


def test_eager_jax_frees_a_run_with_its_vjp(solver):
    pull = jax.vjp(solver.loss, to("jax", D))[1]
    assert solver.alive() == 1
    del pull
    gc.collect()
    assert solver.alive() == 0


def test_under_jit_memory_is_bounded_and_eviction_costs_only_time(solver):
    f = jax.jit(solver.loss)
    pulls = [jax.vjp(f, to("jax", D + i))[1] for i in range(SHELF_SIZE + 2)]
    jax.block_until_ready(pulls)
    assert solver.alive() == SHELF_SIZE
    for i, runs in (len(pulls) - 1, 0), (0, 1), (0, 1):
        assert_allclose(pulls[i](1.0)[0], slope(D + i))
        assert len(solver.made) == len(pulls) + runs
    solver.scale = 2.0
    with pytest.raises(Exception, match="gave another result"):
        pulls[1](1.0)[0].block_until_ready()


def test_a_jitted_loop_holds_only_its_last_step(solver):
    f = jax.jit(jax.grad(solver.loss))
    for i in range(5):
        f(D + i).block_until_ready()
    assert solver.alive() == 1


@pytest.mark.parametrize("steps", [3, SHELF_SIZE + 3])
def test_scan(solver, steps):
    def total(ds):
        return jax.lax.scan(lambda sum_, d: (sum_ + solver.loss(d), None), 0.0, ds)[0]

    ds = D + np.arange(steps)[:, None]
    assert_allclose(jax.jit(jax.grad(total))(ds), [*map(slope, ds)])
    assert len(solver.made) == steps + max(0, steps - SHELF_SIZE)


def test_equal_calls_and_equal_arguments(solver):
    other = Solver()
    other.scale = 3.0
    f = jax.jit(jax.grad(lambda d: solver.loss(d) + 5 * solver.loss(d) + other.loss(d)))
    assert_allclose(f(D), 9 * slope(D))


def test_checkpoints(solver):
    assert_allclose(jax.jit(jax.grad(jax.checkpoint(solver.loss)))(D), slope(D))
    for reentrant in False, True:
        x = to("torch", D).requires_grad_()
        y = checkpoint(solver.loss, x, use_reentrant=reentrant)
        alive, count = solver.alive(), len(solver.made)
        y.backward()
        assert_allclose(x.grad, slope(D))
        assert alive <= 1 and len(solver.made) == count + 1


def test_the_side_of_a_cond_that_a_member_did_not_take(solver):
    def f(d):
        return jax.lax.cond(d[0] > 1.5, solver.loss, jnp.sum, d)

    got = jax.jit(jax.vmap(jax.grad(f)))(np.stack([D, 2 * D]))
    assert_allclose(got, [np.ones(N), slope(2 * D)])


@pytest.mark.parametrize("route", ["torch backward", "jax jit"])
def test_threads(solver, route):
    f, ds = GRADIENTS[route](solver.loss), D + np.arange(24)[:, None]
    with ThreadPoolExecutor(4) as pool:
        got = [*pool.map(lambda d: host(f(to(route.split()[0], d))), ds)]
    assert_allclose(got, [*map(slope, ds)])


@pytest.mark.parametrize("route", ["backward", "vjp", "rrule"])
def test_the_pullback_sees_no_array_that_the_caller_changes(route):
    f = rules.primitive(lambda w, x: np.exp(w * x), host=True)
    rules.scalar_rule(f, lambda y, w, x: x * y, lambda y, w, x: w * y)
    w, values = np.array([2.0]), np.array([0.5])
    x = torch.from_numpy(values)
    if route == "backward":
        y = f(w, x.requires_grad_())
        pull = lambda v: torch.autograd.grad(y, x, v)  # noqa: E731
    else:
        y, pull = rules.rrule(f, w, x) if route == "rrule" else torch.func.vjp(lambda x: f(w, x), x)
    w[0] = values[0] = y.detach().numpy()[0] = 7.0
    assert pull(torch.ones_like(x))[-1].item() == pytest.approx(2 * np.e)


@pytest.mark.parametrize("route", ["torch create_graph", "torch func"])
def test_a_second_derivative_is_of_the_function_that_gave_the_first(route):
    scale = [1.0]
    f = rules.primitive(lambda x: scale[0] * np.exp(x), host=True)
    rules.scalar_rule(f, lambda y, x: y)

    def first(x):
        y = GRADIENTS[route](f)(x)
        scale[0] = 2.0
        return y

    with pytest.raises(RuntimeError, match="gave another result"):
        GRADIENTS[route](first)(to("torch", 1.0))


@pytest.mark.parametrize("route", ["torch func", "jax eager", "jax jit", "jax grad of jit"])
def test_an_unused_output_costs_no_run(route):
    runs = []
    f = rules.primitive(lambda x: (np.exp(x), np.sqrt(x)), host=True, result_like=lambda x: (x, x))

    @rules.rrule.register(f)
    def _(x: NumpyArray):
        runs.append(x)
        return f(x), lambda bars: (NoTangent(), bars[0] * np.exp(x) + bars[1] * (0.5 / f(x)[1]))

    assert GRADIENTS[route](lambda x: f(x)[0])(to(route.split()[0], 0.0)) == 1 == len(runs)
