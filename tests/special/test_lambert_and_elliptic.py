"""Lambert's W and the complete elliptic integrals, at their hard points."""

import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules.special import ellipe, ellipk, lambertw
from tests.support.libraries import LIBRARIES, gradient, host, to

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_values_over_the_whole_range(library, dtype):
    info = np.finfo(dtype)
    sizes, gaps = np.geomspace(info.tiny, info.max / 2, 40), np.geomspace(info.eps, 0.36, 40)
    zs, ms = [*sizes, *gaps - 1 / np.e], [*-sizes, *1 - gaps]
    for f, xs in [(lambertw, zs), (ellipk, ms), (ellipe, ms)]:
        xs = np.array(xs, dtype)
        with mp.workprec(1200):
            expected = [float(getattr(mp, f.__name__)(float(x))) for x in xs]
        assert_allclose(host(f(to(library, xs))), expected, 32 * info.eps)


def test_the_slope_beside_the_branch_point():
    zs = np.geomspace(1e-16, 0.1, 30) - 1 / np.e
    with mp.workdps(40):
        expected = [float(mp.exp(-w) / (1 + w)) for w in map(mp.lambertw, zs)]
    assert_allclose(gradient("numpy", lambertw, zs), expected, 1e-8)


@pytest.mark.parametrize("f", [lambertw, ellipk, ellipe], ids=lambda f: f.__name__)
def test_higher_derivatives(f):
    far = [1.5, 1e6] if f is lambertw else [-2.0, -1e6]
    for x in [-0.26, 0.0, 1e-9, 0.24, 0.26, 0.999, *far]:
        derivative = rules.grad(f)
        for n in (2, 3):
            derivative = rules.grad(derivative)
            with mp.workdps(40):
                assert_allclose(derivative(x), float(mp.diff(getattr(mp, f.__name__), x, n)), 1e-11)


@pytest.mark.parametrize(
    ("f", "xs", "values", "slopes"),
    [
        (lambertw, [-1, -1 / np.e, 0, INF], [NAN, -1, 0, INF], [NAN, INF, 1, 0]),
        (ellipk, [-INF, 1, 2], [0, INF, NAN], [0, INF, NAN]),
        (ellipe, [-INF, 1, 2], [INF, 1, NAN], [0, -INF, NAN]),
    ],
    ids=["lambertw", "ellipk", "ellipe"],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_ends_of_the_domain(f, xs, values, slopes, dtype):
    xs = np.array(xs, dtype)
    assert_array_equal(f(xs), values)
    assert_array_equal(gradient("numpy", f, xs), slopes)
    with pytest.raises(TypeError, match=f"{f.__name__}: complex"):
        f(xs + 0j)


def test_other_branches_are_refused():
    with pytest.raises(ValueError, match="lambertw: only the principal branch"):
        lambertw(-0.1, k=-1)
