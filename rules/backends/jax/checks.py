"""Checks that raise from compiled code, and that `jax.export` can leave out.

An exported program cannot call Python. A trace serves both `jit` and `jax.export`, so only the
lowering can tell whether the callback that raises is allowed.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from rules.backends import filled
from rules.backends.arrays import Array
from rules.backends.jax.control import branch
from rules.backends.jax.private import (
    CHECK_EFFECT,
    Primitive,
    Tracer,
    ad,
    batching,
    is_for_export,
    mlir,
)


def _check(flags: Array, *numbers: Any, error: Exception) -> list[Array]:
    if not flags.all():
        raise filled(error, numbers)
    return []


def _check_lowering(ctx: Any, *operands: Any, error: Exception) -> Any:
    if is_for_export(ctx):
        return []

    def call_back(*xs: Array) -> list[Array]:
        jax.debug.callback(functools.partial(_check, error=error), *xs)
        return []

    return mlir.lower_fun(call_back)(ctx, *operands)


def _batched(arrays: Sequence[Array], dims: Sequence[Any], *, error: Exception) -> Any:
    """One check for the whole batch, with the largest numbers of the elements that fail."""
    size = next(x.shape[d] for x, d in zip(arrays, dims) if d is not None)
    flags, *numbers = [batching.bdim_at_front(x, d, size) for x, d in zip(arrays, dims)]
    fails = ~jnp.all(flags, tuple(range(1, flags.ndim)))
    worst = [
        jnp.max(jnp.where(fails, x.astype(float), -jnp.inf), initial=-jnp.inf) for x in numbers
    ]
    return check_p.bind(~fails, *worst, error=error), []


def _refusal(ctx: Any, *operands: Any, error: Exception) -> list[Any]:
    if is_for_export(ctx):
        raise NotImplementedError(
            f"jax.export cannot take the check for {str(error)!r}: an exported program cannot "
            "raise, and this check has no result to turn into NaN. Give `require` a `result=`, and "
            "export outside `rules.debug`."
        )
    return []


def _statement(name: str, impl: Any, lowering: Any, batched: Any) -> Primitive:
    """A primitive that has no result, and that JAX keeps as it does a debug callback."""
    p = Primitive(name)
    p.multiple_results = True
    p.def_impl(impl)
    p.def_effectful_abstract_eval(lambda *_, error: ([], {CHECK_EFFECT}))
    ad.primitive_jvps[p] = lambda xs, dots, error: (p.bind(*xs, error=error), [])
    batching.primitive_batchers[p] = batched
    mlir.register_lowering(p, lowering, cacheable=False)
    return p


check_p = _statement("check", _check, _check_lowering, _batched)
_kept_check_p = _statement("kept_check", lambda error: [], _refusal, None)


def require(flags: Array, error: Exception, *numbers: Any) -> Array | None:
    """Raise `error` unless every flag is set.

    While tracing, the check is a callback, which JAX may drop and `jax.export` does. So then this
    also returns NaN for failure and 0 for success, for the caller to add to its result.
    """
    if not isinstance(flags, Tracer):
        _check(flags, *numbers, error=error)
        return None
    branch(flags, list, lambda: check_p.bind(flags, *map(jnp.asarray, numbers), error=error))
    return jnp.where(jnp.all(flags), 0.0, jnp.nan)


def keep_check(flags: Array, error: Exception) -> None:
    if isinstance(flags, Tracer):
        _kept_check_p.bind(error=error)
