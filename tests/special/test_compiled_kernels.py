"""The modified Bessel, incomplete beta and incomplete gamma functions, compiled and on arrays."""

import itertools

import numpy as np
import pytest
import scipy.special
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_less

import rules
from benchmarks import accuracy, accuracy_bessel
from benchmarks.truths_bessel import NAMES, truth
from rules import special
from rules.backends.symbolic.runs import Program
from rules.special.evaluation import LEAST
from tests.special.test_bessel_accuracy import PAIRS
from tests.support.fusion import compiled, on_arrays
from tests.support.libraries import hessian, host, to

LOG_TAILS = ["log_gammainc", "log_gammaincc", "log_betainc"]
INCOMPLETE = [truth for truth in accuracy.TRUTHS if truth.name in ("betainc", "gammainc")]


@pytest.mark.sweep(one_in=6)
@pytest.mark.parametrize("name", NAMES[2:])
@pytest.mark.parametrize(("route", "dtype"), [("NumPy", "float32"), ("torch", "float64")])
def test_bessel_values_and_slopes_are_within_the_limits(name, route, dtype):
    with compiled():
        errors = accuracy_bessel.measure(name, route, dtype, PAIRS)
    assert errors.any(axis=1).all()
    assert_array_less(errors.max(axis=1), accuracy_bessel.LIMITS[dtype])


@pytest.mark.sweep(one_in=5)
@pytest.mark.parametrize("truth", INCOMPLETE, ids=lambda truth: truth.label)
@pytest.mark.parametrize("dtype", accuracy.DTYPES)
def test_slopes_of_the_incomplete_functions_are_within_the_limit(truth, dtype, monkeypatch):
    monkeypatch.setattr(accuracy, "OURS", ("NumPy", "torch"))
    monkeypatch.setattr(accuracy, "_by_jax", lambda *args: None)
    with compiled():
        assert accuracy.measure(truth, dtype, 12).failures(truth.limit) == []


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("name", ["kv", "log_iv"])
def test_second_derivatives_of_bessel_functions(name):
    f = getattr(special, name)
    for v, x in [(2.3, 7), (120.5, 110)]:
        want = [[truth(name, wrt, v, x) for wrt in row] for row in (("vv", "vx"), ("vx", "xx"))]
        with compiled():
            assert_allclose(hessian("torch", lambda z: f(*z), np.array([v, x], float)), want, 1e-8)


def test_a_higher_derivative_in_a_shape_runs_beside_compiled_code():
    with compiled():
        got = hessian("torch", lambda a: special.gammainc(a, 2.5).sum(), np.array([3.0]))
    with mp.workdps(30):
        want = mp.diff(lambda a: mp.gammainc(a, 0, 2.5, regularized=True), 3, 2)
    assert_allclose(got, float(want), 1e-12)


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize(
    "name", ["kv", "iv", "log_iv", "gammainc", "gammaincc", "betainc", *LOG_TAILS]
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-11)])
def test_both_forms_agree_at_the_ends_of_the_range(name, dtype, tolerance):
    info, f = np.finfo(dtype), getattr(special, name)
    ends = [-2.5, -0.0, info.smallest_subnormal, info.tiny, 0.3, 1, 40, info.max, np.inf, np.nan]
    args = np.array(list(itertools.product(ends, repeat=3 if "beta" in name else 2)), dtype).T
    results = []
    for form in compiled, on_arrays:
        with form():
            y, pullback = rules.rrule(f, *args)
            results.append(np.array([y, *pullback(1.0)[1:]]))
    assert results[0].dtype == dtype
    assert_allclose(*results, tolerance, info.tiny)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("name", ["kv", "iv", "gammaincc", "betainc"])
def test_a_large_broadcast_grid_is_compiled_and_agrees_with_scipy(name, library, monkeypatch):
    runs, run = [], Program._run
    monkeypatch.setattr(Program, "_run", lambda *args: runs.append(run(*args)))
    a, x = np.geomspace(0.01, 50, 131)[:, None], np.geomspace(0.01, 60, 2 * (LEAST // 130))[::2]
    args = (a, np.array(3.5), x / 61) if name == "betainc" else (a, x)
    f = getattr(special, name)
    f(*[to(library, z[:1] if z.ndim else z) for z in args])
    assert not runs
    got = host(f(*[to(library, z) for z in args]))
    assert runs
    assert_allclose(got, getattr(scipy.special, name)(*args), 1e-12)
