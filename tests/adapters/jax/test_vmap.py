import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rules.backends.branching import with_repair
from rules.linalg import det
from tests.support.jax_cases import X, always_run, close, det_case, over, times


@over("user", "cdist")
def test_vmap_of_grad(case):
    xs = np.stack([case.x, case.x], -1)
    close(jax.jit(jax.vmap(jax.grad(case.f), -1))(xs), np.stack([case.gradient] * 2))


def test_grad_of_vmap_with_one_singular_member():
    cases = [det_case(np.diag([first, 1.0, 2, 3])) for first in (0, 4)]
    gradient = jax.jit(jax.grad(lambda As: jax.vmap(det)(As).sum()))
    close(gradient(np.stack([c.x for c in cases])), np.stack([c.gradient for c in cases]))


@pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("stage", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_unbatched_operand_and_nested_maps(mode, stage):
    outer = jax.vmap(jax.vmap(stage(times), (None, 0)), (0, None))
    close(mode(lambda a: outer(a, X).sum())(X), np.full(3, X.sum()))
    close(jax.vmap(mode(stage(times)), (None, 0))(2.0, X), X)


def test_empty_batch():
    assert jax.vmap(jax.grad(times))(np.zeros(0), np.zeros(0)).shape == (0,)


def _fast(x):
    return 1 / x


def _marked(x):
    return jnp.full_like(x, 7)


def test_a_repair_stays_a_branch():
    f = jax.jit(jax.vmap(jax.vmap(lambda x: with_repair(_fast, _marked, x, heavy=True))))
    close(f(np.array([[1.0], [2.0]])), [[1], [0.5]])
    # A `select` would have kept the fast result of the second member.
    close(f(np.array([[0.0], [2.0]])), [[7], [7]])


@pytest.mark.parametrize(
    "f", [jax.vmap(jax.grad(det)), jax.grad(lambda As: jax.vmap(jax.jit(det))(As).sum())]
)
def test_a_batch_of_determinants_takes_one_lu_and_no_svd(f):
    names = list(always_run(jax.make_jaxpr(f)(np.ones((2, 4, 4))).jaxpr))
    assert "cond" in names
    assert "svd" not in names
    assert names.count("lu") == 1
