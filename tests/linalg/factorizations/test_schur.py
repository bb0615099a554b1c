"""The Schur form: SciPy's factors, their differences, and NaN where they have no derivative."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules.authoring import composite
from rules.linalg import schur
from tests.support.libraries import ROUTES, gradient
from tests.support.samples.table import normal

scipy_schur = rules.wrap(scipy.linalg.schur)


def tangents(f, A, E, **options):
    return rules.frule((rules.NoTangent(), E), f, A, **options)[1][:2]


def cotangent(f, A, T_bar, Z_bar, **options):
    y, pullback = rules.rrule(f, A, **options)
    return pullback((T_bar, Z_bar, *[rules.NoTangent()] * (len(y) - 2)))[1]


def similar(T, orthogonal=True):
    S = normal(*np.shape(T), seed=3)
    S = np.linalg.qr(S).Q if orthogonal else S
    return S @ T @ np.linalg.inv(S)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 12])
@pytest.mark.parametrize("kind", ["real", "complex", "sorted"])
def test_both_modes_follow_the_factors(n, kind):
    A, E, T_bar, Z_bar = normal(4, n, n, complex=kind == "complex")
    f, options = (scipy_schur, {"sort": "lhp"}) if kind == "sorted" else (schur, {})
    T, Z, *_ = f(A, **options)
    assert_allclose(Z @ T @ Z.conj().T, A, atol=1e-13)

    def near(t):
        """One more QR step can change the sign of a real column."""
        S, Y, *_ = f(A + t * E, **options)
        signs = np.sign(np.sum(Y.conj() * Z, axis=0).real)
        return np.stack([signs[:, None] * S * signs, Y * signs])

    T_dot, Z_dot = dots = tangents(f, A, E, **options)
    assert_allclose(dots, (near(1e-6) - near(-1e-6)) / 2e-6, rtol=1e-6, atol=1e-7)
    slope = np.vdot(cotangent(f, A, T_bar, Z_bar, **options), E).real
    assert slope == pytest.approx((np.vdot(T_bar, T_dot) + np.vdot(Z_bar, Z_dot)).real)


def test_real_factors_are_scipys_and_complex_columns_have_a_positive_largest_entry():
    A = normal(2, 6, 6)
    assert_array_equal(schur(A), scipy.linalg.schur(A))
    T, Z = schur(A, "complex")
    assert_array_equal(T, np.triu(T))
    assert_allclose(Z.real.max(axis=-2), abs(Z).max(axis=-2))


def test_second_order_with_two_blocks():
    A = np.triu(normal(5, 5)) + np.diag([3.0, 0, 0, -4], -1) + np.diag([-5.0, 0, 0, 2], 1)
    A, (E, V, W) = similar(A), normal(3, 5, 5)
    assert np.count_nonzero(np.tril(schur(A).T, -1)) == 2
    slope = rules.grad(lambda A: np.sum(V * schur(A).T ** 2 + W * schur(A).Z ** 2))
    expected = (slope(A + 1e-6 * E) - slope(A - 1e-6 * E)) / 2e-6
    assert_allclose(rules.grad(lambda A: np.sum(E * slope(A)))(A), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.sweep(one_in=1, on_jax=2)
@pytest.mark.parametrize("route", ROUTES)
def test_the_norm_of_the_triangle_is_that_of_the_matrix(route):
    A = normal(4, 4)
    f = composite(lambda A: rules.base.sum(schur(A).T ** 2))
    assert_allclose(gradient(route, f, A), 2 * A, atol=1e-12)


NOT_SMOOTH = {
    "zero": np.zeros((3, 3)),
    "identity": np.eye(3),
    "repeated": similar(np.diag([1.0, 1, 3])),
    "repeated, oblique": similar(np.diag([1.0, 1, 3]), orthogonal=False),
    "Jordan": np.eye(3) + np.eye(3, k=1),
    "hidden Jordan": similar(np.diag([1.0, 1, 3]) + np.eye(3, k=1)),
    "hidden nilpotent": similar(np.eye(4, k=1), orthogonal=False),
    "repeated pair": similar(np.kron(np.eye(2), [[1, 4.0], [-1, 1]])),
    "rotation": np.array([[0.6, -0.8], [0.8, 0.6]]),
    "hidden rotation": similar(scipy.linalg.block_diag([[0.6, -0.8], [0.8, 0.6]], 3)),
    "not finite": np.diag([1, np.inf]),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", NOT_SMOOTH)
def test_nan_where_there_is_no_derivative(name, dtype):
    A = NOT_SMOOTH[name].astype(dtype)
    E = normal(*A.shape).astype(dtype)
    assert np.isnan(cotangent(schur, A, E, E)).all()
    assert all(np.isnan(dot[0]).all() for dot in tangents(schur, A, E))


SMOOTH = {
    "graded": np.diag([1e-15, 2e-15, 1.0]),
    "far from normal": np.array([[1, 1e9], [0, 2]]),
    "decoupled": scipy.linalg.block_diag(1e-9 * normal(2, 2), 1e6 * normal(2, 2, seed=1)),
    "close": similar(np.diag([1, 1 + 1e-9, 3])),
    "huge": 1e200 * normal(3, 3),
    "tiny": 1e-200 * normal(3, 3),
    "integers": np.array([[1, -4], [1, 2]]),
    "large, in single precision": normal(200, 200).astype("float32"),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_the_trace_at_awkward_matrices(name):
    eye = np.eye(len(A := SMOOTH[name]))
    assert_allclose(cotangent(schur, A, eye, 0 * eye), eye, atol=1e-5)


def test_a_matrix_that_the_loss_leaves_out_spoils_nothing():
    A = np.stack([normal(3, 3), np.eye(3)])
    A_bar = rules.grad(lambda A: np.sum(schur(A).T[0] ** 2))(A)
    assert_allclose(A_bar, [2 * A[0], np.zeros((3, 3))], atol=1e-13)


def test_what_depends_on_scipys_phases_is_nan():
    A, E = normal(2, 4, 4)

    def invariant(A, f):
        T, Z = f(A, "complex")
        return np.sum(E * abs(T) ** 2) + np.sum(E * abs(Z) ** 2) + T[0, 0].imag

    for transform in rules.grad, lambda f: rules.grad(lambda *a: np.sum(E * rules.grad(f)(*a))):
        assert_allclose(transform(invariant)(A, scipy_schur), transform(invariant)(A, schur))
    for part in 0, 1:
        loss = lambda A, part=part: scipy_schur(A, "complex")[part][0, 1].real  # noqa: E731
        assert np.isnan(rules.grad(loss)(A)).all()
    T_dot, Z_dot = tangents(scipy_schur, A, E, output="complex")
    assert np.isnan(Z_dot).all() and np.isnan(T_dot[np.triu_indices(4, 1)]).all()
    assert_allclose(np.diag(T_dot), np.diag(tangents(schur, A, E, output="complex")[0]))


def test_bad_input():
    with pytest.raises(ValueError, match="schur: output must be"):
        schur(np.eye(2), "upper")
    with pytest.raises(ValueError, match="schur: expected a square"):
        schur(np.ones((2, 3)))


@pytest.mark.parametrize("output", ["real", "complex"])
def test_a_sorted_subspace_has_a_gradient_though_its_eigenvalues_repeat(output):
    """A regulator for a point mass in a plane, whose two axes are alike."""
    A, B = np.kron(np.eye(2), [[0.0, 1], [0, 0]]), np.kron(np.eye(2), [[0.0], [1]])
    weights, E = normal(2, 4, 4)

    def basis(A):
        H = np.block([[A, -B @ B.T], [-np.eye(4), -A.T]])
        return scipy_schur(H, output, sort="lhp")[1][:, :4]

    def cost(A):
        Z = basis(A)
        return np.sum(weights * (Z[4:] @ np.linalg.inv(Z[:4])).real)

    def exact(A):
        return np.sum(weights * rules.linalg.solve_continuous_are(A, B, np.eye(4), np.eye(2)))

    assert_allclose(rules.grad(cost)(A), rules.grad(exact)(A), atol=1e-11)
    assert np.isnan(rules.grad(lambda A: np.sum(weights * basis(A)[:4].real))(A)).all()
    got, expected = (
        rules.grad(lambda A, f=f: np.sum(rules.grad(f)(A) * E))(A) for f in (cost, exact)
    )
    assert_allclose(got, expected, atol=1e-9)


def test_sorting_does_not_part_eigenvalues_that_are_equal_to_rounding():
    def span(A):
        Z = scipy_schur(A, sort="lhp")[1][:, :2]
        return (Z @ Z.T)[0, 1]

    assert np.isnan(
        rules.grad(span)(np.array([[-1, 0, 0], [0, -1e-20, 1], [0, 1e-40, 1e-20]]))
    ).all()
