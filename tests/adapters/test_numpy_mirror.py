"""`adapters.numpy` is NumPy outside a derivative, and its arrays can hold one."""

import collections
import importlib
import inspect
import pickle

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adapters.numpy as np
import rules

X = numpy.array([0.5, -1.0, 2.0])
Pair = collections.namedtuple("Pair", "a b")


@pytest.mark.parametrize("name", ["", ".linalg", ".fft", ".random", ".polynomial.polynomial"])
def test_it_has_every_name(name):
    ours, theirs = (importlib.import_module(f"{top}numpy{name}") for top in ("adapters.", ""))
    assert ours.__all__ == theirs.__all__ and dir(ours) == dir(theirs)
    for key in theirs.__all__:
        f, g = getattr(ours, key), getattr(theirs, key)
        if inspect.ismodule(g):
            assert f.__name__.removeprefix("adapters.") == g.__name__
        elif f is not g:
            assert not isinstance(g, (type, numpy.ufunc)) and f.__doc__ == g.__doc__
            assert pickle.loads(pickle.dumps(f)) is f


def filled(make):
    def program(np, x):
        y = make(np, x)
        y[0] = x[0] * x[1]
        y[-1] += x[2] ** 2
        return y

    return program


def changed_through(convert):
    def program(np, x):
        y = x * x
        convert(np, y)[..., 0] = x[1] ** 3
        return y

    return program


def plain_alias(np, x):
    a = numpy.zeros(3)
    np.asarray(a)[0], np.array(a)[1] = 2, 3
    return a * x**2


PROGRAMS = [
    lambda np, x: np.array([[np.cos(x[0]), -np.sin(x[0])], [0, x[1]]]),
    lambda np, x: np.array((x, [1, 2, x[0] ** 2], X), order="F"),
    lambda np, x: np.array(object=[x[0] * x[1], 1], dtype=x.dtype, ndmin=3),
    lambda np, x: np.array(x[0] ** 2),
    lambda np, x: np.array([x[0], 1j * x[1] ** 2]).imag,
    lambda np, x: np.array(3 * x + 0.2, int) * x,
    lambda np, x: np.asarray(x, float) * np.asanyarray([x[0]]) * np.asarray_chkfinite(x),
    lambda np, x: np.ascontiguousarray(np.outer(x, x**2).T) + np.asfortranarray(x[0]),
    lambda np, x: np.require(x**2, requirements="C"),
    lambda np, x: np.fromiter((t * t for t in x), x.dtype, 2),
    lambda np, x: np.r_[0.1, x**2, x[0], [1, x[1]], 0:2, 0:1:3j],
    lambda np, x: np.r_[x[0] * x[1], 1.5, x[:0]],
    lambda np, x: np.r_["0,2", x, x**2],
    lambda np, x: np.r_["1,2,0", x, 0:3],
    lambda np, x: np.c_[x, x**2, np.outer(x, x)],
    lambda np, x: np.full((2, 2), x[0] ** 2) + np.full_like(X[:2], x[1]),
    lambda np, x: np.sum([x[0] ** 2, x[1]]) * np.mean([x, x**2], axis=0),
    lambda np, x: np.linalg.det([[x[0], 1], [x[1], x[2]]]) * np.argmax([x[0], x[2]]),
    lambda np, x: np.dot([x[0], 2], [x[1], x[0]]) + np.stack([[x[0], 1], [2, x[2]]]),
    lambda np, x: np.linspace(x[0], x[1] ** 2, 3) + np.diag(x**2),
    lambda np, x: x[np.array([0, 2])] * np.zeros(2, int).size * np.ones(2),
    filled(lambda np, x: np.zeros(3, x.dtype)),
    filled(lambda np, x: np.ones((2, 2), order="F")),
    filled(lambda np, x: np.full(3, 2.0)),
    filled(lambda np, x: 2 * np.eye(3) + np.identity(3) + np.tri(3)),
    filled(lambda np, x: np.diag(X)),
    filled(lambda np, x: np.copy(X)),
    filled(lambda np, x: np.zeros_like(X)),
    filled(lambda np, x: np.ones_like(x)),
    filled(lambda np, x: np.array(X)),
    filled(lambda np, x: np.asarray([1.0, 2, 3])),
    filled(lambda np, x: np.array([x[0], 2, 3])),
    filled(lambda np, x: np.r_[1.0, X]),
    filled(lambda np, x: np.sin(np.linspace(0, 1, 4)) + np.arange(4.0)),
    changed_through(lambda np, y: np.asarray(y)),
    changed_through(lambda np, y: np.array(y)),
    changed_through(lambda np, y: np.asarray(y, copy=True)),
    changed_through(lambda np, y: np.array(y, copy=None, ndmin=2)),
    changed_through(lambda np, y: np.asarray(y, complex)),
    changed_through(lambda np, y: np.ascontiguousarray(y)),
    plain_alias,
    filled(lambda np, x: np.tile(X, 2)),
    filled(lambda np, x: np.concatenate([X, X])),
    filled(lambda np, x: np.meshgrid(X, X)[1]),
    lambda np, x: np.array(Pair(x[0], x[1] ** 2)) * np.sum(collections.deque(x)),
    lambda np, x: x[:2] * Pair(x[0], x[1]) + np.array([range(3), x])[:, 1] * range(2),
]


def differences(f, h=1e-5):
    return numpy.stack([(f(X + e) - f(X - e)) / (2 * h) for e in h * numpy.eye(3)], -1)


@pytest.mark.parametrize("program", PROGRAMS)
def test_programs(program):
    def f(x):
        return program(np, x)

    for x in X, X.astype("float32"):
        want = program(numpy, x)
        assert type(f(x)) is type(want)
        assert_array_equal(f(x), want, strict=True)
        assert_allclose(rules.vjp(f, x)[0], want, rtol=1e-6, strict=True)
    J = rules.jacobian(f)
    assert_allclose(J(X), differences(lambda x: program(numpy, x)), atol=1e-8)
    assert_allclose(rules.jvp(f, (X,), (X,))[1], J(X) @ X, atol=1e-12)
    assert_allclose(rules.jacobian(J)(X), differences(J), atol=1e-8)


def test_python_floats():
    def f(a):
        y = np.empty(2)
        y[:] = np.array([a, 2]) * np.r_[a, a] * np.asarray(a)
        return y.sum()

    assert rules.value_and_grad(f)(3.0) == (45, 39)
    assert type(rules.grad(np.asarray)(3.0)) is float
    assert rules.jvp(f, (3.0,), (1.0,)) == (45, 39)


def test_a_copy_that_depends_on_the_layout_is_not_guessed():
    def f(x):
        np.ascontiguousarray(y := np.einsum("i,j", x, x))[0] = 1
        return y

    with pytest.raises(ValueError, match="may share its memory"):
        rules.vjp(f, X)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: np.array([x, x[:2]]), "inhomogeneous"),
        (lambda x: np.array([x[0]], object), "dtype object"),
        (lambda x: np.array([x[0]], copy=False), "avoid copy"),
        (lambda x: np.asarray_chkfinite(x * np.inf), "infs or NaNs"),
        (lambda x: np.r_["r", x], "Leave out 'r'"),
    ],
)
def test_bad_input(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rules.vjp(f, X)


def test_a_kernel_makes_plain_arrays():
    seen = []

    @rules.primitive
    def double(x):
        seen.append(type(np.zeros(3)))
        return 2 * x

    rules.linear_rule(double, lambda y_bar, x: np.full(3, 2.0) * y_bar)
    assert rules.grad(lambda x: double(x).sum())(X).tolist() == [2, 2, 2]
    assert seen == [numpy.ndarray]


def test_what_is_returned_is_plain():
    y, aux = rules.value_and_grad(lambda x: (np.zeros(()), np.ones(2)), has_aux=True)(X)[0]
    assert type(y) is type(aux) is numpy.ndarray
    assert type(rules.vjp(lambda x: np.eye(2), X)[0]) is numpy.ndarray


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_the_matrix_builder_sees_the_callers_variables():
    a = numpy.eye(2)
    assert_array_equal(np.r_["a, a"], numpy.hstack([a, a]))


def test_a_trimmed_list_is_still_a_list():
    def f(x):
        return np.prod(np.trim_zeros([0, x, 2 * x, 0]) + [3.0])  # noqa: RUF005

    assert rules.value_and_grad(f)(2.0) == (f(2.0), 24)
