"""Rules as a `custom_jvp` whose tangent transposes to a `custom_vjp`."""

from collections.abc import Sequence

import jax

from adapters.jax.configs import JaxConfig
from adapters.jax.derivatives import coerce, is_traced, jvp
from adapters.jax.shield import shield
from rules.backends.arrays import Array
from rules.backends.jax.control import vary, varying_axes
from rules.core.calls import Call
from rules.core.wrapping import wrap

__all__ = ["config", "wrap"]

config = JaxConfig()

# Any tracer counts: what `jit` traces now may be differentiated later.
is_active = is_traced


def apply(call: Call, arrays: Sequence[Array]) -> Sequence[Array]:
    def primal(*arrays: Array) -> Sequence[Array]:
        return call.primal(coerce(arrays))

    @jax.custom_jvp
    def differentiable(*arrays: Array) -> Sequence[Array]:
        if not is_traced(arrays):
            return primal(*arrays)
        body = jax.make_jaxpr(primal)(*arrays)
        if is_traced(body.consts):
            raise TypeError(
                f"{call.table.name}: the function reads a traced array from outside, to which no "
                "rule can give a derivative. Pass it as an argument."
            )
        return shield(body, primal, differentiable, arrays)

    differentiable.defjvp(lambda xs, dots: jvp(call, differentiable, xs, dots), symbolic_zeros=True)
    # Under `shard_map` a cotangent must vary over the same axes as its operand.
    axes = frozenset().union(*(varying_axes(jax.typeof(x)) for x in arrays))
    return differentiable(*[vary(x, axes) for x in arrays])
