"""JAX transposes a primitive that has a linear rule, as its iterative solvers need."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.sparse import linalg

import rules

RNG = np.random.default_rng(0)
B = RNG.normal(size=(3, 3)) + 1j * RNG.normal(size=(3, 3))
V = RNG.normal(size=(2, 3)) + 1j * RNG.normal(size=(2, 3))


@rules.primitive(host=True, result_like=lambda x, A, shift=0.0: x)
def product(x, A, shift=0.0):
    return np.dot(A, x) + shift * x


rules.linear_rule(product, lambda y_bar, x, A, shift: np.dot(np.conj(A).T, y_bar) + shift * y_bar)


def transpose(f, x):
    return lambda y: jax.linear_transpose(f, x)(y)[0]


@pytest.mark.parametrize("compiled", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_the_transpose_and_its_transpose(compiled):
    def once(A, v):
        return transpose(compiled(lambda x: product(x, A, shift=2.0)), v)(v)

    M, A = B + 2 * np.eye(3), jnp.asarray(B)
    np.testing.assert_allclose(compiled(once)(A, V[0]), M.T @ V[0])
    np.testing.assert_allclose(jax.vmap(once, (None, 0))(A, V), V @ M)
    np.testing.assert_allclose(transpose(lambda v: once(A, v), V[0])(V[1]), M @ V[1])
    shared = transpose(lambda x: jax.vmap(product, (None, 0))(x, jnp.stack([A, A.T])), V[0])
    np.testing.assert_allclose(shared(V), B.T @ V[0] + B @ V[1])


def direct(operator, b, tol):
    def solve(f, b):
        return jnp.linalg.solve(jax.vmap(f, 1, 1)(jnp.eye(3, dtype=b.dtype)), b)

    return jax.lax.custom_linear_solve(operator, b, solve, solve), None


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("part", [np.real, np.asarray])
@pytest.mark.parametrize("solver", [linalg.cg, linalg.gmres, linalg.bicgstab, direct])
def test_solvers_and_their_gradients(solver, part):
    A, b = part(B @ B.conj().T if solver is linalg.cg else B), part(V)

    def loss(b, t, A):
        x = solver(lambda x: t * product(x, A) + 5 * x, b, tol=1e-13)[0]
        return jnp.sum(abs(x + 1) ** 2)

    def dense(b, t, A):
        return jnp.sum(abs(jnp.linalg.solve(t * A + 5 * np.eye(3), b) + 1) ** 2)

    found, expected = (
        jax.jit(jax.vmap(jax.value_and_grad(f, (0, 1)), (0, None, None)))(b, 0.7, A)
        for f in (loss, dense)
    )
    jax.tree.map(np.testing.assert_allclose, found, expected)


def test_what_is_not_declared_linear_is_refused():
    A, x = jnp.asarray(B), jnp.asarray(V[0])
    with pytest.raises(NotImplementedError, match=r"product: .* only in its first argument"):
        transpose(lambda A: product(x, A), A)(x)
    with pytest.raises(NotImplementedError, match=r"sin: .*linear_rule"):
        transpose(rules.base.sin, x)(x)
    with pytest.raises(NotImplementedError, match="first argument only"):
        jax.grad(lambda A: direct(lambda x: product(x, A), x, 0)[0].sum().real)(A)


def test_a_built_in_function_between_real_and_complex():
    x = V[0].real
    np.testing.assert_allclose(
        transpose(rules.fft.rfft, x)(V[1, :2]), transpose(jnp.fft.rfft, x)(V[1, :2])
    )
