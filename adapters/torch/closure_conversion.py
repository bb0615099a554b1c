"""Finding the tensors that a function reads from a closure, a global or a module.

Tensors with derivatives become arguments. Others are copied where a pullback would keep them.
"""

from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from adapters.torch.purity import Reads, Tensors
from rules.adapting import Flat, atoms, hidden_error, map_leaves
from rules.backends.torch import is_tracked, private

_WRITES = {
    "__setitem__",
    *(f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "div", "pow")),
}


def _is_tensor(x: Any) -> bool:
    return isinstance(x, torch.Tensor)


class _Swapping(TorchFunctionMode):
    def __init__(self, old: Tensors, new: Tensors) -> None:
        self.swaps = {id(x): y for x, y in zip(old, new)}

    def __torch_function__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = map_leaves(lambda x: self.swaps.get(id(x), x), (args, kwargs), _is_tensor)
        return f(*args, **kwargs or {})


def _is_array(x: Any) -> bool:
    return isinstance(x, torch.Tensor | np.ndarray)


def _copy_of_constant(x: Any) -> Any:
    return x.copy() if isinstance(x, np.ndarray) else x if x.requires_grad else x.clone()


class Snapshots(TorchFunctionMode):
    """A mode that guards a pullback against later changes in place, which `torch.func.vjp` misses.

    An operation gets copies of its constants. Those that reach an `autograd.Function` cannot be
    replaced, so their versions are noted.
    """

    def __init__(self) -> None:
        self.read: dict[int, tuple[torch.Tensor, Any]] = {}
        self.made: set[int] = set()

    def __torch_function__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = [*filter(_is_tensor, atoms((args, kwargs)))]
        name = getattr(f, "__name__", "")
        if not torch.is_grad_enabled():
            for x in tensors:
                if not (id(x) in self.made or private.is_wrapped(x)):
                    self.read.setdefault(id(x), (x, private.versions([x])))
        elif any(x.requires_grad for x in tensors) and "out" not in kwargs:
            kept = name in _WRITES or (name.endswith("_") and not name.endswith("__"))
            rest, kwargs = map_leaves(_copy_of_constant, (args[kept:], kwargs), _is_array)
            args = (*args[:kept], *rest)
        result = f(*args, **kwargs)
        self.made.update(id(y) for y in atoms(result) if _is_tensor(y) and id(y) not in self.read)
        return result

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        # A tensor that the function itself changes is its workspace, and is not watched.
        self.read = {i: (x, v) for i, (x, v) in self.read.items() if private.versions([x]) == v}

    def require_unchanged(self) -> None:
        if any(private.versions([x]) != version for x, version in self.read.values()):
            raise RuntimeError(
                "a tensor that a differentiated function read from a closure or a module has been "
                "changed in place before the backward pass"
            )


def closed(name: str, f: Flat, tensors: Tensors) -> tuple[Flat, Tensors, Tensors]:
    """torch's `RuleConfig.closed`, which makes arguments of the tracked tensors that `f` reads."""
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
