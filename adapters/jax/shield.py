"""A JAX primitive that evaluates as one function and differentiates as another.

The partial evaluation of `scan` inlines a `custom_jvp`, which would drop the rule at second
order. It cannot inline a primitive.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from adapters.jax.linear import Arrays, jvp_of_nonzero
from rules.backends.arrays import Array

Function = Callable[..., Arrays]

_shield = Primitive("chainrules_call")
_shield.multiple_results = True


def shield(primal: Function, differentiable: Function, arrays: Arrays) -> Arrays:
    body = jax.make_jaxpr(primal)(*arrays)
    return _shield.bind(*arrays, body=body, differentiable=differentiable)


def _evaluate(*arrays: Array, body: Any, differentiable: Function) -> Arrays:
    return jaxpr_as_fun(body)(*arrays)


def _jvp(arrays: Arrays, tangents: Arrays, *, body: Any, differentiable: Function) -> Any:
    return jvp_of_nonzero(lambda xs: differentiable(*xs), arrays, tangents)


def _batch(arrays: Arrays, dims: Any, *, body: Any, differentiable: Function) -> Any:
    dims = tuple(dims)
    outputs = shield(jax.vmap(jaxpr_as_fun(body), dims), jax.vmap(differentiable, dims), arrays)
    return outputs, [0] * len(outputs)


_shield.def_impl(_evaluate)
_shield.to_lojax = _evaluate
_shield.def_effectful_abstract_eval(lambda *arrays, body, **_: (body.out_avals, body.effects))
mlir.register_lowering(_shield, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_shield] = _jvp
batching.primitive_batchers[_shield] = _batch
