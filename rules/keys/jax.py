"""JAX's functions."""

from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special

from rules import base, special
from rules.backends.arrays import Array, Axes, Numeric
from rules.keys import add_constants, add_keys, jax_linalg, same
from rules.keys.numpy_like import CONSTANTS, FFT, FUNCTIONS, full_like
from rules.keys.scipy_like import SPECIAL


def _full(shape: Any, fill_value: Numeric, dtype: Any = None) -> Array:
    return full_like(
        jnp.empty(shape, dtype or getattr(fill_value, "dtype", type(fill_value))), fill_value
    )


def _softmax(x: Array, axis: Axes = -1) -> Array:
    return special.softmax(x, axis=axis)


def _log_softmax(x: Array, axis: Axes = -1) -> Array:
    return special.log_softmax(x, axis=axis)


add_keys("jnp", jnp, FUNCTIONS, jax_linalg.FUNCTIONS, {"clip": base.clip, "full": _full})
add_keys("jnp.fft", jnp.fft, FFT)
add_keys("jnp.linalg", jnp.linalg, jax_linalg.LINALG)
add_keys("jax.scipy.linalg", jax.scipy.linalg, jax_linalg.SCIPY)
add_keys("jax.scipy.special", jax.scipy.special, SPECIAL)
add_keys(
    "jax.nn",
    jax.nn,
    same(special, "sigmoid=expit log_sigmoid=log_expit softplus"),
    {"softmax": _softmax, "log_softmax": _log_softmax},
)
add_keys("jax.lax", jax.lax, same(base, "rsqrt complex"))
add_constants("jnp", jnp, CONSTANTS)
