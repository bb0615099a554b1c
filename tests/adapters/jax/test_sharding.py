import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import rules
from rules.base import cos, diff, prod, sort, take, tanh, tile
from rules.linalg import cdist, det, norm, solve, vecdot
from rules.special import logsumexp
from tests.support.kinds import KINDS

X = np.random.default_rng(0).normal(size=(4, 3, 3))
X[0] = 0

BATCHED = {
    "tanh": tanh,
    "norm": lambda x: norm(x, axis=(1, 2)),
    "det": det,
    "cdist": lambda x: cdist(x, 2 * x),
    "prod": lambda x: prod(x, axis=-1),
    "logsumexp": lambda x: logsumexp(x, axis=-1),
    # Up to 64 unknowns are solved for directly, on every device.
    "fixed_point": lambda x: rules.fixed_point(
        lambda y, x: cos(y) / 2 + x, 0.0, tile(x, (1, 2, 2))
    ),
    "frule only": KINDS["frule only"],
}


def mesh(kind=AxisType.Auto):
    return jax.make_mesh((2,), ("batch",), (kind,), devices=jax.devices("cpu"))


def slope(f):
    return jax.jit(jax.grad(lambda x: f(x).sum()))


@pytest.mark.parametrize("name", BATCHED)
def test_a_sharded_batch_is_not_gathered(name):
    x = jax.device_put(X, NamedSharding(mesh(), P("batch")))
    compiled = slope(BATCHED[name]).lower(x).compile()
    assert "all-gather" not in compiled.as_text()
    assert compiled(x).sharding.is_equivalent_to(x.sharding, 3)
    np.testing.assert_allclose(compiled(x), slope(BATCHED[name])(X), atol=1e-10)


EXPLICIT = {
    **{name: BATCHED[name] for name in ("tanh", "norm", "det", "logsumexp")},
    "solve": lambda x: solve(x + 5 * np.eye(3), X[1, 0]),
    "take": lambda x: take(x, np.array([2, 0, 2]), axis=1),
    "tile and diff": lambda x: diff(tile(x, 2)),
    "sort": lambda x: sort(x) * np.arange(3),
}


@pytest.mark.parametrize("name", EXPLICIT)
def test_explicit_sharding(name):
    with jax.set_mesh(mesh(AxisType.Explicit)):
        x = jax.device_put(X, P("batch"))
        compiled = slope(EXPLICIT[name]).lower(x).compile()
        got = compiled(x)
    assert "all-gather" not in compiled.as_text()
    np.testing.assert_allclose(got, slope(EXPLICIT[name])(X), atol=1e-10)


def test_the_gradient_of_a_shared_operand_sums_over_an_explicitly_sharded_batch():
    with jax.set_mesh(mesh(AxisType.Explicit)):
        x = jax.device_put(X, P("batch"))
        got = slope(lambda w: vecdot(x, w))(X[1, 0])
    np.testing.assert_allclose(got, X.sum((0, 1)))


@pytest.mark.parametrize("name", ["frule only", "host, in NumPy", "with a config", "fixed_point"])
def test_shard_map(name):
    f = jax.shard_map(KINDS[name], mesh=mesh(), in_specs=P("batch"), out_specs=P("batch"))
    np.testing.assert_allclose(slope(f)(X), 3 * X**2, atol=1e-10)
