"""`expm_multiply`, against the dense exponential and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import scipy.stats
import torch

import rules
from rules import base, linalg
from rules.authoring import composite
from rules.linalg import Operator, Sparse, expm_multiply
from rules.linalg.structures import actions
from rules.testing import check_rule
from tests.support.libraries import gradient, host, to
from tests.support.matrices import cases, matrix, normal, right_side


@pytest.fixture(autouse=True)
def _by_steps(monkeypatch):
    monkeypatch.setattr(actions, "SMALL", 0)
    monkeypatch.setattr(actions, "SMALL_ARRAY", 0)


def sparse(A):
    rows, columns = np.indices(A.shape[-2:]).reshape(2, -1)
    return Sparse(base.reshape(A, (*A.shape[:-2], -1)), rows, columns, tuple(A.shape[-2:]))


def operator(A):
    return Operator(lambda A, x: (A @ x[..., None])[..., 0], A, tuple(A.shape))


FORMS = {"sparse": sparse, "operator": operator, "array": lambda A: A}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
both = pytest.mark.parametrize("form", [sparse, operator])
RNG = np.random.default_rng(0)
SECOND = np.eye(9, k=1) + np.eye(9, k=-1) - 2 * np.eye(9)
RATES = RNG.uniform(0, 9, (9, 9)) * (np.arange(9) % 4 > 0)[:, None] * (1 - np.eye(9))
HARD = {
    "absorbing": (RATES - np.diag(RATES.sum(axis=1))).T,
    "stiff": 30 * SECOND,
    "decaying": SECOND - 300 * np.eye(9),
    "unitary": 20j * (SECOND + np.diag(np.arange(9) / 9)),
    "jordan": 30 * np.eye(9, k=1) - np.eye(9),
    "zero": np.zeros((9, 9)),
    "tiny": 1e-200 * SECOND,
}


def assert_near(got, wanted, tol):
    assert np.abs(host(got) - wanted).max() <= tol * np.abs(wanted).max()


@pytest.mark.sweep(one_in=3)
@both
@pytest.mark.parametrize("name", HARD)
def test_hard_matrices(form, name):
    A = HARD[name]
    b, u = normal(np.random.default_rng(1), (2, 9), A.dtype)
    y, pullback = rules.rrule(expm_multiply, form(A), b)
    _, A_bar, b_bar = pullback(u)
    X, L = scipy.linalg.expm_frechet(A.conj().T, np.outer(u, b.conj()))
    assert_near(y, X.conj().T @ b, 1e-12)
    assert_near(b_bar, X @ u, 1e-12)
    assert_near(A_bar.values.reshape(9, 9) if form is sparse else A_bar.params, L, 1e-12)


@both
def test_a_nilpotent_matrix_is_not_judged_by_its_norm(form):
    A, b = 1e9 * np.eye(9, k=4), np.cos(np.arange(9))
    assert np.allclose(expm_multiply(form(A), b), b + A @ b + A @ A @ b / 2, 1e-14, 0)


@pytest.mark.sweep(one_in=6)
@both
@pytest.mark.parametrize("case", cases(dtypes=("float32", "complex128")), ids=str)
def test_generated_matrices(form, case):
    A = matrix(*case)
    A = A * (-10 / np.linalg.norm(A, 2))
    B = right_side(A, columns=3)
    Y, wanted = expm_multiply(form(A), B), scipy.linalg.expm(A.astype(complex)) @ B
    assert Y.dtype == A.dtype
    for y, column in zip(Y.T, wanted.T):
        assert_near(y, column, 1000 * np.finfo(A.dtype).eps)


@both
def test_parts_that_are_small_at_one_end_keep_their_digits(form):
    A = np.diag([0.0] * 99 + [100])
    assert np.isclose(expm_multiply(form(A), np.r_[1, [1e-30] * 99])[-1], 1e-30 * np.exp(100), 1e-9)
    y = expm_multiply(form(np.diag([-100.0, 0])), np.array([1.0, 0]))
    assert np.allclose(y, [np.exp(-100), 0], 1e-11, 0)


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize(
    ("library", "dtype", "form"),
    [
        ("numpy", "complex128", sparse),
        ("torch", "float64", sparse),
        pytest.param("numpy", "complex128", operator, marks=pytest.mark.unsampled),
    ],
)
def test_rules_to_second_order(library, dtype, form):
    A, B = (normal(np.random.default_rng(2), shape, dtype) for shape in ((3, 3), (3, 2)))
    check_rule(composite(lambda A, B: expm_multiply(form(A), B)), to(library, A), to(library, B))


def _curved(form, b):
    """A loss whose matrix is not linear in t."""
    M = to(
        "jax" if isinstance(b, jax.Array) else "torch" if torch.is_tensor(b) else "numpy", SECOND
    )
    if form is sparse:
        return lambda t: (expm_multiply(sparse(t**2 * M), t * b) ** 2).sum()
    return lambda t: (
        expm_multiply(Operator(lambda t, x: t**2 * (M @ x), t, (9, 9)), t * b) ** 2
    ).sum()


def _curvature(t, b):
    w, V = np.linalg.eigh(SECOND)
    return np.sum((V.T @ b) ** 2 * np.exp(2 * t**2 * w) * (2 + 20 * t**2 * w + 16 * t**4 * w**2))


@pytest.mark.sweep(one_in=4, on_jax=4)
@pytest.mark.parametrize("form", [sparse, pytest.param(operator, marks=pytest.mark.unsampled)])
@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_second_derivatives_under_vmap(library, form):
    b, ts = np.arange(9.0), np.array([0.1, 2.2 if form is sparse or library == "jax" else 0.4])
    f = _curved(form, to(library, b))
    if library == "numpy":
        got = [rules.hessian(f)(t) for t in ts]
    elif library == "torch":
        got = torch.func.vmap(torch.func.hessian(f))(to(library, ts))
    else:
        got = jax.jit(jax.vmap(jax.grad(jax.grad(f))))(ts)
    assert np.allclose(host(got), [_curvature(t, b) for t in ts], 1e-10)


@pytest.mark.sweep(one_in=1, on_jax=2)
@pytest.mark.parametrize("small", [0, 3])
@pytest.mark.parametrize("route", ["autograd", "jit"])
def test_what_an_operator_closes_over_has_a_gradient(route, small, monkeypatch):
    monkeypatch.setattr(actions, "SMALL", small)

    def f(d):
        return expm_multiply(Operator(lambda _, x: d * x, None, (3, 3)), 1 + 0 * d).sum()

    d = np.array([-9.0, 0, 2])
    assert np.allclose(gradient(route, f, d), np.exp(d), 1e-11, 0)


@forms
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_matrix_that_is_not_finite_spoils_only_itself(form, bad):
    A = np.stack([SECOND, SECOND])
    A[0, 0, 1] = bad
    Y = expm_multiply(form(A), np.ones(9))
    assert np.isnan(Y[0]).all() and np.allclose(Y[1], scipy.linalg.expm(SECOND).sum(axis=1))


@forms
def test_a_huge_norm_is_refused_at_once(form):
    with pytest.raises(ValueError, match=r"expm_multiply.*too large"):
        expm_multiply(form(1e30 * SECOND), np.ones(9))


def test_a_small_operator_stays_in_single_precision(library, monkeypatch):
    monkeypatch.undo()
    y = expm_multiply(Operator(lambda t, x: t * x, 0.5, (3, 3)), to(library, np.ones(3), "float32"))
    assert host(y).dtype == np.float32 and np.allclose(host(y), np.exp(0.5))


def test_small_stiff_matrices_have_no_limit(monkeypatch):
    monkeypatch.undo()
    Q = 1e8 * np.array([[-1.0, 3], [1, -3]])
    for A in Q, scipy.sparse.csr_array(Q), operator(Q), linalg.Shifted(operator(Q), 0.0):
        assert np.allclose(expm_multiply(A, np.array([1, 0])), [0.75, 0.25])


@pytest.mark.parametrize("small", [0, 9])
def test_other_structures(small, monkeypatch):
    monkeypatch.setattr(actions, "SMALL", small)
    d, U, b = np.linspace(-3, 1, 9), RNG.normal(size=(9, 2)), np.arange(9)
    for A in (
        linalg.Diagonal(d),
        linalg.Tridiagonal(d[1:], d, 2 * d[:-1]),
        linalg.Triangular(RATES),
        linalg.Hermitian(sparse(RATES)),
        linalg.factorize(sparse(SECOND + np.diag(d) @ RATES / 9)).mT,
        linalg.LowRankUpdate(linalg.Diagonal(d), U),
        linalg.Kronecker(SECOND[:3, :3], RATES[1:4, 1:4] / 3),
        Operator(lambda _, x: 1j * np.roll(x, 1), None, (9, 9)),
    ):
        assert_near(expm_multiply(A, b), scipy.linalg.expm(A @ np.eye(9)) @ b, 1e-12)


def test_a_poisson_process_leaves_the_random_stream_alone():
    n, rate = 3000, 400.0
    Q = scipy.sparse.diags_array([np.r_[-np.ones(n - 1), 0], np.ones(n - 1)], offsets=[0, -1])
    start, before = np.eye(1, n)[0], np.random.get_state()
    p, pullback = rules.rrule(scipy.sparse.linalg.expm_multiply, (rate * Q).tocsr(), start)
    assert_near(p, scipy.stats.poisson.pmf(np.arange(n), rate), 1e-11)
    assert np.isclose((pullback(np.arange(n, dtype=float))[1] * Q).sum(), 1)
    assert np.array_equal(p, expm_multiply(rate * Q, start))
    assert all(map(np.array_equal, before, np.random.get_state()))


@pytest.mark.parametrize("rate", [5.0, 30.0, 200.0])
def test_small_probabilities_keep_their_digits(rate):
    n = 500
    Q = scipy.sparse.csr_array(np.eye(n, k=-1) - np.diag(np.arange(n) < n - 1))
    wanted = scipy.stats.poisson.pmf(np.arange(n), rate)
    kept = wanted > 1e-12
    p = expm_multiply(rate * Q, np.eye(1, n)[0])
    assert (p >= 0).all() and np.allclose(p[kept], wanted[kept], 1e-9, 0)


@pytest.mark.parametrize("endpoint", [True, False, None])
def test_scipys_times(endpoint):
    A, B = scipy.sparse.csr_array(SECOND), RNG.normal(size=(9, 2))
    options = {"start": 0.5, "stop": 2, "num": 4, "endpoint": endpoint}
    wanted = scipy.sparse.linalg.expm_multiply(A, B, **options)
    assert_near(rules.rrule(scipy.sparse.linalg.expm_multiply, A, B, **options)[0], wanted, 1e-12)


def test_times_that_fall_or_cross_zero():
    d, times = np.array([-40.0, 0, 3]), np.linspace(2, -1, 5)
    Q = np.linalg.qr(RNG.normal(size=(3, 3)))[0]
    A = scipy.sparse.csr_array(Q * d @ Q.T)
    Y = rules.rrule(scipy.sparse.linalg.expm_multiply, A, np.ones(3), 2, -1, 5)[0]
    for y, t in zip(Y, times, strict=True):
        assert_near(y, Q * np.exp(t * d) @ Q.T.sum(axis=1), 1e-11)


def test_gradients_in_scipys_last_time_and_through_its_operators():
    f, A, b = rules.wrap(scipy.sparse.linalg.expm_multiply), HARD["absorbing"] / 9, np.arange(9.0)
    X, M = scipy.linalg.expm(A), scipy.sparse.linalg.aslinearoperator(A)
    for given in scipy.sparse.csr_array(A), M:
        bars = rules.grad(lambda b, t, A=given: f(A, b, 0, t, 3, traceA=0)[-1, 0], (0, 1))(b, 1.0)
        assert_near(bars[0], X[0], 1e-12)
        assert_near(bars[1], (A @ X @ b)[0], 1e-12)


@both
def test_single_precision_in_jax(form):
    A, b = jnp.asarray(5 * SECOND, "float32"), jnp.ones(9, "float32")
    y = jax.jit(lambda A: expm_multiply(form(A), b))(A)
    assert y.dtype == "float32"
    assert_near(y, scipy.linalg.expm(5 * SECOND).sum(axis=1), 1e-5)


@forms
def test_empty_input(form):
    assert expm_multiply(form(SECOND), np.ones((9, 0))).shape == (9, 0)


def test_bad_input():
    with pytest.raises(ValueError, match=r"expm_multiply.*\(9, 9\).*\(4,\)"):
        expm_multiply(sparse(SECOND), np.ones(4))
    with pytest.raises(ValueError, match=r"expm_multiply.*square"):
        expm_multiply(sparse(SECOND[:4]), np.ones(9))
    with pytest.raises(TypeError, match="expm_multiply"):
        expm_multiply(scipy.sparse.linalg.aslinearoperator(SECOND), np.ones(9))
