"""State outside a primitive's arguments: under `torch.compile`, and in a kept pullback."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose

import rules
from rules import NoTangent
from rules.core.primitives.state import checksum
from tests.support.libraries import host, to

SCALE = 2.0
WORKSPACE = np.zeros(2)


def in_a_global():
    return lambda: SCALE, lambda k: globals().update(SCALE=k)


def in_a_closure():
    scale = None

    def assign(k):
        nonlocal scale
        scale = k

    return lambda: scale, assign


def in_an_object():
    class Settings:
        doubled = property(lambda self: 2 * self.half)

    settings = Settings()
    return lambda: settings.doubled, lambda k: setattr(settings, "half", k / 2)


def in_a_dict():
    options = {}
    return lambda: options["scale"], lambda k: options.update(scale=k)


def in_an_array():
    array = np.zeros(1)
    return lambda: float(array[0]), array.fill


def compiled(f, graphs):
    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    return torch.compile(lambda x: f(x), backend=backend, fullgraph=True)


@pytest.mark.parametrize("place", [in_a_global, in_a_closure, in_an_object, in_a_dict, in_an_array])
def test_torch_compile_notices_what_a_kernel_reads(place):
    (read, assign), graphs = place(), []
    f = rules.primitive(lambda x: read() * x)
    rules.scalar_rule(f, lambda y, x: y / x)
    program = compiled(f, graphs)
    for k in 2.0, 2.0, 3.0:
        assign(k)
        y = program(x := torch.ones((), requires_grad=True))
        assert y == k == torch.autograd.grad(y, x)[0]
    assert len(graphs) == 2


def test_torch_compile_notices_what_only_an_inner_rule_reads_and_nothing_else():
    state, graphs, calls = SimpleNamespace(slope=2.0, step=0, count=0), [], []

    @rules.primitive
    def inner(x):
        calls.append(1)
        state.count += 1
        return 1 * x

    rules.rrule.register(inner)(lambda x: (inner(x), lambda v: (NoTangent(), state.slope * v)))
    outer = rules.primitive(lambda x: 1 * x)
    rules.rrule.register(outer)(lambda x: rules.rrule(inner, x))
    program = compiled(outer, graphs)
    for state.step, state.slope in enumerate([2.0, 2.0, 2.0, 3.0]):
        x = torch.ones((), requires_grad=True)
        assert torch.autograd.grad(program(x), x)[0] == state.slope
    assert len(graphs) == 2


class Solver:
    def factor(self, x):
        self.factors = 2 * x

    def solve(self, v):
        return self.factors * v


def in_place(x):
    np.multiply(2, x, out=WORKSPACE)
    return lambda v: WORKSPACE * v


def rebound(x, solver=Solver()):  # noqa: B008
    solver.factor(x)
    return lambda v: solver.solve(v)


def sparse(x, A=scipy.sparse.eye_array(2, format="csr")):  # noqa: B008
    A.data[:] = 2 * x
    return lambda v: A @ v


def squaring(prepare):
    f = rules.primitive(lambda x: prepare(x)(x) / 2, host=True)

    @rules.rrule.register(f)
    def _(x):
        times_slope = prepare(x)
        return x * x, lambda v: (NoTangent(), times_slope(v))

    return f


GRADIENTS = {
    "numpy": rules.grad,
    "torch backward": lambda f: lambda x: torch.autograd.grad(f(x.requires_grad_()), x)[0],
    "torch func": torch.func.grad,
    "jax": jax.grad,
    "jax jit": lambda f: jax.jit(jax.grad(f)),
}


@pytest.mark.parametrize("prepare", [in_place, rebound, sparse])
@pytest.mark.parametrize("route", GRADIENTS)
def test_a_workspace_that_a_later_call_overwrites(route, prepare):
    f, x = squaring(prepare), np.array([1.0, 2])

    def loss(x):
        y = f(f(x))
        f(np.full(2, 7.0))
        return y.sum()

    assert_allclose(host(GRADIENTS[route](loss)(to(route.split()[0], x))), 4 * x**3)


def test_the_members_of_a_batch_overwrite_each_other():
    f, x = squaring(in_place), to("torch", [[1.0, 2], [3, 4]])
    assert_allclose(host(torch.func.grad(lambda x: torch.vmap(f)(x).sum())(x)), 2 * host(x))


@pytest.mark.parametrize("jacobian", [rules.jacobian, torch.func.jacrev], ids=["numpy", "torch"])
def test_a_pullback_that_spoils_what_it_holds(jacobian):
    def prepare(x):
        slope = 2 * x
        return lambda v: np.multiply(slope, v, out=slope).copy()

    x = to("numpy" if jacobian is rules.jacobian else "torch", [1.0, 2])
    assert_allclose(host(jacobian(squaring(prepare))(x)), np.diag([2, 4]))


@pytest.mark.parametrize("dtype", ["float32", "complex128", "int8"])
def test_a_checksum_sees_one_entry_of_many_and_a_reordering(dtype):
    x = np.arange(300_000).astype(dtype).reshape(500, -1).T
    y = x.copy("K")
    assert checksum(y) == checksum(x) != checksum(np.roll(x, 1))
    y[7, 11] += 1
    assert checksum(y) != checksum(x)
