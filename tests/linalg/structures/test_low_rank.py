"""Updates of matrices that are singular, indefinite or updates themselves."""

import sys
import tracemalloc

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import rules
from rules import base
from rules.linalg import (
    Banded,
    Diagonal,
    Hermitian,
    Kronecker,
    LowRankUpdate,
    PositiveDefinite,
    Sparse,
    Tridiagonal,
    cholesky,
    det,
    diagonal,
    factorize,
    inv,
    logdet,
    solve,
    to_dense,
)
from tests.support.libraries import host, to
from tests.support.samples.table import normal

U = np.array([[1.0, 0.3], [0.5, 1], [0.2, -0.7], [0.9, 0.1]])
ORDERS = {
    "numpy": lambda f: (f, rules.grad(f), rules.grad(rules.grad(f))),
    "torch": lambda f: (f, torch.func.grad(f), torch.func.hessian(f)),
    "jax": lambda f: map(jax.jit, (f, jax.jacfwd(f), jax.hessian(f))),
}


def to_second_order(library, f, t, dtype="float64"):
    return np.array([host(g(to(library, np.array(t), dtype))) for g in ORDERS[library](f)])


def logdet_along_a_corner(A):
    X = np.linalg.inv(A)
    return np.array([np.linalg.slogdet(A)[1], X[0, 0], -(X[0, 0] ** 2)])


@pytest.mark.parametrize(
    ("library", "tiny", "dtype"),
    [
        ("numpy", 1e-9, "float64"),
        ("numpy", 1e-5, "float32"),
        ("torch", 0.0, "float32"),
        ("jax", 0.0, "float64"),
    ],
)
def test_a_small_entry_of_the_diagonal(library, tiny, dtype):
    corner, V = to(library, np.eye(4)[0], dtype), to(library, U, dtype)

    def f(t):
        return logdet(LowRankUpdate(Diagonal(1 - corner + t * corner), V))

    want = logdet_along_a_corner(np.diag([tiny, 1, 1, 1]) + U @ U.T)
    assert_allclose(to_second_order(library, f, tiny, dtype), want, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("library", "n"), [("numpy", 4), ("numpy", 300), ("torch", 300), ("jax", 300)]
)
def test_each_member_has_its_own_small_entries(library, n):
    d, V, b = np.ones((3, n)), normal(n, 2), normal(n)
    d[0, [0, -1]], d[1, [1, 2]] = 0, [1e-12, -1e-200]

    def both(A):
        return solve(F := factorize(A), b), to_dense(inv(F))

    A = LowRankUpdate(Diagonal(to(library, d)), to(library, V))
    X = np.linalg.inv(d[..., None] * np.eye(n) + V @ V.T)
    for got, want in zip((jax.jit(both) if library == "jax" else both)(A), (X @ b, X)):
        assert_allclose(host(got), want, atol=1e-10 * abs(want).max())


def test_a_zero_entry_costs_linear_memory():
    n = 100_000
    d, u = np.r_[0.0, np.ones(n - 1)], np.ones((n, 1))
    tracemalloc.start()
    y, bar = rules.value_and_grad(lambda d: logdet(LowRankUpdate(Diagonal(d), u)))(d)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # det A = d₀ (1 + Σ 1 / d) Π d + Π d, over the other entries.
    assert_allclose([y, bar[0], bar[1]], [0, n, 1], atol=1e-9)
    assert peak < 100 * 8 * n


def two_paths(t, n=12):
    """The Laplacian of two paths, which has two null vectors, with t added to its corner."""
    off = np.where(np.arange(n - 1) == 4, 0.0, -1.0)
    return off, base.subtract(base.multiply(t, np.eye(n)[0]), np.r_[0, off] + np.r_[off, 0])


def as_sparse(off, d):
    i = np.arange(12, dtype=np.int8)
    return Sparse(
        base.concat([d, off, off]), np.r_[i, i[1:], i[:-1]], np.r_[i, i[:-1], i[1:]], (12, 12)
    )


LAPLACIANS = {
    "Tridiagonal": lambda off, d: Tridiagonal(off, d, off),
    "Banded": lambda off, d: Banded(base.stack([np.r_[0, off], d, np.r_[off, 0]]), 1, 1),
    "Sparse": as_sparse,
    "array": lambda off, d: to_dense(Tridiagonal(off, d, off)),
    "factorized": lambda off, d: factorize(to_dense(Tridiagonal(off, d, off))),
}
MEANS = np.stack([np.arange(12) < 5, np.arange(12) >= 5], 1) * 0.5


@pytest.mark.parametrize("declare", [lambda A: A, PositiveDefinite], ids=["general", "definite"])
@pytest.mark.parametrize("t", [0.0, 1e-9])
@pytest.mark.parametrize("name", LAPLACIANS)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_laplacian_with_its_null_space_filled(library, name, t, declare):
    def build(t):
        return declare(LowRankUpdate(LAPLACIANS[name](*two_paths(t)), MEANS))

    dense, b = LAPLACIANS["array"](*two_paths(t)) + MEANS @ MEANS.T, normal(12)
    got = to_second_order(library, lambda t: logdet(build(t)), t)
    assert_allclose(got, logdet_along_a_corner(dense), 1e-9)
    x = solve(build(to(library, np.array(t))), b)
    assert_allclose(host(x), np.linalg.solve(dense, b), atol=1e-11)


def test_each_order_is_right_or_nan_where_woodbury_cancels(library):
    def f(t):
        corner = to(library, np.eye(4)[0])
        return logdet(LowRankUpdate(Kronecker(Diagonal(1 - corner + t * corner), np.eye(1)), U))

    ts, results = [1e-2, 1e-4, 1e-7, 1e-12], [*ORDERS[library](f)]
    for t, count in zip(ts, [3, 2, 1, 0]):
        got = np.array([host(g(to(library, np.array(t)))) for g in results])
        want = logdet_along_a_corner(np.diag([t, 1, 1, 1]) + U @ U.T)
        assert_allclose(got[:count], want[:count], 1e-6)
        assert np.isnan(got[count:]).all()


BASES = {
    "Diagonal": Diagonal,
    "array": lambda d: to_dense(Diagonal(d)),
    "factorized": lambda d: factorize(to_dense(Diagonal(d))),
    "Tridiagonal": lambda d: Tridiagonal(0 * d[1:], d, 0 * d[1:]),
    "Sparse": lambda d: Sparse(d, np.arange(4), np.arange(4), (4, 4)),
    "Kronecker": lambda d: Kronecker(Diagonal(d), Diagonal(d[-1:])),
    "nested": lambda d: LowRankUpdate(Diagonal(d), 0 * d[:, None]),
}


@pytest.mark.parametrize("name", BASES)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_downdate_is_definite_only_if_it_is(library, name):
    """In the second member two eigenvalues are negative, so its determinant is positive."""
    V = to(library, np.array([0.5, 2])[:, None, None] * np.eye(4)[:, :2])
    A = PositiveDefinite(LowRankUpdate(BASES[name](to(library, np.ones(4))), V, -V))
    b = to(library, np.ones(4))
    results = [logdet(A), det(A), solve(A, b), solve(LowRankUpdate(A, 0 * V), b)]
    x = [4 / 3, 4 / 3, 1, 1]
    wanted = [np.log(9 / 16), 9 / 16, x, x]
    if name not in ("Tridiagonal", "Sparse"):
        results, wanted = [*results, diagonal(to_dense(inv(A)))], [*wanted, x]
    for got, want in zip(map(host, results), wanted):
        assert_allclose(got[0], want)
        assert np.isnan(got[1]).all()


def test_an_update_may_make_a_diagonal_definite(library):
    d, V = np.array([[-0.1, 0, 1, 1], [-3, -3, 1, 1], [-0.1, -0.1, -0.1, 1]]), U
    got = host(logdet(PositiveDefinite(LowRankUpdate(Diagonal(to(library, d)), to(library, V)))))
    assert_allclose(got, [np.linalg.slogdet(np.diag(d[0]) + V @ V.T)[1], np.nan, np.nan])


def test_a_kronecker_product_is_definite_if_its_factors_have_one_sign(library):
    signs = np.array([[1.0, 1], [-1, -1], [1, 1], [1, -1]]), np.array([1.0, -1, -1, 1])
    M = np.array([[2.0, 1], [1, 2]])
    L, R = to(library, signs[0]), to(library, signs[1][:, None, None] * M)
    A, want = PositiveDefinite(Kronecker(Diagonal(L), Hermitian(R))), np.kron(np.eye(2), M)
    assert_allclose(host(det(A)), [9, 9, np.nan, np.nan])
    assert_allclose(host(to_dense(cholesky(A)))[1], np.linalg.cholesky(want))


NESTS = {
    "updates": LowRankUpdate,
    "two factors": lambda A, u: LowRankUpdate(A, u, u),
    "declared": lambda A, u: PositiveDefinite(LowRankUpdate(A, u, u)),
    "factorized": lambda A, u: factorize(PositiveDefinite(LowRankUpdate(A, u))),
    "inverses": lambda A, u: inv(inv(LowRankUpdate(A, u))),
    "declarations": lambda A, u: Hermitian(A),
    "Kronecker": lambda A, u: Kronecker(np.eye(1), A),
}


@pytest.mark.parametrize("name", NESTS)
def test_nesting_costs_no_more_than_its_cube(name):
    d, b = np.linspace(1, 2, 20), normal(20)

    def calls(depth):
        columns, count = normal(depth, 20, 1) / 4, 0

        def loss(d):
            A = Diagonal(d)
            for u in columns:
                A = NESTS[name](A, u)
            return base.sum(solve(A, b)) + logdet(A) + base.sum(A @ b)

        def counted(*_):
            nonlocal count
            count += 1

        sys.setprofile(counted)
        try:
            bar = rules.grad(loss)(d)
        finally:
            sys.setprofile(None)
        has_updates = name not in ("declarations", "Kronecker")
        X = np.linalg.inv(np.diag(d) + has_updates * (columns @ columns.mT).sum(0))
        assert_allclose(bar, -X.sum(0) * (X @ b) + X.diagonal() + b)
        return count

    calls(1)
    assert calls(10) < 8 * calls(5)


@pytest.mark.parametrize(
    ("library", "phase"), [("numpy", 1), ("numpy", 1 + 1j), ("torch", 1 + 1j), ("jax", 1)]
)
def test_a_shared_factor_has_the_derivatives_of_the_dense_sum(library, phase):
    d, V, b = np.array([[1.0, 0, 2, 3], [2, 1, 4, 1]]), phase * U[::-1].copy(), normal(4)

    def along(library, prepare):
        def f(t):
            D = Diagonal(to(library, d) + t * t - 0.25)
            A = prepare(LowRankUpdate(D, to(library, U) + t * to(library, V)))
            x = solve(A, to(library, b)) + 2 * solve(A.mT, to(library, phase * b[::-1]))
            return base.real(base.sum(x * x) + base.sum(logdet(A)))

        return to_second_order(library, f, 0.5)

    assert_allclose(along(library, factorize), along("numpy", to_dense), 1e-11)
