"""Gradients at repeated values and at low rank are right, or NaN."""

import jax
import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose
from torch.func import jacfwd, jacrev

import rules
from benchmarks import ties
from rules import masked
from rules.linalg import eig, eigh, lu, qr, svd
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import values

Q = np.linalg.qr(values(4, 4).real)[0]
W = values(4, 4, seed=1).real
NULL = (Q * [0, 0, 1, 2]) @ Q.T
PATTERNS = np.stack([W, W * (1 - np.eye(4)), np.ones((4, 4)), np.eye(4, k=3), np.eye(4, k=-3)])


def through_eigh(A, phi=lambda w: w, **options):
    w, V = eigh(A, **options)
    return (V * phi(w)[..., None, :]) @ V.conj().mT


def through_svd(A, **options):
    U, s, Vh = svd(A, **options)
    k = s.shape[-1]
    return (U[..., :k] * s[..., None, :]) @ Vh[..., :k, :]


def through_qr(A):
    Q, R = qr(A)
    return Q @ R


def through_lu(A):
    L, U = lu(A, permute_l=True)
    return L @ U


def low_rank(m, n):
    return values(m, 2) @ values(2, n, seed=1)


def symmetric(M):
    return (M + M.mT) / 2


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("name", ties.LOSSES)
def test_sweep(name, dtype):
    for shape in ties.LOSSES[name][2][1:]:
        _, ours, native = ties.errors(name, "torch", dtype, shape, seed=1, count=10)
        right, _, _, wrong = ties.tally(ours)
        assert right and not wrong and not ties.behind(ours, native)


@pytest.mark.parametrize("route", ["autograd", "jit"])
def test_whitening_at_low_rank(route):
    got = gradient(route, through_eigh, NULL, phi=lambda w: (w + 1e-3) ** -0.5, y_bar=W)
    root = scipy.linalg.sqrtm(NULL + 1e-3 * np.eye(4))
    inverse = np.linalg.inv(root)
    want = -scipy.linalg.solve_sylvester(root, root, inverse @ symmetric(W) @ inverse)
    assert_allclose(got, want, rtol=1e-6)


def whitened(h):
    w, V = eigh(h.T @ h / len(h))
    return h @ (V * (w + 1e-3) ** -0.5) @ V.T


def whitened_by_svd(h):
    U, s, _ = svd(h.T @ h / len(h))
    return h @ (U * (s + 1e-3) ** -0.5) @ U.T


def likelihood(h):
    w, V = eigh(h @ h.T)
    return (V[:7].sum(0) ** 2 / (w + 0.1) + (w + 0.1).log()).sum()


def entropy_and_projector(h):
    U, s, _ = svd(h.T @ h)
    return (s * (s + 1e-9).log()).sum() + U[:, :2] @ U[:, :2].T


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("f", [whitened, whitened_by_svd, likelihood, entropy_and_projector])
def test_programs_whose_matrix_always_has_low_rank(f, dtype):
    x, B, D = (
        to("torch", values(*shape, seed=i).real)
        for i, shape in enumerate([(24, 3), (3, 12), (3, 12)])
    )

    def loss(B):
        return f(x.to(B.dtype) @ B / 3).sin().sum() if f is not likelihood else f(x.to(B.dtype) @ B)

    want = (loss(B + 1e-6 * D) - loss(B - 1e-6 * D)) / 2e-6
    got = (torch.func.grad(loss)(B.to(dtype)) * D).sum()
    assert_allclose(host(got), host(want), rtol=1e-2 if dtype is torch.float32 else 1e-5)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", [(4, 4), (6, 4), (4, 6)])
def test_svd_rebuilt_at_low_rank(shape, full):
    W = values(*shape, seed=2)
    got = gradient("autograd", through_svd, low_rank(*shape), y_bar=W, full_matrices=full)
    assert_allclose(got, W, atol=1e-6)


@pytest.mark.parametrize("f", [through_svd, through_qr, through_lu])
def test_low_rank_compiled_and_mapped(f):
    A, W = np.stack([low_rank(5, 4).real, values(5, 4).real]), values(5, 4, seed=2).real

    def loss(A, W):
        return (f(A) * W).sum()

    mapped = torch.func.vmap(torch.func.grad(loss), (0, None))(to("torch", A), to("torch", W))
    compiled = gradient("autograd", torch.compile(loss, fullgraph=True, backend="aot_eager"), A, W)
    for got in host(mapped), compiled, jax.jit(jax.vmap(jax.grad(loss), (0, None)))(A, W):
        assert_allclose(got, [W, W], atol=1e-6)


def test_the_identity_with_patterned_weights():
    A = np.stack([np.eye(4)] * len(PATTERNS))
    assert_allclose(gradient("autograd", through_svd, A[0], y_bar=W), W, atol=1e-6)
    got = gradient("autograd", through_eigh, A, phi=torch.exp, y_bar=PATTERNS)
    assert np.isfinite(got[0]).all()
    for found, weights in zip(got, PATTERNS):
        assert np.isnan(found).all() or np.allclose(found, np.e * symmetric(weights), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("f", [through_eigh, through_svd, through_qr, through_lu])
@masked()
def test_the_zero_matrix_gives_nan_unless_it_is_left_out(f, dtype):
    n = 4 if f is through_eigh else 3
    weights = np.stack([*PATTERNS[[0, 1, 2, 4]], 0 * W])[..., :n].astype(dtype)
    got = gradient("autograd", f, 0 * weights, y_bar=weights)
    assert np.isnan(got[:-1]).all() and not got[-1].any()


@pytest.mark.parametrize(
    ("f", "A"),
    [
        (lambda A: eigh(A).eigenvectors[:, 0] ** 2, NULL),
        (lambda A: svd(A).U[:, 0], np.eye(4)),
        (lambda A: qr(A).Q, NULL),
        (lambda A: qr(A).R, NULL),
        (lambda A: lu(A).L, NULL),
    ],
)
def test_a_loss_of_an_arbitrary_choice_gives_nan(f, A):
    y_bar = W[0] if f(A).ndim == 1 else W
    assert np.isnan(gradient("autograd", f, A, y_bar=y_bar)).all()


def test_a_cotangent_that_is_all_rounding_is_not_refused():
    def rayleigh(A):
        V = eigh(A).eigenvectors[:, :2]
        return V * (A @ V)

    def elastic(F):
        U, s, Vh = svd(F)
        return 1e4 * (((F - U @ Vh) ** 2).sum() + ((s - 1) ** 2).sum())

    assert_allclose(gradient("autograd", rayleigh, NULL), Q[:, :2] @ Q[:, :2].T, atol=1e-14)
    rotations = np.linalg.qr(values(20, 3, 3).real)[0]
    assert_allclose(gradient("autograd", elastic, rotations), 0, atol=1e-9)


def test_small_values_of_a_graded_matrix_keep_their_vectors():
    A, E = np.diag([1e-20, 3e-20, 1]), np.eye(3, k=1) * [0, 1, 0]
    got = gradient("autograd", through_eigh, A, phi=lambda w: 1 / w, y_bar=E)
    assert_allclose(got[0, 1], -1 / 6e-40, rtol=1e-6)


@pytest.mark.parametrize("route", ["autograd", "jit"])
@pytest.mark.parametrize("f", [lambda A: svd(A).U, lambda A: eigh(A).eigenvectors])
def test_a_loss_of_a_phase_gives_nan_in_its_own_matrix(route, f):
    A = values(2, 3, 3)
    V = host(f(to("jax" if route == "jit" else "torch", A)))
    got = gradient(route, f, A, y_bar=np.stack([np.ones((3, 3)), V[1] * W[:3, :3]]))
    assert np.isnan(got[0]).all() and np.isfinite(got[1]).all()


@pytest.mark.parametrize("f", [through_eigh, through_svd])
def test_second_order_does_not_trip_the_test_of_phases(f):
    A = to("torch", values(3, 3) + values(3, 3).conj().T)

    def loss(t):
        return (f(A * t).abs() ** 2).sum()

    for inner in jacrev, jacfwd:
        got = jacrev(inner(loss))(to("torch", 1.5))
        assert_allclose(host(got), 2 * np.linalg.norm(host(A)) ** 2)


@pytest.mark.parametrize("f", [eigh, eig, svd])
def test_tied_vectors_are_still_a_decomposition(f):
    A = np.diag([2.0, 2, 0, 0])
    V = f(A)[0 if f is svd else 1]
    assert_allclose(np.linalg.norm(V, axis=0), 1, atol=1e-15)
    assert_allclose(A @ V, V * f(A)[1 if f is svd else 0], atol=1e-15)


@pytest.mark.parametrize("split", [True, 1e-9])
@pytest.mark.parametrize("A", [np.eye(4), np.zeros((4, 4)), NULL])
@pytest.mark.parametrize("f", [through_eigh, through_svd])
def test_split_serves_both_modes(f, A, split):
    E = symmetric(W)
    assert_allclose(gradient("autograd", f, A, split=split, y_bar=E), E, atol=1e-4)
    y, y_dot = torch.func.jvp(lambda A: f(A, split=split), (to("torch", A),), (to("torch", E),))
    assert_allclose(host(y), A, atol=1e-8)
    assert_allclose(host(y_dot), E, atol=1e-4)


def test_split_moves_only_what_is_tied():
    A = np.diag([0.0, 1, 1, 3])
    assert_allclose(eigh(A, split=0.25).eigenvalues, [0, 1, 1.25, 3])
    assert_allclose(svd(A, split=0.25).S, [3, 1.25, 1, 0.25])
    for f in eigh, svd:
        with pytest.raises(ValueError, match=f"{f.__name__}: split"):
            rules.rrule(f, A, split=-1.0)
