"""The methods behind `eigsh`: each finds the wanted pairs, or is loud."""

import jax
import numpy as np
import pytest
import scipy.sparse
import torch

import rules
from rules.linalg import Diagonal, LowRankUpdate, Operator, Sparse, Tridiagonal, eigsh
from rules.linalg.iterative.spectra import Problem, checked
from rules.linalg.structures.eigenproblems import arpack, eigensolvers
from tests.support.libraries import host, to
from tests.support.matrices import cases, matrix

WHICH = ["LM", "SM", "LA", "SA", "BE"]


def dense(A):
    return A


def sparse(A):
    rows, columns = np.nonzero(A)
    return Sparse(A[rows, columns], rows, columns, A.shape)


def batch_of_one(A):
    """A batch that is known only by its product goes to LOBPCG."""
    return LowRankUpdate(A[None], np.zeros((1, len(A), 1), A.dtype))


def operator(A):
    return Operator(lambda A, x: A @ x, A, A.shape)


def second_differences(n):
    return scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n))


def grid(m, boundary=True):
    """Poisson's matrix, with rows of the identity around it."""
    A = scipy.sparse.kronsum(second_differences(m), second_differences(m)).toarray()
    edge = np.pad(np.zeros((m - 2, m - 2), bool), 1, constant_values=boundary).ravel()
    A[edge], A[:, edge] = 0, 0
    A[edge, edge] = 1
    return A


def places(w, k, which):
    if which == "BE":
        return np.r_[: k // 2, len(w) - (k - k // 2) : len(w)]
    return np.sort(np.argsort({"SA": w, "LA": -w, "SM": abs(w), "LM": -abs(w)}[which])[:k])


@pytest.mark.parametrize("form", [dense, sparse, operator, batch_of_one])
@pytest.mark.parametrize("which", ["SA", "SM"])
def test_identity_rows(which, form):
    A = grid(17)
    w, V = np.linalg.eigh(A)
    np.testing.assert_allclose(eigsh(form(A), 3, which=which)[0].ravel(), w[:3])
    if form is not sparse:
        found = rules.grad(lambda A: eigsh(form(A), 1, which=which)[0].sum())(A)
        np.testing.assert_allclose(found, np.outer(V[:, 0], V[:, 0]), atol=1e-12)


@pytest.mark.parametrize("route", ["autograd", "vmap", "jax", "jit"])
def test_identity_rows_at_two_scales(route):
    A = sparse(grid(17))
    values, expected = np.float32([[1e-6], [1e6]] * A.values), np.linalg.eigvalsh(grid(17))[:3]

    def f(values):
        return eigsh(Sparse(values, A.rows, A.columns, A.shape), 3, which="SA")[0]

    if route == "vmap":
        found = torch.func.vmap(f)(to("torch", values))
    else:
        library = "torch" if route == "autograd" else "jax"
        found = (jax.jit(f) if route == "jit" else f)(to(library, values))
    assert host(found).dtype == np.float32
    np.testing.assert_allclose(host(found), [[1e-6], [1e6]] * expected, rtol=1e-4)


def verdict(d, kept, which):
    """Of the check, on exact eigenpairs of a diagonal matrix."""
    problem = Problem(len(kept), which, 0.0, None, True)
    return checked(lambda X: d[:, None] * X, d[kept], np.eye(len(d))[:, kept], problem, 0)


@pytest.mark.parametrize("shift", [0.03, -0.6, 2], ids=["indefinite", "lopsided", "definite"])
@pytest.mark.parametrize("which", WHICH)
def test_the_check_sees_any_value_that_is_missed(which, shift):
    d = np.linspace(-1, 1, 60) ** 3 / 2 + np.linspace(-1, 1, 60) / 2 + shift
    wanted = places(d, 4, which)
    right = verdict(d, wanted, which)
    assert right.is_wanted.all() and not right.is_tied.any()
    more = places(d, 6, which)
    for missed in wanted:
        other = min(np.setdiff1d(more, wanted), key=lambda i: abs(i - missed))
        kept = np.sort(np.where(wanted == missed, other, wanted))
        assert not verdict(d, kept, which).is_wanted.all()


@pytest.mark.parametrize("which", ["SA", "SM"])
def test_the_check_tells_a_missed_copy_from_a_tie_across_the_cut(which):
    d = np.r_[0.1, 0.2, 0.2, np.linspace(0.3, 1, 40)]
    assert not verdict(d, [0, 1, 3], which).is_wanted.any()
    tie = verdict(d, [0, 1], which)
    assert tie.is_wanted.all() and tie.is_tied.tolist() == [False, True]


def test_the_check_sees_a_mixture_of_opposite_values():
    d, v = np.float32([-1e-4, 1e-4, 0.5, 1]), np.float32([[0.6], [0.8], [0], [0]])
    problem = Problem(1, "SM", 0.0, None, False)
    assert not checked(lambda X: d[:, None] * X, d @ v**2, v, problem, 0).is_wanted.any()


def test_copies_that_arpack_misses_are_found(monkeypatch):
    monkeypatch.setattr(arpack, "AFFORDABLE", 0)
    monkeypatch.setattr(arpack, "lobpcg", None)
    d = np.r_[np.linspace(0, 1, 300), 2, 3, 4, 9, 9, 9]
    np.testing.assert_allclose(eigsh(Diagonal(d), 4, which="LA", tol=1e-3)[0], [4, 9, 9, 9], 1e-3)


def test_what_is_too_slow_for_arpack_is_decomposed():
    d = np.geomspace(1e-9, 1, 300)
    np.testing.assert_allclose(eigsh(Diagonal(d), 2, which="SA")[0], d[:2])


def test_a_failed_check_is_an_error_and_also_nan(monkeypatch):
    """Compiled code may drop the error."""
    d = np.stack([np.arange(300.0), np.arange(300.0)[::-1]]) / 300

    def first_two(times, like, problem):
        V = np.broadcast_to(np.eye(300, 2), (2, 300, 2))
        return np.diagonal(times(V), axis1=1, axis2=2), V

    def f(d):
        return eigsh(Operator(lambda d, x: d * x, d, (2, 300, 300)), 2, which="SA")[0]

    monkeypatch.setattr(eigensolvers, "lobpcg", first_two)
    with pytest.raises(RuntimeError, match="eigsh: .* the wanted ones"):
        f(d)
    monkeypatch.setattr(eigensolvers, "require", lambda *_, result: result)
    d_bar = rules.grad(lambda d: f(d).sum())(d)
    np.testing.assert_allclose(f(d)[0], d[0, :2])
    np.testing.assert_allclose(d_bar[0], np.arange(300) < 2)
    assert np.isnan(f(d)[1]).all() and np.isnan(d_bar[1]).all()


def test_the_derivatives_solve_is_checked(monkeypatch):
    def f(d):
        return (eigsh(Tridiagonal(np.ones(299), d, np.ones(299)), 1, which="LA")[1] ** 4).sum()

    minres, d = eigensolvers.minres, np.arange(300.0)
    monkeypatch.setattr(eigensolvers, "minres", lambda M, b, tol, limit: minres(M, b, tol, 2))
    with pytest.raises(RuntimeError, match="eigsh: the derivative"):
        rules.grad(f)(d)
    monkeypatch.setattr(eigensolvers, "require", lambda *_, result: result)
    assert np.isnan(rules.grad(f)(d)).all()


@pytest.mark.parametrize("form", [sparse, batch_of_one])
def test_a_tolerance_is_relative_to_each_value(form):
    A = second_differences(260).toarray()
    found = eigsh(form(A), 4, which="SA", tol=0.01)[0]
    np.testing.assert_allclose(found.ravel(), np.linalg.eigvalsh(A)[:4], rtol=0.01)


@pytest.mark.parametrize("form", [operator, batch_of_one])
def test_a_gradient_meets_the_tolerance_though_values_are_closer_than_that(form):
    A = grid(17, boundary=False)
    v = np.linalg.eigh(A)[1][:, -1]
    found = rules.grad(lambda A: eigsh(form(A), 1, tol=0.02)[0].sum())(A)
    assert np.linalg.norm(found - np.outer(v, v)) < 0.04


def test_small_values_keep_their_own_digits_and_gradients():
    d = np.r_[1e-20, 2e-20, 3e-20, 1, 2]
    np.testing.assert_allclose(eigsh(np.diag(d), 3, which="SA")[0], d[:3], rtol=1e-14)
    found = rules.grad(lambda d: eigsh(Diagonal(d), 3, which="SA")[0][0])(d)
    np.testing.assert_allclose(found, [1, 0, 0, 0, 0], atol=1e-14)


@pytest.mark.parametrize("form", [dense, sparse, operator])
@pytest.mark.parametrize("penalty", [1e8, 1e15, 1e30])
def test_boundary_rows_with_a_penalty(penalty, form):
    A = grid(17, boundary=False)
    expected = np.linalg.eigvalsh(A[17:, 17:])[:3]
    A[range(17), range(17)] = penalty
    w = eigsh(form(A), 3, which="SA")[0]
    assert np.allclose(w, expected, rtol=1e-5) or (penalty > 1e8 and np.isnan(w).all())


def test_every_method_gives_the_same_signs():
    A = matrix("blocks", 260, symmetry="definite") + np.diag(np.arange(260.0) ** 2 / 100)
    first, *others = (eigsh(form(A), 3)[1] for form in (dense, operator, batch_of_one))
    for V in others:
        np.testing.assert_allclose(V.reshape(first.shape), first, atol=1e-10)


@pytest.mark.sweep(one_in=10)
@pytest.mark.parametrize("method", ["lapack", "arpack", "lobpcg"])
@pytest.mark.parametrize("which", WHICH)
@pytest.mark.parametrize(
    "case",
    cases((48,), (0,), ("float64", "float32", "complex128"), ("indefinite", "definite")),
    ids=lambda case: "-".join(map(str, case)),
)
def test_generated_matrices(case, which, method, monkeypatch):
    """Only LOBPCG may be loud, since it has few steps here, and only a tie gives a NaN gradient."""
    if method != "lapack":
        monkeypatch.setattr(eigensolvers, "SMALL", 0)
    A, k = matrix(*case), 1 + len(case[0] + case[3] + case[4] + method) % 4
    wide, eps, d = A.astype(np.result_type(A, float)), np.finfo(A.dtype).eps, np.cos(np.arange(48))
    values, U = np.linalg.eigh(wide)
    size, at = float(abs(values).max()), places(values, k, which)
    rest, ranks = np.setdiff1d(np.arange(48), at), abs(values) if "M" in which else values

    def f(A):
        if method == "lobpcg":
            return eigsh(batch_of_one(A), k, which=which, maxiter=200)
        return eigsh(A if method == "lapack" else operator(A), k, which=which)

    def loss(A):
        w, V = f(A)
        return w.sum() + size * (d[:, None] * (V.conj() * V).real).sum()

    try:
        w, V = (x.reshape(-1, k) for x in f(A))
        A_bar = rules.grad(loss)(A)
    except RuntimeError as error:
        assert method == "lobpcg" and "eigsh: " in str(error)
        return
    found = np.sort(abs(w[0]) if "M" in which else w[0])
    np.testing.assert_allclose(found, np.sort(ranks[at]), rtol=0, atol=100 * eps * size)
    np.testing.assert_allclose(wide @ V, V * w, rtol=0, atol=1000 * eps * size)
    np.testing.assert_allclose(V.conj().T @ V, np.eye(k), rtol=0, atol=100 * eps)
    gap = abs(ranks[at] - ranks[rest, None]).min() / (eps * size)
    if np.isnan(A_bar).any():
        assert gap < 500
        return
    P, Q = U[:, at], U[:, rest]
    X = size * Q @ ((Q.conj().T * d) @ P / (values[at] - values[rest, None])) @ P.conj().T
    expected = P @ P.conj().T + X + X.conj().T
    bound = min(0.05, 1e4 * eps + 100 / gap)
    assert np.linalg.norm(A_bar - expected) <= bound * np.linalg.norm(expected)
