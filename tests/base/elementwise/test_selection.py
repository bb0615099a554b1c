import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import rules
from rules.base import astype, clip, copysign, maximum, minimum, nan_to_num, sqrt, where
from tests.support.libraries import ROUTES, gradient, hessian, host, to

INF, NAN = math.inf, math.nan
routes = pytest.mark.parametrize("route", [r for r in ROUTES if r != "jax"])


@routes
@pytest.mark.parametrize(("f", "sign"), [(maximum, 1), (minimum, -1)])
def test_ties_infinities_and_nan(route, f, sign):
    x1, x2 = sign * np.array([[1, INF, 0, NAN, NAN], [1, INF, 1, 0, 0]])
    y_bar = np.array([2, 2, INF, 1, 0])
    assert_array_equal(gradient(route, f, x1, x2, y_bar=y_bar), [1, 1, 0, NAN, 0])
    assert_array_equal(gradient(route, f, x1, x2, y_bar=y_bar, wrt=1), [1, 1, INF, NAN, 0])


@routes
def test_clip_at_every_ordering(route):
    x, low, high = (v.ravel() for v in np.meshgrid(*[[0.0, 1.0, 2.0]] * 3))
    slopes = [gradient(route, clip, x, low, high, wrt=i) for i in range(3)]
    apart = (x != low) | (low != high)
    for slope, step in zip(slopes, np.eye(3)[..., None] / 4):
        point = np.stack([x, low, high])
        central = 2 * (np.clip(*(point + step)) - np.clip(*(point - step)))
        assert_array_equal(slope[apart], central[apart])
    assert_array_equal(sum(slopes), 1)


def test_large_tensors_are_left_unchanged():
    x = torch.linspace(-2, 2, 2**15 + 1, requires_grad=True)
    before, y_bar = x.detach().clone(), torch.ones_like(x)
    clip(x, -1, 1).backward(y_bar)
    assert torch.equal(x.grad, (before.abs() < 1) + (before.abs() == 1) / 2)
    assert torch.equal(x, before)
    assert (y_bar == 1).all()


@routes
def test_a_bound_given_by_keyword_is_differentiated(route):
    if route in ("autograd", "jit"):
        found = gradient(route, lambda t, x: clip(x, max=t), np.array(1.0), np.arange(4.0))
    else:
        x, t = to(route, np.arange(4.0)), to(route, 1.0)
        found = host(rules.rrule(clip, x, max=t)[1](1.0)[3])
    assert found == 2.5


@pytest.mark.parametrize("route", ["numpy", "autograd"])
def test_a_number_is_compared_in_half_precision(route):
    assert gradient(route, maximum, np.array([0.1], np.float16), 0.1) == 0.5


@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize("f", [lambda x: where(x > 0, sqrt(x), 0), lambda x: sqrt(maximum(x, 0))])
def test_the_unselected_side_passes_no_nan(framework, f):
    found = hessian(framework, lambda x: f(x).sum(), [-1.0, 1.0])
    assert_array_equal(found, [[0, 0], [0, -0.25]])


def test_where_takes_the_library_of_its_condition(library):
    condition = to(library, [True, False])
    y = where(condition, 1.5, 0)
    assert type(y) is type(condition)
    assert host(y).tolist() == [1.5, 0]


@routes
def test_copysign_reads_the_sign_bit(route):
    found = gradient(route, copysign, np.array([2.0, -2.0, 0.0]), np.array([-0.0, -0.0, 1.0]))
    assert_array_equal(found, [-1, 1, 0])


@routes
def test_nan_to_num_passes_the_derivative_to_the_replacement(route):
    x = np.array([complex(NAN, 1), complex(1, INF), complex(NAN, NAN)])
    assert_array_equal(gradient(route, nan_to_num, x, y_bar=1 + 2j), [2j, 1, 0])
    assert gradient(route, nan_to_num, x, True, np.array(0.0), wrt=2, y_bar=1 + 2j) == 4


def test_nan_to_num_values(library):
    y = host(nan_to_num(to(library, [NAN, INF, -INF, 1], "float32"), nan=2, neginf=-3))
    assert y.dtype == np.float32
    assert_array_equal(y, [2, np.finfo(np.float32).max, -3, 1])
    with pytest.raises(ValueError, match="nan_to_num: copy=False"):
        nan_to_num(y, copy=False)


def test_astype(library):
    x = to(library, [1.5], "float32")
    y, pullback = rules.rrule(astype, x, rules.namespace(x).float64)
    assert host(y).dtype == np.float64
    assert pullback(1.0)[1].dtype == x.dtype
    assert rules.rrule(astype, x, "int32")[1](1.0)[1] == rules.ZeroTangent()
