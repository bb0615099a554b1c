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
