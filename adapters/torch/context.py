"""What both `autograd.Function`s must do about autocast and views."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch

from rules.backends.torch import private

AutocastState = tuple[str, torch.dtype] | None
_NO_AUTOCAST = contextlib.nullcontext()


def autocast_state(tensors: Sequence[torch.Tensor]) -> AutocastState:
    if private.any_autocast_enabled():
        for device in {tensor.device.type for tensor in tensors}:
            if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
                return device, torch.get_autocast_dtype(device)
    return None


def autocast(state: AutocastState) -> Any:
    """`backward` runs outside the caller's autocast, where the saved dtypes no longer mix."""
    return torch.autocast(*state) if state else _NO_AUTOCAST


def own(output: torch.Tensor, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
    """Detach a view of a temporary, which could otherwise never be changed in place."""
    base = private.view_base(output)
    if base is None or any(base is t or base is private.view_base(t) for t in inputs):
        return output
    return output.detach()
