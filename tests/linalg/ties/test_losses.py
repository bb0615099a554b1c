"""Losses whose form a pullback recognizes at ties, and kernel matrices that keep their ties."""

import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose

import rules
from adapters.torch import override
from benchmarks import ties
from rules.linalg import eigh, svd
from tests.support.libraries import gradient, to
from tests.support.samples.table import normal

LIKELIHOODS = [name for name in ties.MODELS if "likelihood" in name]
TOLERANCES = {"float64": 1e-8, "float32": 2e-2}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("kernel", ties.KERNELS)
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_likelihoods(name, kernel, dtype):
    for n in 8, 20:
        ours, _ = ties.model_errors(name, "torch", dtype, kernel, n, seed=1)
        assert (ours < TOLERANCES[dtype]).all()


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("kernel", ["RBF", "RBF with jitter", "Matérn"])
def test_filters_of_a_smooth_kernel(kernel, dtype):
    ours, _ = ties.model_errors("eigh: a filter for each task", "torch", dtype, kernel, 20, seed=1)
    assert (ours < TOLERANCES[dtype]).all()


@pytest.mark.parametrize("kernel", ties.KERNELS)
@pytest.mark.parametrize("name", ["eigh: a filter for each task", "svd: multi-task likelihood"])
def test_forward_mode(name, kernel):
    ours, _ = ties.model_errors(name, "torch", "float64", kernel, 20, seed=1, forward=True)
    assert (ours < 1e-8).all()


def test_compiled_by_jax():
    ours, _ = ties.model_errors(LIKELIHOODS[0], "JAX", "float64", "RBF", 20, seed=1)
    assert (ours < 1e-8).all()


def test_numpy_and_override():
    x, Y = np.linspace(0, 1, 30), normal(3, 30)

    def loss(scale, xp):
        D, data, tasks = map(xp.asarray, ((x[:, None] - x) ** 2, Y, np.c_[[1, 1.4, 2.1]]))
        w, V = xp.linalg.eigh(xp.exp(-D / scale))
        return (xp.log(tasks * w + 0.3) + (data @ V) ** 2 / (tasks * w + 0.3)).sum()

    want = (loss(1 + 1e-5, np) - loss(1 - 1e-5, np)) / 2e-5
    assert_allclose(rules.grad(loss)(1.0, np), want, rtol=1e-6)
    with override():
        assert_allclose(gradient("autograd", loss, np.array(1.0), torch), want, rtol=1e-6)


def test_whitening_by_the_svd_of_a_gram_matrix():
    def by_svd(B):
        U, s, _ = svd(B @ B.T)
        return (U / (s + 1)) @ U.T

    B, W = normal(8, 3), normal(8, 8, seed=1)
    want = gradient("autograd", lambda B: torch.linalg.inv(B @ B.T + torch.eye(8)), B, y_bar=W)
    assert_allclose(gradient("autograd", by_svd, B, y_bar=W), want, atol=1e-12)


def test_other_ties_and_other_losses_stay_nan():
    x, Y = np.linspace(0, 1, 20), to("torch", normal(2, 20))
    ring = 2 * np.eye(20) - np.roll(np.eye(20), 1, 0) - np.roll(np.eye(20), -1, 0)

    def likelihood(A):
        w, V = eigh(A)
        return (Y @ V) ** 2 / (w * w.new_tensor([[1], [2]]) + 30)

    for A in np.eye(20), np.diag(1.0 * (x > 0.5)), np.ones((20, 20)) + np.eye(20), ring:
        assert np.isnan(gradient("autograd", likelihood, A)).all()
    K = np.exp(-((x[:, None] - x) ** 2))
    assert np.isnan(gradient("autograd", lambda A: (Y @ eigh(A)[1][:, 3]) ** 2, K)).all()


def gram_matrices(rank):
    """Twenty of size 6, and as many symmetric weights."""
    B, W = normal(20, 6, rank) / 2, normal(20, 6, 6, seed=1)
    return B @ B.mT, W + W.mT


def test_one_function_beside_a_log_determinant():
    """Without `with_an_offset` most of these are NaN."""
    A, W = gram_matrices(rank=2)

    def loss(A, W):
        w, V = eigh(A)
        return ((V * w.exp()[..., None, :]) @ V.mT * W).sum() + w.log1p().sum()

    of_exp = [scipy.linalg.expm_frechet(a, w, compute_expm=False) for a, w in zip(A, W)]
    want = of_exp + np.linalg.inv(A + np.eye(6))
    assert_allclose(gradient("autograd", loss, A, W), want, rtol=1e-6, atol=1e-6)


def test_a_function_that_rounds_to_zero_at_a_tie_is_right_or_nan():
    """Without `slope_rounded_away` many of these are finite and wrong."""
    A, W = gram_matrices(rank=3)

    def loss(A, W, log1p):
        w, V = eigh(A)
        return (V * log1p(w)[..., None, :]) @ V.mT * W

    # Small matrices have their zeros far below eps, where 1 + w is exactly 1.
    A = A / 1000
    want = gradient("autograd", loss, A, W, torch.log1p)
    assert_allclose(want, W, atol=0.05)
    got = gradient("autograd", loss, A, W, lambda w: (1 + w).log())
    errors = np.linalg.norm(got - want, axis=(1, 2)) / np.linalg.norm(want, axis=(1, 2))
    assert not (errors > 0.05).any()
