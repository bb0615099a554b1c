import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rules
from adapters.jax import wrap
from tests.support.jax_cases import CASES, X, close


def test_det_at_a_singular_matrix():
    case = CASES["singular_det"]
    close(jax.jit(jax.grad(wrap(jnp.linalg.det)))(case.x), case.gradient)


def test_norm_keeps_its_own_meaning():
    norm, A = wrap(jnp.linalg.norm), jnp.array([[1.0, 2], [3, 4]])
    close(jax.grad(norm)(0 * X), 0 * X)
    y, gradient = jax.jit(jax.value_and_grad(lambda A: norm(A, ord=1)))(A)
    close(y, 6.0)
    close(gradient, [[0, 1], [0, 1]])


def test_a_ufunc_like_function():
    close(jax.vmap(jax.grad(wrap(jnp.sin)))(X), np.cos(X))
    assert jax.grad(wrap(jnp.power))(0.0, 0.0) == 0


def test_a_plain_function_with_a_rule():
    def rounded(x):
        return jnp.round(x)

    rules.scalar_rule(rounded, lambda y, x: 1.0)
    assert jax.grad(rounded)(0.3) == 0
    assert jax.value_and_grad(wrap(rounded))(0.3) == (0, 1)
    assert jax.jit(jax.jacfwd(wrap(rounded)))(0.3) == 1


def test_no_rule_raises():
    with pytest.raises(rules.NoRuleError):
        jax.grad(wrap(lambda x: jnp.tanh(x)))(0.3)
