"""The elementwise and row-wise rules that are fused, in both forms, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules.base import cumulative_prod, expm1, hypot, tanh
from rules.special import expit, log_softmax, softmax
from tests.support.fusion import compiled, on_arrays
from tests.support.libraries import gradient, host, to

INF, NAN = np.inf, np.nan

pytestmark = [
    pytest.mark.parametrize("form", [compiled, on_arrays]),
    pytest.mark.parametrize(("route", "dtype"), [("autograd", "float32"), ("numpy", "float64")]),
]


def exactly(x):
    return np.frompyfunc(lambda a: mp.mpf(float(a)), 1, 1)(x)


def assert_close(got, true, dtype, ulps):
    info = np.finfo(dtype)
    with np.errstate(over="ignore"):
        true = np.array(true, float).astype(dtype)
    assert got.dtype == dtype
    assert_allclose(got, true, rtol=ulps * info.eps, atol=4 * info.smallest_subnormal)


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (tanh, lambda x: mp.sech(x) ** 2),
        (expit, lambda x: mp.sech(x / 2) ** 2 / 4),
        (expm1, mp.exp),
    ],
    ids=["tanh", "expit", "expm1"],
)
def test_slopes_in_the_tails(f, slope, form, route, dtype):
    x = np.array([0, 1e-40, 1e-8, 0.3, 2, 9, 20, 43, 50, 87, 100, 360, 708, 740, 1e30], dtype)
    x, edges = np.concatenate([x, -x]), np.array([INF, -INF, NAN, 1000], dtype)
    with form():
        assert_close(gradient(route, f, x), [slope(a) for a in exactly(x)], dtype, 4)
        assert_array_equal(gradient(route, f, edges)[:3], [INF if f is expm1 else 0, 0, NAN])
        # The slope of expm1 is infinite at the other two, where only a mask counts as zero.
        assert not gradient(route, f, edges[1:3] if f is expm1 else edges, y_bar=0.0).any()


def test_a_large_cotangent_meets_a_slope_that_underflows(form, route, dtype):
    x = np.full(3, -0.7 * np.log(np.finfo(dtype).smallest_normal), dtype)
    with form():
        got = gradient(route, tanh, x, y_bar=2.0**120)
    assert_close(got, [2.0**120 * mp.sech(a) ** 2 for a in exactly(x)], dtype, 4)


def test_hypot_at_any_scale(form, route, dtype):
    info = np.finfo(dtype)
    scales = np.array([1, info.smallest_subnormal, info.smallest_normal, info.max / 4.5], dtype)
    a = np.array([*3 * scales, 0, 0, -INF, 1, INF, NAN], dtype)
    b = np.array([*4 * scales, 0, 2, 1, INF, INF, 0], dtype)
    with form():
        got = gradient(route, hypot, a, b)
    assert_close(got, [0.6] * 4 + [0, 0, -1, 0, 0.5**0.5, NAN], dtype, 2)


@pytest.mark.parametrize("length", [3, 37])
def test_confident_and_masked_rows(length, form, route, dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(-8, 0, (5, length)) / 4
    x[:, -1] = [1, 12, 40, 70, 3]
    x[4, 1:-1] = -INF
    x, v = x.astype(dtype), np.eye(length, dtype=dtype)[-1] + np.zeros((5, 1), dtype)
    with mp.workdps(60):
        e = np.frompyfunc(mp.exp, 1, 1)(exactly(x))
        p, w = e / e.sum(1, keepdims=True), exactly(v)
        logs, slopes = np.frompyfunc(mp.log, 1, 1)(p), w - p
        covariance = p * (w - p[:, -1:])
    with form():
        for f, value, bar in (softmax, p, covariance), (log_softmax, logs, slopes):
            y = f(to("torch" if route == "autograd" else route, x), -1)
            assert_close(host(y), value, dtype, 8)
            assert_close(gradient(route, f, x, -1, y_bar=v), bar, dtype, 8)


@pytest.mark.parametrize("length", [3, 37])
def test_rows_that_are_not_finite(length, form, route, dtype):
    x, p = np.zeros((2, 4, length), dtype)
    x[0], x[1, [0, -1]], x[2, -1] = -INF, INF, NAN
    p[[0, 3]], p[1, [0, -1]], p[2] = 1 / length, 0.5, NAN
    v = np.tile(np.arange(length, dtype=dtype), (4, 1))
    with form():
        assert_close(softmax(x, -1), p, dtype, 2)
        assert_close(np.exp(log_softmax(x, -1)), p, dtype, 8)
        bars = p * (v - (p * v).sum(1, keepdims=True)), v - p * v.sum(1, keepdims=True)
        for f, bar in zip((softmax, log_softmax), bars):
            assert_allclose(gradient(route, f, x, -1, y_bar=v), bar, 1e-5, 1e-5)
            assert not gradient(route, f, x, -1, y_bar=0.0).any()


@pytest.mark.parametrize("length", [5, 21])
def test_running_products(length, form, route, dtype):
    info, x = np.finfo(dtype), np.random.default_rng(0).uniform(0.5, 2, (6, length)).astype(dtype)
    x[1, 2] = x[2, [1, -1]] = x[3, 0] = 0
    x[4, :4] = [info.smallest_normal, 1e-5, info.max / 8, 1e5]
    x[5, 1:3] = info.max**0.6
    z, at = exactly(x), range(length)
    slopes = np.array(
        [[[mp.fprod(np.delete(r[: j + 1], i)) if i <= j else 0 for i in at] for j in at] for r in z]
    )
    x_in = to("torch" if route == "autograd" else route, x)
    with form():
        assert_close(gradient(route, cumulative_prod, x, axis=-1), slopes.sum(1), dtype, 16)
        y_dot = rules.frule((rules.NoTangent(), 1 + 0 * x_in), cumulative_prod, x_in, axis=-1)[1]
        assert_close(host(y_dot), slopes.sum(2), dtype, 16)
