import jax
import pytest

from tests.support.jax_cases import close, cube, over, times


@over("user", "norm_at_zero", "small_det")
def test_gradient(case):
    close(jax.jit(jax.grad(jax.checkpoint(case.f)))(case.x), case.gradient)


@pytest.mark.parametrize("policy", [None, jax.checkpoint_policies.everything_saveable])
@over("user")
def test_hessian(case, policy):
    close(jax.jit(jax.hessian(jax.checkpoint(case.f, policy=policy)))(case.x), case.hessian)


@pytest.mark.parametrize("stage", [jax.jit, jax.checkpoint, lambda f: jax.jit(jax.checkpoint(f))])
def test_one_trace_differentiated_in_each_operand_in_turn(stage):
    f = stage(times)
    assert [jax.grad(f, i)(3.0, 5.0) for i in (0, 1, (0, 1), 0)] == [5, 3, (5, 3), 5]


def test_checkpoint_inside_scan_inside_vmap():
    def ninth(x):
        return jax.lax.scan(jax.checkpoint(lambda x, _: (cube(x), None)), x, length=2)[0]

    x = jax.numpy.array([0.5, 1.1])
    close(jax.jit(jax.vmap(jax.grad(jax.grad(ninth))))(x), 72 * x**7)
