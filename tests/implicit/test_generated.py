"""On generated equations a solver is right or loud, and is not loud where SciPy is accurate."""

import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize

import rules
from tests.support.equations import control_problem, linear_problem, system
from tests.support.matrices import FAMILIES
from tests.support.riccati import exact_riccati

families = pytest.mark.parametrize("family", FAMILIES)
dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])
seeds = pytest.mark.parametrize("seed", range(4))


def or_nan(compute, errors=RuntimeError):
    try:
        return compute()
    except errors:
        return np.nan


def by_scipy(compute):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return or_nan(compute, (RuntimeError, ValueError))


def judge(record, name, got, want, allowed, is_required):
    loud = bool(np.isnan(got).any())
    record(name, "loud" if loud else "right")
    assert not (loud and is_required), f"the {name} is loud where SciPy is accurate"
    assert loud or np.all(abs(got - want) <= allowed), np.max(abs(got - want) / allowed)


@pytest.mark.sweep(one_in=8)
@families
@dtypes
@seeds
@pytest.mark.parametrize(
    ("name", "n"), [("root", 7), ("root", 40), ("fixed_point", 7), ("fixed_point", 80)]
)
def test_nonlinear(name, n, family, seed, dtype, record_property):
    s = system(name == "fixed_point", family, n, seed, dtype)
    (y, error), (bar, bar_error) = s.truth()

    def solved(p):
        return getattr(rules, name)(s.f, s.start, p, max_iterations=2000) / s.units

    def theirs():
        found = getattr(scipy.optimize, name)(s.f, s.start, args=(s.p,))
        return getattr(found, "x", found) / s.units

    accurate = np.all(abs(by_scipy(theirs) - y) <= np.finfo(dtype).eps ** 0.4)
    judge(record_property, "value", got := or_nan(lambda: solved(s.p)), y, error, accurate)
    if not np.isnan(got).any():
        got = or_nan(lambda: rules.grad(lambda p: (s.weights * solved(p)).sum())(s.p))
        judge(record_property, "gradient", got, bar, bar_error, accurate)


@pytest.mark.sweep(one_in=4)
@families
@dtypes
@seeds
@pytest.mark.parametrize("name", ["solve_continuous_are", "solve_discrete_are"])
def test_riccati(name, family, seed, dtype, record_property):
    A, *rest = given = control_problem("discrete" in name, family, 7, seed, dtype)
    E, W = np.random.default_rng(seed).normal(size=(2, 7, 7)).astype(dtype)
    X, X_dot = exact_riccati(*given, "discrete" in name, E)
    f, eps, size = getattr(rules.linalg, name), float(np.finfo(dtype).eps), abs(X).max()
    theirs = abs(by_scipy(lambda: getattr(scipy.linalg, name)(*given)) - X).max() / size
    allowed = size * max(np.fmin(theirs, eps**0.25), 8 * eps)
    judge(record_property, "value", f(*given), X, allowed, theirs <= 1e-8)
    dots = rules.NoTangent(), E, *[rules.ZeroTangent()] * 3
    allowed, easy = eps**0.25 * abs(X_dot).max(), theirs <= 1e-13
    judge(record_property, "tangent", rules.frule(dots, f, *given)[1], X_dot, allowed, easy)
    terms = E * rules.grad(lambda A: (W * f(A, *rest)).sum())(A)
    allowed = eps**0.25 * abs(terms).sum()
    judge(record_property, "gradient", terms.sum(), (W * X_dot).sum(), allowed, easy)


@pytest.mark.sweep(one_in=3)
@families
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@seeds
@pytest.mark.parametrize(
    "name", ["solve_sylvester", "solve_continuous_lyapunov", "solve_discrete_lyapunov"]
)
def test_linear(name, family, seed, dtype, record_property):
    (*coefficients, C), M = linear_problem(name, family, 7, seed, dtype)
    X, eps = np.linalg.solve(M, C.ravel()).reshape(C.shape), float(np.finfo(dtype).eps)
    size, f = abs(X).max(), getattr(rules.linalg, name)
    theirs = abs(by_scipy(lambda: getattr(scipy.linalg, name)(*coefficients, C)) - X).max() / size
    accurate = theirs <= eps**0.5
    judge(record_property, "value", f(*coefficients, C), X, eps**0.5 * size, accurate)
    G = np.linalg.solve(M.conj().T, np.ones(C.size)).reshape(C.shape)
    got = rules.grad(lambda C: f(*coefficients, C).sum().real)(C)
    judge(record_property, "gradient", got, G, eps**0.5 * abs(G).max(), accurate)
