"""Sums, multiples and products of structures, against those of their dense matrices."""

import itertools
import operator
import pickle
from dataclasses import dataclass

import jax
import numpy as np
import pytest
import scipy.sparse
import torch
from jax.experimental.sparse import BCOO, BCSR
from numpy.testing import assert_allclose

import rules
from rules import Array, base
from rules.linalg import (
    Banded,
    Diagonal,
    Hermitian,
    Kronecker,
    LowRankUpdate,
    Operator,
    PositiveDefinite,
    Shifted,
    Sparse,
    Structure,
    Triangular,
    Tridiagonal,
    cholesky,
    det,
    factorize,
    logdet,
    matmul,
    matrix_transpose,
    slogdet,
    solve,
    to_dense,
)
from rules.linalg.structures import index_plans
from rules.linalg.structures.algebra.sparse import as_sparse
from tests.support.libraries import host, to
from tests.support.samples.table import normal
from tests.support.structures import COLUMNS, KINDS, ROWS, N

OPERATORS = {"+": operator.add, "-": operator.sub, "@": operator.matmul}
b = normal(N)


def fields(name, member=0, dtype=complex):
    given = [x if member is None else x[member] for x in KINDS[name].fields]
    return [(x if np.dtype(dtype).kind == "c" else x.real).astype(dtype) for x in given]


def built(name, member=0, dtype=complex):
    """A structure and its dense matrix. With `member=None`, the whole batch."""
    kind, xs = KINDS[name], fields(name, member, dtype)
    dense = np.stack([*map(kind.dense, *xs)]) if member is None else kind.dense(*xs)
    return kind.build(*xs), dense


def real(name):
    return built(name, dtype=float)[0]


def assert_is(A, dense, tol=1e-12):
    assert isinstance(A, Structure) and A.shape == dense.shape
    assert_allclose(host(to_dense(A)), dense, atol=tol, rtol=tol)


@pytest.mark.sweep(one_in=6)
@pytest.mark.parametrize("first", KINDS)
def test_every_pair(first):
    for i, (second, f) in enumerate(itertools.product(KINDS, OPERATORS.values())):
        (A, M), (B, P) = built(first, None if i % 2 else 0), built(second, 1)
        assert_is(C := f(A, B), f(M, P))
        assert_allclose(b @ C, b @ f(M, P), atol=1e-12)


@pytest.mark.sweep(one_in=6)
@pytest.mark.parametrize("first", KINDS)
def test_results_are_solved_and_stay_float32(first):
    for second, f in itertools.product(KINDS, (lambda A, B: A + 9 * B, operator.matmul)):
        (A, M), (B, P) = built(first, 0, "float32"), built(second, 1, "float32")
        x = solve(C := f(A, B), b.astype("float32"))
        assert x.dtype == C.dtype == np.float32
        assert_allclose(f(M, P) @ x, b, atol=2e-3)


SCALES = [2, -0.5, 1 + 2j, np.float64(3), np.array(-2.0), np.array([[[2.0]], [[-1]]]), np.ones(1)]


@pytest.mark.parametrize("name", KINDS)
def test_multiples(name):
    A, M = built(name)
    for c in SCALES:
        assert_is(c * A, c * M)
        assert_is((A / c).mT, (M / c).mT)
    for c in 2, -1j:
        assert_allclose(solve(A * c, b + 0j), np.linalg.solve(c * M, b), atol=1e-9)
    assert_is(-A, -M)
    assert_is(sum([A, +A, A.T]), 2 * M + M.T)
    assert_allclose(A - M.T, M - M.T, atol=1e-12)
    assert_allclose(M.T - A, M.T - M, atol=1e-12)


TYPES = [
    ("Diagonal", "+-@", "Diagonal", Diagonal),
    ("Diagonal", "+-@", "Tridiagonal", Tridiagonal),
    ("Tridiagonal", "+-", "Tridiagonal", Tridiagonal),
    ("Tridiagonal", "@", "Tridiagonal", Banded),
    ("Banded", "+-@", "Tridiagonal", Banded),
    ("Banded", "+-@", "Sparse", Sparse),
    ("Sparse", "+-@", "transposed factors of Sparse", Sparse),
    ("Sparse", "+-@", "PositiveDefinite Sparse", Sparse),
    ("Triangular", "+-@", "Triangular", Triangular),
    ("Triangular", "+-@", "Diagonal", Triangular),
    ("Triangular", "+-@", "unit Triangular", Operator),
    ("Kronecker", "@", "Kronecker of PositiveDefinite", Kronecker),
    ("Kronecker", "@", "Kronecker of structures", Operator),
    ("Kronecker", "+-", "Kronecker", Operator),
    ("LowRankUpdate", "+-@", "LowRankUpdate of Sparse", LowRankUpdate),
    ("LowRankUpdate", "+-", "Kronecker", LowRankUpdate),
    ("Hermitian", "+-", "PositiveDefinite Sparse", Hermitian),
    ("Hermitian Sparse", "+-", "Diagonal", Hermitian),
    ("PositiveDefinite Sparse", "+", "PositiveDefinite Banded", PositiveDefinite),
    ("PositiveDefinite Sparse", "-", "PositiveDefinite Banded", Hermitian),
    (
        "PositiveDefinite Operator",
        "+",
        "transposed factors of PositiveDefinite array",
        PositiveDefinite,
    ),
    ("Operator", "+-@", "Sparse", Operator),
    ("Shifted Kronecker", "+-", "LowRankUpdate", LowRankUpdate),
]


@pytest.mark.parametrize(("first", "signs", "second", "cls"), TYPES)
def test_the_narrowest_structure(first, signs, second, cls):
    for sign, (A, B) in itertools.product(
        signs, itertools.permutations(map(real, (first, second)))
    ):
        C = OPERATORS[sign](A, B)
        assert isinstance(C, cls) if cls is Operator else type(C) is cls
        assert_is(pickle.loads(pickle.dumps(C)) if "Operator" not in first else C, to_dense(C))


def test_only_a_positive_constant_keeps_a_matrix_definite():
    A = real("PositiveDefinite Sparse")
    assert type(2 * A) is type(A / np.float32(2)) is PositiveDefinite
    for c in 0, -1.0, np.nan, torch.tensor(2.0), jax.numpy.asarray(2.0), SCALES[-2]:
        assert type(c * A) is Hermitian
    assert type(1j * A) is Sparse
    assert_allclose(rules.grad(lambda c: logdet(c * A))(-2.0), -N / 2)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 7])
def test_bands_of_any_width(n):
    def band(lower, upper):
        bands, j = normal(lower + upper + 1, n), np.arange(n)
        i = j + np.arange(-upper, lower + 1)[:, None]
        return Banded(np.where((i >= 0) & (i < n), bands, np.nan), lower, upper)

    off = normal(max(n - 1, 0))
    given = [band(0, 0), band(2, 0), band(1, 4), Diagonal(normal(n))]
    given += [Tridiagonal(off, normal(n), 2 * off), as_sparse(band(1, 2))]
    for A, B, f in itertools.product(given, given, OPERATORS.values()):
        assert_is(f(A, B), f(to_dense(A), to_dense(B)))
    C = band(2, 0) @ band(1, 1)
    assert n < 4 or (C.lower, C.upper) == (3, 1)
    assert np.isfinite(rules.grad(lambda c: to_dense(c * band(1, 1)).sum())(2.0))


def test_rectangular_sparse_products():
    for seed, (m, p, n) in enumerate([(5, 9, 3), (1, 4, 1), (4, 0, 3), (0, 2, 2), (30, 20, 40)]):
        S, T = (scipy.sparse.random_array(s, density=0.3, rng=seed) for s in [(m, p), (p, n)])
        assert_is(C := as_sparse(S) @ T, (S @ T).toarray())
        assert len(C.values) == (S @ T).nnz


def strains(rng, kinds=((300, 6, 4), (200, 3, 6), (150, 1, 5), (7, 2, 3), (9, 1, 0))):
    """Elements of several kinds, each with rows that share their columns, in no order."""
    lines = [
        columns
        for count, height, width in kinds
        for columns in np.repeat(rng.random((count, 60)).argsort()[:, :width], height, 0)
    ]
    rows = np.repeat(rng.permutation(len(lines)), [*map(len, lines)])
    order = rng.permutation(len(rows))
    fields = rng.normal(size=len(rows)), rows[order], np.concatenate(lines)[order]
    return Sparse(*fields, (len(lines), 60))


def test_finite_elements_are_multiplied_as_blocks(library):
    rng = np.random.default_rng(0)
    B, W = strains(rng), rng.normal(size=(60, 60))
    M, s = to_dense(B), rng.normal(size=(2, B.shape[0]))
    plan = index_plans.multiplying((60, len(M), 60), B.columns, B.rows, B.rows, B.columns)
    assert [*map(tuple, plan.blocks[:3, 1:])] == [(4, 6, 4), (6, 3, 6), (5, 1, 5)]
    assert_is(B.T @ Diagonal(to(library, s)) @ B, M.T * s[:, None] @ M)
    f = rules.grad(lambda s: base.sum(to_dense(B.T @ (Diagonal(s) @ B)) * to(library, W)))
    bar = (jax.jit(f) if library == "jax" else f)(to(library, s[0]))
    assert_allclose(host(bar), np.sum(M @ W * M, -1), atol=1e-12)


def test_blocks_need_one_pattern_in_both_factors():
    rng = np.random.default_rng(1)
    A, B, full = strains(rng), strains(rng), as_sparse(rng.normal(size=(60, 40)))
    for L, R in (A.T, B), (A, full), (full.T, full), (full.T, B.T):
        assert_is(L @ R, to_dense(L) @ to_dense(R))


def test_plans_are_dropped(monkeypatch):
    monkeypatch.setattr(index_plans, "_MOST_BYTES", 0)
    for n in range(2, 40):
        as_sparse(np.ones((n, 1))) @ as_sparse(np.ones((1, 2)))
    assert len(index_plans._KEPT) == 16


def test_repeated_sums_do_not_grow():
    A = total = real("Sparse")
    for _ in range(5):
        total = total + A.T + real("Diagonal") + A
    assert len(total.values) == np.count_nonzero(to_dense(total))


def test_a_pattern_is_planned_once_and_follows_a_change_in_place(monkeypatch):
    rows = ROWS.copy()
    A = Sparse(normal(12), rows, COLUMNS, (N, N))
    A @ A + A
    with monkeypatch.context() as patch:
        patch.setattr(index_plans.np, "unique", None)
        B = Sparse(torch.ones(12), torch.tensor(ROWS), torch.tensor(COLUMNS), (N, N))
        B @ B + B
    rows[[0, 1]] = rows[[1, 0]]
    assert_is(A @ A + A, to_dense(A) @ to_dense(A) + to_dense(A))


@pytest.mark.parametrize("dtype", [bool, int, "uint8"])
def test_masks_and_selections_keep_the_precision(library, dtype):
    mask, (_, M) = np.arange(N) % 3 > 0, built("Sparse", dtype="float32")
    K = KINDS["Sparse"].build(to(library, *fields("Sparse", dtype="float32")))
    D = Diagonal(mask.astype(dtype))
    P = Sparse(np.ones(4, dtype), np.flatnonzero(mask), np.arange(4), (N, 4))
    C = D @ K @ D
    assert C.rows is K.rows and C.dtype == (P.T @ K @ P).dtype == (K - D).dtype == K.dtype
    assert_is(P.T @ K @ P, M[mask][:, mask], 1e-6)
    assert_is(D + D - 3 * D, -np.diag(mask * 1.0))


@pytest.mark.parametrize("dtype", [bool, "uint8"])
def test_masks_inside_other_structures(dtype):
    eye, ones = np.eye(4, dtype=dtype), Diagonal(np.ones(2, dtype))
    products = Kronecker(ones, ones), Kronecker(eye[:2, :2], ones)
    for A in Hermitian(eye), *products, Shifted(products[1], 0):
        assert_is(A + A - 3 * A @ -A, 5 * np.eye(4))
        assert_allclose([eye + A, A - eye - eye], [2 * np.eye(4), -np.eye(4)])


def test_a_complex_multiple_of_an_operator_without_arrays():
    A = 1j * Operator(lambda _, x: 2 * x, None, (N, N))
    assert_allclose(solve(A, b + 0j), b / 2j)
    with pytest.raises(TypeError, match="b must be complex"):
        solve(A, b)


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("form", ["BCOO", "BCSR", "Hermitian"])
def test_jit_does_not_hide_a_constant_pattern(form):
    M = to_dense(Hermitian(K := real("Sparse")))
    if form == "Hermitian":
        S = Hermitian(Sparse(*[to("jax", x) for x in (K.values, ROWS, COLUMNS)], (N, N)))
    else:
        S = (BCOO if form == "BCOO" else BCSR).fromdense(to("jax", M), nse=30)
    C = jax.jit(lambda d: matmul(S, Diagonal(d)) @ S)(b)
    assert type(C) is Sparse
    assert_is(C, M * b @ M)


def expressions(v, d, c, dense=False):
    """Every family of sum and product, in one number."""
    K, D = KINDS["Sparse"].build(v), Diagonal(d)
    T, U = Tridiagonal(d[1:] / 9, d, v[6:11]), LowRankUpdate(D, v[6:, None])
    R, H = Triangular(to_dense(K)), PositiveDefinite(K)
    Q = Kronecker(Diagonal(d[:2]), to_dense(K)[:3, :3])
    if dense:
        K, D, T, U, R, H, Q = map(to_dense, (K, D, T, U, R, H, Q))
    results = K.T @ D @ K + c * H, T @ T - D / c, U @ K + U * c, R @ R.T + T, Q @ D, c * Q + K
    return sum(base.real(base.sum(solve(A, base.abs(d) * v[:N]) ** 2)) for A in results)


def point(dtype):
    return *fields("Sparse", 0, dtype), *fields("PositiveDefinite Diagonal", 0, dtype)


@pytest.mark.sweep(one_in=2, on_jax=6)
@pytest.mark.parametrize("dtype", [float, complex])
def test_derivatives(library, dtype):
    def loss(x, dense=False):
        v, d = (to(library, y) for y in point(dtype))
        return expressions(v * x[0] + x[1], d * x[1] + d, 3 * x[2], dense)

    x = np.array([1.0, 0.1, 1.5])
    f = rules.value_and_grad(loss)
    y, bar = (jax.jit(f) if library == "jax" else f)(to(library, x))

    def truth(x):
        v, d = point(dtype)
        return expressions(v * x[0] + x[1], d * x[1] + d, 3 * x[2], True)

    assert_allclose(host(y), truth(x))
    assert_allclose(
        host(bar), [(truth(x + h) - truth(x - h)) / 2e-6 for h in 1e-6 * np.eye(3)], 1e-5
    )


def galerkin(v, rows, columns):
    K = Sparse(v, rows, columns, (N, N))
    return K.T @ K + 2 * K - Diagonal(v[:N]) @ K


def dense_galerkin(v, rows=ROWS, columns=COLUMNS):
    K = to_dense(Sparse(v, rows, columns, (N, N)))
    return K.T @ K + 2 * K - v[:N, None] * K


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_transforms_with_the_frameworks_indices(framework):
    F, (v,) = torch.func if framework == "torch" else jax, fields("Sparse", None, float)
    rows, columns = to(framework, ROWS), to(framework, COLUMNS)
    f = F.vmap(F.hessian(lambda v: slogdet(galerkin(v, rows, columns))[1]))
    expected = [*map(rules.hessian(lambda v: slogdet(dense_galerkin(v))[1]), v)]
    given = (jax.jit(f) if framework == "jax" else f)(to(framework, v))
    assert_allclose(host(given), expected, atol=1e-7)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_patterns_that_a_transform_hides(framework):
    F, (v,) = torch.func if framework == "torch" else jax, fields("Sparse", None, float)
    rows, columns = np.stack([ROWS, COLUMNS]), np.stack([COLUMNS, ROWS])

    def f(v, rows, columns):
        K = Sparse(v, rows, columns, (N, N))
        assert type(K + K.T + Diagonal(v[:N]) @ K) is Sparse
        return galerkin(v, rows, columns) @ v[:N]

    f = F.vmap(f) if framework == "torch" else jax.jit(F.vmap(f))
    expected = [dense_galerkin(*xs) @ xs[0][:N] for xs in zip(v, rows, columns)]
    assert_allclose(host(f(*[to(framework, x) for x in (v, rows, columns)])), expected)


@pytest.mark.sweep(one_in=6)
@pytest.mark.parametrize("indices", ["numpy", "torch"])
def test_torch_compile_breaks_its_graph_for_a_sparse_product_alone(indices):
    rows, columns = to(indices, ROWS), to(indices, COLUMNS)
    v = to("torch", *fields("Sparse", 0, float)).requires_grad_()

    def scaled_sum(v):
        K = Sparse(v, rows, columns, (N, N))
        return slogdet(matmul(Diagonal(v[:N]), K) - 2 * K.T)[1]  # Dynamo cannot trace `@`.

    def product(v):
        return slogdet(galerkin(v, rows, columns))[1]

    for f in scaled_sum, product:
        y = torch.compile(f, backend="aot_eager", fullgraph=f is scaled_sum)(v)
        assert_allclose(host(y), host(f(v)))
        assert_allclose(*[host(torch.autograd.grad(z, v)[0]) for z in (y, f(v))])


def test_a_librarys_sparse_matrix_is_an_operand():
    A, M = built("Tridiagonal", dtype=float)
    P = built("Sparse", dtype=float)[1]
    padded = BCOO.fromdense(P, nse=20)
    for S in scipy.sparse.csr_array(P), torch.tensor(P).to_sparse(), padded:
        for f in OPERATORS.values():
            assert_is(f(A, S), f(M, P))
        assert_is(matmul(S, A), P @ M)
    for f in OPERATORS.values():
        assert_is(f(scipy.sparse.csr_array(P), A), f(P, M))
    assert_is(torch.tensor(P).to_sparse() + A, P + M)
    x = np.where(np.arange(N), 1, np.inf)
    hollow = BCOO.fromdense(np.diag(np.arange(N) * 1.0), nse=9)
    one = Sparse(np.ones(1), [1], [1], (N, N))
    assert np.isfinite(jax.jit(lambda S: (2 * (one + S)) @ x)(hollow)).all()


def test_determinants_of_compound_operators():
    (A, M), (B, P), (R, T) = map(built, ("Kronecker", "Sparse", "Triangular"))
    for C, dense in (A @ B, M @ P), (-2j * (A @ B), -2j * M @ P), (R + R.T, T + T.T):
        assert isinstance(C, Operator)
        assert_allclose(det(C), np.linalg.det(dense))
        assert_allclose(np.multiply(*slogdet(C)), np.multiply(*np.linalg.slogdet(dense)))


@pytest.mark.parametrize("name", ["PositiveDefinite Sparse", "PositiveDefinite Banded"])
def test_a_cholesky_factor_is_an_operand(name):
    A, P = built(name, dtype=float)
    M = to_dense(L := cholesky(A))
    assert_is(C := L @ L.T / 2, P / 2)
    assert_allclose(solve(C, b), np.linalg.solve(P / 2, b))
    assert_allclose(det(C), np.linalg.det(P / 2))
    for other, f in itertools.product(("Diagonal", "Sparse", "LowRankUpdate"), OPERATORS.values()):
        B, Q = built(other)
        assert_is(f(-2 * L.T, B), f(-2 * M.T, Q))
        assert_is(f(B, L), f(Q, M))


def test_a_multiple_of_an_operator_keeps_its_settings():
    d = np.logspace(0, 8, 200)
    A = Operator(operator.mul, d, (200, 200), max_iterations=3, preconditioner=Diagonal(d))
    for C, c in (2 * PositiveDefinite(A), 2), (-PositiveDefinite(A), -1), (A.T / 4, 0.25):
        assert_allclose(solve(C, d), 1 / c)
    with pytest.raises(RuntimeError, match="did not converge"):
        solve(A + Diagonal(d), d)


def test_an_operator_in_a_sum_may_read_a_closure():
    def loss(c):
        A = Operator(lambda _, x: c * x, None, (N, N))
        return solve(2 * A + Diagonal(torch.ones(N)), torch.ones(N)).sum()

    assert_allclose(torch.func.grad(loss)(torch.tensor(1.0)), -2 * N / 9, 1e-5)


@dataclass
class Reversal(Structure):
    T: Array
    shape = property(lambda self: self.T.shape * 2)


@matmul.register
def _(A: Reversal, X: Array):
    return Diagonal(A.T) @ X[::-1]


@matrix_transpose.register
def _(A: Reversal):
    return Reversal(A.T[::-1])


def test_a_users_structure():
    def loss(d, wrap):
        A, D = wrap(Reversal(d)), wrap(real("PositiveDefinite Diagonal"))
        return solve(5 * D - A @ D / 2, b).sum()

    assert_allclose(rules.grad(loss)(b, lambda A: A), rules.grad(loss)(b, to_dense), atol=1e-9)


WIDE = Sparse(np.ones(1), [0], [0], (2, 3))
BAD = [
    (lambda A: A + 1.0, TypeError, "add: expected two matrices"),
    (lambda A: np.float64(1) - A, TypeError, "subtract: expected two matrices"),
    (lambda A: A * np.eye(N), TypeError, "multiply: .*`@` is the matrix product"),
    (lambda A: A * A, TypeError, "multiply: .*scaled by a number"),
    (lambda A: b * A, TypeError, r"shape \(6,\)"),
    (lambda A: A * "2", TypeError, "not by a str"),
    (lambda A: 1 / A, TypeError, "divide: .*solve"),
    (lambda A: A + WIDE, ValueError, r"add: .*\(6, 6\).*\(2, 3\)"),
    (lambda A: A - b, ValueError, r"subtract: .*\(6, 6\).*\(6,\)"),
    (lambda A: WIDE @ A, ValueError, r"matmul: .*\(2, 3\).*\(6, 6\)"),
    (lambda A: np.ones((2, 1, 1)) * A + np.ones((3, 1, 1)) * A, ValueError, r"2, 6, 6.*3, 6, 6"),
    (lambda A: (np.ones((2, 1, 1)) * A).T, ValueError, "mT"),
]


@pytest.mark.parametrize(("f", "error", "message"), BAD)
def test_bad_operands(f, error, message):
    for A in real("Diagonal"), factorize(real("Sparse")):
        with pytest.raises(error, match=message):
            f(A)
