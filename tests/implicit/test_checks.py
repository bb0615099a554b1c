"""An answer is a solution, in every entry and whoever found it, or it is loud."""

import jax
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import rules
from rules import fixed_point, root
from rules.base import atan, exp, sin, tanh
from rules.implicit import problems
from tests.support.libraries import gradient

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])
ROOTLESS = {
    "exp": exp,
    "square": lambda x: x * x + 1e-9,
    "tiny square": lambda x: x * x + 1e-36,
    "reciprocal": lambda x: 1 / x,
    "saturated": lambda x: tanh(x) - 1,
    "gaussian": lambda x: exp(-x * x),
}


def fails(what="value"):
    return pytest.raises(RuntimeError, match=f"the {what} did not converge")


@dtypes
@pytest.mark.parametrize("name", ROOTLESS)
def test_no_root_beside_a_large_member_that_has_one(name, dtype):
    def f(x, a):
        return {"none": ROOTLESS[name](x["none"]), "large": x["large"] ** 2 - a}

    with fails(), np.errstate(all="ignore"):
        root(f, {"none": dtype(1), "large": dtype(1)}, dtype(1e10), max_iterations=120)


@dtypes
def test_a_map_that_only_slows_down(dtype):
    with fails(), np.errstate(all="ignore"):
        fixed_point(lambda x, a: x + exp(-x), dtype(0), None, max_iterations=400)


@pytest.mark.parametrize(
    ("f", "x0", "want"),
    [
        (lambda x: x * x - np.array([4, 1e10]), [0.0, 1], [2, 1e5]),
        (lambda x: np.array([1, 1e9]) * (tanh(x) - 0.5), [10.0, 1], np.arctanh(0.5)),
        (lambda x: np.stack([1e-9 * atan(x[0] - 1), x[1] ** 2 - 1e10]), [30.0, 1], [1, 1e5]),
        (lambda x: np.stack([atan(x[0] + x[1]), atan(x[0] - x[1] - 1)]), [5.0, 1], [0.5, -0.5]),
        (lambda x: np.stack([x @ x - 8, x[0] - x[1]]), [0.0, 0], 2),
        (lambda x: x * x - 4, 1e30, 2),
        (lambda x: x * x - 1e-80, 1.0, 1e-40),
        (lambda x: (x - 2) ** 2, 1.0, 2),
        (lambda x: np.maximum(x - 1, 0), 3.0, 1),
        (lambda x: exp(x) - 1 - 1e-10, 0.0, 1e-10),
    ],
)
def test_hard_roots(f, x0, want):
    got = root(lambda x, _: f(x), np.array(x0), None, max_iterations=200)
    assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize(("rate", "dtype"), [(5e-5, np.float32), (1e-12, np.float64)])
@pytest.mark.parametrize("turn", [np.eye(2), [[0.6, 0.8], [-0.8, 0.6]]])
def test_a_slow_mode_behind_a_fast_one(rate, dtype, turn):
    M = dtype(turn * np.array([0.5, rate]) @ np.transpose(turn))
    x = fixed_point(lambda x, a: x - M @ (x - a), np.ones(2, dtype), dtype(2))
    assert_allclose(x, 2, rtol=12 * np.finfo(dtype).eps / rate)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_a_rate_for_each_member(route):
    rates, a = np.geomspace(0.5, 1e-8, 300), np.full(300, 2.0)

    def f(x, p):
        return x - p[1] * (x - p[0]) * (1 + x * x) / 5

    solved = rules.authoring.composite(
        lambda a, r: fixed_point(f, 1.2 + 0 * a, (a, r), max_iterations=800) ** 2
    )
    assert_allclose(gradient(route, solved, a, rates), 4, rtol=1e-6)


def test_a_tiny_solution_is_not_taken_for_zero():
    assert_allclose(fixed_point(lambda x, a: 0.5 * x + a, 1.0, 1e-60), 2e-60, rtol=1e-12)


def poisson(u, load):
    ends = np.hstack([0, u, 0])
    return (ends[2:] - 2 * u + ends[:-2]) * (len(u) + 1) ** 2 + load


def parabola(n):
    grid = np.arange(1, n + 1) / (n + 1)
    return grid * (1 - grid) / 2


def test_a_solver_that_returns_early():
    def given(f, x0, a, answer):
        return root(f, x0, a, solver=lambda *_: answer)

    a, u = np.array([1e-8, 1e8]), parabola(1000)
    for f, x0, p, answer in (lambda x, a: x * x - a, a**0, a, a**0.5), (poisson, 0 * u, 1.0, u):
        assert_allclose(given(f, x0, p, answer * (1 + 1e-7)), answer, rtol=1e-6)
        with fails():
            given(f, x0, p, np.where(answer < 1, 0.99, 1) * answer)
    assert given(lambda x, _: sin(x), 1.0, None, 1e-13) == 1e-13
    with fails():
        given(lambda x, _: np.tan(x), 1.0, None, scipy.optimize.brentq(np.tan, 1, 2))


def test_a_stiff_system_beyond_the_direct_limit():
    value, slope = rules.value_and_grad(lambda w: root(poisson, np.zeros(520), w).sum())(1.0)
    assert_allclose([value, slope], parabola(520).sum(), rtol=1e-8)


@pytest.mark.parametrize("n", [10, 600])
def test_cotangents_of_every_size(n):
    M, weights = np.array([[2.0, 1], [-1, 3]]), np.geomspace(1e-30, 1, n // 2)[:, None]
    sizes = np.linspace(1, 3, n // 2)[:, None]
    bar = rules.grad(lambda b: (weights * root(lambda x, b: sizes * x @ M - b, 0 * b, b)).sum())
    assert_allclose(bar(np.ones((n // 2, 2))), weights / sizes * np.linalg.inv(M).sum(1), rtol=1e-6)


@pytest.mark.parametrize("n", [2, 100])
def test_a_light_member_with_no_derivative(n):
    q, weights = np.r_[1, np.full(n - 1, 0.5)], np.r_[1e-9, np.ones(n - 1)]
    with fails("derivative"):
        rules.grad(lambda a: weights @ fixed_point(lambda x, a: q * x + a, 0 * a, a))(1 - q)


def test_a_failure_is_nan_if_the_error_is_dropped(monkeypatch):
    monkeypatch.setattr(problems, "require", lambda *_, result: result)
    assert np.isnan(jax.jit(lambda a: root(lambda x, a: x * x + a, 1.0, a))(1.0))
    assert np.isnan(rules.grad(lambda p: fixed_point(lambda x, p: x + p - 1, 1.0, p))(1.0))


def test_the_default_answer_of_lbfgsb_is_polished():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5))
    y = np.sign(X @ rng.normal(size=5) + rng.normal(size=40))

    def inner(w, log_ridge):
        return np.logaddexp(0, -y * (X @ w)).sum() + np.exp(log_ridge) * (w * w).sum()

    def lbfgsb(f, w, p):
        return scipy.optimize.minimize(rules.value_and_grad(inner), w, (p,), "L-BFGS-B", True).x

    def outer(p):
        return (root(rules.grad(inner), np.zeros(5), p, solver=lbfgsb) ** 2).sum()

    assert rules.grad(outer)(0.0) == pytest.approx(-2.573785, rel=1e-6)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize("jacobian", [None, lambda x, a: 3 * x * x])
def test_an_answer_with_three_digits_is_polished(route, jacobian):
    a, options = np.array([1.0, 8]), {"solver": lambda f, x, a: 1.002 * a ** (1 / 3)}
    bar = gradient(route, root, lambda x, a: x**3 - a, 1.0, a, wrt=2, jacobian=jacobian, **options)
    assert_allclose(bar, [1 / 3, 1 / 12], rtol=1e-10)
