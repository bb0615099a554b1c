import itertools
import math
import operator

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rules import NoTangent, frule, masked, rrule, unthunk
from rules.base import pow, sqrt
from rules.base.elementwise import powers
from tests.support.libraries import ROUTES, gradient, hessian, host, to

EAGER = ["numpy", "torch"]
INF = math.inf


@pytest.mark.parametrize("f", [pow, operator.pow])
def test_a_negative_base_has_a_real_exponent_cotangent(f):
    y, pullback = rrule(f, -2.0, 2.0)
    _, x_bar, p_bar = pullback(1.0)
    assert (y, x_bar, p_bar) == (4.0, -4.0, 2.772588722239781)
    assert type(y) is type(x_bar) is type(p_bar) is float


@pytest.mark.parametrize("name", EAGER)
@pytest.mark.parametrize("x", [3, 1.5, -1.5 + 0.5j])
@pytest.mark.parametrize("p", [0, 1, 2, 3, 1.0, 2.0, -2.5, 0.1, 1 + 0j, 2 + 0j, 0.5 - 1j])
def test_every_pair_of_types(name, x, p):
    want = x**p
    slopes = p * x ** (p - 1), 0 if type(p) is int else want * complex(mpmath.log(x))
    for args in itertools.product([x, to(name, [x])], [p, to(name, [p])]):
        y, pullback = rrule(pow, *args)
        tolerance = 1e-14 if name == "numpy" or int not in (type(x), type(p)) else 1e-6
        assert_allclose(host(y), want, rtol=tolerance)
        bars = pullback(1.0)[1:]
        assert isinstance(bars[1], NoTangent) == (type(p) is int)
        for arg, bar, slope in zip((x, p)[: 2 - (type(p) is int)], bars, slopes):
            slope = slope.conjugate() if type(arg) is complex else slope.real
            assert_allclose(host(bar), slope, rtol=tolerance)
        dots = NoTangent(), 1.0, NoTangent() if type(p) is int else 2.0
        y_dot = frule(dots, pow, *args)[1]
        assert_allclose(host(y_dot), slopes[0] + 2 * slopes[1], rtol=tolerance)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize("p", [0, 0.0, 0j, np.array(0), np.array(0.0), np.array(0j)], ids=repr)
@pytest.mark.parametrize("dtype", [float, complex])
def test_exponent_zero_is_flat(route, p, dtype):
    assert not gradient(route, pow, np.array([0, -2, 1e-320, INF], dtype), p).any()


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@masked()
def test_base_zero(route):
    x, p = np.zeros(6), np.array([0, 0.1, 0.5, 1, 2, -2])
    assert_array_equal(gradient(route, pow, x, p), [0, INF, INF, 1, 0, -INF])
    assert not gradient(route, pow, x, p, wrt=1).any()
    assert not gradient(route, pow, x, p, y_bar=x).any()
    assert_array_equal(gradient(route, pow, x[:3] + 0j, np.array([1, 2, 2.5])), [1, 0, 0])


@pytest.mark.parametrize("route", ["numpy", "autograd"])
@pytest.mark.parametrize(("p", "slope"), [(0.1, INF), (0.5, INF), (1, 1), (2.5, 0), (-2, -INF)])
@masked()
def test_base_zero_with_a_constant_exponent(route, p, slope):
    assert_array_equal(gradient(route, pow, np.zeros(2), p, y_bar=np.array([1.0, 0])), [slope, 0])


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_negative_bases(route):
    x, p = np.full(4, -2.0), np.array([3, -1, 0, 0.5])
    assert_allclose(gradient(route, pow, x, p), [12, -0.25, 0, np.nan])
    want = math.log(2) * np.array([-8, -0.5, 1, np.nan])
    assert_allclose(gradient(route, pow, x, p, wrt=1), want)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_numbers_do_not_widen(library, dtype):
    x = to(library, [4.0, 9.0], dtype)
    for i, args in enumerate([(x, 1 / 2), (2.0, x)]):
        y, pullback = rrule(pow, *args)
        assert y.dtype == pullback(1.0)[1 + i].dtype == x.dtype


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize("wrap", [float, np.float32])
@pytest.mark.parametrize(
    ("x", "p"),
    [
        (3e-35, -0.125),
        (1e30, 2),
        (1e-30, 2),
        (1e-26, -0.25),
        (4e-26, 2.5),
        (-4.6e12, -2),
        (2e-38, -5e-8),
    ],
)
def test_a_slope_in_range_is_returned(route, wrap, x, p):
    x = np.float32([x])
    assert_allclose(gradient(route, pow, x, wrap(p)), p * np.float64(x) ** (p - 1), rtol=1e-6)


@pytest.mark.parametrize("route", ["numpy", "autograd"])
def test_the_log_is_computed_only_if_wanted(route, monkeypatch):
    monkeypatch.setattr(powers, "log", None)
    x = np.array([1.0, 4.0])
    for p in 1.5, np.array(1.5):
        if route == "numpy":
            slope = unthunk(rrule(pow, x, p)[1](1.0, lazy=True)[1])
            assert np.allclose(frule((NoTangent(), x, NoTangent()), pow, x, p)[1], [1.5, 12])
        else:
            slope = gradient(route, pow, x, p)
        assert np.allclose(slope, [1.5, 3])


@pytest.mark.parametrize(("x", "p"), [(1.5, 2.5), (2, 0), (2, 1), (1, 2), (3, 0.125), (3, -0.5)])
def test_hessian_in_base_and_exponent(x, p):
    mixed = x ** (p - 1) * (1 + p * math.log(x))
    want = [[p * (p - 1) * x ** (p - 2), mixed], [mixed, x**p * math.log(x) ** 2]]
    for framework in ["torch", "jax"][: 1 + (p == 0)]:
        got = hessian(framework, lambda v: pow(v[0], v[1]), np.array([x, p], float))
        assert_allclose(got, want, rtol=1e-14)


@pytest.mark.parametrize("wrap", [float, lambda p: to("torch", float(p))])
@pytest.mark.parametrize(("p", "want"), [(0, 0), (1, 0), (2, 2), (3, 0), (1.5, INF), (0.1, -INF)])
@masked()
def test_curvature_at_zero(wrap, p, want):
    got = hessian("torch", lambda x: pow(x, wrap(p)).sum(), np.zeros(2))
    assert_array_equal(got, np.diag([want, want]))


@pytest.mark.parametrize("route", ROUTES)
@masked()
def test_sqrt_at_zero(route):
    got = gradient(route, sqrt, np.array([0.0, 0, 4]), y_bar=np.array([1.0, 0, 1]))
    assert_array_equal(got, [INF, 0, 0.25])
