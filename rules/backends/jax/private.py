"""Every name that the project takes from the parts of JAX that change between releases."""
# ruff: noqa: F401

import jax
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.extend.core import Primitive, jaxpr_as_fun, unmapped_aval
from jax.extend.core.primitives import convert_element_type_p
from jax.interpreters import ad, batching, mlir

Tracer, eval_jaxpr = jax.core.Tracer, jax.core.eval_jaxpr
