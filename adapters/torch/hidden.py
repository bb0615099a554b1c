"""Making arguments of the tensors that a function reads from a closure, a global or a module."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from adapters.torch.surroundings import Reads, Tensors
from rules.adapting import Flat, hidden_error, map_leaves
from rules.backends.torch import is_tracked, private


def _is_tensor(x: Any) -> bool:
    return isinstance(x, torch.Tensor)


class _Swapping(TorchFunctionMode):
    def __init__(self, old: Tensors, new: Tensors) -> None:
        self.swaps = {id(x): y for x, y in zip(old, new)}

    def __torch_function__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = map_leaves(lambda x: self.swaps.get(id(x), x), (args, kwargs), _is_tensor)
        return f(*args, **kwargs or {})


def closed(name: str, f: Flat, tensors: Tensors) -> tuple[Flat, Tensors, Tensors]:
    outputs = f(tensors)
    if not any(map(is_tracked, outputs)):
        return f, [], outputs
    with Reads(name, tensors, keeps_all=True) as reads:
        outputs = [1 * y for y in f(tensors)]
    hidden, n = reads.outside, len(tensors)

    def explicit(given: Tensors) -> Tensors:
        with _Swapping(hidden, given[n:]):
            return [1 * y for y in f(given[:n])]

    # TorchScript, and a Function of the old kind, take a tensor without asking any mode.
    if not private.transforms_active():
        given = [*tensors, *[x.detach() for x in hidden]]
        with Reads(name, given) as reads:
            results = explicit(given)
        if reads.missed(results) or any(map(private.has_tangent, results)):
            raise hidden_error(name, "code that torch does not let us follow")
    return explicit if hidden else f, hidden, [y.detach() for y in outputs]
