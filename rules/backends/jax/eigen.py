"""Hermitian matrix functions in JAX. `rules.backends.numpy.eigen` documents the contract."""

from collections.abc import Callable

import jax

from rules.backends.arrays import Array


def slope(f: Callable[[Array], Array], x: Array) -> Array:
    return jax.grad(lambda x: f(x).sum())(x)
