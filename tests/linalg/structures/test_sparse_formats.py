"""A sparse matrix in any format, order or dtype has the same values and cotangents."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import torch
from jax.experimental.sparse import BCOO, BCSR
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules import NoTangent, ZeroTangent, base
from rules.linalg import (
    Banded,
    PositiveDefinite,
    Sparse,
    Tridiagonal,
    det,
    diagonal,
    factorize,
    logdet,
    matmul,
    solve,
    to_dense,
    trace,
)
from tests.support.libraries import host, to

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CS. tensor|invariant checks)")

M = np.array([[4.0, 0, 0, 0], [2, 5, 1, 0], [0, 0, 6, 2], [0, 0, 1, 3]])
ROWS, COLUMNS = np.nonzero(abs(np.subtract(*np.indices((4, 4)))) < 2)  # Two of them hold zeros.
b = np.arange(1.0, 5)
INVERSE = np.linalg.inv(M)
SLOPES = -np.outer(INVERSE.T @ b, INVERSE @ b)
"""Of b · M⁻¹ b."""


def scipy_matrix(form, cls="array", dtype=float):
    A = getattr(scipy.sparse, f"coo_{cls}")((M[ROWS, COLUMNS].astype(dtype), (ROWS, COLUMNS)))
    if form == "duplicates":
        order = np.random.default_rng(0).permutation(2 * A.nnz)
        data, places = np.r_[A.data - 1, A.data * 0 + 1], np.tile(A.coords, 2)
        return type(A)((data[order], places[:, order]))
    if form == "unsorted":
        A = A.tocsr()
        order = np.lexsort((-A.indices, ROWS))
        return type(A)((A.data[order], A.indices[order], A.indptr))
    if form == "wide dia":  # With data beyond the matrix, which are not entries.
        A = A.todia()
        return type(A)((np.pad(A.data, [(0, 0), (0, 2)], constant_values=9), A.offsets), (4, 4))
    return A.tobsr(form) if isinstance(form, tuple) else A.asformat(form)


FORMS = "coo", "csr", "csc", "lil", "dok", "dia", "wide dia", "duplicates", "unsorted"


@pytest.mark.parametrize("cls", ["array", "matrix"])
@pytest.mark.parametrize("form", [*FORMS, (1, 1), (2, 2), (2, 1), (4, 4)], ids=str)
def test_scipys_formats(form, cls):
    stored = np.zeros((4, 4))
    stored[ROWS, COLUMNS] = 1
    if isinstance(form, tuple):
        blocks = stored.reshape(4 // form[0], form[0], -1, form[1]).max((1, 3))
        stored = np.kron(blocks, np.ones(form))
    for dtype in float, np.float32, np.int8, np.uint64, complex:
        A, rtol = scipy_matrix(form, cls, dtype), 1e-6 if dtype is np.float32 else 1e-13
        x, pullback = rules.rrule(scipy.sparse.linalg.spsolve, A, b)
        assert_allclose(x, INVERSE @ b, 1e-13)
        for bar in pullback(b)[1], rules.grad(lambda A: base.real(solve(A, b) @ b))(A):
            assert type(bar) is type(A) and getattr(bar, "blocksize", form) == form
            assert_allclose(bar.toarray(), SLOPES * stored, rtol)
        bar = rules.rrule(logdet, A)[1](1.0)[1]
        assert_allclose(bar.toarray(), INVERSE.T * stored, rtol, 1e-16)
        x_dot = rules.frule((NoTangent(), bar, ZeroTangent()), matmul, A, b)[1]
        assert_allclose(x_dot, (INVERSE.T * stored) @ b, rtol)


def test_a_cotangent_lines_up_with_the_data():
    for form in "unsorted", "dia", "wide dia", (2, 2), (2, 1):
        A = scipy_matrix(form)
        bar = rules.rrule(matmul, A, b)[1](b)[1]
        assert_allclose((bar.data * A.data).sum(), b @ M @ b)


def compressed(M, layout):
    starts, minor = torch.tensor([0, 2, 5, 8, 10]), torch.tensor(COLUMNS)
    values = M[ROWS, COLUMNS] if layout is torch.sparse_csr else M[COLUMNS, ROWS]
    return torch.sparse_compressed_tensor(starts, minor, values, (4, 4), layout=layout)


def coo(M, **options):
    return torch.sparse_coo_tensor(np.stack([ROWS, COLUMNS]), M[ROWS, COLUMNS], (4, 4), **options)


def with_duplicates(M):
    values = M[ROWS, COLUMNS]
    indices = np.tile([ROWS, COLUMNS], 2)[:, ::-1].copy()
    return torch.sparse_coo_tensor(indices, torch.cat([values / 4, values * 0.75]).flip(0), (4, 4))


def rebuilt(M):
    A = M.to_sparse_csr()
    return torch.sparse_csr_tensor(A.crow_indices(), A.col_indices(), A.values() * 1, A.shape)


TORCH = {
    "coo": coo,
    "coalesced": lambda M: coo(M, is_coalesced=True),
    "duplicates": with_duplicates,
    "csr": lambda M: compressed(M, torch.sparse_csr),
    "csc": lambda M: compressed(M, torch.sparse_csc),
    "to_sparse": lambda M: M.to_sparse(),
    "to_sparse_csr": lambda M: M.to_sparse_csr(),
    "to_sparse_csc": lambda M: M.to_sparse_csc(),
    "coo to csr": lambda M: coo(M).to_sparse_csr(),
    "sum of two patterns": lambda M: coo(M.triu()) + 2 * (M.tril(-1).T / 2).to_sparse().t(),
    "from another's values": rebuilt,
}
v = torch.tensor(b)
OPERATIONS = {
    "solve": lambda A: solve(A, v.to(A.dtype)) @ v.to(A.dtype),
    "logdet": logdet,
    "det": det,
    "matmul": lambda A: (matmul(A, v) ** 2).sum(),
    "trace": lambda A: trace(A) ** 3,
    "to_dense": lambda A: (to_dense(A) ** 3).sum(),
    "two uses": lambda A: logdet(PositiveDefinite(A)) * solve(factorize(A), v).sum(),
}


def derivatives(f, order):
    t = torch.tensor(0.2, dtype=torch.float64, requires_grad=True)
    ys = [f(t)]
    for _ in range(order):
        ys += torch.autograd.grad(
            abs(ys[-1]) if ys[-1].is_complex() else ys[-1], t, None, True, True
        )
    return [host(y) for y in ys]


# torch cannot add two cotangents in the CSC layout, and raises.
PAIRS = [(a, f) for a in TORCH for f in OPERATIONS if not ("csc" in a and f == "two uses")]


@pytest.mark.parametrize(("form", "operation"), PAIRS)
def test_higher_derivatives_through_torchs_sparse_tensors(form, operation):
    f, rates = OPERATIONS[operation], torch.tensor(np.cos(np.arange(16.0)).reshape(4, 4))
    order = 3 if operation == "solve" else 2
    takes_complex = form in ("coo", "coalesced", "duplicates") and operation in ("solve", "det")
    for phase in [1, 1 + 0.5j] if takes_complex else [1]:

        def dense(t, phase=phase):
            return torch.tensor(M) * torch.exp(t * rates * phase)

        got = derivatives(lambda t, dense=dense: f(TORCH[form](dense(t))), order)
        assert_allclose(got, derivatives(lambda t, dense=dense: f(dense(t)), order), 1e-10)


@pytest.mark.parametrize("form", ["coo", "coalesced", "csr", "csc"])
def test_a_gradient_penalty_on_a_torch_sparse_leaf(form):
    A = TORCH[form](torch.tensor(M)).requires_grad_()
    (bar,) = torch.autograd.grad(logdet(A), A, create_graph=True)
    (second,) = torch.autograd.grad((matmul(bar, v) * v).sum(), A)
    E = np.zeros((4, 4))
    E[ROWS, COLUMNS] = b[ROWS] * b[COLUMNS]
    assert_allclose(host(second.to_dense()), -(INVERSE @ E @ INVERSE).T * (E != 0), atol=1e-14)


def test_a_csr_tensor_that_breaks_torchs_invariants():
    """torch's constructor would hand its values their cotangents in sorted order."""
    S = scipy_matrix("unsorted")
    A = torch.sparse_csr_tensor(S.indptr, S.indices, S.data, (4, 4))
    assert_allclose(host(rules.grad(logdet)(A).values()), INVERSE[S.indices, ROWS], atol=1e-16)
    with pytest.raises(ValueError, match="unsorted or repeated"):
        logdet(A.requires_grad_())
    A = torch.sparse_csr_tensor([0, 2], [0, 0], [1.0, 2.0], (1, 1))
    assert_allclose(host(det(A)), 3, 1e-6)
    with pytest.raises(ValueError, match="unsorted or repeated"):
        rules.grad(det)(A)


def test_torch_func_through_a_sparse_tensor():
    def f(t):
        return logdet(coo(torch.tensor(M) * t))

    t = torch.tensor(2.0, dtype=torch.float64)
    assert_allclose(host(torch.func.grad(torch.func.grad(f))(t)), -1)
    with pytest.raises(NotImplementedError, match="rules.linalg.Sparse"):
        rules.hessian(f)(t)


def bcoo(indices, dtype="int32", padding=()):
    data = np.r_[M[ROWS, COLUMNS], [np.nan] * len(padding)]
    return BCOO((jnp.array(data), jnp.array([*indices, *padding], dtype)), shape=(4, 4))


PLACES = np.stack([ROWS, COLUMNS], 1)
JAX = {
    "negative": lambda: bcoo(PLACES - [4, 0]),
    "padded": lambda: bcoo(PLACES, "int8", [[4, 4], [0, 7], [-5, 1]]),
    "unsigned": lambda: bcoo(PLACES, "uint8", [[4, 4]]),
    "BCSR": lambda: BCSR.from_bcoo(bcoo(PLACES, padding=[[4, 4]])),
}


@pytest.mark.parametrize("form", JAX)
def test_jaxs_formats(form):
    A = JAX[form]()

    @jax.jit
    def run(A):
        x, pullback = rules.rrule(solve, A, b)
        return (
            x,
            pullback(b)[1],
            logdet(PositiveDefinite(A)),
            matmul(A, jnp.array(b).at[0].set(jnp.inf)),
        )

    x, bar, size, product = run(A)
    assert_allclose(x, INVERSE @ b)
    assert type(bar) is type(A)
    assert_allclose(bar.data, np.pad(SLOPES[ROWS, COLUMNS], (0, A.nse - len(ROWS))))
    assert_allclose(size, np.linalg.slogdet((M + M.T) / 2)[1])
    assert_allclose(product, [np.inf, np.inf, *(M @ b)[2:]])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "uint32", "uint64"])
def test_narrow_and_unsigned_indices(library, dtype):
    """Sums of the indices are beyond the narrowest dtypes, and for one so is the size."""
    n = 128 if "8" in dtype and "u" not in dtype else 256
    i, d = to(library, np.arange(n), dtype), np.linspace(1, 2, n)

    def run(d):
        def A(d):
            return Sparse(d, i, i, (np.int16(n), np.int16(n)))

        second = rules.grad(lambda d: base.sum(rules.grad(lambda d: logdet(A(d)))(d)))(d)
        return second, A(d) @ d, to_dense(A(d)), diagonal(A(d), n - 1), solve(A(d), d)

    got = (jax.jit(run) if library == "jax" else run)(to(library, d))
    for x, expected in zip(got, (-1 / d**2, d**2, np.diag(d), [0], np.ones(n))):
        assert_allclose(host(x), expected)


def test_an_index_out_of_range_is_nan_where_jax_drops_the_error(monkeypatch):
    monkeypatch.setattr(jax.debug, "callback", lambda *args: None)
    product = jax.jit(lambda i: Sparse(np.float32([2]), i, [0], (4, 4)) @ np.float32(b))
    assert_array_equal(product(np.array([3])), np.float32([0, 0, 0, 2]), strict=True)
    assert np.isnan(product(np.array([-1]))).any() and np.isnan(product(np.array([4]))).any()


def test_unsigned_band_widths():
    bands = scipy_matrix("dia").data[::-1]
    assert_allclose(solve(Banded(bands, np.uint8(1), np.uint8(1)), b), INVERSE @ b)


TYPES = {
    "Sparse": lambda M: Sparse(M[ROWS, COLUMNS], ROWS, COLUMNS, (4, 4)),
    "Tridiagonal": lambda M: Tridiagonal(*(diagonal(M, k) for k in (-1, 0, 1))),
    "Banded": lambda M: Banded(
        base.stack([base.pad(diagonal(M, k), [(k > 0, k < 0)]) for k in (1, 0, -1)]), 1, 1
    ),
}


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_solve_is_as_accurate_as_the_dtype_of_its_result(name, library):
    dtypes = "int32", "float32", "float64", "complex64", "complex128"
    for of_matrix, of_side in itertools.product(dtypes, dtypes):
        A, side = TYPES[name](to(library, M, of_matrix)), to(library, b, of_side)
        dtype = host(solve(to(library, M, of_matrix), side)).dtype
        x, pullback = rules.rrule(solve, A, side)
        for got in solve(A, side), solve(factorize(A), side), x:
            assert host(got).dtype == dtype or "int32" in (of_matrix, of_side)
            assert_allclose(host(got), INVERSE @ b, 32 * np.finfo(host(got).dtype).eps)
        if of_side == "float64":
            assert_allclose(host(pullback(x * 0 + side)[2]), INVERSE.T @ b, 1e-14)
        assert_allclose(host(det(A)), np.linalg.det(M), 1e-5)


def test_the_keys_promote_before_they_factorize():
    f, A = scipy.sparse.linalg.spsolve, scipy_matrix("csc", dtype=np.float32) / np.float32(3)
    for side in b, b.astype(int):
        assert_allclose(rules.rrule(f, A, side)[0], f(A, side), 1e-14)
    args = (1, 1), np.float32(scipy_matrix("dia").data[::-1] / 3), b
    assert_allclose(
        rules.rrule(scipy.linalg.solve_banded, *args)[0], scipy.linalg.solve_banded(*args), 1e-14
    )


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("name", [*TYPES, "uint16"])
def test_values_and_indices_may_change_after_they_are_factorized(name, library):
    A = TYPES.get(name, TYPES["Sparse"])(to(library, M.copy()))
    arrays = {k: to(library, host(x).copy()) for k, x in vars(A).items() if hasattr(x, "dtype")}
    if name == "uint16":
        arrays["rows"] = to(library, ROWS, "uint16")
    A = type(A)(**{**vars(A), **arrays})
    F, P = factorize(A), factorize(PositiveDefinite(A))
    for x in arrays.values():
        x[...] = 1
    for G, dense in (F, M), (P, (M + M.T) / 2):
        assert_array_equal(host(to_dense(G)), dense)
        assert_allclose(host(solve(G, to(library, b))), np.linalg.solve(dense, b))
        assert_allclose(host(det(G)), np.linalg.det(dense))


@pytest.mark.parametrize("form", ["csr", "dia", (2, 2)], ids=str)
def test_a_scipy_matrix_may_change_after_it_is_factorized(form):
    F = factorize(A := scipy_matrix(form))
    A.data *= 2
    assert_array_equal(to_dense(F), M)
    assert_allclose(solve(F, b), INVERSE @ b)


@pytest.mark.sweep(one_in=3)
@pytest.mark.filterwarnings("ignore:Dynamo")
@pytest.mark.parametrize("job", ["Shifted", "lstsq", "factors"])
def test_a_constant_of_scipys_under_torch_compile(job):
    d, t = np.array([1.0, 2, 4]), torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    A, b = scipy.sparse.diags_array(d, format="csr"), torch.ones(3, dtype=torch.float64)
    F = factorize(A)

    def f(t):
        if job == "factors":
            return solve(F, t * b).sum()
        if job == "lstsq":
            return rules.linalg.lstsq(A, t * b).sum()
        return logdet(PositiveDefinite(rules.linalg.Shifted(A, t)))

    [slope] = torch.autograd.grad(torch.compile(f, backend="aot_eager")(t), t)
    assert np.isclose(slope, (1 / (d + 0.5 * (job == "Shifted"))).sum())
