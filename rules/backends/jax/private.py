"""Every name that the project takes from the parts of JAX that change between releases."""

import jax

__all__ = [
    *("Primitive", "SymbolicZero", "Tracer", "ad", "batching", "eval_jaxpr", "jaxpr_as_fun"),
    *("mlir", "unmapped_aval", "zero_from_primal"),
]

Tracer, eval_jaxpr = jax.core.Tracer, jax.core.eval_jaxpr
