"""Every private torch name that the project uses, so that a missing one fails here, at import."""

import torch
from torch.autograd import forward_ad

try:
    transforms_active = torch._C._are_functorch_transforms_active
    any_autocast_enabled = torch._C._is_any_autocast_enabled
    is_alias_of = torch._C._is_alias_of
    is_legacy_batched = torch._C._functorch.is_legacy_batchedtensor
    add_batch_dim = torch._add_batch_dim
    remove_batch_dim = torch._remove_batch_dim
    set_forward_grad_enabled = forward_ad._set_fwd_grad_enabled
    view_base = torch.Tensor._base.__get__
    _dispatch_mode_count = torch._C._len_torch_dispatch_stack
    _is_key_included = torch._C._dispatch_tls_is_dispatch_key_included
    _PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
    _forward_grad_enabled = forward_ad._is_fwd_grad_enabled
    _ = forward_ad._current_level
except AttributeError as error:
    raise ImportError(
        f"chainrules does not support torch {torch.__version__}, which lacks the private name "
        f"{error.name!r}"
    ) from error


def dispatch_mode_active() -> bool:
    """Modes that trace before dispatch, as `torch.export` does, have a stack of their own."""
    return bool(_dispatch_mode_count()) or _is_key_included(_PRE_DISPATCH)


def forward_ad_active() -> bool:
    return forward_ad._current_level >= 0 and _forward_grad_enabled()
