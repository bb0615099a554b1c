"""Sparse least squares, against mpmath and the dense rule."""

import jax
import mpmath
import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import torch

import rules
from rules.authoring import composite
from rules.linalg import Operator, Sparse, Tridiagonal, lstsq, to_dense
from rules.testing import check_rule
from tests.support.libraries import host, to
from tests.support.matrices import cases, matrix, normal, right_side

csr = scipy.sparse.csr_array
DIFFERENCES = np.diff(np.eye(8), axis=0)
TALL = np.vstack([DIFFERENCES, np.eye(8)[::3], np.arange(8.0)])


def exact(A, b):
    """By the normal equations, in 300 digits."""
    with mpmath.workdps(300):
        M, v = mpmath.matrix(A.tolist()), mpmath.matrix(b.tolist())
        is_tall = A.shape[0] >= A.shape[1]
        x = (M.H * M) ** -1 * (M.H * v) if is_tall else M.H * ((M * M.H) ** -1 * v)
        return np.array(x.tolist(), complex)[:, 0]


def error(x, wanted, units=1):
    return np.abs((host(x) - wanted) * units).max() / np.abs(wanted * units).max()


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("shape", [(9, 6), (9, 9), (6, 9)], ids=str)
@pytest.mark.parametrize("case", cases((9,), dtypes=("float32", "complex128")), ids=str)
def test_generated_matrices(case, shape):
    A = matrix(*case)[: shape[0], : shape[1]]
    b = right_side(A)
    x = lstsq(csr(A), b)
    assert x.dtype == A.dtype
    assert error(x, exact(A, b)) < (1e-3 if A.dtype == "float32" else 1e-10)


@pytest.mark.parametrize("digits", [4, 6, 7, 8, 11])
@pytest.mark.parametrize("is_wide", [False, True])
def test_the_condition_number_is_not_squared(digits, is_wide):
    U, V = (np.linalg.qr(np.random.default_rng(n).normal(size=(n, 6)))[0] for n in (12, 6))
    A = U * np.logspace(0, -digits, 6) @ V
    A = A.T if is_wide else A
    b = A @ np.ones(A.shape[1])
    assert error(lstsq(csr(A), b), exact(A, b)) < 10.0 ** (digits - 15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("weights", "units"), [(0, 50), (7, 0), (6, 9)])
def test_mixed_scales(weights, units, seed):
    rng = np.random.default_rng(seed)
    rows, columns = (10 ** rng.uniform(-k, k, n) for k, n in zip((weights, units), TALL.shape))
    A, b = rows[:, None] * TALL * columns, rows * rng.normal(size=len(TALL))
    assert error(lstsq(csr(A), b), exact(A, b), columns) < 1e-10
    c = columns * rng.normal(size=8)
    assert error(lstsq(csr(A.T), c), exact(A.T, c)) < 1e-10


def test_a_small_ill_conditioned_block_keeps_its_digits():
    M = np.vander(np.linspace(0, 1, 12), 7)
    A, x = scipy.sparse.block_diag([np.eye(2), M]), np.r_[1, 1, [1e-40] * 7]
    assert np.allclose(lstsq(A, A @ x), x, 1e-10, 0)


def test_long_columns_do_not_fill_in_the_factors(monkeypatch):
    sizes, splu = [], scipy.sparse.linalg.splu

    def measured(*args, **options):
        sizes.append((lu := splu(*args, **options)).nnz)
        return lu

    monkeypatch.setattr(scipy.sparse.linalg, "splu", measured)
    groups, b = np.arange(6000) % 20, np.cos(np.arange(6000.0))
    A = csr((np.ones(6000), (np.arange(6000), groups)))
    assert np.allclose(lstsq(A, b), np.bincount(groups, b) / 300, 1e-11, 0)
    with pytest.raises(ValueError, match="rank deficient"):
        lstsq(scipy.sparse.hstack([A, np.ones((6000, 1))]), b)
    assert max(sizes) < A.nnz


DEFICIENT = {
    "duplicate": TALL[:, [0, 1, 2, 3, 1]],
    "combination": np.c_[TALL, TALL @ np.sqrt(np.arange(8))],
    "constant": np.vstack([DIFFERENCES, np.diff(DIFFERENCES, axis=0) / 3]),
    "neumann": DIFFERENCES.T * np.sqrt(np.arange(1, 8)) @ DIFFERENCES,
    "weighted": np.logspace(-12, 12, 14)[:, None] * np.vstack([DIFFERENCES] * 2),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", DEFICIENT)
def test_a_deficient_rank_is_an_error(name, dtype):
    for A in DEFICIENT[name], DEFICIENT[name].T:
        with pytest.raises(ValueError, match=r"lstsq.*rank deficient"):
            lstsq(csr(A.astype(dtype)), np.ones(len(A)))


def test_empty_rows_and_columns_give_the_least_norm():
    A = np.insert(np.insert(TALL, 2, 0, axis=1), 4, 0, axis=0)
    for M in A, A.T, DIFFERENCES, np.zeros((3, 2)), np.zeros((0, 2)), np.zeros((2, 0)):
        b = np.cos(np.arange(len(M)))
        x = lstsq(csr(M), b)
        assert x.shape == M.shape[1:] and np.allclose(x, np.linalg.pinv(M) @ b, 1e-12, 1e-14)


def on_pattern(A):
    places = np.nonzero(A)
    return A[places], composite(lambda v, b: lstsq(Sparse(v, *places, A.shape), b))


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("A", [TALL, TALL.T], ids=["tall", "wide"])
@pytest.mark.parametrize(("library", "dtype"), [("numpy", "complex128"), ("torch", "float64")])
def test_rules_to_second_order(library, A, dtype):
    (v, f), rng = on_pattern(A), np.random.default_rng(0)
    v, B = v + 0.1 * normal(rng, (2, len(v)), dtype), normal(rng, (len(A), 2), dtype)
    check_rule(f, to(library, v), to(library, B))


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_gradients_under_vmap(library):
    (v, f), b = on_pattern(TALL), np.cos(np.arange(len(TALL)))
    F, jit = (jax, jax.jit) if library == "jax" else (torch.func, lambda f: f)
    got = jit(F.vmap(F.grad(lambda v: f(v, to(library, b)).sum())))(to(library, [v, 2 * v]))
    wanted = rules.grad(lambda A: lstsq(A, b).sum())(TALL)[np.nonzero(TALL)]
    assert np.allclose(host(got), [wanted, wanted / 4], 1e-10, 1e-13)


def test_under_torch_compile():
    v, b = TALL[np.nonzero(TALL)], np.cos(np.arange(len(TALL)))
    rows, columns, B = (torch.tensor(x) for x in (*np.nonzero(TALL), b))

    def loss(v):
        return lstsq(Sparse(v, rows, columns, TALL.shape), B).sum()

    w, _ = torch.tensor(v, requires_grad=True), torch.compiler.reset()
    torch.compile(loss, backend="aot_eager")(w).backward()
    wanted = rules.grad(lambda A: lstsq(A, b).sum())(TALL)[np.nonzero(TALL)]
    assert np.allclose(host(w.grad), wanted, 1e-10, 1e-13)


def test_a_matrix_that_is_not_finite_spoils_only_itself():
    (v, f), b = on_pattern(TALL), np.ones(len(TALL))
    X = f(np.stack([np.r_[np.inf, v[1:]], v]), b)
    assert np.isnan(X[0]).all() and np.allclose(X[1], lstsq(TALL, b))


def test_other_structures_and_bad_input():
    T = Tridiagonal(np.ones(3), np.arange(2.0, 6), -np.ones(3))
    assert np.allclose(lstsq(T, np.arange(4)), np.linalg.solve(to_dense(T), np.arange(4)))
    with pytest.raises(ValueError, match=r"lstsq.*\(4, 4\).*\(3,\)"):
        lstsq(T, np.ones(3))
    with pytest.raises(rules.NoRuleError, match=r"lstsq.*Operator"):
        lstsq(Operator(lambda _, x: x, None, (3, 3)), np.ones(3))
