import jax
import jax.numpy as jnp
import pytest

import rules
from rules.base import multiply, sin
from rules.core.dispatch.tables import table_of
from rules.linalg import det, norm
from tests.support.jax_cases import close, over


@pytest.fixture
def compilations():
    events = []

    def listen(event, *args, **kwargs):
        if "backend_compile" in event:
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@over("cdist")
def test_a_loop_is_compiled_once(case, compilations):
    case.f(jax.numpy.asarray(case.x))
    compilations.clear()
    case.f(jax.numpy.asarray(case.x))
    assert not compilations


def test_the_count_sees_a_compilation(compilations):
    jax.jit(lambda x: x + 1)(1.0)
    assert compilations


@over("user", "norm_at_zero")
@pytest.mark.parametrize(
    "transform",
    [jax.grad, lambda f: lambda x: jax.vmap(jax.grad(f))(x[None])[0]],
    ids=["grad", "vmap"],
)
def test_a_second_call_compiles_nothing(case, transform, compilations):
    transform(case.f)(case.x)
    compilations.clear()
    close(transform(case.f)(case.x), case.gradient)
    assert not compilations


def test_a_built_in_rule_is_one_program_for_each_pass(compilations):
    A = jnp.diag(jnp.arange(7.0))
    y_bar = jnp.ones((), A.dtype)
    for most in 2, 0:
        compilations.clear()
        (A_bar,) = jax.vjp(det, A)[1](y_bar)
        assert len(compilations) <= most
        assert A_bar[0, 0] == pytest.approx(720)


def test_programs_differ_by_settings_and_shapes():
    x = jnp.array([[3.0, -4.0]])
    close(jax.grad(norm)(x), x / 5)
    close(jax.grad(norm)(x[0]), x[0] / 5)
    close(jax.grad(lambda x: norm(x, 1))(x), jnp.sign(x))
    close(jax.grad(lambda x: norm(x, axis=0).sum())(x), jnp.sign(x))
    close(jax.grad(lambda x: norm(x, axis=1).sum())(x), x / 5)


def test_a_number_that_changes_compiles_nothing(compilations):
    x = jnp.ones(())
    jax.grad(multiply)(x, 0.1)
    compilations.clear()
    assert jax.grad(multiply)(x, 0.2).item() == 0.2
    assert not compilations


def test_a_users_rule_for_a_built_in_runs_at_every_call():
    @rules.primitive
    def f(x):
        return sin(x)

    table_of(f).is_user_code = False  # As a built-in function's is.
    slopes = [1.0]
    rules.scalar_rule(f, lambda y, x: slopes[-1])
    assert jax.grad(f)(jnp.ones(())) == 1
    slopes.append(2.0)
    assert jax.grad(f)(jnp.ones(())) == 2
