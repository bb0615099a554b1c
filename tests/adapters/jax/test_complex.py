"""JAX's cotangent is dL/dRe - i dL/dIm, so a holomorphic function pulls back by its derivative."""

import jax
import numpy as np
import pytest

from rules.base import sin
from rules.linalg import det, norm
from tests.support.jax_cases import close, cube, times

Z, V = 0.5 - 1.5j, 2 + 1j


@pytest.mark.parametrize("stage", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(("f", "slope"), [(cube, 3 * Z**2), (sin, np.cos(Z))], ids=["user", "sin"])
def test_holomorphic(f, slope, stage):
    close(stage(lambda z, v: jax.vjp(f, z)[1](v)[0])(Z, V), slope * V)
    close(stage(lambda z, v: jax.jvp(f, (z,), (v,))[1])(Z, V), slope * V)


def test_second_order():
    close(jax.grad(jax.grad(cube, holomorphic=True), holomorphic=True)(Z), 6 * Z)
    close(jax.hessian(cube, holomorphic=True)(Z), 6 * Z)


def test_complex_to_real():
    close(jax.jit(jax.grad(norm))(np.array([3j, 4])), [-0.6j, 0.8])


def test_real_to_complex():
    close(jax.vjp(lambda x: times(x, jax.numpy.array(Z)), 2.0)[1](V)[0], (Z * V).real)


def test_singular_determinant():
    A = np.diag([0, 1j, 2, 3])
    close(jax.jit(jax.grad(det, holomorphic=True))(A), np.diag([6j, 0, 0, 0]))
