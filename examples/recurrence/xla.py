"""Importing this makes JAX call the C kernels through XLA's FFI, with no callback to Python."""

import jax
import jax.numpy as jnp

import rules
from rules import JaxArray, NoTangent

from . import C_TYPES, adjoint_like, pushforward, recurrence, recurrence_like
from .build import load

HANDLERS = load("xla.c", "-I", jax.ffi.include_dir())
for name in "recurrence", "adjoint":
    handler = jax.ffi.pycapsule(getattr(HANDLERS, f"{name}_xla"))
    jax.ffi.register_ffi_target(f"example_{name}", handler, platform="cpu")


def is_served(a):
    """Whether there is a handler. A traced array has no device, so we go by JAX's default."""
    return a.dtype.name in C_TYPES and jax.default_backend() == "cpu"


def run(name, inputs, outputs_like):
    outputs = [jax.ShapeDtypeStruct(like.shape, inputs[0].dtype) for like in outputs_like]
    return jax.ffi.ffi_call(f"example_{name}", outputs, vmap_method="sequential")(*inputs)


@recurrence.register
def _(a: JaxArray, b: JaxArray, y0):
    if not is_served(a) or jnp.iscomplexobj(y0):
        return NotImplemented
    return run("recurrence", [a, b, jnp.asarray(y0, a.dtype)], [recurrence_like(a, b, y0)])[0]


@rules.rrule.register(recurrence)
def _(a: JaxArray, b: JaxArray, y0):
    if not is_served(a):
        return NotImplemented
    y = recurrence(a, b, y0)

    def pullback(y_bar):
        return NoTangent(), *run("adjoint", [a, y, y_bar], adjoint_like(a, y, y_bar))

    return y, pullback


@rules.frule.register(recurrence)
def _(dots, a: JaxArray, b: JaxArray, y0):
    return pushforward(dots, a, b, y0) if is_served(a) else NotImplemented
