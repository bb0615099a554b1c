"""The SVD and what is built on it, at repeated values, low rank and extreme scales."""

import functools
import math

import jax
import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose

import rules
from rules.linalg import lstsq, pinv
from rules.linalg.factorizations.polar_factors import polar
from rules.linalg.factorizations.singular_values import svd, svdvals
from rules.linalg.norms.matrix_norms import matrix_norm
from rules.testing import check_rule
from tests.support.libraries import gradient, hessian, host, to
from tests.support.samples.singular_values import rank_ones
from tests.support.samples.table import values

ORDERS = ["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf]
nuclear = functools.partial(matrix_norm, ord="nuc")
spectral = functools.partial(matrix_norm, ord=2)


def with_values(s, m=None, n=None, real=False):
    """A dense matrix with these singular values, and its vectors."""
    blocks = values(m or len(s), len(s)), values(n or len(s), len(s), seed=1)
    U, V = [np.linalg.qr(M.real if real else M)[0] for M in blocks]
    return (U * s) @ V.conj().T, U, V.conj().T


def polar_by_svd(A):
    U, _, Vh = svd(A, full_matrices=False)
    return U @ Vh


def projector(A, columns):
    U = svd(A).U[:, columns]
    return U @ U.conj().mT


def assert_slope(f, A, routes=("autograd",), mixed=False):
    """Both modes against a central difference. Forward mode is NaN if f reads `mixed` vectors."""
    E, h = values(*A.shape, seed=3), 1e-6
    E = E if np.iscomplexobj(A) else E.real
    slope = (f(A + h * E) - f(A - h * E)) / (2 * h)
    W = values(*slope.shape, seed=4)
    W = W if np.iscomplexobj(slope) else W.real
    for route in routes:
        A_bar = gradient(route, f, A, y_bar=W)
        assert_allclose(np.vdot(A_bar, E).real, np.vdot(W, slope).real, rtol=1e-6)
    y_dot = host(torch.func.jvp(f, (to("torch", A),), (to("torch", E),))[1])
    assert np.isnan(y_dot).all() if mixed else np.allclose(y_dot, slope, rtol=1e-7, atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 4)])
def test_smooth_losses_at_repeated_values(shape):
    A = with_values([2, 2, 1], *shape)[0]
    assert_slope(polar_by_svd, A, mixed=True)
    assert_slope(lambda A: projector(A, slice(2)), A, mixed=True)
    assert_slope(lambda A: (svd(A).S ** 3).sum(), A)
    assert_slope(lambda A: (svdvals(A) ** 3).sum(), A)


def test_polar_factor_by_svd_at_the_identity():
    assert_slope(polar_by_svd, np.eye(3), routes=["autograd", "jit"], mixed=True)


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
def test_projectors_at_low_rank(shape):
    A = with_values([2, 0, 0], *shape)[0]
    assert_slope(lambda A: projector(A, slice(1)), A)
    assert_slope(lambda A: projector(A, slice(1, None)), A, mixed=True)


def test_extra_columns_have_the_right_derivative_or_nan():
    A = values(5, 3).real
    assert_slope(lambda A: svd(A).U[:, 3] ** 2, A[:4])
    assert_slope(lambda A: projector(A, slice(3, None)), A, mixed=True)
    assert np.isnan(gradient("autograd", lambda A: svd(A).U[0, 3] ** 2, A)).all()
    assert np.isnan(gradient("autograd", lambda A: svd(A).Vh[3, 0] ** 2, A.T)).all()
    U_dot = rules.frule((rules.NoTangent(), values(5, 3, seed=1).real), svd, A)[1][0]
    assert np.isnan(U_dot[:, 3:]).all()
    assert np.isfinite(U_dot[:, :3]).all()


def test_unused_extra_columns_leave_second_order_alone():
    def loss(A):
        U, _, Vh = svd(A)
        return (U[:, :2] @ Vh)[0, 1]

    A = values(4, 2).real
    expected = hessian("torch", lambda A: polar(A).U[0, 1], A)
    assert_allclose(hessian("torch", loss, A), expected)
    assert_allclose(host(torch.func.hessian(loss)(to("torch", A))), expected)


@pytest.mark.parametrize(
    "loss", [lambda A: ((svdvals(A) - 1) ** 2).sum(), lambda A: polar_by_svd(A)[0, 1]]
)
def test_second_order_at_repeated_values_is_nan(loss):
    assert np.isnan(hessian("torch", loss, np.eye(2))).all()
    forward = torch.func.jacfwd(torch.func.jacfwd(loss))
    assert forward(to("torch", np.eye(2))).isnan().all()


def test_broadening():
    A, E = np.diag([3.0, 2.0]), np.array([[0.0, 1.0], [1.0, 0.0]])
    (U, _, _), (U_dot, _, _) = rules.frule((rules.NoTangent(), E), svd, A, broadening=0.5)
    assert_allclose(abs(U.T @ U_dot), E / 1.5)
    assert_allclose(
        gradient("autograd", lambda A: svd(A, broadening=0.5).S[0], A), [[1, 0], [0, 0]]
    )


def test_broadening_keeps_its_square_in_range():
    def entry(A, broadening):
        return svd(A, broadening=broadening).U[0, 0] ** 2

    A = np.float32(values(3, 2).real * 1e25)
    broadened, plain = [gradient("autograd", entry, A, broadening=b) for b in (1e-12, 0.0)]
    assert_allclose(broadened, plain, rtol=1e-4)
    assert np.isfinite(hessian("torch", lambda A: entry(A, 0.01), np.diag([1.0, 0]))).all()


@pytest.mark.parametrize("shapes", [((2, 2, 3), (2, 2)), ((3, 2), (2, 3, 2)), ((2, 3, 2), (3,))])
def test_lstsq_broadcasts(shapes):
    A, b = [to("torch", values(*shape, seed=i)) for i, shape in enumerate(shapes)]
    assert_allclose(host(lstsq(A, b)), np.linalg.pinv(host(A)) @ host(b))
    check_rule(lstsq, A, b, order=2)


@pytest.mark.parametrize("full", [False, True])
def test_svd_of_a_wide_stack(full):
    A = to("torch", values(2, 2, 3))
    check_rule(svd, A, order=2, invariant=rank_ones, full_matrices=full)


def test_ties_share_the_gradient():
    A, U, Vh = with_values([2, 2, 1, 0], 5, 4)
    for route in "numpy", "autograd":
        assert_allclose(gradient(route, matrix_norm, A, ord=2), U[:, :2] @ Vh[:2] / 2, atol=1e-14)
        assert_allclose(gradient(route, matrix_norm, A, ord="nuc"), U[:, :3] @ Vh[:3], atol=1e-14)
        assert not gradient(route, matrix_norm, A, ord=-2).any()
    first = gradient("numpy", svdvals, A, y_bar=np.eye(4)[0])
    assert_allclose(first, U[:, :2] @ Vh[:2] / 2, atol=1e-14)
    assert_allclose(gradient("numpy", matrix_norm, np.ones((2, 2)), ord=1), 0.5)


def test_tiny_values_are_not_ties():
    s = np.array([1, 1e-18, 1e-20])
    assert_allclose(gradient("numpy", svdvals, np.diag(s), y_bar=1 / s), np.diag(1 / s))


@pytest.mark.parametrize("ord", ORDERS)
def test_every_matrix_norm(ord):
    A = values(2, 3, 2)
    assert_allclose(matrix_norm(A, ord=ord), np.linalg.matrix_norm(A, ord=ord))
    check_rule(matrix_norm, A, ord=ord, keepdims=True)
    assert not gradient("numpy", matrix_norm, np.zeros((3, 2)), ord=ord).any()


@pytest.mark.parametrize(
    ("f", "s", "shape"),
    [
        (polar, [1, 1, 1], (3, 3)),
        (functools.partial(polar, side="left"), [2, 2 + 1e-13, 1], (3, 4)),
        (pinv, [2, 2], (2, 3)),
        (functools.partial(pinv, rtol=0.5), [3, 2, 1], (4, 3)),
        (nuclear, [2, 2 + 1e-13, 1], (4, 3)),
        (spectral, [2, 1, 1], (3, 3)),
    ],
)
def test_second_order_at_hard_points(f, s, shape):
    options = getattr(f, "keywords", {})
    A = to("torch", with_values(s, *shape)[0])
    check_rule(getattr(f, "func", f), A, order=2, kwargs=options)


def test_third_order_of_polar_at_the_identity():
    # The polar factor of [[1, -t], [t, 1]] holds the sine of atan(t), which is t - t³/2 + ...
    t = torch.zeros((), dtype=torch.float64, requires_grad=True)
    y = polar(torch.eye(2) + t * torch.tensor([[0, -1.0], [1, 0]], dtype=t.dtype)).U[1, 0]
    for _ in range(3):
        (y,) = torch.autograd.grad(y, t, create_graph=True)
    assert_allclose(y.item(), -3)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("shape", [(3, 2), (2, 3)])
def test_polar_agrees_with_scipy(shape, side):
    A = values(*shape)
    for ours, theirs in zip(polar(A, side), scipy.linalg.polar(A, side)):
        assert_allclose(ours, theirs, atol=1e-14)
    check_rule(polar, A, side)


def test_polar_of_a_singular_matrix_has_no_gradient():
    A = np.stack([np.diag([1.0, 0]), np.eye(2)])
    A_bar = gradient("autograd", lambda A: polar(A).U, A)
    assert np.isnan(A_bar[0]).all()
    assert np.isfinite(A_bar[1]).all()


@pytest.mark.parametrize(
    "f", [pinv, lambda A: pinv(A, rtol=1e-9), lambda A: lstsq(A, 1 + A[:, :2] ** 2)]
)
def test_constant_rank_to_second_order(f):
    def low_rank(x):
        return f(x[:4] @ x[4:].mT)

    x = to("torch", values(7, 2).real).requires_grad_()
    assert torch.autograd.gradcheck(low_rank, x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(low_rank, x, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize(
    ("f", "degree"),
    [
        (polar_by_svd, 0),
        (lambda A: polar(A).U, 0),
        (lambda A: polar(A).P, 1),
        (pinv, -1),
        (lambda A: lstsq(A[:, :1], A[:, 1]), 0),
        (nuclear, 1),
    ],
)
@pytest.mark.parametrize("size", [1e25, 1e-25])
def test_extreme_scales(f, degree, size):
    A = values(3, 2).real
    W, weight = values(*f(A).shape, seed=1).real, size if degree < 0 else 1
    got = gradient("autograd", f, np.float32(A * size), y_bar=np.float32(W * weight))
    expected = gradient("autograd", f, A, y_bar=W) * size ** (degree - 1) * weight
    assert_allclose(got, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("shape", [(0, 2), (2, 0), (0, 2, 3)])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_empty(library, shape):
    A, b = np.zeros(shape), np.ones(shape[-2])
    for f, *args in (svd, A), (svdvals, A), (polar, A), (pinv, A), (lstsq, A, b):
        check_rule(f, *args, libraries=[library], wrt=[0])
    check_rule(matrix_norm, A, ord=2, libraries=[library])


def test_nan_stays_in_its_own_matrix():
    A = np.stack([np.full((2, 2), np.nan), np.diag([2.0, 1])])
    for f in svdvals, pinv, nuclear, spectral, lambda A: polar(A).U:
        A_bar = gradient("autograd", f, A)
        assert np.isnan(A_bar[0]).all()
        assert np.isfinite(A_bar[1]).all()


def test_integers_and_mixed_dtypes():
    A, b = np.array([[1, 2], [3, 4], [5, 7]]), np.complex64([1, 1j, 2])
    assert_allclose(lstsq(A, b), np.linalg.lstsq(A, b)[0])
    assert_allclose(gradient("numpy", pinv, A), gradient("numpy", pinv, 1.0 * A))
    check_rule(lstsq, 1.0 * A, b)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: svd(np.ones(3)), "svd: expected a matrix"),
        (lambda: svd(np.eye(2), broadening=-1.0), "svd: broadening"),
        (lambda: polar(np.eye(2), "up"), "polar: side"),
        (lambda: lstsq(np.eye(2), np.ones(3)), "lstsq: .* rows"),
        (lambda: lstsq(np.ones((2, 2, 2)), np.ones((3, 2, 1))), "lstsq: .* broadcast"),
        (lambda: matrix_norm(np.eye(2), ord=3), "matrix_norm: ord"),
        (lambda: matrix_norm(np.ones((0, 2)), ord=-2), "matrix_norm: .* empty"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_compiled_and_mapped():
    def loss(A):
        return polar_by_svd(A)[0, 1] + pinv(A)[0, 1]

    A = to("torch", values(2, 3, 2).real)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    expected = [gradient("autograd", compiled, host(a)) for a in A]
    assert_allclose(host(torch.func.vmap(torch.func.grad(loss))(A)), expected)
    assert_allclose(jax.jit(jax.vmap(jax.grad(loss)))(host(A)), expected)
