"""The gamma function and its ratios: both signs, the ends of the range, and the poles."""

import itertools
import math

import numpy as np
import pytest
import scipy.special
import torch
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules.special import beta, betaln, exp1, expi, gamma, poch, rgamma
from rules.testing import check_rule
from tests.support.libraries import LIBRARIES, gradient, hessian, host, to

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
        (poch, (1e-12, 1e-3)),
        (beta, (1e-5, 1e-7)),
        (beta, (1e-12, 2)),
        (beta, (-2.5, 1e-12)),
        (beta, (1e-3, -1e-3)),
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


@pytest.mark.sweep(one_in=1, on_jax=8)
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_hessian_of_beta_at_tiny_shapes_in_single_precision(framework):
    with mp.workdps(50):
        expected = [float(mp.diff(mp.beta, (1e-5, 1e-7), k)) for k in [(2, 0), (1, 1), (0, 2)]]
    got = hessian(framework, lambda v: beta(*v), np.array([1e-5, 1e-7], "float32"))
    assert got.dtype == "float32"
    assert_allclose(got.ravel(), np.repeat(expected, [1, 2, 1]), 1e-5)


def test_higher_derivatives_left_of_zero_under_vmap():
    x = to("torch", [-2.25, 0.5])
    expected = [float(mp.psi(2, v)) for v in x.tolist()]
    assert_allclose(torch.func.vmap(lambda x: rules.special.polygamma(2, x))(x), expected, 1e-13)
    mixed = torch.func.grad(torch.func.grad(beta), 1)
    with mp.workdps(40):
        expected = [float(mp.diff(mp.beta, (v, 2.0**-10), (1, 1))) for v in x.tolist()]
    assert_allclose(torch.func.vmap(mixed)(x, torch.full_like(x, 2.0**-10)), expected, 1e-12)


def test_the_curvature_of_betaln_left_of_zero_with_a_tiny_partner():
    curvature = rules.grad(rules.grad(lambda a: betaln(a, 1e-14)))(-2.25)
    assert_allclose(curvature, -1e-14 * float(mp.psi(2, -2.25)), 1e-12)


def test_ratios_whose_factors_are_out_of_range():
    expected = [1 / (150 * math.comb(300, 150)), -1 / 201]
    assert_allclose(beta(np.array([-300, -201]), np.array([150, 201])), expected, 1e-12)
    assert_allclose(
        poch(1e-310, np.array([-3, 200])), [-1 / 6, math.factorial(199) / 10**310], 1e-11
    )


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_the_slope_of_gamma_where_its_value_underflows(route):
    x = np.array([-171.03125, -172 - 2.0**-10, -175 + 2.0**-20, -2.5])
    with mp.workdps(40):
        expected = [float(mp.gamma(v) * mp.psi(0, v)) for v in x]
    assert_allclose(gradient(route, gamma, x), expected, 1e-9)


@pytest.mark.parametrize(
    ("f", "exact"),
    [(gamma, mp.gamma), (rgamma, mp.rgamma), (exp1, mp.e1), (expi, mp.ei)],
    ids=["gamma", "rgamma", "exp1", "expi"],
)
def test_complex_values_and_slopes(f, exact):
    z = np.array([0.3 + 1j, -4.5 - 0.25j, -20 + 5j, 40 - 1e-3j, 0.25 + 250j])
    z = np.append(z, [0, -3, -3 + 1e-9j]) if f is rgamma else z
    with mp.workdps(40):
        expected = [[complex(mp.diff(exact, v, n)) for v in z] for n in range(2)]
    assert_allclose([f(z), gradient("numpy", f, z).conj()], expected, 1e-12)
    in_scipy = getattr(scipy.special, f.__name__)
    slope = rules.grad(lambda x: in_scipy(x + 1j).real)(0.3)
    assert_allclose(slope, expected[1][0].real, 1e-12)


@pytest.mark.sweep(one_in=2, on_jax=4)
@pytest.mark.parametrize("f", [gamma, rgamma, exp1, expi], ids=lambda f: f.__name__)
@pytest.mark.parametrize("library", LIBRARIES)
def test_complex_rules(f, library):
    """The samples are real, since those say what runs on the device."""
    z = np.array([0.7 + 0.4j, -1.3 - 0.6j, 2 + 1.5j])
    check_rule(f, z, libraries=[library], order=2)
    check_rule(f, z.astype("complex64"), libraries=[library])


@pytest.mark.parametrize("f", [poch, beta], ids=lambda f: f.__name__)
def test_complex_input_is_refused_by_name(f):
    with pytest.raises(TypeError, match=f"{f.__name__}: complex"):
        f(0.5j, 0.5j)
