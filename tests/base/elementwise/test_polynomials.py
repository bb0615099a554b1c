import math

import numpy as np
import pytest
from numpy.polynomial import polynomial
from numpy.testing import assert_allclose, assert_array_equal

from rules.base import polyval
from tests.support.libraries import ROUTES, gradient, host, to


@pytest.mark.parametrize("tensor", [True, False])
@pytest.mark.parametrize("shape", [(1,), (4,), (1, 3), (4, 2, 3)])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_values_are_numpys(library, shape, tensor):
    x, c = np.array([-1.5, 0, 2]), np.arange(1.0, 1 + math.prod(shape)).reshape(shape)
    expected = polynomial.polyval(x, c, tensor)
    for coefficients in (to(library, c), c.tolist()):
        assert_allclose(host(polyval(to(library, x), coefficients, tensor)), expected, strict=True)


@pytest.mark.parametrize("route", ROUTES)
def test_zero_and_an_unused_infinity(route):
    x, c, y_bar = np.array([0, math.inf]), np.array([1.0, 2.0, 3.0]), np.array([1.0, 0.0])
    assert_array_equal(gradient(route, polyval, x, c, y_bar=y_bar), [2, 0])
    assert_array_equal(gradient(route, polyval, x, c, y_bar=y_bar, wrt=1), [1, 0, 0])


def test_a_list_of_numbers_does_not_widen(library):
    x = to(library, [1.0], "float32")
    assert polyval(x, [1.0, 2]).dtype == x.dtype


@pytest.mark.parametrize("c", [[], np.zeros(0)])
def test_no_coefficients(c):
    with pytest.raises(ValueError, match="polyval: there must be at least one coefficient"):
        polyval(1.0, c)
