"""Singular, pivoting and large structures."""

import tracemalloc

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose

import rules
from rules import base
from rules.linalg import (
    Banded,
    Diagonal,
    Kronecker,
    LowRankUpdate,
    PositiveDefinite,
    Sparse,
    Triangular,
    Tridiagonal,
    det,
    diagonal,
    eigh,
    factorize,
    logdet,
    slogdet,
    solve,
    to_dense,
)
from tests.support.libraries import ROUTES, gradient, host, to
from tests.support.samples.table import normal
from tests.support.structures import KINDS, N

ONE = np.ones(1)


@pytest.mark.parametrize("route", ROUTES)
def test_det_of_a_singular_matrix(route):
    d = np.array([2.0, 0, 3])
    assert_allclose(gradient(route, base.prod, d), [0, 6, 0])
    for f in det, lambda A: det(Kronecker(A, Diagonal(ONE))):
        got = through(route, lambda d, f=f: f(Diagonal(d)), d)
        assert_allclose(got, [0, 6, 0])
    M = np.array([[2.0, 5, 7], [np.nan, 0, 1], [np.nan, np.nan, 3]])
    assert_allclose(through(route, lambda M: det(Triangular(M)), M), np.diag([0, 6, 0]))


def through(route, f, x):
    """The gradient of a program."""
    if route in ("autograd", "jit"):
        return gradient(route, f, x)
    return host(rules.grad(f)(to(route, x)))


SINGULAR = {
    "Diagonal": lambda d: Diagonal(d * d - 1),
    "Tridiagonal": lambda d: Tridiagonal(np.array([1.0, 0]), d, np.array([1.0, 0])),
    "Banded": lambda d: Banded(base.stack([d, d * d - 1]), 0, 1),
    "Sparse": lambda d: Sparse(d - 1, [0, 1, 2], [1, 0, 2], (3, 3)),
    "Sparse with an empty row": lambda d: Sparse(d, [0, 0, 2], [0, 1, 2], (3, 3)),
}


@pytest.mark.parametrize("name", SINGULAR)
@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_a_singular_matrix_is_loud(name, route):
    build, d = SINGULAR[name], np.array([1.0, 1, 3])
    assert np.isnan(solve(build(d), np.ones(3))).all()
    assert slogdet(build(d)) == (0, -np.inf) and det(build(d)) == 0
    assert not np.isfinite(through(route, lambda d: slogdet(build(d))[1], d)).all()
    if name != "Diagonal":
        assert np.isnan(through(route, lambda d: det(build(d)), d)).any()


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_a_singular_member_that_the_loss_leaves_out(route):
    def loss(s):
        A = Diagonal(base.multiply(s, np.array([[1.0, 2], [1, 0]])))
        return base.sum(solve(A, np.ones(2))[0])

    assert_allclose(through(route, loss, np.array(2.0)), -1.5 / 4)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 40])
def test_a_tridiagonal_matrix_with_zeros_on_its_diagonal(library, n):
    lower, upper, b = normal(n - 1), normal(n - 1, seed=1), normal(n, seed=2)
    d = np.where(np.arange(n) < n - n % 2, 0.0, 2.0)
    dense = np.diag(lower, -1) + np.diag(d) + np.diag(upper, 1)
    A, X = Tridiagonal(*[to(library, x) for x in (lower, d, upper)]), np.linalg.inv(dense)
    assert_allclose(host(solve(A, to(library, b))), X @ b, rtol=1e-9)
    y, pullback = rules.rrule(slogdet, A)
    assert_allclose([*map(host, y)], np.linalg.slogdet(dense))
    bar = pullback((0.0, 1.0))[1]
    for got, k in (bar.lower, 1), (bar.diagonal, 0), (bar.upper, -1):
        if n > abs(k):
            assert_allclose(host(got), np.diag(X, k), atol=1e-10 * abs(X).max())


@pytest.mark.parametrize("name", [name for name in KINDS if "Operator" not in name])
def test_other_diagonals(name):
    fields = [x[0] for x in KINDS[name].fields]
    A, dense = KINDS[name].build(*fields), KINDS[name].dense(*fields)
    for k in [0] if "Kronecker" in name else [0, 1, -2, 4, -N, N + 1]:
        assert_allclose(diagonal(A, k), np.diagonal(dense, k), atol=1e-14)


@pytest.mark.parametrize("name", [n for n in KINDS if n.startswith("PositiveDefinite ")])
def test_a_false_declaration_is_loud(name):
    first, *rest = [x[0].real for x in KINDS[name].fields]
    A = KINDS[name].build(-first if "Tridiagonal" not in name else 20 * first, *rest)
    if "Operator" in name:
        with pytest.raises(RuntimeError, match="did not converge"):
            solve(A, np.ones(N))
    else:
        assert np.isnan(logdet(A)) and np.isnan(solve(A, np.ones(N))).all()


def laplacian(m):
    line = scipy.sparse.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(m, m))
    return scipy.sparse.kronsum(line, line).tocoo()


@pytest.mark.parametrize("kind", ["grid", "random", "arrow", "explicit zeros"])
def test_the_inverse_on_a_pattern_of_many_blocks(kind):
    rng, n = np.random.default_rng(0), 400
    A = laplacian(20)
    if kind == "random":
        A = scipy.sparse.random_array((n, n), density=0.005, rng=rng, dtype=complex)
        A = (A + scipy.sparse.eye_array(n).tocsr()[rng.permutation(n)]).tocoo()
    elif kind == "arrow":
        A = scipy.sparse.coo_array(np.eye(n) * 30 + (np.minimum(*np.indices((n, n))) == 0))
    elif kind == "explicit zeros":
        A.data[A.row != A.col] *= rng.random((A.row != A.col).sum()) < 0.3
    G = np.linalg.inv(A.toarray()).conj().T
    bar = rules.grad(lambda v: slogdet(Sparse(v, A.row, A.col, A.shape))[1])(A.data)
    assert_allclose(bar, G[A.row, A.col], atol=1e-10 * abs(G).max())


def peak_bytes(f):
    tracemalloc.start()
    try:
        return f(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_sparse_logdet_forms_no_dense_matrix():
    m, A = 80, laplacian(80)
    f = rules.value_and_grad(lambda v: logdet(PositiveDefinite(Sparse(v, A.row, A.col, A.shape))))
    (y, bar), peak = peak_bytes(lambda: f(A.data))
    line = 2.1 - 2 * np.cos(np.pi * np.arange(1, m + 1) / (m + 1))
    spectrum = np.add.outer(line, line)
    assert_allclose([y, bar[A.row == A.col].sum()], [np.log(spectrum).sum(), (1 / spectrum).sum()])
    assert peak < m**4 * 8 / 5


def test_a_million_unknowns():
    """The second difference has the determinant n + 1, and the inverse i (n + 1 - j) / (n + 1)."""
    n = 10**6
    off, i = -np.ones(n - 1), np.arange(1.0, n + 1)
    f = rules.value_and_grad(lambda d: logdet(Tridiagonal(off, d, off)))
    (y, bar), peak = peak_bytes(lambda: f(np.full(n, 2.0)))
    assert_allclose(y, np.log(n + 1), rtol=1e-6)
    assert_allclose(bar, i * (n + 1 - i) / (n + 1), rtol=1e-4)
    assert peak < 60 * 8 * n


def test_a_low_rank_update_of_a_nearly_singular_matrix(library):
    U, b = normal(N, 2), normal(N)
    for tiny in 1e-6, 1e-12, 1e-20, 0.0:
        d = np.array([tiny, *np.ones(N - 1)])
        A, dense = LowRankUpdate(Diagonal(to(library, d)), to(library, U)), np.diag(d) + U @ U.T
        assert_allclose(host(solve(A, to(library, b))), np.linalg.solve(dense, b), rtol=1e-9)


def test_eigenvalues_come_in_order():
    w, V = eigh(Kronecker(Diagonal(np.array([3.0, -1])), Diagonal(np.array([2.0, 1]))))
    assert w.tolist() == [-2, -1, 3, 6]
    assert_allclose(to_dense(V), np.eye(4)[:, [2, 3, 1, 0]])
    assert_allclose(solve(V, V @ w), w)
    assert_allclose(solve(V.mT, V.mT @ w), w)


@pytest.mark.parametrize("jit", [False, True])
def test_one_factorization_serves_a_whole_likelihood(monkeypatch, jit):
    calls, splu, A = [], scipy.sparse.linalg.splu, laplacian(4)
    monkeypatch.setattr(
        scipy.sparse.linalg, "splu", lambda *a, **k: calls.append(1) or splu(*a, **k)
    )

    def loss(v):
        F = factorize(PositiveDefinite(Sparse(v, A.row, A.col, A.shape)))
        return logdet(F) + base.sum(solve(F, solve(F, np.ones(16))))

    if jit:
        jax.jit(jax.value_and_grad(loss))(A.data)[1].block_until_ready()
    else:
        gradient("autograd", loss, A.data)
    assert len(calls) == 1
