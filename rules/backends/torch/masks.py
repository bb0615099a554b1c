"""Fast ways to pick out a few entries or rows. torch reads a boolean array a byte at a time."""

from collections.abc import Callable
from typing import Any

import torch

from rules.backends.arrays import Array

_BITS = {torch.float32: torch.int32, torch.float64: torch.int64}
_SPARSE = 16
"""A boolean array counts as sparse if at most one 8-byte word in this many has anything set."""


def _is_transposed(x: Array) -> bool:
    return x.ndim > 1 and not x.is_contiguous() and x.mT.is_contiguous()


def _sparse_positions(mask: Array) -> Array | None:
    """The flat positions that are set, found eight at a time. None if there are many."""
    if not mask.is_cpu:
        return None
    flat = mask.reshape(-1)
    if flat.numel() % 8 or flat.storage_offset() or not flat.is_contiguous():
        flat = torch.cat([flat, flat.new_zeros(-flat.numel() % 8)])
    packed = flat.view(torch.int64)
    if packed.count_nonzero() * _SPARSE > packed.numel():
        return None
    (words,) = packed.nonzero(as_tuple=True)
    word, byte = flat.view(-1, 8)[words].nonzero(as_tuple=True)
    return words[word] * 8 + byte


def _positions(mask: Array) -> Array:
    if _is_transposed(mask):
        (n, m), found = mask.shape[-2:], _positions(mask.mT)
        return found // (n * m) * (n * m) + found % n * m + found // n % m
    found = _sparse_positions(mask)
    return mask.reshape(-1).nonzero()[:, 0] if found is None else found


def fold_true(f: Callable[[Any, Array], Any], state: Any, mask: Array, size: int) -> Any:
    positions = _positions(mask)
    for start in range(0, positions.shape[0], size):
        state = f(state, positions[start : start + size])
    return state


def zeroed(temporary: Array, flags: Array) -> Array:
    if _is_transposed(temporary):
        return zeroed(temporary.mT, flags.mT).mT
    alike = flags.shape == temporary.shape and temporary.is_contiguous() and flags.is_contiguous()
    if not (alike and temporary.is_cpu and temporary.dtype in _BITS):
        return temporary.masked_fill_(flags, 0)
    if (positions := _sparse_positions(flags)) is not None:
        temporary.view(-1).index_fill_(0, positions, 0)
    else:  # `masked_fill_` branches at each entry, and an irregular mask defeats prediction.
        temporary.view(_BITS[temporary.dtype]).bitwise_and_(flags.view(torch.int8) - 1)
    return temporary
