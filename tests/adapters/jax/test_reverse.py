import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rules
from rules import NoTangent, Numeric, Thunk
from tests.support.jax_cases import X, close, cube, over, times

eager_and_jit = pytest.mark.parametrize("stage", [lambda f: f, jax.jit], ids=["eager", "jit"])


@over("user", "sin", "norm", "norm_at_zero", "singular_det", "cdist")
def test_gradient_under_jit(case):
    close(jax.jit(jax.grad(case.f))(case.x), case.gradient)


@over("user", "sin", "norm_at_zero")
def test_eager_gradient(case):
    close(jax.grad(case.f)(case.x), case.gradient)


@over("user", "norm_at_zero")
def test_gradient_of_a_jitted_function(case):
    close(jax.grad(jax.jit(case.f))(case.x), case.gradient)


@eager_and_jit
def test_each_mode_runs_its_own_rule(stage):
    f = rules.primitive(lambda x: 1 * x)
    rules.rrule.register(f)(lambda x: (f(x), lambda y_bar: (NoTangent(), 2 * y_bar)))
    rules.frule.register(f)(lambda dots, x: (f(x), 3 * dots[1]))
    assert stage(jax.grad(f))(1.0) == jax.grad(stage(f))(1.0) == 2
    assert stage(jax.jacfwd(f))(1.0) == jax.jacfwd(stage(f))(1.0) == 3


@eager_and_jit
def test_an_rrule_alone_serves_both_modes(stage):
    f = rules.primitive(lambda x: 1 * x)
    rules.rrule.register(f)(lambda x: (f(x), lambda y_bar: (NoTangent(), 2 * y_bar)))
    assert stage(jax.grad(f))(1.0) == 2
    assert stage(jax.jacfwd(f))(1.0) == 2


@eager_and_jit
def test_an_frule_alone_serves_both_modes(stage):
    f = rules.primitive(lambda x: 1 * x)
    rules.frule.register(f)(lambda dots, x: (f(x), 3 * dots[1]))
    assert stage(jax.jacfwd(f))(1.0) == 3
    assert stage(jax.grad(f))(1.0) == 3


@eager_and_jit
def test_no_rule_raises_only_when_differentiated(stage):
    f = rules.primitive(lambda x: 2 * x)
    assert jax.vmap(stage(f))(jnp.ones(1)) == 2
    for mode in (jax.grad, jax.jacfwd):
        with pytest.raises(rules.NoRuleError):
            stage(mode(f))(1.0)


@eager_and_jit
def test_an_unwanted_thunk_is_not_forced(stage):
    f = rules.primitive(lambda a, b: a + b)

    @rules.rrule.register(f)
    def _(a: Numeric, b: Numeric):
        return f(a, b), lambda y_bar: (NoTangent(), y_bar, Thunk(lambda: pytest.fail("forced")))

    assert stage(jax.grad(f))(jnp.array(1.0), jnp.array(2.0)) == 1


def test_a_pullback_can_be_reused_and_passed_into_jit():
    _, vjp = jax.vjp(cube, X)
    close(vjp(np.ones(3))[0], 3 * X**2)
    close(jax.jit(lambda vjp, v: vjp(v))(vjp, X)[0], 3 * X**3)
    close(jax.vmap(vjp)(np.eye(3))[0], np.diag(3 * X**2))


@eager_and_jit
def test_a_keyword_only_argument_is_not_silently_constant(stage):
    f = rules.primitive(lambda x, *, by: x * by)
    rules.scalar_rule(f, lambda y, x, *, by: by)
    assert stage(jax.grad(lambda x, by: f(x, by=by)))(1.0, 2.0) == 2
    for mode in (jax.grad, jax.jacfwd):
        with pytest.raises(TypeError, match="keyword-only"):
            stage(mode(lambda by: f(1.0, by=by)))(2.0)


@eager_and_jit
def test_a_tracer_that_the_kernel_captures_is_refused(stage):
    captured = {}
    f = rules.primitive(lambda x: x * captured["w"])
    rules.scalar_rule(f, lambda y, x: captured["w"])

    def loss(w):
        captured["w"] = w
        return f(w)

    with pytest.raises((TypeError, jax.errors.UnexpectedTracerError), match=r"outside|escape"):
        jax.grad(stage(loss))(3.0)


def test_one_operand_twice():
    close(jax.grad(lambda x: times(x, x).sum())(X), 2 * X)
