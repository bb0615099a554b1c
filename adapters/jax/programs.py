"""Outside `jit`, a built-in rule runs as one compiled program, as JAX's own functions do.

Differentiating a rule's operations one at a time would cost several times JAX's own gradient.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from adapters.jax.kernels import Arrays
from rules.adapting import Array, Call, RegistryVersion, Slot
from rules.backends.jax.private import Tracer, primal_of

Apply = Callable[[Call, Arrays], Arrays]

_NUMBERS = {*range(-8, 9), 0.5, -0.5, math.inf, -math.inf}
"""The numbers that a program may be compiled for: common axes, orders and exponents.

Any other number may change at every step of a loop, and each value would compile a new program.
"""


def _is_setting(x: Any) -> bool:
    if type(x) is tuple:
        return all(map(_is_setting, x))
    return x is None or type(x) in (bool, str) or (type(x) in (int, float) and x in _NUMBERS)


def _is_eager(x: Array) -> bool:
    """Whether `x` is floating, and under no transform but at most one differentiation.

    Under more transforms a program is slow to compile. Integers are left out because indices cannot
    be checked inside a program.
    """
    return not isinstance(primal_of(x), Tracer) and jnp.issubdtype(x.dtype, jnp.inexact)


def _signature(call: Call, arrays: Arrays) -> Any:
    """All that the program depends on, or None if it should not be compiled."""
    values = (*call.args, *call.kwargs.values())
    if call.is_foreign or call.watch or not all(map(_is_eager, arrays)):
        return None
    if not all(type(x) is Slot or _is_setting(x) for x in values) or call.table.has_users_rule:
        return None
    # As text, 1 is neither 1.0 nor True.
    settings = [x.index if type(x) is Slot else repr(x) for x in values]
    types = map(jax.typeof, arrays)
    return call.table, call.masked, RegistryVersion.number, *settings, *call.kwargs, *types


@functools.lru_cache(1024)
def _programs(signature: Any) -> list[tuple[Call, Any]]:
    """The cache entry of a signature: a list to which `applied` adds the first call and program."""
    return []


def applied(apply: Apply, call: Call, arrays: Arrays) -> Arrays:
    """`apply(call, arrays)`, by a compiled program that is shared among calls, where possible."""
    if (signature := _signature(call, arrays)) is None:
        return apply(call, arrays)
    if not (known := _programs(signature)):

        def program(*arrays: Array) -> Arrays:
            return apply(call, arrays)

        program.__name__ = call.table.name
        known.append((call, jax.jit(program)))
    first, compiled = known[0]
    outputs = compiled(*arrays)
    call.output = first.output
    return outputs
