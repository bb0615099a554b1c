"""JAX's functions."""

import jax.numpy as jnp

from rules import linalg
from rules.keys import add_keys
from rules.keys.shared import linalg_norm, same

add_keys("jnp", jnp, same("sin cos exp log sqrt pow power=pow"))
add_keys(
    "jnp.linalg",
    jnp.linalg,
    {
        **same("det slogdet", linalg),
        "norm": lambda x, ord=None, axis=None, keepdims=False: linalg_norm(
            "jnp.linalg.norm", x, ord, axis, keepdims
        ),
    },
)
