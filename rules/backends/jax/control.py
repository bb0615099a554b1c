"""Branches and loops that survive `jit`, `vmap` and `shard_map`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rules.backends.arrays import Array
from rules.backends.jax.private import Tracer


def varying_axes(aval: Any) -> frozenset[Any]:
    """The mesh axes over which a value differs, inside `shard_map`."""
    return aval.manual_axis_type.varying if hasattr(aval, "manual_axis_type") else aval.vma


def vary(x: Array, axes: frozenset[Any]) -> Array:
    """`x`, marked as differing over these mesh axes of a `shard_map` too."""
    missing = tuple(axes - varying_axes(jax.typeof(x)))
    return jax.lax.pcast(x, missing, to="varying") if missing else x


def _vary_like(tree: Any, x: Array) -> Any:
    """Mark the arrays in `tree` as differing over the same mesh axes as `x`.

    Inside `shard_map`, the two sides of a `cond` must agree in this, as must a loop's state before
    and after a step.
    """
    axes = varying_axes(jax.typeof(x))
    return jax.tree.map(lambda leaf: vary(leaf, axes), tree)


@jax.custom_batching.custom_vmap
def _all_across_vmap(flags: Array) -> Array:
    return jnp.all(flags)


@_all_across_vmap.def_vmap
def _(size: int, batched: Sequence[bool], flags: Array) -> tuple[Array, bool]:
    # An unbatched predicate keeps `cond` a branch; a batched one runs both sides.
    return _all_across_vmap(flags), False


def branch(
    flags: Array, if_all: Callable[[], Any], otherwise: Callable[..., Any], *arrays: Array
) -> Any:
    holds = _all_across_vmap(flags) if isinstance(flags, Tracer) else jnp.all(flags)
    if not isinstance(holds, Tracer):
        return if_all() if holds else otherwise(*arrays)
    return jax.lax.cond(
        holds, lambda: _vary_like(if_all(), flags), lambda: _vary_like(otherwise(*arrays), flags)
    )


def _repair(
    fast: Callable[..., Any], robust: Callable[..., Any], options: Any, *arrays: Array
) -> Array:
    result = fast(*arrays, **dict(options))
    sound = jnp.isfinite(jnp.sum(result))
    return branch(sound, lambda: result, lambda: robust(*arrays, **dict(options)))


# The cache of `jit` saves tracing both sides again at every call.
_traced_repair = jax.jit(_repair, static_argnums=(0, 1, 2), inline=True)


def with_repair(
    fast: Callable[..., Any],
    robust: Callable[..., Any],
    arrays: Sequence[Array],
    options: dict[str, Any],
    heavy: bool,
) -> Any:
    if not heavy:
        return robust(*arrays, **options)
    traced = any(isinstance(x, Tracer) for x in arrays)
    return (_traced_repair if traced else _repair)(fast, robust, tuple(options.items()), *arrays)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _compiled(f: Callable[..., Any], options: Any, *arrays: Array) -> Any:
    return f(*arrays, **dict(options))


def as_one_operation(
    f: Callable[..., Any],
    like: Callable[..., Any],
    arrays: Sequence[Array],
    options: dict[str, Any],
) -> Any:
    # Outside `jit`, a loop would be compiled anew at every call.
    return _compiled(f, tuple(options.items()), *arrays)


def in_blocks(f: Callable[..., Array], arrays: Sequence[Array], size: int) -> Array:
    count = arrays[0].shape[-2]
    if count <= size:
        return f(*arrays)
    blocks = -(-count // size)

    def split(x: Array) -> Array:
        # Repeating the last row, unlike padding with zeros, sends no block down a slow path.
        x = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, blocks * size - count), (0, 0)], "edge")
        return jnp.moveaxis(x.reshape(*x.shape[:-2], blocks, size, x.shape[-1]), -3, 0)

    result = jnp.moveaxis(jax.lax.map(lambda xs: f(*xs), [split(x) for x in arrays]), 0, -3)
    return result.reshape(*result.shape[:-3], blocks * size, result.shape[-1])[..., :count, :]


def fold_true(f: Callable[[Any, Array], Any], state: Any, mask: Array, size: int) -> Any:
    # The entries are dealt out to lanes, as bits, and each step takes the last bit of every lane.
    # This compiles and runs faster than a running count and a search.
    total, m = mask.size, mask.shape[-1]
    lanes = max(min(size, 256), total // max(1024, (1 << 20) // size) + 1)
    while math.gcd(lanes, m * (m + 1)) > 1:  # Or a column or the diagonal would crowd some lanes.
        lanes += 1
    depth = -(-total // (32 * lanes))
    index = jnp.int32 if depth * 32 * lanes < 2**31 else int
    bits = np.uint32(1) << np.arange(32, dtype=np.uint32)[:, None]

    table = jnp.pad(mask.ravel(), (0, depth * 32 * lanes - total)).reshape(depth, 32, lanes)
    words = jnp.sum(jnp.where(table, bits, np.uint32(0)), 1, jnp.uint32)

    def step(carried: tuple[Array, Any]) -> tuple[Array, Any]:
        words, state = carried
        zeros, tops = jax.lax.clz(words), 32 * jnp.arange(depth, dtype=index)[:, None] + 31
        places = jnp.where(words == 0, -1, tops - zeros.astype(index))
        last = jnp.max(places, 0)
        positions = jnp.where(last < 0, total, last * lanes + jnp.arange(lanes, dtype=index))
        return jnp.where(places == last, words & ~(bits[31] >> zeros), words), f(state, positions)

    def going(carried: tuple[Array, Any]) -> Array:
        return jnp.max(carried[0].astype(jnp.float32)) > 0  # XLA has floating reductions ready.

    return jax.lax.while_loop(going, step, (words, _vary_like(state, mask)))[1]


def while_loop(going: Callable[[Any], Array], step: Callable[[Any], Any], state: Any) -> Any:
    # Outside `jit`, `lax.while_loop` would be compiled anew at every call.
    while not isinstance(flag := going(state), Tracer):
        if not flag:
            return state
        state = step(state)
    return jax.lax.while_loop(going, step, _vary_like(state, flag))


def repeat(step: Callable[[Any, Any], Any], state: Any, count: int) -> Any:
    axes = frozenset().union(*[varying_axes(jax.typeof(x)) for x in jax.tree.leaves(state)])
    return jax.lax.fori_loop(0, count, step, jax.tree.map(lambda x: vary(x, axes), state))


def iterates(step: Callable[[Any, Array], Array], x: Array, count: int) -> Array:
    def advanced(carried: tuple[Any, Array], _: None) -> tuple[tuple[Any, Array], Array]:
        k, x = carried
        return (k + 1, step(k, x)), x

    return jax.lax.scan(advanced, (0, x), length=count)[1]
