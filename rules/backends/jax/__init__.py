"""The JAX backend. `rules.backends.numpy` documents the contract."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rules.backends.arrays import Array, Numeric
from rules.backends.jax import (
    arithmetic,
    elementary,
    indexing,
    linalg,
    matrix_functions,
    reductions,
    solves,
    special,
)
from rules.backends.jax.checks import keep_check, require
from rules.backends.jax.control import (
    as_one_operation,
    branch,
    fold_true,
    in_blocks,
    iterates,
    repeat,
    while_loop,
    with_repair,
)
from rules.backends.jax.host import call_on_host, tie
from rules.backends.jax.private import Tracer
from rules.backends.jax.strictness import compiling_apart, is_strict, lenient, masked_apart

__all__ = [
    "arithmetic",
    "as_one_operation",
    "branch",
    "call_on_host",
    "compiling_apart",
    "elementary",
    "fold_true",
    "in_blocks",
    "indexing",
    "is_strict",
    "iterates",
    "keep_check",
    "lenient",
    "linalg",
    "masked_apart",
    "matrix_functions",
    "reductions",
    "repeat",
    "require",
    "solves",
    "special",
    "tie",
    "while_loop",
    "with_repair",
]

PLACES_ARRAYS = False

xp = jnp
result_type = jnp.result_type
unit = jnp.sign
cached = operator.call
register_pytree = jax.tree_util.register_pytree_node


def device(*values: Numeric) -> None:
    """A tracer has no device, and JAX places a new array beside the others in an operation."""


@functools.cache
def kind(dtype: Any) -> str:
    kinds = {"f": jnp.floating, "c": jnp.complexfloating, "i": jnp.integer, "b": jnp.bool}
    return next((k for k, group in kinds.items() if jnp.issubdtype(dtype, group)), "other")


def default_float() -> Any:
    return jnp.result_type(float)


@functools.cache
def real_dtype(dtype: Any) -> Any:
    return jnp.finfo(dtype).dtype


@functools.cache
def complex_dtype(dtype: Any) -> Any:
    return np.dtype(np.complex128 if real_dtype(dtype) == np.float64 else np.complex64)


def convert(value: Numeric, dtype: Any, device: None) -> Array:
    return jnp.asarray(value, dtype)


def from_numpy(x: Array, device: None) -> Array:
    return jnp.array(x)


def to_numpy(x: Array) -> Array:
    return np.asarray(x, np.float32 if x.dtype == jnp.bfloat16 else None)


def holds_data(x: Array) -> bool:
    return not is_tracked(x)


def has_values(x: Array) -> bool:
    # Even outside `jit`, each new shape would be compiled.
    return False


def length(x: Array) -> None:
    return None


def number(x: Array) -> None:
    return None


def eager_product(t: Array, r: Array, kept: Any) -> tuple[None, bool]:
    return None, False


def defect(x: Array) -> None:
    return None


def is_tracked(x: Array) -> bool:
    # Any tracer counts: what `jit` traces now may be differentiated later.
    return isinstance(x, Tracer)


def is_pulled_back(x: Array) -> bool:
    return False


def reads_tracked(run: Callable[[], Any]) -> bool:
    # Under `jit` every result is a tracer, even that of constants.
    return any(map(is_tracked, jax.make_jaxpr(lambda: (run(), None)[1])().consts))


def detach(x: Array) -> Array:
    # Outside `jit`, a tracer of a NumPy array gives that array back.
    return jnp.asarray(jax.lax.stop_gradient(x))


def pytree_functions(cls: type) -> tuple[Any, Any] | None:
    return (jax.tree.flatten, jax.tree.unflatten) if jax.tree_util.is_tree_node(cls) else None


def zeroed(temporary: Array, flags: Array) -> Array:
    return jnp.where(flags, 0, temporary)


def new_zeros(x: Array, shape: tuple[int, ...]) -> Array:
    return jnp.zeros(shape, x.dtype)


def scatter_add(target: Array, positions: Array, values: Array) -> Array:
    return target.at[positions].add(values, mode="drop")


def reusing(temporary: Array, operation: str, others: Sequence[Numeric]) -> Array:
    return getattr(jnp, operation)(temporary, *others)


def accurate_sum(x: Array, axes: tuple[int, ...]) -> Array:
    return jnp.sum(x, axes, keepdims=True)


def sum_of_squares(x: Array, axes: tuple[int, ...]) -> Array:
    return accurate_sum(x.real**2 + x.imag**2 if jnp.iscomplexobj(x) else x * x, axes)
