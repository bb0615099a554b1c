"""The C kernel that maintainers copy, against the dense solve that it stands for."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from examples.recurrence import __main__ as program
from examples.recurrence import adjoint_like, recurrence, recurrence_like, run, xla
from rules import NoRuleError, NoTangent, TorchArray, primitive, rrule
from rules.testing import check_rule
from tests.support.libraries import ROUTES, gradient, host, to

RTOL = {"float32": 2e-5, "float64": 1e-12}
on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the handlers are for the CPU")


def fresh_copy():
    """Another copy of the function, which has only the host's methods."""
    options = {"run_name": "examples.recurrence.copy"}
    return runpy.run_module("examples.recurrence.__init__", **options)["recurrence"]


def sample(n=6, dtype="float64", batch=()):
    """Positive, so that nothing cancels, but for a zero that cuts the sequence in two."""
    rng = np.random.default_rng(n)
    a, b, y0, w = [rng.uniform(0.5, 1.2, batch + s) for s in [(n,), (n,), (), (n + 1,)]]
    a[..., 2:3] = 0
    return [np.asarray(x, dtype) for x in (a, b, y0, w)]


def truth(a, b, y0, w):
    """y, which solves a bidiagonal system, and the gradients of w @ y."""
    L = np.eye(len(w)) - np.diag(a, -1)
    y, g = np.linalg.solve(L, np.append(y0, b)), np.linalg.solve(L.T, w)
    return y, g[1:] * y[:-1], g[1:], g[0]


def value_and_gradients(framework, f):
    def both(a, b, y0, w):
        y, pull = framework.vjp(f, a, b, y0)
        return y, *pull(w)

    return both


def assert_right(results, args, dtype="float64"):
    for got, expected in zip(map(host, results), truth(*args), strict=True):
        assert got.dtype == dtype and got.shape == expected.shape
        assert_allclose(got, expected, RTOL[dtype], 1e-30)


@pytest.mark.parametrize(("n", "dtype"), [(0, "float64"), (40, "float32"), (40, "float64")])
@pytest.mark.parametrize("route", ROUTES)
def test_the_value_and_gradients(route, n, dtype):
    *args, w = sample(n, dtype)
    library = {"autograd": "torch", "jit": "jax"}.get(route, route)
    y = recurrence(*[to(library, x) for x in args])
    bars = [gradient(route, recurrence, *args, wrt=i, y_bar=w) for i in range(3)]
    assert_right([y, *bars], [*args, w], dtype)


@pytest.mark.parametrize("route", ["torch", "XLA", "JAX on the host"])
def test_a_batch(route):
    args = sample(batch=(3,))
    if route == "torch":
        results = torch.vmap(value_and_gradients(torch.func, recurrence))(*map(torch.tensor, args))
    else:
        f = recurrence if route == "XLA" else fresh_copy()
        results = jax.jit(jax.vmap(value_and_gradients(jax, f)))(*args)
    for i in range(3):
        assert_right([y[i] for y in results], [x[i] for x in args])


def test_torch_compile():
    *args, w = map(torch.tensor, sample())
    y = torch.compile(recurrence, backend="aot_eager", fullgraph=True)(
        *[x.requires_grad_() for x in args]
    )
    assert_right([y, *torch.autograd.grad(y, args, w)], sample())


@pytest.mark.parametrize(("framework", "library"), [(torch.func, "torch"), (jax, "jax")])
@pytest.mark.parametrize("wrt", range(3))
def test_forward_mode_in_one_argument(framework, library, wrt):
    *args, w = sample()
    xs, dot = [to(library, x) for x in args], 1 + args[wrt]

    def f(x):
        return recurrence(*xs[:wrt], x, *xs[wrt + 1 :])

    _, y_dot = framework.jvp(f, (xs[wrt],), (to(library, dot),))
    assert_allclose(w @ host(y_dot), np.sum(truth(*args, w)[1 + wrt] * dot), 1e-12)


def test_the_checker_passes_it():
    check_rule(recurrence, *sample()[:3], libraries="all")


@on_cpu
@pytest.mark.parametrize("dtype", RTOL)
@pytest.mark.parametrize("derivative", [lambda f: f, jax.jacrev, jax.jacfwd])
def test_jax_calls_no_python(derivative, dtype):
    text = jax.jit(derivative(recurrence)).lower(*sample(dtype=dtype)[:3]).as_text()
    assert "callback" not in text and "example_recurrence" in text
    assert ("example_adjoint" in text) == (derivative is jax.jacrev)


def test_what_xla_does_not_serve_runs_on_the_host(monkeypatch):
    monkeypatch.setattr(xla, "is_served", lambda a: False)
    both = jax.jit(value_and_gradients(jax, recurrence))
    text = both.lower(*sample(5)).as_text()
    assert "callback" in text and "example_" not in text
    assert_right(both(*sample(5)), sample(5))


def test_half_precision_runs_on_the_host():
    a = jnp.ones(2, "bfloat16")
    y = recurrence(a, a, 1.0)
    assert y.dtype == a.dtype and y.tolist() == [1, 2, 3]


def test_strided_arrays_and_a_python_number(library):
    a, b, _, _ = sample(12, "float32")
    y = recurrence(to(library, a)[::2], to(library, b)[::2], 2)
    assert host(y).dtype == "float32"
    assert_allclose(host(y), truth(a[::2], b[::2], 2, np.ones(7))[0], RTOL["float32"])


def test_what_c_cannot_take_is_refused(library):
    a = to(library, np.ones(3))
    with pytest.raises(ValueError, match="one length"):
        recurrence(a, a[:2], 0.0)
    with pytest.raises(ValueError, match="a scalar"):
        recurrence(a, a, [])
    with pytest.raises(TypeError, match="one dtype"):
        recurrence(a, to(library, np.ones(3), "float32"), 0.0)
    with pytest.raises(Exception, match="float32 or float64"):
        host(recurrence(1j * a, 1j * a, 0.0))


@on_cpu
def test_the_adjoint_in_c_has_no_derivative():
    a, b, y0, _ = map(torch.tensor, sample())
    with pytest.raises(NotImplementedError, match="recurrence has no derivative of this order"):
        torch.autograd.functional.hessian(lambda a: recurrence(a, b, y0).sum(), a)
    with pytest.raises(ValueError, match="example_adjoint` cannot be differentiated"):
        jax.jit(jax.hessian(lambda a: recurrence(a, a, 0.0).sum()))(jnp.ones(3))


@on_cpu
def test_an_exported_jax_program_has_the_gradient():
    targets = "example_recurrence", "example_adjoint"
    checks = [jax.export.DisabledSafetyCheck.custom_call(name) for name in targets]
    exported = jax.export.export(
        jax.jit(value_and_gradients(jax, recurrence)), disabled_checks=checks
    )(*sample())
    assert_right(exported.call(*sample()), sample())


def test_torch_operators_as_the_manual_arranges_them():
    f, calls = fresh_copy(), []

    def operator(name, results, like):
        def kernel(*tensors):
            calls.append(name)
            xs = [*map(host, tensors)]
            return tuple(map(torch.tensor, run(name, xs, like(*xs))))

        schema = f"(Tensor a, Tensor b, Tensor c) -> ({results})"
        return torch.library.custom_op(f"example::{name}", kernel, mutates_args=(), schema=schema)

    forward = operator("recurrence", "Tensor[]", lambda *xs: [recurrence_like(*xs)])
    backward = operator("adjoint", "Tensor, Tensor, Tensor", adjoint_like)

    @f.register
    def _(a: TorchArray, b: TorchArray, y0):
        return forward(a, b, y0)[0]

    @primitive
    def adjoint(a, y, y_bar):
        return backward(a, y, y_bar)

    @rrule.register(f)
    def _(a: TorchArray, b: TorchArray, y0):
        y = f(a, b, y0)
        return y, lambda y_bar: (NoTangent(), *adjoint(a, y, y_bar))

    a, b, y0, w = map(torch.tensor, sample())
    assert_right(value_and_gradients(torch.func, f)(a, b, y0, w), sample())
    assert set(calls) == {"recurrence", "adjoint"}
    with pytest.raises(NoRuleError, match="no frule for adjoint"):
        torch.func.jvp(torch.func.grad(lambda a: f(a, b, y0).sum()), (a,), (b,))


@pytest.mark.parametrize("framework", [program.in_torch, program.in_jax])
def test_the_time_constant_is_recovered(framework):
    assert program.fit(framework, 500) == pytest.approx(program.TRUTH, rel=1e-5)
