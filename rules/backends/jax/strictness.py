"""JAX's checks for implicit promotion and for NaN, which are meant for the program's own code.

Formulas rely on the array API's promotion, and use NaN as a signal. So they run with the checks
off, and only their results are checked.
"""

import functools
from typing import Any, cast

import jax
import jax.numpy as jnp

from rules.backends.arrays import F

compiling_apart, masked_apart = jax.make_user_context(), jax.make_user_context(False)
"""Contexts that `debug` and `masked` enter, so that JAX compiles separately for their blocks.

JAX includes the value of such a context in the key of its caches.
"""


def is_strict() -> bool:
    """Whether any of JAX's checks for NaN, infinity or implicit promotion is on."""
    return (
        jax.debug_nans.value
        or jax.debug_infs.value
        or jax.numpy_rank_promotion.value != "allow"
        or jax.numpy_dtype_promotion.value != "standard"
    )


def lenient(f: F) -> F:
    """Decorate `f` to run with those checks off. Its results are still checked."""

    @functools.wraps(f)
    def run(*args: Any, **kwargs: Any) -> Any:
        if not is_strict():
            return f(*args, **kwargs)
        with (
            jax.debug_nans(False),
            jax.debug_infs(False),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
        ):
            result = f(*args, **kwargs)
        for y in jax.tree.leaves(result):
            if isinstance(y, jax.Array):
                jnp.copy(y)  # JAX checks the result of every operation.
        return result

    return cast(F, run)
