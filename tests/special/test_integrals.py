"""The exponential integrals, and the relatives of the error function: erfcinv, wofz and owens_t."""

import itertools

import numpy as np
import pytest
import scipy.special
import torch
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules.special import erfcinv, exp1, expi, log_ndtr, ndtr, owens_t, wofz
from tests.support.libraries import LIBRARIES, gradient, host, to

INF, NAN = np.inf, np.nan
SIZES = [1e-3, 0.3, 1, 1.01, 2.5, 8, 19.9, 20.1, 39.9, 40.1, 80, 700]


@pytest.mark.sweep(one_in=1, on_jax=4)
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 3e-13), ("float32", 2e-5)])
@pytest.mark.parametrize("f", [exp1, expi, erfcinv, owens_t], ids=lambda f: f.__name__)
def test_values_and_limits_are_scipys(f, library, dtype, tolerance):
    tiny = np.finfo(dtype).tiny
    axis = [*SIZES, *[-x for x in SIZES], 0, 2, INF, -INF, NAN]
    axis += [] if f is owens_t else [tiny, 1e-30, -1e-30]
    args = np.array(list(itertools.product(axis, repeat=1 + (f is owens_t))), dtype).T
    got = host(f(*[to(library, x) for x in args]))
    assert got.dtype == dtype
    with np.errstate(over="ignore"):
        expected = getattr(scipy.special, f.__name__)(*args.astype(float)).astype(dtype)
    assert_allclose(got, expected, tolerance, tiny)


def test_slopes_at_the_ends_and_outside():
    assert_array_equal(gradient("numpy", exp1, np.array([-1, 0, INF])), [NAN, -INF, 0])
    assert_array_equal(gradient("numpy", expi, np.array([-INF, 0, INF])), [0, INF, INF])
    assert_array_equal(gradient("numpy", erfcinv, np.array([-1.0, 0, 2])), [NAN, -INF, -INF])
    assert [rules.grad(rules.grad(expi))(x) for x in (0.0, INF)] == [-INF, INF]


@pytest.mark.filterwarnings("error")
def test_log_ndtr_is_batched_in_torch():
    x = np.array([-40.0, 0, 3])
    slopes, y = torch.func.vmap(torch.func.grad_and_value(log_ndtr))(to("torch", x))
    assert_allclose(y, expected := scipy.special.log_ndtr(x), 1e-14)
    assert_allclose(slopes, np.exp(-x * x / 2 - expected) / np.sqrt(2 * np.pi), 1e-12)


def test_owens_t_is_linear_in_a_tiny_slope():
    """SciPy's is wrong here by orders of magnitude."""
    h = np.array([0, 1, 8, 20])
    assert_allclose(owens_t(h, 1e-30), 1e-30 * np.exp(-h * h / 2) / (2 * np.pi), 1e-14)


def test_owens_t_of_an_infinite_slope_is_half_a_normal_tail():
    h = np.array([0.5, 3])
    assert_allclose(rules.rrule(owens_t, h, INF)[1](1.0)[1], gradient("numpy", ndtr, h) / -2)
    curvature = rules.grad(rules.grad(lambda h: owens_t(h, INF)))(3.0)
    assert_allclose(curvature, 1.5 * float(mp.npdf(3)))


@pytest.mark.sweep(one_in=1, on_jax=2)
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("complex128", 2e-13), ("complex64", 5e-5)])
def test_each_part_of_wofz_and_of_its_slope(library, dtype, tolerance):
    """Beside the real axis, the real parts are Voigt's profile and its slope."""
    xs, ys = [-2.125, 1e-6, 0.25, 1.5, 4, 9, 300, 1e7, 1e10], [-1.25, 1e-9, 1e-3, 1, 6.5, 1e4]
    z = np.array([complex(x, y) for x in xs for y in ys], dtype)
    with mp.workprec(300):
        ws = [(v, mp.exp(-v * v) * mp.erfc(-1j * v)) for v in map(mp.mpc, z.tolist())]
        expected = np.array([(w, 2j / mp.sqrt(mp.pi) - 2 * v * w) for v, w in ws], complex).T
    got = np.array([host(wofz(to(library, z))), gradient(library, wofz, z).conj()])
    assert got.dtype == dtype
    for part in np.real, np.imag:
        assert_allclose(part(got), part(expected), tolerance, np.finfo(dtype).tiny)


def test_wofz_of_real_numbers():
    x = np.array([0, 0.25, 3, 20, 1e200, INF, -INF])
    assert_allclose(wofz(x).real, np.exp(-(x.clip(-99, 99) ** 2)), 1e-15)
    assert_allclose(wofz(x), scipy.special.wofz(x), 1e-14)
    assert wofz(np.float32(1)).dtype == np.complex64
