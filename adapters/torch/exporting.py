"""Keeping our rules in the graphs of `torch.export` and `torch.jit.trace`.

These graphs keep no `autograd.Function`. So a graph holds the kernel's own operations, and then the
operator `by_rule`, which puts the rule in the place of their history. That operator is
`CompositeImplicitAutograd`, so lowering the graph for inference removes it. A kernel that needs
Python when it runs is exported by `named_calls` instead.
"""

import threading
import uuid
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from adapters.torch.batching import Tensors
from adapters.torch.purity import refuse_hidden
from adapters.torch.transforms import Stateless, Transformable
from rules.adapting import Call, atoms, recorded
from rules.backends.torch import private

_CALLS: dict[str, Call] = {}
_ALIKE: defaultdict[Any, list[tuple[list[Any], str]]] = defaultdict(list)
"""For each table and `repr` of the arguments, the constants and the key of each such call."""
_inside = threading.local()


def is_capturing() -> bool:
    """Whether a graph is being made that must be given the rule of the next primitive."""
    return private.is_exporting() and not getattr(_inside, "kernel", False)


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    return a is b or (type(a) is type(b) and isinstance(a, (Hashable, slice)) and a == b)


def _key(call: Call, count: int) -> str:
    """The string by which a graph refers to `call`.

    Equal calls get the same key, since `torch.jit.trace` traces twice and compares the graphs.
    Otherwise it is unique.
    """
    arguments = call.arguments([f"x{i}" for i in range(count)])
    constants, alike = [*atoms(arguments)], _ALIKE[call.table, repr(arguments)]
    for others, key in alike:
        if len(others) == len(constants) and all(map(_is_same, others, constants)):
            return key
    name = f"{getattr(call.kernel, '__module__', None)}.{call.table.name}"
    alike.append((constants, key := f"{name} {uuid.uuid4().hex}"))
    return key


def capture(call: Call, inputs: Tensors) -> Tensors:
    """Record a call in the graph being made: the kernel's operations, and then `by_rule`."""
    key, _inside.kernel = _key(call, len(inputs)), True
    try:
        if call.is_foreign and torch.compiler.is_exporting():
            detached = [x.detach() for x in inputs]
            refuse_hidden(call, call.primal(detached), detached)
        outputs = call.primal(inputs)
    finally:
        _inside.kernel = False
    if not outputs:
        return outputs
    _CALLS[key] = call
    return torch.ops.chainrules.by_rule(key, list(outputs), list(inputs))


class _Computed(Stateless):
    """A call whose outputs the graph has already computed.

    They are passed after its inputs, and get no cotangent.
    """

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
