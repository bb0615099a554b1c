"""`block` of sparse parts, against `np.block` of the dense ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import torch
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose

import rules
from rules import NoRuleError, NoTangent, Tangent, base
from rules.base import block
from rules.linalg import Diagonal, Hermitian, Sparse, solve, to_dense
from tests.support.libraries import host, to
from tests.support.structures import (
    COLUMNS,
    ENTRIES,
    KINDS,
    ROWS,
    N,
    as_operator,
    as_sparse,
    sparse,
)

B = np.array([[1.0, -1, 0, 0, 0, 0], [0, 0, 2, 0, 0, 3]])
K, ZERO, RIGHT = sparse(ENTRIES[0].real), np.zeros((2, 2)), np.arange(8.0)


@pytest.mark.parametrize("name", [k for k in KINDS if "Operator" not in k and "LowRank" not in k])
def test_each_structure_with_entries_is_a_part(name):
    kind = KINDS[name]
    A = block([[kind.build(*kind.fields), B.T], [scipy.sparse.csr_array(B), None]])
    expected = [np.block([[kind.dense(*xs), B.T], [B, ZERO]]) for xs in zip(*kind.fields)]
    assert type(A) is Sparse
    assert_allclose(to_dense(A), expected, atol=1e-14)


@pytest.mark.parametrize("zero", [None, 0, 0.0, ZERO, scipy.sparse.csr_array((2, 2))])
def test_zeros_take_no_room(zero):
    A = block(((Diagonal(np.ones(N)), B.T), (B, zero)))
    assert A.values.shape == (N + 8,)
    assert_allclose(to_dense(A), np.block([[np.eye(N), B.T], [B, ZERO]]))


def test_numbers_vectors_and_rows_that_are_split_differently(library):
    d = np.float32([1, 2, 3])

    def parts(f, d):
        return [[f(d), d[:, None]], [d, 2.5], [d[:1], 4, d[1:]]]

    A = block(parts(Diagonal, to(library, d)))
    assert host(A.values).dtype == np.float32
    assert_allclose(host(to_dense(A)), np.block(parts(np.diag, d)))
    assert block([Diagonal(d), Diagonal(d)]).shape == (3, 6)


def energy(x, rows=ROWS, columns=COLUMNS):
    C = Sparse(x[12:], [0, 0, 1, 1], [0, 1, 2, 5], (2, N))
    A = block([[Hermitian(Sparse(x[:12], rows, columns, (N, N))), C.T], [C, None]])
    return base.sum(solve(A, RIGHT) ** 2)


def dense_energy(x):
    M, C = torch.zeros(N, N).to(x), torch.zeros(2, N).to(x)
    M = M.index_put((torch.tensor(ROWS), torch.tensor(COLUMNS)), x[:12], accumulate=True)
    C[B != 0] = x[12:]
    A = torch.cat([torch.cat([(M + M.T) / 2, C.T], 1), torch.cat([C, torch.tensor(ZERO)], 1)])
    return (torch.linalg.solve(A, torch.tensor(RIGHT)) ** 2).sum()


@pytest.mark.sweep(one_in=1, on_jax=2)
@pytest.mark.parametrize("route", ["numpy", "torch", "jax", "jax with a traced pattern"])
def test_the_hessian_of_a_saddle_point_system(route):
    x = np.concatenate([ENTRIES[0].real, B[B != 0]])
    if route == "numpy":
        got = rules.hessian(energy)(x)
    elif route == "torch":
        got = torch.func.hessian(energy)(to("torch", x))
    else:
        got = jax.jit(jax.hessian(energy))(x, *(ROWS, COLUMNS) * ("traced" in route))
    expected = torch.autograd.functional.hessian(dense_energy, to("torch", x))
    assert_allclose(host(got), host(expected), atol=1e-9)


NATIVES = {
    "numpy": scipy.sparse.csc_array,
    "torch": lambda M: torch.tensor(M).to_sparse_coo(),
    "jax": lambda M: BCOO.fromdense(jnp.array(M), nse=14),
}


def densified(A):
    return host(A.to_dense() if isinstance(A, torch.Tensor) else A.todense())


def test_a_librarys_matrix_gets_its_cotangent(library):
    native, M = NATIVES[library](K), np.block([[K, B.T], [B, ZERO]])
    x = np.linalg.solve(M, RIGHT)
    expected = -np.outer(np.linalg.solve(M.T, np.ones(8)), x)[:N, :N] * (K != 0)

    def f(A):
        return base.sum(solve(block([[A, B.T], [B, None]]), to(library, RIGHT)))

    assert_allclose(densified(rules.grad(f)(native)), expected, atol=1e-12)
    if library == "torch":
        f(native.requires_grad_()).backward()
        assert_allclose(densified(native.grad), expected, atol=1e-12)
    if library == "jax":
        bar = jax.jit(jax.grad(f, allow_int=True))(native)
        assert_allclose(densified(BCOO((bar.data, native.indices), shape=K.shape)), expected)


def test_rrule_and_frule():
    S, D = scipy.sparse.csr_array(B), Diagonal(np.array([5.0, 6]))
    A, pullback = rules.rrule(block, [[S, None], [None, D]])
    (S_bar, _), (_, D_bar) = pullback(Tangent(values=2 * A.values))[1]
    assert_allclose(S_bar.toarray(), 2 * B)
    assert_allclose(D_bar.diagonal, [10, 12])
    dots = [[S, NoTangent()], [NoTangent(), Tangent(diagonal=D.diagonal)]]
    _, A_dot = rules.frule((NoTangent(), dots), block, [[S, None], [None, D]])
    assert_allclose(A_dot.values, A.values)


def test_a_traced_zero_keeps_its_derivative():
    def f(corner):
        return base.sum(to_dense(block([[Diagonal(np.ones(2)), None], [None, corner]])))

    assert rules.grad(f)(0.0) == 1 and rules.grad(f)(ZERO).tolist() == [[1, 1], [1, 1]]


A = as_sparse(ENTRIES[0])


@pytest.mark.parametrize(
    ("parts", "error", "message"),
    [
        ([[A, B]], ValueError, r"\(6, 6\) and \(2, 6\)"),
        ([[A], [B.T]], ValueError, r"\(6, 6\) and \(6, 2\)"),
        ([[A, None], [B, None]], ValueError, "column 1 has only zeros"),
        ([[A], [None]], ValueError, "row 1 has only zeros"),
        ([[as_sparse(ENTRIES), np.ones((3, N, 1))]], ValueError, r"\(2, 6, 6\) and \(3, 6, 1\)"),
        ([[[A]]], ValueError, "list of rows"),
        ([[A], A], ValueError, "list of rows"),
        ([[A, "a"]], TypeError, "each part"),
        ([[A, as_operator(K)]], NoRuleError, "Operator"),
    ],
)
def test_bad_parts(parts, error, message):
    with pytest.raises(error, match=f"^block: .*{message}"):
        block(parts)
