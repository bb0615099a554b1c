"""Matrices that are large enough to go by panels, or through compiled code."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import rules
from rules import base
from rules.linalg import Diagonal, LowRankUpdate, PositiveDefinite, factorize, inv, logdet, solve
from tests.support.libraries import host, to

GRADIENTS = {
    "numpy": lambda f, x: rules.grad(f)(x),
    "torch": lambda f, x: torch.autograd.grad(f(x.requires_grad_()), x)[0].resolve_conj(),
    "jax": lambda f, x: jax.jit(jax.grad(f))(x).conj(),
}


def random(seed, dtype, *shape):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return real + 1j * imaginary if np.dtype(dtype).kind == "c" else real


def misfit(A, y):
    A = factorize(A)
    return base.real(base.sum(base.conj(y) * solve(A, y)) + logdet(A))


@pytest.mark.parametrize(
    ("library", "dtype"),
    [("torch", "float32"), ("torch", "complex128"), ("jax", "complex128")],
)
def test_a_likelihood_reads_the_hermitian_part(library, dtype):
    n = 530
    G, y = random(0, dtype, n, n), random(1, dtype, n)
    H = G @ G.conj().T / n + np.eye(n)
    X, A = np.linalg.inv(H), to(library, H + (G - G.conj().T) / n, dtype)
    got = GRADIENTS[library](lambda A: misfit(PositiveDefinite(A), to(library, y, dtype)), A)
    want = X - np.outer(X @ y, (X @ y).conj())
    assert host(got).dtype == dtype
    assert_allclose(host(got), want, atol=100 * np.finfo(dtype).eps * abs(want).max())


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("place", [0, 300, 529])
def test_a_negative_pivot_in_any_panel_gives_nan_throughout(library, place):
    A = np.eye(530)
    A[place, place] = -1
    F = factorize(PositiveDefinite(to(library, A)))
    for got in logdet(F), solve(F, to(library, np.ones(530))), inv(F).matrix:
        assert np.isnan(host(got)).all()


def test_the_inverse_of_a_smooth_kernel_is_as_accurate_as_its_condition_allows(library):
    """Sines diagonalize the second difference, and so its square, of condition 10¹⁰."""
    n = 530
    angles = np.pi * np.arange(1, n + 1) / (n + 1)
    V = np.sin(np.outer(np.arange(1, n + 1), angles)) * (2 / (n + 1)) ** 0.5
    T, values = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1), (2 * np.sin(angles / 2)) ** 4
    got = GRADIENTS[library](lambda A: logdet(PositiveDefinite(A)), to(library, T @ T))
    want = V / values @ V.T
    assert_allclose(host(got), want, atol=2e-16 * values[-1] / values[0] * want.max())


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_long_update_with_a_zero_on_its_diagonal(library):
    n = 4500
    U, y = random(0, float, n, 1) * np.eye(16)[0], random(1, float, n)
    U[0, 0], d = 1, np.r_[0.0, np.ones(n - 1)]

    def f(U):
        return misfit(LowRankUpdate(Diagonal(to(library, d)), U), to(library, y))

    # A = T Tᵀ for T = [u, e₁, e₂, ...], with u the first column. The misfit is |T⁻¹ y|² + log u₀².
    z, want = y[1:] - y[0] * U[1:, 0], np.zeros_like(U)
    want[:, 0] = np.r_[2 - 2 * y[0] ** 2 + 2 * y[0] * z @ U[1:, 0], -2 * y[0] * z]
    assert_allclose(host(GRADIENTS[library](f, to(library, U))), want, 1e-9, 1e-9)
