"""Repairs of a few elements of a large batch give what each gives alone."""

import jax
import mpmath
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules import base, frule, linalg, special
from rules.backends import branching, loops, routines
from rules.core.values.tangents import NoTangent
from tests.support.libraries import gradient, host, to

EAGER = ["numpy", "torch"]
INF, NAN = np.inf, np.nan
EPS = np.finfo(np.float32).eps


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("library", EAGER)
def test_only_the_runs_with_bad_entries_are_repaired(library):
    x, seen = np.ones((201, 101), np.float32), []
    x[0, 0] = x[77, 3] = x[-1, -1] = 0
    weights = np.arange(1, 102, dtype=np.float32)

    def robust(w, x):
        seen.append(x.shape)
        return routines.zero_with(x, w / x)

    arrays = to(library, weights), to(library, x.T).T
    result = branching.with_repair(lambda w, x: w / x, robust, *arrays, entrywise=True)
    assert_array_equal(host(result), weights * x)
    assert seen == [(2 * 128 + x.size % 128,)]


@pytest.mark.parametrize("library", EAGER)
@pytest.mark.parametrize("axes", [(-1,), (-2,), (-3, -1)])
def test_only_the_unflagged_rows_are_repaired(library, axes):
    x, seen = normal(20, 30, 40), []
    x[3, 4, 5] = x[19, 0, 39] = 100
    flags = (x < 100).all(axes, keepdims=True)

    def otherwise(x, factor):
        seen.append(np.prod(x.shape))
        return factor * x - x.sum(axes, keepdims=True)

    z, factor = to(library, x), to(library, np.float32(2))
    result = branching.branch(to(library, flags), lambda: 1 * z, otherwise, z, factor)
    assert seen == [2 * x.size // flags.size]
    expected = np.where(flags, x, 2 * x - x.sum(axes, keepdims=True))
    assert_allclose(host(result), expected, atol=1e-4)


@pytest.mark.parametrize("library", EAGER)
def test_a_costly_branch_picks_from_a_small_batch_and_overwrites_nothing(library):
    x, flags, seen = normal(2, 3, 4), np.array([[True, False, True], [True, True, True]]), []
    z = to(library, x.copy())

    def doubled(x):
        seen.append(tuple(x.shape))
        return 2 * x

    result = branching.branch(to(library, flags), lambda: z, doubled, z, costly=True)
    assert seen == [(1, 1, 4)]
    assert_array_equal(host(result), np.where(flags[..., None], x, 2 * x))
    assert_array_equal(host(z), x)


@pytest.mark.parametrize("library", EAGER)
@pytest.mark.parametrize("length", [1, 3])
def test_a_tiny_row_among_many_keeps_its_norm(library, length):
    x = np.ones((20_000, length), np.float32)
    x[7], x[9] = 1e-30, 0
    assert_allclose(host(linalg.norm(to(library, x), axis=1)), x[:, 0] * length**0.5, rtol=1e-6)


@pytest.mark.parametrize("library", [*EAGER, "jax"])
def test_zero_with_keeps_what_a_nan_meets(library):
    t = np.tile(np.float32([0, -0.0, NAN, -1, INF, 0]), 8)
    y = np.tile(np.float32([INF, NAN, 2, NAN, -INF, 3]), 8)
    result = routines.zero_with(to(library, t), to(library, y))
    assert_array_equal(host(result), np.where(t == 0, 0, y))


ELEMENTWISE = {
    "tanh": base.tanh,
    "expit": special.expit,
    "rsqrt": base.rsqrt,
    "log": base.log,
    "atan": base.atan,
    "cosh": base.cosh,
    "exp2": base.exp2,
    "sinc": base.sinc,
    "entr": special.entr,
    "log_ndtr": special.log_ndtr,
    "digamma": special.digamma,
    "pow": lambda x: base.pow(x, -2.5),
    "hypot": lambda x: base.hypot(x, x),
    "atan2": lambda x: base.atan2(x, base.square(x)),
    "logaddexp": lambda x: base.logaddexp(x, x),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
@pytest.mark.parametrize("dense", [False, True])
@rules.masked()
def test_hard_entries_are_the_same_in_a_large_array(name, dense):
    hard = np.float32([0, 0, NAN, NAN, INF, -INF, 1e30, 1e-30, 89, -89, 50, -12, 0.3])
    hard_bar = np.float32([0, 1, 0, 1, 0, 1, 1e30, 1e-30, 1e-3, 1, 1e30, 1, 1])
    f, x, y_bar = ELEMENTWISE[name], np.ones(20_001, np.float32), np.ones(20_001, np.float32)
    if dense:
        x[::2] = y_bar[::2] = 0
    at = np.linspace(0, x.size - 1, hard.size).astype(int)
    x[at], y_bar[at] = hard, hard_bar
    alone = [gradient("autograd", f, a[None], y_bar=b[None])[0] for a, b in zip(hard, hard_bar)]
    among = gradient("autograd", f, x, y_bar=y_bar)
    assert_allclose(among[at], alone, rtol=2e-5, atol=1e-38)
    assert not among[y_bar == 0].any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("reach", [40, 85])
def test_fused_kernels_keep_the_tails(dtype, reach):
    points = np.linspace(-reach, reach, 101).astype(dtype)
    slopes = {
        base.tanh: lambda x: mpmath.sech(x) ** 2,
        special.expit: lambda x: mpmath.sech(x / 2) ** 2 / 4,
    }
    for f, slope in slopes.items():
        with mpmath.workdps(30):
            true = [float(2**100 * slope(mpmath.mpf(float(x)))) for x in points]
        found = gradient("autograd", f, np.tile(points, 200), y_bar=2.0**100)
        info = np.finfo(dtype)
        assert_allclose(found[:101], true, rtol=8 * info.eps, atol=info.smallest_normal)


@pytest.mark.parametrize("library", EAGER)
def test_blocks_cover_the_array(library, monkeypatch):
    monkeypatch.setattr(loops, "CACHED", 7)
    x = normal(5, 6)
    assert_array_equal(
        host(loops.entrywise_in_blocks(lambda x, by: by * x, to(library, x).T, by=2)), 2 * x.T
    )


NORMALIZERS = [special.softmax, special.log_softmax, special.logsumexp]
REDUCTIONS = [base.prod, base.cumulative_prod, base.var, base.std]


def hard_rows():
    x = 1 + normal(600, 40) / 4
    x[1, 3], x[2, 5], x[3], x[4, 7:], x[5], x[6, 9], x[7, :2] = NAN, 40, -INF, -INF, 3, 0, INF
    x[8], x[9, [2, 30]], x[10], x[11] = x[8] * 1e-30, 0, x[10] * 1e30, -30
    x[11, 0], x[12, 0] = 0, NAN
    return x


@pytest.mark.parametrize("route", ["numpy", "autograd"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("f", [*NORMALIZERS, *REDUCTIONS], ids=lambda f: f.__name__)
def test_hard_rows_are_the_same_in_a_large_batch(f, axis, route):
    x, library = hard_rows(), {"autograd": "torch"}.get(route, route)
    batch = x if axis else x.T
    y = np.moveaxis(host(f(to(library, batch), axis=axis)), *((0, 0) if axis else (-1, 0)))
    y_bar = 2 + normal(*y.shape, seed=1) / 4
    y_bar[12] = 0
    x_bar = gradient(route, f, batch, y_bar=y_bar if axis else y_bar.T, axis=axis)
    for i in range(14):
        assert_allclose(y[i], host(f(to(library, x[i]), axis=0)), rtol=1e-5)
        alone = gradient(route, f, x[i], y_bar=y_bar[i], axis=0)
        slack = 16 * EPS * np.abs(alone[np.isfinite(alone)]).max(initial=0)
        assert_allclose(x_bar[i] if axis else x_bar[:, i], alone, rtol=1e-5, atol=slack)
    assert not (x_bar[12] if axis else x_bar[:, 12]).any()


def running_jacobian(x):
    x, n = x.astype(float), len(x)
    return np.array(
        [[np.prod(np.delete(x[: j + 1], i)) if i <= j else 0 for i in range(n)] for j in range(n)]
    )


@pytest.mark.parametrize("library", [*EAGER, "jax"])
def test_running_products_with_zeros_and_overflow(library):
    x, v = 1 + normal(6, 7) / 4, 2 + normal(6, 7, seed=1) / 4
    x[0, 0] = x[1, -1] = x[2, 3] = x[3, [1, 4]] = x[4, 2] = 0
    x[4, 3:], x[5] = 1e15, 1e9
    J = np.stack([running_jacobian(row) for row in x])
    with np.errstate(over="ignore"):
        pulled, pushed = (np.einsum(s, J, v).astype(x.dtype) for s in ("bji,bj->bi", "bji,bi->bj"))
    assert_allclose(gradient(library, base.cumulative_prod, x, y_bar=v, axis=1), pulled, rtol=1e-6)
    _, y_dot = frule((NoTangent(), to(library, v)), base.cumulative_prod, to(library, x), axis=1)
    assert_allclose(host(y_dot), pushed, rtol=1e-6)


def test_jax_takes_uneven_blocks_of_rows():
    x = normal(303, 1000)

    def sums(x):
        return routines.in_blocks(routines.sums_from_end, [x], routines.rows_per_block(x))

    found = jax.jit(sums)(x)
    assert_allclose(found, x[..., ::-1].astype(float).cumsum(-1)[..., ::-1], atol=1e-3)


def test_batched_and_tracked_arrays_are_not_picked_from():
    x, found = torch.ones(3, 2), []
    torch.vmap(lambda row: found.append(routines.are_plain(row)) or row)(x)
    assert found == [False]
    assert routines.are_plain(x, 2.0, None)
    assert not routines.are_plain(x, x.clone().requires_grad_())
    assert not routines.are_plain(x.to("meta"))
