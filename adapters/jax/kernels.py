"""Running a call's kernel, and checking that it reads no outside tracer and does not change.

It could change because JAX may run a rule long after the call: `grad` of a `jit` does, and an frule
waits for lowering.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rules.adapting import Array, Call, changed_error, hidden_error, recorded, require_same
from rules.backends.jax.private import Tracer
from rules.backends.jax.strictness import lenient

Arrays = Sequence[Array]


def is_traced(arrays: Arrays) -> bool:
    return any(isinstance(x, Tracer) for x in arrays)


def coerce(values: Sequence[Any]) -> list[Array]:
    """`values` as JAX arrays, since JAX also hands a rule literals and NumPy arrays."""
    return [v if isinstance(v, jax.Array) else jnp.asarray(v) for v in values]


def without_consts(closed: Any) -> Any:
    """The jaxpr of `closed`, with placeholders for its consts.

    From JAX 0.11 a jaxpr holds its consts, and would leak them as tracers.
    """
    return closed.replace(consts=[np.zeros(())] * len(closed.consts)).jaxpr


def _fingerprint(body: Any) -> list[Any]:
    """A value that is equal for two jaxprs of the same arithmetic on the same constants.

    Addresses are removed from the text, since the functions in a jaxpr are made anew each time.
    """
    keyless = [c for c in body.consts if not jnp.issubdtype(c.dtype, jax.dtypes.prng_key)]
    return [re.sub("0x[0-9a-f]+", "", str(body)), *[hash(np.asarray(c).tobytes()) for c in keyless]]


class Kernel:
    """A call's kernel as a function of its arrays. A user's is compared with its first trace."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self._first: dict[Any, Any] = {}

    @lenient
    def __call__(self, *arrays: Array) -> Arrays:
        return self.call.primal(coerce(arrays))

    def traced(self, arrays: Arrays) -> Any:
        """The kernel's jaxpr. It raises if the kernel reads an outside tracer, or has changed."""
        body = jax.make_jaxpr(lambda *xs: self(*xs))(*arrays)
        if is_traced(body.consts):
            raise hidden_error(self.call.table.name)
        if self.call.is_foreign:
            first = self._first.setdefault(tuple(body.in_avals), body)
            if first is not body and _fingerprint(first) != _fingerprint(body):
                raise changed_error(self.call.table.name)
        return body

    def retrace(self) -> None:
        """Raise unless the kernel is still as it was first traced."""
        for avals in list(self._first):
            self.traced(avals)

    def watch(self, arrays: Arrays, outputs: Arrays) -> Callable[[Arrays], Any]:
        """A check for the outputs of a later run, which raises if a user's kernel has changed."""
        if not self.call.is_foreign:
            return lambda again: None
        if is_traced([*arrays, *outputs]):
            self.traced(arrays)
            return lambda again: self.retrace()
        name, before = self.call.table.name, recorded(outputs)
        return lambda again: None if is_traced(again) else require_same(name, again, before)
