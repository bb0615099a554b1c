import dataclasses

import jax
import numpy as np
import pytest
import scipy.linalg
import torch

import rules
from rules.linalg import Diagonal, Hermitian, eigh, eigvalsh
from tests.support.libraries import LIBRARIES, gradient, host, to
from tests.support.samples.table import normal

M, N = normal(2, 3, 3, complex=True)
A, B = M + M.conj().T, N @ N.conj().T + np.eye(3)
TIED, W = np.array([1.0, 1, 1, 2, 3]), normal(5, 5, seed=9)


@pytest.mark.parametrize("library", LIBRARIES[:2])
def test_the_equation_holds_for_the_hermitian_parts(library):
    given = to(library, 2 * M), to(library, B + N - N.conj().T)
    w, V = map(host, eigh(*given))
    np.testing.assert_allclose(A @ V, B @ V * w, atol=1e-13)
    np.testing.assert_allclose(V.conj().T @ B @ V, np.eye(3), atol=1e-14)
    np.testing.assert_allclose(host(eigvalsh(*given)), scipy.linalg.eigvalsh(A, B), atol=1e-13)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_a_b_that_is_not_definite_is_nan_in_its_own_member(route):
    b = np.stack([B, -B, 0 * B])
    b_bar, inverse = gradient(route, eigvalsh, A, b, wrt=1), np.linalg.inv(B)
    np.testing.assert_allclose(b_bar[0], -inverse @ A @ inverse, atol=1e-13)
    assert np.isnan(b_bar[1:]).all() and all(np.isnan(part[1:]).all() for part in eigh(A, b))


def tied_pencil(condition, seed):
    """A and B with the values TIED, and their eigenvectors."""
    U, V = np.linalg.qr(normal(2, 5, 5, seed=seed))[0]
    Y = U * np.geomspace(1, condition**0.5, 5) @ V
    return Y * TIED @ Y.T, Y @ Y.T, np.linalg.inv(Y).T


def true_gradients(X, f, slopes):
    """Of Σ W (V f(w) Vᵀ), by the divided differences of f(w) for A and of -w f(w) for B."""
    gaps = TIED[:, None] - TIED
    return [
        X
        @ (X.T @ (W + W.T) @ X / 2 * np.where(gaps, (g[:, None] - g) / (gaps + (gaps == 0)), dg))
        @ X.T
        for g, dg in ((f, slopes), (-TIED * f, -f - TIED * slopes))
    ]


def losses(a, b, weights):
    w, V = eigh(a, b)
    parts = V[:, :3] @ V[:, :3].T, V * w**3 @ V.T, V[:, :1] @ V[:, :1].T
    return rules.namespace(w).stack([(part * weights).sum() for part in parts])


@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize(
    ("dtype", "condition"), [("float64", 1.0), ("float64", 1e8), ("float32", 1e2)]
)
def test_ties_are_right_or_nan(library, dtype, condition):
    """A projector and a matrix function have gradients. One vector of the three has none."""
    jacobian = torch.func.jacrev(losses, (0, 1))
    if library == "jax":
        jacobian = jax.jit(jax.jacrev(losses, (0, 1)))
    for seed in range(3):
        a, b, X = tied_pencil(condition, seed)
        found = np.stack([*map(host, jacobian(*[to(library, x, dtype) for x in (a, b, W)]))], 1)
        true = true_gradients(X, 1.0 * (TIED == 1), 0), true_gradients(X, TIED**3, 3 * TIED**2)
        for ours, expected in zip(found, true):
            error = 50 * np.finfo(dtype).eps ** 0.5 * np.abs(expected).max()
            np.testing.assert_allclose(ours, expected, atol=error)
        assert found.dtype == dtype and np.isnan(found[2]).all()


def test_tied_values_share_their_derivative_and_small_ones_stay_apart():
    a, b, X = tied_pencil(1e6, 0)
    a_bar = gradient("numpy", eigvalsh, a, b, y_bar=np.eye(5)[0])
    np.testing.assert_allclose(a_bar, X[:, :3] @ X[:, :3].T / 3, atol=1e-8)
    graded = np.array([1e-20, 2e-20, 1, 1e20])
    np.testing.assert_allclose(eigh(np.diag(graded), 4 * np.eye(4))[0], graded / 4, rtol=1e-15)


def test_precisions_promote():
    single, half = np.float32(B.real), np.float16(B.real)
    assert eigh(half, half)[1].dtype == np.float16 and eigvalsh(half, single).dtype == np.float32
    expected = scipy.linalg.eigvalsh(A, np.float64(single))
    np.testing.assert_allclose(eigvalsh(A, single), expected, atol=1e-13)


def test_structures_and_bad_input():
    np.testing.assert_array_equal(eigvalsh(Hermitian(A), B), eigvalsh(A, B))
    np.testing.assert_array_equal(eigvalsh(A, None), eigvalsh(A))
    with pytest.raises(TypeError, match="eigh: B must be a dense array"):
        eigh(A, Diagonal(np.ones(3)))
    with pytest.raises(TypeError, match="eigh: .* must be a dense array"):
        eigh(Diagonal(np.ones(3)), B)
    with pytest.raises(ValueError, match="eigvalsh: A and B must be of one size"):
        eigvalsh(A, np.eye(2))


def test_a_users_rule_for_one_matrix_still_matches():
    @dataclasses.dataclass
    class Spectrum:
        w: np.ndarray

    @rules.rrule.register(eigvalsh)
    def _(A: Spectrum):
        return A.w, lambda w_bar: (rules.NoTangent(), rules.Tangent(w=w_bar))

    np.testing.assert_array_equal(rules.rrule(eigvalsh, Spectrum(TIED))[1](TIED)[1].w, TIED)
