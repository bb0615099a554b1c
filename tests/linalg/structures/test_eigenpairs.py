"""`eigsh`, against NumPy's full decomposition and finite differences of it."""

import tracemalloc

import jax
import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import torch
from jax.experimental.sparse import BCOO

import rules
from rules.authoring import namespace
from rules.linalg import (
    Diagonal,
    Kronecker,
    LowRankUpdate,
    Operator,
    Sparse,
    Tridiagonal,
    eigsh,
    to_dense,
)
from rules.linalg.iterative.lobpcg import lobpcg
from rules.linalg.iterative.spectra import checked
from rules.linalg.structures.eigenproblems import arpack, eigensolvers
from tests.support.libraries import gradient, hessian, host, to
from tests.support.samples.table import normal

N = 40
LINE = np.linspace(-1, 1.3, N)
PLACES = {"LA": [-3, -2, -1], "SA": [0, 1, 2], "BE": [0, -2, -1]}


@pytest.fixture(autouse=True)
def method(request, monkeypatch):
    """LAPACK would take all of these small matrices, so by default they are kept from it."""
    name = getattr(request, "param", "arpack")

    def by_lobpcg(times, like, problem):
        def narrow(X):
            return times(X).astype(like.dtype)

        return checked(narrow, *lobpcg(narrow, like, problem), problem, 9)

    if name != "lapack":
        monkeypatch.setattr(eigensolvers, "SMALL", 0)
        monkeypatch.setattr(eigensolvers, "SMALL_ARRAY", 0)
        monkeypatch.setattr(arpack, "AFFORDABLE", 0)
    if name == "lobpcg":
        monkeypatch.setattr(eigensolvers, "arpack", by_lobpcg)


every_method = pytest.mark.parametrize("method", ["lapack", "arpack", "lobpcg"], indirect=True)


def with_values(w, complex=False):
    Q = np.linalg.qr(normal(len(w), len(w), complex=complex))[0]
    return Q * w @ Q.conj().T


def dense(A, k=3, which="LA"):
    w, V = np.linalg.eigh((A + A.conj().T) / 2)
    order = np.argsort(abs(w))
    at = {"LM": np.sort(order[-k:]), "SM": np.sort(order[:k]), **PLACES}[which]
    return w[at], V[:, at]


def rebuilt(y):
    w, V = y
    return (V * w[..., None, :] ** 2) @ V.conj().mT


def slope(A, E, h=1e-6, **options):
    return (rebuilt(dense(A + h * E, **options)) - rebuilt(dense(A - h * E, **options))) / (2 * h)


def top(A):
    return rebuilt(eigsh(A, 3, which="LA"))


@pytest.mark.parametrize("complex", [False, True])
@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
@every_method
def test_values_and_both_modes(which, complex):
    A = with_values(np.r_[-1.29, LINE[1:]], complex)
    E, W = (normal(N, N, seed=seed, complex=complex) for seed in (1, 2))
    A = A + (W - W.conj().T)

    def f(A):
        return rebuilt(eigsh(A, 3, which=which))

    np.testing.assert_allclose(eigsh(A, 3, which=which)[0], dense(A, which=which)[0], atol=1e-13)
    expected = slope(A, E, which=which)
    found = np.vdot(gradient("autograd", f, A, y_bar=W), E).real
    assert found == pytest.approx(np.vdot(W, expected).real, rel=1e-6)
    np.testing.assert_allclose(
        torch.func.jvp(f, *[(to("torch", x),) for x in (A, E)])[1], expected, atol=1e-6
    )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("w", "k", "which", "expected"),
    [
        (np.r_[LINE, [2] * 5], 6, "LA", [1.3, 2, 2, 2, 2, 2]),
        (np.r_[[0] * 4, LINE + 2], 5, "SM", [0, 0, 0, 0, 1]),
        (np.r_[[0] * 4, -LINE - 2], 5, "SM", [-1, 0, 0, 0, 0]),
        (np.r_[[-0.1, 0.1] * 2, LINE[:20] + 2, -LINE[:20] - 2], 4, "SM", [-0.1, -0.1, 0.1, 0.1]),
        (np.r_[np.ones(N), 5], 3, "LM", [1, 1, 5]),
        (np.r_[np.linspace(-10.01, -9, 200), 10], 1, "LM", [-10.01]),
        (np.r_[[-5] * 20, 1, np.linspace(10, 100, 60)], 1, "SM", [1]),
        (np.r_[[0] * 7, LINE + 2], 8, "SA", [0] * 7 + [1]),
        (np.r_[[-2] * 3, LINE, [2] * 3], 7, "BE", [-2, -2, -2, 1.3, 2, 2, 2]),
        (np.zeros(N), 2, "LM", [0, 0]),
    ],
)
@every_method
def test_hard_spectra(w, k, which, expected, dtype):
    bound = 200 * np.finfo(dtype).eps
    for A in with_values(w).astype(dtype), Diagonal(w.astype(dtype)):
        found, V = eigsh(A, k, which=which)
        assert found.dtype == V.dtype == dtype
        np.testing.assert_allclose(found, expected, atol=bound * abs(w).max())
        np.testing.assert_allclose(A @ V, V * found, atol=bound * abs(w).max())
        np.testing.assert_allclose(V.T @ V, np.eye(k), atol=bound)


@every_method
def test_ties_among_the_kept_values():
    A, E, W = with_values(np.r_[LINE[3:], 2, 2, 3]), normal(N, N, seed=1), normal(N, N, seed=2)
    found = np.vdot(gradient("autograd", top, A, y_bar=W), E)
    assert found == pytest.approx(np.vdot(W, slope(A, E)), rel=1e-6)
    one_vector = gradient("autograd", lambda A: eigsh(A, 3)[1][:, 0], A, y_bar=W[0])
    assert np.isnan(one_vector).all()


@every_method
def test_forward_mode_is_nan_for_tied_vectors_alone():
    A, E = to("torch", with_values(np.r_[LINE[3:], 2, 2, 3])), to("torch", normal(N, N))
    w, V = torch.func.jvp(lambda A: tuple(eigsh(A, 3)), (A,), (E,))[1]
    assert V[:, :2].isnan().all() and V[:, 2].isfinite().all() and w.isfinite().all()


@every_method
def test_a_null_space_is_tied_beside_the_norm_of_the_matrix():
    A, E, W = with_values(np.r_[0, 0, 0, LINE[3:] + 2]), normal(N, N, seed=1), normal(N, N, seed=2)

    def projector(A, f=eigsh):
        V = f(A, 3, which="SA")[1]
        return V @ V.T

    expected = (projector(A + 1e-6 * E, dense) - projector(A - 1e-6 * E, dense)) / 2e-6
    found = np.vdot(gradient("autograd", projector, A, y_bar=W), E)
    assert found == pytest.approx(np.vdot(W, expected), rel=1e-6)
    one_vector = gradient("autograd", lambda A: eigsh(A, 3, which="SA")[1][:, 0], A, y_bar=W[0])
    assert np.isnan(one_vector).all()


@pytest.mark.parametrize("f", [top, lambda A: eigsh(A, 3)[0]], ids=["all", "values"])
@every_method
def test_a_tie_across_the_cut_or_a_nan_spoils_that_member_alone(f):
    A = np.stack([with_values(np.r_[LINE[4:], first, 2, 3, 4]) for first in (1.5, 2, 0)])
    A[2, 0, 0] = np.nan
    y, A_bar = f(A), gradient("autograd", f, A)
    assert np.isfinite(y[:2]).all() and np.isnan(y[2]).all() and np.isnan(A_bar[1:]).all()
    np.testing.assert_allclose(A_bar[0], gradient("autograd", f, A[0]), atol=1e-11)
    A_dot = torch.func.jvp(f, (to("torch", A),), (to("torch", normal(3, N, N)),))[1]
    assert A_dot[0].isfinite().all() and A_dot[2].isnan().all()
    assert A_dot[1, 0].isnan().all()


@every_method
def test_pairs_beside_a_tie_across_the_cut_keep_their_derivatives():
    A, E = with_values(np.r_[LINE[4:], 2, 2, 3, 4]), normal(N, N, seed=1)
    E = to("torch", (E + E.T) / 2)

    def f(t, eigh):
        return loss([x[..., -2:] for x in eigh(to("torch", A) + t * E)])

    def slopes(eigh):
        t = torch.zeros((), dtype=torch.float64, requires_grad=True)
        found = [f(t, eigh)]
        for _ in range(3):
            found += torch.autograd.grad(found[-1], t, create_graph=True)
        return [x.item() for x in found]

    def at(t):
        return f(t, torch.linalg.eigh).item()

    h = 2e-4
    second = (at(h) - 2 * at(0) + at(-h)) / h**2
    third = (at(2 * h) - 2 * at(h) + 2 * at(-h) - at(-2 * h)) / (2 * h**3)
    expected = [at(0), (at(h) - at(-h)) / (2 * h), second, third]
    np.testing.assert_allclose(slopes(lambda A: eigsh(A, 3)), expected, rtol=1e-3)
    w, V = torch.func.jvp(lambda A: tuple(eigsh(A, 3)), (to("torch", A),), (E,))[1]
    assert w[0].isnan() and V[:, 0].isnan().all()
    assert w[1:].isfinite().all() and V[:, 1:].isfinite().all()


@every_method
def test_tied_vectors_that_a_perturbation_does_not_mix_keep_their_tangents():
    A = to("torch", with_values(np.r_[LINE[3:], 2, 2, 3]))
    np.testing.assert_allclose(torch.func.jvp(top, (A,), (A,))[1], 2 * top(A), atol=1e-11)


@every_method
def test_opposite_values_tie_in_magnitude():
    A = with_values(np.r_[-2, LINE, 2])
    assert np.isnan(gradient("autograd", lambda A: eigsh(A, 1)[0], A)).all()


def chain(d, x):
    xp = namespace(x)
    return d * x + xp.roll(x, 1, axis=-1) + xp.roll(x, -1, axis=-1)


def tridiagonal(d):
    return Tridiagonal(d[1:] * 0.3, d, d[:-1] * 0.1)


BUILDERS = {
    "tridiagonal": tridiagonal,
    "sparse": lambda d: Sparse(d, np.arange(N) % 30, np.arange(N) * 7 % 30, (30, 30)),
    "low rank": lambda d: LowRankUpdate(Diagonal(d), d[:, None] ** 2 * 0.2),
    "kronecker": lambda d: Kronecker(tridiagonal(d[:6]), Diagonal(d[-5:])),
    "operator": lambda d: Operator(chain, d, (N, N)),
    "closure": lambda d: Operator(lambda s, x: s * chain(d, x), d[-1], (N, N)),
}
D = 3 * LINE + normal(N)


def loss(y):
    w, V = y
    return (w**2).sum() + (V[1:] * V[:-1] * w).sum()


def differences(f, x, h=1e-5):
    return np.array([(f(x + h * e) - f(x - h * e)) / (2 * h) for e in np.eye(len(x))])


@pytest.mark.parametrize(
    ("kind", "route"),
    [
        *[(kind, "numpy") for kind in BUILDERS],
        *[(kind, "autograd") for kind in BUILDERS],
        ("sparse", "jit"),
    ],
)
def test_structures(kind, route):
    def f(d):
        return loss(eigsh(BUILDERS[kind](d), 3, which="LA"))

    found = rules.grad(f)(D) if route == "numpy" else gradient(route, f, D)
    expected = differences(lambda d: loss(dense(to_dense(BUILDERS[kind](d)))), D)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "framework"),
    [("tridiagonal", "torch"), ("closure", "jax")],
)
def test_second_order(kind, framework):
    def f(t):
        d = to(framework, D) + t[0] * to(framework, LINE**2) + t[1] * to(framework, normal(N))
        return loss(eigsh(BUILDERS[kind](d), 3, which="LA"))

    def first(t):
        d = D + t[0] * LINE**2 + t[1] * normal(N)
        d_bar = rules.grad(lambda d: loss(eigsh(BUILDERS[kind](d), 3, which="LA")))(d)
        return np.array([d_bar @ LINE**2, d_bar @ normal(N)])

    t = np.zeros(2)
    np.testing.assert_allclose(hessian(framework, f, t), differences(first, t), rtol=1e-6)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_an_operator_under_vmap_in_single_precision(framework):
    def f(d):
        A = Operator(lambda _, x: chain(d, x), None, (N, N))
        return loss(eigsh(A, 2, which="SA", v0=d))

    ds = np.stack([D, D + normal(N, seed=1)])
    if framework == "torch":
        found = torch.func.vmap(torch.func.grad(f))(to("torch", ds, "float32"))
    else:
        found = jax.jit(jax.vmap(jax.grad(f)))(to("jax", ds, "float32"))
    assert host(found).dtype == np.float32
    np.testing.assert_allclose(host(found), [rules.grad(f)(d) for d in ds], atol=1e-3)


def test_a_complex_operator_with_real_parameters():
    def f(d):
        A = Operator(lambda d, x: d * x + 1j * (np.roll(x, 1) - np.roll(x, -1)), d, (N, N))
        return eigsh(A, 1, which="SA")

    V = f(D)[1]
    np.testing.assert_allclose(rules.grad(lambda d: f(d)[0][0])(D), abs(V[:, 0]) ** 2, atol=1e-12)


@pytest.mark.parametrize("library", ["scipy", "torch", "jax"])
def test_the_libraries_own_sparse_matrices(library):
    A = to_dense(Tridiagonal(np.ones(N - 1), D, np.ones(N - 1)))
    v = dense(A)[1][:, -1]
    if library == "scipy":
        pull = rules.rrule(eigsh, scipy.sparse.csr_array(A), 1, return_eigenvectors=False)[1]
        found = pull(np.ones(1))[1].toarray()
    elif library == "torch":
        S = to("torch", A).to_sparse().requires_grad_()
        found = torch.autograd.grad(eigsh(S, 1)[0].sum(), S)[0].to_dense()
    else:
        found = jax.jit(jax.grad(lambda S: eigsh(S, 1)[0][0], allow_int=True))(BCOO.fromdense(A))
        found = BCOO((found.data, BCOO.fromdense(A).indices), shape=A.shape).todense()
    np.testing.assert_allclose(found, np.outer(v, v) * (A != 0), atol=1e-12)


@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
def test_the_key_has_scipys_order(which):
    A = scipy.sparse.csr_array(with_values(np.r_[-1.29, LINE[1:]]))
    options = {"k": 5, "which": which, "return_eigenvectors": False}
    w, pull = rules.rrule(scipy.sparse.linalg.eigsh, A, **options)
    np.testing.assert_allclose(w, scipy.sparse.linalg.eigsh(A, **options), atol=1e-12)
    A_bar = pull(np.eye(5)[0])[1]
    assert (A_bar * A).sum() == pytest.approx(w[0])


@pytest.mark.parametrize("vectors", [False, True])
@pytest.mark.parametrize("which", ["LM", "LA", "SA"])
def test_the_key_has_scipys_order_for_a_complex_matrix(which, vectors):
    A = with_values(np.r_[-9, -5, LINE[4:], 3, 7], complex=True)
    options = {"k": 2, "which": which, "return_eigenvectors": vectors, "v0": np.ones(N)}
    found = rules.rrule(scipy.sparse.linalg.eigsh, A, **options)[0]
    expected = scipy.sparse.linalg.eigsh(A, **options)
    np.testing.assert_allclose(*[y[0] if vectors else y for y in (found, expected)])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("tol", [0, 1e-10, -1.0])
def test_the_key_has_scipys_signs_from_a_given_start(form, tol):
    A, options = form(with_values(LINE)), {"which": "SA", "v0": LINE, "tol": tol}
    w, V = rules.rrule(scipy.sparse.linalg.eigsh, A, 5, **options)[0]
    np.testing.assert_allclose(w, LINE[:5])
    np.testing.assert_allclose(V, scipy.sparse.linalg.eigsh(A, 5, **options)[1], atol=1e-8)


def test_the_key_gives_all_the_pairs_of_a_small_array():
    w = rules.rrule(scipy.sparse.linalg.eigsh, np.diag([2.0, -3, 1]), return_eigenvectors=False)[0]
    np.testing.assert_allclose(w, [-3, 1, 2])


@pytest.mark.parametrize("option", [{"OPinv": np.eye(N)}, {"Minv": np.eye(N)}, {"mode": "cayley"}])
def test_the_key_refuses_other_problems(option):
    with pytest.raises(rules.NoRuleError, match=next(iter(option))):
        rules.rrule(scipy.sparse.linalg.eigsh, with_values(LINE), **option)


def test_memory_is_linear():
    n = 5000
    d = np.r_[np.linspace(0, 1, n - 2), 5, 7]
    tracemalloc.start()
    rules.grad(lambda d: loss(eigsh(tridiagonal(d), 2, which="LA")))(d)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * 300


@pytest.mark.parametrize("size", [1e-25, 1e25])
@every_method
def test_single_precision_at_any_scale(size):
    def f(d):
        return eigsh(tridiagonal(d), 2, which="LA")[1] ** 4

    found = gradient("autograd", f, np.float32(size * D))
    np.testing.assert_allclose(size * found, gradient("autograd", f, D), atol=1e-4)


def test_no_convergence_is_an_error():
    with pytest.raises(RuntimeError, match="eigsh: no convergence in 2 steps"):
        eigsh(Diagonal(np.linspace(0, 1, 500)), 2, maxiter=2)


@pytest.mark.parametrize(
    ("A", "options", "error", "message"),
    [
        (np.ones((7, 8)), {}, ValueError, "square"),
        (np.eye(3), {}, ValueError, "from 1 to 3"),
        (np.eye(7), {"k": 2.0}, TypeError, "integer"),
        (np.eye(7), {"which": "LR"}, ValueError, "which"),
        (np.eye(7), {"tol": -1}, ValueError, "tol"),
        (np.eye(7), {"maxiter": 0}, ValueError, "maxiter"),
        (np.eye(7), {"v0": np.ones(3)}, ValueError, "v0"),
        (scipy.sparse.linalg.aslinearoperator(np.eye(7)), {}, TypeError, "Operator"),
    ],
)
def test_bad_input(A, options, error, message):
    with pytest.raises(error, match=f"eigsh: .*{message}"):
        eigsh(A, **options)
