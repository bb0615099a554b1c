"""JAX's checks for implicit promotion and for NaN, which are meant for the program's own code.

Formulas rely on the array API's promotion, and use NaN as a signal. So they run with the checks
off, and only their results are checked.
"""

import contextlib
import functools
from typing import Any, cast

import jax
import jax.numpy as jnp

from rules.backends.arrays import F

_CONTEXTS: dict[str, Any] = {}


def _context(name: str, default: Any) -> Any:
    """A context whose value JAX includes in the key of its caches.

    Making one changes every key, so that a function being traced is compiled again at its next
    call. It is therefore made only for a program that needs it.
    """
    return _CONTEXTS.get(name) or _CONTEXTS.setdefault(name, jax.make_user_context(default))


def compiling_apart(strict: bool) -> Any:
    """The context that `debug` enters, so that JAX compiles separately for its block."""
    return _context("debug", None)(strict)


def masked_apart(is_masked: bool) -> Any:
    """The context that `masked` enters, so that JAX compiles separately for its block."""
    if not is_masked and "masked" not in _CONTEXTS:
        return contextlib.nullcontext()
    return _context("masked", False)(is_masked)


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
