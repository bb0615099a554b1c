"""The Hankel functions, and Bessel functions of a complex argument."""

import jax
import numpy as np
import pytest
import scipy.special
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_less

from benchmarks.accuracy_complex_bessel import LIMITS, NAMES, grid, measure
from benchmarks.truths_bessel import complex_truth
from rules import special
from rules.special.complex_bessel_kernels import derivative
from rules.testing import check_rule
from tests.support.libraries import LIBRARIES, gradient, hessian, host, to
from tests.support.samples.table import X


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("name", NAMES)
def test_values_and_derivatives_are_within_the_limits(name):
    errors = measure(name, grid(name)[::13])
    assert errors.any(axis=1).all()
    assert_array_less(errors.max(axis=1), LIMITS)


@pytest.mark.sweep(one_in=2, on_jax=4)
@pytest.mark.parametrize("name", ["iv", "kv", "ive", "kve"])
@pytest.mark.parametrize("route", LIBRARIES)
def test_the_modified_functions(name, route):
    """Their samples are real, since those say what runs on the device."""
    f = getattr(special, name)
    check_rule(f, np.array([-0.4, 1, 2.7]), X, wrt=[1], libraries=[route], order=2)
    check_rule(f, 2, X.astype("complex64"), libraries=[route])


@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize("z", [1.5 - 0.7j, -60 + 9j])
def test_ive_is_not_holomorphic(framework, z):
    def exact(x, y):
        return (mp.besseli(0.3, mp.mpc(x, y)) * mp.exp(-abs(x))).real

    want = [
        [float(mp.diff(exact, (z.real, z.imag), (2 - k, k))) for k in (i, i + 1)] for i in (0, 1)
    ]
    got = hessian(framework, lambda p: special.ive(0.3, p[0] + 1j * p[1]).real, [z.real, z.imag])
    assert_allclose(got, want, 1e-11)


@pytest.mark.parametrize(("name", "v"), [("kve", 96.5), ("kve", -121.25), ("ive", -121.25)])
def test_high_orders_in_the_left_half_plane(name, v):
    """SciPy's scaled functions are wrong here, and its plain ones right."""
    z = np.array([-68.9 - 215j, -1.5 + 950j])
    want = getattr(scipy.special, name[:2])(v, z) * np.exp(z if name == "kve" else z.real)
    assert_allclose(getattr(special, name)(v, z), want, 1e-11)


def test_ive_of_a_very_negative_order():
    v, z = -849.25, 481 - 280j
    assert_allclose(special.ive(v, z), scipy.special.iv(v, z) * np.exp(-z.real), 1e-10)


@pytest.mark.parametrize(("name", "sign"), [("jv", -1), ("iv", 1)])
def test_slopes_at_zero(name, sign):
    v = np.array([0, 1, 2, -1, 2.5])
    got = gradient("numpy", getattr(special, name), v, 0j * v, wrt=1)
    assert_allclose(got, [0, 0.5, 0, sign / 2, 0])


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("name", NAMES[:8])
def test_derivatives_in_the_order(name):
    v, z = map(np.array, zip(*grid(name)[3::11]))
    for m, n in (1, 0), (2, 0), (1, 1):
        want = np.array([complex_truth(name, n, *pair, m) for pair in zip(v, z)])
        size = abs(want) + [abs(complex_truth(name, n, *pair)) for pair in zip(v, z)]
        with np.errstate(all="ignore"):
            errors = abs(derivative(v, z, name, m, n) - want) / size / np.maximum(1, abs(z) / 1000)
        assert_array_less(errors[(size > 1e-280) & (size < 1e280)], 1e-11)


@pytest.mark.sweep(one_in=3, on_jax=6)
@pytest.mark.parametrize("name", ["jv", "ive", "kve", "hankel2"])
@pytest.mark.parametrize("route", LIBRARIES)
def test_the_rules_in_both_arguments(name, route):
    v, z = np.array([-0.4, 1, 2.7]), np.array([1.5 - 0.7j, -2 + 1j, 0.3 + 4j])
    check_rule(getattr(special, name), v, z, libraries=[route], order=2)


def test_the_slope_in_the_order_at_the_ends_of_its_range():
    v, z = np.array([0, 200, 2, 2e4, 1]), np.array([20 + 1j, 1e-8j, 0, 1j, 1e-200j])
    want = [-scipy.special.kv(0, z[0]).real, 0, 0, np.nan, np.nan]
    assert_allclose(gradient("numpy", special.iv, v, z), want, 1e-13)
    v, x = np.full(3, 500.5), np.array([440, 556, 3e4])
    got = gradient("numpy", special.yv, v, x + 0j)
    assert_allclose(got, gradient("numpy", special.yv, v, x), 1e-12)


def test_an_order_that_is_traced_but_constant():
    def f(v, x):
        return special.kv(v, x * (1 + 0.5j)).real

    v = np.array([0.0, 1.5])
    got = jax.jit(jax.vmap(jax.hessian(f, 1), (0, None)))(v, 1.3)
    assert_allclose(got, ((1 + 0.5j) ** 2 * scipy.special.kvp(v, 1.3 + 0.65j, 2)).real)


@pytest.mark.parametrize("name", ["hankel1", "hankel2"])
def test_a_hankel_function_of_real_input(name, library):
    f, x = getattr(special, name), np.array([-2.0, 3])
    y = host(f(1, to(library, x, "float16")))
    assert y.dtype == "complex64"
    assert_allclose(y, getattr(scipy.special, name)(1, x), 1e-6)
    want = [complex_truth(name, 0, 0.25, z, m=1).imag for z in x]
    got = gradient(library, f, np.full(2, 0.25), x, y_bar=1j)
    assert_allclose(got, want, 1e-12)
