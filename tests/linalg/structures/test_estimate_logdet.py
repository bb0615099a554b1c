"""`estimate_logdet` against the same mean of zᴴ log(A) z from a dense eigendecomposition."""

import jax
import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose

import rules
from rules import base, linalg
from rules.linalg import Diagonal, Operator, PositiveDefinite, Shifted, estimate_logdet
from tests.support import matrices
from tests.support.libraries import host, to
from tests.support.samples.table import normal
from tests.support.structures import KINDS, N, herm


def signs(n, m):
    return np.random.default_rng(0).choice([-1, 1], (n, m))


def dense(A, Z):
    """The estimate and its gradient, by divided differences of the logarithm."""
    w, V = np.linalg.eigh(herm(A.astype(np.result_type(A, float))))
    U = V.conj().T @ (Z / np.linalg.norm(Z, axis=0))
    C, gaps = U @ U.conj().T * len(A) / Z.shape[1], w[:, None] / w - 1
    F = np.where(gaps == 0, 1, np.log(w[:, None] / w) / np.where(gaps == 0, 1, gaps)) / w
    return np.log(w) @ np.diag(C).real, V @ (F * C) @ V.conj().T


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
@pytest.mark.parametrize("n", [1, 7, 60])
@pytest.mark.parametrize("family", matrices.FAMILIES)
def test_generated_matrices(family, n, dtype):
    A, Z = matrices.matrix(family, n, 0, dtype, "definite"), signs(n, 3)
    (wanted, slope), eps = dense(A, Z), np.finfo(dtype).eps
    y, pullback = rules.rrule(estimate_logdet, A, Z)
    assert y.dtype == eps.dtype
    if np.isnan(y) and dtype == "float32" and family in ("graded", "mixture"):
        return
    rounding = 8 * eps * np.linalg.cond(A.astype(complex)) + 30 * eps**0.75
    assert_allclose(y, wanted, atol=n * rounding, rtol=0)
    assert np.linalg.norm(pullback(np.ones_like(y))[1] - slope) <= rounding * np.linalg.norm(slope)


@pytest.mark.parametrize("family", matrices.FAMILIES)
def test_an_indefinite_matrix_is_nan(family):
    A = matrices.matrix(family, 30, 0, "float64", "indefinite")
    assert np.isnan(estimate_logdet(A, signs(30, 1)))


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("name", KINDS)
def test_every_structure(name):
    kind, Z = KINDS[name], normal(N, 2)
    first, *rest = [x[0] for x in kind.fields]
    E = normal(*first.shape, seed=3)

    def f(t):
        return estimate_logdet(Shifted(kind.build(first + t * E, *rest), 90.0), Z)

    def wanted(t):
        return dense(kind.dense(first + t * E, *rest) + 90 * np.eye(N), Z)[0]

    assert_allclose(f(0.0), wanted(0), rtol=1e-12)
    assert_allclose(rules.grad(f)(0.0), (wanted(1e-4) - wanted(-1e-4)) / 2e-4, atol=1e-8)


BREAKDOWNS = {
    "identity": (np.eye(4), signs(4, 2) * 1.0),
    "repeated": (np.eye(4) + 1, normal(4, 2)),
    "an eigenvector": (np.diag([1e-3, 1, 2, 50]), np.eye(4)[:, 2:3]),
    "columns that end apart": (np.diag([1.0, 2, 3, 4]), np.triu(np.ones((4, 4)))),
}


SECOND = {
    "numpy": lambda f, t: (rules.grad(f)(t), rules.grad(rules.grad(f))(t)),
    "torch": lambda f, t: (torch.func.jacfwd(f)(t), torch.func.jacrev(torch.func.jacrev(f))(t)),
    "torch forward": lambda f, t: (torch.func.grad(f)(t), torch.func.hessian(f)(t)),
    "jax": lambda f, t: jax.jit(lambda t: (jax.grad(f)(t), jax.jacfwd(jax.jacfwd(f))(t)))(t),
}


@pytest.mark.sweep(one_in=2, on_jax=8)
@pytest.mark.parametrize("route", SECOND)
@pytest.mark.parametrize("name", BREAKDOWNS)
def test_two_derivatives_at_a_breakdown(name, route):
    """The matrix and the probes both move out of the invariant subspace."""
    library, (A, Z) = route.split()[0], BREAKDOWNS[name]
    E, F = normal(4, 4, seed=1) * np.sqrt(np.outer(np.diag(A), np.diag(A))), normal(*Z.shape)

    def f(t):
        M, W = (to(library, x) + t * to(library, dx) for x, dx in ((A, E), (Z, F)))
        return estimate_logdet(M, W)

    left, middle, right = (dense(A + t * E, Z + t * F)[0] for t in (-1e-4, 0, 1e-4))
    first, second = SECOND[route](f, to(library, 0.0))
    assert_allclose(host(first), (right - left) / 2e-4, rtol=1e-6)
    assert_allclose(host(second), (left - 2 * middle + right) / 1e-8, rtol=1e-5)


def test_the_identity_as_probes_gives_the_determinant():
    A = matrices.matrix("poisson", 20, symmetry="definite")
    assert_allclose(estimate_logdet(A, np.eye(20)), np.log(21))
    assert_allclose(rules.grad(estimate_logdet)(A, np.eye(20)), np.linalg.inv(A), rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_any_scale_in_single_precision(scale):
    d = np.float32(scale) * np.arange(1, 9, dtype="float32")
    Z = signs(8, 2).astype("float32") / np.float32(scale)
    assert_allclose(estimate_logdet(Diagonal(d), Z), np.log(d).sum(), rtol=1e-6)
    assert_allclose(rules.grad(lambda d: estimate_logdet(Diagonal(d), Z))(d), 1 / d, rtol=1e-4)


@pytest.mark.sweep(one_in=1, on_jax=2)
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_batch_keeps_its_definite_members(library):
    d, Z = to(library, np.array([[1.0, 2, 3], [1, -2, 3], [5, 5, 5]])), signs(3, 2)

    def f(d):
        return estimate_logdet(Operator(lambda _, x: d * x, None, (3, 3)), to(library, Z * 1.0))

    if library == "jax":
        y, slope = jax.jit(jax.vmap(jax.value_and_grad(f)))(d)
    else:
        slope, y = torch.func.vmap(torch.func.grad_and_value(f))(d)
    assert_allclose(host(y), np.log([6, np.nan, 125]))
    assert_allclose(host(slope), 1 / host(d) * [[1], [np.nan], [1]])


def test_a_mask_drops_an_indefinite_member():
    d = np.array([[1.0, 2], [1, -2]])
    slope = rules.grad(lambda d: estimate_logdet(Diagonal(d), signs(2, 1))[0])(d)
    assert_allclose(slope, [[1, 0.5], [0, 0]])


def laplacian(n):
    D = scipy.sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n))
    return (D.T @ D).tocsr()


@pytest.mark.parametrize(
    "A",
    [laplacian(50), np.ones((50, 50)), np.zeros((50, 50)), np.full((50, 50), np.nan)],
    ids=["laplacian", "rank one", "zero", "nan"],
)
def test_a_singular_matrix_is_nan(A):
    assert np.isnan(estimate_logdet(A, normal(50, 2)))


def test_a_negative_eigenvalue_that_the_probes_miss():
    assert np.isnan(estimate_logdet(np.diag([1.0, 2, -1]), np.eye(3)[:, :2]))


def test_an_unconverged_quadrature_raises():
    d, Z = np.arange(1.0, 41), signs(40, 2)
    A = Operator(base.multiply, d, (40, 40), max_iterations=5)
    with pytest.raises(RuntimeError, match="estimate_logdet: .* did not converge in 5 steps"):
        estimate_logdet(Shifted(PositiveDefinite(A), 1.0), Z)


def test_empty_matrices_and_batches():
    assert estimate_logdet(np.eye(0), np.ones((0, 2))) == 0
    assert estimate_logdet(np.ones((0, 3, 3)), np.ones((3, 2))).shape == (0,)


def test_bad_arguments():
    for probes in np.ones(3), np.ones((2, 3)), np.ones((3, 0)):
        with pytest.raises(ValueError, match=r"estimate_logdet: .* probes of shape \(3, m\)"):
            estimate_logdet(np.eye(3), probes)
    with pytest.raises(TypeError, match="estimate_logdet: .*probes.* must be a dense array"):
        estimate_logdet(np.eye(3), 10)
    with pytest.raises(ValueError, match="estimate_logdet: expected a square"):
        estimate_logdet(linalg.Kronecker(np.ones((2, 3)), np.eye(2)), np.ones((6, 1)))
    assert np.isnan(estimate_logdet(np.eye(3), np.zeros((3, 1))))
