"""expm, sqrtm, logm and the Sylvester solvers at defective, singular and badly scaled input."""

import math

import jax
import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose

import rules
from rules.linalg.functions.exponential import expm
from rules.linalg.functions.roots import logm, sqrtm
from rules.linalg.functions.sylvester import (
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
    solve_sylvester,
)
from rules.testing import check_rule
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import SQUARE, STACK, X, values

# JAX shares the formulas and NumPy's Schur form, and compiles for seconds at each new shape.
eager = pytest.mark.parametrize("library", ["numpy", "torch"])

N = np.eye(4, k=1)
EYE = np.eye(4)
RIGHT = values(4, 4, seed=1).real
TURN = np.array([[0.0, 1.0], [-1.0, 0.0]])


def rotated(A):
    Q = np.linalg.qr(values(*A.shape).real)[0]
    return Q @ A @ Q.T


def call(library, f, *args):
    return host(f(*[to(library, x) for x in args]))


def assert_close(actual, expected, tolerance=1e-12):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * abs(expected).max(), equal_nan=False)


@eager
@pytest.mark.parametrize("basis", [np.copy, np.transpose, rotated])
def test_the_series_end_at_a_jordan_block(library, basis):
    series = {
        expm: math.e * (EYE + N + N @ N / 2 + N @ N @ N / 6),
        sqrtm: EYE + N / 2 - N @ N / 8 + N @ N @ N / 16,
        logm: N - N @ N / 2 + N @ N @ N / 3,
    }
    for f, expected in series.items():
        assert_close(call(library, f, basis(EYE + N)), basis(expected))


@pytest.mark.parametrize("f", [expm, sqrtm, logm])
@pytest.mark.parametrize(
    "A", [np.eye(2), np.array([[0.0, 1], [-1, 2]])], ids=["identity", "defective"]
)
def test_two_orders_at_repeated_eigenvalues(f, A):
    check_rule(f, A, libraries=["torch"], order=2)


@pytest.mark.parametrize(("f", "expected"), [(expm, math.e), (sqrtm, 3 / 8), (logm, 2)])
def test_third_derivative(f, expected):
    t = torch.ones((), dtype=torch.float64, requires_grad=True)
    y = f(t * torch.eye(2, dtype=t.dtype))[0, 0]
    for _ in range(3):
        (y,) = torch.autograd.grad(y, t, create_graph=True)
    assert y.item() == pytest.approx(expected, rel=1e-11)


def test_batches_broadcast_and_dtypes_mix():
    pair, options = STACK[:, :2, :2].real, {"libraries": ["numpy", "torch"]}
    for f in (expm, sqrtm, logm):
        check_rule(f, pair * np.array([0.1, 1.5])[:, None, None], **options)
    check_rule(solve_sylvester, pair, STACK[0, :1, :1], X[:, :1].real, **options)
    check_rule(solve_continuous_lyapunov, pair[0], pair, **options)
    check_rule(solve_discrete_lyapunov, pair, X[:, :2], "direct", **options)


@eager
@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3)])
def test_empty(library, shape):
    A = np.zeros(shape)
    solvers = [(solve_sylvester, 3), (solve_continuous_lyapunov, 2), (solve_discrete_lyapunov, 2)]
    for f, count in [(expm, 1), (sqrtm, 1), (logm, 1), *solvers]:
        assert call(library, f, *[A] * count).shape == shape
        assert gradient(library, f, *[A] * count).shape == shape


@eager
def test_integers(library):
    A = np.array([[4, 1], [0, 9]])
    for f in (expm, sqrtm, logm):
        assert_close(call(library, f, A), getattr(scipy.linalg, f.__name__)(A), 1e-5)
    assert_close(
        gradient(library, solve_sylvester, A, A, A),
        gradient("numpy", solve_sylvester, *[1.0 * A] * 3),
        1e-5,
    )


@eager
def test_a_large_entry_does_not_erase_the_rest_of_an_exponential(library):
    expected = [[math.e, 1e20 * math.sinh(1)], [0, 1 / math.e]]
    assert_allclose(call(library, expm, [[1, 1e20], [0, -1]]), expected, rtol=1e-13)
    stiff = gradient(library, expm, np.diag([-1e30, 1]))
    assert_allclose(stiff, math.e * np.array([[0, 1e-30], [1e-30, 1]]), rtol=1e-13)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jax.vmap", "torch.vmap", "compile"])
def test_expm_of_a_batch_whose_norms_differ(route):
    A = np.array([1e-9 * RIGHT, RIGHT, 30 * RIGHT, 1e6 * (RIGHT - RIGHT.T), np.nan * RIGHT])
    expected = [scipy.linalg.expm_frechet(M.T, np.ones((4, 4)))[1] for M in A[:-1]]

    def loss(A):
        return expm(A).sum()

    if route == "jax.vmap":
        A_bar = jax.jit(jax.vmap(jax.grad(loss)))(A)
    elif route == "torch.vmap":
        A_bar = torch.vmap(torch.func.grad(loss))(torch.tensor(A))
    elif route == "compile":
        A = torch.tensor(A, requires_grad=True)
        (A_bar,) = torch.autograd.grad(
            torch.compile(loss, fullgraph=True, backend="aot_eager")(A), A
        )
    else:
        A_bar = gradient(route, expm, A)
    for *pair, tolerance in zip(host(A_bar), expected, [1e-14, 1e-13, 1e-11, 1e-7]):
        assert_close(*pair, tolerance)
    assert np.isnan(host(A_bar)[-1]).all()


@pytest.mark.parametrize("f", [sqrtm, logm])
@eager
def test_no_real_principal_value_is_nan(library, f):
    negative = [np.diag([-1.0, 2, 3, 4]), -EYE, N - EYE, np.diag([-1.0, -1, 2, 2])]
    for A in [*negative, *map(rotated, negative), N, np.nan * EYE]:
        assert np.isnan(call(library, f, A)).all()


@eager
def test_a_complex_matrix_takes_the_upper_side_of_the_cut(library):
    A = rotated(np.diag([-4, -4, 1, 1 + 0j]))
    assert_close(call(library, sqrtm, A), rotated(np.diag([2j, 2j, 1, 1])))
    assert_close(call(library, logm, A), rotated(np.diag([1, 1, 0, 0]) * np.log(-4 + 0j)))


@eager
def test_a_rotation_by_almost_half_a_turn(library):
    assert_close(call(library, logm, scipy.linalg.expm(3.14 * TURN)), 3.14 * TURN)


@eager
def test_a_singular_matrix_has_a_root_but_no_derivative(library):
    A = rotated(np.diag([0.0, 0, 1, 4]))
    assert_close(call(library, sqrtm, A), rotated(np.diag([0.0, 0, 1, 2])), 1e-7)
    assert np.isnan(call(library, logm, A)).all()
    assert np.isnan(gradient(library, sqrtm, A)).all()
    assert (gradient(library, sqrtm, A, y_bar=0 * A) == 0).all()


EQUATIONS = {
    "mixed signs": (np.diag([1.0, -2, 3, -4]), np.diag([0.5, -1.5, 2.5, -3.5])),
    "imaginary": (np.kron(np.diag([1, 3]), TURN), np.kron(np.diag([2, 4]), TURN)),
    "defective": (2 * EYE + N, N),
}


@eager
@pytest.mark.parametrize("name", EQUATIONS)
def test_sylvester_with_any_spectra(library, name):
    A, B = map(rotated, EQUATIONS[name])
    X = call(library, solve_sylvester, A, B, RIGHT)
    assert_close(A @ X + X @ B, RIGHT)


@pytest.mark.parametrize("A", [np.diag([0.3, -2, 3, -4]), 2 * EYE + N], ids=["mixed", "defective"])
@eager
def test_lyapunov_with_unstable_coefficients(library, A):
    A = rotated(A)
    X = call(library, solve_continuous_lyapunov, A, RIGHT)
    assert_close(A @ X + X @ A.T, RIGHT)
    X = call(library, solve_discrete_lyapunov, A, RIGHT)
    assert_close(X - A @ X @ A.T, RIGHT)


@eager
def test_a_singular_equation_is_nan(library):
    for A in np.kron(np.eye(2), TURN), rotated(np.diag([1.0, -1, 2, 3])):
        assert np.isnan(call(library, solve_continuous_lyapunov, A, RIGHT)).all()
        assert np.isnan(call(library, solve_discrete_lyapunov, A, RIGHT)).all()
    assert np.isnan(call(library, solve_sylvester, rotated(EYE + N), -EYE, RIGHT)).all()


@eager
def test_a_defective_matrix_large_enough_to_be_halved(library):
    A, C = rotated(3 * np.eye(70) + np.eye(70, k=1)), values(70, 70).real
    assert_close(np.linalg.matrix_power(call(library, sqrtm, A), 2), A)
    assert_close(scipy.linalg.expm(call(library, logm, A)), A)
    X = call(library, solve_discrete_lyapunov, A, C)
    assert_close(X - A @ X @ A.T, C)


@pytest.mark.parametrize("f", [sqrtm, logm])
def test_the_pullback_does_not_factor_again(f, monkeypatch):
    _, pullback = rules.rrule(f, SQUARE)
    monkeypatch.delattr(scipy.linalg, "schur")
    assert np.isfinite(pullback(SQUARE)[1]).all()


def test_bad_input_names_the_function():
    for f in (expm, sqrtm, logm):
        with pytest.raises(ValueError, match=f"{f.__name__}: expected a square"):
            f(X)
    with pytest.raises(ValueError, match="solve_sylvester: q must"):
        solve_sylvester(EYE, EYE, X)
    with pytest.raises(ValueError, match="solve_continuous_lyapunov"):
        solve_continuous_lyapunov(STACK, np.ones((5, 3, 3)))
    with pytest.raises(ValueError, match="solve_discrete_lyapunov: method"):
        solve_discrete_lyapunov(EYE, EYE, method="other")


@pytest.mark.parametrize(("dtype", "bits", "tol"), [("float64", 50, 1e-13), ("float32", 12, 1e-5)])
def test_expm_does_not_depend_on_units(library, dtype, bits, tol):
    """exp(D A D⁻¹) = D exp(A) D⁻¹, exactly for powers of two."""
    A, G = np.random.default_rng(0).normal(size=(2, 6, 6))
    d = 2.0 ** np.linspace(0, bits, 6).round()
    units = d[:, None] / d
    Y, pullback = rules.rrule(expm, to(library, (A * units).astype(dtype)))
    A_bar = pullback(to(library, (G / units).astype(dtype)))[1]
    expected = scipy.linalg.expm(A), scipy.linalg.expm_frechet(A.T, G)[1]
    for found, true in zip((host(Y) / units, host(A_bar) * units), expected):
        assert_allclose(found, true, rtol=0, atol=tol * abs(true).max())
