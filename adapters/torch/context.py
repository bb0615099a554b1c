"""Handling autocast and shared memory, for both `Reverse` and `Transformable`."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch.func import debug_unwrap

from rules.backends.torch import private

AutocastState = tuple[str, torch.dtype] | None
_NO_AUTOCAST = contextlib.nullcontext()


def autocast_state(tensors: Sequence[torch.Tensor | None]) -> AutocastState:
    if private.any_autocast_enabled():
        for device in {tensor.device.type for tensor in tensors if tensor is not None}:
            if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
                return device, torch.get_autocast_dtype(device)
    return None


def autocast(state: AutocastState, cotangents: Sequence[torch.Tensor | None]) -> Any:
    """A context that restores the forward pass's autocast `state` for the backward pass.

    Under any other state, the saved dtypes would fail to mix, or would lose precision.
    """
    if state:
        return torch.autocast(*state)
    current = autocast_state(cotangents)
    return torch.autocast(current[0], enabled=False) if current else _NO_AUTOCAST


def _may_share_memory(x: torch.Tensor, others: Sequence[torch.Tensor | None]) -> bool:
    try:
        return any(t is not None and private.is_alias_of(x, debug_unwrap(t)) for t in others)
    except RuntimeError:  # Legacy batched tensors hide their storage.
        return True


def _is_view_of(y: torch.Tensor, inputs: Sequence[torch.Tensor]) -> bool:
    base = private.view_base(y)
    root = y if base is None else base
    return any(root is x or root is private.view_base(x) for x in inputs)


def unshared(results: Sequence[Any], inputs: Sequence[torch.Tensor | None]) -> list[Any]:
    """Copy each result that shares memory with an input or with an earlier result.

    Otherwise changing one in place would change the other behind autograd's back.
    """
    taken = list(inputs)
    for y in results:
        taken.append(
            y.clone() if y is not None and _may_share_memory(debug_unwrap(y), taken) else y
        )
    return taken[len(inputs) :]


def own(
    outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor], *, keep_views: bool
) -> tuple[torch.Tensor, ...]:
    """The outputs, copied where needed so that a change in place is differentiated or refused.

    Reverse mode can keep a view of an input, and refuses to change it. Forward mode would also
    need the tangent to be the same view of the input's, which no frule promises.
    """
    if keep_views and len(outputs) == 1 and private.view_base(outputs[0]) is None:
        for x in inputs:
            if private.is_legacy_batched(x) or private.is_alias_of(outputs[0], x):
                break
        else:
            return (outputs[0],)
    owned: list[torch.Tensor] = []
    for y in outputs:
        if keep_views and _is_view_of(y, inputs):
            owned.append(y)
        elif _may_share_memory(debug_unwrap(y), (*inputs, *owned)) or 0 in y.stride():
            # `vmap` expands a result that is the same throughout the batch.
            owned.append(y.clone())
        else:
            # autograd would refuse to change a view of a temporary in place, so it is detached.
            owned.append(y if private.view_base(y) is None else y.detach())
    return tuple(owned)
