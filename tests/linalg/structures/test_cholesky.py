"""Banded and sparse `cholesky`, against the dense factor and the textbook's derivatives."""

import graphlib
import pickle

import jax
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose

import rules
from rules import base
from rules.linalg import (
    Banded,
    PositiveDefinite,
    Sparse,
    Tridiagonal,
    cholesky,
    diagonal,
    factorize,
    logdet,
    solve,
    to_dense,
)
from tests.support import matrices
from tests.support.libraries import LIBRARIES, host, to
from tests.support.patterns import TYPES, derivatives, field, stored, tridiagonal_like
from tests.support.structures import herm


def order_of(name, A):
    """An order in which L is triangular, read from the factor of generic values on A's pattern."""
    if name != "Sparse":
        return np.arange(len(A))
    rows, columns, build = stored(name, A)
    L = to_dense(cholesky(build(np.where(rows == columns, len(A), -1.0))))
    earlier = {i: set(np.flatnonzero(row)) - {i} for i, row in enumerate(L)}
    return np.array([*graphlib.TopologicalSorter(earlier).static_order()])


def dense_factor(A, E, order):
    """L, and its first two derivatives along E."""
    inward, outward = np.ix_(order, order), np.ix_(*[np.argsort(order)] * 2)
    L = np.linalg.cholesky(herm(A.astype(np.result_type(A, float)))[inward])

    def along(E):
        M = np.linalg.solve(L, np.linalg.solve(L, E).conj().T)
        return L @ (np.tril(M) - np.diag(M.diagonal()) / 2)

    L_dot = along(herm(E)[inward])
    return L[outward], L_dot[outward], along(-2 * L_dot @ L_dot.conj().T)[outward]


def uses(L, Z):
    return solve(L.mT, Z) + 2 * solve(L, Z) + L @ Z - L.mT @ Z / 2 + logdet(L)[..., None, None]


def dense_uses(L, L_dot, L_ddot, Z):
    """`uses`, and its first two derivatives."""
    X = np.linalg.inv(L)
    P, Q = X @ L_dot, X @ L_ddot
    logs = np.log(L.diagonal()).sum(), np.trace(P), np.trace(Q - P @ P)
    terms = zip((X, -P @ X, (2 * P @ P - Q) @ X), (L, L_dot, L_ddot), logs)
    return [(X.T + 2 * X + L - L.T / 2) @ Z + log for X, L, log in terms]


def problem(name, dtype):
    """A matrix of several fronts, and a direction that is not Hermitian."""
    A = field(*{"Tridiagonal": (1, 9), "Banded": (40, 2), "Sparse": (25, 6)}[name], dtype)
    rng = np.random.default_rng(0)
    E, Z, W = (matrices.normal(rng, (len(A), k), dtype) for k in (len(A), 2, 2))
    E *= A != 0
    return A, E, Z, W, dense_uses(*dense_factor(A, E, order_of(name, A)), Z)


@pytest.mark.sweep(one_in=3, on_jax=8)
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    ("route", "dtype"), [("numpy", "float64"), *[(route, "complex128") for route in derivatives]]
)
def test_derivatives(route, name, dtype):
    (A, E, Z, W, expected), library = problem(name, dtype), route.split()[0]
    rows, columns, build = stored(name, A)
    v, e, Z, w = (to(library, x) for x in (A[rows, columns], E[rows, columns], Z, W.conj()))

    def f(t):
        return base.sum(base.real(w * uses(cholesky(PositiveDefinite(build(v + t * e))), Z)))

    got = derivatives[route](f, to(library, 0.0))
    assert_allclose([*map(host, got)], [np.vdot(W, y).real for y in expected], 1e-9)


@pytest.mark.parametrize("name", TYPES)
def test_third_order_in_the_matrix_and_the_columns(name):
    A, E, Z, W, _ = problem(name, "complex128")
    (rows, columns, build), order, h = stored(name, A), order_of(name, A), 1e-4

    def f(t):
        L = cholesky(build(A[rows, columns] + t * E[rows, columns]))
        return base.sum(base.real(W.conj() * uses(L, Z + t * W)))

    def second(t):
        L = dense_factor(A + t * E, E, order)
        mixed = dense_uses(*L, W)[1] - dense_uses(*L, 0 * W)[1]
        return np.vdot(W, dense_uses(*L, Z + t * W)[2] + 2 * mixed).real

    got = rules.grad(rules.grad(rules.grad(f)))(0.0)
    assert_allclose(got, (second(h) - second(-h)) / (2 * h), 1e-5)


@pytest.mark.sweep(one_in=2, on_jax=3)
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_member_that_is_not_definite_spares_the_batch(library, name):
    A, E, Z, W, expected = problem(name, "float64")
    rows, columns, build = stored(name, A)
    stack = np.stack([A, A - 2 * np.eye(len(A))])[:, rows, columns]
    v, e, Z, w = (to(library, x, "float32") for x in (stack, E[rows, columns], Z, W))
    F = jax if library == "jax" else torch.func

    def f(v):
        return uses(cholesky(PositiveDefinite(build(v))), Z)

    def each(v):
        return *F.jvp(f, (v,), (e,)), F.grad(lambda v: (w * f(v)).sum())(v) @ e

    def both(v):
        return f(v), *F.vmap(each)(v)

    results = (jax.jit(both) if library == "jax" else both)(v)
    for got, y in zip(results, [expected[0], *expected[:2], np.vdot(W, expected[1])]):
        assert host(got).dtype == np.float32 and np.isnan(host(got)[1]).all()
        assert_allclose(host(got)[0], y, 0, 1e-4 * abs(y).max())


@pytest.mark.sweep(one_in=12)
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    "case",
    matrices.cases((1, 2, 70), (0,), ("float32", "float64", "complex128"), ("definite",)),
    ids=str,
)
def test_generated_matrices(case, name):
    """Each row of L is right on its own scale. None of these may give NaN."""
    A = matrices.matrix(*case)
    A = tridiagonal_like(A, "definite") if name == "Tridiagonal" else A
    (rows, columns, build), rng = stored(name, A), np.random.default_rng(0)
    s, n = np.sqrt(A.diagonal().real)[:, None], len(A)
    E, W = matrices.normal(rng, (2, n, n), A.dtype).astype(A.dtype)
    E, W, z = E * (A != 0) * s * s.T, W / s, W[0]
    L, L_dot, _ = dense_factor(A, E, order_of(name, A))
    tolerance = 20 * np.finfo(A.dtype).eps * np.linalg.cond(A / s / s.T)

    got, x = cholesky(PositiveDefinite(build(A[rows, columns]))), np.linalg.solve(L.T, z)
    assert to_dense(got).dtype == solve(got.mT, z).dtype == A.dtype
    assert abs((to_dense(got) - L) / s).max() <= tolerance
    assert abs((solve(got.mT, z) - x) * s.T).max() <= tolerance * abs(x * s.T).max()

    def f(v):
        return base.sum(base.real(W.conj() * to_dense(cholesky(build(v)))))

    slope = np.vdot(rules.grad(f)(A[rows, columns]), E[rows, columns]).real
    assert abs(slope - np.vdot(W, L_dot).real) <= tolerance * abs(W * L_dot).sum()


@pytest.mark.parametrize("name", TYPES)
def test_upper_transposed_and_factorized(name):
    A = problem(name, "complex128")[0]
    (rows, columns, build), z = stored(name, A), np.cos(np.arange(len(A)))
    P = PositiveDefinite(build(A[rows, columns]))
    L = to_dense(cholesky(P))
    assert_allclose(L @ L.conj().T, A, atol=1e-14)
    for got, expected in [
        (cholesky(P, upper=True), L.conj().T),
        (cholesky(factorize(P)), L),
        (cholesky(factorize(P).mT), L.conj()),
        (cholesky(factorize(P.matrix).mT, upper=True), L.T),
        (pickle.loads(pickle.dumps(cholesky(P).mT)), L.T),
    ]:
        assert_allclose(to_dense(got), expected, atol=1e-14)
        assert_allclose(expected @ solve(got, z), z, atol=1e-13)
        assert_allclose(diagonal(got), L.diagonal())


def test_entries_that_are_zero_have_slopes_and_leave_the_order_alone():
    A, E, *_ = problem("Sparse", "float64")
    (rows, columns, build), eye = stored("Sparse", A), np.eye(len(A))
    _, L_dot, _ = dense_factor(eye, E, order_of("Sparse", A))

    def f(t):
        return (E * to_dense(cholesky(build((eye + t * E)[rows, columns])))).sum()

    assert_allclose(rules.grad(f)(0.0), np.vdot(E, L_dot))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_librarys_own_matrix(library):
    from jax.experimental.sparse import BCOO

    A = field(3, 4, "float64")
    make = {"numpy": sp.csr_array, "torch": torch.Tensor.to_sparse, "jax": BCOO.fromdense}
    M = make[library](to(library, A))
    for L in cholesky(M), cholesky(PositiveDefinite(M)):
        assert_allclose(host(to_dense(L) @ to_dense(L).mT), A, atol=1e-14)


def test_integers_and_empty_matrices():
    i, none = np.array([4, 9]), np.zeros(0)
    for A in Banded(i[None], 0, 0), Tridiagonal(i[:1] * 0, i, i[:1] * 0), sp.diags(i, dtype=int):
        assert_allclose(cholesky(A) @ np.ones(2), [2, 3])
        assert_allclose(solve(cholesky(PositiveDefinite(A)).mT, i), [2, 3])
    for A in Banded(np.ones((3, 0)), 1, 1), Tridiagonal(*[none] * 3), Sparse(none, [], [], (0, 0)):
        L = cholesky(PositiveDefinite(A))
        assert solve(L.mT, none).shape == (0,) and logdet(L) == 0
    with pytest.raises(ValueError, match=r"cholesky.*\(2, 3\)"):
        cholesky(sp.eye_array(2, 3))
