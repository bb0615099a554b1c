"""`jax.enable_x64` holds on one thread, and a compiled program may call the host on another."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules._internal import routines
from rules.linalg import Sparse, solve
from rules.special import jv


@pytest.fixture(autouse=True)
def only_on_this_thread():
    jax.config.update("jax_enable_x64", False)
    with jax.enable_x64(True):
        yield
    jax.config.update("jax_enable_x64", True)


def elsewhere(f, x):
    """A program that waits for its input runs on another thread."""
    f, W = jax.jit(f), jnp.ones((400, 400))
    slow = jax.jit(lambda x, W: x + ((W @ W @ W).sum() < 0).astype(x.dtype))
    jax.block_until_ready((f(x), slow(x, W)))
    return f(slow(x, W))


@pytest.mark.parametrize("shape", [(2,), (3, 2, 4), (2, 0)])
@pytest.mark.parametrize("dtype", ["float64", "complex128", "int64", "float32", "complex64"])
def test_every_bit_goes_there_and_back(dtype, shape):
    x = np.arange(np.prod(shape)).reshape(shape) * np.pi + 2**40
    x = jnp.asarray((x + 1j / x if "complex" in dtype else x).astype(dtype))
    negated = jax.vmap(lambda x: routines.call_on_host(lambda x: [-x], [x], [x])[0])
    assert_array_equal(elsewhere(negated, x), -np.asarray(x), strict=True)


def test_a_special_function_and_its_slope():
    x = np.linspace(1, 2, 50)
    y, slope = elsewhere(jax.vmap(jax.value_and_grad(lambda x: jv(0.5, x))), x)
    assert_allclose(y, scipy.special.jv(0.5, x), 1e-13)
    assert_allclose(slope, scipy.special.jvp(0.5, x), atol=1e-13)


def test_a_users_rule_and_a_sparse_solve():
    f, x, i = rules.primitive(lambda x: np.sin(x), host=True), np.array([0.1, 0.7]), np.arange(2)
    rules.scalar_rule(f, lambda y, x: np.cos(x))
    slope = jax.grad(lambda x: solve(Sparse(f(x), i, i, (2, 2)), jnp.ones(2)).sum())
    assert_allclose(elsewhere(slope, x), -np.cos(x) / np.sin(x) ** 2, 1e-14)


def test_a_callback_without_a_rule_has_no_derivative():
    with pytest.raises(ValueError, match="no derivative"):
        jax.grad(lambda x: routines.call_on_host(lambda x: [x], [x], [x])[0])(jnp.ones(()))
