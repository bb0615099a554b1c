"""`hyp1f1` and `hyp2f1` against mpmath, where each of their methods works and where it fails."""

import decimal
import itertools
import math

import jax
import numpy as np
import pytest
import scipy.special
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import rules
from benchmarks import truths_hypergeometric as truths
from rules.special import hyp1f1, hyp2f1
from rules.special.balls import Jet
from rules.special.hypergeometric_methods import CONFLUENT, GAUSS
from rules.testing import check_rule
from tests.support.libraries import LIBRARIES, gradient, hessian, host, to

INF, NAN = math.inf, math.nan
HARD = {
    "hyp1f1": [
        (0.5, 1.5, -1e12),
        (2.5, 0.3, 600),
        (-3, 1.5, 300),  # A polynomial, whose slope in a grows as exp(x).
        (4, 2, -300),  # exp(x) times a polynomial.
        (-60.5, 1, 80),  # The terms cancel.
        (-80, 2, 150),
        (1, -40.5, 9),  # The terms fall, and then rise again.
        (0, 2, -7),
        (1e-12, 3, -50),
        (1, 2e4, -1e7),
    ],
    "hyp2f1": [
        (1, -0.5, 2.5, 0.95),
        (0.5, 0.5, 1, 1 - 2**-40),
        (0.1, 0.2, 0.3, 0.99),  # c - a - b is -3e-17.
        (3, 2, 1.5, 1 - 1e-9),
        (1, 1, 2, -1e9),
        (0.3, 1.7, 2.2, -1e100),
        (-3, 4.5, 1.5, 0.97),
        (2, 1.5, 1.5, -40),
        (0.5, 1.25, 4, 1),
        (-2, 1.5, 3, 1),
        (-40, 41, 1, 0.4),  # Legendre's polynomial, whose terms cancel.
        (1, 1, -30.5, 0.45),
        (2, 3, 500, 0.999),
        (1, 1, 472, 1 - 1e-9),
        (0, 1.5, 2, -3),
    ],
}


@pytest.mark.parametrize("name", HARD)
def test_values_and_slopes_at_hard_points(name):
    points = np.array(HARD[name])
    y, pullback = rules.rrule(getattr(rules.special, name), *points.T)
    places = [[], *([i] for i in range(points.shape[1]))]
    for wrt, got in zip(places, [y, *pullback(np.ones_like(y))[1:]], strict=True):
        expected = [float(truths.derivative(wrt, *point)) for point in points]
        assert_allclose(got, expected, 1e-14, err_msg=str(wrt))


@pytest.mark.sweep(one_in=6)
@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize("point", [(-2, 1.5, -150), (-2, 1.5, 2.5, 0.9), (1, 1, 2, -8)], ids=str)
def test_second_derivatives(framework, point):
    f, places = hyp1f1 if len(point) == 3 else hyp2f1, range(len(point))
    expected = [[float(truths.derivative([i, j], *point)) for j in places] for i in places]
    got = hessian(framework, lambda v: f(*v), np.array(point, float))
    assert_allclose(got, expected, 1e-14, 1e-30)


def test_long_arrays_with_shared_and_with_whole_parameters():
    x = np.linspace(-3, 0.99, 600)
    assert_allclose(hyp2f1(0.5, 0.5, 1, x), 2 / np.pi * scipy.special.ellipk(x), 2e-15)
    a = np.tile([-2, -1.999, 0.5], 200)
    expected = [float(truths.derivative([0], p, 1.5, q)) for p, q in zip(a[::50], x[::50])]
    assert_allclose(gradient("numpy", hyp1f1, a, 1.5, x)[::50], expected, 1e-14)


COMPLEX = {
    "hyp1f1": [(2, 5.5, 3j), (2, 5.5, -40j), (0.3, 1.2, -20 + 1e4j), (-3, 1.5, 150 + 9j)],
    "hyp2f1": [
        (0.3, 0.7, 1.9, 0.5 + 0.866j),  # No transformation brings it near 0.
        (1, 1, 2, 1.1 - 0.01j),
        (0.3, 1.7, 2.2, -30 + 1e3j),
        (25.5, -20.25, 3, 4 - 3j),
        (30.25, 28.5, 58.75001, 1.3 + 0.1j),
    ],
}


@pytest.mark.parametrize("name", COMPLEX)
def test_a_complex_argument(name):
    *parameters, x = map(np.array, zip(*COMPLEX[name]))
    y, pullback = rules.rrule(getattr(rules.special, name), *parameters, x)
    with mp.workdps(30):
        f, places = getattr(mp, name), np.eye(len(parameters) + 1, dtype=int).tolist()
        assert_allclose(y, [complex(f(*point)) for point in COMPLEX[name]], 1e-14)
        for got, orders in zip(pullback(np.ones_like(y))[1:], places, strict=True):
            slopes = np.conj([complex(mp.diff(f, point, orders)) for point in COMPLEX[name]])
            expected = slopes if orders[-1] else slopes.real
            assert_allclose((got - expected) / slopes, 0, atol=1e-14)


@pytest.mark.sweep(one_in=2, on_jax=4)
@pytest.mark.parametrize("route", LIBRARIES)
def test_the_rules_at_a_complex_argument(route):
    a, x = np.array([0.5, -1.25]), np.array([0.3 - 0.2j, -0.1 + 0.4j])
    check_rule(hyp1f1, a, 1.5, 5 * x, libraries=[route], order=2)
    check_rule(hyp2f1, a.astype("float32"), 2, 3.5, x.astype("complex64"), libraries=[route])


def test_both_sides_of_the_cut():
    x = np.array([1.05, 3, 1e30]) + 0j
    for side, sign in (x, 1), (x.conj(), -1):
        assert_allclose(hyp2f1(1, 1, 2, side), (sign * 1j * np.pi - np.log(x - 1)) / x, 1e-14)


def test_a_third_derivative():
    got = rules.grad(rules.grad(rules.grad(lambda b: hyp1f1(0.5, b, -3.0))))(1.5)
    assert_allclose(got, float(mp.diff(lambda b: mp.hyp1f1(0.5, b, -3), 1.5, 3)), 1e-13)


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("wrt", [[], [0]], ids=["value", "slope"])
@pytest.mark.parametrize("name", HARD)
def test_every_method_is_within_its_own_error(name, wrt):
    methods, points = {
        "hyp1f1": (CONFLUENT, truths.confluent_points(float, 24)),
        "hyp2f1": (GAUSS, truths.gauss_points(float, 24)),
    }[name]
    jets = [Jet.of(x, np.longdouble, wrt if i == 0 else []) for i, x in enumerate(points)]
    expected = np.array([mp.nstr(truths.derivative(wrt, *p), 30) for p in points.T], np.longdouble)
    known = 0
    for method in methods:
        with np.errstate(all="ignore"):
            if ball := method(*jets).parts.get(len(wrt)):
                slack = np.finfo(np.longdouble).eps * abs(expected)
                assert not np.any(abs(ball.value - expected) > ball.error + slack)
                known += np.isfinite(ball.error).sum()
    assert known >= len(expected)


def test_polynomials_at_poles_at_roots_and_beyond_one():
    assert_array_equal(hyp2f1(-1, 2, *np.array([[1, -1, -2, 4], [0.5, 3, 3, 10]])), [0, 7, 4, -4])
    assert_array_equal(hyp1f1(*np.array([[-1, -1, -2, 0.5], [2, -1, -1, 0]]), 2), [0, 3, NAN, NAN])
    slopes = [gradient("numpy", hyp2f1, -1.0, 2.0, -2.0, 3.0, wrt=i) for i in range(4)]
    assert_array_equal(slopes, [NAN, 1.5, 1.5, 1])
    assert rules.grad(rules.grad(lambda x: hyp1f1(-1, -1, x)))(2.0) == 0


def test_the_ends_of_the_range():
    a, c, x = np.array([[1, -0.5, 1], [3, 1, 3], [1, 1, 1.5]])
    assert_array_equal(hyp2f1(a, 2, c, x), [INF, -INF, NAN])
    slopes = [gradient("numpy", hyp2f1, 1.0, 1.0, 2.5, 1.0, wrt=i) for i in (0, 3)]
    assert_allclose(slopes, [float(truths.derivative([0], 1, 1, 2.5, 1)), INF], 1e-14)
    assert np.isnan(gradient("numpy", hyp2f1, 1.0, 1.0, 2.0, 1.0))
    x = np.array([0, 800, 1e300, -1e300, NAN, INF])
    assert_allclose(hyp1f1(1, 2, x), [1, INF, INF, 1e-300, NAN, NAN], 1e-14)
    assert_array_equal(hyp1f1(2, 2, x[:4]), [1, INF, INF, 0])
    assert_allclose(hyp2f1(1, 1, 2, -1e300), math.log(1e300) / 1e300, 1e-14)
    assert_allclose(gradient("numpy", hyp1f1, 2.0, 4.0, 1e-200), 2.5e-201, 1e-15)


def test_a_point_out_of_reach_is_nan_in_any_company():
    c = np.array([-1e5 - 0.5, 2, 2])
    x = np.array([0.5, 0, 0.25])
    for got in hyp2f1(1, 1, c, x), gradient("numpy", hyp2f1, np.ones(3), 1.0, c, x):
        assert_array_equal(np.isnan(got), [True, False, False])


def test_scipys_functions_keep_their_value_where_ours_is_nan():
    for f, args in [
        (scipy.special.hyp2f1, (1.0, 2.0, 3.5, 1.5)),
        (scipy.special.hyp1f1, (1.0, -2.0, 1.5)),
    ]:
        y, slope = rules.value_and_grad(lambda a: f(a, *args[1:]))(args[0])  # noqa: B023
        assert y == f(*args)
        assert np.isnan(slope)
    y, _ = rules.value_and_grad(lambda x: scipy.special.hyp1f1(0, 0, x))(1.0)
    assert y == scipy.special.hyp1f1(0, 0, 1.0)


def test_the_callers_decimal_context_does_not_matter():
    strict = decimal.Context(3, decimal.ROUND_UP, traps=[decimal.FloatOperation, decimal.Inexact])
    with decimal.localcontext(strict):
        y = hyp1f1(-60.5, 1, 80)
    assert_allclose(y, float(mp.hyp1f1(-60.5, 1, 80)), 1e-14)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_integers_empty_arrays_and_single_precision(library):
    assert_allclose(host(hyp2f1(1, 1, 2, to(library, [-1, 0]))), [math.log(2), 1], 1e-6)
    assert hyp1f1(1, to(library, np.ones((2, 1))), to(library, np.ones(0))).shape == (2, 0)
    y = host(hyp1f1(1, 1, to(library, [1, 100], "float32")))
    assert_array_equal(y, np.array([math.e, INF], np.float32), strict=True)
    with pytest.raises(TypeError, match="hyp2f1: complex"):
        hyp2f1(1, 1, to(library, 2j), 0.5)


def test_nested_maps():
    a, x = np.array([0.5, -1.5]), np.array([-2, 0.25, 0.5])
    f = jax.vmap(jax.vmap(lambda a, x: hyp2f1(a, 1, 2, x), (None, 0)), (0, None))
    expected = [float(mp.hyp2f1(p, 1, 2, q)) for p, q in itertools.product(a, x)]
    assert_allclose(jax.jit(f)(a, x).ravel(), expected, 1e-14)
