import jax
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from rules.linalg import cdist
from tests.support.jax_cases import CASES, X, close, over, times


def sharded(f, *specs):
    mesh = Mesh(np.array(jax.devices("cpu")[:2]), ("i",))
    return jax.shard_map(f, mesh=mesh, in_specs=specs, out_specs=P("i"))


def on_each_device(f):
    return lambda xs: sharded(lambda x: f(x[0])[None], P("i"))(xs).sum()


@over("user", "norm_at_zero", "singular_det")
def test_gradient(case):
    xs = np.stack([case.x] * 2)
    close(jax.jit(jax.grad(on_each_device(case.f)))(xs), np.stack([case.gradient] * 2))


@over("user", "norm")
def test_hessian_vector_product(case):
    xs, gradient = np.stack([case.x] * 2), jax.grad(on_each_device(case.f))
    product = jax.jit(lambda xs: jax.jvp(gradient, (xs,), (xs,))[1])(xs)
    close(product[1], np.tensordot(case.hessian, case.x, case.x.ndim))


@pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])
def test_a_replicated_operand_sums_over_devices(mode):
    f, xs = sharded(times, P(), P("i")), np.stack([X, 2 * X])
    close(jax.jit(mode(lambda w: f(w, xs).sum()))(X), 3 * X)


def test_gradient_inside_the_map():
    f = sharded(lambda w, x: jax.grad(lambda w: times(w, x).sum())(w)[None], P(), P("i"))
    close(jax.jit(f)(X, np.stack([X, 2 * X])), np.stack([3 * X] * 2))


def test_forward_mode_through_a_branch():
    case = CASES["cdist"]
    xs, f = np.stack([case.x] * 2), on_each_device(case.f)
    close(jax.jit(lambda xs: jax.jvp(f, (xs,), (xs,))[1])(xs), 2 * np.vdot(case.gradient, case.x))


def test_a_numpy_constant_is_differentiated_against():
    f = sharded(lambda x: cdist(np.zeros((1, 2)), x), P("i"))
    close(
        jax.jit(jax.grad(lambda x: f(x).sum()))(np.array([[3.0, 4], [0, 0]])), [[0.6, 0.8], [0, 0]]
    )
