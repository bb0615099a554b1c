"""`eigsh` with M and sigma, and low modes of stiff matrices, against LAPACK and beam theory."""

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import torch
from numpy.testing import assert_allclose

import rules
from rules.linalg import Diagonal, Operator, Shifted, Sparse, Tridiagonal, eigsh, to_dense
from rules.linalg.structures.eigenproblems import arpack, pencils, spectrum_slicing
from tests.support.libraries import gradient, hessian, host, to
from tests.support.matrices import cases, matrix

WHICH = ["LM", "SM", "LA", "SA", "BE"]
CLAMPED = np.array([1.8751040687, 4.6940911330, 7.8547574382]) ** 4
FREE = np.array([4.7300407449, 7.8532046241]) ** 4
"""The roots of cos x cosh x = -1 and 1 give the values of a uniform beam."""


def line(n):
    return scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n), format="csr")


def beam(n):
    """The stiffness and the consistent mass of n cubic elements, with both ends free."""
    k = [[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]
    m = [[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]
    places, units = 2 * np.arange(n)[:, None] + np.arange(4), np.outer(*[[n, 1, n, 1]] * 2)
    pattern = [i.ravel() for i in np.broadcast_arrays(places[:, :, None], places[:, None])]
    parts = units * k * float(n), units * m / (420 * n**3)
    return [scipy.sparse.csr_array((np.tile(x.ravel(), n), pattern)) for x in parts]


def scaled(s, A):
    A = A.tocoo()
    return Sparse(s * rules.namespace(s).asarray(A.data, dtype=s.dtype), *A.coords, A.shape)


def places(w, k, which, sigma=None):
    w = w if sigma is None else 1 / (w - sigma)
    order = np.argsort({"LA": -w, "SM": abs(w), "LM": -abs(w)}.get(which, w))
    return np.sort(np.r_[order[: k // 2], order[k // 2 - k :]] if which == "BE" else order[:k])


def dense(A, k, M, sigma=None, which="LM"):
    w, V = scipy.linalg.eigh(*[(K + K.conj().T) / 2 for K in (A, M)])
    at = places(w, k, which, sigma)
    return w[at], V[:, at]


@pytest.mark.parametrize("options", [{"which": "SA"}, {"which": "SM"}, {"sigma": 0}])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_beam(dtype, options):
    K, M = (X.astype(dtype) for X in beam(200))
    w, V = eigsh(K[2:, 2:], 3, M[2:, 2:], **options)
    assert w.dtype == V.dtype == dtype
    assert_allclose(w, CLAMPED, rtol=1e-6)
    assert_allclose(V.T @ M[2:, 2:] @ V, np.eye(3), atol=1e-5)
    assert_allclose(eigsh(K, 4, M, **options)[0], [0, 0, *FREE], rtol=1e-6, atol=1e-6)


def test_a_beam_on_an_elastic_bed_needs_no_sigma():
    K = line(3000) @ line(3000)

    def lowest(bed):
        return eigsh(Shifted(K, bed), 1, which="SA", maxiter=20).eigenvalues[0]

    expected = (2 * np.sin(np.pi / 6002)) ** 4 + 2.0**-40, 1
    assert_allclose(rules.value_and_grad(lowest)(2.0**-40), expected, rtol=1e-3)


def test_the_highest_modes_of_a_free_beam():
    K, M = beam(200)
    assert_allclose(eigsh(K, 3, M)[0], dense(K.toarray(), 3, M.toarray())[0])


def test_lumped_masses_with_no_inertia_of_rotation():
    K, m = beam(200)[0], np.r_[0.5, np.ones(199), 0.5] / 200

    def values(m):
        return eigsh(K, 4, Diagonal(np.stack([m, 0 * m], 1).ravel()), which="SA")[0]

    assert_allclose(values(m), [0, 0, *FREE], rtol=1e-3, atol=1e-6)
    assert_allclose(rules.grad(lambda m: values(m)[2])(m) @ m, -values(m)[2])


@pytest.mark.sweep(one_in=1, on_jax=2)
@pytest.mark.parametrize("route", ["autograd", "jit"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_stiff_matrix_needs_no_shift(dtype, route):
    """Single precision has too few digits for this value beside the norm of 16."""
    n, x = (200, line(200)) if dtype == "float32" else (300, line(300))
    one = np.ones((), dtype)
    found = gradient(route, lambda s: eigsh(scaled(s, x @ x), 1, which="SA")[0], one)
    assert found.dtype == dtype
    expected = (2 * np.sin(np.pi / (2 * n + 2))) ** 4
    assert_allclose(eigsh(scaled(one, x @ x), 1, which="SA")[0], expected, rtol=1e-6)
    assert_allclose(found, expected, rtol=1e-6, atol=np.finfo(dtype).eps)


@pytest.mark.parametrize("offset", [0, -3])
def test_a_plate_takes_few_factorizations(offset, monkeypatch):
    G, factors, shifts = scipy.sparse.kronsum(line(26), line(40)), pencils.SparsePencil.factors, []
    monkeypatch.setattr(
        pencils.SparsePencil, "factors", lambda self, s: shifts.append(s) or factors(self, s)
    )
    w = eigsh(G @ G + offset * scipy.sparse.eye_array(1040), 3, which="SA")[0]
    a, b = (4 * np.sin(np.pi * np.arange(1, n + 1) / (2 * n + 2)) ** 2 for n in (26, 40))
    assert_allclose(w - offset, np.sort((a[:, None] + b).ravel())[:3] ** 2, rtol=1e-9)
    assert len(shifts) <= (30 if offset else 2)


def test_sigma_may_be_a_value():
    d = np.arange(300.0)
    assert_allclose(eigsh(Diagonal(d), 3, sigma=7)[0], [6, 7, 8])
    assert_allclose(eigsh(Diagonal(d), 2, sigma=7, which="LA")[0], [7, 8])


N = 12
X = np.stack([3 * np.sin(np.arange(N)) + 4, 2 + np.cos(np.arange(N) ** 2)])
DIRECTIONS = np.random.default_rng(0).normal(size=(2, 2, N))


def pencil(x, phase=1.0):
    d, m = x[0], x[1]
    return Tridiagonal(0.3 * phase * d[1:], d, 0.1 * d[1:]), Tridiagonal(m[1:] / 9, m, m[1:] / 7)


def loss(y):
    w, V = y
    return (w**2).sum() + ((V[1:] * V[:-1].conj()).real * w).sum()


def ours(x, phase=1.0, sigma=2.0):
    A, M = pencil(x, phase)
    return loss(eigsh(A, 3, M=M, sigma=sigma))


def lapacks(x, phase=1.0, sigma=2.0):
    A, M = map(to_dense, pencil(x, phase))
    return loss(dense(A, 3, M, sigma))


def differences(f, x, h=1e-5):
    steps = h * np.eye(x.size).reshape(-1, *x.shape)
    slopes = np.array([(f(x + e) - f(x - e)) / (2 * h) for e in steps])
    return slopes.reshape(x.shape + slopes.shape[1:])


@pytest.mark.sweep(one_in=1, on_jax=2)
@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("phase", [1.0, 0.6 + 0.8j])
def test_both_modes_in_both_matrices(phase, library):
    def f(x):
        return ours(x, phase)

    expected, E = differences(lambda x: lapacks(x, phase), X), DIRECTIONS[0]
    if library == "numpy":
        return assert_allclose(rules.grad(f)(X), expected, atol=1e-7)
    found = gradient("autograd" if library == "torch" else "jit", f, X)
    assert_allclose(found, expected, atol=1e-7)
    jvp = torch.func.jvp if library == "torch" else jax.jit(jax.jvp, static_argnums=0)
    assert_allclose(jvp(f, (to(library, X),), (to(library, E),))[1], np.vdot(expected, E), 1e-6)


@pytest.mark.sweep(one_in=1, on_jax=4)
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_second_order(framework):
    def f(t):
        x, E = to(framework, X), to(framework, DIRECTIONS)
        return ours(x + t[0] * E[0] + t[1] * E[1])

    def first(t):
        return differences(lambda t: lapacks(X + np.tensordot(t, DIRECTIONS, 1)), t, 1e-4)

    t = np.zeros(2)
    assert_allclose(hessian(framework, f, t), differences(first, t, 1e-4), rtol=1e-4)


@pytest.mark.sweep(one_in=1, on_jax=2)
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_vmap_over_the_matrices_and_sigma_in_single_precision(framework):
    def f(x, sigma):
        return ours(x, sigma=sigma)

    xs, sigmas = np.stack([X, X + DIRECTIONS[0] / 9]), [2.0, 0.0]
    g = torch.func.vmap(torch.func.grad(f)) if framework == "torch" else jax.vmap(jax.grad(f))
    g = g if framework == "torch" else jax.jit(g)
    found = host(g(to(framework, xs, "float32"), to(framework, sigmas, "float32")))
    assert found.dtype == np.float32
    for x, sigma, x_bar in zip(xs, sigmas, found):
        assert_allclose(x_bar, differences(lambda x, s=sigma: lapacks(x, sigma=s), x), atol=1e-3)


def test_rigid_body_modes_leave_the_others_their_gradients():
    K, M = (A.toarray() for A in beam(8))
    m = 1 + np.sin(np.arange(18)) / 9

    def f(m, solver, k=4):
        w, V = solver(K, k, M * m * m[:, None], which="SA")
        return loss((w[2:] / 500, V[:, 2:])) + (V[:, :2] ** 2).sum()

    expected = differences(lambda m: f(m, dense), m)
    assert_allclose(rules.grad(lambda m: f(m, eigsh))(m), expected, rtol=1e-5)
    assert np.isnan(rules.grad(lambda m: f(m, eigsh, 1))(m)).all()


def test_a_nan_spoils_its_member_alone():
    m = np.array([[1, 2, 4.0], [1, np.nan, 4]])
    w = eigsh(np.eye(3), 2, Diagonal(m), which="SA")[0]
    assert_allclose(w, [[0.25, 0.5], [np.nan, np.nan]])


@pytest.mark.parametrize("options", [{"which": "SA"}, {"sigma": 2.0}])
def test_an_operator_that_is_too_large_to_be_factorized(options, monkeypatch):
    def f(x):
        A, M = pencil(x)
        return loss(eigsh(Operator(lambda A, v: A @ v, A, A.shape), 3, M, **options))

    monkeypatch.setattr(arpack, "AFFORDABLE", 0)
    expected = differences(lambda x: lapacks(x, sigma=options.get("sigma", -9)), X)
    assert_allclose(rules.grad(f)(X), expected, atol=1e-7)


@pytest.mark.parametrize("always", [False, True])
def test_a_pair_that_arpack_misses_is_found_or_reported(always, monkeypatch):
    """The other pairs have no residual, so only the count of pivots can tell."""
    dominant, calls = spectrum_slicing.dominant_vectors, []

    def without_the_first(times, start, k, *rest):
        sizes, Y = dominant(times, start, k + 1, *rest)
        is_kept = np.full(len(sizes), not always) if calls else abs(Y[0]) < 0.5
        calls.append(k)
        return sizes[is_kept], Y[:, is_kept]

    monkeypatch.setattr(spectrum_slicing, "dominant_vectors", without_the_first)
    A = Diagonal(np.arange(1.0, 61))
    if always:
        with pytest.raises(RuntimeError, match="eigsh: .* the wanted ones"):
            eigsh(A, 3, sigma=0)
    else:
        assert_allclose(eigsh(A, 3, sigma=0)[0], [1, 2, 3])


@pytest.mark.parametrize("vectors", [False, True])
@pytest.mark.parametrize("sigma", [None, 1.1])
@pytest.mark.parametrize(
    ("which", "phase"), [*[(which, 1.0) for which in WHICH], *[(which, 1j) for which in WHICH[:4]]]
)
def test_the_key_gives_what_scipy_gives(which, phase, sigma, vectors):
    A, M = (scipy.sparse.csc_array((K + K.conj().T) / 2) for K in map(to_dense, pencil(X, phase)))
    options = {"sigma": sigma, "which": which, "return_eigenvectors": vectors, "v0": np.ones(N)}
    expected = scipy.sparse.linalg.eigsh(A, 3, M, **options)
    found = rules.rrule(scipy.sparse.linalg.eigsh, A, 3, M=M, **options)[0]
    assert_allclose(*[y[0] if vectors else y for y in (found, expected)])
    if vectors and phase == 1:
        assert_allclose(found[1], expected[1], atol=1e-9)


def test_the_key_has_a_gradient_in_m():
    A, M = line(N), scipy.sparse.diags_array(X[1], format="csr")
    (w, V), pull = rules.rrule(scipy.sparse.linalg.eigsh, A, 2, M, 0.0)
    M_bar = pull((np.ones(2), 0 * V))[3]
    assert_allclose(M_bar.diagonal(), -(V**2) @ w)
    wrapped = rules.wrap(scipy.sparse.linalg.eigsh)
    found = rules.grad(lambda m: wrapped(A, 2, M=np.diag(m), sigma=0)[0].sum())
    assert_allclose(found(X[1]), -(V**2) @ w)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"M": np.eye(3)}, ValueError, r"\(4, 4\).*\(3, 3\)"),
        ({"M": "SA"}, TypeError, "M must be"),
        ({"M": np.diag([1, -1, 1, 1])}, ValueError, "positive definite"),
        ({"M": np.ones((4, 4))}, ValueError, "positive definite"),
        ({"M": np.diag([1, 0, 0, 0])}, ValueError, "k is 2"),
        ({"sigma": 1j}, TypeError, "one real number"),
        ({"sigma": np.ones(2)}, TypeError, "one real number"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=f"eigsh: .*{message}"):
        eigsh(np.eye(4), 2, **options)


def generated(case, which, kind):
    """Check the pairs and both gradients, and say whether a tie made those NaN."""
    A, k = matrix(*case), 1 + len(case[0] + case[3] + case[4] + kind) % 4
    n, eps, d = len(A), np.finfo(A.dtype).eps, np.cos(np.arange(len(A)))
    M = np.eye(n, dtype=A.dtype)
    if "M" in kind:
        M = matrix("blocks", n, 1, A.dtype, "definite")
    wide, mass = (K.astype(np.result_type(K, float)) for K in (A, M))
    values, U = scipy.linalg.eigh(wide, mass)
    size = float(abs(values).max())
    sigma = float(values[n // 3] + 0.01 * size) if "sigma" in kind else None
    at = places(values, k, which, sigma)
    rest, ranks = np.setdiff1d(np.arange(n), at), values
    if "M" in which:
        ranks = abs(values - (sigma or 0))

    def f(A, M):
        return eigsh(A, k, M if "M" in kind else None, sigma, which=which)

    def loss(pair):
        w, V = f(*pair)
        return w.sum() + size * (d[:, None] * (V.conj() * V).real).sum()

    w, V = f(A, M)
    found = np.sort(abs(w - (sigma or 0)) if "M" in which else w)
    assert_allclose(found, np.sort(ranks[at]), rtol=0, atol=100 * eps * size)
    assert_allclose(wide @ V, mass @ V * w, rtol=0, atol=1000 * eps * size)
    assert_allclose(V.conj().T @ mass @ V, np.eye(k), rtol=0, atol=100 * eps)
    A_bar, M_bar = rules.grad(loss)((A, M))
    gap = abs(ranks[at] - ranks[rest, None]).min() / (eps * size)
    if np.isnan(A_bar).any():
        assert gap < 500
        return True
    if gap < 10:  # LAPACK cannot tell these values apart, so there is no reference.
        return None
    P, Q = U[:, at], U[:, rest]
    Y = size * Q @ ((Q.conj().T * d) @ P / (values[at] - values[rest, None]))
    Z, Zw, PP = Y @ P.conj().T, Y * values[at] @ P.conj().T, P @ P.conj().T
    expected = [PP + Z + Z.conj().T]
    if "M" in kind:
        expected += [-P * values[at] @ P.conj().T - Zw - Zw.conj().T - size * (PP * d) @ PP]
    bound = min(0.05, 1e4 * eps + 100 / gap)
    for bar, right in zip((A_bar, M_bar), expected):
        assert np.linalg.norm(bar - right) <= bound * np.linalg.norm(right)
    return False


@pytest.mark.sweep(one_in=10)
@pytest.mark.parametrize("kind", ["M", "sigma", "M and sigma"])
@pytest.mark.parametrize("which", WHICH)
@pytest.mark.parametrize(
    "case",
    cases((48,), (0,), ("float64", "float32", "complex128"), ("indefinite", "definite")),
    ids=lambda case: "-".join(map(str, case)),
)
def test_generated_matrices(case, which, kind, request):
    request.node.user_properties.append(("nan", generated(case, which, kind)))


@pytest.mark.parametrize("stiffness", [1e-9, 2e11])
@pytest.mark.parametrize("held", ["clamped", "pinned", "on average"])
def test_constraints_by_lagrange_multipliers(held, stiffness):
    K, M = beam(20)
    n, unit = K.shape[0], np.eye(K.shape[0])
    probe = np.cos(np.arange(n) / 100) * (np.arange(n) % 2 == 0)
    rows = {"clamped": unit[:2], "pinned": unit[[0, -2]], "on average": [probe, unit[1]]}
    C = np.array(rows[held])
    N, mass = scipy.linalg.null_space(C), rules.base.block([[M, None], [None, np.zeros((2, 2))]])

    def constrained(s):
        A = rules.base.block([[stiffness * (Diagonal(s) @ K @ Diagonal(s)), C.T], [C, None]])
        w, V = eigsh(A, 2, mass, sigma=0)
        return np.sum(np.log(w) + (probe @ V[:n]) ** 2 / (probe @ M @ probe))

    def reduced(s):
        A = N.T @ (s[:, None] * K.toarray() * s) @ N
        inverses, V = (x[..., -2:] for x in scipy.linalg.eigh(N.T @ M @ N, A))
        shapes = (probe @ N @ V) ** 2 / inverses / (probe @ M @ probe)
        return np.sum(np.log(stiffness / inverses) + shapes)

    s, s_dot = np.linspace(1, 1.1, n), np.linspace(0, 1, n) ** 2
    slope = (reduced(s + 1e-4 * s_dot) - reduced(s - 1e-4 * s_dot)) / 2e-4
    assert_allclose(constrained(s), reduced(s), rtol=1e-8)
    assert_allclose(rules.grad(constrained)(s) @ s_dot, slope, rtol=1e-4)
