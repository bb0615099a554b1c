"""`rules.backends.numpy.reductions` documents the contract."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from rules.backends.arrays import Array
from rules.backends.jax.control import map_rows, vary, varying_axes
from rules.backends.scans import Combine

_CACHED = 1 << 18
"""This many entries stay in the cache, with their temporaries."""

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


def in_blocks(f: Callable[..., Array], *arrays: Array) -> Array:
    x = arrays[0]
    # A loop over the rows would gather a batch that a mesh divides.
    on_mesh = any(not jax.typeof(a).sharding.mesh.empty for a in arrays)
    if x.size <= _CACHED or on_mesh or jax.default_backend() != "cpu":
        return f(*arrays)
    n = x.shape[-1]
    rows = x.size // n
    size = -(-rows // -(-x.size // _CACHED))
    return map_rows(f, [a.reshape(rows, n) for a in arrays], size).reshape(x.shape)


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
