import itertools
import math
from fractions import Fraction

import jax
import numpy as np
import pytest
import torch

import rules
from rules.base import cumulative_prod, prod
from tests.support.libraries import gradient, hessian, host, to

ROUTES = ["numpy", "autograd", "jit"]
ROWS = np.array(
    [
        [2, 0, 3, -1],
        [0, 5, 0, 2],
        [0, 0, 0, 7],
        [1, 2, 3, 4],
        [1e-30, 1e-30, 1e30, 1e30],
        [1e30, 1e30, 1e-30, 1e-30],
        [1e-22, 1e-22, 1e30, 3],
        [1e-30, 2e-25, 1, 1],
        [1e30, 0, 1e30, 1e-30],
        [1e20, 1e20, 2, 3],
    ],
    "float32",
)


def exact(x, weights, order=1):
    """A derivative of Σ weights × running product, in rational arithmetic."""
    result = np.zeros((len(x),) * order)
    for index in itertools.permutations(range(len(x)), order):
        factors = [1 if i in index else Fraction(float(v)) for i, v in enumerate(x)]
        ends = range(max(index), len(x))
        total = sum(int(weights[k]) * math.prod(factors[: k + 1]) for k in ends)
        result[index] = total if abs(total) < 1e308 else math.inf
    with np.errstate(over="ignore"):
        return result.astype(x.dtype)


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=np.finfo(want.dtype).tiny)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("f", "weights"), [(prod, [0, 0, 0, 1]), (cumulative_prod, [1, 1, 1, 1])])
def test_zeros_and_range(route, f, weights):
    # One hard row sends the whole batch down the careful path, so each goes alone.
    for x in ROWS:
        assert_close(gradient(route, f, x), exact(x, weights))


@pytest.mark.parametrize("route", ROUTES)
def test_running_product_leaves_double_precision(route):
    x = np.array([1e-200, 1e-200, 1e200, 1e200])
    w = np.array([0.0, 0, 0, 1])
    assert_close(gradient(route, cumulative_prod, x, y_bar=w), exact(x, w))


def test_forward_mode_keeps_the_range():
    for x, v in itertools.product(ROWS, np.eye(4, dtype="float32")):
        want = np.array([exact(x, w)[v.argmax()] for w in np.eye(4)])
        assert_close(rules.frule((rules.NoTangent(), v), cumulative_prod, x)[1], want)
        assert_close(rules.frule((rules.NoTangent(), v), prod, x)[1], want[-1])


@pytest.mark.parametrize("route", ["numpy", "autograd"])
@pytest.mark.parametrize("n", [130, 1000])
def test_long_rows_that_underflow(route, n):
    x = np.random.default_rng(0).standard_normal((70, n)).astype("float32")
    wide = x.astype(float)
    y = wide.cumprod(-1)
    assert_close(gradient(route, prod, x, axis=1), (y[:, -1:] / wide).astype("float32"))
    y, wide = abs(y), abs(wide)
    want = y[:, ::-1].cumsum(-1)[:, ::-1] / wide
    assert_close(gradient(route, cumulative_prod, abs(x), axis=1), want.astype("float32"))


def test_second_and_third_order():
    for x in [*ROWS, np.full(4, 1e-15, "float32")]:
        assert_close(hessian("torch", prod, x), exact(x, [0, 0, 0, 1], 2))
    for x in ROWS[:3]:
        third = torch.func.jacrev(torch.func.hessian(lambda x: cumulative_prod(x).sum()))
        assert_close(host(third(to("torch", x))), exact(x, [1, 1, 1, 1], 3))


def test_hessians_under_jit_and_vmap():
    got = jax.jit(jax.vmap(jax.hessian(prod)))(to("jax", ROWS))
    assert_close(host(got), np.array([exact(x, [0, 0, 0, 1], 2) for x in ROWS]))


def test_infinity_and_nan():
    x = np.array([[np.inf, -2, 3], [np.nan, 2, 3], [np.nan, 2, 3]])
    want = np.array([[-6, np.inf, -np.inf], [6, np.nan, np.nan], [0, 0, 0]])
    assert_close(gradient("numpy", prod, x, axis=1, y_bar=np.array([1.0, 1, 0])), want)
