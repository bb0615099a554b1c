"""Determinants whose parts are out of range, and factors whose arrays change."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rules
from rules import base
from rules._internal import atoms
from rules.linalg import (
    Diagonal,
    Hermitian,
    Kronecker,
    LowRankUpdate,
    PositiveDefinite,
    Sparse,
    Triangular,
    Tridiagonal,
    det,
    factorize,
    solve,
    to_dense,
)
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import normal
from tests.support.structures import KINDS, N

SMALL, LARGE = np.float32([0.01] * 70), np.float32([100] * 70)
BOTH, EYE = np.r_[SMALL, LARGE], np.eye(70, dtype="float32")


def dense(d):
    return to_dense(Diagonal(d))


def kronecker(factor):
    return lambda d: Kronecker(factor(d[:70]), factor(d[70:])), 70


# Each determinant is the product of BOTH, to this power.
RANGES = {
    "Diagonal": (Diagonal, 1),
    "Triangular": (lambda d: Triangular(dense(d)), 1),
    "array": (lambda d: factorize(dense(d)), 1),
    "PositiveDefinite": (lambda d: PositiveDefinite(dense(d)), 1),
    "Kronecker of arrays": kronecker(dense),
    "Kronecker of Diagonal": kronecker(Diagonal),
    "Kronecker of PositiveDefinite": kronecker(lambda d: PositiveDefinite(dense(d))),
    "Kronecker of Tridiagonal": kronecker(lambda d: Tridiagonal(0 * d[1:], d, 0 * d[1:])),
    "Kronecker of updates": kronecker(lambda d: LowRankUpdate(Diagonal(d), 0 * d[:, None])),
    "update": (
        lambda d: LowRankUpdate(
            Diagonal(base.concat([d[:70], SMALL * 0 + 1e-9])),
            base.concat([0 * EYE, dense(d[70:])]),
            np.r_[0 * EYE, EYE],
        ),
        1,
    ),
    "update of Triangular": (
        lambda d: LowRankUpdate(
            Triangular(dense(base.concat([d[:70], LARGE / 10]))),
            base.concat([0 * EYE, dense(d[70:] - 10)]),
            np.r_[0 * EYE, EYE],
        ),
        1,
    ),
}


@pytest.mark.parametrize(
    ("name", "route"),
    [(name, route) for name in RANGES for route in ("numpy", "autograd")]
    + [(name, "jit") for name in ("Diagonal", "Kronecker of arrays", "update")],
)
def test_a_determinant_that_fits(name, route):
    build, power = RANGES[name]
    want = float((Fraction(float(SMALL[0])) * 100) ** (70 * power))
    f, tolerance = lambda d: det(build(d)), 1e-4 * power
    y = host(f(to({"autograd": "torch", "jit": "jax"}.get(route, route), BOTH, "float32")))
    bar = rules.grad(f)(BOTH) if route == "numpy" else gradient(route, f, BOTH)
    assert y.dtype == np.float32
    assert_allclose(y, want, tolerance)
    assert_allclose(bar, want * power / BOTH, tolerance)


def test_a_singular_factor_beside_one_whose_determinant_overflows():
    M = np.diag([0.0, *[1e-100] * 4])
    bar = rules.grad(lambda M: det(Kronecker(M, np.array([[1e80]]))))(M)
    assert_allclose(bar, np.diag([1.0, 0, 0, 0, 0]), atol=1e-12)


CHANGING = {name: (kind.build, [x[0].real for x in kind.fields]) for name, kind in KINDS.items()}
CHANGING["indices"] = lambda *xs: Sparse(*xs, (N, N)), [normal(N), np.arange(N), np.arange(N)]
CHANGING["update of an Operator"] = (
    lambda M: LowRankUpdate(KINDS["Operator"].build(M), normal(N, 1)),
    CHANGING["Operator"][1],
)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize(
    "name", [name for name in CHANGING if "Operator" not in name[-8:] or "up" in name]
)
def test_factors_are_those_of_the_arrays_as_they_were(name, library):
    build, fields = CHANGING[name]
    fields = [to(library, x.copy(), x.dtype.name) for x in fields]
    F, b = factorize(build(*fields)), to(library, normal(N))
    before = host(to_dense(F)).copy()
    for x in [*fields, *atoms(to_dense(F))]:
        x[...] = 1
    assert_allclose(host(to_dense(F)), before)
    assert_allclose(host(solve(F, b)), np.linalg.solve(before, host(b)))


def symmetric(M):
    return (M + M.mT) / 2 + dense(M[0] * 0 + 9)


def tridiagonal(M):
    return Tridiagonal(M[0, 1:], M[1] + 9, M[2, 1:])


# Each has exactly the same entries in both precisions, since those of M are multiples of 1/64.
SINGLE = {
    "array": lambda M: M,
    "PositiveDefinite": lambda M: PositiveDefinite(symmetric(M)),
    "Kronecker": lambda M: Kronecker(M[:2, :2], M[3:, 3:]),
    "update of Diagonal": lambda M: LowRankUpdate(Diagonal(M[0]), M[:, 1:3], M[:, 3:5]),
    "update of Tridiagonal": lambda M: LowRankUpdate(tridiagonal(M), M[:, 1:3], M[:, 3:5]),
    "update of factors": lambda M: LowRankUpdate(factorize(M), M[:, 1:3], M[:, 3:5]),
}


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("name", SINGLE)
def test_single_factors_solve_a_double_right_hand_side_in_double(name, library):
    M, b = np.round(64 * normal(6, 6)) / 64, normal(6)
    F, A = factorize(SINGLE[name](to(library, M, "float32"))), to_dense(SINGLE[name](M))
    assert_allclose(host(solve(F, to(library, b))), np.linalg.solve(A, b), 1e-11)
    assert_allclose(host(solve(F.mT, to(library, b))), np.linalg.solve(A.T, b), 1e-11)


@pytest.mark.parametrize("route", ["numpy", "autograd"])
@pytest.mark.parametrize("factors", [False, True])
def test_a_differentiated_solve_is_as_accurate_as_its_dtype(factors, route):
    M, b = normal(6, 6).astype("float32"), normal(6)
    A = factorize(M) if factors else Hermitian(M)
    f = lambda b: base.sum(solve(A, b))  # noqa: E731
    bar = rules.grad(f)(b) if route == "numpy" else gradient(route, f, b)
    wide = M.astype(float) if factors else to_dense(Hermitian(M.astype(float)))
    assert_allclose(bar, np.linalg.solve(wide.T, np.ones(6)), 1e-11)


TINY = {
    "Kronecker": lambda d: Kronecker(Diagonal(d), np.ones((1, 1))),
    "update": lambda d: LowRankUpdate(Diagonal(d), np.zeros((4, 1))),
    "definite": lambda d: PositiveDefinite(base.multiply(d[..., None], np.eye(4))),
    "update of Tridiagonal": lambda d: LowRankUpdate(
        Tridiagonal(np.zeros(3), d, np.zeros(3)), np.zeros((4, 1))
    ),
}


@pytest.mark.parametrize(
    ("name", "route"),
    [(name, route) for name in TINY for route in ("numpy", "autograd")] + [("Kronecker", "jit")],
)
def test_a_gradient_is_not_silently_lost_where_the_determinant_underflows(name, route):
    """The determinants are 1e-400, whose gradient is 1e-300, and 1e-40."""
    d = np.array([[1e-100], [1e-10]]) * np.ones(4)

    def bar(part):
        f = lambda d: base.sum(det(TINY[name](d))[part])  # noqa: E731
        return rules.grad(f)(d) if route == "numpy" else gradient(route, f, d)

    whole, masked = bar(slice(None)), bar(slice(1, 2))
    assert np.isnan(whole[0]).all()
    assert_allclose(whole[1], 1e-30)
    assert not masked[0].any()


def test_a_gradient_far_below_the_range_is_zero():
    assert not rules.grad(lambda d: det(TINY["Kronecker"](d)))(np.full(4, 1e-250)).any()


def test_a_tangent_is_right_where_the_determinant_underflows():
    f = rules.authoring.composite(lambda d: det(TINY["Kronecker"](d)))
    y, y_dot = rules.frule((rules.NoTangent(), np.ones(4)), f, np.full(4, 1e-100))
    assert y == 0
    assert_allclose(y_dot, 4e-300)
