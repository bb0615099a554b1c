"""Calling NumPy code from JAX."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from rules.backends.arrays import Array
from rules.backends.jax.control import vary, varying_axes
from rules.backends.jax.private import Tracer


def call_on_host(
    f: Callable[..., Sequence[Array]], likes: Sequence[Any], arrays: Sequence[Array]
) -> Sequence[Array]:
    specs = [jax.ShapeDtypeStruct(y.shape, jax.dtypes.canonicalize_dtype(y.dtype)) for y in likes]

    def run(*xs: Array) -> list[Array]:
        copies = [np.array(x, np.float32 if x.dtype == jax.numpy.bfloat16 else None) for x in xs]
        return [np.array(y, spec.dtype) for y, spec in zip(f(*copies), specs)]

    if any(isinstance(x, Tracer) for x in arrays):
        axes = frozenset().union(*(varying_axes(jax.typeof(x)) for x in arrays))
        return [
            vary(y, axes) for y in jax.pure_callback(run, specs, *arrays, vmap_method="expand_dims")
        ]
    # Outside `jit`, a callback would be compiled anew at every call.
    homes = [x.device for x in arrays if x.committed and isinstance(x.device, jax.Device)]
    return jax.device_put(run(*arrays), homes[0] if homes else None)


def tie(x: Array, value: list[Any]) -> bool:
    if isinstance(x, Tracer):
        return False
    weakref.finalize(x, value.clear)
    return True
