"""Derivatives of the elementwise special functions where the textbook formulas fail."""

import jax
import numpy as np
import pytest
import torch
from mpmath import mp

from rules import masked, special
from tests.support.libraries import gradient, hessian, to

ROUTES = ["numpy", "autograd", "jit"]


def erfcx(x):
    return mp.exp(x * x) * mp.erfc(x)


def ndtri(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), -mp.sqrt(-2 * mp.log(p)))


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


HARD = {
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [-80, 0.5, 30, 80]),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), [-200, 0, 30, 80]),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), [-80, 0, 30, 200]),
    "erfcx": (erfcx, [-3, 1.375, 1.5, 9.25, 1e6]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-1e6, -13, -5, 0, 6]),
    "ndtri": (ndtri, [2.0**-60, 2.0**-20, 0.25]),
    "erfinv": (mp.erfinv, [0, 0.25, 1 - 2.0**-13, 1 - 2.0**-24]),
    "exprel": (lambda x: mp.hyp1f1(1, 2, x), [-1e6, -1, 0, 2.0**-30, 1.5, 92]),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [-20, 0.5, 11.5, 24.5, 1e6]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [-20, 2.0**-30, 11.5, 26.5, 1e6]),
    "i1": (lambda x: mp.besseli(1, x), [0, 2.0**-30, -1.875, 3, 91]),
    "digamma": (mp.digamma, [-20.25, -0.375, 2.0**-20, 1, 1e6]),
}


def derivatives(f, points, n):
    with mp.workdps(90):
        return np.array([float(mp.diff(f, x, n, h=mp.mpf(10) ** -40)) for x in points])


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 4e-6), ("float64", 2e-14)])
@pytest.mark.parametrize("name", HARD)
def test_slopes(name, dtype, rtol):
    truth, points = HARD[name]
    expected = derivatives(truth, points, 1)
    for route in ROUTES:
        got = gradient(route, getattr(special, name), np.array(points, dtype))
        assert got.dtype == dtype
        np.testing.assert_allclose(got, expected, rtol=rtol, err_msg=route)


@pytest.mark.parametrize("name", HARD)
def test_curvatures(name):
    truth, points = HARD[name]
    expected = derivatives(truth, points, 2)
    for framework in ("torch", "jax"):
        got = hessian(framework, lambda x: getattr(special, name)(x).sum(), np.array(points, float))
        np.testing.assert_allclose(got, np.diag(expected), rtol=1e-11, atol=1e-90)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("name", "points", "expected"),
    [
        ("erf", [-np.inf, np.inf], [0, 0]),
        ("erfinv", [-1, 1], [np.inf, np.inf]),
        ("ndtri", [0, 1], [np.inf, np.inf]),
        ("logit", [0, 1], [np.inf, np.inf]),
        ("entr", [0, -1], [np.inf, np.nan]),
        ("log_ndtr", [-1.79e308, np.inf], [1.79e308, 0]),
        ("expit", [-np.inf, np.inf], [0, 0]),
        ("i0e", [0, np.inf], [0, 0]),
        ("i1e", [0, np.inf], [0.5, 0]),
    ],
)
@masked()
def test_slopes_at_the_ends(route, name, points, expected):
    f, x = getattr(special, name), np.array(points, float)
    np.testing.assert_allclose(gradient(route, f, x), expected, rtol=1e-14)
    np.testing.assert_array_equal(gradient(route, f, x, y_bar=np.zeros(2)), [0, 0])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("f", "pole"), [(special.xlogy, 0.0), (special.xlog1py, -1.0)])
def test_a_zero_weight_switches_the_logarithm_off(route, f, pole):
    x, y = np.array([0.0, 0.0, 2.0]), pole + np.array([0.0, 3.0, 4.0])
    np.testing.assert_array_equal(gradient(route, f, x, y, wrt=1), [0, 0, 0.5])
    np.testing.assert_allclose(gradient(route, f, x, y), [-np.inf, np.log(3), np.log(4)])


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_mixed_derivative_of_xlogy_at_a_zero_weight(framework):
    got = hessian(framework, lambda v: special.xlogy(v[0], v[1]), np.array([0.0, 4.0]))
    np.testing.assert_allclose(got, [[0, 0.25], [0.25, 0]])


@pytest.mark.parametrize("route", ROUTES)
def test_betaln_of_unequal_arguments(route):
    a, b = np.array([1e15, 3.0, 0.5, -2.25, -2.25]), np.array([2.0, 1e-12, 1e15, 1e-12, 7.0])
    with mp.workdps(60):
        expected = [float(mp.digamma(p) - mp.digamma(mp.mpf(p) + q)) for p, q in zip(a, b)]
    np.testing.assert_allclose(gradient(route, special.betaln, a, b), expected, rtol=1e-14)


@pytest.mark.parametrize(
    "point", [(1e-8, 0.5), (1e-8, 3), (0.5, 1e-9), (2.5, 1.25), (3, 200), (30, 8), (1000, 1000)]
)
def test_incomplete_gamma_to_second_order(point):
    with mp.workdps(60):
        orders = [(1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
        expected = [float(mp.diff(upper_gamma, point, n, h=mp.mpf(10) ** -20)) for n in orders]
    v = np.array(point, float)
    slopes = [gradient("numpy", special.gammaincc, *v, wrt=i) for i in range(2)]
    curvatures = hessian("torch", lambda v: special.gammaincc(v[0], v[1]), v)
    np.testing.assert_allclose([*slopes, *curvatures.ravel()], expected, rtol=1e-12)


def test_incomplete_gamma_at_the_origin():
    a, x = np.array([0.5, 1.0, 1.5, 2.0, 30.0]), np.zeros(5)
    np.testing.assert_array_equal(gradient("numpy", special.gammainc, a, x), x)
    slopes = gradient("numpy", special.gammainc, a, x, wrt=1)
    np.testing.assert_allclose(slopes, [np.inf, 1, 0, 0, 0])
    curvatures = hessian("torch", lambda x: special.gammainc(to("torch", a), x).sum(), x)
    np.testing.assert_allclose(np.diag(curvatures), [-np.inf, -1, np.inf, 1, 0])


def test_incomplete_gamma_under_transforms():
    a, x = np.array([0.01, 3.0, 500.0]), np.array([0.5, 7.0, 480.0])
    expected = gradient("numpy", special.gammainc, a, x)
    by_jax = jax.jit(jax.vmap(jax.grad(special.gammainc)))(a, x)
    tensors = to("torch", a), to("torch", x)
    by_vmap = torch.func.vmap(torch.func.grad(special.gammainc))(*tensors)
    compiled = torch.compile(special.gammainc, backend="aot_eager", fullgraph=True)
    compiled(tensors[0].requires_grad_(), tensors[1]).sum().backward()
    for got in (by_jax, by_vmap, tensors[0].grad):
        np.testing.assert_allclose(got, expected, rtol=1e-13)
