import jax
import pytest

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
