"""`root`, on the machinery of `fixed_point`."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import rules
from rules import root
from rules.base import atan, exp
from tests.support.libraries import gradient, host, to
from tests.support.transforms import TRANSFORMS


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize(("dtype", "n"), [("float32", 3), ("float64", 200)])
def test_members_of_any_size(route, dtype, n):
    a, rtol = np.geomspace(1e-6, 1e6, n, dtype=dtype), 1e-5 if dtype == "float32" else 1e-10
    assert_allclose(root(lambda x, a: x * x - a, 1.0, a), np.sqrt(a), rtol=rtol)
    bar = gradient(route, root, lambda x, a: x * x - a, 1.0, a, wrt=2)
    assert bar.dtype == dtype
    assert_allclose(bar, 0.5 / np.sqrt(a), rtol=rtol)


def test_the_line_search_and_a_root_at_zero():
    assert root(lambda x, a: atan(x - a), 30.0, 1.0) == pytest.approx(1)
    assert abs(root(lambda x, a: exp(x) - a, 2.0, 1.0)) < 1e-15


def test_a_boundary_value_problem():
    """Bratu's u'' + λ exp(u) = 0 on 100 points."""

    def residual(u, weight):
        ends = np.hstack([0, u, 0])
        return (ends[2:] - 2 * u + ends[:-2]) * 101**2 + weight * np.exp(u)

    def peak(weight):
        return root(residual, np.zeros(100), weight).max()

    assert peak(1.0) == pytest.approx(0.14054, abs=2e-5)
    assert rules.grad(peak)(1.0) == pytest.approx(
        (peak(1 + 1e-4) - peak(1 - 1e-4)) / 2e-4, rel=1e-6
    )


@pytest.mark.parametrize(
    "row",
    [r for r in TRANSFORMS if r[1] in ("func.vmap", "forward AD", "double backward", "jvp")],
    ids=lambda row: row[1],
)
def test_transforms(row):
    library, _, order, transform = row
    x = np.array([0.5, 1.5])
    got = transform(lambda x: root(lambda y, _: exp(y) - x, 0.0, None), to(library, x))
    assert_allclose(host(got), 1 / x if order == 1 else -(x**-2.0))


def test_no_root_is_an_error():
    for a in 1.0, torch.ones(1), jax.numpy.ones(1):
        with pytest.raises(RuntimeError, match="root: the value did not converge in .* steps"):
            root(lambda x, a: x * x + a, 1.0, a)
