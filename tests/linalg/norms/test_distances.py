import math
import tracemalloc

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from rules import NoTangent, frule, rrule
from rules.linalg import cdist, pdist, sqdist
from rules.linalg.norms import close_pairs, distance_centres, distance_kernels
from tests.support.fusion import compiled, on_arrays
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import normal

ORDERS = [0, 0.5, 1, 1.5, 2, 2.5, 3, math.inf, -1]
EAGER = ["numpy", "torch"]


def everything(x, y, W, u, v, p=2):
    D, pullback = rrule(cdist, x, y, p)
    return D, *pullback(W)[1:3], frule((NoTangent(), u, v, NoTangent()), cdist, x, y, p)[1]


JITTED = jax.jit(everything, static_argnames="p")


def textbook(x, y, W, u, v, p):
    """The same from the whole array of differences, in double precision."""
    x, y = (z.astype(np.result_type(z, float)) for z in (x, y))
    delta = x[..., :, None, :] - y[..., None, :, :]
    with np.errstate(all="ignore"):
        D = np.linalg.norm(delta, p, axis=-1, keepdims=True)
        g = np.where((delta == 0) | (D == 0), 0, np.sign(delta) * (abs(delta) / D) ** (p - 1))
    g = g * (p != 0) / (np.maximum(1, np.sum(g != 0, -1, keepdims=True)) if math.isinf(p) else 1)
    moves = u[..., :, None, :] - v[..., None, :, :]
    weighted = W[..., None] * g
    return D[..., 0], weighted.sum(-2), -weighted.sum(-3), (g.conj() * moves).real.sum(-1)


def check(route, x, y, p=2, weight=1):
    W = (weight * normal(*x.shape[:-1], y.shape[-2])).astype(x.real.dtype)
    u, v = ((weight * normal(*z.shape, seed=5, complex=z.dtype.kind == "c")) for z in (x, y))
    args = x, y, W, u.astype(x.dtype), v.astype(x.dtype)
    got = JITTED(*args, p=p) if route == "jit" else everything(*[to(route, a) for a in args], p)
    (D, *slopes), (want, *wanted) = map(host, got), textbook(*args, p)
    tolerance = 100 * np.finfo(x.dtype).eps
    assert D.dtype == x.real.dtype
    assert_allclose(D, np.where(want > np.finfo(x.dtype).max, np.inf, want), rtol=tolerance)
    for a, b in zip(slopes, wanted):
        assert_allclose(a, b, rtol=0, atol=tolerance * abs(b).max())


def clouds():
    x, y = normal(60, 8), normal(50, 8)
    side = np.where(np.arange(60) % 2, 1e3, -1e3)[:, None]
    yield "plain", x, y
    yield "far from the origin", x + 1e4, y + 1e4
    yield "two clusters", x + side, y + side[:50]
    yield "near copies", x, x[:50] + 1e-5 * y
    yield "duplicates", x[np.arange(60) % 7], x[np.arange(50) % 5]
    yield "all equal", 0 * x + 0.1, 0 * y + 0.1
    yield "outlier", x, np.vstack([y[1:], np.full(8, 1e20)])
    yield "huge", x * 1e25, y * 1e25
    yield "tiny", x * 1e-25, y * 1e-25
    yield "overflowing", np.tanh(x) * 1.6e38, y * 1e30
    yield "tiny beside a large constant", *[np.c_[z[:, 1:] * 1e-25, z[:, 0] ** 0] for z in (x, y)]


@pytest.fixture(params=[compiled, on_arrays])
def form(request):
    with request.param():
        yield


@pytest.mark.parametrize("route", [*EAGER, "jit"])
@pytest.mark.parametrize(("x", "y"), [pytest.param(x, y, id=name) for name, x, y in clouds()])
def test_products_are_as_accurate_as_differences(route, x, y):
    assert x.size * len(y) > distance_kernels._SMALL
    check(route, np.float32(x), np.float32(y))


@pytest.mark.parametrize("route", [*EAGER, "jit"])
@pytest.mark.parametrize("weight", [1e36, 1e-30])
def test_extreme_tangents(route, weight):
    x, y = np.float32(normal(60, 8)), np.float32(normal(50, 8))
    x[0] = 1e5
    check(route, x, y, weight=weight)


@pytest.mark.parametrize("route", EAGER)
@pytest.mark.parametrize("p", ORDERS)
@pytest.mark.parametrize("complex", [False, True])
def test_batches_in_several_blocks(route, p, complex, monkeypatch):
    monkeypatch.setattr(distance_kernels, "BLOCK", 4000)
    x, y = normal(2, 41, 8, complex=complex), normal(2, 30, 8, complex=complex)
    y[1, :20] = x[1, 5:25]
    check(route, x, y, p)


@pytest.mark.parametrize("p", [2, 3])
def test_complex_batches_under_jit(p, monkeypatch):
    monkeypatch.setattr(distance_kernels, "BLOCK", 4000)
    x, y = normal(2, 41, 8, complex=True), normal(2, 30, 8, complex=True)
    y[1, :20] = x[1, 5:25]
    check("jit", x, y, p)


@pytest.mark.parametrize("route", ["numpy", "autograd"])
@pytest.mark.parametrize("p", ORDERS)
def test_a_set_against_its_copy(route, p):
    x = np.float32(normal(1, 27, 32))
    assert not np.diagonal(cdist(x, x.copy(), p)[0]).any()
    assert np.isfinite(gradient(route, cdist, x, x.copy(), p)).all()
    assert not gradient(route, cdist, x, x.copy(), p, y_bar=np.eye(27, dtype="f")[None]).any()


@pytest.mark.parametrize("route", [*EAGER, "jit"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_point_spoils_only_its_own_distances(route, bad):
    x, y, W = np.float32(normal(60, 8)), np.float32(normal(50, 8)), np.ones((60, 50), "f")
    W[:, 3] = 0
    want = textbook(x, y, W, x, y, 2)
    args = [x, y.copy(), W, x, y]
    args[1][3, 1] = want[0][:, 3] = bad
    got = JITTED(*args, p=2) if route == "jit" else everything(*[to(route, a) for a in args])
    for a, b in zip(got[:3], want):
        assert_allclose(host(a), b, rtol=1e-5, atol=1e-5)
    assert_allclose(np.delete(host(got[3]), 3, 1), np.delete(want[3], 3, 1), rtol=1e-5)


@pytest.mark.parametrize("name", EAGER)
@pytest.mark.parametrize("p", [0, 2, 3, math.inf])
@pytest.mark.parametrize("shape", [(1, 0, 4, 3), (1, 4, 0, 3), (1, 4, 5, 0), (0, 4, 5, 3)])
def test_empty(name, p, shape):
    b, n, m, d = shape
    x, y, W = (to(name, np.ones(s)) for s in [(b, n, d), (b, m, d), (b, n, m)])
    for got, like in zip(everything(x, y, W, x, y, p), [W, x, y, W]):
        assert_array_equal(host(got), np.zeros(like.shape), strict=True)


@pytest.mark.parametrize("route", ["numpy", "autograd"])
@pytest.mark.parametrize("p", [2, 3, np.array(2.0), np.array(3)])
def test_broadcast_batches_and_array_p(route, p):
    x, y, W = normal(2, 1, 30, 8), normal(3, 20, 8), normal(2, 3, 30, 20)
    _, x_bar, y_bar, _ = textbook(x, y, W, x, y, float(p))
    for wrt, want in enumerate([x_bar.sum(1, keepdims=True), y_bar.sum(0)]):
        assert_allclose(gradient(route, cdist, x, y, p, wrt=wrt, y_bar=W), want, atol=1e-12)


def test_differentiating_p_raises():
    with pytest.raises(TypeError, match="'p'"):
        gradient("autograd", cdist, normal(3, 2), normal(4, 2), np.array(2.5), wrt=2)


@pytest.mark.parametrize("p", [2, 3, math.inf])
@pytest.mark.parametrize("size", [1, 3e4])
def test_half_precision(p, size):
    x, y = np.float16(size * np.tanh(normal(60, 8))), np.float16(size * np.tanh(normal(50, 8)))
    W = np.float16(np.eye(60, 50))
    got = gradient("autograd", cdist, x, y, p, y_bar=W)
    assert got.dtype == np.float16
    assert_allclose(got, textbook(x, y, W, x, y, p)[1], atol=2e-3)


@pytest.mark.parametrize(("framework", "p"), [("torch", 2), ("torch", 3), ("jax", 2)])
def test_hessian_product_of_a_set_against_itself(framework, p):
    x, u, W = normal(48, 8), normal(48, 8, seed=1), normal(48, 48)

    def slope(x):
        return sum(textbook(x, x, W, x, x, p)[1:3])

    def f(x):
        return (cdist(x, x, p) * to(framework, W)).sum()

    if framework == "torch":
        got = torch.autograd.functional.vhp(f, to("torch", x), to("torch", u))[1]
    else:
        got = jax.jit(lambda x: jax.jvp(jax.grad(f), (x,), (u,))[1])(x)
    assert_allclose(host(got), (slope(x + 1e-6 * u) - slope(x - 1e-6 * u)) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("p", [1, 2, 3, math.inf])
@pytest.mark.parametrize("distinct", [256, 2])
def test_the_differences_are_never_held_at_once(p, distinct, monkeypatch):
    monkeypatch.setattr(distance_kernels, "BLOCK", 1 << 16)
    x = np.float32(normal(256, 96))[np.arange(256) % distinct]
    tracemalloc.start()
    try:
        rrule(cdist, x, x, p)[1](1.0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(x) * x.nbytes / 5


def crowds():
    x, y = normal(2, 70, 24), normal(2, 61, 24, seed=1)
    places = 1e4 * normal(3, 24, seed=2)
    a, b = x + places[np.arange(70) % 3], y + places[np.arange(61) % 2]
    yield "clusters", a, b
    yield (
        "clusters in clusters",
        *[z + 300 * (np.arange(len(z[0])) % 5 == 0)[:, None] for z in (a, b)],
    )
    yield "padding", *[z * (np.arange(len(z[0])) < 20)[:, None] for z in (x, y)]
    yield "complex", a + 1j * x[::-1], b + 1j * y[::-1]


@pytest.fixture
def redone(monkeypatch):
    """How many pairs each product leaves to be done one by one, where nothing is compiled."""
    counts, add_pairs = [], close_pairs.add_pairs

    def counting(total, flags, *args, **options):
        counts.append(int(flags.sum()))
        return add_pairs(total, flags, *args, **options)

    monkeypatch.setattr(close_pairs, "add_pairs", counting)
    monkeypatch.setattr(distance_centres, "_OVERHEAD", 0)  # So that small clusters are worth it.
    with on_arrays():
        yield counts


@pytest.mark.parametrize("route", EAGER)
@pytest.mark.parametrize(("name", "x", "y"), [pytest.param(*c, id=c[0]) for c in crowds()])
def test_crowded_points_are_redone_by_products(route, name, x, y, redone):
    dtype = "complex64" if name == "complex" else "float32"
    check(route, x.astype(dtype), y.astype(dtype))
    assert sum(redone) < (4000 if name == "clusters in clusters" else 400)


@pytest.mark.parametrize("route", EAGER)
@pytest.mark.parametrize("p", [1, 2, math.inf])
@pytest.mark.parametrize("apart", [0, 1e3])
def test_bad_points_on_both_sides(route, p, apart, redone):
    x, y = (np.float32(normal(n, 24) + apart * (np.arange(n) % 2)[:, None]) for n in (70, 61))
    y, W = y + np.float32(0.1), np.float32(normal(70, 61))
    W[5], W[:, [7, 60]] = 0, 0
    want = textbook(x, y, W, x, y, p)
    x[5, 0], y[7, 2], y[60, 3] = np.nan, np.inf, np.nan
    want[0][:, 7], want[0][5], want[0][:, 60] = np.inf, np.nan, np.nan
    D, pullback = rrule(cdist, to(route, x), to(route, y), p)
    for got, expected in zip([D, *pullback(to(route, W))[1:3]], want):
        assert_allclose(host(got), expected, rtol=1e-5, atol=2e-5)
    assert max(redone, default=0) < 300
    W[0, 60] = 1
    x_bar = host(pullback(to(route, W))[1])
    assert np.isnan(x_bar[0]).all() and np.isfinite(x_bar[1:]).all()


@pytest.mark.parametrize("p", [1, math.inf])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(40, 1100, 3), (300, 4, 20), (30, 18, 70)])
def test_ties_and_near_ties(p, dtype, shape, form):
    n, m, d = shape
    x, y = np.round(normal(n, d)).astype(dtype), np.round(normal(m, d, seed=1)).astype(dtype)
    x[0], y[0] = 0, 0
    x[1, :2], x[1, 2:] = (8, np.nextafter(x.dtype.type(8), 0)), 0
    y[:, :2] = 0
    check("torch", x, y, p)
    W = to("torch", np.zeros((n, m), dtype))
    W[0, 0] = math.inf  # As a square root would send to equal points.
    assert not rrule(cdist, to("torch", x), to("torch", y), p)[1](W)[1].any()


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_large_sets_under_vmap(p):
    x, y, W = normal(2, 61, 8), normal(45, 8, seed=1), normal(61, 45)
    x[1, 4] = y[9]
    slope = torch.func.grad(lambda x: (cdist(x, to("torch", y), p) * to("torch", W)).sum())
    got = torch.func.vmap(slope)(to("torch", x))
    assert_allclose(host(got), textbook(x, y, W, x, y, p)[1], atol=1e-12)


@pytest.mark.parametrize("route", EAGER)
@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_compiled_loops_on_hard_clouds(route, p):
    with compiled():
        for _, x, y in clouds():
            check(route, np.float32(x), np.float32(y), p)
        x, y = np.float32(normal(2, 8, 37)).mT, np.float32(normal(2, 41, 16))[..., ::2]
        x[0, 0] = 1e5
        for weight in 1, 1e36, 1e-30:
            check(route, x, y, p, weight)


@pytest.mark.parametrize("p", [1, 2, math.inf])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_points_in_compiled_loops(p, bad):
    x, y, W = (np.float32(normal(*shape)) for shape in [(60, 8), (50, 8), (60, 50)])
    W[:, 3], y = 0, y + np.float32(0.1)
    want = textbook(x, y, W, x, y, p)
    y[3, 1] = want[0][:, 3] = bad
    with compiled():
        D, pullback = rrule(cdist, x, y, p)
        for got, expected in zip([D, *pullback(W)[1:3]], want):
            assert_allclose(np.asarray(got), expected, rtol=1e-5, atol=2e-5)
        W[0, 3] = 1
        x_bar = np.asarray(pullback(W)[1])
    assert np.isfinite(x_bar[1:]).all() and np.isnan(x_bar[0, 1]) == (p == 2 or bad != bad)


def check_squares_and_pairs(route, x, y):
    W = normal(*x.shape[:-1], y.shape[-2]).astype(x.dtype)
    delta = np.float64(x)[..., :, None, :] - y[..., None, :, :]
    S, pullback = rrule(sqdist, to(route, x), to(route, y))
    assert_allclose(host(S), (delta**2).sum(-1), rtol=2e-5)
    for bar, axis, sign in zip(pullback(to(route, W))[1:], (-2, -3), (2, -2)):
        want = sign * (W[..., None] * delta).sum(axis)
        assert_allclose(host(bar), want, atol=1e-5 * abs(want).max())
    i, j = np.triu_indices(x.shape[-2], 1)
    want = np.linalg.norm(np.float64(x)[..., i, :] - x[..., j, :], axis=-1)
    assert_allclose(host(pdist(to(route, x))), want, rtol=1e-5)


@pytest.mark.parametrize("route", EAGER)
def test_squares_and_pairs_in_compiled_loops(route):
    with compiled():
        check_squares_and_pairs(route, np.float32(normal(60, 8)), np.float32(normal(50, 8)))


@pytest.mark.parametrize("route", EAGER)
def test_a_batch_with_different_clusters(route, redone):
    x, y = np.float32(normal(3, 70, 24)), np.float32(normal(3, 61, 24, seed=1))
    for z in x, y:
        z[0, ::2] += 1e3
        z[2, 30:] = 1e9  # Padding, beside which the other points are a cluster.
    check(route, x, y)
    assert sum(redone) < 400
    check_squares_and_pairs(route, x, y)
    assert sum(redone) < 800


@pytest.mark.parametrize("route", EAGER)
@pytest.mark.parametrize("width", [1e-5, 0.03, 0.15])
@pytest.mark.parametrize("weight", [1, 1e36, 1e-30])
def test_close_pairs_between_clusters(route, width, weight, redone):
    """Points along the line between two clusters are close, but belong to different centres."""
    places = normal(4, 24, seed=2)
    x, y = (places[np.arange(90) % 4] + width * normal(90, 24, seed=seed) for seed in (0, 1))
    for z, reach in (x, 0.1), (y, 0.12):
        z[1::4] = places[0] + np.linspace(0.5 - reach, 0.5 + reach, 23)[:, None] * (
            places[2] - places[0]
        )
    x, y = np.float32(x), np.float32(y)
    assert isinstance(distance_centres.centred(x, y), distance_centres.Clustered)
    check(route, x, y, weight=weight)


@pytest.mark.parametrize("weight", [1, 1e-34])
def test_squares_beside_distant_padding(weight, redone):
    x, y = np.float32(normal(70, 24)), np.float32(normal(61, 24, seed=1))
    x[30:] = y[30:] = 1e12
    W = np.zeros((70, 61), "f")
    W[:30, :30] = weight * normal(30, 30)
    want = 2 * (W[..., None] * (np.float64(x)[:, None] - y)).sum(1)
    assert_allclose(rrule(sqdist, x, y)[1](W)[1], want, atol=1e-5 * abs(want).max())


def test_repeated_points_under_jit():
    """Their products are slightly negative, and XLA's minimum of long rows passes over a NaN."""
    x, y = np.float32(normal(256, 32)), np.float32(normal(256, 32, seed=1))
    x[::4] = y[::4] = 0
    check("jit", x, y)
