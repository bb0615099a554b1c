"""`svd_truncated`, against finite differences of NumPy's decomposition."""

import jax
import numpy as np
import pytest
import torch

import rules
from rules.linalg import svd_truncated
from tests.support.libraries import gradient, hessian, host, to
from tests.support.samples.table import normal

ROUTES = ["numpy", "autograd", "jit"]


def with_values(s, m=6, n=5, complex=False):
    U, V = (np.linalg.qr(normal(size, len(s), complex=complex))[0] for size in (m, n))
    return U * s @ V.conj().T


def best(A, k=2):
    U, S, Vh = svd_truncated(A, k)
    return (U * S[..., None, :]) @ Vh


def slope(A, E, k=2, h=1e-5):
    ends = [np.linalg.svd(A + t * E, full_matrices=False) for t in (h, -h)]
    above, below = (U[:, :k] * S[:k] @ Vh[:k] for U, S, Vh in ends)
    return (above - below) / (2 * h)


def pulled(route, f, A, W):
    return gradient(route, rules.authoring.composite(f) if route == "numpy" else f, A, y_bar=W)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("complex", [False, True])
@pytest.mark.parametrize("shape", [(6, 5), (5, 5), (5, 6)])
def test_ties_and_zeros_among_the_dropped_values(route, complex, shape):
    A = with_values([3, 2, 1, 1, 0], *shape, complex)
    E, W = (normal(*shape, seed=seed, complex=complex) for seed in (1, 2))
    found = np.vdot(pulled(route, best, A, W), E).real
    assert found == pytest.approx(np.vdot(W, slope(A, E)).real, rel=1e-7)


def test_forward_mode_and_second_order_at_dropped_ties():
    A, E, W = with_values([3, 2, 1, 1, 0]), normal(6, 5, seed=1), normal(6, 5, seed=2)
    found = torch.func.jvp(best, (to("torch", A),), (to("torch", E),))[1]
    np.testing.assert_allclose(found, slope(A, E), atol=1e-7)
    H = hessian("torch", lambda A: (best(A) * to("torch", W)).sum(), A)
    above, below = (pulled("autograd", best, A + t * E, W) for t in (1e-5, -1e-5))
    np.testing.assert_allclose(np.tensordot(H, E), (above - below) / 2e-5, atol=1e-6)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("A", [with_values([2, 2, 1, 0, 0]), np.eye(6, 5) * [2, 2, 1, 0, 0]])
def test_a_tie_among_the_kept_values(route, A):
    E, W = normal(6, 5, seed=1), normal(6, 5, seed=2)
    found = np.vdot(pulled(route, best, A, W), E)
    assert found == pytest.approx(np.vdot(W, slope(A, E)), rel=1e-6)
    one_vector = pulled(route, lambda A: svd_truncated(A, 2).U[:, 0], A, W[:, 0])
    assert np.isnan(one_vector).all()


def test_forward_mode_is_nan_for_tied_vectors_alone():
    A, E = to("torch", with_values([3, 2, 2, 1, 0])), to("torch", normal(6, 5))
    U, S, Vh = torch.func.jvp(lambda A: tuple(svd_truncated(A, 3)), (A,), (E,))[1]
    assert U[:, 1:].isnan().all() and Vh[1:].isnan().all()
    assert all(x.isfinite().all() for x in (U[:, 0], S, Vh[0]))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("f", [best, lambda A: svd_truncated(A, 2).S], ids=["all", "values"])
def test_a_tie_across_the_cut_is_nan_in_that_member(route, f):
    spectra = [3, 2, 1, 0, 0], [3, 2, 2, 1, 0], [3, 0, 0, 0, 0]
    A = np.stack([with_values(s) for s in spectra])
    A_bar = pulled(route, f, A, np.ones_like(f(A)))
    assert np.isfinite(A_bar[0]).all() and np.isnan(A_bar[1:]).all()
    A_dot = torch.func.jvp(f, (to("torch", A),), (to("torch", A + 1),))[1]
    assert A_dot[0].isfinite().all() and A_dot[1:].isnan().all()


def test_a_loss_of_the_phase_is_nan():
    A = to("torch", normal(4, 3, complex=True)).requires_grad_()
    svd_truncated(A, 2).U.real.sum().backward()
    assert A.grad.isnan().all()


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_single_precision_at_any_scale(size):
    A, W = with_values([3, 2, 1, 1, 0]), normal(6, 5)
    found = pulled("autograd", best, np.float32(size * A), np.float32(W))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, pulled("autograd", best, A, W), atol=2e-5)


def test_keeping_every_value():
    A, W = normal(6, 5), normal(6, 5, seed=1)
    np.testing.assert_allclose(pulled("autograd", lambda A: best(A, 5), A, W), W, atol=1e-12)


def test_transforms_agree():
    A = np.stack([with_values([3, 2, 1, 1, 0]), normal(6, 5)])

    def loss(A):
        return (best(A) ** 3).sum()

    expected = gradient("autograd", loss, A)
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(loss)))(A), expected, atol=1e-11)
    mapped = torch.func.vmap(torch.func.grad(loss))(to("torch", A))
    np.testing.assert_allclose(host(mapped), expected, atol=1e-11)
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    np.testing.assert_allclose(gradient("autograd", compiled, A), expected, atol=1e-11)


@pytest.mark.parametrize(
    ("shape", "k", "error", "message"),
    [
        ((3, 2), 3, ValueError, "from 1 to 2"),
        ((3, 2), 0, ValueError, "from 1 to 2"),
        ((3, 2), 1.0, TypeError, "integer"),
        ((3,), 1, ValueError, "expected a matrix"),
    ],
)
def test_bad_input(shape, k, error, message):
    with pytest.raises(error, match=f"svd_truncated: .*{message}"):
        svd_truncated(np.ones(shape), k)
