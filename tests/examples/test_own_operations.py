"""The examples of rules on the host, and of an adapter from outside."""

import inspect

import autograd
import jax
import mpmath
import numpy as np
import pytest
import torch
from autograd.test_util import check_grads

from examples import autograd_adapter, bessel, coefficient_field, kepler
from rules.base import pow, prod, tanh
from rules.linalg import cdist, det, norm
from rules.testing import check_rrule, check_rule
from tests.support.kinds import KINDS
from tests.support.libraries import host, to


@pytest.mark.parametrize("framework", [kepler.in_torch, kepler.in_jax])
def test_the_orbit_is_recovered(framework):
    np.testing.assert_allclose(kepler.fit(framework), kepler.TRUTH, rtol=1e-6)


@pytest.mark.parametrize("framework", [coefficient_field.in_torch, coefficient_field.in_jax])
def test_the_coefficient_field_is_recovered(framework):
    found = coefficient_field.recover(framework, 6)
    np.testing.assert_allclose(found, coefficient_field.truth(6), atol=1e-3)


def test_the_adjoint_of_the_sparse_solve():
    k, f = np.exp(coefficient_field.truth(3)), np.random.default_rng(0).normal(size=(9, 2))
    check_rrule(coefficient_field.temperature, k, f)


def test_keplers_equation():
    check_rule(kepler.anomaly, np.array([0.3, 2.0]), np.array(0.6), order=2)


@pytest.mark.parametrize(("framework", "library"), [(torch.func, "torch"), (jax, "jax")])
def test_bessel(framework, library):
    x = [0.5, 2.0, 7.0]
    for order, got in enumerate(bessel.derivatives(framework, 1.5, to(library, x))):
        expected = [float(mpmath.besselj(1.5, t, derivative=order)) for t in x]
        np.testing.assert_allclose(host(got), expected, rtol=1e-12)
    with pytest.raises(NotImplementedError, match="in its order"):
        framework.grad(bessel.jv)(to(library, 1.5), to(library, 2.0))


def test_autograd_gets_the_hard_points():
    assert len(inspect.getsource(autograd_adapter).splitlines()) < 100
    np.testing.assert_allclose(autograd.grad(det)(np.diag([0.0, 1, 2, 3])), np.diag([6, 0, 0, 0]))
    assert not autograd.grad(norm)(np.zeros(3)).any()
    assert autograd.grad(lambda x: bessel.jv(1, x))(0.0) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "f",
    [tanh, norm, det, prod, lambda x: pow(x, 3), lambda x: cdist(x, 2 * x), KINDS["both rules"]],
)
@pytest.mark.parametrize("unit", [1, 1 + 0.5j])
def test_autograd_in_both_modes_to_second_order(f, unit):
    np.random.seed(0)
    x = np.array([[1.0, 0.3], [-0.4, 2.0]])
    check_grads(f, order=2)(x if f is KINDS["both rules"] else unit * x)
