"""A program that looks at its values takes the same branches under `grad` as without it."""

import functools
import math
import numbers
import pickle

import numpy as np
import plum
import pytest
from numpy.testing import assert_allclose

import rules
from rules.core.values.registry_version import RegistryVersion

X = np.array([0.5, -1.25, 2.75])
KINDS = (np.ndarray, float, np.floating, numbers.Real, int, list)


@functools.singledispatch
def dispatched(x):
    return "other"


dispatched.register(np.ndarray, lambda x: "array")


def seen(x):
    found = [*(isinstance(x, kind) for kind in KINDS), dispatched(x), str(x), f"{x}"]
    found += [np.isscalar(x), np.iterable(x), hasattr(x, "__len__")]
    if np.isscalar(x):
        found += ["%.2f %d" % (x, x), int(x), round(x), round(x, 1)]  # noqa: UP031
        found += [math.floor(x), math.ceil(x), math.trunc(x)]
    return found


def filled(x):
    y = np.zeros_like(x)
    y[0] = x[0]
    return y


@pytest.mark.parametrize(
    "make", [lambda x: x, lambda x: x[1], np.sum, lambda x: x[0, ...], np.zeros_like, filled]
)
def test_types_strings_and_whole_numbers(make):
    found = []

    def f(x):
        found.append(seen(make(x)))
        return x @ x

    rules.hessian(f)(X), rules.grad(f)(X), rules.jvp(f, (X,), (X,))
    assert found == [seen(make(X))] * 3


def test_a_python_float():
    def f(x):
        with pytest.raises(TypeError):
            len(x)
        return x**2 if isinstance(x, float) and not isinstance(x, np.generic) else 0.0

    assert rules.grad(f)(3.0) == 6


@pytest.mark.parametrize(("kind", "x"), [(float | complex, 3.0), (np.ndarray, X)])
def test_dispatch_sees_through_the_disguise(kind, x):
    """A method for plain values may treat them as constants, and the choice is cached by type."""
    dispatch = plum.Dispatcher()

    @dispatch
    def is_plain(x: object):
        return False

    @dispatch
    def is_plain(x: kind):  # noqa: F811
        return True

    found = []
    rules.grad(lambda x: found.append(is_plain(x)) or np.sum(x))(x)
    assert found == [False]
    assert is_plain(x)


@pytest.mark.parametrize("p", [0.0, 1.0, 2.0, 2.5])
def test_a_traced_exponent_is_no_literal(p):
    RegistryVersion.advance()  # Forget the rule that was chosen for traced arrays.
    mixed = 3 ** (p - 1) * (1 + p * math.log(3))
    expected = [[p * (p - 1) * 3 ** (p - 2), mixed], [mixed, 3**p * math.log(3) ** 2]]
    assert_allclose(rules.hessian(lambda v: v[0] ** v[1])(np.array([3, p])), expected)


def test_a_cell_is_found_with_int():
    def interpolated(t):
        k = int(t)
        return X[k] + (t - k) * (X[k + 1] - X[k]) + 7 % t

    assert rules.value_and_grad(interpolated)(1.5) == (1.75, 0)


def test_only_what_has_no_derivative_is_pickled():
    def f(x):
        with pytest.raises(rules.NoRuleError, match="pickling"):
            pickle.dumps(x)
        return x @ pickle.loads(pickle.dumps(np.ones_like(x)))

    assert rules.grad(f)(X).tolist() == [1, 1, 1]
