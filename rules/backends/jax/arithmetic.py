"""Elementwise kernels. `rules.backends.numpy.arithmetic` documents the contract."""

import jax
import jax.numpy as jnp

from rules.backends.arrays import Array

cbrt = jnp.cbrt
clip = jnp.clip
rsqrt = jax.lax.rsqrt


def from_parts(re: Array, im: Array) -> Array:
    return jax.lax.complex(*jnp.broadcast_arrays(re, im))
