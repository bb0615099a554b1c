"""The adapter for torch. A call that is differentiated becomes a `torch.autograd.Function`."""

from collections.abc import Sequence

import torch

from adapters.torch.configs import TorchConfig
from adapters.torch.exporting import capture, is_capturing
from adapters.torch.host import ReverseOnHost, can_keep
from adapters.torch.named_calls import export as export
from adapters.torch.overriding.mode import Override, override
from adapters.torch.purity import awaits_backward, moves
from adapters.torch.reverse import Reverse
from adapters.torch.transforms import Keeping, Stateless, Transformable
from rules import linalg
from rules.adapting import Call, hidden_error, wrap
from rules.backends.torch import private
from rules.linalg.structures.structure import register_structures

__all__ = ["config", "override", "wrap"]

for _stored in Override, TorchConfig, override:
    _stored.__module__ = __name__  # Pickles name the public package.

# A saved graph names the classes of its inputs and outputs, and torch must know them to load it.
register_structures()
for _stored in vars(linalg).values():
    if isinstance(_stored, type):
        private.allow_in_saved_graphs(_stored)

config = TorchConfig()
"""The `RuleConfig` that differentiates with torch, for `rrule_via_ad` and `frule_via_ad`."""

_apply = private.bare_apply(None, Reverse)
_apply_on_host = private.bare_apply(None, ReverseOnHost)


def is_active(tensors: Sequence[torch.Tensor]) -> bool:
    # Autograd turns grad mode off in `forward` and in a first-order `backward`, so there the
    # primitives that a rule calls go straight to their kernels.
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    # What is exported now may be differentiated later.
    return private.is_intercepted() and (private.is_transformed() or is_capturing())


def apply(call: Call, tensors: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    is_intercepted = private.is_intercepted()
    if is_intercepted and private.is_transformed():
        keeps = call.keeps_work and any(map(awaits_backward, tensors))
        stateless = (Keeping if keeps else Stateless)(call, tensors)
        outputs = Transformable.apply(stateless, *tensors)
        if any(map(moves, stateless.outside)):
            raise hidden_error(call.table.name)
        return outputs[:-1] if keeps else outputs
    if is_intercepted and private.is_exporting():
        return capture(call, tensors) if is_capturing() else call.primal(tensors)
    # The public `apply` only adds the unwrapping of tensors that outlived a transform.
    if any(map(private.is_wrapped, tensors)):
        return Reverse.apply(call, *tensors)
    if call.keeps_work and can_keep(tensors):
        return _apply_on_host(call, *tensors)
    return _apply(call, *tensors)
