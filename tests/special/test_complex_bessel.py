"""The Hankel functions, and Bessel functions of a complex argument."""

import jax
import numpy as np
import pytest
import scipy.special
import torch
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_less

import rules
from benchmarks.accuracy_complex_bessel import LIMITS, NAMES, grid, measure
from rules import special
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


@pytest.mark.parametrize("name", ["jv", "kve", "hankel2"])
@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_the_derivative_in_the_order_raises(name, library):
    grad = {"numpy": rules, "torch": torch.func, "jax": jax}[library].grad
    f, v, x = getattr(special, name), to(library, 0.5), to(library, 2.0)
    message = f"{name} of a complex argument has no derivative in its order"
    with pytest.raises(NotImplementedError, match=message):
        grad(lambda v: f(v, x + 1j).real)(v)
    with pytest.raises(NotImplementedError, match=message):
        grad(lambda v: grad(lambda x: f(v, x + 1j).real)(x))(v)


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
    want = mp.diff(lambda v: getattr(mp, name)(v, 3).imag, 0.25)
    got = gradient(library, f, np.full(2, 0.25), x, y_bar=1j)
    assert_allclose(got, [np.nan, float(want)], 1e-12)
