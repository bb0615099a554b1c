import jax
import numpy as np

from tests.support.jax_cases import X, close, cube, over


@over("user", "sin", "norm", "norm_at_zero", "singular_det")
def test_jvp(case):
    v = np.random.default_rng(1).normal(size=case.x.shape)
    y_dot = jax.jit(lambda x, v: jax.jvp(case.f, (x,), (v,))[1])(case.x, v)
    close(y_dot, np.vdot(case.gradient, v))


@over("user")
def test_eager_jacfwd(case):
    close(jax.jacfwd(case.f)(case.x), case.gradient)


def test_linearize_then_transpose_twice():
    y, push = jax.linearize(cube, X)
    close(y, X**3)
    close(push(X), 3 * X**3)
    close(jax.jit(push)(X), 3 * X**3)
    pull = jax.linear_transpose(push, X)
    close(pull(X)[0], 3 * X**3)
    close(jax.grad(lambda v: pull(v)[0].sum())(X), 3 * X**2)
