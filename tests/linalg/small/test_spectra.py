"""Long stacks of small matrices, which are decomposed by rotations and not by LAPACK."""

import functools

import jax
import mpmath
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rules
from adapters.torch import override
from rules import base, linalg
from rules.linalg.small import jacobi
from rules.linalg.small.stacks import MANY
from tests.support.fusion import compiled, on_arrays
from tests.support.libraries import gradient, host, to

CASES = [
    (library, n, dtype)
    for library in ("numpy", "torch", "jax")
    for n in (2, 3, 4)
    for dtype in ("float32", "float64")
]
FORMS = [on_arrays, pytest.param(compiled, marks=pytest.mark.sweep(one_in=2))]


@pytest.fixture(autouse=True)
def _on_arrays_unless_compiled():
    with on_arrays():
        yield


def lengthened(A):
    return np.resize(A, (MANY, *A.shape[1:]))


def rotations(n, count, seed):
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((count, n, n))).Q


def with_values(values, symmetric):
    values = np.array(values)
    U, V = [rotations(values.shape[1], len(values), seed) for seed in (0, not symmetric)]
    A = U * values[:, None] @ V.mT
    return (A + A.mT) / 2 if symmetric else A


@functools.cache
def hard(n, dtype, symmetric):
    info, k = np.finfo(dtype), np.arange(n)
    eps, last = float(info.eps), k == n - 1
    values = [np.geomspace(1, eps**power, n) for power in (0.25, 0.5, 1)]
    values += [np.where(flags, 1, eps) for flags in (k == 0, ~last)]
    values += [1 + gap * k for gap in (0, eps, 100 * eps, eps**0.5)]
    values += [1.0 + last, 1.0 * last, 1.0 - last, (-1.0) ** k]
    A = with_values(values, symmetric)
    eye = np.eye(n)
    exact = [0 * eye, eye, -eye[::-1], np.ones((n, n)), np.diag(k), np.outer(k, k), 1 - eye]
    if not symmetric:
        exact += [np.eye(n, k=1), A[0] * k, A[0] * k[:, None], np.outer(k == 0, k + 1)]
    scales = float(info.max) / 2, float(info.max) ** 0.5, float(info.smallest_normal) / eps**2
    return np.concatenate([A, exact, [A[0] * scale for scale in scales]]).astype(dtype)


def exact_values(A, symmetric):
    with mpmath.workdps(120):
        f = mpmath.eigsy if symmetric else mpmath.svd_r
        option = {"eigvals_only": True} if symmetric else {"compute_uv": False}
        values = [sorted(f(mpmath.matrix(a.tolist()), **option), reverse=not symmetric) for a in A]
    return np.array(values, float)


def assert_factors(A, U, s, Vh, symmetric):
    """Values are right, and factors orthogonal and backward stable, to a few eps."""
    tolerance, expected = 10 * np.finfo(A.dtype).eps, exact_values(A, symmetric)
    assert U.dtype == s.dtype == Vh.dtype == A.dtype
    U, s, Vh = [x[: len(A)].astype(float) for x in (U, s, Vh)]
    size = np.maximum(abs(expected).max(-1, keepdims=True), 1e-300)
    assert_allclose(s / size, expected / size, rtol=0, atol=tolerance)
    assert_allclose(U * (s / size)[:, None] @ Vh, A / size[..., None], rtol=0, atol=tolerance)
    for Q in U, Vh:
        assert abs(Q @ Q.mT - np.eye(A.shape[-1])).max() <= tolerance
    assert (np.diff(s) >= 0).all() if symmetric else (np.diff(s) <= 0).all() and (s >= 0).all()


@pytest.mark.sweep(one_in=1, on_jax=3)
@pytest.mark.parametrize(("library", "n", "dtype"), CASES)
def test_singular_values_at_hard_points(library, n, dtype):
    A = hard(n, dtype, symmetric=False)
    assert_factors(A, *map(host, jacobi.svd(to(library, lengthened(A)))), symmetric=False)


@pytest.mark.sweep(one_in=1, on_jax=3)
@pytest.mark.parametrize(("library", "n", "dtype"), CASES)
def test_eigenvalues_at_hard_points(library, n, dtype):
    A = hard(n, dtype, symmetric=True)
    w, V = map(host, jacobi.eigh(to(library, lengthened(A))))
    assert_factors(A, V, w, V.mT, symmetric=True)


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [2, 3, 4])
def test_compiled_rotations_at_hard_points(n, dtype):
    A, H = hard(n, dtype, symmetric=False), hard(n, dtype, symmetric=True)
    with compiled():
        (U, s, Vh), (w, V) = (
            jacobi.svd(np.resize(A[1:], (MANY + 3, n, n))),
            jacobi.eigh(lengthened(H).mT),
        )
    assert_factors(A[1:], U, s, Vh, symmetric=False)
    assert_factors(H, V, w, V.mT, symmetric=True)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_graded_matrices_keep_the_digits_of_their_small_values(library):
    (B,), d = with_values([[1, 2, 3]], symmetric=True), np.array([1e-6, 1, 1e-12])
    for f, A in (linalg.eigvalsh, [d[:, None] * B * d]), (linalg.svdvals, [B * d, B * d**2]):
        A = np.array(A, "float32")
        found = host(f(to(library, lengthened(A))))[: len(A)]
        assert_allclose(found, exact_values(A, f is linalg.eigvalsh), rtol=2e-6)


@pytest.mark.parametrize("n", [2, 3, 4])
def test_every_member_converges_at_ties_and_at_low_rank(n):
    values = np.random.default_rng(0).choice([0, 1, 1, 1 + 1e-6, 1e-7], (8 * MANY, n))
    for f, symmetric in (linalg.svdvals, False), (linalg.eigvalsh, True):
        found = f(with_values(values, symmetric).astype("float32"))
        assert_allclose(np.sort(found), np.sort(values), rtol=0, atol=1.5e-6)


def test_a_member_that_has_not_converged_is_nan(monkeypatch):
    monkeypatch.setattr(jacobi, "_MOST_SWEEPS", 1)
    s = linalg.svdvals(lengthened(np.array([np.eye(3), *with_values([[1, 2, 3]], False)])))
    assert_array_equal(s[:2], [[1, 1, 1], [np.nan] * 3])


def rebuilt_from_eigh(A):
    w, V = linalg.eigh(A)
    return (V * w[..., None, :]) @ V.mT


def rotation_from_svd(A):
    U, _, Vh = linalg.svd(A)
    return U @ Vh


FUNCTIONS = {
    "rotation": lambda A: linalg.polar(A).U,
    "stretch": lambda A: linalg.polar(A, "left").P,
    "svdvals": linalg.svdvals,
    "svd": rotation_from_svd,
    "eigvalsh": linalg.eigvalsh,
    "eigh": rebuilt_from_eigh,
    "sqrtmh": linalg.sqrtmh,
    "logmh": linalg.logmh,
    "expmh": linalg.expmh,
    "powmh": lambda A: linalg.powmh(A, 1.5),
    "funmh": lambda A: linalg.funmh(A, lambda w: base.tanh(2 * w)),
}


def weights(shape):
    return np.random.default_rng(2).uniform(0.5, 1.5, shape)


def assert_same(long, short):
    """NaN counts as equal to NaN alone."""
    assert_allclose(host(long)[: len(short)], host(short), rtol=1e-6, atol=1e-6)


@pytest.mark.sweep(one_in=1, on_jax=4)
@pytest.mark.parametrize("route", ["autograd", "numpy", "jit", "compiled"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_ties_zero_and_nan_behave_as_in_a_short_stack(name, route):
    f, A = FUNCTIONS[name], with_values([[1, 2, 3], [1, 1, 2], [2, 2, 2]], symmetric=True)
    spoiled = [np.diag([1, 2, bad]) for bad in (np.nan, np.inf)]
    A = np.concatenate([A, [np.eye(3), np.zeros((3, 3)), *spoiled]])
    if name != "svd":  # The vectors of a zero singular value have no sign.
        A = np.concatenate([A, [np.diag([2.0, 0, 1])]])
    y_bar = weights(f(A).shape)
    key = rules.authoring.composite(lambda A: f(A)) if route == "numpy" else f
    with compiled() if route == "compiled" else on_arrays():
        route = route.replace("compiled", "autograd")
        long = gradient(route, key, lengthened(A), y_bar=lengthened(y_bar))
        value = f(lengthened(A))
    assert np.isfinite(long[0]).all()
    assert_same(long, gradient("autograd", f, A, y_bar=y_bar))
    assert_same(value, f(A))


def exact_rotation(A):
    U, _, Vh = mpmath.svd_r(A)
    return U * Vh


def exact_logarithm(A):
    w, V = mpmath.eigsy((A + A.T) / 2)
    return V * mpmath.diag([mpmath.log(x) for x in w]) * V.T


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["rotation", "logmh"])
def test_gradients_are_as_accurate_as_conditioning_allows(name, dtype, form):
    """Both derivatives are their own adjoints, so one difference gives a gradient."""
    eps, exact = float(np.finfo(dtype).eps), exact_logarithm if name == "logmh" else exact_rotation
    values = np.array([[1, 1, 1], [1, 1 - 50 * eps, 0.5], [1, 1e-2, 1e-4], [1, 1, 20 * eps]])
    A = with_values(values, symmetric=name == "logmh").astype(dtype)
    E = weights(A.shape).astype(dtype)
    with form():
        found = gradient("autograd", FUNCTIONS[name], lengthened(A), y_bar=lengthened(E))
    for a, e, g, s in zip(A, E, found, values):
        with mpmath.workdps(100):
            a, step = mpmath.matrix(a.tolist()), mpmath.matrix(e.tolist()) / 10**50
            expected = np.array(((exact(a + step) - exact(a)) * 10**50).tolist(), float)
        least = s[2] if name == "logmh" else s[1]
        assert abs(g - expected).max() <= 10 * eps / least * abs(expected).max()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_forward_mode_second_order_and_vmap_in_torch(name):
    f, A = FUNCTIONS[name], with_values([[1, 2, 3], [0.5, 1, 4]], symmetric=True)

    def derivatives(f, A, E):
        A, E = torch.tensor(A), torch.tensor(E)
        slope = torch.func.grad(lambda A: f(A).sin().sum())
        return *torch.func.jvp(f, (A,), (E,)), *torch.func.jvp(slope, (A,), (E,))

    E = weights(A.shape)
    for g in f, torch.vmap(f):
        for pair in zip(derivatives(g, lengthened(A), lengthened(E)), derivatives(f, A, E)):
            assert_same(*pair)


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_compiled_forward_mode_and_second_order(name):
    f, A = FUNCTIONS[name], with_values([[1, 2, 3], [0.5, 1, 4]], symmetric=True)

    def derivatives(A, E):
        A, E = torch.tensor(A, requires_grad=True), torch.tensor(E)
        with torch.autograd.forward_ad.dual_level():
            y = f(torch.autograd.forward_ad.make_dual(A.detach(), E))
            y_dot = torch.autograd.forward_ad.unpack_dual(y).tangent
        (slope,) = torch.autograd.grad(f(A).sin().sum(), A, create_graph=True)
        return y_dot, slope, *torch.autograd.grad(slope, A, E)

    E = weights(A.shape)
    with compiled():
        long = derivatives(lengthened(A), lengthened(E))
    for pair in zip(long, derivatives(A, E)):
        assert_same(*pair)


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("shape", [(3, 2), (2, 3), (3, 1), (1, 1)])
@pytest.mark.parametrize("name", ["stretch", "svdvals", "svd"])
def test_compiled_rules_of_matrices_that_lapack_decomposes(name, shape):
    A = np.random.default_rng(0).normal(size=(5, *shape))
    f = {**FUNCTIONS, "svd": lambda A: linalg.svd(A, full_matrices=False).U ** 2}[name]
    y_bar = weights(f(A).shape)
    with compiled(expected=min(shape) > 1):  # The sizes that compile start at 2.
        long = gradient("autograd", f, lengthened(A), y_bar=lengthened(y_bar))
    assert_same(long, gradient("autograd", f, A, y_bar=y_bar))


@pytest.mark.parametrize("name", ["stretch", "svdvals", "eigvalsh", "logmh"])
def test_second_order_on_numpy(name):
    f, A = FUNCTIONS[name], with_values([[1, 2, 3], [0.5, 1, 4]], symmetric=True)
    slope = rules.grad(lambda A: np.sum(np.sin(f(A))))
    bend = rules.grad(lambda A: np.sum(np.sin(slope(A))))
    assert_same(bend(lengthened(A)), bend(A))


@pytest.mark.parametrize("name", ["rotation", "svdvals", "eigh", "sqrtmh"])
def test_vmap_in_jax_leaves_lapack_out(name):
    f, A = FUNCTIONS[name], with_values([[1, 2], [3, 0.5]], symmetric=True)
    program = jax.jit(jax.vmap(jax.grad(lambda A: (f(A) ** 3).sum()))).lower(lengthened(A))
    assert "lapack" not in program.as_text()
    assert "lapack" in jax.jit(f).lower(A).as_text()
    assert_same(program.compile()(lengthened(A)), gradient("autograd", lambda A: f(A) ** 3, A))


@pytest.mark.parametrize("name", ["stretch", "sqrtmh"])
def test_torch_compiles_one_graph(name):
    f, A = FUNCTIONS[name], with_values([[1, 2, 3], [1, 1, 1]], symmetric=True)
    compiled = torch.compile(f, backend="aot_eager", fullgraph=True)
    assert_same(gradient("autograd", compiled, lengthened(A)), gradient("autograd", f, A))


@pytest.mark.parametrize("form", FORMS)
def test_results_can_be_viewed_flat(form):
    A = torch.tensor(lengthened(with_values([[1, 2, 3]], symmetric=True)))
    for x in A, A.clone().requires_grad_():
        with form():
            results = [f(x) for f in FUNCTIONS.values()] + [*linalg.svd(x), *linalg.eigh(x)]
        assert all(y.is_contiguous() for y in results)


def test_a_power_for_each_member_of_several_batch_axes():
    A = lengthened(with_values([[1, 2], [3, 4]], symmetric=True)).reshape(2, -1, 2, 2)
    found = linalg.powmh(A, np.array([1.0, 2.0])[:, None, None])
    assert_allclose(found, [A, A @ A], atol=1e-13)


@pytest.mark.parametrize("name", ["eigh", "svd"])
def test_the_libraries_functions_keep_the_signs_of_their_vectors(name):
    A = with_values(np.tile([1, 2, 3], (MANY, 1)), symmetric=True)
    native, x = getattr(np.linalg, name), torch.tensor(A, requires_grad=True)
    with override():
        overridden = getattr(torch.linalg, name)(x)
    expected = *native(A), *getattr(torch.linalg, name)(x)
    for ours, theirs in zip([*rules.rrule(native, A)[0], *overridden], expected, strict=True):
        assert_allclose(host(ours), host(theirs), atol=1e-12)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("name", ["eigh", "svd"])
def test_a_few_tied_members_among_many(library, name):
    """Σ G A², rebuilt from the factors, has the gradient G A + A G."""
    rng = np.random.default_rng(0)
    Q, G = np.linalg.qr(rng.normal(size=(2, 50, 3, 3)))[0], rng.normal(size=(3, 3))
    w, G = rng.uniform(1, 2, (2, 50, 3)), G + G.T
    w[0, 7], w[1, 3] = (1, 1 + 1e-9, 2), (1, 2, 2 + 1e-10)
    A = Q * w[..., None, :] @ Q.mT

    def loss(A):
        if name == "eigh":
            w, V = linalg.eigh(A)
        else:
            V, w, _ = linalg.svd(A)
        return ((V * w[..., None, :] ** 2) @ V.mT * to(library, G)).sum()

    bar = host(rules.grad(loss)(to(library, A)))
    np.testing.assert_allclose((bar + bar.mT) / 2, G @ A + A @ G, atol=1e-4)
