"""Structures as pytrees and pickles, the libraries' sparse matrices, users' types, bad input."""

import pickle
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import torch
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose

import rules
from rules import Array, NoRuleError, NoTangent, Tangent, ZeroTangent, base, linalg
from rules.linalg import (
    Banded,
    Diagonal,
    Kronecker,
    LowRankUpdate,
    Operator,
    PositiveDefinite,
    Sparse,
    Structure,
    Triangular,
    Tridiagonal,
    factorize,
    logdet,
    matmul,
    solve,
    to_dense,
)
from rules.testing import check_rule
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import normal
from tests.support.structures import COLUMNS, ENTRIES, KINDS, ROWS, N, sparse
from tests.support.transforms import OBJECTS_BREAK_GRAPHS

b = normal(N)
WITH_ENTRIES = [name for name in KINDS if "Operator" not in name]


def built(name, library="numpy"):
    fields = [x[0].real for x in KINDS[name].fields]
    return KINDS[name].build(*[to(library, x) for x in fields]), KINDS[name].dense(*fields)


@pytest.mark.parametrize("name", KINDS)
def test_rrule_and_frule(name):
    check_rule(
        solve, built(name)[0] if "factor" not in name else Diagonal(b), b, libraries=["numpy"]
    )
    A, dense = built(name, "torch")
    _, A_bar, b_bar = rules.rrule(solve, A, to("torch", b))[1](to("torch", b))
    assert type(A_bar) is Tangent
    assert_allclose(host(b_bar), np.linalg.solve(dense.T, b))


@pytest.mark.parametrize("name", WITH_ENTRIES)
def test_pickles(name):
    A, dense = built(name, "torch")
    for form in A, factorize(A):
        x = solve(pickle.loads(pickle.dumps(form)), to("torch", b))
        assert_allclose(host(x), np.linalg.solve(dense, b))


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("name", KINDS)
def test_factors_pass_in_and_out_of_jit(name):
    A, dense = built(name, "jax")
    assert_allclose(jax.jit(solve)(jax.jit(factorize)(A), b), np.linalg.solve(dense, b))


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_structure_is_an_argument_of_a_transform(library):
    vmap, grad = (jax.vmap, jax.grad) if library == "jax" else (torch.vmap, torch.func.grad)
    d, U = np.array([[1.0, 2], [4, 8]]), np.zeros((2, 2, 1))
    bar = vmap(grad(logdet))(LowRankUpdate(Diagonal(to(library, d)), to(library, U)))
    assert_allclose(host(bar.matrix.diagonal), 1 / d)
    assert_allclose(host(rules.grad(logdet)(Banded(to(library, d[:1]), 0, 0)).bands), 1 / d[:1])


@pytest.mark.sweep(one_in=8)
@pytest.mark.parametrize("name", KINDS)
def test_under_torch_compile(name):
    kind = KINDS[name]

    def loss(x, *rest):
        A = kind.build(x, *rest)
        return solve(A, rest[0].flatten()[:1] * v if rest else v).sum() + (A @ v).sum()

    x, *rest = [to("torch", x[0].real) for x in kind.fields]
    v, _ = to("torch", b), torch.compiler.reset()
    whole = "Operator" not in name and not OBJECTS_BREAK_GRAPHS
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=whole)
    got, expected = (torch.autograd.grad(f(x.requires_grad_(), *rest), x) for f in (compiled, loss))
    assert_allclose(host(got[0]), host(expected[0]))


DENSE = sparse(ENTRIES[0].real)
GRADIENT = -np.outer(np.linalg.solve(DENSE.T, b), np.linalg.solve(DENSE, b)) * (DENSE != 0)
COO = scipy.sparse.coo_array((ENTRIES[0].real, (ROWS, COLUMNS)), (N, N))
NATIVES = {
    **{form: ("numpy", lambda form=form: COO.asformat(form)) for form in ("coo", "csc", "lil")},
    "csr_matrix": ("numpy", lambda: scipy.sparse.csr_matrix(COO)),
    "COO": ("torch", lambda: torch.tensor(DENSE).to_sparse_coo()),
    "CSR": ("torch", lambda: torch.tensor(DENSE).to_sparse_csr()),
    "BCOO": ("jax", lambda: BCOO.fromdense(jnp.array(DENSE), nse=14)),
}


def densified(A):
    return host(A.to_dense() if isinstance(A, torch.Tensor) else A.todense())


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor")
@pytest.mark.parametrize("name", NATIVES)
def test_a_librarys_sparse_matrix(name):
    library, make = NATIVES[name]
    A, v = make(), to(library, b)
    x, pullback = rules.rrule(solve, A, v)
    assert_allclose(host(x), np.linalg.solve(DENSE, b))
    for bar in pullback(v)[1], rules.grad(lambda A: base.sum(solve(A, v) * v))(A):
        assert type(bar) is type(A) and getattr(bar, "layout", 0) == getattr(A, "layout", 0)
        assert_allclose(densified(bar), GRADIENT)
    assert_allclose(host(rules.frule((NoTangent(), A, ZeroTangent()), solve, A, v)[1]), -host(x))
    assert_allclose(host(matmul(A, v)), DENSE @ b)
    assert_allclose(
        host(logdet(PositiveDefinite(A))), np.linalg.slogdet(DENSE + DENSE.T)[1] - N * np.log(2)
    )


@pytest.mark.parametrize("name", ["COO", "CSR"])
def test_torch_backward_to_a_sparse_tensor(name):
    A, v = NATIVES[name][1]().requires_grad_(), to("torch", b)
    (solve(A, v) @ v).backward()
    assert A.grad.layout == A.layout
    assert_allclose(densified(A.grad), GRADIENT)


def test_jax_grad_through_bcoo():
    indices = np.stack([ROWS, COLUMNS], 1)
    f = jax.jit(jax.grad(lambda v: solve(BCOO((v, indices), shape=(N, N)), b) @ b))
    assert_allclose(f(ENTRIES[0].real), GRADIENT[ROWS, COLUMNS])


@pytest.mark.parametrize("route", ["autograd", "jit"])
def test_a_scipy_matrix_beside_a_frameworks_array(route):
    assert_allclose(gradient(route, solve, COO, b, wrt=1), np.linalg.solve(DENSE.T, np.ones(N)))
    assert_allclose(gradient(route, matmul, COO, b, wrt=1), DENSE.sum(0))


def test_keys():
    A = COO.tocsr()
    x, pullback = rules.rrule(scipy.sparse.linalg.spsolve, A, b[:, None])
    assert_allclose(x, scipy.sparse.linalg.spsolve(A, b[:, None]))
    assert_allclose(pullback(b)[1].toarray(), GRADIENT)
    bands = normal(4, N) + 1
    check_rule(scipy.linalg.solve_banded, (1, 2), bands, b, libraries=["numpy"])
    f, args = jax.lax.linalg.tridiagonal_solve, [*map(jnp.array, (*bands[:3], b[:, None]))]
    (x, pullback), (expected, vjp) = rules.rrule(f, *args), jax.vjp(f, *args)
    for got, wanted in zip((x, *pullback(x)[1:]), (expected, *vjp(x))):
        assert_allclose(got, wanted)


@dataclass(frozen=True)
class Circulant(Structure):
    column: Array

    @property
    def shape(self):
        return (len(self.column),) * 2


@matmul.register
def _(A: Circulant, x: Array):
    return matmul(base.stack([base.roll(A.column, k) for k in range(len(A.column))], 1), x)


@linalg.matrix_transpose.register
def _(A: Circulant):
    return Circulant(base.roll(base.flip(A.column), 1))


@solve.register
def _(A: Circulant, b: Array):
    """Nothing could differentiate this."""
    A, b = rules.ignore_derivatives((A, b))
    return solve(to_dense(A), b)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_new_type_needs_kernels_and_no_rule(library):
    A = Circulant(np.array([4.0, 1, -2]))
    check_rule(solve, A, b[:3], libraries=[library], order=2)
    check_rule(solve, Kronecker(A, Diagonal(b[:2])), b, libraries=[library])
    assert_allclose(to_dense(A), scipy.linalg.circulant(A.column))


EYE = np.eye(3)
BAD = [
    (lambda: Diagonal([1.0, 2]), TypeError, "Diagonal: diagonal must be an array"),
    (lambda: Triangular(np.ones((2, 3))), ValueError, "Triangular: matrix must be square"),
    (lambda: PositiveDefinite(b), ValueError, "PositiveDefinite: matrix needs 2"),
    (lambda: Tridiagonal(b, b, b), ValueError, "Tridiagonal: .* lengths"),
    (lambda: Banded(EYE, 1, 2), ValueError, "Banded: bands"),
    (lambda: Banded(EYE, -1, 3), ValueError, "Banded: lower and upper"),
    (lambda: Sparse(b[:1], [3], [0], (3, 3)), IndexError, "Sparse: .* rows is out of range"),
    (lambda: Sparse(b[:1], [0], [-1], (3, 3)), IndexError, "Sparse: .* columns is out of range"),
    (lambda: Sparse(b[:1], [0.0], [0], (3, 3)), ValueError, "Sparse: rows must be 1 integers"),
    (lambda: Sparse(b[:1], [0], [0], 3), ValueError, "Sparse: shape"),
    (lambda: LowRankUpdate(EYE, np.ones((2, 1))), ValueError, "LowRankUpdate: factors"),
    (lambda: Kronecker(np.ones((2, 1, 1)), np.ones((3, 1, 1))), ValueError, "Kronecker: the batch"),
    (lambda: Operator(EYE, None, (3, 3)), TypeError, "Operator: matvec"),
    (lambda: Operator(lambda _, x: x[1:], None, (N, N)) @ b, ValueError, "Operator: expected"),
    (lambda: solve(Diagonal(b), b[1:]), ValueError, "solve: a right-hand side"),
    (lambda: solve(Sparse(b[:1], [0], [0], (N, 2)), b), ValueError, "solve: expected a square"),
    (lambda: Diagonal(b) @ EYE, ValueError, "matmul: a Diagonal"),
    (lambda: solve(Diagonal(b), b, assume_a="pos"), NoRuleError, "PositiveDefinite"),
    (lambda: linalg.svd(Diagonal(b)), NoRuleError, "svd: .*to_dense"),
    (lambda: linalg.inv(built("Sparse")[0]), NoRuleError, "inv: .*to_dense"),
    (lambda: logdet(built("Operator")[0]), NoRuleError, "to_dense"),
    (lambda: logdet(PositiveDefinite(Kronecker(EYE, EYE))), NoRuleError, "Declare the factors"),
    (lambda: np.asarray(Diagonal(b)), TypeError, "to_dense"),
    (lambda: factorize("a"), TypeError, "factorize: expected a matrix"),
]


@pytest.mark.parametrize(("f", "error", "message"), BAD, ids=[row[2] for row in BAD])
def test_bad_input(f, error, message):
    with pytest.raises(error, match=message):
        f()


def test_an_index_out_of_range_under_jit():
    with pytest.raises(Exception, match="Sparse: an index in rows"):
        jax.jit(lambda i: Sparse(b[:1], i, i, (N, N)) @ b)(np.array([N])).block_until_ready()
