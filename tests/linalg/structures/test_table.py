"""Every pair of structure and function, against the dense mathematics and its differences."""

import jax
import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose

import rules
from rules import base, linalg
from rules.linalg import to_dense
from tests.support.libraries import LIBRARIES, host, to
from tests.support.samples.table import normal
from tests.support.structures import KINDS, N, herm

B = normal(N, 2, complex=True)


def rebuilt(A):
    w, V = linalg.eigh(A)
    V = to_dense(V)
    return linalg.matmul(V * w[..., None, :] ** 3, base.conj(V).mT) + w[..., None]


def dense_rebuilt(A):
    return np.linalg.matrix_power(herm(A), 3) + np.linalg.eigvalsh(herm(A))[:, None]


FUNCTIONS = {
    "solve": (lambda A, B: linalg.solve(A, B), np.linalg.solve),
    "solve a vector": (
        lambda A, B: linalg.solve(A, B[:, 0]),
        lambda A, B: np.linalg.solve(A, B[:, 0]),
    ),
    "@": (lambda A, B: A @ B, np.matmul),
    "a vector @": (lambda A, B: B[:, 0] @ A, lambda A, B: B[:, 0] @ A),
    "to_dense": (lambda A, B: to_dense(A), lambda A, B: A),
    "transpose": (lambda A, B: to_dense(A.mT), lambda A, B: A.T),
}
WITH_ENTRIES = {
    "slogdet": (
        lambda A, B: base.multiply(*linalg.slogdet(A)),
        lambda A, B: np.multiply(*np.linalg.slogdet(A)),
    ),
    "det": (lambda A, B: linalg.det(A), lambda A, B: np.linalg.det(A)),
    "trace": (lambda A, B: linalg.trace(A), lambda A, B: np.trace(A)),
}
MORE = {
    "inv": (lambda A, B: to_dense(linalg.inv(A)), lambda A, B: np.linalg.inv(A)),
    "cholesky": (lambda A, B: to_dense(linalg.cholesky(A)), lambda A, B: np.linalg.cholesky(A)),
    "expm": (lambda A, B: to_dense(linalg.expm(A)), lambda A, B: scipy.linalg.expm(A)),
    "eigh": (lambda A, B: rebuilt(A), lambda A, B: dense_rebuilt(A)),
    "eigvalsh": (lambda A, B: linalg.eigvalsh(A), lambda A, B: np.linalg.eigvalsh(herm(A))),
}
EVERY = FUNCTIONS | WITH_ENTRIES | MORE


def functions_of(name):
    return [*FUNCTIONS, *(() if "Operator" in name else WITH_ENTRIES), *KINDS[name].more.split()]


class Problem:
    def __init__(self, name, function, dtype, batched):
        self.kind, (self.ours, self.theirs) = KINDS[name], EVERY[function]
        self.dtype, self.batched = dtype, batched
        fields = [x if batched else x[0] for x in self.kind.fields]
        self.xs = [x if "complex" in dtype else x.real for x in (*fields, B)]
        self.vs = [self.direction(x, 1 + i) for i, x in enumerate(self.xs)]
        self.weights = self.direction(self.dense(0), 0)
        self.tolerance = 2e-3 if dtype in ("float32", "complex64") else 1e-7

    def direction(self, x, seed):
        return normal(*np.shape(x), seed=seed, complex=np.iscomplexobj(x))

    def dense(self, t):
        *fields, B = [x + t * v for x, v in zip(self.xs, self.vs)] if t else self.xs
        if self.batched:
            return np.stack([self.theirs(self.kind.dense(*member), B) for member in zip(*fields)])
        return self.theirs(self.kind.dense(*fields), B)

    def derivative(self, order, h=2e-4):
        stencil = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]][order - 1]) / 12 / h**order
        return sum(c * self.dense(k * h) for k, c in enumerate(stencil, -2))

    def weighted(self, y):
        return np.vdot(self.weights, y).real

    def f(self, *xs):
        return self.ours(self.kind.build(*xs[:-1]), xs[-1])

    def moved(self, library, arrays):
        real = np.finfo(self.dtype).dtype.name
        return [to(library, x, self.dtype if np.iscomplexobj(x) else real) for x in arrays]

    def along(self, library):
        """The weighted result, as a function of the distance along the directions."""
        xs, vs = self.moved(library, self.xs), self.moved(library, self.vs)
        [w] = self.moved(library, [self.weights.conj()])
        return lambda t: base.sum(base.real(w * self.f(*[x + t * v for x, v in zip(xs, vs)])))

    def expect(self, got, expected, looser=1):
        size = np.abs(expected).max() + np.abs(self.dense(0)).max()
        assert_allclose(host(got), expected, rtol=0, atol=looser * self.tolerance * size)


SHAPES = [("float64", False), ("complex128", True), ("float32", True), ("complex64", False)]
"""Real and complex each come batched and not, in opposite precisions."""


def cases(routes, shapes=SHAPES):
    for name in KINDS:
        for function in functions_of(name):
            for route in routes:
                for dtype, batched in shapes:
                    label = f"{name}-{function}-{route}-{dtype}"
                    yield pytest.param(name, function, route, dtype, batched, id=label)


ARGUMENTS = ("name", "function", "route", "dtype", "batched")


@pytest.mark.sweep(one_in=4, on_jax=40)
@pytest.mark.parametrize(ARGUMENTS, list(cases(LIBRARIES)))
def test_value_and_gradient(name, function, route, dtype, batched):
    p = Problem(name, function, dtype, batched)
    xs, along, zero = p.moved(route, p.xs), p.along(route), p.moved(route, [0.0])[0]
    if route == "jax":
        y, slope = jax.jit(lambda xs, t: (p.f(*xs), jax.grad(along)(t)))(xs, zero)
    elif route == "torch":
        y, [slope] = p.f(*xs), torch.autograd.grad(along(zero.requires_grad_()), zero)
    else:
        y, slope = p.f(*xs), rules.grad(along)(zero)
    assert np.finfo(host(y).dtype).dtype == np.finfo(dtype).dtype
    assert "complex" in dtype or host(y).dtype.kind == "f"
    assert y.shape == np.shape(p.dense(0))
    p.expect(y, p.dense(0))
    p.expect(slope, p.weighted(p.derivative(1)))


def torch_twice(f, t):
    [slope] = torch.autograd.grad(f(t.requires_grad_()), t, create_graph=True)
    return torch.autograd.grad(slope + 0 * t, t)[0]


SECOND = {
    "numpy": lambda f, t: rules.grad(rules.grad(f))(t),
    "torch backward": torch_twice,
    "torch forward over reverse": lambda f, t: torch.func.hessian(f)(t),
    "jax forward over reverse": lambda f, t: jax.jit(jax.hessian(f))(t),
    "jax reverse over forward": lambda f, t: jax.jit(jax.grad(jax.jacfwd(f)))(t),
}


@pytest.mark.sweep(one_in=10, on_jax=80)
@pytest.mark.parametrize(ARGUMENTS, list(cases(SECOND, SHAPES[:2])))
def test_second_order(name, function, route, dtype, batched):
    p, library = Problem(name, function, dtype, batched), route.split()[0]
    got = SECOND[route](p.along(library), p.moved(library, [0.0])[0])
    p.expect(got, p.weighted(p.derivative(2)), looser=30)


@pytest.mark.sweep(one_in=12, on_jax=60)
@pytest.mark.parametrize(ARGUMENTS, list(cases(["torch", "jax"], SHAPES[:2])))
def test_forward_mode_under_vmap(name, function, route, dtype, batched):
    p = Problem(name, function, dtype, True)
    (*xs, b), (*vs, v) = p.moved(route, p.xs), p.moved(route, p.vs)
    vmap, jvp = (jax.vmap, jax.jvp) if route == "jax" else (torch.vmap, torch.func.jvp)
    pushed = vmap(lambda xs, vs: jvp(p.f, (*xs, b), (*vs, v)))
    y, y_dot = (jax.jit(pushed) if route == "jax" else pushed)(xs, vs)
    p.expect(y, p.dense(0))
    p.expect(y_dot, p.derivative(1))
