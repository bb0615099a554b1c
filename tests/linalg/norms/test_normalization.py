"""`normalize` at zero and at the ends of the range, and `pdist` at equal points."""

import math

import numpy as np
import pytest
import scipy.spatial.distance

from rules.linalg import normalize, pdist
from rules.testing import check_rule
from tests.support.libraries import ROUTES, gradient, hessian, host, to
from tests.support.samples.table import values

X, Y_BAR = np.array([2.0, 1.0, -2.5]), np.array([1.0, -0.5, 2.0])


def textbook(p):
    r = np.linalg.norm(X, p)
    g = np.sign(X) * (abs(X) == r if p == math.inf else abs(X / r) ** (p - 1))
    return X / r, (Y_BAR - g * (X / r @ Y_BAR)) / r


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize("p", [2, 3, math.inf])
def test_any_scale(route, p):
    """At the largest scale the norm itself overflows."""
    sizes = np.array([[1.0], [2.0**-124], [2.0**80], [1.5 * 2.0**126]])
    x, weights = (sizes * X).astype("float32"), sizes**0.5
    u, x_bar = textbook(p)
    found = gradient(route, normalize, x, p, axis=1, y_bar=(weights * Y_BAR).astype("float32"))
    np.testing.assert_allclose(found * sizes / weights, [x_bar] * 4, atol=1e-6)
    library = {"autograd": "torch", "jit": "jax"}.get(route, route)
    np.testing.assert_allclose(host(normalize(to(library, x), p, axis=1)), [u] * 4, rtol=1e-6)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("p", [2, 1, -1])
def test_a_zero_vector_stays_zero_and_a_masked_row_is_ignored(route, p):
    x = np.array([0 * X, X, [math.nan, 1, 1]])
    assert not normalize(x, p, axis=1)[0].any()
    found = gradient(route, normalize, x, p, axis=1, y_bar=np.array([Y_BAR, Y_BAR, 0 * X]))
    np.testing.assert_allclose(found, [0 * X, textbook(p)[1], 0 * X])


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_hessian_at_zero_is_zero(framework):
    assert not hessian(framework, lambda x: normalize(x)[0], np.zeros(2)).any()


def test_pdist_is_in_scipys_order(library):
    x = values(5, 2).real
    expected = scipy.spatial.distance.pdist(x, "minkowski", p=3)
    np.testing.assert_allclose(host(pdist(to(library, x), 3)), expected)
    assert pdist(to(library, x[:1])).shape == (0,)


@pytest.mark.parametrize("route", ROUTES)
def test_pdist_at_equal_points(route):
    x = np.array([[3.0, 4.0], [3.0, 4.0], [0.0, 0.0]])
    np.testing.assert_allclose(gradient(route, pdist, x), [[0.6, 0.8], [0.6, 0.8], [-1.2, -1.6]])


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_pdist_of_enough_points_to_go_through_products(library):
    x = values(80, 3).real
    np.testing.assert_allclose(host(pdist(to(library, x))), scipy.spatial.distance.pdist(x))
    check_rule(pdist, x, libraries=[library], order=1 if library == "numpy" else 2)
