"""What sparse factors cost in memory and fill, and tridiagonal systems that need pivoting."""

import gc
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from jax._src.interpreters import mlir
from jax._src.lax.linalg import tridiagonal_solve_p
from numpy.testing import assert_allclose

import rules
from rules.core.host import kept_runs
from rules.linalg import PositiveDefinite, Sparse, Tridiagonal, factorize, slogdet, solve


def chain(n):
    return sp.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(n, n))


@pytest.fixture
def lives(monkeypatch):
    """For each of SuperLU's objects, whether it was dropped on the thread that made it."""
    splu, made, dropped = scipy.sparse.linalg.splu, [], []
    changed = threading.Condition()

    class Watched:
        def __init__(self, *args, **options):
            self.lu, self.thread = splu(*args, **options), threading.current_thread()
            made.append(1)

        def __getattr__(self, name):
            return getattr(self.lu, name)

        def __del__(self):
            with changed:
                dropped.append(self.thread is threading.current_thread())
                changed.notify()

    def report():
        kept_runs._SHELF.clear()
        gc.collect()
        with changed:
            assert changed.wait_for(lambda: len(dropped) == len(made), 60)
        return dropped

    monkeypatch.setattr(scipy.sparse.linalg, "splu", Watched)
    return report


def test_factors_from_a_jitted_loop_are_freed_where_they_were_made(lives):
    A, W = chain(50).tocoo(), jnp.ones((300, 300))

    @jax.jit
    @jax.grad
    def slope(v):
        x = solve(Sparse(v, A.row, A.col, A.shape), jnp.ones(50))
        return x.sum() * jnp.tanh((W * v[0]) @ W).sum()  # Costly enough for XLA's own threads.

    v = jnp.asarray(A.data)
    for _ in range(10):
        v = v - 0 * slope(v)
    v.block_until_ready()
    assert lives() == [True] * 10


def test_factors_from_a_thread_pool_outlive_it(lives):
    with ThreadPoolExecutor(3) as pool:
        factors = list(pool.map(lambda k: factorize(k * chain(20)), range(1, 7)))
    for k in range(1, 7):
        assert_allclose(solve(factors.pop(0), chain(20) @ np.ones(20)), 1 / k)
    assert lives() == [True] * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_factors_survive_a_fork_and_exit_quietly():
    code = """if True:
        import os, numpy as np, scipy.sparse as sp
        from rules.linalg import factorize, solve
        F, b = factorize(2 * sp.eye_array(3)), np.ones(3)
        if not (child := os.fork()):
            os._exit(int(solve(F, b)[0] + solve(4 * sp.eye_array(3), b)[0] != 0.75))
        assert os.waitpid(child, 0)[1] == 0
    """
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def bordered(kind, n):
    """A chain with two dense rows and columns, among the others."""
    rng = np.random.default_rng(0)
    B, C = (sp.csr_array(rng.uniform(0.5, 1, (n - 2, 2))) for _ in range(2))
    K, corner = chain(n - 2), 4.0 * n * sp.eye_array(2)
    blocks = {
        "definite": [[K, B], [B.T, corner]],
        "dominant": [[K, B], [C.T, corner]],
        "complex": [[K * (1 + 1j), B], [1j * C.T, corner]],
        "constraints": [[1e-3 * K, B], [B.T, None]],
        "rows": [[1e-3 * K, None], [C.T, corner]],
        "columns": [[K, 1e3 * B], [None, corner]],
    }[kind]
    order = np.roll(np.arange(n), 5)
    return sp.block_array(blocks).tocsr()[order][:, order].tocoo()


KINDS = "definite", "dominant", "complex", "constraints", "rows", "columns"


def built(kind, A, values):
    S = Sparse(values, A.row, A.col, A.shape)
    return PositiveDefinite(S) if kind == "definite" else S


@pytest.mark.parametrize("kind", KINDS)
def test_dense_rows_and_columns(kind):
    A, B = bordered(kind, 200), np.random.default_rng(1).normal(size=(200, 2))
    X, F = np.linalg.inv(A.toarray()), factorize(built(kind, A, A.data))
    bar = rules.grad(lambda v: slogdet(built(kind, A, v))[1])(A.data)
    pairs = (solve(F, B), X @ B), (solve(F.mT, B), X.T @ B), (bar, X.conj()[A.col, A.row])
    for got, expected in pairs:
        assert_allclose(got, expected, 1e-9, 1e-12 * abs(expected).max())
    assert_allclose(slogdet(F), np.linalg.slogdet(A.toarray()), 1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_dense_rows_and_columns_cost_in_proportion(kind, monkeypatch):
    """A dense row costs n² in time if minimum degree sees it, and in memory as an early pivot."""
    n, longest = 4000, [0]

    def watched(f):
        def run(A, **options):
            if "MMD" in options.get("permc_spec", ""):
                longest.append(np.diff((abs(A) + abs(A.T)).indptr).max())
            return f(A, **options)

        return run

    for name in "splu", "spilu":
        monkeypatch.setattr(scipy.sparse.linalg, name, watched(getattr(scipy.sparse.linalg, name)))
    A = bordered(kind, n)
    tracemalloc.start()
    try:
        bar = rules.grad(lambda v: slogdet(built(kind, A, v))[1])(A.data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(np.vdot(bar, A.data), n)  # det(t A) = tⁿ det(A).
    assert max(longest) <= 3 and peak < 1000 * A.nnz


@pytest.mark.parametrize("scale", [1, 1e-6, 1e-12])
def test_a_constraint_on_a_singular_block_beside_one_of_another_scale(scale):
    """The dense row must be a pivot, since the rows of the free chain sum to zero."""
    free = chain(60) - sp.diags_array(np.r_[1.5, np.full(58, 0.5), 1.5])
    K, x = sp.block_diag([0.1 * free, scale * chain(140)]), np.cos(np.arange(201.0))
    border = sp.csr_array(1.0 * (np.arange(200) < 60)[:, None])
    A = sp.block_array([[K, border], [sp.csr_array(np.ones((1, 200))), None]])
    assert_allclose(solve(A, A @ x), x, atol=1e-11)


@pytest.fixture
def generic_lowering(monkeypatch):
    """The CPU gets the lowering of a TPU, which does not pivot."""
    monkeypatch.delitem(mlir._platform_specific_lowerings["cpu"], tridiagonal_solve_p)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_tridiagonal_pivots_on_any_of_jaxs_platforms(generic_lowering, dtype):
    """Members with zero pivots, tiny ones, none that are small, and a singular one."""
    rng, n, eps = np.random.default_rng(0), 14, np.finfo(dtype).eps
    lower, upper = rng.uniform(1, 2, (2, n - 1)).astype(dtype)
    upper = upper * (1j if "c" in dtype else 1)
    B = rng.normal(size=(n, 2)).astype(dtype)
    d = np.outer([0, 100 * eps, 5, 0], np.ones(n)).astype(dtype)
    lowers = np.outer([1, 1, 1, 0], lower).astype(dtype)
    X = jax.jit(jax.vmap(lambda lower, d: solve(Tridiagonal(lower, d, upper), B)))(lowers, d)
    alone = jax.jit(lambda d: solve(Tridiagonal(lower, d, upper), B))(d[1])
    for got, diagonal in zip([*X[:3], alone], d[[0, 1, 2, 1]]):
        A = np.diag(lower, -1) + np.diag(diagonal) + np.diag(upper, 1)
        expected = np.linalg.solve(A.astype(complex), B)
        assert_allclose(got, expected, atol=50 * eps * abs(expected).max())
    assert np.isnan(X[3]).all()


def test_tridiagonal_pivots_in_a_block_of_small_unknowns(generic_lowering):
    off, d, b = np.array([1.0, 0, 1, 0]), np.array([3, 3, 1e-17, 1, 1]), np.array([4, 4, 0, 0, 1])
    b = b + np.array([0, 0, 1e-20, 2e-20, 0])
    x = jax.jit(lambda d: solve(Tridiagonal(off, d, off), b))(d)
    assert_allclose(x, [1, 1, 1e-20, 1e-20, 1])
