"""Asking torch whether a user's function read a differentiated tensor, or changed an input."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from rules.adapting import Call, atoms, hidden_error
from rules.backends.torch import private

Tensors = Sequence[torch.Tensor]


def _tensors(value: Any) -> list[torch.Tensor]:
    return [x for x in atoms(value) if isinstance(x, torch.Tensor)]


class Reads(TorchFunctionMode):
    """A mode that finds the tensors which a function reads besides its `inputs`.

    `made` has the inputs and the tensors that its operations produce. `outside` has the others that
    go into a floating result, if they may have a derivative.
    """

    def __init__(self, name: str, inputs: Tensors, keeps_all: bool = False) -> None:
        self.name, self.keeps_all = name, keeps_all
        self.made = {id(x): x for x in inputs}
        self.outside: list[torch.Tensor] = []
        self.last: list[torch.Tensor] = []

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)
        # Under `vmap`, torch fails an assertion on a tensor of a transform that it has left.
        if kind is RuntimeError and any(map(private.is_followed, self.last)):
            raise hidden_error(self.name) from error

    def __torch_function__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.last = [x for x in _tensors((args, kwargs)) if id(x) not in self.made]
        made = _tensors(result := f(*args, **kwargs or {}))
        detaches = f is torch.Tensor.detach or f == torch.Tensor.data.__get__
        if not detaches and any(y.is_floating_point() or y.is_complex() for y in made):
            self.outside += self.last
        # Only what may have a derivative is kept, so that a long loop takes no more memory.
        self.made.update(
            (id(y), y) for y in made if self.keeps_all or y.requires_grad or private.is_wrapped(y)
        )
        self.outside = list({id(x): x for x in self.outside if _may_move(x)}.values())
        return result

    def missed(self, outputs: Tensors) -> bool:
        """Whether the autograd history of `outputs` has a leaf that is not in `made`."""
        return any(id(leaf) not in self.made for leaf in _leaves(outputs))


def _may_move(x: torch.Tensor) -> bool:
    return x.requires_grad or private.is_wrapped(x) or private.has_tangent(x)


def moves(x: torch.Tensor) -> bool:
    """Whether autograd or any live transform follows `x`."""
    while private.is_wrapped(x):
        if private.is_followed(x) and (x.requires_grad or private.dual_level_entered()):
            return True
        x = private.unwrap_once(x)
    return (x.requires_grad and torch.is_grad_enabled()) or private.has_tangent(x)


def awaits_backward(x: torch.Tensor) -> bool:
    """Whether autograd or any transform follows `x` in reverse mode."""
    while private.is_wrapped(x) and not x.requires_grad:
        x = private.unwrap_once(x)
    return x.requires_grad and torch.is_grad_enabled()


def _leaves(outputs: Tensors) -> Iterator[torch.Tensor]:
    nodes = [torch.autograd.graph.get_gradient_edge(y).node for y in outputs if y.requires_grad]
    seen = set(nodes)
    for node in nodes:
        if hasattr(node, "variable"):
            yield node.variable
        nodes += (new := {n for n, _ in node.next_functions if n is not None} - seen)
        seen |= new


def unchanging(call: Call, run: Callable[[Tensors], Any], inputs: Tensors) -> Any:
    """`run(inputs)`, which must leave them as they are."""
    versions = private.versions(inputs)
    result = run(inputs)
    if private.versions(inputs) != versions:
        raise RuntimeError(
            f"{call.table.name}: the function changed an argument in place, which no rule can "
            "follow. Let it work on a copy."
        )
    return result


def refuse_hidden(call: Call, outputs: Tensors, detached: Tensors) -> None:
    """Raise if a user's kernel read a tensor that requires grad from outside its arguments.

    The outputs were made from `detached` inputs with grad mode on, so any history suggests that.
    But the kernel may have made the leaves itself, as one that runs an optimizer does, so it is run
    again to see where they come from.
    """
    if any(y.requires_grad for y in outputs):
        with torch.enable_grad(), Reads(call.table.name, detached) as reads:
            outputs = call.primal(detached)
        if reads.missed(outputs):
            raise hidden_error(call.table.name)
