import tracemalloc
from fractions import Fraction

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from rules import NoTangent, frule, rrule
from rules.linalg import sqdist
from rules.linalg.norms import distance_kernels
from tests.support.libraries import host, to
from tests.support.samples.table import normal


def everything(x, y, W, u, v):
    S, pullback = rrule(sqdist, x, y)
    return S, *pullback(W)[1:], frule((NoTangent(), u, v), sqdist, x, y)[1]


JITTED = jax.jit(everything)
exact = np.vectorize(lambda z: Fraction(float(z)), [object])


@pytest.fixture(params=["differences", "products"])
def method(request, monkeypatch):
    """Small input by the method of large input, too. JAX caches by shape, so those differ."""
    if request.param == "products":
        monkeypatch.setattr(distance_kernels, "_SMALL", 0)
    return request.param


@pytest.mark.parametrize("route", ["numpy", "torch", "jit"])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_close_pairs_far_from_the_origin(route, dtype, method):
    n, info = 11 if method == "products" else 7, np.finfo(dtype)

    def draw(*shape, seed):
        return normal(*shape, seed=seed, complex=dtype == "complex128").astype(dtype)

    x, u, v = 1000 * draw(2, n, 3, seed=0), draw(2, n, 3, seed=1), draw(n, 3, seed=2)
    y = x[0] + 1e4 * info.eps * draw(n, 3, seed=3)
    y[0] = x[0, 0]
    W = normal(2, n, n).astype(info.dtype)
    W[0] *= np.eye(n)  # These gradients come from the close pairs alone.
    args = x, y, W, u, v
    found = JITTED(*args) if route == "jit" else everything(*[to(route, z) for z in args])
    S, x_bar, y_bar, S_dot = map(host, found)

    def real(z):
        return np.concatenate([z.real, z.imag], -1)

    x, y, u, v = (exact(real(z)) for z in (x, y, u, v))
    delta, tolerance = x[:, :, None] - y, 100 * info.eps
    assert S.dtype == info.dtype and S[0, 0, 0] == 0
    assert_allclose(S, (delta**2).sum(-1).astype(float), rtol=tolerance)
    weighted = 2 * exact(W)[..., None] * delta
    for got, terms, axis in (
        (real(x_bar), weighted, 2),
        (real(y_bar), -weighted, (0, 1)),
        (S_dot[..., None], (2 * delta * (u[:, :, None] - v))[..., None], 3),
    ):
        size = abs(terms).sum(axis).max(-1, keepdims=True).astype(float)
        assert (abs(got - terms.sum(axis).astype(float)) <= tolerance * size).all()


@pytest.mark.parametrize("size", [1e-30, 1e25])
def test_the_gradient_is_in_range_where_the_square_is_not(size, method):
    x = (size * normal(5, 3)).astype("float32")
    y = x * np.float32(1.001)
    x_bar = rrule(sqdist, x, y)[1](np.eye(5, dtype="float32"))[1]
    assert_allclose(x_bar, 2 * (x.astype(float) - y), rtol=1e-6)


def torch_reverse(f):
    return lambda t: torch.autograd.grad(f(t), t, create_graph=True)[0]


def forward(jvp, one):
    return lambda f: lambda t: jvp(f, (t,), (one,))[1]


@pytest.mark.parametrize(
    ("route", "method"),
    [("torch", "products"), ("torch-forward", "products"), ("jax", ""), ("jax-forward", "")],
    indirect=["method"],
)
def test_an_rbf_kernel_at_coincident_points_to_third_order(route, method):
    n = 4 if method == "products" else 3
    x, W = normal(n, 2) + 100, normal(n, n)
    u, a, v = (normal(n, 2, seed=seed) for seed in (1, 2, 3))

    def kernel(t, x, u, a, v, W, sqdist, exp):
        """Row i of each set passes through x_i at t = 0, and one of the paths bends."""
        return (W * exp(-sqdist(x + t * u + t * t * a, x + t * v))).sum()

    def truth(t):
        def squares(x, y):
            return ((x[:, None] - y) ** 2).sum(-1)

        given = [np.vectorize(mpmath.mpf)(z) for z in (x, u, a, v, W)]
        return kernel(np.array(t), *given, squares, np.vectorize(mpmath.exp))

    library = route.partition("-")[0]
    t, one, *given = (to(library, z) for z in (0.0, 1.0, x, u, a, v, W))
    exp = torch.exp if library == "torch" else jnp.exp
    d = {
        "torch": torch_reverse,
        "torch-forward": forward(torch.func.jvp, one),
        "jax": jax.grad,
        "jax-forward": forward(jax.jvp, one),
    }[route]
    inner = torch.func.grad if route == "torch-forward" else d
    second = d(inner(lambda t: kernel(t, *given, sqdist, exp)))

    def both(t):
        return second(t), d(second)(t)

    found = jax.jit(both)(t) if library == "jax" else both(t.requires_grad_(route == "torch"))
    with mpmath.workdps(40):
        expected = [float(mpmath.diff(truth, 0, order)) for order in (2, 3)]
    assert_allclose([*map(host, found)], expected, rtol=1e-12)


def test_no_array_of_all_differences():
    x, y, W = normal(300, 200), normal(300, 200, seed=1), normal(300, 300)
    tracemalloc.start()
    everything(x, y, W, x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 300 * 200 * 8 / 10


def test_bad_shapes_name_the_function():
    with pytest.raises(ValueError, match="sqdist: expected points"):
        sqdist(normal(2, 3), normal(2, 4))
