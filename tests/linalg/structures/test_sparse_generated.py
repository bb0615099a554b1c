"""Sparse and banded matrices from the generator, against dense mathematics in higher precision.

None is singular, and SciPy solves them all, so a NaN is a failure here too.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rules
from rules import base
from rules.linalg import (
    PositiveDefinite,
    det,
    factorize,
    logdet,
    slogdet,
    solve,
)
from tests.support import matrices
from tests.support.libraries import host, to
from tests.support.patterns import TYPES, accurate_inverse, stored, tridiagonal_like


def check(name, family, n, seed, dtype, symmetry, library="numpy"):
    A = matrices.matrix(family, n, seed, dtype, symmetry)
    A = tridiagonal_like(A, symmetry) if name == "Tridiagonal" else A
    (rows, columns, plain), X, b = (
        stored(name, A),
        accurate_inverse(A),
        matrices.right_side(A, seed),
    )
    values, side, eps = to(library, A[rows, columns]), to(library, b), np.finfo(dtype).eps

    def build(v):
        return PositiveDefinite(plain(v)) if symmetry == "definite" else plain(v)

    def on_pattern(G):
        return ((G + G.conj().T) / 2 if symmetry == "definite" else G)[rows, columns]

    def close(got, expected, scale=None):
        """To the rounding that the entries' own rounding would cause, as Skeel measures it."""
        scale = abs(expected).max() if scale is None else scale
        assert host(got).real.dtype == np.finfo(dtype).dtype
        assert_allclose(host(got), expected, 0, 100 * eps * condition * scale, equal_nan=False)

    condition = max(abs(np.linalg.eigvals(abs(X) @ abs(A))))
    x, z = X @ b, X.conj().T @ b
    got, pullback = rules.rrule(solve, build(values), side)
    close(got, x, (abs(X) @ abs(b)).max())
    close(pullback(side)[2], z, (abs(X.T) @ abs(b)).max())
    bar = rules.grad(lambda v: base.real(base.sum(solve(build(v), side) * to(library, b.conj()))))(
        values
    )
    scale = (abs(X) @ abs(b)).max() * (abs(X.T) @ abs(b)).max()
    close(bar, on_pattern(-np.outer(z, x.conj())), scale)

    sign, size = np.linalg.slogdet(A.astype(complex))
    got = slogdet(factorize(build(values)))
    close(got[0], sign, n)
    close(got[1], size, n + abs(size))
    slopes = rules.grad(lambda v: slogdet(build(v))[1])
    close(slopes(values), on_pattern(X.conj().T), abs(X).max())
    if abs(size) < np.log(np.finfo(dtype).max) / 2:
        y = sign * np.exp(size)
        close(det(build(values)), y, abs(y) * (n + abs(size)))
        bar = rules.grad(lambda v: base.real(det(build(v))))(values)
        close(bar, on_pattern((y * X).conj().T), abs(y * X).max() * (n + abs(size)))

    E = np.zeros_like(A)
    E[rows, columns] = matrices.normal(np.random.default_rng(seed), len(rows), dtype)
    E = (E + E.conj().T) / 2 if symmetry == "definite" else E
    weights = to(library, E[rows, columns].conj())
    bar = rules.grad(lambda v: base.real(base.sum(slopes(v) * weights)))(values)
    close(bar, on_pattern(-(X @ E @ X).conj().T), (abs(X) @ abs(E) @ abs(X)).max())


CASES = matrices.cases((1, 2, 7, 40), (0, 1), ("float32", "float64", "complex128"))


@pytest.mark.sweep(one_in=32)
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_against_dense_mathematics(name, case):
    check(name, *case)


@pytest.mark.sweep(one_in=10)
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("case", matrices.cases(dtypes=("float32", "complex128")), ids=str)
def test_against_dense_mathematics_on_torch(name, case):
    check(name, *case, library="torch")


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("family", matrices.FAMILIES)
def test_an_indefinite_matrix_does_not_pass_as_definite(name, family):
    """With two negative eigenvalues, the determinant is positive."""
    A = matrices.matrix(family, 8, symmetry="definite")
    A = tridiagonal_like(A, "definite") if name == "Tridiagonal" else A
    w = np.linalg.eigvalsh(A)
    A = A - np.eye(8) * (w[1] + 0.5 * (w[w > 1.001 * w[1]][0] - w[1]))
    rows, columns, plain = stored(name, A)
    values, b = A[rows, columns], np.ones(8)
    for form in lambda v: plain(v), lambda v: factorize(plain(v)):
        for f in logdet, det, lambda P: slogdet(P)[1], lambda P: solve(factorize(P), b)[0]:
            y, bar = rules.value_and_grad(lambda v: f(PositiveDefinite(form(v))))(values)  # noqa: B023
            assert np.isnan(y) and np.isnan(bar).any()


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_det_and_its_gradient_where_they_fit(name, dtype):
    big = float(np.finfo(dtype).max) ** 0.6
    for d, y, slopes in [
        ([big, big, 1 / big, 1 / big], 1, [1 / big, 1 / big, big, big]),
        ([1 / big, 1 / big, -big, big], -1, [-big, -big, 1 / big, -1 / big]),
        ([big, big], np.inf, [big, big]),
        ([big**-1.2, big**-1.2], 0, [big**-1.2] * 2),
    ]:
        A = np.diag(d).astype(dtype)
        rows, columns, plain = stored(name, A)
        got, bar = rules.value_and_grad(lambda v, plain=plain: det(plain(v)))(A[rows, columns])
        assert_allclose([got, *bar[rows == columns]], [y, *slopes], 1000 * np.finfo(dtype).eps)
