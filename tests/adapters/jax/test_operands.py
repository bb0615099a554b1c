"""What may go into a call and come out of it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rules
from rules import NoTangent, Numeric
from rules.base import pow, sin, sqrt
from rules.linalg import det, norm
from tests.support.jax_cases import X, close, cube, over, times

eager_and_jit = pytest.mark.parametrize("stage", [lambda f: f, jax.jit], ids=["eager", "jit"])
both_modes = pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])


@rules.primitive
def parts(x):
    return {"root": jnp.sqrt(x), "rest": (2 * x, jnp.argmax(x), x > 0)}


@rules.rrule.register(parts)
def _(x: Numeric):
    y = parts(x)
    return y, lambda y_bar: (NoTangent(), y_bar["root"] / (2 * y["root"]) + 2 * y_bar["rest"][0])


@rules.frule.register(parts)
def _(dots, x: Numeric):
    y = parts(x)
    return y, {"root": dots[1] / (2 * y["root"]), "rest": (2 * dots[1], NoTangent(), NoTangent())}


@both_modes
def test_several_outputs_some_discrete(mode):
    def f(x):
        y = parts(x)
        return y["root"].sum() + y["rest"][0][y["rest"][1]]

    close(jax.jit(mode(f))(np.array([1.0, 4.0])), [0.5, 2.25])


@pytest.mark.parametrize("stage", [lambda f: f, jax.jit, jax.checkpoint])
def test_an_unused_output_adds_no_nan(stage):
    x = np.array([0.0, 4.0])
    gradient = jax.grad(lambda x: stage(lambda x: parts(x)["rest"][0])(x).sum())
    close(gradient(x), [2, 2])
    close(jax.vmap(gradient)(x[None]), [[2, 2]])
    close(jax.jacfwd(gradient)(x), np.zeros((2, 2)))


@both_modes
def test_integer_operands_and_results(mode):
    argmax = rules.non_differentiable(rules.primitive(lambda x: jnp.argmax(x)))
    floor = rules.non_differentiable(rules.primitive(lambda x: jnp.floor(x)))
    f = jax.jit(mode(lambda x, n: pow(x[argmax(x)], n) + floor(x).sum()))
    close(f(X, jnp.array(3)), [0, 0, 12])


def test_allow_int():
    n_bar, x_bar = jax.grad(times, (0, 1), allow_int=True)(jnp.array(3), 2.0)
    assert (n_bar.dtype, x_bar) == (jax.dtypes.float0, 3)
    assert jax.grad(sin, allow_int=True)(3).dtype == jax.dtypes.float0


@eager_and_jit
def test_a_random_key_is_an_operand(stage):
    noisy = rules.primitive(lambda x, key: x + jax.random.key_data(key)[0])
    rules.scalar_rule(noisy, lambda y, x, key: 1.0, None)
    assert stage(jax.grad(noisy))(1.0, jax.random.key(0)) == 1


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("f", [pow, norm])
@both_modes
def test_a_traced_python_number_does_not_widen(f, dtype, mode):
    x = jnp.ones(3, dtype)
    assert jax.eval_shape(f, x, 2.5).dtype == dtype
    assert jax.eval_shape(mode(f), x, 2.5).dtype == dtype


@pytest.mark.parametrize("f", [sin, cube, lambda w: pow(w, 2.5)])
@eager_and_jit
def test_a_weak_operand_gives_a_weak_result(f, stage):
    def g(w):
        return f(w) * jnp.ones((), "float32")

    y, y_dot = stage(lambda w: jax.jvp(g, (w,), (1.0,)))(2.0)
    assert y.dtype == y_dot.dtype == stage(jax.value_and_grad(g))(2.0)[0].dtype == "float32"


@over("user", "norm_at_zero", "small_det")
def test_without_x64(case):
    with jax.enable_x64(False):
        gradient = jax.jit(jax.grad(case.f))(case.x)
    assert gradient.dtype == "float32"
    np.testing.assert_allclose(gradient, case.gradient, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("setting", [jax.numpy_dtype_promotion, jax.numpy_rank_promotion])
@over("user", "sin", "norm", "singular_det", "cdist")
def test_strict_promotion(case, setting):
    with setting("strict" if setting is jax.numpy_dtype_promotion else "raise"):
        slope = jax.eval_shape(jax.grad(case.f), case.x)
    assert (slope.shape, slope.dtype) == (case.x.shape, case.x.dtype)


def test_disable_jit():
    with jax.disable_jit():
        close(jax.vmap(jax.grad(cube))(X), 3 * X**2)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (norm, [3e25, 4e25], [0.6, 0.8]),
        (norm, [3e-25, 4e-25], [0.6, 0.8]),
        (lambda x: norm(x, 3), [1e25, 0], [1, 0]),
        (jax.grad(sqrt), 1e-24, -0.25e36),
        (jax.grad(sqrt), 1e24, -0.25e-36),
        (lambda x: 1e30 * jax.grad(rules.base.log)(x), 1e25, -1e-20),
        (lambda d: det(jnp.diag(d)), [1e20, 1e20, 1e-20, 1e-20], [1e-20, 1e-20, 1e20, 1e20]),
    ],
)
def test_range_survives_the_rewrites_of_xla(f, x, expected):
    np.testing.assert_allclose(jax.jit(jax.grad(f))(np.float32(x)), expected, rtol=1e-5)
