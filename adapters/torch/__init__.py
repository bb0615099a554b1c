"""Rules as `torch.autograd.Function`s."""

from collections.abc import Sequence

import torch

from adapters.torch.configs import TorchConfig
from adapters.torch.overriding import override
from adapters.torch.reverse import Reverse
from adapters.torch.transforms import Stateless, Transformable
from rules.backends.torch import private
from rules.core.calls import Call
from rules.core.wrapping import wrap

__all__ = ["config", "override", "wrap"]

config = TorchConfig()
_apply = private.bare_apply(None, Reverse)


def is_active(tensors: Sequence[torch.Tensor]) -> bool:
    # Autograd turns grad mode off in `forward` and in a first-order `backward`, so there the
    # primitives that a rule calls go straight to their kernels.
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return private.is_transformed()


def apply(call: Call, tensors: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    if private.is_transformed():
        return Transformable.apply(Stateless(call, tensors), *tensors)
    # The public `apply` only adds the unwrapping of tensors that outlived a transform.
    return (Reverse.apply if any(map(private.is_wrapped, tensors)) else _apply)(call, *tensors)
