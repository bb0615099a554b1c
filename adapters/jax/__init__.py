"""The adapter for JAX. A call becomes a `custom_jvp` whose tangent transposes to a `custom_vjp`."""

from collections.abc import Sequence

import jax

from adapters.jax.configs import JaxConfig
from adapters.jax.derivatives import jvp
from adapters.jax.exporting import register_serialization
from adapters.jax.kernels import Kernel, is_traced
from adapters.jax.opaque_call import opaque_call
from adapters.jax.programs import applied
from rules.adapting import Array, Call, hidden_error, wrap
from rules.backends.jax.control import vary, varying_axes

__all__ = ["config", "wrap"]

JaxConfig.__module__ = __name__  # Pickles name the public package.
register_serialization()

config = JaxConfig()
"""The `RuleConfig` that differentiates with JAX, for `rrule_via_ad` and `frule_via_ad`."""


# Any tracer counts: what `jit` traces now may be differentiated later.
is_active = is_traced


def apply(call: Call, arrays: Sequence[Array]) -> Sequence[Array]:
    return applied(_apply, call, arrays)


def _apply(call: Call, arrays: Sequence[Array]) -> Sequence[Array]:
    kernel = Kernel(call)

    @jax.custom_jvp
    def differentiable(*arrays: Array) -> Sequence[Array]:
        if is_traced(arrays):
            return opaque_call(kernel.traced(arrays), kernel, differentiable, arrays, call)
        outputs = kernel(*arrays)
        if is_traced(outputs):
            kernel.traced(arrays)
        return outputs

    differentiable.defjvp(
        lambda xs, dots: jvp(kernel, differentiable, xs, dots), symbolic_zeros=True
    )
    # Under `shard_map` a cotangent must vary over the same axes as its operand.
    axes = frozenset().union(*(varying_axes(jax.typeof(x)) for x in arrays))
    try:
        return differentiable(*[vary(x, axes) for x in arrays])
    except jax.errors.UnexpectedTracerError as error:
        raise hidden_error(call.table.name) from error
