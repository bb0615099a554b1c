import gc
import weakref

import jax
import jax.numpy as jnp
import pytest

from rules.linalg import slogdet
from tests.support.jax_cases import X, branched, cube, over, scanned

TRANSFORMS = {
    "grad_of_jit": lambda f: jax.grad(jax.jit(f)),
    "jacfwd": jax.jacfwd,
    "vmap": lambda f: lambda x: jax.vmap(jax.grad(f))(x[None]),
    "scan": lambda f: jax.hessian(scanned(f)),
    "cond": lambda f: jax.grad(branched(f)),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(f)),
}


@pytest.fixture(autouse=True)
def _small_heap():
    """The leak check collects garbage after each trace, which is slow with torch loaded."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize("transform", TRANSFORMS)
@over("user")
def test_no_tracer_leaks(case, transform):
    f = TRANSFORMS[transform](case.f)
    with jax.checking_leaks():
        jax.jit(f).lower(case.x)


def test_eager_vmap_leaks_nothing():
    with jax.checking_leaks():
        jax.vmap(jax.grad(cube))(X)


def test_integer_residuals_do_not_leak():
    with jax.checking_leaks():
        jax.jit(jax.grad(lambda A: slogdet(A).logabsdet)).lower(jnp.eye(4))


def test_an_eager_gradient_keeps_no_array_alive():
    x = jnp.array(X)
    alive = weakref.ref(x)
    jax.grad(lambda x: cube(x).sum())(x)
    del x
    gc.collect()
    assert alive() is None
