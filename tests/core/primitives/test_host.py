"""Rules in NumPy, SciPy or C."""

import math

import jax
import numpy as np
import pytest
import scipy.linalg
import torch

import rules
from rules import NoTangent, NumpyArray, Thunk
from rules.testing import check_rule
from tests.support.extensions import scaled_exp
from tests.support.libraries import ROUTES, gradient, hessian, host, to

A, B = np.array([[3.0, 1], [-1, 2]]), np.array([1.0, -2])


@rules.primitive(host=True, result_like=lambda A, b: {"total": 0.0, "x": b})
def solve(A, b):
    assert type(A) is np.ndarray
    x = scipy.linalg.solve(A, b)
    return {"x": x, "total": x.sum()}


@rules.rrule.register(solve)
def _(A: NumpyArray, b: NumpyArray):
    y = solve(A, b)

    def pullback(y_bar):
        u = scipy.linalg.solve(A.conj().T, np.zeros_like(b) + y_bar["x"] + y_bar["total"])
        return NoTangent(), Thunk(lambda: -np.outer(u, y["x"].conj())), u

    return y, pullback


def loss(A, b):
    y = solve(A, b)
    return y["total"] + 4 * y["x"][0]


U = np.linalg.solve(A.T, [5, 1])
A_BAR = -np.outer(U, np.linalg.solve(A, B))


@pytest.mark.parametrize("route", ["autograd", "jit"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_several_inputs_and_outputs(route, dtype):
    for wrt, expected in enumerate([A_BAR, U]):
        bar = gradient(route, loss, A.astype(dtype), B.astype(dtype), wrt=wrt)
        assert bar.dtype == dtype
        np.testing.assert_allclose(bar, expected, rtol=1e-5)


def test_direct_calls(library):
    rules.testing.check_rrule(solve, to(library, A), to(library, B))


def test_compiled_with_inductor():
    options = {"cpp.vec_isa_ok": False, "compile_threads": 1}
    x = to("torch", A).requires_grad_()
    torch.compile(loss, fullgraph=True, options=options)(x, to("torch", B)).backward()
    np.testing.assert_allclose(x.grad, A_BAR)


@pytest.mark.parametrize("framework", [torch.func, jax])
def test_vmap_calls_the_kernel_on_one_member_at_a_time(framework):
    library = "jax" if framework is jax else "torch"
    slope = framework.grad(lambda A: loss(A, to(library, B)))
    got = framework.vmap(slope)(to(library, [A, 2 * A]))
    np.testing.assert_allclose(host(got), [A_BAR, A_BAR / 4])


@pytest.mark.parametrize("framework", [torch.func, jax])
def test_a_pullback_through_scipy_cannot_be_transposed(framework):
    library = "jax" if framework is jax else "torch"
    with pytest.raises(rules.NoRuleError, match="solve has no frule"):
        framework.jvp(lambda b: loss(to(library, A), b), (to(library, B),), (to(library, B),))


@pytest.mark.parametrize("a", [2.0, np.array([[1.0], [3]])])
@pytest.mark.parametrize("z", [B, B + 0.5j, B.astype("float32")])
def test_broadcasting_numbers_and_complex_input(a, z):
    check_rule(scaled_exp, a, z, order=2)


@pytest.mark.parametrize("route", ROUTES)
def test_the_result_has_the_precision_of_the_input(route):
    erf = rules.primitive(lambda x: np.vectorize(math.erf)(x), host=True)
    rules.scalar_rule(erf, lambda y, x: 2 / math.sqrt(math.pi) * np.exp(-x * x))
    bar = gradient(route, erf, np.float32([0.0]))
    assert bar.dtype == np.float32 and bar == pytest.approx(2 / math.sqrt(math.pi))


@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize("leave", [float, np.asarray, lambda x: x.item(), lambda x: x.tolist()])
def test_a_second_derivative_is_never_silently_zero(framework, leave):
    square = rules.primitive(lambda x: x * x, host=True)
    rules.scalar_rule(square, lambda y, x: 2 * leave(x))
    with pytest.raises(NotImplementedError, match="no derivative of this order"):
        hessian(framework, square, 1.0)


def test_the_cotangent_can_be_differentiated_without_a_second_order():
    sine = rules.primitive(np.sin, host=True)
    rules.scalar_rule(sine, lambda y, x: np.cos(x))
    x = to("jax", 1.0)
    mixed = jax.grad(lambda w: jax.grad(lambda x: w * sine(x))(x))(2.0)
    assert mixed == pytest.approx(math.cos(1))


@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize("kernel", [np.sum, lambda x: (x, x), lambda x: 1j * x])
def test_a_result_that_is_not_as_declared(framework, kernel):
    with pytest.raises(ValueError, match="result_like"):
        rules.primitive(kernel, host=True)(to(framework, B))


def test_a_kernel_that_overwrites_its_argument_changes_no_tensor():
    x = to("torch", B)
    rules.primitive(lambda x: np.negative(x, out=x), host=True)(x)
    np.testing.assert_array_equal(x, B)


def test_the_result_is_on_the_callers_device():
    second = jax.devices("cpu")[1]
    assert scaled_exp(2.0, jax.device_put(B, second)).device == second
    assert scaled_exp(2.0, torch.ones(2, device="meta")).is_meta
