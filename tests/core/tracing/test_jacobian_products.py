"""`vjp`, `jvp` and `has_aux`, on every library."""

import collections
import pickle
import types

import jax
import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose

import rules
from rules import grad, jvp, value_and_grad, vjp
from tests.support.libraries import host, to

X, V = np.array([0.5, 0.0, 2.0]), np.array([1.0, -2.0, 3.0])


def model(p, x):
    return {"y": p["a"] * x**2, "best": x.argmax(), "rest": (x.sum(), "text")}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_structures(library, dtype):
    x, p = to(library, X, dtype), {"a": 3.0, "n": 2}
    y, pullback = vjp(model, p, x)
    assert host(y["best"]) == 2 and y["rest"][1] == "text" and type(y["y"]) is type(x)
    assert "GradTracking" not in repr(y)
    for rest, extra in (None, 0), ((2, None), 2):
        p_bar, x_bar = pullback({"y": V, "best": None, "rest": rest})
        assert_allclose(host(x_bar), 6 * X * V + extra)
        assert host(p_bar["a"]) == X**2 @ V and p_bar["n"] is None and x_bar.dtype == x.dtype
    for p_dot, extra in (None, 0), ({"a": 1, "n": None}, X**2):
        y, y_dot = jvp(model, (p, x), (p_dot, V))
        assert_allclose(host(y_dot["y"]), 6 * X * V + extra)
        assert host(y["best"]) == 2 and y_dot["best"] is None and y_dot["y"].dtype == x.dtype
    assert_allclose(host(jvp(lambda x: x**2, (x,), (1,))[1]), 2 * X)
    assert not host(jvp(lambda x: x**2, (x,), (None,))[1]).any()


def test_complex_numbers_follow_our_convention(library):
    z, w = to(library, X + 1j), to(library, V - 2j)
    assert_allclose(host(jvp(lambda z: z * z, (z,), (w,))[1]), 2 * (X + 1j) * (V - 2j))
    assert_allclose(host(vjp(lambda z: z * z, z)[1](w)[0]), 2 * (X - 1j) * (V - 2j))


def test_they_nest(library):
    x, v = to(library, X), to(library, V)
    for got in (
        jvp(grad(lambda x: (x**3).sum()), (x,), (v,))[1],
        grad(lambda x: jvp(lambda x: (x**3).sum(), (x,), (v,))[1])(x),
        grad(lambda x: vjp(lambda x: x**3, x)[1](v)[0].sum())(x),
        grad(lambda u: vjp(lambda x: 3 * x**2, x)[1](u)[0] @ v)(v),
        grad(lambda u: jvp(lambda x: 3 * x**2, (x,), (u,))[1] @ v)(v),
    ):
        assert_allclose(host(got), 6 * X * V)


def test_under_the_frameworks_transforms():
    def products(x, v):
        loss = value_and_grad(lambda x: ((x**2).sum(), x.argmax()), has_aux=True)
        return jvp(lambda x: x**2, (x,), (v,))[1] + vjp(lambda x: x**2, x)[1](v)[0] + loss(x)[1]

    want = 4 * np.diag(X) + 2 * X
    assert_allclose(jax.jit(jax.vmap(products, (None, 0)))(X, np.eye(3)), want)
    batched = torch.vmap(products, (None, 0))
    assert_allclose(host(batched(to("torch", X), to("torch", np.eye(3)))), want)


def test_python_numbers():
    assert jvp(lambda a, b: a * b, (2, 3.0), (1, 0.5)) == (6, 4)
    assert vjp(lambda a, b: a * b, 2, 3.0)[1](1) == (3, 2)
    assert jvp(lambda a, mode: a * len(mode), (2.0, "abc"), (1.0, None)) == (6, 3)


def test_a_sparse_argument():
    S = scipy.sparse.csr_array(np.diag(V))
    assert_allclose(jvp(lambda S: S @ X, (S,), (2 * S,))[1], 2 * V * X)
    assert_allclose(vjp(lambda S: S @ X, S)[1](V)[0].toarray(), np.diag(V * X))


def test_a_numpy_pullback_owns_what_it_reads_and_returns():
    x, v = X.copy(), V.copy()
    y, pullback = vjp(lambda x: np.exp(x) * x, x)
    x[:], y[:] = 9, 9
    assert_allclose(pullback(v)[0], np.exp(X) * (1 + X) * V)
    vjp(lambda x: x, x)[1](v)[0][:] = 0
    jvp(lambda x: x, (x,), (v,))[1][:] = 0
    assert v.tolist() == V.tolist()


def with_aux(x):
    return (x**2).sum(), {"root": x**0.5, "best": x.argmax(), "name": "a"}


def test_aux_has_no_part_in_the_gradient(library):
    x = to(library, X)
    (y, aux), x_bar = value_and_grad(with_aux, has_aux=True)(x)
    assert_allclose(host(x_bar), 2 * X)  # The root has an infinite slope.
    assert_allclose(host(aux["root"]), X**0.5)
    assert host(y) == X @ X and type(aux["root"]) is type(x) and aux["name"] == "a"
    assert host(aux["best"]) == 2
    assert grad(lambda x: (x.sum(), None), has_aux=True)(x)[1] is None


@pytest.mark.parametrize("f", [grad, value_and_grad])
def test_a_gradient_with_aux_can_be_pickled(f):
    stored = pickle.dumps(f(with_aux, has_aux=True))
    assert b"rules.core" not in stored
    assert repr(pickle.loads(stored)(X)) == repr(f(with_aux, has_aux=True)(X))


def test_an_outer_derivative_follows_aux(library):
    inner = grad(lambda x: (x.sum(), (x**3).sum()), has_aux=True)
    assert_allclose(host(grad(lambda x: inner(x)[1])(to(library, X))), 3 * X**2)


def test_a_result_of_size_one(library):
    y, x_bar = value_and_grad(lambda x: x[None, :1] ** 2)(to(library, X))
    assert tuple(y.shape) == (1, 1) and host(x_bar).tolist() == [1, 0, 0]
    assert host(rules.hessian(lambda x: x**3)(to(library, X[:1]))).tolist() == [[3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jvp(np.sin, X, V), "jvp: expected two tuples"),
        (lambda: jvp(np.add, (X, X), (V,)), "jvp: expected two tuples"),
        (lambda: jvp(np.sin, (X,), (V[:1],)), r"jvp: wrong tangent: shape \(1,\)"),
        (lambda: jvp(np.sin, (X,), (1j * V,)), "jvp: a real argument"),
        (lambda: jvp(np.sum, ({"a": X},), ({"b": X},)), "jvp: wrong tangent"),
        (lambda: jvp(sum, ([1, 2.0],), ([1.0, 0.0],)), "jvp: .* is a setting"),
        (lambda: vjp(np.sin), "vjp: expected the arguments"),
        (lambda: vjp(X, X), "vjp: expected a function"),
        (lambda: vjp(lambda x: None, X), "vjp: the result, a NoneType"),
        (lambda: vjp(np.sin, X)[1](np.eye(3)), "vjp: wrong cotangent: shape"),
        (lambda: vjp(lambda x: (x, x), X)[1](V), "vjp: wrong cotangent"),
        (lambda: grad(np.sum, has_aux=True)(X), "grad: with has_aux"),
        (lambda: grad(lambda x: x[:0])(X), r"not shape \(0,\)"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_an_empty_container_is_its_own_derivative(library):
    layers = [(to(library, X),), (), {"none": []}]
    bars = grad(lambda layers: layers[0][0].sum())(layers)
    assert bars[1:] == layers[1:] and bars[2] is not layers[2]
    y_dot = jvp(lambda layers: layers, (layers,), (bars,))[1]
    assert y_dot[1:] == layers[1:] and host(y_dot[0][0]).tolist() == [1, 1, 1]


def test_aux_may_be_an_object_of_any_class():
    def f(x):
        log = collections.defaultdict(list, losses=[x @ x])
        report = types.SimpleNamespace(pair=(x * 2, "a"), log=log, last=collections.deque([x[0]]))
        report.itself = report
        return x @ x, report

    report = grad(f, has_aux=True)(X)[1]
    assert type(report.pair[0]) is np.ndarray and type(report.last[0]) is np.float64
    assert report.log["losses"][0] + report.last[0] == X @ X + X[0]
    assert_allclose(grad(lambda x: grad(f, has_aux=True)(x)[1].log["losses"][0])(X), 2 * X)
