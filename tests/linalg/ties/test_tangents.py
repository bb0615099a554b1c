"""Forward mode at repeated values is right or NaN, and right where the tie is kept."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.autograd import forward_ad

import rules
from adapters.jax import numpy as mirror
from adapters.torch import override
from rules import linalg
from tests.support.libraries import host, to
from tests.support.samples.table import normal

Q = np.linalg.qr(normal(4, 4))[0]
E = normal(4, 4, seed=1) + normal(4, 4, seed=1).T
DOUBLE = (Q * [1, 1, 3, 5]) @ Q.T


def through_eigh(A, m=linalg):
    w, V = m.eigh(A)
    return (V * w[..., None, :]) @ V.conj().mT


def through_pencil(A):
    w, V = linalg.eigh(A, 2 * rules.namespace(A).eye(4, dtype=A.dtype))
    return 4 * (V * w) @ V.conj().mT


def through_eig(A):
    w, V = linalg.eig(A)
    return (V * w) @ linalg.inv(V)


def through_svd(A, m=linalg):
    U, s, Vh = m.svd(A, full_matrices=False)
    return (U * s[..., None, :]) @ Vh


def through_truncated(A):
    U, s, Vh = linalg.svd_truncated(linalg.kron(A, A.new_tensor([[1, 0], [0, 0]])), 4)
    return ((U * s) @ Vh)[::2, ::2]


REBUILT = [through_eigh, through_pencil, through_eig, through_svd, through_truncated]


def tangent(f, A, E, dtype=None):
    return host(torch.func.jvp(f, (to("torch", A, dtype),), (to("torch", E, dtype),))[1])


def assert_right_or_nan(found, want, atol):
    assert_allclose(np.where(np.isnan(found), want, found), want, atol=atol)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("f", REBUILT)
def test_a_rebuilt_matrix_is_right_or_nan(f, dtype):
    eps = np.finfo(dtype).eps
    for A in np.eye(4), np.diag([2.0, 2, 3, 1]), DOUBLE, (Q * [1, 1 + 8 * eps, 3, 3]) @ Q.T:
        for direction in E, np.diag([1.0, 2, 3, 4]), 1e-20 * E, np.eye(4) + 1e-3 * E:
            size = np.abs(direction).max()
            assert_right_or_nan(tangent(f, A, direction, dtype), direction, size * 2 * eps**0.5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("f", REBUILT)
def test_a_perturbation_that_keeps_the_tie_is_right(f, dtype):
    turn = normal(4, 4, seed=2) - normal(4, 4, seed=2).T
    for direction in DOUBLE, np.eye(4), turn @ DOUBLE - DOUBLE @ turn, 0 * E:
        found = tangent(f, DOUBLE, direction, dtype)
        assert_allclose(found, direction, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shape", [(4, 4), (6, 4), (4, 6)])
def test_zero_singular_values(shape):
    (m, n), direction = shape, normal(*shape, seed=3)
    L, R = normal(m, 2), normal(2, n, seed=1)
    for A in L @ R, np.eye(m, n) * (np.arange(n) < 2), np.zeros(shape):
        assert_right_or_nan(tangent(through_svd, A, direction), direction, 1e-7)
    at_constant_rank = normal(m, 2, seed=2) @ R
    assert_allclose(tangent(through_svd, L @ R, at_constant_rank), at_constant_rank, atol=1e-12)


@pytest.mark.parametrize("f", [linalg.eigh, linalg.eig, linalg.svd])
def test_only_the_mixed_vectors_of_that_member_are_nan(f):
    A = np.stack([DOUBLE, (Q * [1, 2, 3, 5]) @ Q.T])
    y, y_dot = rules.frule((rules.NoTangent(), np.stack([E, E])), f, A)
    values, vectors = (1, 0) if f is linalg.svd else (0, 1)
    tied = np.isclose(y[values], 1) & [[True], [False]]
    assert (np.isnan(y_dot[vectors]) == tied[:, None, :]).all()
    assert_allclose(y_dot[values].sum(-1), np.trace(E))


def test_small_values_of_a_graded_matrix_keep_their_tangents():
    def inverse(A):
        w, V = linalg.eigh(A)
        return (V / w) @ V.T

    A = np.diag([1e-20, 3e-20, 1])
    direction = np.array([[1e-20, 1e-20, 0], [1e-20, 0, 0], [0, 0, 1]])
    want = -np.linalg.inv(A) @ direction @ np.linalg.inv(A)
    assert_allclose(tangent(inverse, A, direction), want, atol=1e-7 * np.abs(want).max())


@pytest.mark.parametrize("f", [through_eigh, through_svd])
def test_a_long_stack_of_small_matrices(f):
    A = np.tile([np.eye(3), np.diag([1.0, 2, 3])], (1024, 1, 1))
    found = tangent(f, A, np.broadcast_to(E[:3, :3], A.shape))
    assert np.isnan(found[::2]).all()
    assert_allclose(found[1::2] - E[:3, :3], 0, atol=1e-13)


@pytest.mark.parametrize("f", [through_eigh, through_svd])
def test_the_libraries_own_functions(f):
    with override():
        assert np.isnan(tangent(lambda A: f(A, torch.linalg), DOUBLE, E)).all()
    push = jax.jit(lambda E: jax.jvp(lambda A: f(A, mirror.linalg), (jnp.array(DOUBLE),), (E,))[1])
    assert np.isnan(push(E)).all()
    assert_allclose(push(DOUBLE), DOUBLE, atol=1e-12)


def test_a_matrix_that_also_requires_grad():
    A, direction = to("torch", DOUBLE).requires_grad_(), to("torch", E)
    with forward_ad.dual_level():
        y = through_eigh(forward_ad.make_dual(A, direction))
        assert forward_ad.unpack_dual(y).tangent.isnan().all()
    assert np.isnan(tangent(lambda X: through_eigh(A + X), 0 * E, E)).all()
    inner = torch.func.grad(lambda a, X: a * through_eigh(X).sum())
    assert np.isnan(tangent(lambda X: inner(to("torch", 1.0), X), DOUBLE, E))


@pytest.mark.parametrize("library", ["numpy", "torch", "mapped", "jax"])
def test_forward_over_reverse_stays_right_for_a_projector(library):
    def loss(t, library=library):
        A, direction = (to("torch" if library == "mapped" else library, M) for M in (DOUBLE, E))
        V = linalg.eigh(A + t * direction).eigenvectors[:, :2]
        return (V @ V.T)[0, 1]

    want = (loss(1e-4, "numpy") - 2 * loss(0.0, "numpy") + loss(-1e-4, "numpy")) / 1e-8
    if library == "mapped":
        found = torch.func.hessian(lambda t: torch.vmap(loss)(t).sum())(to("torch", [0.0]))
    else:
        hessians = {"numpy": rules.hessian, "torch": torch.func.hessian, "jax": jax.hessian}
        hessian = hessians[library](loss)
        found = (jax.jit(hessian) if library == "jax" else hessian)(to(library, 0.0))
    assert_allclose(host(found), want, rtol=1e-5)
