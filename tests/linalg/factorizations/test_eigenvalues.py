import numpy as np
import pytest
import torch
from torch.func import jacfwd, jacrev

import rules
from rules.linalg import eig, eigh, eigvals, eigvalsh
from rules.linalg.functions.hermitian_functions import sqrtmh
from rules.linalg.solves.general import inv
from rules.testing import check_rule
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import values

Q = np.linalg.qr(values(4, 4).real)[0]
DOUBLE = (Q * [1, 1, 3, 5]) @ Q.T
C, U, W = (M + M.T for M in (values(4, 4, seed=seed).real for seed in (1, 2, 3)))


def projection(A, C):
    V = eigh(A).eigenvectors[:, :2]
    return ((V @ V.mT) * C).sum()


def oblique_projection(A, C):
    w, V = eig(A)
    return (((V * (w.real < 2)) @ inv(V)).real * C).sum()


@pytest.mark.parametrize("gap", [0, 1e-15, 1e-13, 1e-9])
def test_projector_on_a_cluster(gap):
    A = to("torch", (Q * [1, 1 + gap, 3, 5]) @ Q.T).requires_grad_()
    projection(A, to("torch", C)).backward()
    M = np.zeros((4, 4))
    M[:2, 2:] = (Q.T @ C @ Q)[:2, 2:] / np.subtract.outer([1, 1 + gap], [3, 5])
    np.testing.assert_allclose(host(A.grad), Q @ (M + M.T) @ Q.T, atol=1e-13)


def hessians(loss):
    """In a plane through DOUBLE: by central differences, then reverse or forward mode first."""

    def f(z, library="torch"):
        A, u, w, c = (to(library, M) for M in (DOUBLE, U, W, C))
        return loss(A + z[0] * u + z[1] * w, c)

    def change(a, b):
        return sum(s * t * f(s * a + t * b, "numpy") for s in (1, -1) for t in (1, -1))

    steps = 1e-4 * np.eye(2)
    z = torch.zeros(2, dtype=torch.float64)
    found = [host(outer(inner(f))(z)) for inner in (jacrev, jacfwd) for outer in (jacrev, jacfwd)]
    return np.array([[change(a, b) for a in steps] for b in steps]) / 4e-8, found


@pytest.mark.parametrize(
    ("loss", "right"),
    [
        (projection, 2),
        (oblique_projection, 2),
        (lambda A, C: eigvalsh(A)[:2].sum(), 2),
        (lambda A, C: eigvalsh(A)[-1] ** 2, 1),
        (lambda A, C: ((eigvalsh(A) - 1) ** 2).sum(), 0),
        (lambda A, C: (eigvals(A) ** 2).sum().real, 0),
    ],
)
def test_second_order_at_a_double_eigenvalue_is_right_or_nan(loss, right):
    want, found = hessians(loss)
    for i, got in enumerate(found):
        if i < right or not np.isnan(got).all():
            np.testing.assert_allclose(got, want, atol=1e-5 * np.abs(want).max())


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_ties_split_evenly(route):
    got = gradient(route, eigvalsh, DOUBLE, y_bar=np.array([1.0, 0, 0, 0]))
    np.testing.assert_allclose(got, Q[:, :2] @ Q[:, :2].T / 2, atol=1e-14)


def test_small_eigenvalues_of_a_graded_matrix_are_not_tied():
    w = np.array([1e-20, 1e-18, 1])
    np.testing.assert_allclose(gradient("numpy", eigvalsh, np.diag(w), y_bar=1 / w), np.diag(1 / w))


def test_a_cotangent_whose_square_overflows():
    _, pullback = rules.rrule(eigh, np.diag(np.float32([1, 2])))
    A_bar = pullback((0.0, np.float32([[0, 1e30], [0, 0]])))[1]
    np.testing.assert_allclose(np.abs(A_bar), [[0, 5e29], [5e29, 0]], rtol=1e-6)


def test_broadening_is_lorentzian():
    dots = rules.NoTangent(), np.array([[0.0, 1], [1, 0]])
    (_, V), (_, V_dot) = rules.frule(dots, eigh, np.diag([0, 0.1]), broadening=0.03)
    np.testing.assert_allclose(np.abs(V.T @ V_dot), [[0, 2.5], [2.5, 0]])
    A_bar = rules.rrule(eigh, np.diag([0, 0.1]), broadening=0.03)[1]((0.0, V_dot))[1]
    np.testing.assert_allclose(A_bar, 2.5**2 * dots[1])


@pytest.mark.parametrize("A", [values(3, 3), np.array([[0.1, -2, 0], [1, 0, 0.3], [0.2, 0, 3]])])
def test_eig_follows_the_phases_that_it_returns(A):
    check_rule(eig, A)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_a_defective_matrix_gives_nan_and_spares_its_neighbour(route):
    jordan, identity = gradient(route, eigvals, np.array([[[1.0, 1], [0, 1]], np.eye(2)]))
    assert np.isnan(jordan).all()
    np.testing.assert_allclose(identity, np.eye(2))


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize("shape", [(2, 0, 0), (0, 2, 2)])
def test_empty(route, shape):
    for f in (eigvalsh, eigvals, sqrtmh):
        assert gradient(route, f, np.zeros(shape)).shape == shape


@pytest.mark.parametrize("f", [eig, eigh, sqrtmh])
def test_empty_at_second_order(f):
    check_rule(f, np.zeros((0, 0)), libraries=["torch"], order=2)


def test_nan_stays_nan(library):
    assert np.isnan(host(eigvalsh(to(library, np.diag([np.nan, 1]))))).any()


def test_bad_input():
    for f in (eig, eigh, eigvals, eigvalsh):
        with pytest.raises(ValueError, match=f"{f.__name__}: expected a square"):
            f(np.ones(3))
    with pytest.raises(ValueError, match="eigh: broadening"):
        eigh(DOUBLE, broadening=-1.0)
