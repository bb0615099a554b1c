"""`grad` and its kin, on the code that people write."""

import dataclasses
import itertools
import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
import torch
from numpy.testing import assert_allclose

import rules
from rules import grad, hessian, jacobian, value_and_grad, wrap
from rules.linalg import det, eigh, funmh, norm
from tests.support.libraries import host, to

X, A = np.array([0.5, -1.0, 2.0]), np.array([[2.0, 1, 0], [0.5, 3, 1], [1, 0, 4]])


def differences(f, x, h=1e-6):
    steps = h * np.eye(x.size).reshape(-1, *x.shape)
    return np.stack([(f(x + e) - f(x - e)) / (2 * h) for e in steps], -1)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def accumulating(x):
    total, y = np.zeros(3), x.copy()
    alias = y
    for k in range(3):
        total += k * y
        y *= x
        y -= 1
    return total @ alias


def reusing_a_buffer(x):
    buffer, total = np.empty(3), 0
    for k in 1.0, 10.0:
        buffer[:] = k
        total += (x * x * buffer).sum() + np.dot(buffer, x**3)
    return total


PROGRAMS = [
    rosenbrock,
    accumulating,
    reusing_a_buffer,
    lambda x: x.dot(A).dot(x) + A.dot(np.ones(3)) @ x + (A @ x).max() + x.mean() * x.std(),
    lambda x: x.reshape(3, 1).T.flatten().cumsum().clip(0, 1).prod() + x.astype(float).var(),
    lambda x: np.where(x > 0, np.sqrt(abs(x)), x**2).sum() + x[x > 0].sum() + x[[0, 0, 2]].prod(),
    lambda x: np.sin(np.hstack([x, 1, x[0] * x[1]])).sum() + np.vstack([x, x**2]).prod(0)[1],
    lambda x: np.tanh(np.column_stack([x, A]) @ np.append(x, [x[0]])).sum(),
    lambda x: sum(a * b for a, b in zip(x, x[::-1])) + max(x) + min(x[0], 3),
    lambda x: np.linalg.solve(A + np.diag(x), x).sum() + np.linalg.slogdet(A * x)[1],
    lambda x: np.einsum("i,ij,j", x, A, x) + np.exp(-(np.subtract.outer(x, x) ** 2)).sum(),
    lambda x: np.trapezoid(np.convolve(x, x) ** 2) + np.average(x**2, weights=np.exp(x)),
    lambda x: np.interp(x, np.linspace(-3, 1.1, 3), x**2).sum() + np.linspace(x[0], x[2], 4).prod(),
    lambda x: np.prod(np.meshgrid(x, x)[0] + np.split(x, 3)[1]) + np.ptp(x),
    lambda x: scipy.special.gammaln(x + 2).sum() + scipy.special.expit(x) @ x,
    lambda x: wrap(scipy.special.logsumexp)(x) * wrap(scipy.linalg.expm)(A * x / 9)[0, 1],
    lambda x: abs(np.fft.fft(x) ** 2).sum() + ((x + 1j) * (x - 2j)).real.prod(),
    lambda x: funmh(A + np.diag(x), lambda w: np.exp(-x[0] * w))[0, 1],
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_programs_to_second_order(f):
    y, x_bar = value_and_grad(f)(X)
    assert_allclose(y, f(X))
    assert_allclose(x_bar, differences(f, X), rtol=1e-6, atol=1e-7)
    assert_allclose(hessian(f)(X), differences(grad(f), X), rtol=1e-6, atol=1e-6)


def test_the_hard_points_are_right():
    assert_allclose(grad(np.linalg.det)(np.diag([0.0, 1, 2, 3])), np.diag([6, 0, 0, 0]), atol=1e-14)
    assert not grad(np.linalg.norm)(np.zeros(3)).any()
    assert grad(lambda x: np.where(x > 0, np.sqrt(x), 0))(0.0) == 0
    assert np.isnan(grad(lambda A: eigh(A + 1j * A.T).eigenvectors.real.sum())(A)).all()


@pytest.mark.parametrize("method", ["BFGS", "trust-exact"])
def test_they_drive_minimize(method):
    options = {"hess": hessian(rosenbrock)} if method == "trust-exact" else {}
    result = scipy.optimize.minimize(
        value_and_grad(rosenbrock), X, jac=True, method=method, **options
    )
    assert_allclose(result.x, 1, atol=1e-5)


def test_nesting_and_long_chains():
    assert grad(grad(grad(grad(np.sin))))(0.5) == pytest.approx(math.sin(0.5))
    assert grad(lambda a: a * grad(lambda b: a + b)(1.0))(1.0) == 1

    def chain(x):
        for _ in range(20_000):
            x = x + 1e-4 * x
        return x

    assert grad(chain)(1) == pytest.approx(1.0001**20_000)


@dataclasses.dataclass
class Layer:
    weight: np.ndarray
    width: int = 3


def test_structures_and_argnums(library):
    def loss(p, x, scale=1.0):
        return scale * (p["layers"][0].weight @ x).sum() * p["gain"]

    p = {"layers": [Layer(to(library, A))], "gain": 2.0, "name": "a"}
    p_bar, x_bar = grad(loss, (0, -1))(p, to(library, X), scale=3.0)
    assert_allclose(host(p_bar["layers"][0].weight), np.tile(6 * X, (3, 1)))
    assert_allclose(host(p_bar["gain"]), 3 * (A @ X).sum())
    assert_allclose(host(x_bar), 6 * A.sum(0))
    assert p_bar["name"] is None and p_bar["layers"][0].width is None
    blocks = hessian(lambda a, b: (a * b**2).sum(), (0, 1))(to(library, X), to(library, 2 * X))
    assert_allclose(host(blocks[0][1]), np.diag(4 * X))
    assert not host(blocks[0][0]).any()


def test_each_library_differentiates_its_own_arrays(library):
    x = to(library, X, "float32")
    xp, H = rules.namespace(x), (np.eye(3) - np.outer(X, X) / (X @ X)) / np.linalg.norm(X)
    results = hessian(norm)(x), jacobian(lambda x: xp.sin(x[:2]) * 2.0)(x), grad(lambda x: 1.0)(x)
    for got, want in zip(results, (H, 2 * np.eye(2, 3) * np.cos(X), 0 * X)):
        assert type(got) is type(x) and got.dtype == x.dtype
        assert_allclose(host(got), want, atol=1e-6)
    z_bar = grad(lambda z: (z * z).real)(to(library, 1 + 2j))
    assert host(z_bar) == 2 - 4j


def test_under_the_frameworks_transforms():
    S = np.stack([np.diag([0.0, 1, 2]), A])
    want = np.stack([grad(det)(M) for M in S])
    assert_allclose(jax.jit(jax.vmap(grad(det)))(S), want, atol=1e-13)
    assert_allclose(host(torch.vmap(grad(det))(to("torch", S))), want, atol=1e-13)


def test_a_registered_pytree_is_its_own_gradient():
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Model:
        weight: jax.Array
        rate: float = dataclasses.field(metadata={"static": True})

    bar = grad(lambda m: m.rate * (m.weight**2).sum())(Model(jnp.asarray(X), 0.5))
    assert type(bar) is Model and bar.rate == 0.5
    assert_allclose(bar.weight, X)


def test_gradients_are_the_callers_own_and_can_be_pickled():
    a_bar, b_bar = grad(lambda a, b: (a + b).sum(), (0, 1))(X, X)
    a_bar += 1
    assert b_bar.tolist() == [1, 1, 1]
    assert_allclose(pickle.loads(pickle.dumps(grad(rosenbrock)))(X), scipy.optimize.rosen_der(X))


def assigning(x):
    y = np.zeros(3)
    y[0] = x[0]


def through_a_view(x):
    y = np.linalg.eigvalsh(A * x)
    head = y.ravel()[:2]
    head += 1
    return y.sum()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (np.asarray, "adapters.numpy.array.*np.asarray"),
        (lambda x: np.array([x[0], x[1]]), "np.array"),
        (lambda x: math.sin(x[0]), "float.*np.sin"),
        (lambda x: x[0].item(), "item"),
        (np.subtract.accumulate, "subtract.accumulate has no rule.*rules.primitive"),
        (np.subtract.reduce, "subtract.reduce has no rule"),
        (scipy.special.logsumexp, r"scipy\.special\.logsumexp.*rules\.wrap"),
        (lambda x: scipy.linalg.solve(A, x), r"scipy\.linalg\.solve.*rules\.wrap"),
        (lambda x: scipy.linalg.polar(A * x), r"scipy\.linalg\.polar.*rules\.wrap"),
        (lambda x: np.sum(x, out=np.zeros(())), "np.sum"),
        (assigning, "sequence|float"),
        (through_a_view, "changed in place"),
        (lambda x: x, "grad: the function must return a scalar, not shape"),
        (lambda x: 1j * x[0], "must be real"),
    ],
)
def test_what_would_lose_a_derivative_raises(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        grad(f)(X)


def test_a_value_that_is_kept_cannot_be_used_later():
    kept = []
    grad(lambda x: kept.append(x) or x)(1.0)
    with pytest.raises(ValueError, match="after its differentiation had ended"):
        kept[0] * 2


def test_bad_arguments():
    with pytest.raises(TypeError, match="grad: argnums is 1"):
        grad(np.sin, 1)(1.0)
    with pytest.raises(TypeError, match="hessian: argument 0, a object.*register_container"):
        hessian(np.sin)(object())


def forward(f):
    config = rules.core.tracing.adapter.config
    return lambda x: rules.frule_via_ad(config, (rules.NoTangent(), x * 0 + 1), f, x)[1]


ELEMENTWISE = [
    *(np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arctanh, np.tanh, np.sinc, np.cbrt, np.log1p),
    *(scipy.special.erf, scipy.special.expit, scipy.special.i1, scipy.special.gammaln),
    lambda x: x**3 + x**2.5 + 2**x + x**x,
    lambda x: np.hypot(x, 2.0) * np.logaddexp(x, x * x) * np.arctan2(x, 1 - x),
    lambda x: np.sin(abs(x)) * np.maximum(x, 0.1),
    lambda x: abs(x + 1j * x * x),
]


@pytest.mark.parametrize("f", ELEMENTWISE)
def test_python_floats_to_third_order_in_every_mode(f):
    h = 1e-3
    third = (f(0.5 + 2 * h) - 2 * f(0.5 + h) + 2 * f(0.5 - h) - f(0.5 - 2 * h)) / (2 * h**3)
    for a, b, c in itertools.product((grad, forward), repeat=3):
        assert a(b(c(f)))(0.5) == pytest.approx(third, rel=1e-4)


def test_a_python_float_does_not_widen_and_an_unused_complex_number_stays_complex():
    slope = grad(lambda x, a: (x * a**3).sum())
    assert grad(lambda a: slope(X.astype("f"), a)[0])(2.0) == 12
    assert value_and_grad(lambda a: np.tanh(a * X.astype("f")).sum())(2.0)[0].dtype == "f"
    assert type(grad(lambda a, z: a, 1)(1.0, 2j)) is complex
