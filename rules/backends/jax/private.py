"""Every name that the project takes from the parts of JAX that change between releases."""
# ruff: noqa: F401

from typing import Any

import jax
from jax._src.debugging import DebugEffect
from jax._src.ffi import FfiEffect
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive, jaxpr_as_fun, unmapped_aval
from jax.extend.core.primitives import convert_element_type_p
from jax.interpreters import ad, batching, mlir

ShapedArray, Tracer, eval_jaxpr = jax.core.ShapedArray, jax.core.Tracer, jax.core.eval_jaxpr


def primal_of(x: jax.Array) -> jax.Array:
    """`x` without its tangent, if it is being differentiated."""
    return getattr(x, "primal", x)


def unwrapped(x: jax.Array) -> jax.Array:
    """`x` with the axes that `vmap` hides, as far as no `jit` or loop stands in between."""
    while isinstance(x, Tracer) and (hasattr(x, "batch_dim") or hasattr(x, "primal")):
        x = x.val if hasattr(x, "batch_dim") else x.primal
    return x


def sees_one_device(ctx: Any) -> bool:
    """Whether what is being lowered runs on one device, or on each one's own shard."""
    context = ctx.module_context.axis_context
    if hasattr(context, "manual_axes"):
        return bool(context.manual_axes == set(context.mesh.axis_names))
    return bool(context.num_devices == 1)


def is_for_export(ctx: Any) -> bool:
    """Whether `jax.export` is what called a lowering rule."""
    return bool(ctx.module_context.lowering_parameters.for_export)


class _CheckEffect(FfiEffect, DebugEffect):
    """An effect that is allowed wherever a debug callback is, and that can be serialized.

    `jax.export` stores an effect by the name of its class. Under the name of JAX's own, it loads
    in a process that has not imported this package.
    """

    __module__, __qualname__ = FfiEffect.__module__, FfiEffect.__qualname__


CHECK_EFFECT = _CheckEffect()
