"""Elementwise kernels. `rules.backends.numpy.arithmetic` documents the contract."""

import jax
import jax.numpy as jnp

from rules.backends.arrays import Array, Numeric

clip = jnp.clip
rsqrt = jax.lax.rsqrt


def from_parts(re: Array, im: Array) -> Array:
    return jax.lax.complex(*jnp.broadcast_arrays(re, im))


def cbrt(x: Array) -> Array:
    # Some of XLA's code generators take the power 1/3, which is off by log(x) ulp. One Newton step
    # corrects that.
    y = jnp.cbrt(x)
    step = (x / (y * y) - y) / 3
    return jnp.where(jnp.isfinite(step), y + step, y)


def are_plain(*arrays: Numeric) -> bool:
    return False


def branches_cheaply(x: Array) -> bool:
    return False


def add_product(y: Array, a: Array, b: Array, *, sign: int, overwrite: bool) -> Array:
    return y + a * b if sign > 0 else y - a * b
