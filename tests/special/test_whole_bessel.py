"""The Bessel functions of orders 0 and 1, and the spherical ones, at their hard points."""

import numpy as np
import pytest
import scipy.special
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import rules
from benchmarks.truths_bessel import complex_truth, truth
from rules import special
from tests.support.libraries import gradient, hessian, host, to

inf, nan = np.inf, np.nan
SPHERICAL = [f"spherical_{letter}n" for letter in "jyik"]


def derivative(f, x, n):
    for _ in range(n):
        f = rules.grad(lambda x, f=f: f(x).sum())
    return f(np.asarray(x, float))


@pytest.mark.parametrize(
    ("f", "series"),
    [
        (special.j0, [1, 0, -1 / 2, 0, 3 / 8]),
        (special.j1, [0, 1 / 2, 0, -3 / 8, 0]),
        (lambda x: special.spherical_jn(0, x), [1, 0, -1 / 3, 0, 1 / 5]),
        (lambda x: special.spherical_jn(1, x), [0, 1 / 3, 0, -1 / 5, 0]),
        (lambda x: special.spherical_jn(1, x, derivative=True), [1 / 3, 0, -1 / 5, 0, 1 / 7]),
        (lambda x: special.spherical_in(2, x), [0, 0, 2 / 15, 0, 4 / 35]),
    ],
)
def test_derivatives_at_zero_and_beside_it(f, series):
    for n, want in enumerate(series):
        assert_allclose(derivative(f, [0, 1e-310, -1e-200], n), want, 1e-14, 1e-199)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_hessian_at_zero(framework):
    def f(x):
        return special.j0(x[0]) + special.j1(x[1]) ** 2 + special.spherical_jn(0, x[2])

    assert_allclose(hessian(framework, f, np.zeros(3)), np.diag([-1 / 2, 1 / 2, -1 / 3]))


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1", "k0", "k1", "k0e", "k1e"])
def test_second_derivatives(name):
    x = [1e-30, 0.01, 0.99, 1.01, 2.7, 30] + [1e12] * name.endswith("e")
    want = [truth(f"{name[0]}v{name[2:]}", "xx", int(name[1]), z) for z in x]
    assert_allclose(derivative(getattr(special, name), x, 2), want, 1e-13)


@pytest.mark.parametrize("name", ["y0", "y1", "k0", "k1", "k0e", "k1e"])
def test_the_ends_of_the_domain(name):
    f, pole, x = getattr(special, name), -inf if name[0] == "y" else inf, np.array([0, inf, -1])
    assert_array_equal(f(x), [pole, 0, nan])
    assert_array_equal(gradient("numpy", f, x), [-pole, 0, nan])
    with pytest.raises(TypeError, match=f"{name}: complex"):
        f(1j)


@pytest.mark.parametrize("name", SPHERICAL)
def test_spherical_functions_on_both_sides_of_zero(name):
    f, n, x = getattr(special, name), np.array([[0], [1], [7]]), np.array([-30, -0.4, 1e-12, 2.5])
    for order in range(3):
        want = [[complex_truth(name, order, m, z).real for z in x] for m in n[:, 0]]
        assert_allclose(derivative(lambda x: f(n, x), x + 0 * n, order), want, 1e-11)
    assert_allclose(f(n, np.conj(x + 0j)), f(n, x), 1e-12)


def test_the_slope_of_sinc_does_not_underflow_early():
    assert_allclose(special.spherical_jn(0, 1e-250, True), -1e-250 / 3)


def test_the_slope_at_a_spherical_pole():
    assert_array_equal(special.spherical_yn(np.arange(3), 0.0, True), inf)
    assert_array_equal(special.spherical_kn(np.arange(3), 0.0, True), -inf)


def test_spherical_orders(library):
    n = to(library, [-1, 0, 4])
    assert_allclose(host(special.spherical_jn(n, 2)), scipy.special.spherical_jn(host(n), 2), 1e-6)
    y = host(special.spherical_in(n, to(library, 2.0, "float32")))
    assert y.dtype == "float32" and y[1] == pytest.approx(float(mp.sinh(2)) / 2)
    slopes = gradient(library, special.spherical_yn, np.array([0.5, 2]), np.ones(2), wrt=1)
    assert_allclose(slopes, [np.nan, scipy.special.spherical_yn(2, 1.0, True)])
    with pytest.raises(NotImplementedError, match="no derivative in its whole order"):
        rules.grad(special.spherical_yn)(to(library, 2.0), 1.0)
    with pytest.raises(ValueError, match="spherical_kn: the shapes"):
        special.spherical_kn(n, to(library, [1.0, 2]))


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_the_phase_is_kept_far_out(name):
    """SciPy's has lost half of its digits at 1e8, and all at 1e17."""
    x = np.array([1000.5, 1e8, 1e17, 1e300])
    exact = mp.besselj if name[0] == "j" else mp.bessely
    expected = [float(exact(int(name[1]), v)) for v in x]
    assert_allclose(getattr(special, name)(x), expected, 1e-14)
