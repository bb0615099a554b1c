import itertools
import math
import tracemalloc
from fractions import Fraction

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from rules import NoTangent, ZeroTangent, frule, masked, rrule
from rules.backends import BACKENDS
from rules.core.shorthands.exponents import times_power_of_two
from rules.linalg import cofactor, det, slogdet
from rules.linalg.determinants import determinant as determinants
from tests.support.libraries import ROUTES, gradient, hessian, host, to

EAGER = ["numpy", "torch"]


def leibniz(A):
    """The determinant in the entries' own arithmetic, which is exact for small integers."""
    total = 0
    for order in itertools.permutations(range(len(A))):
        swaps = sum(a > b for a, b in itertools.combinations(order, 2))
        total += (-1) ** swaps * math.prod(row[j] for row, j in zip(A, order))
    return total


def exact(A, *directions):
    """The cofactors' derivative along the directions: each replaces one row of a minor."""
    n = len(A)
    C = np.zeros((n, n), A.dtype)
    for i, j in np.ndindex(n, n):
        for rows in itertools.permutations(set(range(n)) - {i}, len(directions)):
            B = A.copy()
            for row, E in zip(rows, directions):
                B[row] = E[row]
            C[i, j] += (-1) ** (i + j) * leibniz(np.delete(np.delete(B, i, 0), j, 1).tolist())
    return C


def of_rank(n, rank, complex=False, seed=0):
    rng = np.random.default_rng([n, rank, seed])
    while True:
        L, R, J = rng.integers(-2, 3, (3, n, rank)).astype(float)
        A = (L + 1j * J if complex else L) @ R.T
        if np.linalg.matrix_rank(A) == rank:
            return A


def derivatives(A, E):
    y, pullback = rrule(det, A)
    dots = NoTangent(), E
    return y, pullback(1.0)[1], frule(dots, det, A)[1], frule(dots, cofactor, A)[1]


JITTED = jax.jit(derivatives)


def run(route, A, E):
    results = JITTED(A, E) if route == "jit" else derivatives(to(route, A), to(route, E))
    return [host(v) for v in results]


def assert_close(got, want, tolerance=1e-12):
    assert_allclose(got, want, rtol=0, atol=tolerance * max(100, np.abs(want).max()))


@pytest.mark.parametrize("route", ROUTES)
def test_gradient_at_a_singular_diagonal(route):
    assert_allclose(gradient(route, det, np.diag([0.0, 1, 2, 3])), np.diag([6, 0, 0, 0]))


CASES = [(r, n, c) for r in EAGER for n in range(1, 6) for c in (False, True)]


@pytest.mark.parametrize(("route", "n", "complex"), [*CASES, ("jit", 3, False), ("jit", 4, False)])
def test_two_derivatives_at_every_rank(route, n, complex):
    E = of_rank(n, n, complex, seed=1)
    for rank in range(n + 1):
        for A in of_rank(n, rank, complex), np.diag(np.arange(n) < rank) * (2 + 0 * E):
            C = exact(A)
            wanted = leibniz(A.tolist()), C.conj(), np.sum(C * E), exact(A, E)
            for got, want in zip(run(route, A, E), wanted):
                assert_close(got, want)


@pytest.mark.parametrize("n", [2, 3, 4, 5])
@pytest.mark.parametrize("complex", [False, True])
def test_third_derivative_at_every_rank(n, complex):
    E, F = (of_rank(n, n, complex, seed) for seed in (1, 2))
    for rank in range(n + 1):
        for A in of_rank(n, rank, complex), np.diag(np.arange(n) < rank) * (2 + 0 * E):
            B = to("torch", A).requires_grad_()
            y = det(B)
            for direction in np.ones((), A.dtype), E, F:
                (y,) = torch.autograd.grad(y, B, to("torch", direction), create_graph=True)
            assert_close(host(y), exact(A, E, F).conj())


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_hessian_through_the_adapters(framework):
    A = of_rank(4, 2)
    want = [exact(A, E) for E in np.eye(16).reshape(16, 4, 4)]
    assert_close(hessian(framework, det, A).reshape(16, 4, 4), want)


def invertible(n):
    """Among them are matrices whose singular values are all equal, repeated, or 2**-40 apart."""
    eye, general = np.eye(n), of_rank(n, n)
    nearly = [np.diag(1 + 2.0**-40 * np.arange(n)), general * 2.0 ** (-20 * np.arange(n))]
    return [eye, -2 * eye[::-1], eye + 1, eye + np.eye(n, k=1), general, *nearly]


@pytest.mark.parametrize(
    ("mode", "n"), [*itertools.product(["backward", "forward"], [3, 4, 5]), ("jit", 4)]
)
def test_third_derivative_at_invertible_matrices(mode, n):
    E, F = (of_rank(n, n, seed=seed) for seed in (1, 2))
    library, func = ("jax", jax) if mode == "jit" else ("torch", torch.func)

    def along(f, direction):
        V = to(library, direction)
        if mode == "backward":
            return func.grad(lambda A: (f(A) * V).sum())
        return lambda A: func.jvp(f, (A,), (V,))[1]

    third = along(along(func.grad(det), E), F)
    third = jax.jit(third) if mode == "jit" else third
    for A in invertible(n):
        assert_close(host(third(to(library, A))), exact(A, E, F))


@pytest.mark.parametrize("powers", [(0, 0, 0, -80), (0, -70, 0, -70), (90, 30, 0, -60)], ids=str)
def test_directions_that_are_not_scaled_like_the_matrix(powers):
    B, E, F = (of_rank(4, 4, seed=seed) + 0.25 for seed in range(3))
    S, corner = 2.0 ** np.array(powers), np.diag([0.0, 0, 0, 1])
    for A, U in itertools.product([B * S, B * S[:, None]], [E, corner]):
        assert_close(determinants._second(A, U), exact(A, U))
        assert_close(determinants._third(A, U, F), exact(A, U, F))


def test_a_fourth_derivative_raises():
    A = torch.eye(4, requires_grad=True)
    y = det(A)
    for _ in range(3):
        (y,) = torch.autograd.grad(y.sum(), A, create_graph=True)
    with pytest.raises(NotImplementedError, match=r"det.*fourth derivative"):
        y.sum().backward()


@pytest.mark.parametrize("n", [3, 4])
def test_the_third_derivative_is_differentiable_in_its_directions(n):
    A, E, F = (to("torch", of_rank(n, n - 1, True, seed)) for seed in range(3))
    inputs = A.requires_grad_(n == 3), E.requires_grad_(), F.requires_grad_()
    f = determinants._third
    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True, fast_mode=True)


@pytest.mark.parametrize("route", [*EAGER, "jit"])
@pytest.mark.parametrize(
    "diagonal",
    [
        [1e200, 1e200, 1e-200, 1e-200],
        [1e-200, 1e-200, 1e200, 1e200],
        [1e-100, 1e-100, 1e-100, 1e-100],
        [1e100, 1e100, 1e100, 1e100],
        [1e308, 1e-300, 2, 3],
        [0, 1e200, 1e200, 1e-200],
        [1e200, 1e200, 1e-200],
        [1e-200, 1e200, 1e200],
        [1e200, 1e-200, 1e-200],
        [1e-200, 1e-200, 1e200],
    ],
    ids=str,
)
def test_no_overflow_on_the_way(route, diagonal):
    def product(values):
        total = math.prod(map(Fraction, values))
        return float(total) if total < 2**1024 else math.inf

    A = np.diag(diagonal)
    y, C, *_ = run(route, A, 0 * A)
    assert_allclose(y, product(diagonal), rtol=1e-14)
    minors = [product(diagonal[:i] + diagonal[i + 1 :]) for i in range(len(A))]
    assert_allclose(C, np.diag(minors), rtol=1e-14)


@pytest.mark.parametrize(("route", "n"), [*itertools.product(EAGER, [2, 3, 4]), ("jit", 4)])
@pytest.mark.parametrize("power", [100, 400, 600])
def test_scaled_rows_and_columns(route, n, power):
    B, scales = of_rank(n, n) + 0.25, 2.0 ** (power * np.array([1, -1, 0, 0][:n]))
    for S in scales[:, None], scales[::-1, None], scales:
        y, C, _, change = run(route, B * S, B * S)
        assert_allclose(y, leibniz(B.tolist()), rtol=1e-13)
        assert_close(C * S, exact(B))
        assert_close(change * S, (n - 1) * exact(B))


@pytest.mark.parametrize("name", EAGER)
def test_terms_of_a_closed_form_that_overflow(name):
    A = 2.0**520 * np.array([[1, 1], [1, 1 + 2.0**-30]])
    assert det(to(name, A)) == 2.0**1010
    assert det(to(name, 2.0**-1000 * A)) == 2.0**-990
    B = np.array([[1, 1, 1], [1, 1 + 2.0**-30, 1], [1, 1, 1]])
    assert_array_equal(run(name, 2.0**520 * B, 2.0**520 * B)[3], exact(B) * 2.0**1000 * 2.0**41)


@pytest.mark.parametrize("constant", [False, True])
def test_powers_of_two_under_jit(constant):
    x, e = np.float32([2.0**-120, 2.0**120, 0, 3]), np.float32([240, -240, 1000, 1])
    f = jax.jit(lambda x, traced: times_power_of_two(x, to("jax", e) if constant else traced))
    assert_array_equal(f(x, e), [2.0**120, 2.0**-120, 0, 6])


@pytest.mark.parametrize("name", EAGER)
@pytest.mark.parametrize("n", [3, 4])
@pytest.mark.parametrize("bad", [0, np.nan, np.inf])
@masked()
def test_a_bad_member_changes_no_neighbour(name, n, bad):
    A = np.random.default_rng(0).standard_normal((3, n, n))
    B = A.copy()
    B[1, :, 0] = bad
    for before, after in zip(run(name, A, A), run(name, B, A)):
        assert_array_equal(before[::2], after[::2])
    assert np.isnan(run(name, B, A)[0][1]) or not np.isnan(bad)
    for f in det, lambda A: slogdet(A).logabsdet:
        assert not gradient("autograd", f, B, y_bar=np.array([1.0, 0, 1]))[1].any()


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_one_factorization_serves_value_and_gradient(route, monkeypatch):
    linalg = BACKENDS[{"autograd": "torch", "jit": "jax"}.get(route, route)].linalg
    calls, factor = [], linalg.lu_factor

    def counted(A):
        if route == "jit":
            jax.debug.callback(lambda: calls.append(1))
        else:
            calls.append(1)
        return factor(A)

    monkeypatch.setattr(linalg, "lu_factor", counted)
    gradient(route, det, of_rank(6, 6))
    jax.effects_barrier()
    assert len(calls) == 1


@pytest.mark.parametrize("rank", [150, 148])
def test_a_hessian_product_takes_quadratic_memory(rank):
    A = np.diag(1.0 * (np.arange(150) < rank))
    rrule(cofactor, np.eye(4))
    tracemalloc.start()
    try:
        rrule(cofactor, A)[1](A)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30 * A.nbytes


@pytest.mark.parametrize("name", EAGER)
@pytest.mark.parametrize("n", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
def test_other_dtypes(name, n, dtype):
    A = of_rank(n, n - 1)
    y, C, _, change = run(name, A.astype(dtype), A.astype(dtype))
    assert y.dtype == C.dtype and (dtype == "int64" or y.dtype == dtype)
    assert_close(C, exact(A), 1e-5)
    assert_close(change, exact(A, A), 1e-5)


@pytest.mark.parametrize("name", EAGER)
@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 2, 2), (0, 3, 3), (0, 4, 4)])
def test_empty(name, shape):
    A = np.ones(shape)
    y, C, y_dot, change = run(name, A, A)
    assert y.shape == y_dot.shape == shape[:-2] and C.shape == change.shape == shape
    assert (y == 1).all() and not y_dot.any()
    (sign, size), pullback = rrule(slogdet, to(name, A))
    assert (sign == 1).all() and (size == 0).all() and pullback((1.0, 1.0))[1].shape == shape


@pytest.mark.parametrize("name", EAGER)
@pytest.mark.parametrize("size", [1, 1e300, 1e-300])
@pytest.mark.parametrize("complex", [False, True])
def test_slogdet_beyond_the_range_of_det(name, size, complex):
    B = of_rank(4, 4, complex)
    d = leibniz(B.tolist())
    (sign, log), pullback = rrule(slogdet, to(name, size * B))
    assert_allclose(host(sign), d / abs(d), rtol=1e-13)
    assert_allclose(host(log), math.log(abs(d)) + 4 * math.log(size), rtol=1e-13)
    assert_close(size * host(pullback((ZeroTangent(), 1.0))[1]), (exact(B) / d).conj(), 1e-14)


@pytest.mark.parametrize("name", EAGER)
def test_slogdet_of_a_singular_matrix(name):
    assert slogdet(to(name, np.diag([0.0, 1, 2]))) == (0, -math.inf)


@pytest.mark.parametrize("f", [det, slogdet, cofactor])
@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_a_matrix_must_be_square(f, shape):
    with pytest.raises(ValueError, match=f"{f.__name__}.*square"):
        f(np.ones(shape))
