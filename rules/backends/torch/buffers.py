"""Writing into a temporary, where nothing records, batches or differentiates the operation.

`torch.func.linearize` folds a traced temporary into a constant, and would write to it at each call.
"""

from collections.abc import Sequence
from typing import Any

import array_api_compat.torch as xp
import torch

from rules.backends.arrays import Array, Numeric
from rules.backends.torch import private

_WORTHWHILE = 1 << 14
_METHODS = {"multiply": "mul_", "divide": "div_", "subtract": "sub_", "negative": "neg_"}


def _is_inert(x: Array) -> bool:
    return type(x) is torch.Tensor and not x.requires_grad and not private.is_legacy_batched(x)


def _fits(x: Numeric, target: Array) -> bool:
    if not isinstance(x, torch.Tensor):
        return type(x) in (int, float)
    if x.dtype is not target.dtype or x.ndim > target.ndim:
        return False
    inert = _is_inert(x) if torch.is_grad_enabled() else not private.is_legacy_batched(x)
    return inert and all(m in (1, n) for m, n in zip(reversed(x.shape), reversed(target.shape)))


def is_spare(r: Array, other: Array, kept: Sequence[Any]) -> bool:
    """Whether `r` can be overwritten by an operation on itself and `other`, and that pays.

    It must share no memory with `other` or with any of `kept`.
    """
    if r.numel() < _WORTHWHILE or not (_is_inert(r) and _fits(other, r) and r.is_contiguous()):
        return False
    return not any(
        isinstance(x, torch.Tensor) and private.is_alias_of(r, x) for x in (other, *kept)
    )


def reusing(temporary: Array, operation: str, others: Sequence[Numeric]) -> Array:
    if (
        temporary.numel() >= _WORTHWHILE
        and _is_inert(temporary)
        and not (private.is_transformed() or private.is_recording())
        and all(_fits(x, temporary) for x in others)
    ):
        return getattr(temporary, _METHODS.get(operation) or f"{operation}_")(*others)
    # The array API's `sign` assigns through a mask, which `vmap` cannot batch.
    return getattr(torch if operation == "sign" else xp, operation)(temporary, *others)
