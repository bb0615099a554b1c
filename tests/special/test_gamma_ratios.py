"""The gamma function and its ratios: both signs, the ends of the range, and the poles."""

import itertools
import math

import numpy as np
import pytest
import scipy.special
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules.special import beta, gamma, poch, rgamma
from tests.support.libraries import LIBRARIES, hessian, host, to

INF, NAN = np.inf, np.nan
EXACT = {gamma: mp.gamma, rgamma: mp.rgamma, poch: mp.rf, beta: mp.beta}
AXIS = [-400.25, -171.125, -30.5, -2.75, -(2**-20), 2**-40, 0.375, 1, 4.5, 9.875, 33, 170.5, 1e6]


@pytest.mark.sweep(one_in=1, on_jax=4)
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 2e-12), ("float32", 1e-3)])
@pytest.mark.parametrize("f", EXACT, ids=lambda f: f.__name__)
def test_values(f, library, dtype, tolerance):
    points = list(itertools.product(AXIS, repeat=2 if f in (poch, beta) else 1))
    points = [p for p in points if sum(p) > 0 or sum(p) % 1]
    with mp.workprec(200), np.errstate(over="ignore"):
        expected = np.array([float(EXACT[f](*p)) for p in points]).astype(dtype)
    got = host(f(*[to(library, x, dtype) for x in np.array(points).T]))
    assert got.dtype == dtype
    assert_allclose(got, expected, tolerance, np.finfo(dtype).tiny)


def test_whole_numbers_are_exact():
    assert_array_equal(gamma(np.arange(1, 18)), [math.factorial(k) for k in range(17)])
    z, m = np.array(list(itertools.product(range(-12, 13), range(9)))).T
    assert_array_equal(poch(z, m), [math.prod(range(a, a + k)) for a, k in zip(z, m)])


def test_poles_and_limits_are_scipys():
    x = np.array([-300, -2, -0.0, 0, 400, INF, NAN])
    assert_array_equal(gamma(x), scipy.special.gamma(x))
    assert_array_equal(rgamma(x), scipy.special.rgamma(x))
    a, b = np.array(list(itertools.product([-3, -2, -0.5, 0, 0.5, 1, 2, 4], repeat=2))).T
    assert_allclose(poch(a, b), scipy.special.poch(a, b), 1e-14)
    assert_allclose(abs(beta(a, b)), abs(scipy.special.beta(a, b)), 1e-14)


@pytest.mark.parametrize("x", [0.0, -1.0, -4.0, -4 + 1e-9, 0.5, 3.0])
def test_rgamma_is_smooth_at_the_poles(x):
    f = rgamma
    for order in 1, 2, 3:
        f = rules.grad(f)
        with mp.workdps(40):
            assert_allclose(f(x), float(mp.diff(mp.rgamma, x, order)), 1e-13)


@pytest.mark.parametrize(
    ("f", "point"),
    [
        (poch, (0, 0.5)),
        (poch, (-3, 5)),
        (poch, (1e-9, 2.5)),
        (poch, (1e-3, -2)),
        (poch, (1e8, 0.5)),
        (poch, (3, 1e-12)),
        (beta, (0.5, -0.5)),
        (beta, (-1.25, -0.75 + 1e-9)),
        (beta, (2.3, -200.299)),
        (beta, (1e6, 0.01)),
    ],
    ids=lambda x: getattr(x, "__name__", str(x)),
)
def test_derivatives_beside_a_pole_and_at_mixed_scales(f, point):
    with mp.workdps(50):
        orders = [(1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
        expected = [float(mp.diff(EXACT[f], point, k)) for k in orders]
    point = np.array(point, float)
    assert_allclose(rules.rrule(f, *point)[1](1.0)[1:], expected[:2], 1e-11, 1e-40)
    assert_allclose(hessian("torch", lambda v: f(*v), point).ravel(), expected[2:], 1e-9, 1e-40)


def test_poch_of_a_whole_m_is_a_polynomial_at_the_poles():
    z = np.array([-5, -3, -2, -1, 0, 1e-9, 2])
    assert_allclose(rules.grad(lambda z: poch(z, 3).sum())(z), 3 * z**2 + 6 * z + 2, 1e-13)
    assert_allclose(hessian("torch", lambda z: poch(z, 3).sum(), z).diagonal(), 6 * z + 6, 0, 1e-12)
    assert_allclose(poch(1e-300, -2), 0.5, 1e-14)


@pytest.mark.parametrize(("f", "arity"), list(zip(EXACT, [1, 1, 2, 2])))
def test_complex_input_is_refused_by_name(f, arity):
    with pytest.raises(TypeError, match=f"{f.__name__}: complex"):
        f(*[0.5j] * arity)
