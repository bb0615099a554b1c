"""What the elementary functions need beyond the array API."""

import jax.numpy as jnp

from rules.backends.arrays import Array

cosh, sinh = jnp.cosh, jnp.sinh
exp2 = jnp.exp2
fmod = jnp.fmod


def sech(x: Array) -> Array:
    # This is (1 + |tanh x|) exp(-|x|). In the slope of tanh, XLA reuses the tanh from the value,
    # which is faster than a division.
    return jnp.exp(-jnp.abs(x)) * (1 + jnp.abs(jnp.tanh(x)))


def tanh_differential(t: Array, x: Array) -> Array:
    s = sech(x)
    return t * s * s
