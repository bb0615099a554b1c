"""A compiled call to the host works in XLA's own buffers, which the function must never see."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules._internal import routines


def hosted(f):
    return lambda x: routines.call_on_host(lambda x: [f(x)], [x], [x])[0]


def sine(calls):
    f = rules.primitive(lambda x: np.sin(x), host=True)

    @rules.rrule.register(f)
    def _(x):
        calls.append(x.shape)
        return np.sin(x), lambda y_bar: (rules.NoTangent(), y_bar * np.cos(x))

    return f


def test_the_cpu_hands_over_its_buffers():
    traced = jax.jit(hosted(np.sin)).trace(np.ones(2))
    assert "xla_buffer_python_cpu_callback" in traced.lower(lowering_platforms=("cpu",)).as_text()


@pytest.mark.parametrize("shape", [(), (3, 0), (2, 3)])
@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float16", "complex128"])
def test_any_array_goes_there_and_back(dtype, shape):
    x = jnp.asarray(np.arange(np.prod(shape)).reshape(shape), dtype)
    y = jax.jit(lambda x: hosted(np.asfortranarray if shape else np.array)(x.T).T)(x)
    assert y.dtype == x.dtype and (np.asarray(y) == np.asarray(x)).all()


def test_a_function_may_change_and_keep_its_arguments_and_reuse_its_result():
    kept, workspace = [], np.empty(3)

    def f(x):
        x += 1
        kept.append(x)
        return np.multiply(x, 2, out=workspace)

    x = jnp.arange(3.0)
    _, ys = jax.jit(lambda x: jax.lax.scan(lambda x, _: (hosted(f)(x), x), x, length=3))(x)
    assert_array_equal(x, [0, 1, 2])
    assert_array_equal(ys, [[0, 1, 2], [2, 4, 6], [6, 10, 14]])
    assert_array_equal(kept, ys + 1)


def test_a_result_is_not_broadcast_into_its_buffer():
    with pytest.raises(Exception, match=r"gave shape \(\), and not \(3,\)"):
        jax.jit(hosted(np.sum))(jnp.ones(3)).block_until_ready()


def test_an_error_reaches_the_caller_and_the_program_still_runs():
    f = jax.jit(hosted(np.linalg.cholesky))
    with pytest.raises(Exception, match="not positive definite"):
        f(-jnp.eye(2)).block_until_ready()
    assert_array_equal(f(jnp.eye(2)), np.eye(2))


def test_the_function_may_run_a_program_that_calls_the_host():
    inner = jax.jit(lambda A: hosted(np.negative)(A @ A))
    outer = jax.jit(lambda A: hosted(lambda A: np.asarray(inner(A)))(A @ A))
    ys = [outer(jnp.eye(300) * k) for k in range(4)]
    assert [float(y[0, 0]) for y in ys] == [0, -1, -16, -81]


def test_an_eager_vmap_raises_the_functions_own_error():
    with pytest.raises(np.linalg.LinAlgError):
        jax.vmap(hosted(np.linalg.cholesky))(-jnp.ones((2, 1, 1)))


@pytest.mark.parametrize("x64", [True, False], ids=["x64 everywhere", "x64 on one thread"])
@pytest.mark.parametrize("manual", [False, True], ids=["sharded", "shard_map"])
def test_each_entry_is_computed_once_on_two_devices(manual, x64):
    mesh, rows = Mesh(np.array(jax.devices("cpu")[:2]), ["i"]), PartitionSpec("i")
    f, x = sine(calls := []), np.linspace(0, 1, 4)
    g = jax.shard_map(f, mesh=mesh, in_specs=rows, out_specs=rows) if manual else f
    jax.config.update("jax_enable_x64", x64)
    try:
        with jax.enable_x64(True):
            spread = jax.device_put(x, NamedSharding(mesh, rows))
            assert_allclose(jax.jit(jax.grad(lambda x: g(x).sum()))(spread), np.cos(x), 1e-15)
    finally:
        jax.config.update("jax_enable_x64", True)
    assert calls == ([(2,), (2,)] if manual else [(4,)])
