import jax
import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules import NoTangent, frule, rrule, unthunk
from rules.backends import BACKENDS
from rules.linalg import slogdet
from rules.linalg.determinants.log_determinants import logdet
from rules.linalg.factorizations.elimination import cholesky, lu
from rules.linalg.factorizations.orthogonalization import qr
from rules.linalg.solves import general as solves
from rules.linalg.solves.general import inv, solve
from rules.linalg.solves.triangular import cho_solve, solve_triangular
from rules.testing import check_rule
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import ROW, STACK, values

EAGER = ["numpy", "torch"]
GOOD, VECTOR = STACK[0].real, ROW.real

OF_A_MATRIX = {
    "inv": inv,
    "solve": lambda A: solve(A, VECTOR),
    "solve, pos": lambda A: solve(A, VECTOR, assume_a="pos"),
    "solve_triangular": lambda A: solve_triangular(A, VECTOR),
    "cho_solve": lambda A: cho_solve((A, True), VECTOR),
    "cholesky": cholesky,
    "logdet, pos": lambda A: logdet(A, assume_a="pos"),
    "logdet": logdet,
    "slogdet": lambda A: slogdet(A).logabsdet,
    "lu": lambda A: lu(A).U,
    "qr": lambda A: qr(A).R,
}


def regular(*shape):
    return values(*shape, low=-1, high=1) + 3 * np.eye(*shape[-2:])


@pytest.mark.parametrize("name", OF_A_MATRIX)
@rules.masked()
def test_a_singular_member_gives_nan_and_spoils_no_neighbour(name):
    f, A = OF_A_MATRIX[name], to("torch", [GOOD, np.diag([1.0, 0, 2])]).requires_grad_()
    y = f(A)
    (both,) = torch.autograd.grad(y.sum(), A, retain_graph=True)
    (first,) = torch.autograd.grad(y[0].sum(), A)
    assert name in ("lu", "qr") or not y[1].isfinite().any()
    assert both[1].isnan().any() and not both[1].nan_to_num().any() and not first[1].any()
    assert_allclose(host(first[0]), gradient("autograd", f, GOOD), atol=1e-14)
    assert_array_equal(host(both[0]), host(first[0]))
    assert not torch.func.jvp(f, (A.detach(),), (torch.ones_like(A),))[1][1].isfinite().all()


@pytest.mark.parametrize("name", ["inv", "solve", "solve, pos", "solve_triangular", "cholesky"])
@pytest.mark.parametrize("library", ["numpy", "jax"])
def test_a_zero_pivot_gives_nan_throughout(name, library):
    assert np.isnan(host(OF_A_MATRIX[name](to(library, np.diag([1.0, 0, 2]))))).all()


@pytest.mark.parametrize("name", ["solve, pos", "cholesky", "logdet, pos"])
def test_an_indefinite_matrix_gives_nan(name, library):
    # Its diagonal and its determinant are positive.
    assert np.isnan(host(OF_A_MATRIX[name](to(library, 2 - np.eye(3))))).all()


@pytest.mark.parametrize("library", EAGER)
def test_rescaling_does_not_round_a_zero_pivot_away(library):
    rng, seen = np.random.default_rng(0), 0
    for _ in range(40):
        A = to(library, 1.0 * rng.integers(-9, 9, (4, 3)) @ rng.integers(-9, 9, (3, 4)))
        if not host(BACKENDS[library].linalg.lu_factor(A)[0]).diagonal().all():
            seen += 1
            y, pullback = rrule(logdet, A)
            assert y == -np.inf and np.isnan(host(pullback(1.0)[1])).all()
    assert seen


@pytest.mark.parametrize("library", EAGER)
def test_logdet_of_a_negative_determinant(library):
    A = np.diag([-2.0, 1, 1])
    assert np.isnan(host(logdet(to(library, A)))) and np.isnan(gradient(library, logdet, A)).all()
    assert_allclose(host(logdet(to(library, A + 0j))), np.log(-2 + 0j))


@pytest.mark.parametrize("library", EAGER)
@pytest.mark.parametrize("trans", ["N", "T", "C"])
@pytest.mark.parametrize(("lower", "unit"), [(False, True), (True, False)])
def test_solve_triangular_reads_what_scipy_does(library, trans, lower, unit):
    read = np.tri(3, k=-unit, dtype=bool)
    A = np.where(read if lower else read.T, STACK[0], np.nan)
    want = scipy.linalg.solve_triangular(STACK[0], ROW, trans, lower, unit)
    x, pullback = rrule(solve_triangular, to(library, A), to(library, ROW), trans, lower, unit)
    assert_allclose(host(x), want)
    assert_array_equal(host(pullback(x)[1]) == 0, np.isnan(A))
    check_rule(solve_triangular, STACK[0], ROW, trans, lower, unit, libraries=[library])


@pytest.mark.parametrize("library", EAGER)
def test_values(library):
    A, b = STACK[0], values(2, 3, 2)
    H = (A + A.conj().T) / 2
    M, B, L = to(library, A), to(library, b), np.linalg.cholesky(H)
    for got, want in [
        (solve(M, B), np.linalg.solve(A, b)),
        (solve(M, B, assume_a="pos"), np.linalg.solve(H, b)),
        (cho_solve((cholesky(M), True), B), np.linalg.solve(H, b)),
        (cho_solve((cholesky(M, upper=True), False), B), np.linalg.solve(H, b)),
        (cholesky(M), L),
        (logdet(M), np.log(np.linalg.det(A))),
        (logdet(M, assume_a="pos"), np.linalg.slogdet(H)[1]),
        *zip(lu(to(library, A[[1, 2, 0]]), True), scipy.linalg.lu(A[[1, 2, 0]], True)),
        (lu(to(library, A[[1, 2, 0]]), p_indices=True).P, [1, 2, 0]),
    ]:
        assert_allclose(host(got), want, atol=1e-14)


def test_matrices_large_enough_to_be_split(library):
    rng, n = np.random.default_rng(0), 131
    A, W = np.eye(n) + rng.standard_normal((2, n, n, 2)) @ [1, 1j] / n
    H, shuffled = (A + A.conj().T) / 2, rng.permutation(A)
    route = "jit" if library == "jax" else library
    got = gradient(route, logdet, A, assume_a="pos")
    assert_allclose(got, np.linalg.inv(H), atol=1e-14)
    want = gradient("autograd", torch.linalg.inv, shuffled, y_bar=W)
    assert_allclose(gradient(route, inv, shuffled, y_bar=W), want, atol=1e-13)
    want = gradient("autograd", lambda A: torch.linalg.cholesky((A + A.mH) / 2), A, y_bar=W)
    assert_allclose(gradient(route, cholesky, A, y_bar=W), want, atol=1e-13)


@pytest.mark.parametrize("shape", [(2, 4), (2, 3, 3), (4, 1), (0, 2), (2, 0)], ids=str)
def test_factorizations_of_every_shape(shape):
    A, options = values(*shape), {"libraries": EAGER, "order": 2}
    check_rule(qr, A, mode="complete", **options)
    check_rule(lu, A, len(shape) == 3, **options)


@pytest.mark.parametrize(
    ("a", "b"), [((2, 1, 3, 3), (2, 3, 1)), ((0, 0), (0,)), ((3, 3), (0, 3, 2))]
)
def test_broadcast_empty_and_mixed_systems(a, b):
    A, b = regular(*a).real, values(*b)
    check_rule(solve, A, b, libraries=EAGER)
    check_rule(solve, A, b, assume_a="pos", libraries=EAGER)
    check_rule(cho_solve, (A, True), b, libraries=EAGER)


@pytest.mark.parametrize("library", EAGER)
def test_integers(library):
    A, b = to(library, [[2, 1], [1, 3]]), to(library, [3, 4])
    x, pullback = rrule(solve, A, b)
    assert_allclose(host(x), 1, rtol=1e-6)
    assert_allclose(host(pullback(1.0)[1]), [[-0.4, -0.4], [-0.2, -0.2]], rtol=1e-6)


@pytest.mark.parametrize("library", EAGER)
@pytest.mark.parametrize("f", [qr, lu])
def test_a_pivot_that_is_rounding_error_has_no_derivative(library, f):
    A = values(4, 3).real
    A[:, 1] = A[:, 0] / 3.7
    A = to(library, A)
    y, pullback = rrule(f, A)
    assert np.isfinite(host(y[-1])).all() and np.isnan(host(pullback(y)[1])).any()
    assert np.isnan(host(frule((NoTangent(), A + 1), f, A)[1][-1])).any()


def test_lu_is_smooth_where_only_the_last_pivot_is_zero():
    check_rule(lu, np.array([[4.0, 2], [2, 1]]), libraries=EAGER, order=2)


@pytest.mark.parametrize(
    "A", [np.eye(3, 2), np.array([[3.0, 1], [4, 2], [0, 0]])], ids=["I", "flat"]
)
def test_a_completion_that_jumps_has_no_derivative(A):
    assert np.isnan(gradient("autograd", lambda A: qr(A, mode="complete").Q, A)).all()
    leading = gradient("autograd", lambda A: qr(A, mode="complete").Q[:, :2], A)
    assert_allclose(leading, gradient("autograd", lambda A: torch.linalg.qr(A).Q, A), atol=1e-14)


@pytest.mark.parametrize("route", ["autograd", "jit"])
@pytest.mark.parametrize("name", ["inv", "solve", "solve, pos", "logdet, pos", "cholesky"])
def test_one_factorization_serves_value_and_gradient(route, name, monkeypatch):
    backend, calls = BACKENDS["torch" if route == "autograd" else "jax"], []
    module, kernel = (
        (backend.linalg, "lu_factor") if name in ("inv", "solve") else (backend.solves, "cholesky")
    )
    factor = getattr(module, kernel)

    def counted(A):
        if route == "jit":
            jax.debug.callback(lambda: calls.append(1))
        else:
            calls.append(1)
        return factor(A)

    monkeypatch.setattr(module, kernel, counted)
    gradient(route, OF_A_MATRIX[name], GOOD)
    jax.effects_barrier()
    assert len(calls) == 1


def test_the_cotangent_of_the_matrix_is_formed_only_on_demand(monkeypatch):
    _, pullback = rrule(solve, GOOD, VECTOR)
    monkeypatch.setattr(solves, "matmul", None)
    b_bar = unthunk(pullback(VECTOR, lazy=True)[2])
    assert_allclose(b_bar, np.linalg.solve(GOOD.T, VECTOR))


def test_under_torch_compile():
    def loss(A):
        return solve(A, A[0], assume_a="pos").sum() + logdet(A, assume_a="pos") + lu(A).U.sum()

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    assert_allclose(gradient("autograd", compiled, GOOD), gradient("autograd", loss, GOOD))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: inv(np.ones((2, 3))), "inv.*square"),
        (lambda: solve(np.ones(3), VECTOR), "solve.*square"),
        (lambda: solve(GOOD, np.ones(2)), "solve.*does not fit"),
        (lambda: solve(GOOD, np.ones(())), "solve.*does not fit"),
        (lambda: solve(STACK, np.ones((3, 3, 1))), "solve.*does not fit"),
        (lambda: solve(GOOD, VECTOR, assume_a="sym"), "solve.*assume_a"),
        (lambda: logdet(GOOD, assume_a="sym"), "logdet.*assume_a"),
        (lambda: solve_triangular(GOOD, VECTOR, 3), "solve_triangular.*trans"),
        (lambda: cho_solve(GOOD, VECTOR), "cho_solve.*pair"),
        (lambda: cho_solve((GOOD, True), np.ones(2)), "cho_solve.*does not fit"),
        (lambda: cholesky(np.ones((2, 3))), "cholesky.*square"),
        (lambda: lu(VECTOR), "lu.*matrix"),
        (lambda: qr(GOOD, mode="raw"), "qr.*mode"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
