"""The logarithms of the incomplete gamma and beta functions: tails, ends and higher orders."""

import itertools

import numpy as np
import pytest
import scipy.special
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import rules
from benchmarks import truths_tails as truths
from rules.special import log_betainc, log_betaincc, log_gammainc, log_gammaincc
from tests.support.libraries import gradient, hessian

INF, NAN = np.inf, np.nan
TAILS = {
    log_gammainc: lambda *args: truths.log_gamma_tails(*args)[0],
    log_gammaincc: lambda *args: truths.log_gamma_tails(*args)[1],
    log_betainc: lambda *args: truths.log_beta_tails(*args)[0],
    log_betaincc: lambda *args: truths.log_beta_tails(*args)[1],
}
each_function = pytest.mark.parametrize("f", TAILS, ids=lambda f: f.__name__)


@each_function
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-11), ("float32", 1e-3)])
def test_values_where_the_tail_underflows_or_is_near_one(f, dtype, tolerance):
    points = (truths.beta_points if "beta" in f.__name__ else truths.gamma_points)(dtype, 25)
    with mp.workprec(200):
        expected = np.array([TAILS[f](*map(mp.mpf, p)) for p in points.T.tolist()], float)
    assert expected.min() < np.log(np.finfo(dtype).smallest_subnormal)
    assert f(*points).dtype == dtype
    expected[expected < np.finfo(dtype).min] = -INF
    assert_allclose(f(*points), expected, tolerance, np.finfo(dtype).tiny)


def test_tails_that_are_elementary():
    x = np.array([1e-300, 1e-20, 0.3, 0.9])
    assert_allclose(log_betainc(5000, 1, x), 5000 * np.log(x), 1e-14)
    assert_allclose(log_betaincc(1, 5000, x), 5000 * np.log1p(-x), 1e-13)
    x = np.array([1e-300, 1e-20, 0.3, 30, 1e4, 1e300])
    assert_allclose(log_gammaincc(1, x), -x, 1e-14)
    assert_allclose(gradient("numpy", log_gammaincc, 1, x, wrt=1), -1, 1e-14)
    assert_allclose(log_gammaincc(0.5, x[2:]), np.log(2) + log_normal_tail(x[2:]), 1e-14)


def log_normal_tail(x):
    return scipy.special.log_ndtr(-np.sqrt(2 * x))


@each_function
def test_limits_and_points_outside_the_domain_are_scipys(f):
    shapes, xs = [-1, 0, 0.5, 1, 30, INF, NAN], [-0.5, 0, 0.3, 0.8, 1, 1.5, INF, NAN]
    args = np.array(list(itertools.product(*[shapes] * (1 + ("beta" in f.__name__)), xs))).T
    with np.errstate(divide="ignore"):
        expected = np.log(getattr(scipy.special, f.__name__.removeprefix("log_"))(*args))
    assert_allclose(f(*args), expected, 1e-12, 1e-15)
    assert np.isnan(np.array(rules.rrule(f, *args)[1](1.0)[1:])[:, np.isnan(expected)]).all()


def test_slopes_at_the_ends():
    a, zero = np.array([0.5, 1, 3]), np.zeros(3)

    def slopes(f, *args):
        return rules.rrule(f, *args)[1](1.0)[1:]

    assert_array_equal(slopes(log_gammainc, a, zero), [zero - INF, zero + INF])
    assert_array_equal(slopes(log_gammainc, a, zero + INF), [zero, zero])
    assert_array_equal(slopes(log_gammaincc, a, zero), [zero, [-INF, -1, 0]])
    assert_array_equal(slopes(log_gammaincc, a, zero + INF), [zero + INF, zero - 1])
    assert_array_equal(slopes(log_betainc, a, zero + 2, zero)[::2], [zero - INF, zero + INF])
    assert_array_equal(slopes(log_betainc, zero + 2, a, zero + 1), [zero, zero, [INF, 2, 0]])
    assert_array_equal(slopes(log_betaincc, a, zero + 2, zero), [zero, zero, [-INF, -2, 0]])


@pytest.mark.parametrize(
    ("f", "point"),
    [
        *itertools.product([log_gammainc, log_gammaincc], [(0.2, 0.6), (300, 0.5), (2.5, 40)]),
        (log_gammainc, (900, 100)),
        (log_gammaincc, (2.5, 900)),
        *itertools.product([log_betainc, log_betaincc], [(0.3, 0.7, 0.9), (30, 50, 0.2)]),
        (log_betainc, (400, 3, 0.01)),
        (log_betaincc, (4, 2000, 0.4)),
    ],
    ids=lambda x: getattr(x, "__name__", str(x)),
)
def test_the_hessian_in_every_argument(f, point):
    n = len(point)
    with mp.workdps(25):
        orders = [np.bincount(ij, minlength=n).tolist() for ij in np.ndindex(n, n)]
        expected = np.reshape([float(mp.diff(TAILS[f], point, k)) for k in orders], (n, n))
    assert_allclose(hessian("torch", lambda v: f(*v), np.array(point, float)), expected, 1e-8)


def derivative(f, *axes):
    for axis in axes:
        f = rules.grad(f, axis)
    return f


def exact_derivative(f, point, axes):
    if not axes:
        return f(*point)
    i, h = axes[0], mp.ldexp(point[axes[0]], -60)
    ahead, behind = ([*point[:i], point[i] + step, *point[i + 1 :]] for step in (h, -h))
    return (exact_derivative(f, ahead, axes[1:]) - exact_derivative(f, behind, axes[1:])) / (2 * h)


FAR = [
    (log_gammaincc, (2.5, 1e9)),
    (log_gammaincc, (3000, 1e5)),
    (log_gammainc, (0.25, 1e-12)),
    (log_gammainc, (1e6, 0.5)),
    (log_gammainc, (1e6, 9e5)),
    (log_betainc, (1e5, 2.5, 1e-9)),
    (log_betainc, (1e6, 3e5, 0.25)),
    (log_betaincc, (2.5, 1e9, 2**-10)),
    (log_betaincc, (0.5, 1e4, 0.75)),
]


@pytest.mark.parametrize(("f", "point"), FAR, ids=lambda x: getattr(x, "__name__", str(x)))
def test_higher_derivatives_do_not_cancel_far_out(f, point):
    point, last = np.float32(point), len(point) - 1
    pairs = itertools.product(range(last + 1), repeat=2)
    for axes in [*pairs, (0, 0, 0), (last, last, last)]:
        with mp.workprec(300):
            exact = float(exact_derivative(TAILS[f], [*map(mp.mpf, point.tolist())], axes))
        assert_allclose(derivative(f, *axes)(*point.astype(float)), exact, 1e-11, err_msg=axes)
        assert_allclose(derivative(f, *axes)(*point), exact, 2e-4, err_msg=axes)


def test_the_curvature_of_a_far_tail_beside_a_near_one(library):
    x = np.array([0.5, 1e9])  # Q(2, x) is (1 + x) exp(-x).
    found = hessian(library, lambda x: log_gammaincc(2, x).sum(), x)
    assert_allclose(found, np.diag(-1 / (1 + x) ** 2), 1e-13)


def test_a_mixed_curvature_that_a_tiny_shape_cancels_is_nan():
    assert np.isnan(derivative(log_gammaincc, 0, 1)(1e-16, 0.5))
    assert np.isnan(derivative(log_betainc, 2, 1)(2.5, 1e-16, 0.8))
    assert_allclose(derivative(log_gammaincc, 0, 0)(1e-16, 0.5), -1e32)


@pytest.mark.parametrize(("f", "arity"), list(zip(TAILS, [2, 2, 3, 3])))
def test_complex_input_is_refused_by_name(f, arity):
    with pytest.raises(TypeError, match=f"{f.__name__}: complex"):
        f(*[0.5j] * arity)
