"""Inverses, solves, determinants and exponentials of batches that are worked on by entries."""

import functools
import itertools

import jax
import mpmath
import numpy as np
import pytest
import torch

import rules
from rules.linalg import cholesky, det, expm, inv, logdet, slogdet, solve, solve_triangular
from rules.linalg.small.entrywise import MANY
from tests.support.fusion import compiled, on_arrays
from tests.support.libraries import gradient, host, to

DTYPES = ["float32", "float64", "complex64", "complex128"]


CASES = [
    row
    for row in itertools.product(("numpy", "torch", "jax"), (2, 3, 4), DTYPES)
    if row[0] != "jax" or row[1:] in [(2, "complex128"), (3, "float32"), (4, "float64")]
]


def normal(dtype, *shape, seed=0):
    re, im = np.random.default_rng(seed).standard_normal((2, *shape))
    return (re + 1j * im if "complex" in dtype else re).astype(dtype)


def many(A):
    return np.resize(A, (MANY, *A.shape[1:]))


def hard(n, dtype, definite=False):
    """Condition numbers up to 1/eps at three scales, and for elimination, ties between pivots."""
    info, wide = np.finfo(dtype), "complex128" if "complex" in dtype else "float64"
    U, V = np.linalg.qr(normal(wide, 2, n, n))[0]
    V = U if definite else V
    least = [1, info.eps**0.5, info.eps * (16 if definite else 1)]
    spectra = [s for e in least for s in (np.geomspace(1, e, n), [1] + [e] * (n - 1))]
    members = [U * s @ V.conj().T for s in spectra]
    members += [members[2] * scale for scale in (info.max**0.7, info.tiny**0.6)]
    if not definite:
        members += [1 - 2 * np.tri(n, k=-1), np.eye(n)[::-1], np.eye(n)[::-1] + info.eps * U]
    return np.array(members).astype(dtype)


def exactly(f, A):
    with mpmath.workdps(60):
        results = [f(mpmath.matrix(a.tolist())) for a in A]
        return np.array([getattr(y, "tolist", lambda y=y: y)() for y in results], complex)


def size(A):
    return abs(A).max(axis=(-2, -1)).astype(float)


def residual(A, X, B):
    """The backward error of X in A X = B."""
    with mpmath.workdps(60):
        triples = [[mpmath.matrix(M.tolist()) for M in Ms] for Ms in zip(A, X, B)]
        norm = functools.partial(mpmath.mnorm, p=1)
        return max(float(norm(a * x - b) / (norm(a) * norm(x))) for a, x, b in triples)


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize(("library", "n", "dtype"), CASES)
def test_solutions_are_backward_stable(library, n, dtype):
    A, eps = hard(n, dtype), np.finfo(dtype).eps
    # These solutions are small for their matrices, so multiplying by an inverse would fail.
    B, k = (A @ normal(dtype, len(A), n, 2)).astype(dtype), len(A)
    X = host(solve(to(library, many(A)), to(library, many(B))))[:k]
    inverse = host(inv(to(library, many(A))))[:k]
    assert X.dtype == inverse.dtype == dtype
    # At a condition number of 1/eps a pivot may be exactly zero.
    regular = np.isfinite(X).all(axis=(1, 2))
    assert np.delete(regular, [4, 5]).all()
    assert np.isnan(X[~regular]).all()
    A, B = A[regular], B[regular]
    assert residual(A, X[regular], B) < 4 * eps
    assert residual(A, inverse[regular], np.broadcast_to(np.eye(n), A.shape)) < 4 * eps
    B_bar = gradient(library, solve, many(A), many(B), wrt=1, y_bar=many(B))[: len(A)]
    assert residual(A.conj().mT, B_bar, B) < 4 * eps


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize(("library", "n", "dtype"), CASES)
def test_cholesky_is_backward_stable(library, n, dtype):
    A = hard(n, dtype, definite=True)
    L = host(cholesky(to(library, many(A))))[: len(A)]
    assert L.dtype == dtype
    assert not np.triu(L, 1).any()
    error = exactly(lambda a: a * a.H, L) - exactly(lambda a: (a + a.H) / 2, A)
    assert (size(error) < 4 * np.finfo(dtype).eps * size(A)).all()


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize(("library", "n", "dtype"), CASES)
def test_determinants_are_as_accurate_as_their_condition_allows(library, n, dtype):
    A = np.delete(hard(n, dtype), [4, 5], axis=0)
    inverse, eps = exactly(mpmath.inverse, A), np.finfo(dtype).eps
    allowed = 4 * n * eps * size(A) * size(inverse)
    logarithm = exactly(
        lambda a: mpmath.log(mpmath.det(a / mpmath.norm(a)) * mpmath.norm(a) ** n), A
    )
    sign, y = (host(part)[: len(A)] for part in slogdet(to(library, many(A))))
    assert (abs(y - logarithm.real) <= allowed + 2 * eps * abs(y)).all()
    assert (abs(sign - np.exp(1j * logarithm.imag)) <= allowed).all()
    moderate = abs(logarithm.real) < -np.log(eps) * n
    y = host(det(to(library, many(A))))[: len(A)][moderate]
    assert (abs(y / np.exp(logarithm[moderate]) - 1) <= 16 * allowed[moderate]).all()
    A_bar = host(rules.rrule(slogdet, to(library, many(A)))[1]((rules.ZeroTangent(), 1.0))[1])
    assert (size(A_bar[: len(A)] - inverse.conj().mT) <= allowed * size(inverse)).all()


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize(("library", "n", "dtype"), CASES)
def test_expm_and_its_gradient_against_mpmath(library, n, dtype):
    G, R = normal(dtype, 2, n, n)
    members = [0 * R, 1e-20 * R, R, 10 * (R - R.conj().T), np.eye(n, k=1) - 3 * np.eye(n)]
    A, eps = np.array(members).astype(dtype), np.finfo(dtype).eps
    # The corner of the exponential of [[Aᴴ, G], [0, Aᴴ]] is the gradient.
    both = exactly(mpmath.expm, [np.block([[a, G], [0 * G, a]]) for a in A.conj().mT])
    Y = host(expm(to(library, many(A))))[: len(A)]
    A_bar = gradient(library, expm, many(A), y_bar=many(G[None]))[: len(A)]
    for ours, true in (Y, both[:, :n, :n].conj().mT), (A_bar, both[:, :n, n:]):
        assert ours.dtype == dtype
        assert (size(ours - true) <= 16 * eps * (1 + size(A)) * size(true)).all()


FUNCTIONS = {
    "inv": inv,
    "solve": lambda A: solve(A, A[..., :1] ** 2),
    "solve, pos": lambda A: solve(A, A[..., :2] ** 2, assume_a="pos"),
    "solve_triangular": lambda A: solve_triangular(A, A[..., :2] ** 2, "C"),
    "cholesky": cholesky,
    "cholesky, upper": lambda A: cholesky(A, upper=True),
    "det": det,
    "logdet": logdet,
    "logdet, pos": lambda A: logdet(A, assume_a="pos"),
    "expm": expm,
}


def regular(n, dtype, count):
    return normal(dtype, count, n, n) / 4 + 2 * np.eye(n, dtype=dtype)


@pytest.mark.sweep(one_in=1, on_jax=3)
@pytest.mark.parametrize("route", ["autograd", "jit"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_bad_members_fare_as_in_a_short_batch(route, name):
    f, A = FUNCTIONS[name], regular(4 if route == "autograd" else 2, "float64", 8)
    A[1], A[2], A[3, 0, 1], A[4, :, 0], A[5], A[6] = 0, 1, np.nan, 0, -A[5], 0
    library = "torch" if route == "autograd" else "jax"
    y = host(f(to("torch", A)))
    y_bar = normal("float64", *y.shape)
    y_bar[6] = 0
    close = functools.partial(np.testing.assert_allclose, rtol=1e-11, atol=1e-13)
    close(host(f(to(library, many(A))))[:8], y)
    expected = gradient("autograd", f, A, y_bar=y_bar)
    close(gradient(route, f, many(A), y_bar=many(y_bar))[:8], expected)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_both_modes_and_second_order_against_differences(name, dtype):
    f, h = FUNCTIONS[name], 1e-5
    A, E = to("torch", regular(3, dtype, MANY)), to("torch", normal(dtype, MANY, 3, 3, seed=1))
    y, y_dot = torch.func.jvp(f, (A,), (E,))
    torch.testing.assert_close(y_dot, (f(A + h * E) - f(A - h * E)) / (2 * h), atol=1e-6, rtol=1e-6)
    grad = torch.func.grad(lambda A: (f(A) * y.conj()).real.sum())
    torch.testing.assert_close((grad(A).conj() * E).real.sum(), (y_dot * y.conj()).real.sum())
    expected = (grad(A + h * E) - grad(A - h * E)) / (2 * h)
    reverse = torch.func.vjp(grad, A)[1](E)[0]
    for second in reverse, torch.func.jvp(grad, (A,), (E,))[1]:
        torch.testing.assert_close(second, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_order_on_numpy(name):
    f, A, E = FUNCTIONS[name], regular(3, "float64", MANY), normal("float64", MANY, 3, 3, seed=1)
    grad = rules.grad(lambda A: np.sum(f(A) ** 2))
    expected = (grad(A + 1e-5 * E) - grad(A - 1e-5 * E)) / 2e-5
    second = rules.grad(lambda A: np.sum(grad(A) * E))(A)
    np.testing.assert_allclose(second, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_torch_vmap(name):
    f, A = FUNCTIONS[name], to("torch", regular(4, "float64", MANY))
    grad = torch.func.grad(lambda A: (f(A) ** 2).sum())
    expected = torch.cat([grad(half) for half in A.chunk(2)])
    torch.testing.assert_close(torch.vmap(grad)(A), expected)


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_nested_jax_vmaps_around_jit_add_up_to_a_batch(name):
    f, A = FUNCTIONS[name], regular(2, "float64", MANY).reshape(2, -1, 2, 2)
    mapped = jax.jit(jax.vmap(jax.vmap(jax.jit(f)))).lower(A)
    # The repairs of determinants are left to LAPACK.
    assert "lapack" not in mapped.as_text() or name in ("det", "logdet")
    np.testing.assert_allclose(mapped.compile()(A), f(A), rtol=1e-11, atol=1e-13)
    A_bar = jax.jit(jax.vmap(jax.vmap(jax.grad(lambda A: (f(A) ** 2).sum()))))(A)
    np.testing.assert_allclose(A_bar, gradient("autograd", f, A, y_bar=2 * f(A)), atol=1e-10)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("shape", [(3,), (3, 2), (3, 7), (2, 1, 3, 1), (MANY, 3, 0)])
def test_right_hand_sides_broadcast(library, shape):
    A, b = regular(3, "float64", MANY)[:, ::-1], normal("float64", *shape)
    X = host(solve(to(library, A), to(library, b)))
    np.testing.assert_allclose(X, np.linalg.solve(A, b), atol=1e-12)
    X = host(solve_triangular(to(library, A), to(library, b), unit_diagonal=True))
    np.testing.assert_allclose(X, np.linalg.solve(np.triu(A, 1) + np.eye(3), b), atol=1e-12)


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_torch_compile(name):
    f, A = FUNCTIONS[name], regular(2, "float64", MANY)
    graph = torch.compile(lambda A: f(A), backend="aot_eager", fullgraph=True)
    torch.compiler.reset()
    np.testing.assert_allclose(
        gradient("autograd", graph, A), gradient("autograd", f, A), atol=1e-12
    )


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("n", [2, 3])
def test_inverses_of_mostly_well_conditioned_members(library, n):
    A = np.eye(n, dtype="float32") + normal("float32", 600, n, n) / 3
    A[:6] *= np.float32([1e-30, 1e-14, 1e-12, 1e12, 1e14, 1e30])[:, None, None]
    A[6], A[7, 0, 0], A[8] = 1, np.nan, 1 + 1e-3 * np.eye(n)
    X = host(inv(to(library, A)))
    assert np.isnan(X[6:8]).all()
    A, X = (np.delete(M, [6, 7], 0).astype(float) for M in (A, X))
    error = size(X - np.linalg.inv(A)) / size(X)
    assert (error < 4 * np.finfo("float32").eps * np.linalg.cond(A)).all()


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize(
    ("library", "n", "dtype"),
    [("numpy", 2, "float32"), ("torch", 2, "float64"), ("torch", 3, "float32"),
     ("numpy", 3, "float64"), ("torch", 4, "float32"), ("numpy", 4, "float64")],
)  # fmt: skip
@pytest.mark.parametrize(
    "check",
    [
        test_solutions_are_backward_stable,
        test_cholesky_is_backward_stable,
        test_determinants_are_as_accurate_as_their_condition_allows,
        test_expm_and_its_gradient_against_mpmath,
    ],
)
def test_compiled_code_is_as_accurate(check, library, n, dtype):
    with compiled():
        check(library, n, dtype)


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("n", [2, 3, 4])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_compiled_bad_members_fare_as_with_lapack(name, n):
    f, A = FUNCTIONS[name], regular(n, "float64", 37).mT
    A[1], A[2], A[3, 0, 1], A[4, :, 0], A[5], A[6] = 0, 1, np.nan, 0, -A[5], 0
    A[7], A[8], A[9], A[36] = np.diag(np.arange(1.0, n + 1)), 1e-70 * A[8], -0.0, np.nan
    with on_arrays():
        y = host(f(to("torch", A)))
        y_bar = normal("float64", *y.shape)
        y_bar[6] = y_bar[36] = 0
        A_bar = gradient("autograd", f, A, y_bar=y_bar)
    close = functools.partial(np.testing.assert_allclose, rtol=1e-10, atol=1e-13)
    with compiled():
        close(host(f(torch.from_numpy(A))), y)
        close(gradient("autograd", f, A, y_bar=y_bar), A_bar)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_compiled_value_has_batched_and_higher_derivatives(name):
    """The value keeps no factors, and its derivatives may then have to run on arrays."""
    f, A = FUNCTIONS[name], to("torch", regular(2, "float64", 3)).requires_grad_()
    with compiled():
        options = {"fast_mode": True, "check_batched_grad": True}
        assert torch.autograd.gradcheck(f, A, check_forward_ad=True, **options)
        assert torch.autograd.gradgradcheck(f, A, **options)


@pytest.mark.parametrize("shape", [(3,), (3, 7), (2, 1, 3, 1), (5, 3, 0)])
def test_compiled_right_hand_sides_broadcast(shape):
    A, b = regular(3, "float64", 5)[:, ::-1], normal("float64", *shape)
    with compiled():
        np.testing.assert_allclose(solve(A, b), np.linalg.solve(A, b), atol=1e-12)
        ours = [gradient("autograd", solve, A, b, wrt=k) for k in (0, 1)]
    for k, bar in enumerate(ours):
        expected = gradient("autograd", torch.linalg.solve, A, b, wrt=k)
        np.testing.assert_allclose(bar, expected, atol=1e-12)
