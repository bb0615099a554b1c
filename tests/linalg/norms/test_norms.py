import math

import jax
import mpmath
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from rules import NoTangent, frule, rrule
from rules.linalg import norm
from tests.support.libraries import gradient, hessian, host, to

INF = math.inf
ORDERS = [0, 0.5, 1, 1.5, 2, 3, 40, INF, -1, -2.5, -INF]
EAGER = ["numpy", "torch"]
X = np.array([0.75, -1.0, 0.5, 0.25])


def exact(x, p):
    """The norm and its gradient, at a point with no zero entry."""
    x = [mpmath.mpmathify(v) for v in x.tolist()]
    if p == 0:
        return len(x), np.zeros(len(x))
    with mpmath.workdps(40):
        if math.isinf(p):
            y = (max if p > 0 else min)(map(abs, x))
            g = [mpmath.sign(v) * (abs(v) == y) / sum(abs(u) == y for u in x) for v in x]
        else:
            y = sum(abs(v) ** p for v in x) ** (1 / mpmath.mpf(p))
            g = [mpmath.sign(v) * (abs(v) / y) ** (p - 1) for v in x]
        return float(y), np.array(g, complex)


def value_and_gradient(x, p):
    y, pullback = rrule(norm, x, p)
    return y, pullback(1.0)[1]


def evaluator(route, p):
    """A function of a NumPy array. "traced" and "tensor" pass `p` as an array."""
    if route == "jit":
        return jax.jit(lambda x: value_and_gradient(x, p))
    if route == "traced":
        return lambda x: TRACED(x, float(p))
    if route == "tensor":
        return lambda x: value_and_gradient(to("torch", x), to("torch", float(p)))
    return lambda x: value_and_gradient(to(route, x), p)


TRACED = jax.jit(value_and_gradient)
EVERY_ROUTE = [*EAGER, "jit", "traced", "tensor"]


@pytest.mark.parametrize("route", EVERY_ROUTE)
@pytest.mark.parametrize("p", ORDERS)
def test_float32_over_its_whole_range(route, p):
    f = evaluator(route, p)
    for size in [1, 41, 5e12, 1e25, 1e-25, 1e-36, 1e38, 3e38]:
        x = np.float32(X * size)
        (y, g), (want, slope) = map(host, f(x)), exact(x, p)
        assert y.dtype == g.dtype == np.float32
        assert_allclose(y, want if want < 3.4e38 else INF, rtol=1e-6, err_msg=str(size))
        assert_allclose(g, slope, rtol=1e-5, err_msg=str(size))


@pytest.mark.parametrize("route", [*EAGER, "traced", "tensor"])
@pytest.mark.parametrize("p", ORDERS)
def test_complex_over_its_whole_range(route, p):
    for size in [1, 41, 1e300, 1e-300]:
        x = np.array([3 + 4j, -1j, 0.3 - 0.2j, 2.2 + 7.1j]) * size
        (y, g), (want, slope) = map(host, evaluator(route, p)(x)), exact(x, p)
        assert_allclose(y, want, rtol=1e-14)
        assert_allclose(g, slope, rtol=1e-13)


@pytest.mark.parametrize("route", EVERY_ROUTE)
@pytest.mark.parametrize("p", [1e4, 1e9, INF, -1e9, -INF])
def test_ties_share_the_gradient(route, p):
    x = np.float32([41, -41, 41, 20 if p > 0 else 80])
    assert_allclose(host(evaluator(route, p)(x)[1]), exact(x, p)[1], rtol=1e-6)


@pytest.mark.parametrize("route", [*EAGER, "traced", "tensor"])
@pytest.mark.parametrize("p", ORDERS)
def test_zeros_and_nan(route, p):
    f = evaluator(route, p)
    y, g = map(host, f(np.zeros(4, np.float32)))
    assert y == 0 and not g.any()
    y, g = map(host, f(np.float32([0, -3, 0, 0])))
    assert_allclose(y, 0 if p < 0 else 3 if p else 1, rtol=1e-6)
    assert_allclose(g, [0, -1 * (p > 0), 0, 0], rtol=1e-6)
    if p:
        y, g = map(host, f(np.float32([1, np.nan, 2, 3])))
        assert np.isnan(y) and np.isnan(g[1])


@pytest.mark.parametrize("route", [*EAGER, "traced"])
@pytest.mark.parametrize("p", [0.5, 1.5, -0.25])
def test_entries_whose_ratio_is_out_of_range(route, p):
    x = np.float32([1e25, -1e-25, 1, 2])
    (y, g), (want, slope) = map(host, evaluator(route, p)(x)), exact(x, p)
    assert_allclose(y, want, rtol=1e-6)
    assert_allclose(g, slope, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("route", [*EAGER, "jit"])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_four_million_entries(route, p):
    x = np.random.default_rng(0).standard_normal(1 << 22, np.float32)
    y = jax.jit(lambda x: norm(x, p))(x) if route == "jit" else norm(to(route, x), p)
    assert_allclose(host(y), np.linalg.norm(np.float64(x), p), rtol=1e-6)


@pytest.mark.parametrize("route", [*EAGER, "autograd"])
@pytest.mark.parametrize("p", ORDERS)
def test_each_row_is_on_its_own(route, p):
    x = np.stack([X, 0 * X, 1e300 * X, np.nan * X, INF * X])
    g = gradient(route, norm, x, p, axis=1, y_bar=np.array([2.0, 1, 1, 0, 0]))
    slope = exact(X, p)[1]
    assert_allclose(g, [2 * slope, 0 * X, slope, 0 * X, 0 * X], rtol=1e-13)


@pytest.mark.parametrize("name", EAGER)
@pytest.mark.parametrize("p", [0, 1, 2, 3, INF, -1])
def test_empty_0d_and_integer_input(name, p):
    y, g = value_and_gradient(to(name, np.zeros((0, 3))), p)
    assert y == (INF if p < 0 else 0) and g.shape == (0, 3)
    assert norm(to(name, np.zeros((0, 3))), p, axis=1, keepdims=True).shape == (0, 1)
    for x in [-3.0, to(name, -3.0), to(name, [-3])]:
        y, g = value_and_gradient(x, p)
        assert_allclose([float(y), host(g).item()], [3, -1] if p else [1, 0], rtol=1e-6)


@pytest.mark.parametrize("name", EAGER)
@pytest.mark.parametrize("p", [2, 3, 30, INF])
@pytest.mark.parametrize("size", [300, 60000, 3e-7])
def test_half_precision(name, p, size):
    x = np.float16(size * np.array([1, -0.97, 0.5, 0.99]))
    y, g = map(host, value_and_gradient(to(name, x), p))
    assert y.dtype == g.dtype == np.float16
    assert_allclose(g, exact(x, p)[1], rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("p", [3, 2.5, np.float64(2.5), np.int64(3), np.array(2.5)])
def test_the_type_of_p_does_not_widen(library, p):
    x = to(library, X, "float32")
    assert [v.dtype for v in value_and_gradient(x, p)] == [x.dtype] * 2


@pytest.mark.parametrize("route", ["numpy", "autograd"])
@pytest.mark.parametrize("p", [0.5, 1.0, 2.0, 3.0, -1.5])
@pytest.mark.parametrize("size", [1, 1e300, 1e-300])
def test_derivative_in_p(route, p, size):
    want = size * float(mpmath.diff(lambda p: sum(abs(v) ** p for v in X.tolist()) ** (1 / p), p))
    x = size * np.append(X, [0] * (p > 0))
    assert_allclose(gradient(route, norm, x, np.array(p), wrt=1), want, rtol=1e-12)
    assert_allclose(frule((NoTangent(), 0 * x, 1.0), norm, x, p)[1], want, rtol=1e-12)


def test_constant_entries_with_a_traced_p():
    f = jax.jit(lambda p: value_and_gradient(to("jax", X * 41, "float32"), p)[1])
    assert_array_equal(f(INF), [0, -1, 0, 0])


def test_derivative_in_a_traced_p_near_overflow():
    want = 1e38 * float(mpmath.diff(lambda p: sum(abs(v) ** p for v in X.tolist()) ** (1 / p), 3))
    got = gradient("jit", norm, np.float32(X * 1e38), np.float32(3), wrt=1)
    assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize(("framework", "p"), [("torch", 2.0), ("torch", -1.5), ("jax", 2.5)])
def test_hessian_in_x_and_p_together(framework, p):
    def f(*v):
        return sum(abs(u) ** v[-1] for u in v[:-1]) ** (1 / v[-1])

    v, eye = np.append(X, p), np.eye(5, dtype=int)
    want = [[float(mpmath.diff(f, v.tolist(), (a + b).tolist())) for a in eye] for b in eye]
    assert_allclose(hessian(framework, lambda v: norm(v[:-1], v[-1]), v), want, rtol=1e-11)


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, INF, -1, -INF])
def test_complex_second_order(p):
    x = torch.tensor([3 + 4j, -1j, 0.3 - 0.2j], dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: norm(x, p), x, check_fwd_over_rev=True)


def test_hessian_at_zeros():
    assert np.isnan(hessian("torch", norm, np.zeros(3))).all()
    assert_array_equal(hessian("torch", norm, np.array([0.0, 2])), [[0.5, 0], [0, 0]])
    assert not hessian("torch", lambda x: norm(x, 3), np.array([0.0, 2])).any()
