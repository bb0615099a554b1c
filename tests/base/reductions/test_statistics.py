import numpy as np
import pytest

from rules.base import std, var
from tests.support.libraries import LIBRARIES, gradient, hessian, host, to

ROUTES = ["numpy", "autograd", "jit"]
X = np.array([1, 2, 4, 7, -3, 0, 5.0])
HARD = np.array([X * 1e25, X * 1e-25, X + 1e7, X * 4e37], "float32")


@pytest.mark.parametrize("route", ROUTES)
def test_range_and_large_mean(route):
    for x in HARD:
        d = x - x.mean(dtype=float)
        np.testing.assert_allclose(gradient(route, std, x), d / d.std() / 7, rtol=1e-5)
        np.testing.assert_allclose(gradient(route, var, x), 2 * d / 7, rtol=1e-5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_values(library):
    got = host(std(to(library, HARD), axis=1, correction=1))
    np.testing.assert_allclose(got, HARD.astype(float).std(1, ddof=1), rtol=1e-6)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("f", [var, std])
def test_constant_input(route, f):
    x = np.repeat(np.array([[0.1], [0], [3e38], [1e25 / 3]], "float32"), 7, 1)
    assert not gradient(route, f, x, axis=1).any()


@pytest.mark.parametrize("scale", [1, 2.0**-35, 2.0**-37, 2.0**-42, 2.0**-60])
def test_a_constant_row_beside_one_that_differs_by_an_ulp(scale):
    x = np.float32([[0.3, 0.3], [1, 1 + 2.0**-23]]) * np.float32(scale)
    np.testing.assert_allclose(gradient("jit", std, x, axis=1), [[0, 0], [-0.5, 0.5]], rtol=1e-6)


def test_hessian():
    assert np.isnan(hessian("torch", std, np.full(3, 0.1))).all()
    u = (X - X.mean()) / X.std() / 7**0.5
    want = (np.eye(7) - 1 / 7 - np.outer(u, u)) / (7e-25 * X.std())
    np.testing.assert_allclose(hessian("torch", std, HARD[1]), want, rtol=1e-4)


@pytest.mark.parametrize("f", [var, std])
def test_no_degrees_of_freedom(f):
    assert np.isnan(f(X, correction=7))
    got = gradient("numpy", f, HARD[:2], axis=1, correction=7, y_bar=np.array([1.0, 0]))
    assert np.isnan(got[0]).all()
    assert not got[1].any()
    with pytest.raises(TypeError, match="correction must be a real number"):
        f(X, correction="1")
