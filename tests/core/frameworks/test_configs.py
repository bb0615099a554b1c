"""Calling back into AD, and fixed points."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest
import torch

import rules
from rules import NoTangent, fixed_point
from rules.base import cos, tanh
from rules.testing import check_rule
from tests.support.kinds import apply
from tests.support.libraries import ROUTES, gradient, to

X = np.array([0.5, -1.5])


@dataclass
class Layer:
    W: object

    def __call__(self, x, b=0.0):
        return tanh(self.W @ x + b)


@pytest.mark.parametrize("x", [X, X + 0.3j, X.astype("float32")])
def test_any_function_of_the_framework(x):
    check_rule(apply, lambda x: {"a": cos(x) * x.conj(), "b": 2.0}, x, libraries="all")


def test_a_callable_dataclass_gets_its_cotangent():
    check_rule(apply, Layer(np.array([[1.0, 2], [0, 1]])), X, libraries="all", order=2)


def test_on_numpy_a_function_may_call_whatever_has_a_rule():
    check_rule(apply, lambda x: np.sum(np.sin(x) ** 2, axis=0) / np.linalg.norm(x), X)
    with pytest.raises(rules.NoRuleError, match="no rule"):
        rules.rrule(apply, lambda x: np.asarray(x) * 2, X)
    with pytest.raises(rules.NoRuleError, match="nextafter"):
        rules.rrule(apply, lambda x: np.nextafter(x, 0), X)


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
@pytest.mark.parametrize("f", [lambda x, p: x + p, lambda x, p: x * x + p, lambda x, p: p - x])
def test_no_convergence_is_an_error(route, f):
    with pytest.raises(RuntimeError, match="fixed_point.*did not converge"):
        gradient(route, fixed_point, f, 0.0, np.array([2.0]), wrt=2, max_iterations=50)


@pytest.mark.parametrize("route", ROUTES)
def test_a_start_at_a_repelling_point_has_no_gradient(route):
    with pytest.raises(RuntimeError, match="fixed_point.*did not converge"):
        gradient(
            route, fixed_point, lambda x, p: 2 * x - p, 1.0, np.ones(1), wrt=2, max_iterations=50
        )


def test_what_is_saved_does_not_grow_with_the_iterations():
    def saved(rate):
        sizes, a = [], torch.ones(100, dtype=torch.float64, requires_grad=True)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: sizes.append(x.numel()), lambda x: x
        ):
            fixed_point(lambda x, a: rate * x + a, 0.0, a)
        return sum(sizes)

    assert saved(0.1) == saved(0.99) <= 300


WEIGHT = torch.tensor(0.5, requires_grad=True)


def reads_a_global(x, p):
    return WEIGHT * x + p


def test_a_parameter_that_the_function_hides_is_refused():
    p = torch.ones(1, requires_grad=True)
    for f in reads_a_global, lambda x, q: reads_a_global(x, q), lambda x, _: x * p:
        with pytest.raises(TypeError, match="fixed_point.*hidden"):
            fixed_point(f, 0.0, p)
    with pytest.raises(TypeError, match="fixed_point.*hidden"):
        jax.grad(lambda w: fixed_point(lambda x, p: w * x + p, 0.0, w))(0.5)
