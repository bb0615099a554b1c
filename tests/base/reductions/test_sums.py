import numpy as np
import pytest
import torch

import rules
from rules.base import cumulative_sum, diff, mean, sum
from tests.support.libraries import LIBRARIES, gradient, host, to
from tests.support.samples.table import CUBE

X = CUBE.real


@pytest.mark.parametrize("library", LIBRARIES)
def test_values(library):
    x = to(library, X)
    assert np.allclose(host(sum(x, axis=(0, -1))), X.sum((0, 2)))
    assert np.allclose(host(mean(x, axis=())), X)
    assert np.allclose(host(cumulative_sum(x, axis=-2)), X.cumsum(1))
    assert np.allclose(host(diff(x, n=2, prepend=1.0)), np.diff(X, 2, prepend=1.0))
    assert np.isnan(host(mean(x[:0])))


def test_half_precision_accumulates_in_single():
    x = np.ones((70000, 2), "float16")
    assert mean(x, axis=0).tolist() == [1, 1]
    assert gradient("numpy", mean, x, axis=0, y_bar=70.0)[0, 0] == np.float16(1e-3)


@pytest.mark.parametrize("f", [sum, cumulative_sum])
def test_integer_dtype_keeps_a_real_tangent(f):
    y, y_dot = rules.frule((rules.NoTangent(), np.full(1, 0.5)), f, np.array([3]), dtype=np.int8)
    assert (y.dtype, y.item(), y_dot.item()) == (np.int8, 3, 0.5)


def test_dtype_widens_the_value_but_not_the_gradient():
    x = torch.ones(3, requires_grad=True)
    y = sum(x, dtype=torch.float64)
    assert (y.dtype, torch.autograd.grad(y, x)[0].dtype) == (torch.float64, torch.float32)


def test_more_differences_than_entries():
    assert gradient("numpy", diff, np.ones(2), n=3).tolist() == [0, 0]


def test_errors():
    with pytest.raises(TypeError, match="sum: float64 values do not fit"):
        sum(X, dtype=np.int32)
    with pytest.raises(ValueError, match="cumulative_sum: an axis must be given"):
        cumulative_sum(X)
    with pytest.raises(ValueError, match="diff: n must"):
        diff(X, n=-1)
    with pytest.raises(ValueError, match="diff: shape"):
        diff(X, append=np.ones(2))
    with pytest.raises(TypeError, match="prepend"):
        diff(torch.ones(3), prepend=torch.ones(1, requires_grad=True)).sum().backward()
