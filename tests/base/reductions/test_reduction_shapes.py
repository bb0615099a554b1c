"""Odd axes, odd shapes and integer data, for every reduction and scan."""

import numpy as np
import pytest
import scipy.special

from rules import base, special
from rules.testing import check_rule
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import CUBE, EMPTY, SCALAR

REDUCTIONS = ["sum", "mean", "prod", "var", "std", "max", "min", "median"]
NORMALIZERS = ["logsumexp", "softmax", "log_softmax"]
SCANS = ["cumulative_sum", "cumulative_prod", "diff", "sort"]


def agree(name, x, **options):
    ours, theirs = (special, scipy.special) if name in NORMALIZERS else (base, np)
    f, want = getattr(ours, name), getattr(theirs, name)(x, **options)
    for library in ("numpy", "torch"):
        got = host(f(to(library, x), **options))
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-12)
    return f


@pytest.mark.parametrize("name", REDUCTIONS + NORMALIZERS)
@pytest.mark.parametrize(
    ("x", "axis"), [(CUBE, (-1, 0)), (CUBE[0], ()), (SCALAR, None), (EMPTY, 1)]
)
def test_reductions(name, x, axis):
    x, options = np.asarray(x.real), {"axis": axis}
    if "softmax" not in name:
        options["keepdims"] = x.ndim == 3
    check_rule(agree(name, x, **options), x, kwargs=options, libraries=["numpy", "torch"], order=1)


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize(("x", "axis"), [(CUBE, 0), (EMPTY, 0), (EMPTY, -1)])
def test_scans(name, x, axis):
    f = agree(name, x.real, axis=axis)
    check_rule(f, x.real, kwargs={"axis": axis}, libraries=["numpy", "torch"], order=1)


@pytest.mark.parametrize("name", REDUCTIONS + NORMALIZERS + SCANS)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_integers_count_as_real_numbers(name, library):
    x = np.array([3, 1, 2, 5])
    f = agree(name, x)
    np.testing.assert_allclose(gradient(library, f, x), gradient(library, f, 1.0 * x), atol=1e-6)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_reducing_an_empty_axis(library):
    wanted = {base.sum: 0, base.prod: 1, special.logsumexp: -np.inf}
    for f in (*wanted, base.mean, base.var, base.std, base.median):
        y = host(f(to(library, EMPTY.real), axis=0))
        np.testing.assert_array_equal(y, np.full(3, wanted.get(f, np.nan)))
        assert gradient(library, f, EMPTY.real, axis=0).shape == (0, 3)
