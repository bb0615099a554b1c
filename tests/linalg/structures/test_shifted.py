"""`Shifted` around every structure, and Kronecker products at the spectra that kernels have."""

import functools
import pickle

import jax
import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose

import rules
from rules import base, linalg
from rules.linalg import (
    Diagonal,
    Hermitian,
    Kronecker,
    LowRankUpdate,
    Operator,
    PositiveDefinite,
    Shifted,
    factorize,
    logdet,
    solve,
    to_dense,
)
from tests.support import matrices
from tests.support.libraries import LIBRARIES, host, to
from tests.support.samples.table import normal
from tests.support.structures import KINDS, N, herm

WRAPPERS = {
    "alone": (lambda A: A, lambda A: A),
    "transposed factors": (lambda A: factorize(A).mT, np.transpose),
    "Hermitian": (Hermitian, herm),
    "PositiveDefinite": (PositiveDefinite, herm),
    "twice": (lambda A: Shifted(A, 1), lambda A: A + np.eye(N)),
    "updated": (lambda A: LowRankUpdate(A, np.ones((N, 1))), lambda A: A + 1),
}
UNDECLARED = ("Kronecker", "Kronecker of structures")


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", KINDS)
def test_every_structure_takes_a_shift(name, wrapper):
    kind, (outer, dense), b = KINDS[name], WRAPPERS[wrapper], normal(N, complex=True)
    fields = [x[0] for x in kind.fields]
    if name in UNDECLARED and wrapper in ("Hermitian", "PositiveDefinite"):
        with pytest.raises(rules.NoRuleError, match="Declare the factors"):
            solve(outer(Shifted(kind.build(*fields), 9.0)), b)
        return

    def ours(s):
        return outer(Shifted(kind.build(*fields), s))

    shifts = np.array([9.0, 12])
    M = np.stack([dense(kind.dense(*fields) + s * np.eye(N)) for s in shifts])
    X = np.linalg.inv(M)
    assert_allclose(to_dense(ours(shifts)), M, atol=1e-12)
    assert_allclose(solve(ours(shifts), b), X @ b, atol=1e-10)
    slope = rules.grad(lambda s: base.real(base.sum(solve(ours(s), b))))(9.0)
    assert_allclose(slope, -(X[0] @ X[0] @ b).sum().real, atol=1e-10)
    if "Operator" in name or name in UNDECLARED:
        with pytest.raises((rules.NoRuleError, ValueError), match="to_dense"):
            logdet(ours(9.0))
        return
    assert_allclose(linalg.det(ours(shifts)), np.linalg.det(M))
    assert_allclose(linalg.trace(ours(shifts)), np.trace(M, axis1=1, axis2=2))
    assert_allclose(linalg.diagonal(ours(shifts), 0), np.diagonal(M, 0, 1, 2))
    slope = rules.grad(lambda s: linalg.slogdet(ours(s)).logabsdet)(9.0)
    assert_allclose(slope, np.trace(X[0]).real)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("shift", [2, 0.5, 1 + 2j])
def test_a_python_number_keeps_single_precision(library, shift):
    K, b = kernel(3, 0.5), np.arange(9.0)
    A = Shifted(Kronecker(*[Hermitian(to(library, K, "float32"))] * 2), shift)

    def results(A, b):
        return solve(A, b), logdet(A), A @ b, to_dense(A), linalg.diagonal(A, 0)

    got = (jax.jit(results) if library == "jax" else results)(A, to(library, b, "float32"))
    M = np.kron(K, K) + shift * np.eye(9)
    size = np.log(np.linalg.eigvals(M)).sum()
    size = size.real + 1j * np.angle(np.exp(1j * size.imag))
    for x, wanted in zip(got, (np.linalg.solve(M, b), size, M @ b, M, np.diag(M))):
        assert host(x).dtype == (np.complex64 if isinstance(shift, complex) else np.float32)
        assert_allclose(host(x), wanted, rtol=1e-4, atol=1e-5)


def kernel(n, length):
    t = np.linspace(0, 1, n)
    return np.exp(-((t[:, None] - t) ** 2) / (2 * length**2))


FACTORS = {
    "values at rounding level": [kernel(14, 1), kernel(12, 2)],
    "identity": [np.eye(4), kernel(5, 0.5)],
    "two identities": [np.eye(3), np.eye(3)],
    "zero": [np.zeros((3, 3)), kernel(4, 1)],
    "nested": [np.ones((3, 3)), np.eye(2), kernel(4, 1)],
}
SECOND = {
    "numpy": lambda f, t: (rules.grad(f)(t), rules.grad(rules.grad(f))(t)),
    "torch": lambda f, t: (torch.func.jacfwd(f)(t), torch.func.jacrev(torch.func.jacrev(f))(t)),
    "torch forward": lambda f, t: (torch.func.grad(f)(t), torch.func.hessian(f)(t)),
    "jax": lambda f, t: jax.jit(lambda t: (jax.grad(f)(t), jax.jacfwd(jax.jacfwd(f))(t)))(t),
}


@pytest.mark.sweep(one_in=2, on_jax=10)
@pytest.mark.parametrize("route", SECOND)
@pytest.mark.parametrize("declare", [PositiveDefinite, None], ids=["declared", "plain"])
@pytest.mark.parametrize("name", FACTORS)
def test_two_derivatives_at_ties(name, declare, route):
    """The directions are not symmetric, and mix the tied vectors."""
    library, factors = route.split()[0], FACTORS[name]
    moves = [normal(*K.shape, seed=i) / 10 for i, K in enumerate(factors)]
    y = normal(int(np.prod([len(K) for K in factors])))

    def f(t):
        parts = [to(library, K) + t * to(library, E) for K, E in zip(factors, moves)]
        K = functools.reduce(Kronecker, map(declare, parts) if declare else parts)
        A = factorize(Shifted(K, 0.1 + t))
        return to(library, y) @ solve(A, to(library, y)) + logdet(A)

    def term(*places):
        chosen = [moves[i] if i in places else K for i, K in enumerate(factors)]
        return functools.reduce(np.kron, map(herm, chosen) if declare else chosen)

    count, eye = range(len(factors)), np.eye(len(y))
    X = np.linalg.inv(term() + 0.1 * eye)
    P = X @ (sum(map(term, count)) + eye)
    Q = X @ sum(term(i, j) for i in count for j in count if i != j)
    first, second = SECOND[route](f, to(library, 0.0))
    assert_allclose(host(first), np.trace(P) - y @ P @ X @ y, rtol=1e-9)
    assert_allclose(host(second), np.trace(Q - P @ P) + y @ (2 * P @ P - Q) @ X @ y, rtol=1e-9)


def test_a_third_derivative_of_the_determinant_is_nan():
    def f(t):
        return logdet(Shifted(Kronecker(Hermitian(t * kernel(3, 1)), Hermitian(kernel(2, 1))), 1.0))

    assert np.isnan(rules.grad(rules.grad(rules.grad(f)))(1.0))


def test_a_diagonal_factor_stays_a_vector():
    d, K = np.linspace(0, 1, 200_000), kernel(2, 1)
    w = np.linalg.eigvalsh(K)

    def f(d):
        return logdet(Shifted(Kronecker(PositiveDefinite(Diagonal(d)), Hermitian(K)), 1.0))

    assert_allclose(rules.grad(f)(d), (w / (d[:, None] * w + 1)).sum(axis=1))


def test_definiteness_is_that_of_the_sum():
    K = Kronecker(PositiveDefinite(np.diag([-1.0, 2])), PositiveDefinite(kernel(3, 1)))
    A, b = PositiveDefinite(Shifted(K, np.array([1.0, 5]))), np.ones(6)
    assert np.isnan(logdet(A)).tolist() == [True, False]
    assert np.isnan(solve(A, b)).all(axis=1).tolist() == [True, False]


def test_a_singular_sum():
    A = Shifted(Kronecker(Hermitian(np.eye(2)), Diagonal(np.array([1.0, 2]))), -1.0)
    assert linalg.slogdet(A) == (0, -np.inf) and linalg.det(A) == 0
    assert np.isnan(solve(A, np.ones(4))).all()


def test_an_empty_sum():
    A = Shifted(Kronecker(Hermitian(np.eye(2)), Hermitian(np.eye(0))), 1.0)
    assert logdet(A) == 0 and solve(A, np.ones(0)).shape == (0,)


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
@pytest.mark.parametrize("symmetry", ["definite", "indefinite"])
@pytest.mark.parametrize("family", matrices.FAMILIES)
def test_generated_factors_are_right_or_nan(family, symmetry, dtype):
    """With no shift the factors' own solves and determinants give the truth."""
    L, R = (matrices.matrix(family, n, 0, dtype, symmetry) for n in (9, 30))
    A, wide = Shifted(Kronecker(L, R), 0), np.result_type(dtype, float)
    L, R, eps = L.astype(wide), R.astype(wide), np.finfo(dtype).eps
    B = normal(9, 30).astype(dtype)
    X, size = np.linalg.solve(R, np.linalg.solve(L, B).T).T, linalg.slogdet(A).logabsdet
    x = solve(A, B.ravel())
    may_fail = family in ("graded", "mixture")
    if not (may_fail and np.isnan(size)):
        wanted = 30 * np.linalg.slogdet(L)[1] + 9 * np.linalg.slogdet(R)[1]
        assert_allclose(size, wanted, atol=270 * eps**0.5, rtol=0)
    if not (may_fail and np.isnan(x).all()):
        assert np.abs(x - X.ravel()).max() <= 8 * eps**0.5 * np.abs(X).max()


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_libraries_sparse_matrices(library):
    from jax.experimental.sparse import BCOO

    M = np.array([[0.0, 1, 0], [2, 0, 0], [0, 0, 0]])
    A = {
        "numpy": lambda: scipy.sparse.csr_array(M),
        "torch": lambda: torch.tensor(M).to_sparse(),
        "jax": lambda: BCOO.fromdense(to("jax", M), nse=4),
    }[library]()
    b, S = np.arange(3.0), M + 3 * np.eye(3)
    assert_allclose(host(solve(Shifted(A, 3.0), to(library, b))), np.linalg.solve(S, b))
    assert_allclose(host(factorize(Shifted(A, 3.0)) @ to(library, b)), S @ b)
    assert_allclose(host(logdet(Shifted(A, 3.0))), np.log(21))


@pytest.mark.parametrize("shift", [0.5, -2.5])
@pytest.mark.parametrize("preconditioner", [None, "matrix", "function"])
def test_a_definite_operator_takes_either_sign(shift, preconditioner):
    d = np.arange(1.0, 6)
    P = {None: None, "matrix": Diagonal(d), "function": lambda d, r: r / d}[preconditioner]

    def f(d):
        A = Operator(lambda d, x: d * x, d, (5, 5), preconditioner=P)
        return base.sum(solve(Shifted(PositiveDefinite(A), shift), np.ones(5)))

    assert_allclose(rules.grad(f)(d), -1 / (d + shift) ** 2)


def test_algebra_keeps_the_exact_methods():
    L, R, d = kernel(3, 1), kernel(4, 0.3), np.arange(1.0, 13)
    A, M = Shifted(Kronecker(Hermitian(L), Hermitian(R)), 2.0), np.kron(L, R) + 2 * np.eye(12)
    S, D = Shifted(scipy.sparse.eye_array(12, k=1), 3), Diagonal(d)
    T = np.eye(12, k=1) + 3 * np.eye(12)
    exact = [
        (3 * A.T / 2, 1.5 * M),
        (np.array([1.0, 2])[:, None, None] * factorize(A), np.stack([M, 2 * M])),
        (S + D, T + np.diag(d)),
        (S @ S, T @ T),
        (Shifted(M, 1) - S, M + np.eye(12) - T),
        (Shifted(Hermitian(M) + D, 1), M + np.diag(d + 1)),
        (Shifted(Hermitian(M) @ D, 1), M * d + np.eye(12)),
    ]
    for ours, wanted in exact:
        assert_allclose(linalg.det(ours), np.linalg.det(wanted))
    for ours, wanted in [*exact, (A + D, M + np.diag(d)), (A + A, 2 * M), (S - A, T - M)]:
        assert_allclose(to_dense(ours), wanted, atol=1e-13)
        assert_allclose(solve(ours, d), np.linalg.solve(wanted, d), rtol=1e-8)


def test_eigenvalues_and_pickling():
    L, R = kernel(3, 1), kernel(4, 0.3)
    A = Shifted(Kronecker(Hermitian(L), Hermitian(R)), 2.0)
    w = np.linalg.eigvalsh(np.kron(L, R)) + 2
    assert_allclose(linalg.eigsh(A, 2).eigenvalues, w[-2:])
    assert_allclose(linalg.eigvalsh(A), w)
    assert_allclose(linalg.eigh(PositiveDefinite(A)).eigenvalues, w)
    stored = pickle.dumps(factorize(A))
    assert b"structures" not in stored
    assert_allclose(logdet(pickle.loads(stored)), np.log(w).sum())


def test_bad_fields():
    with pytest.raises(ValueError, match="Shifted: matrix must be square"):
        Shifted(np.ones((2, 3)), 1.0)
    with pytest.raises(TypeError, match="Shifted: shift must be a number or an array"):
        Shifted(np.eye(2), "1")
    with pytest.raises(ValueError, match="do not broadcast"):
        Shifted(np.ones((2, 3, 3)), np.ones(3))


@pytest.mark.sweep(one_in=6)
def test_an_update_of_a_singular_padded_matrix():
    """The update's method shifts some diagonal entries, and must keep track of the padding."""
    from jax.experimental.sparse import BCOO

    M, U, b = np.array([[1.0, -1, 0], [-1, 2, -1], [0, -1, 1]]), np.ones((3, 1)), np.arange(3.0)
    A = LowRankUpdate(BCOO.fromdense(to("jax", M), nse=9), to("jax", U))
    assert_allclose(host(solve(A, to("jax", b))), np.linalg.solve(M + 1, b), atol=1e-12)
    assert_allclose(host(logdet(A)), np.log(9))


@pytest.mark.parametrize("shift", [np.float64(2), np.float32(2), np.int64(2)], ids=repr)
def test_a_numpy_scalar_shifts_a_tensor(shift):
    A = torch.eye(2, requires_grad=True)
    for M in A, Diagonal(A.diagonal()), Kronecker(A, A):
        S, ones = Shifted(M, shift), torch.ones(M.shape[-1])
        for found in S @ ones, 9 * linalg.solve(S, ones), linalg.to_dense(S).sum(0):
            torch.testing.assert_close(found, 3 * ones)
    found = Shifted(Diagonal(np.ones(2)), shift) @ A[0]
    assert found.tolist() == [3, 0]
