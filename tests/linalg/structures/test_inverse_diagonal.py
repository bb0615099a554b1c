"""`inverse_diagonal`, against the dense inverse."""

import jax
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose

import rules
from rules import base
from rules.linalg import (
    Diagonal,
    Kronecker,
    LowRankUpdate,
    PositiveDefinite,
    Shifted,
    Sparse,
    cholesky,
    inverse_diagonal,
    logdet,
    to_dense,
)
from tests.support import matrices
from tests.support.libraries import host, to
from tests.support.patterns import (
    TYPES,
    accurate_inverse,
    derivatives,
    field,
    stored,
    tridiagonal_like,
)
from tests.support.structures import KINDS, as_operator, herm

WITH_ENTRIES = [
    name
    for name in KINDS
    if "Operator" not in name and not ("Shifted" in name and "Kronecker" in name)
]
ON_THE_HOST = [*TYPES, *[f"PositiveDefinite {name}" for name in TYPES]]


def along(name, library, dtype):
    """A weighted sum of the result for a batch, along a direction, and two of its derivatives."""
    kind, rng, h = KINDS[name], np.random.default_rng(0), 2e-4
    xs = [x if "complex" in dtype else x.real for x in kind.fields]
    vs = [matrices.normal(rng, x.shape, dtype) / 4 for x in xs]

    def dense(t):
        members = zip(*[x + t * v for x, v in zip(xs, vs)])
        return np.stack([np.linalg.inv(kind.dense(*member)).diagonal() for member in members])

    def f(t):
        A = kind.build(*[to(library, x) + t * to(library, v) for x, v in zip(xs, vs)])
        return base.sum(base.real(to(library, w) * inverse_diagonal(A)))

    w = matrices.normal(rng, dense(0).shape, dtype)
    stencils = np.array([[0, 0, 12, 0, 0], [1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]]) / 12
    return f, stencils @ [(w * dense(k * h)).real.sum() for k in range(-2, 3)] / [1, h, h * h]


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", WITH_ENTRIES)
def test_every_structure(name, dtype):
    f, expected = along(name, "numpy", dtype)
    assert_allclose(derivatives["numpy"](f, 0.0), expected, 1e-5, 1e-6)


@pytest.mark.sweep(one_in=4, on_jax=8)
@pytest.mark.parametrize("name", ["Sparse", *ON_THE_HOST[3:]])
@pytest.mark.parametrize("route", [*derivatives][1:])
def test_derivatives_in_the_frameworks(route, name):
    library = route.split()[0]
    f, expected = along(name, library, "complex128")
    assert_allclose([*map(host, derivatives[route](f, to(library, 0.0)))], expected, 1e-5, 1e-6)


@pytest.mark.sweep(one_in=2, on_jax=5)
@pytest.mark.parametrize("name", ON_THE_HOST)
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_singular_member_spares_the_batch(library, name):
    kind, F = KINDS[name], jax if library == "jax" else torch.func
    xs = [np.stack([x[0].real, 0 * x[0].real]) for x in kind.fields]
    expected = np.linalg.inv(kind.dense(*[x[0] for x in xs])).diagonal()
    dots = tuple(to(library, x[0], "float32") for x in xs)  # A tangent of zeros may give 0.
    run = F.vmap(lambda *xs: F.jvp(lambda *xs: inverse_diagonal(kind.build(*xs)), xs, dots))
    results = (jax.jit(run) if library == "jax" else run)(*[to(library, x, "float32") for x in xs])
    for got, y in zip(map(host, results), (expected, -expected)):
        assert got.dtype == np.float32 and np.isnan(got[1]).all()
        assert_allclose(got[0], y, 0, 1e-4 * abs(y).max())


@pytest.mark.sweep(one_in=24)
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    "case", matrices.cases((2, 40), (0,), ("float32", "float64", "complex128")), ids=str
)
def test_generated_matrices(case, name):
    """To the change that the entries' own rounding would cause. None of these may give NaN."""
    A, is_definite = matrices.matrix(*case), case[-1] == "definite"
    A = tridiagonal_like(A, case[-1]) if name == "Tridiagonal" else A
    (rows, columns, build), X, w = stored(name, A), accurate_inverse(A), matrices.right_side(A)

    def f(v):
        return inverse_diagonal(PositiveDefinite(build(v)) if is_definite else build(v))

    tolerance = 100 * np.finfo(A.dtype).eps * max(abs(np.linalg.eigvals(abs(X) @ abs(A))))
    got, scale = f(A[rows, columns]), abs(X.diagonal()) if is_definite else abs(X).max()
    assert got.dtype == A.dtype and (abs(got - X.diagonal()) <= tolerance * scale).all()
    bar = rules.grad(lambda v: base.sum(base.real(w * f(v))))(A[rows, columns])
    G = -((X * w) @ X).conj().T
    expected, scale = herm(G) if is_definite else G, (abs(X * w) @ abs(X)).max()
    assert abs(bar - expected[rows, columns]).max() <= tolerance * scale


@pytest.mark.parametrize(("n", "power"), [(150, 3), (40, 4)])
def test_a_stiff_matrix_that_is_not_declared_definite(n, power):
    """The condition numbers are above 1e11. Scaling the matrix cancels most of each gradient."""
    i, D = np.arange(1, n + 1), 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    green = np.minimum.outer(i, i) * (n + 1 - np.maximum.outer(i, i)) / (n + 1)
    A, X = (np.linalg.matrix_power(M, power) for M in (D, green))
    rows, columns, build = stored("Sparse", A)
    S = build(A[rows, columns])
    assert_allclose(rules.grad(lambda t: inverse_diagonal(t * S).sum())(1.0), -X.trace(), 2e-5)
    assert_allclose(derivatives["numpy"](lambda t: logdet(t * S), 1.0)[1:], [n, -n], 1e-6)


@pytest.mark.parametrize("scale", [1e-290, 1e290])
def test_curvature_at_the_ends_of_the_range(scale):
    rows, columns, build = stored("Sparse", A := scale * field(3, 4, "float64"))
    S = build(A[rows, columns])
    assert_allclose(rules.hessian(lambda t: logdet(t * S))(1.0), -12, 1e-12)


@pytest.mark.parametrize("noise", [1, 1e-4, 1e-9, 1e-14, 0])
def test_a_low_rank_update_of_a_tiny_diagonal(noise):
    d, U = np.r_[noise, noise, np.ones(8)], np.random.default_rng(0).normal(size=(10, 3))
    expected = np.linalg.inv(np.diag(d) + U @ U.T).diagonal()
    assert_allclose(inverse_diagonal(LowRankUpdate(Diagonal(d), U)), expected, 1e-10)
    got = inverse_diagonal(LowRankUpdate(sp.diags_array(d), U))
    assert np.allclose(got, expected, 1e-6, 0) or (noise < 1e-4 and np.isnan(got).all())


def test_a_pivot_below_the_range_of_single_precision():
    A = tridiagonal_like(matrices.matrix("low_rank", 70, 0, "float32"), "general")
    (rows, columns, build), expected = stored("Tridiagonal", A), accurate_inverse(A).diagonal()
    assert_allclose(inverse_diagonal(build(A[rows, columns])), expected, 1e-4)


@pytest.mark.parametrize("n", [1, 65, 129])
def test_decoupled_unknowns(n):
    d = np.arange(2.0, n + 2)
    assert_allclose(inverse_diagonal(sp.diags_array(d)), 1 / d)


def test_a_diagonal_that_is_not_stored():
    A = np.array([[2.0, 0, 1], [0, 4, 3], [1, 1, 0]])
    X, bar = np.linalg.inv(A), rules.grad(lambda A: inverse_diagonal(A).sum())(sp.csr_array(A))
    assert_allclose(inverse_diagonal(sp.csr_array(A.astype(int))), X.diagonal())
    assert_allclose(bar.toarray(), -(X @ X).T * (A != 0))


def test_other_arguments():
    L = cholesky(sp.csr_array(field(3, 4, "float64")))
    assert_allclose(inverse_diagonal(L), np.linalg.inv(to_dense(L)).diagonal())
    for A in np.zeros((0, 0)), Sparse(np.zeros(0), [], [], (0, 0)), sp.csr_array((0, 0)):
        assert inverse_diagonal(A).shape == inverse_diagonal(PositiveDefinite(A)).shape == (0,)
    assert np.isnan(inverse_diagonal(PositiveDefinite(sp.diags_array([1.0, -1, -1])))).all()
    for A in np.ones((2, 3)), sp.eye_array(2, 3):
        with pytest.raises(ValueError, match=r"inverse_diagonal.*\(2, 3\)"):
            inverse_diagonal(A)
    with pytest.raises(rules.NoRuleError, match="inverse_diagonal.*Operator"):
        inverse_diagonal(as_operator(np.eye(2)))
    with pytest.raises(ValueError, match="inverse_diagonal.*Hermitian factors"):
        inverse_diagonal(Shifted(Kronecker(np.tri(2), np.eye(2)), 1.0))
