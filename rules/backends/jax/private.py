"""Every name that the project takes from the parts of JAX that change between releases."""
# ruff: noqa: F401

import jax
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.extend.core import Primitive, jaxpr_as_fun, unmapped_aval
from jax.extend.core.primitives import convert_element_type_p
from jax.interpreters import ad, batching, mlir

Tracer, eval_jaxpr = jax.core.Tracer, jax.core.eval_jaxpr


def unwrapped(x: jax.Array) -> jax.Array:
    """`x` with the axes that `vmap` hides, as far as no `jit` or loop stands in between."""
    while isinstance(x, Tracer) and (names := [n for n in ("primal", "val") if hasattr(x, n)]):
        x = getattr(x, names[0])
    return x
