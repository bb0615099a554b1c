"""Calling NumPy code from JAX."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rules.backends.arrays import Array
from rules.backends.jax.control import vary, varying_axes
from rules.backends.jax.private import Tracer

Arrays = Sequence[Array]


def _words(dtype: Any) -> int:
    """Into how many 32-bit words `_callback` splits an entry, or 0 if it need not be split."""
    return dtype.itemsize // 4 if dtype.itemsize > (8 if dtype.kind == "c" else 4) else 0


def _split(x: Array) -> Array:
    if not _words(x.dtype):
        return x
    parts = jnp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
    return jax.lax.bitcast_convert_type(parts, np.uint32).reshape(*x.shape, _words(x.dtype))


def _joined(words: Array, dtype: Any) -> Array:
    if not _words(dtype):
        return words
    if dtype.kind != "c":
        return jax.lax.bitcast_convert_type(words, dtype)
    return jax.lax.complex(*[_joined(w, np.dtype(float)) for w in jnp.split(words, 2, -1)])


def _callback(run: Callable[..., Arrays], specs: Sequence[Any], arrays: Arrays) -> Arrays:
    """`pure_callback`, without losing 64-bit precision.

    JAX rounds a callback's arrays to 32 bits on a thread that is outside `jax.enable_x64`. So wider
    entries are passed as 32-bit words, along a new last axis.
    """
    dtypes = [x.dtype for x in arrays]

    def on_words(*xs: Array) -> Arrays:
        given = [
            np.ascontiguousarray(x).view(d)[..., 0] if _words(d) else x for x, d in zip(xs, dtypes)
        ]
        return [
            np.ascontiguousarray(y[..., None]).view(np.uint32) if _words(y.dtype) else y
            for y in run(*given)
        ]

    likes = [
        jax.ShapeDtypeStruct((*y.shape, _words(y.dtype)), np.uint32) if _words(y.dtype) else y
        for y in specs
    ]

    @jax.custom_jvp
    def call(*xs: Array) -> Arrays:
        ys = jax.pure_callback(on_words, likes, *map(_split, xs), vmap_method="expand_dims")
        return [_joined(y, spec.dtype) for y, spec in zip(ys, specs)]

    @call.defjvp
    def _(xs: Arrays, dots: Arrays) -> Any:
        # Without this, JAX would silently give the integer words a derivative of 0.
        raise ValueError("a function that runs on the host has no derivative but by its rules")

    return call(*arrays)


def call_on_host(f: Callable[..., Arrays], likes: Sequence[Any], arrays: Arrays) -> Arrays:
    specs = [jax.ShapeDtypeStruct(y.shape, jax.dtypes.canonicalize_dtype(y.dtype)) for y in likes]
    has_x64 = jax.config.jax_enable_x64

    def run(*xs: Array) -> list[Array]:
        copies = [np.array(x, np.float32 if x.dtype == jnp.bfloat16 else None) for x in xs]
        with jax.enable_x64(has_x64):
            return [np.array(y, spec.dtype) for y, spec in zip(f(*copies), specs)]

    if any(isinstance(x, Tracer) for x in arrays):
        axes = frozenset().union(*(varying_axes(jax.typeof(x)) for x in arrays))
        if has_x64 and not jax.enable_x64.get_global():
            ys = _callback(run, specs, [*map(jnp.asarray, arrays)])
        else:
            ys = jax.pure_callback(run, specs, *arrays, vmap_method="expand_dims")
        return [vary(y, axes) for y in ys]
    # Outside `jit`, a callback would be compiled anew at every call.
    homes = [x.device for x in arrays if x.committed and isinstance(x.device, jax.Device)]
    return jax.device_put(run(*arrays), homes[0] if homes else None)


def tie(x: Array, value: list[Any]) -> bool:
    if isinstance(x, Tracer):
        return False
    weakref.finalize(x, value.clear)
    return True
