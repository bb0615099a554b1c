"""A JAX primitive that evaluates as one function and differentiates as another.

The partial evaluation of `scan` inlines a `custom_jvp`, which would drop the rule at second
order. It cannot inline a primitive.
"""

from collections.abc import Callable
from typing import Any

import jax

from adapters.jax.linear import Arrays, jvp_of_nonzero, transposed
from rules.adapting import Array, Call
from rules.backends.jax.private import Primitive, ad, batching, jaxpr_as_fun, mlir

Function = Callable[..., Arrays]

_primitive = Primitive("chainrules_call")
_primitive.multiple_results = True


def opaque_call(
    body: Any, primal: Function, differentiable: Function, arrays: Arrays, call: Call | None = None
) -> Arrays:
    """Evaluates as `primal`, whose jaxpr is `body`, and differentiates as `differentiable`.

    It can be transposed if it stands for a `call` that has a linear rule.
    """
    return _primitive.bind(
        *arrays, call=call, body=body, primal=primal, differentiable=differentiable
    )


def _evaluate(*arrays: Array, primal: Function, **_: Any) -> Arrays:
    # The body is new at every call, so each `cond` in it would be compiled again.
    return primal(*arrays)


def _inline(*arrays: Array, body: Any, **_: Any) -> Arrays:
    return jaxpr_as_fun(body)(*arrays)


def _jvp(arrays: Arrays, tangents: Arrays, *, differentiable: Function, **_: Any) -> Any:
    return jvp_of_nonzero(lambda xs: differentiable(*xs), arrays, tangents)


def _transpose(bars: Arrays, *arrays: Array, call: Any, differentiable: Function, **_: Any) -> Any:
    if call is None:
        raise NotImplementedError("a mirror's derivative cannot be transposed. Use `jax.vjp`.")
    return transposed(call, differentiable, bars, arrays)


def _batch(
    arrays: Arrays, dims: Any, *, call: Any, body: Any, primal: Function, differentiable: Function
) -> Any:
    dims = tuple(dims)
    body = jax.make_jaxpr(jax.vmap(jaxpr_as_fun(body), dims))(*arrays)
    outputs = opaque_call(
        body, jax.vmap(primal, dims), jax.vmap(differentiable, dims), arrays, call
    )
    return outputs, [0] * len(outputs)


_primitive.def_impl(_evaluate)
_primitive.to_lojax = _inline
_primitive.def_effectful_abstract_eval(lambda *arrays, body, **_: (body.out_avals, body.effects))
mlir.register_lowering(_primitive, mlir.lower_fun(_inline, multiple_results=True))
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
