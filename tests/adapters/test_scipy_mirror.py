"""`adapters.scipy` is SciPy outside a derivative, and goes by our rules inside one."""

import importlib
import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import adapters.scipy as mirror
import rules
from adapters.scipy.special import logsumexp
from rules.core.dispatch.tables import lookup

X, A = np.array([0.5, -1.0, 2.0]), np.array([[2.0, 1, 0], [0.5, 3, 1], [1, 0, 4]])
ROWS, COLUMNS = np.nonzero(A)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", "special linalg stats signal fft sparse.linalg optimize".split())  # noqa: SIM905
def test_it_has_every_name_and_every_translation(name):
    ours, theirs = (importlib.import_module(f"{top}scipy.{name}") for top in ("adapters.", ""))
    assert ours.__all__ == theirs.__all__ and dir(ours) == dir(theirs)
    for key in theirs.__all__:
        f, g = getattr(ours, key), getattr(theirs, key)
        if inspect.ismodule(g):
            assert f.__name__.removeprefix("adapters.") == g.__name__
        elif lookup(g) and not isinstance(g, (type, np.ufunc)):
            assert f is not g and lookup(f) is lookup(g) and f.__doc__ == g.__doc__
            assert pickle.loads(pickle.dumps(f)) is f
        elif name != "stats":
            assert f is g


def test_what_scipy_lacks_is_missing():
    assert mirror.__version__ == scipy.__version__ and not hasattr(mirror.linalg, "nothing")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("adapters.scipy.nothing")


def sparse_solve(x):
    if type(x) is not np.ndarray:
        S = rules.linalg.Sparse(A[ROWS, COLUMNS] * x[ROWS], ROWS, COLUMNS, A.shape)
    else:
        S = scipy.sparse.csc_array(A * x[:, None])
    return mirror.sparse.linalg.spsolve(S, X)


PROGRAMS = [
    lambda x: logsumexp(a=A * x, axis=0, b=A + 1),
    lambda x: mirror.special.softmax(x) * mirror.special.expit(x),
    lambda x: mirror.linalg.solve(A, b=x),
    lambda x: mirror.linalg.cho_solve(mirror.linalg.cho_factor(A @ A.T + np.diag(x)), X),
    lambda x: mirror.linalg.expm(A * x / 9),
    lambda x: abs(mirror.fft.rfft(x)),
    lambda x: mirror.sparse.linalg.spsolve(scipy.sparse.csc_array(A), x),
    sparse_solve,
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_programs(f):
    differences = np.stack([(f(X + e) - f(X - e)) / 2e-6 for e in 1e-6 * np.eye(3)], -1)
    assert_allclose(rules.jacobian(f)(X), differences, rtol=1e-6, atol=1e-8)


def test_outside_a_derivative_the_results_and_errors_are_scipys():
    assert_array_equal(mirror.linalg.logm(A), scipy.linalg.logm(A), strict=True)
    assert len(mirror.linalg.eig(A, left=True)) == 3  # No rule covers this option.
    with pytest.raises(np.linalg.LinAlgError):
        mirror.linalg.inv(np.zeros((2, 2)))
    with pytest.raises(rules.NoRuleError):
        rules.grad(scipy.special.logsumexp)(X)  # SciPy itself is as it was.


def test_a_program_with_a_structure_runs_outside_a_derivative_too():
    S = rules.linalg.Sparse(A[ROWS, COLUMNS], ROWS, COLUMNS, A.shape)
    assert_allclose(mirror.sparse.linalg.spsolve(S, X), np.linalg.solve(A, X))


def test_a_function_has_the_rules_of_scipys():
    assert_allclose(rules.rrule(logsumexp, np.zeros(4))[1](1.0)[1], 0.25)
    assert rules.wrap(logsumexp) is rules.wrap(scipy.special.logsumexp)
