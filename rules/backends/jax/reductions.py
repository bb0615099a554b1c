"""Reductions and scans in JAX. `rules.backends.numpy.reductions` documents the contract."""

from typing import Any

import jax
import jax.numpy as jnp

from rules.backends.arrays import Array
from rules.backends.jax.control import vary, varying_axes
from rules.backends.loops import CACHED
from rules.backends.scans import Combine

frexp = jnp.frexp
softmax, log_softmax = jax.nn.softmax, jax.nn.log_softmax


def widest(x: Array) -> Any:
    return jnp.result_type(complex if jnp.iscomplexobj(x) else float)


def scan(combine: Combine, parts: list[Array]) -> list[Array]:
    # `associative_scan` would compile 2 log n copies of `combine`.
    def step(earlier: list[Array], later: list[Array]) -> tuple[list[Array], list[Array]]:
        return combine(earlier, later), earlier

    mesh_axes = frozenset().union(*[varying_axes(jax.typeof(p)) for p in parts])
    parts = [jnp.moveaxis(vary(p, mesh_axes), -1, 0) for p in parts]
    last, others = jax.lax.scan(step, [p[0] for p in parts], [p[1:] for p in parts])
    return [jnp.moveaxis(jnp.concat([a, b[None]]), 0, -1) for a, b in zip(others, last)]


def sums_from_end(x: Array) -> Array:
    return jax.lax.cumsum(x, x.ndim - 1, reverse=True)


def rows_per_block(*arrays: Array) -> int | None:
    x = arrays[0]
    # A loop over the rows would gather a batch that a mesh divides.
    on_mesh = any(not jax.typeof(a).sharding.mesh.empty for a in arrays)
    if x.size <= CACHED or on_mesh or jax.default_backend() != "cpu":
        return None
    rows, blocks = x.size // x.shape[-1], -(-x.size // CACHED)
    return -(-rows // blocks)


def add_along_rows(v: Array, positions: Array) -> Array:
    # Transposing gives a scatter with batch axes, which a sharded batch needs.
    return jax.linear_transpose(lambda x: take_along_rows(x, positions), v)(v)[0]


def take_along_rows(v: Array, positions: Array) -> Array:
    return jnp.take_along_axis(v, positions, -1, mode="promise_in_bounds")


def middle_pair(x: Array) -> tuple[Array, Array]:
    x, n = jnp.sort(x), x.shape[-1]
    return x[..., (n - 1) // 2, None], x[..., n // 2, None]


def softmax_product(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    return p * (v - jnp.sum(p * v, axes, keepdims=True))


def with_nan_of(m: Array, x: Array, axes: tuple[int, ...]) -> Array:
    """On the CPU, XLA's extremes of large arrays pass over NaN. Its sums do not."""
    if not jnp.issubdtype(m.dtype, jnp.floating):
        return m
    total = jnp.sum(jnp.abs(x), axes, keepdims=m.ndim == x.ndim)
    return jnp.where(jnp.isnan(total), jnp.nan, m)
