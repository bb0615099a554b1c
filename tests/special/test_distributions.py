"""The incomplete beta function and the quantiles: tails, ends, higher orders and whole programs."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import rules
from benchmarks import truths_distributions as truths
from rules.special import betainc, betaincinv, expit, gammaincinv
from tests.support.libraries import gradient, hessian, host, to

INF, NAN = np.inf, np.nan


def precisely(f, points):
    with mp.workprec(200):
        return np.array([f(*map(mp.mpf, point)) for point in points.T], float)


@pytest.mark.parametrize(
    ("f", "value", "points"),
    [
        (betainc, lambda a, b, x: truths.beta_tails(a, b, x, 1 - x)[0], truths.beta_points),
        (betaincinv, lambda *args: truths.beta_quantile(*args)[0], truths.beta_levels),
        (gammaincinv, truths.gamma_quantile, truths.gamma_levels),
    ],
    ids=["betainc", "betaincinv", "gammaincinv"],
)
def test_values_and_slopes_in_the_tails_and_at_tiny_and_huge_shapes(f, value, points):
    points = points("float64", 12)
    y, pullback = rules.rrule(f, *points)
    assert_allclose(y, precisely(value, points), 1e-11, 1e-300)
    slopes = [truth.slope for truth in truths.TRUTHS if truth.name == f.__name__]
    for got, slope in zip(pullback(1.0)[1:], slopes, strict=True):
        assert_allclose(got, precisely(slope, points), 1e-10, 1e-300)


def test_moderate_shapes_near_the_middle_where_the_quadrature_converges_slowest():
    points = np.array([[3.8, 2.05, 0.49], [3.5, 2.2, 0.47], [2.15, 3.55, 0.523]]).T
    y, pullback = rules.rrule(betainc, *points)
    value = precisely(lambda a, b, x: truths.beta_tails(a, b, x, 1 - x)[0], points)
    assert_allclose(y, value, 4e-15)
    slopes = [truth.slope for truth in truths.TRUTHS if truth.name == "betainc"]
    assert_allclose(pullback(1.0)[1:], [precisely(slope, points) for slope in slopes], 4e-15)


def test_the_gamma_quantile_far_in_the_tail_of_a_large_shape():
    points = np.array([[1e7, 1e8], [1e-8, 1e-12]])
    assert_allclose(gammaincinv(*points), precisely(truths.gamma_quantile, points), 1e-14)


def test_a_slope_whose_numerator_underflows():
    """For a huge b, the quantile is in proportion to 1 / b."""
    x, pullback = rules.rrule(betaincinv, 30.0, 1e100, 1e-250)
    assert_allclose(pullback(1.0)[2], -x / 1e100, 1e-12)


def test_second_derivatives_of_the_quantiles_at_python_numbers():
    """These shapes give -log(1 - p) and p^(1/a)."""
    assert_allclose(rules.grad(rules.grad(lambda p: gammaincinv(1, p)))(0.75), 16, 1e-12)
    assert_allclose(rules.grad(rules.grad(lambda p: betaincinv(0.25, 1, p)))(0.9), 9.72, 1e-12)
    in_a = rules.grad(rules.grad(lambda a: betaincinv(a, 1, np.exp(-1))))
    assert_allclose(in_a(1.0), -np.exp(-1), 1e-12)


def test_a_beta_quantile_that_scipy_misses():
    """For a huge b, b x has the gamma distribution."""
    p = np.array([1e-30, 0.2, 0.8, 1 - 1e-6])
    assert_allclose(betaincinv(1000, 2.58663869e15, p), gammaincinv(1000, p) / 2.58663869e15, 1e-11)


def test_the_median_of_huge_equal_shapes():
    a = 10.0 ** np.array([8, 20, 100])
    assert_allclose(betainc(a, a, 0.5), 0.5, 1e-14)
    assert_allclose(betaincinv(a, a, 0.5), 0.5, 1e-14)
    assert_allclose(gradient("numpy", betainc, a, a, 0.5), -0.5 / np.sqrt(np.pi * a), 1e-8)


@pytest.mark.parametrize(
    "point", [(1e-8, 3.0, 0.1), (2.0, 1e-8, 0.3), (0.5, 0.7, 0.9), (30.0, 50.0, 0.2), (40, 3, 0.6)]
)
def test_the_hessian_in_every_argument(point):
    def second(i, j):
        orders = np.bincount([i, j], minlength=3).tolist()
        return mp.diff(lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True), point, orders)

    with mp.workdps(40):
        expected = np.array([[second(i, j) for j in range(3)] for i in range(3)], float)
    assert_allclose(hessian("torch", lambda v: betainc(*v), np.array(point, float)), expected, 1e-9)


def test_a_third_derivative_in_the_shapes():
    def in_b(a, b):
        return rules.grad(lambda b: betainc(a, b, 0.4))(b)

    for b in (1.5, 6.0):
        with mp.workdps(30):
            expected = mp.diff(
                lambda *ab: mp.betainc(*ab, 0, 0.4, regularized=True), (2, b), (2, 1)
            )
        got = rules.grad(rules.grad(lambda a, b=b: in_b(a, b)))(2.0)
        assert_allclose(got, float(expected), 1e-10)


def test_limits_and_points_outside_the_domain_are_scipys():
    shapes, xs = [-1, 0, 0.5, 1, 30, INF, NAN], [-0.5, 0, 0.3, 0.8, 1, 1.5, NAN]
    a, b, x = np.array(list(itertools.product(shapes, shapes, xs))).T
    assert_allclose(betainc(a, b, x), scipy.special.betainc(a, b, x), 1e-13)
    valid = (a > 0) & (b > 0) & (a + b < INF)
    expected = np.where(valid, scipy.special.betaincinv(a, b, x), NAN)
    assert_allclose(betaincinv(a, b, x), expected, 1e-13)
    assert_allclose(gammaincinv(a, x), scipy.special.gammaincinv(a, x), 1e-13)


@pytest.mark.parametrize("end", [0.0, 1.0])
def test_slopes_at_the_ends(end):
    near, x = np.array([0.5, 1, 1.5, 2, 3]), np.full(5, end)
    shapes = (near, np.full(5, 3.0))[:: -1 if end else 1]
    for f, in_x in [(betainc, [INF, 3, 0, 0, 0]), (betaincinv, [0, 1 / 3, INF, INF, INF])]:
        assert_allclose(rules.rrule(f, *shapes, x)[1](1.0)[1:], [0 * x, 0 * x, in_x])
    tensors = [to("torch", shape) for shape in shapes]
    curvatures = np.diag(hessian("torch", lambda x: betainc(*tensors, x).sum(), x))
    assert_array_equal(curvatures * (1 - 2 * end), [-INF, -6, INF, 12, 0])
    in_y = [INF] * 5 if end else [0, 1, INF, INF, INF]
    assert_allclose(rules.rrule(gammaincinv, near, x)[1](1.0)[1:], [0 * x, in_y])


def test_slopes_outside_the_domain_are_nan():
    for f, args in [(betainc, (2.0, 3.0)), (betaincinv, (2.0, 3.0)), (gammaincinv, (2.0,))]:
        for point in [(*args, 1.5), (*args, -0.5), (-1.0, *args[1:], 0.5)]:
            assert np.isnan(rules.rrule(f, *point)[1](1.0)[1:]).all()


def test_slopes_where_the_quantile_rounds_to_an_end():
    """With a = 1, the quantile is 1 - (1 - p)^(1/b). With b = 1, it is p^(1/a)."""
    x, pullback = rules.rrule(betaincinv, 1.0, 0.01, 0.5)
    assert x == 1
    assert_allclose(pullback(1.0)[2:], [0.5**100 * np.log(0.5) * 1e4, 100 * 0.5**99], 1e-12)
    x, pullback = rules.rrule(betaincinv, 0.5, 1.0, 1e-200)
    assert x == 0
    assert_allclose(pullback(1.0)[1:], [0, 0, 2e-200], 1e-12)


def student(t, df):
    return betainc(df / 2, df / 2, expit(2 * rules.base.asinh(t / df**0.5)))


@pytest.mark.parametrize("route", ["autograd", "jit"])
def test_students_distribution_through_zero(route):
    t, df = np.array([-1e6, -3, -1e-9, 0, 1e-9, 2]), np.full(6, 4.5)
    assert_allclose(student(t, df), scipy.stats.t.cdf(t, df), 1e-12)
    assert_allclose(gradient(route, student, t, df), scipy.stats.t.pdf(t, df), 1e-12)


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_reparameterized_means_in_single_precision(library):
    """Most draws of the smallest shape underflow."""
    u = (np.arange(4000, dtype="float32")[:, None] + 0.5) / 4000
    a = np.array([0.02, 0.5, 3, 2000], "float32")

    def means(a):
        levels = to(library, u)
        return (gammaincinv(a, levels) + betaincinv(a, 0.1, levels)).mean(0)

    with jax.enable_x64(False):
        got = gradient({"torch": "autograd", "jax": "jit"}[library], means, a)
    assert got.dtype == np.float32
    assert_allclose(got, 1 + 0.1 / (a + 0.1) ** 2, 5e-3)


@pytest.mark.parametrize("f", [betainc, betaincinv], ids=lambda f: f.__name__)
def test_under_vmap_and_compilation(f):
    a, x = np.array([0.3, 4.0, 900.0]), np.array([0.2, 0.6, 0.99])
    expected = gradient("numpy", f, a, 2.5, x)
    by_jax = jax.jit(jax.vmap(jax.grad(f), (0, None, 0)))(a, 2.5, x)
    by_vmap = torch.func.vmap(torch.func.grad(f), (0, None, 0))(to("torch", a), 2.5, to("torch", x))
    compiled = torch.compile(f, backend="aot_eager", fullgraph=True)
    for got in by_jax, by_vmap, gradient("autograd", compiled, a, 2.5, x):
        assert_allclose(host(got), expected, 1e-12)


def test_betainc_needs_no_callback():
    x = jnp.full(3, 0.4)
    assert "callback" not in str(jax.make_jaxpr(jax.grad(lambda a: betainc(a, x, x).sum()))(x))


@pytest.mark.parametrize(("f", "arity"), [(betainc, 3), (betaincinv, 3), (gammaincinv, 2)])
def test_complex_input_is_refused_by_name(f, arity):
    with pytest.raises(TypeError, match=f"{f.__name__}: complex"):
        f(*[0.5j] * arity)
