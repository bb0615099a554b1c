"""Rules as a user would write them, and points whose derivatives are known in closed form."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import rules
from rules import NoTangent, Numeric, Thunk
from rules.base import sin
from rules.linalg import cdist, det, norm


@rules.primitive
def cube(x):
    """JAX's own derivative of this is 0 at every order, so a dropped rule shows."""
    return jax.lax.stop_gradient(x) ** 3


@rules.primitive
def square(x):
    return jax.lax.stop_gradient(x) ** 2


rules.scalar_rule(square, lambda y, x: 2 * x)


@rules.rrule.register(cube)
def _(x: Numeric):
    return cube(x), lambda y_bar: (NoTangent(), 3 * y_bar * square(x).conj())


@rules.frule.register(cube)
def _(dots, x: Numeric):
    return cube(x), 3 * dots[1] * square(x)


@rules.primitive
def times(a, b):
    return jax.lax.stop_gradient(a * b)


@rules.rrule.register(times)
def _(a: Numeric, b: Numeric):
    def pullback(y_bar):
        return NoTangent(), Thunk(lambda: y_bar * b.conj()), Thunk(lambda: y_bar * a.conj())

    return times(a, b), pullback


@rules.frule.register(times)
def _(dots, a: Numeric, b: Numeric):
    return times(a, b), dots[1] * b + a * dots[2]


class Case(NamedTuple):
    f: Callable
    x: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray | None


def det_case(A):
    """det is affine in each entry, so differences with a step of 1 are exact."""
    steps = np.eye(A.size).reshape(-1, *A.shape)
    d = np.linalg.det
    gradient = d(A + steps) - d(A)
    hessian = d(A + steps[:, None] + steps) - gradient[:, None] - gradient - d(A)
    return Case(det, A, gradient.reshape(A.shape), hessian.reshape(2 * A.shape))


def cdist_case():
    """Enough points for the matmul path, one of them in both sets."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(24, 24)), rng.normal(size=(32, 24))
    x[0] = y[0]
    delta = x[:, None] - y
    D = np.sqrt((delta**2).sum(-1, keepdims=True))
    gradient = (delta / np.where(D == 0, 1, D)).sum(1)
    return Case(lambda x: cdist(x, y).sum(), x, gradient, None)


X = np.array([0.0, -1.5, 2.0])
U = X / 2.5

CASES = {
    "user": Case(lambda x: cube(x).sum(), X, 3 * X**2, np.diag(6 * X)),
    "sin": Case(lambda x: (sin(x) ** 2).sum(), X, np.sin(2 * X), np.diag(2 * np.cos(2 * X))),
    "norm": Case(norm, X, U, (np.eye(3) - np.outer(U, U)) / 2.5),
    "norm_at_zero": Case(norm, 0 * X, 0 * X, np.full((3, 3), np.nan)),
    "singular_det": det_case(np.diag([0.0, 1, 2, 3])),
    "small_det": det_case(np.array([[1.0, 2], [2, 4]])),
    "cdist": cdist_case(),
}


def over(*names):
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


def close(actual, expected):
    assert jnp.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-11, equal_nan=False)


def always_run(jaxpr):
    """The names of the primitives outside any `cond`."""
    for eqn in jaxpr.eqns:
        yield eqn.primitive.name
        if eqn.primitive.name != "cond":
            for inner in jaxprs_in_params(eqn.params):
                yield from always_run(inner)


def scanned(f):
    return lambda x: jax.lax.scan(lambda total, x: (total + f(x), None), 0.0, x[None])[0]


def branched(f):
    # `cond` lets residuals of one shape share a slot, whether or not they are constants.
    return lambda x: jax.lax.cond(x.sum() < 1e3, f, lambda x: (jnp.sin(x) * jnp.cos(x)).sum(), x)
