"""`fused`: the compiled form against NumPy, and when each form runs."""

import multiprocessing
import subprocess
import sys
import threading
from unittest import mock

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules._internal import routines
from rules.authoring import branch, eye_like, fused, like, namespace, with_repair
from rules.backends import fusion
from rules.backends.symbolic import runs
from tests.support.fusion import compiled
from tests.support.libraries import host, to

DTYPES = ["float32", "float64"]


def normal(*shape, dtype="float64"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def whole_range(dtype):
    """Random bits, moderate numbers, and the edges."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    bits = rng.integers(0, 256, 20_000 * info.bits // 8, dtype=np.uint8).view(dtype)
    moderate = rng.normal(size=20_001) * rng.choice([0.01, 1, 30, 400], 20_001)
    edges = [0, np.inf, np.nan, 1, info.max, info.smallest_normal, info.smallest_subnormal]
    edges += [np.log(info.max) + k for k in (-1e-3, 1e-3, 0.69, 0.7)]
    edges = np.array(edges, dtype)
    pairs = np.concatenate([edges, -edges])
    return np.concatenate(
        [np.tile(pairs, len(pairs)), bits, moderate.astype(dtype), pairs.repeat(len(pairs))]
    )


ROUNDED = "exp expm1 log log1p tanh sinh cosh asinh hypot sin atan2 pow"
EXACT = "sqrt abs sign floor round negative add divide maximum minimum copysign remainder isfinite"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [*ROUNDED.split(), *EXACT.split()])
@np.errstate(all="ignore")
def test_functions_over_the_whole_range(name, dtype):
    x = whole_range(dtype)
    xs = (x, x[::-1])[: getattr(getattr(np, name), "nin", 1)]
    with compiled():
        y = fused(lambda *xs: getattr(namespace(*xs), name)(*xs))(*xs)
    if name in EXACT.split():
        assert_array_equal(y, getattr(np, name)(*xs), strict=True)
        return
    true = getattr(np, name)(*[x.astype(np.longdouble) for x in xs])
    rounded = true.astype(dtype)
    finite = np.isfinite(rounded)
    assert y.dtype == dtype
    assert_array_equal(y[~finite], rounded[~finite])
    assert_array_equal(np.signbit(y[finite]), np.signbit(rounded[finite]))
    assert np.max(abs(y - true)[finite] / np.spacing(abs(rounded[finite]))) <= 3


@pytest.mark.parametrize("dtype", DTYPES)
@np.errstate(all="ignore")
def test_frexp(dtype):
    x = whole_range(dtype)
    with compiled():
        mantissa, exponent = fused(lambda x: routines.frexp(x))(x)
    assert_array_equal(mantissa, np.frexp(x)[0])
    assert_array_equal(exponent[np.isfinite(x)], np.frexp(x)[1][np.isfinite(x)])


def test_arithmetic_is_not_contracted():
    x = normal(100)
    with compiled():
        assert_array_equal(fused(lambda x, y: x * y - y * x)(x, x[::-1]), 0)


@fused
def mixed(x, y):
    return x * y + 1, x > y


LAYOUTS = {
    "one entry": lambda: (normal(1), normal(1)),
    "a partial vector": lambda: (normal(1037), normal(1037)[::-1]),
    "steps": lambda: (normal(3000)[::3], normal(2000)[::-2]),
    "transposed": lambda: (normal(70, 90).T, normal(90, 70)),
    "outer": lambda: (normal(100, 1), normal(131)),
    "short rows": lambda: (normal(200, 3), normal(3)),
    "six axes": lambda: (normal(2, 1, 3, 1, 4, 1), normal(5, 1, 2, 1, 3)),
    "a number": lambda: (normal(50), 0.3),
    "unaligned": lambda: (np.frombuffer(b"0" + normal(50).tobytes(), offset=1), normal(50)),
    "a field": lambda: (np.rec.fromarrays([normal(50), normal(50) > 0])["f0"].view(np.ndarray), 2),
    "integers": lambda: (normal(50), np.arange(50)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    x, y = LAYOUTS[layout]()
    with compiled():
        got = mixed(x, y)
    assert_array_equal(got[0], x * y + 1, strict=True)
    assert_array_equal(got[1], x > y, strict=True)


def test_a_tensor_keeps_its_layout_and_its_lazy_sign():
    x = torch.randn(40, 30, dtype=torch.cfloat).conj().imag.T
    with compiled():
        y, _ = mixed(x, 2.0)
    assert torch.equal(y, x * 2 + 1)
    assert y.T.is_contiguous()


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_are_those_of_the_array_form(library, dtype):
    def f(x, k):
        return x * ((x > 0) * 0.5), x * k, k / 2, x * np.float64(2), (x > 0) + (x > 1), k + 1

    xs = to(library, normal(20), dtype), to(library, np.arange(20))
    with compiled():
        got = fused(f)(*xs)
    for y, expected in zip(got, f(*xs), strict=True):
        assert_array_equal(host(y), host(expected), strict=True)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_matrices(library):
    @fused(ndim=(2, 1, 0))
    def f(A, v, c):
        xp, B = namespace(A), A @ A.mT + c[..., None, None] * eye_like(A)
        return {"B": xp.tril(B), "w": xp.sum(B * v[..., None, :], axis=-1), "t": B[..., 0, 1]}

    A, v = normal(5, 41, 3, 3).mT, normal(41, 3)
    with compiled():
        y = f(to(library, A).mT.mT, to(library, v), 2.0)
    B = A @ A.mT + 2 * np.eye(3)
    assert_allclose(y["B"], np.tril(B), atol=1e-14)
    assert_allclose(y["w"], np.einsum("...ij,...j", B, v), atol=1e-13)
    assert_allclose(y["t"], B[..., 0, 1], atol=1e-14)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(2, 1), (3, 3), (3, 4), (5, 5)], ids=str)
def test_layouts_of_matrices(shape, dtype):
    f, A = (
        fused(ndim=2, least=0)(lambda A: (A.mT, A[..., 1, :])),
        normal(2, 1100, *shape, dtype=dtype),
    )
    columns, outermost = A.mT.copy().mT, np.asfortranarray(A)
    repeated = np.broadcast_to(A[..., :1, :], A.shape)
    for B in A, columns, outermost, repeated, A[:, ::2], A[..., ::-1, :], A.swapaxes(0, 1):
        assert_array_equal(f(B)[0], B.mT)
        assert_array_equal(f(B)[1], B[..., 1, :])


@fused(rows=True)
def reduced(x, weight):
    xp = namespace(x)
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    p = e / xp.sum(e, axis=-1, keepdims=True)
    return p * weight, xp.mean(x, axis=-1), xp.min(x, axis=-1), xp.all(x < 2, axis=-1)


@pytest.mark.parametrize("shape", [(40, 5), (3, 17), (2, 3, 1000), (2, 1024)], ids=str)
@pytest.mark.parametrize("order", "CF")
def test_rows(shape, order):
    x, weight = np.asarray(normal(*shape), order=order), normal(*shape[:-1], 1)
    x[..., 0, -1] = np.nan
    with compiled():
        got = reduced(x, weight)
    for y, expected in zip(got, reduced.__wrapped__(x, weight), strict=True):
        assert_allclose(y, expected, rtol=1e-12, strict=True)


def test_a_long_sum_in_single_precision_stays_accurate():
    x = np.full((1, 4_000_000), 0.1, "float32")
    assert_allclose(reduced(x, 1.0)[1], 0.1, rtol=3e-7)


def test_the_counter_of_a_loop_does_not_widen_single_precision():
    @fused
    def f(x):
        return routines.repeat(lambda k, total: total + (k + 1) * x, x**0, 4)

    x = np.arange(9, dtype="float32")
    with compiled():
        np.testing.assert_array_equal(f(x), 1 + 10 * x, strict=True)


def test_loops_and_branches():
    @fused
    def f(x):
        xp, table = namespace(x), like(np.arange(5.0), x)
        root = routines.while_loop(
            lambda r: xp.any(abs(r * r - x) > 1e-15 * x), lambda r: (r + x / r) / 2, xp.ones_like(x)
        )
        polynomial = routines.repeat(lambda k, total: total * x + table[k], xp.zeros_like(x), 5)
        bent = branch(x < 5, lambda: x, lambda: xp.where(x < 5, x, xp.log(x)))
        return root, polynomial, bent, with_repair(lambda x: xp.exp(x) * 0 + x, xp.positive, x)

    x = np.geomspace(1e-3, 1e4, 301)
    with compiled():
        got = f(x)
    expected = np.sqrt(x), np.polyval(np.arange(5), x), np.where(x < 5, x, np.log(x)), x
    assert_allclose(got, expected, rtol=1e-14)


def test_numpy_ufuncs_serve_too():
    with compiled():
        y = fused(lambda x: np.float64(2) * np.arcsinh(np.abs(x)))(normal(9))
    assert_allclose(y, 2 * np.arcsinh(abs(normal(9))), rtol=1e-15)


def test_a_formula_may_call_elementwise_primitives():
    x = normal(9)
    with compiled():
        y = fused(lambda x: rules.base.sinpi(x) + rules.special.exprel(x))(x)
    assert_allclose(y, np.sin(np.pi * x) + np.expm1(x) / x, rtol=1e-13)


REFUSED = {
    "if": lambda x: x if x[..., 0] > 0 else -x,
    "a total": lambda x: x / namespace(x).sum(x),
    "the first axis": lambda x: namespace(x).sum(x, axis=0),
    "a neighbour": lambda x: x[1:],
    "the batch's length": lambda x: x / x.shape[0],
    "a test of the batch": lambda x: namespace(x).where(namespace(x).any(x > 0), x, 0),
    "the batch against entries": lambda x: x * x[..., 0],
    "an unknown function": lambda x: namespace(x).argsort(x),
    "a stack with its batch last": lambda x: namespace(x).stack([x[..., 0], x[..., 1]]),
    "the batch of a stack": lambda x: namespace(x).stack([x[..., 0], x[..., 1]])[..., 0],
    "a total of a stack": lambda x: namespace(x).stack([x[..., 0], x[..., 1]]).sum(),
    "a stack against rows": lambda x: x * namespace(x).stack(namespace(x).unstack(x, axis=-1)),
    "a tensor in a closure": lambda x: x * torch.ones(3),
    "a complex number": lambda x: x * 1j,
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_compiled_raises(name):
    with pytest.raises(TypeError, match="fused: cannot compile <lambda>"):
        fused(ndim=1, least=0)(REFUSED[name])(normal(3, 3))


def test_a_stack_along_the_first_axis_and_a_sort():
    def f(x):
        xp = namespace(x)
        pair = xp.stack([x[..., 2], x[..., 0]]) * x[..., 1]
        return xp.moveaxis(pair - pair[0], 0, -1), xp.sort(x, axis=-1)

    x = normal(37, 3)
    x[[1, 2, 3], [0, 1, 2]] = np.nan
    with compiled():
        found = fused(ndim=1)(f)(x)
    for y, expected in zip(found, f(x)):
        assert_array_equal(y, expected)
        assert y.strides == expected.strides


def test_a_changed_global_is_seen():
    material = {"modulus": 2.0}
    f, x = fused(least=0)(lambda x: material["modulus"] * x), normal(9)
    assert_array_equal(f(x), 2 * x)
    material["modulus"] = 3.0
    assert_array_equal(f(x), 3 * x)


def test_neither_lengths_nor_numbers_compile_again():
    mixed(normal(70_000), 1.0)
    before = runs._machine_code.cache_info()
    mixed(normal(300, 301).T, 2.0)
    after = runs._machine_code.cache_info()
    assert (after.misses, after.hits) == (before.misses, before.hits + 1)


@fused(least=0)
def cube(x):
    return x * x * x


def dual_tangent(x):
    with torch.autograd.forward_ad.dual_level():
        y = cube(torch.autograd.forward_ad.make_dual(x, torch.ones_like(x)))
        return torch.autograd.forward_ad.unpack_dual(y).tangent * x / 3


ON_ARRAYS = {
    "backward": lambda x: torch.autograd.grad(cube(x.requires_grad_()).sum(), x)[0] * x / 3,
    "forward mode": dual_tangent,
    "vmap": lambda x: torch.vmap(cube)(x[None])[0],
    "make_fx": lambda x: torch.fx.experimental.proxy_tensor.make_fx(lambda x: cube(x))(x + 1)(x),
    "compile": lambda x: torch.compile(cube, backend="eager", fullgraph=True)(x),
    "complex": lambda x: cube(x + 0j).real,
    "half": lambda x: cube(x.half()).float(),
    "jit": lambda x: jax.jit(cube)(x.numpy()),
    "swapped bytes": lambda x: cube(x.numpy().astype(">f4")),
}


@pytest.mark.parametrize("name", ON_ARRAYS)
def test_the_array_form_runs_where_the_other_cannot(name):
    with mock.patch.object(runs.Program, "_run", side_effect=AssertionError):
        assert_allclose(host(ON_ARRAYS[name](torch.arange(4.0))), [0, 1, 8, 27], rtol=1e-6)


def test_empty_arrays_and_a_missing_compiler():
    assert cube(np.ones((0, 3))).shape == (0, 3)
    with mock.patch.object(fusion, "_has_compiler", lambda: False):
        assert cube(np.full(3, 2.0)).tolist() == [8, 8, 8]


def test_small_arrays_never_load_the_compiler():
    code = """
import sys, numpy as np, rules
for f in rules.linalg.inv, rules.base.tanh, rules.special.softmax, rules.linalg.svdvals:
    rules.grad(lambda A: f(A).sum())(np.eye(3) + np.ones((20, 3, 3)))
assert "llvmlite" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def threaded_total():
    return float(mixed(np.ones(3_000_000), 2.0)[0].sum())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_share_the_work_and_survive_fork(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with mock.patch.object(threading, "Thread", wraps=threading.Thread) as thread:
        assert threaded_total() == 9e6
    assert thread.call_count == 2
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_total).get(60) == 9e6


@fused(rows=True)
def scanned(x):
    xp = namespace(x)
    y = xp.cumulative_prod(x, axis=-1)
    return routines.sums_from_end(y) / x, xp.cumulative_sum(x > 0, axis=-1), xp.max(y, axis=-1)


@pytest.mark.parametrize("length", [4, 17, 32, 513, 1000])
@pytest.mark.parametrize("order", "CF")
def test_scans_round_as_on_arrays(length, order):
    x = np.asarray(normal(5, length), order=order)
    x[1, :3], x[2, -2] = [1e200, 1e-160, 1e-160], np.nan
    with compiled():
        got = scanned(x)
    for y, expected in zip(got, scanned.__wrapped__(x), strict=True):
        assert_array_equal(y, expected, strict=True)


def test_each_thread_scans_in_its_own_memory():
    x = 1 + normal(2000, 1000) / 100
    eagerly = mock.patch.object(runs, "_WORK_OF_A_THREAD", 1)
    with mock.patch.dict("os.environ", OMP_NUM_THREADS="4"), eagerly, compiled():
        assert_array_equal(scanned(x)[0], scanned.__wrapped__(x)[0])


def test_torchs_threads_have_their_own_scratch_and_survive_fork():
    code = """
import os, signal, numpy as np, torch
from rules.authoring import fused, namespace
torch.set_num_threads(3)
f = fused(rows=True)(lambda x: namespace(x).cumulative_sum(x, axis=-1) * x)
x = np.random.default_rng(0).integers(9, size=(3000, 1001)) * 1.0
def agrees():
    return np.array_equal(f(torch.from_numpy(x)).numpy(), x.cumsum(-1) * x)
assert agrees()
if not os.fork():
    signal.alarm(60)
    os._exit(not agrees())
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)
