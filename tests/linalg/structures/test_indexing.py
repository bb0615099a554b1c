"""`A[index]` of each structure, against NumPy's indexing of the dense matrix."""

import jax
import numpy as np
import pytest
import torch
from numpy import s_
from numpy.testing import assert_allclose

import rules
from rules import NoRuleError, base
from rules.authoring import composite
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
    eigh,
    logdet,
    solve,
    to_dense,
)
from rules.testing import check_rule
from tests.support.libraries import host, to
from tests.support.structures import COLUMNS, ENTRIES, KINDS, ROWS, N, as_sparse, herm, sparse
from tests.support.transforms import OBJECTS_BREAK_GRAPHS

FREE, TWICE = np.array([0, 1, 1, 0, 1, 1], bool), np.array([4, -5, 1, 0])
INDICES = [
    *(s_[1:5], s_[1:5, 1:5], s_[::-2, 1:], s_[:, 2:2], s_[4:2, 4:2], s_[...], s_[:, []], s_[None]),
    *(s_[2], s_[:, -1], s_[1, 4], s_[1, TWICE], s_[FREE, 3], s_[2, 1:4], s_[TWICE[:, None], 1]),
    *(s_[FREE], s_[..., TWICE], s_[TWICE, 1:], s_[[5, 0]], s_[TWICE, FREE], s_[[], []]),
    *(np.ix_(FREE, FREE), np.ix_(TWICE, TWICE), np.ix_([3, 1, 2], [3, 1, 2]), np.ix_(FREE, [1])),
    *(s_[np.tri(N, dtype=bool)], s_[TWICE.reshape(2, 2), [1, 4]], s_[np.uint8([5, 1])]),
]
BATCHED = [
    *(s_[1], s_[::-1, 1:, :2], s_[[1, 1, 0]], s_[..., FREE, :], s_[0, TWICE], s_[0, :, TWICE]),
    *(s_[:, 1, 4], s_[[0, 1], [1, 3], [4, 0]], s_[[1, 0], 2], s_[[1, 0], :, [2, 3]], s_[:, None]),
    *(np.ix_([1, 0], FREE, TWICE), (..., *np.ix_(FREE, FREE)), s_[np.array([False, True])]),
]


def dense(A):
    return to_dense(A) if isinstance(A, Structure) else A


def built(name, library="numpy", dtype=None):
    fields = [x[0].real if dtype else x[0] for x in KINDS[name].fields]
    return KINDS[name].build(*[to(library, x, dtype) for x in fields]), KINDS[name].dense(*fields)


def assert_same(got, expected, index, tolerance=1e-12):
    assert tuple(got.shape) == expected.shape, index
    assert_allclose(host(dense(got)), expected, atol=tolerance, err_msg=str(index))


@pytest.mark.parametrize("name", KINDS)
def test_an_index_means_what_it_does_in_numpy(name):
    A, M = built(name)
    for index in INDICES:
        if not ("Operator" in name and index is None):
            assert_same(A[index], M[index], index)
    assert_same(A[FREE][:, TWICE], M[FREE][:, TWICE], "one axis at a time")


@pytest.mark.parametrize("name", [name for name in KINDS if "Operator" not in name])
def test_a_batch_is_indexed_as_in_numpy(name):
    kind = KINDS[name]
    for shared in False, True:
        fields = [x[0] if shared and k else x for k, x in enumerate(kind.fields)]
        wide = [np.broadcast_to(x, y.shape) for x, y in zip(fields, kind.fields)]
        A, M = kind.build(*fields), np.stack([kind.dense(*xs) for xs in zip(*wide)])
        for index in BATCHED:
            assert_same(A[index], M[index], index)


@pytest.mark.sweep(one_in=4, on_jax=30)
@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("name", KINDS)
def test_a_frameworks_indices_and_float32(name, library):
    (A, M), free, twice = built(name, library, "float32"), to(library, FREE), to(library, TWICE)
    for got, expected in (A[free][:, twice], M[FREE][:, TWICE]), (A[twice, free], M[TWICE, FREE]):
        assert host(dense(got)).dtype == np.float32
        assert_same(got, expected, name, 1e-5)


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("name", KINDS)
def test_derivatives(name):
    @composite
    def f(*fields):
        A = KINDS[name].build(*fields)
        return to_dense(A[TWICE][:, FREE]) + to_dense(A[1:5, 1:5]) + A[TWICE, FREE]

    check_rule(f, *[x[0] for x in KINDS[name].fields], libraries=["numpy"])


@pytest.mark.parametrize(
    ("name", "index", "cls"),
    [
        ("Diagonal", np.ix_(FREE, FREE), Diagonal),
        ("Diagonal", np.ix_(TWICE, TWICE), Sparse),
        ("Tridiagonal", s_[1:-1, 1:-1], Tridiagonal),
        ("Tridiagonal", s_[1:-1], Sparse),
        ("Banded", s_[2:, 2:], Banded),
        ("Triangular", np.ix_(FREE, FREE), Triangular),
        ("PositiveDefinite Sparse", np.ix_(FREE, FREE), PositiveDefinite),
        ("PositiveDefinite Sparse", np.ix_(TWICE, TWICE), Hermitian),
        ("PositiveDefinite Sparse", FREE, Sparse),
        ("transposed factors of Sparse", FREE, Sparse),
        ("LowRankUpdate", FREE, LowRankUpdate),
    ],
)
def test_the_result_is_the_narrowest_structure(name, index, cls):
    assert type(built(name)[0][index]) is cls


def compliance(values, rows=ROWS, columns=COLUMNS, free=FREE):
    K = PositiveDefinite(Sparse(values, rows, columns, (N, N))[free][:, free])
    return base.sum(solve(K, values[:4])) + logdet(K)


def dense_compliance(values):
    K = jax.numpy.zeros((N, N)).at[ROWS, COLUMNS].add(values)[np.ix_(FREE, FREE)]
    return jax.numpy.linalg.solve(herm(K), values[:4]).sum() + jax.numpy.linalg.slogdet(herm(K))[1]


@pytest.mark.sweep(one_in=2, on_jax=3)
@pytest.mark.parametrize(
    "route", ["numpy", "torch", "torch.compile", "jax", "jax with a traced pattern"]
)
def test_supports_are_removed_under_transforms(route):
    V = ENTRIES.real
    expected = jax.jit(jax.vmap(jax.grad(dense_compliance)))(V)
    if route == "numpy":
        got = [rules.grad(compliance)(v) for v in V]
    elif route == "torch":
        free = to("torch", FREE)
        got = torch.vmap(torch.func.grad(lambda v: compliance(v, free=free)))(to("torch", V))
    elif route == "torch.compile":
        f, W = torch.compile(compliance, backend="aot_eager"), to("torch", V).requires_grad_()
        got = torch.autograd.grad(f(W[0]) + f(W[1]), W)[0]
    else:
        pattern = (ROWS, COLUMNS) if "traced" in route else ()
        got = jax.jit(jax.vmap(jax.grad(compliance), (0, *[None] * len(pattern))))(V, *pattern)
    assert_allclose(host(got), expected, atol=1e-12)


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("name", ["Sparse", "Banded", "PositiveDefinite Tridiagonal"])
def test_slices_do_not_break_a_graph(name):
    def loss(*fields):
        A = KINDS[name].build(*fields)
        return logdet(A[1:][:, 1:]) + logdet(A[:4, :4]) + A[1, 2] + A[3].sum()

    fields, _ = [to("torch", x[0]) for x in KINDS[name].fields], torch.compiler.reset()
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=not OBJECTS_BREAK_GRAPHS)
    M = built(name)[1]
    expected = np.log(np.linalg.det(M[1:, 1:])) + np.log(np.linalg.det(M[:4, :4])) + M[1, 2]
    assert_allclose(host(compiled(*fields)), expected + M[3].sum())


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_traced_positions(library):
    A, M = as_sparse(to(library, ENTRIES[0])), sparse(ENTRIES[0])
    vmap, rows = (
        torch.vmap if library == "torch" else lambda f: jax.jit(jax.vmap(f)),
        TWICE.reshape(2, 2),
    )
    assert_same(
        vmap(lambda i: to_dense(A[i]) + A[i, i][:, None])(to(library, rows)),
        M[rows] + M[rows, rows][..., None],
        rows,
    )
    with pytest.raises(Exception, match="out of range"):
        host(vmap(lambda i: A[i, 0])(to(library, rows + 2)))
    with pytest.raises(TypeError, match="traced mask"):
        vmap(lambda mask: to_dense(A[mask]))(to(library, FREE[None]))


def test_a_plan_is_reused_until_an_index_changes():
    A, free = as_sparse(ENTRIES[0]), FREE.copy()
    assert A[free].rows is as_sparse(ENTRIES[1])[FREE].rows
    free[:2] = True, False
    assert_same(A[free], sparse(ENTRIES[0])[free], free)


@pytest.mark.parametrize("name", ["Sparse", "Hermitian", "Kronecker", "LowRankUpdate", "Operator"])
def test_a_shift_by_a_number(name):
    A, M = built(name)
    for index in INDICES:
        if not (name == "Operator" and index is None):
            assert_same(Shifted(A, 0.5)[index], (M + 0.5 * np.eye(N))[index], index)


def test_factors_are_indexed_through_their_products():
    L, V = cholesky(built("PositiveDefinite Sparse")[0]), eigh(built("Diagonal")[0]).eigenvectors
    for index in filter(lambda index: index is not None, INDICES):
        for A in L, V:
            assert_same(A[index], to_dense(A)[index], index)


def test_an_infinity_stays_in_its_place():
    for A in Diagonal(np.array([np.inf, 1])), Kronecker(np.diag([np.inf, 1]), np.eye(1)):
        assert A[1].tolist() == A[:, 1].tolist() == [0, 1] and A[0, 1] == 0


def test_nothing_large_becomes_dense():
    n = 1000
    A = Kronecker(np.tri(n), np.eye(n) * 2)
    assert A[-1, n - 1] == 2 and A[n].sum() == 4
    B = A[::2, ::2]
    assert isinstance(B, Operator) and (B @ np.ones(n * n // 2))[-1] == 2 * n


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (N, IndexError, "Sparse: index 6 is out of range"),
        (s_[:, [0, -7]], IndexError, "index -7 is out of range"),
        (FREE[1:], IndexError, r"\(5,\) does not fit \(6,\)"),
        (s_[0, 0, 0], IndexError, "Sparse: "),
        (s_[[0, 1], [0, 1, 2]], (IndexError, ValueError), r"\(2,\).*\(3,\)"),
        (np.ones(2), IndexError, "integers or booleans"),
        (s_[:, None], NoRuleError, "to_dense"),
    ],
)
def test_a_bad_index(index, error, message):
    with pytest.raises(error, match=message):
        as_sparse(ENTRIES[0])[index]
