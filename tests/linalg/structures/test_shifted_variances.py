"""`inverse_diagonal` of a shifted Kronecker product, against the dense inverse."""

import functools

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import rules
from rules import base
from rules.linalg import (
    Diagonal,
    Hermitian,
    Kronecker,
    PositiveDefinite,
    Shifted,
    factorize,
    inverse_diagonal,
    logdet,
    solve,
)
from rules.linalg.structures import shifted_variances
from tests.linalg.structures.test_shifted import FACTORS, kernel
from tests.support import matrices
from tests.support.libraries import host, to
from tests.support.samples.table import normal
from tests.support.structures import herm

FIRST = {
    "numpy": rules.grad,
    "torch": torch.func.jacrev,
    "torch forward": torch.func.jacfwd,
    "jax": lambda f: jax.jit(jax.grad(f)),
    "jax forward": lambda f: jax.jit(jax.jacfwd(f)),
}


@pytest.mark.sweep(one_in=2, on_jax=10)
@pytest.mark.parametrize("route", FIRST)
@pytest.mark.parametrize("declare", [PositiveDefinite, None], ids=["declared", "plain"])
@pytest.mark.parametrize("name", FACTORS)
def test_a_derivative_at_ties(name, declare, route, monkeypatch):
    monkeypatch.setattr(shifted_variances, "BLOCK", 1000)
    library, factors = route.split()[0], FACTORS[name]
    moves = [normal(*K.shape, seed=i) for i, K in enumerate(factors)]
    w = normal(int(np.prod([len(K) for K in factors])))

    def f(t):
        parts = [to(library, K) + t * to(library, E) for K, E in zip(factors, moves)]
        K = functools.reduce(Kronecker, map(declare, parts) if declare else parts)
        return base.sum(to(library, w) * inverse_diagonal(Shifted(K, 0.1 + t)))

    def term(k=None):
        chosen = [moves[i] if i == k else K for i, K in enumerate(factors)]
        return functools.reduce(np.kron, map(herm, chosen) if declare else chosen)

    X = np.linalg.inv(term() + 0.1 * np.eye(len(w)))
    change = sum(map(term, range(len(factors)))) + np.eye(len(w))
    assert_allclose(host(f(to(library, 0.0))), w @ X.diagonal(), rtol=1e-9)
    assert_allclose(host(FIRST[route](f)(to(library, 0.0))), -w @ (X @ change @ X).diagonal(), 1e-9)


@pytest.mark.parametrize("transform", [torch.func.jacrev, torch.func.jacfwd])
@pytest.mark.parametrize("shift", [np.array([3.0, 4]), np.array([[3 + 1j], [4j]])])
def test_complex_batches_with_a_diagonal_factor(shift, transform):
    given = [normal(2, 3, 3, complex=True), normal(2, complex=True), normal(2, 2), shift]
    starts = [torch.tensor(x) for x in given]
    moves = [torch.tensor(normal(*x.shape, complex=np.iscomplexobj(x), seed=1)) for x in given]

    def ours(A, d, B, s):
        K = Kronecker(Kronecker(Hermitian(A), Diagonal(d)), Hermitian(B))
        return inverse_diagonal(factorize(Shifted(K, s)).mT)

    def dense(A, d, B, s):
        K = torch.stack([torch.kron(M + M.mH, torch.kron(d.diag(), B + B.T)) / 4 for M in A])
        return torch.linalg.inv(K + s[..., None, None] * torch.eye(12)).diagonal(0, -2, -1)

    def along(f, t):
        return torch.view_as_real(f(*[x + t[i] * moves[i] for i, x in enumerate(starts)]))

    t = torch.zeros(4, dtype=torch.float64)
    assert_allclose(along(ours, t), along(dense, t), atol=1e-12)
    assert_allclose(*[transform(lambda t, f=f: along(f, t))(t) for f in (ours, dense)], atol=1e-10)


def test_a_second_derivative_is_nan_even_where_the_first_is_zero():
    def f(t):
        K = Kronecker(Hermitian(np.diag([1.0, 2]) + t * np.eye(2)[::-1]), np.eye(2))
        return base.sum(inverse_diagonal(Shifted(K, 1.0)))

    assert rules.grad(f)(0.0) == 0 and np.isnan(rules.grad(rules.grad(f))(0.0))


def test_what_is_singular_or_not_definite_is_nan():
    K = Kronecker(Hermitian(np.eye(2)), Diagonal(np.array([1.0, 2])))
    A = Shifted(K, np.array([-1.0, -1.5, 1]))
    assert np.isnan(inverse_diagonal(A)).sum(axis=1).tolist() == [4, 0, 0]
    assert np.isnan(inverse_diagonal(PositiveDefinite(A))).sum(axis=1).tolist() == [4, 4, 0]


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
@pytest.mark.parametrize("symmetry", ["definite", "indefinite"])
@pytest.mark.parametrize("family", matrices.FAMILIES)
def test_generated_factors_are_right_or_nan(family, symmetry, dtype):
    factors = [matrices.matrix(family, n, 0, dtype, symmetry) for n in (9, 30)]
    y = inverse_diagonal(Shifted(Kronecker(*factors), 0))
    # The whole inverse sets the scale, since an indefinite matrix's may have a diagonal of zeros.
    X = np.kron(*[np.linalg.inv(M.astype(complex)) for M in factors])
    assert y.dtype == dtype
    if not (family in ("graded", "mixture") and np.isnan(y).all()):
        assert abs(y - X.diagonal()).max() <= 8 * np.finfo(dtype).eps ** 0.5 * abs(X).max()


@pytest.mark.parametrize("outer", [factorize, PositiveDefinite, lambda A: A])
def test_both_factors_are_one_object(outer):
    y, K = torch.tensor(normal(16)), torch.tensor(kernel(4, 0.5) + normal(4, 4) / 100)

    def ours(K):
        A = outer(Shifted(Kronecker(*[Hermitian(K)] * 2), 0.5))
        return y @ solve(A, y) + logdet(A) + y @ inverse_diagonal(A)

    def dense(K):
        A = torch.kron(K + K.T, K + K.T) / 4 + 0.5 * torch.eye(16)
        return y @ A.inverse() @ y + A.logdet() + y @ A.inverse().diagonal()

    for a, b in zip(*[torch.func.grad_and_value(f)(K) for f in (ours, dense)]):
        assert_allclose(a, b, rtol=1e-9)
