"""Rules in the graphs of `torch.export` and `torch.jit.trace`, which keep no `Function`.

The graph holds the kernel's own operations, and then an operator that puts the rule in the place
of their history. That operator is a composite, so lowering the graph for inference removes it.
"""

import hashlib
import sys
import threading
import uuid
from typing import Any

import numpy as np
import torch

from adapters.torch.batching import Tensors
from adapters.torch.surroundings import refuse_hidden
from adapters.torch.transforms import Stateless, Transformable
from rules.adapting import Call, recorded
from rules.backends.torch import private

_CALLS: dict[str, Call] = {}
_PROCESS = uuid.uuid4().hex
_inside = threading.local()


def is_capturing() -> bool:
    """Whether a graph is being made that must be given the rule of the next primitive."""
    return private.is_exporting() and not getattr(_inside, "kernel", False)


def _key(call: Call, count: int) -> str:
    """Equal for equal calls, since `torch.jit.trace` traces twice and compares."""
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        text = f"{_PROCESS} {id(call.table)} {call.arguments([f'x{i}' for i in range(count)])}"
    return f"{call.table.name} {hashlib.sha256(text.encode()).hexdigest()[:24]}"


def capture(call: Call, inputs: Tensors) -> Tensors:
    key, _inside.kernel = _key(call, len(inputs)), True
    try:
        if call.is_foreign and torch.compiler.is_exporting():
            detached = [x.detach() for x in inputs]
            refuse_hidden(call, call.primal(detached), detached)
        outputs = call.primal(inputs)
    finally:
        _inside.kernel = False
    # A graph that is made without grad mode is for inference. The second trace never has it.
    if not outputs or not (torch.is_grad_enabled() or key in _CALLS):
        return outputs
    _CALLS[key] = call
    return torch.ops.chainrules.by_rule(key, list(outputs), list(inputs))


class _Computed(Stateless):
    """A call whose outputs are known. They follow its inputs, and get no cotangent."""

    def __init__(self, key: str, inputs: Tensors) -> None:
        super().__init__(_CALLS.get(key), inputs)  # type: ignore[arg-type]
        self.name, self.count = key.partition(" ")[0], len(inputs)

    def primal(self, tensors: Tensors) -> Tensors:
        return tensors[self.count :]

    def record(self, outputs: Tensors) -> Tensors:
        # This also finds a kernel that read a weight, once training has changed it.
        return recorded(outputs) if self.call and self.call.is_foreign else []

    def vjp(self, tensors: Tensors, before: Tensors, cotangents: Tensors, wanted: Any) -> Tensors:
        n = self._inputs()
        return *super().vjp(tensors[:n], before, cotangents, wanted[:n]), *[None] * len(cotangents)

    def jvp(self, tensors: Tensors, before: Tensors, tangents: Tensors) -> Tensors:
        n = self._inputs()
        return super().jvp(tensors[:n], before, tangents[:n])

    def _inputs(self) -> int:
        if self.call is None:
            raise RuntimeError(
                f"{self.name}: a saved graph holds no rule. It can be differentiated only in the "
                "process that exported or traced it."
            )
        return self.count


def _by_rule(key: str, outputs: Tensors, inputs: Tensors) -> Tensors:
    if private.is_functionalizing():
        return [y.clone() for y in outputs]
    return list(
        Transformable.apply(_Computed(key, inputs), *inputs, *[y.detach() for y in outputs])
    )


_library = torch.library.Library("chainrules", "FRAGMENT")
_library.define("by_rule(str key, Tensor[] outputs, Tensor[] inputs) -> Tensor[]")
_library.impl("by_rule", _by_rule, "CompositeImplicitAutograd")
