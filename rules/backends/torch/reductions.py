"""Reductions and scans in torch. `rules.backends.numpy.reductions` documents the contract."""

import torch

from rules.backends.arrays import Array
from rules.backends.loops import CACHED
from rules.backends.scans import Combine, scan_by_halving
from rules.backends.torch.private import softmax_backward

frexp = torch.frexp


def widest(x: Array) -> torch.dtype:
    return x.dtype if x.is_mps else torch.promote_types(x.dtype, torch.float64)


def scan(combine: Combine, parts: list[Array]) -> list[Array]:
    return scan_by_halving(torch, combine, parts)


def sums_from_end(x: Array) -> Array:
    return x.flip(-1).cumsum_(-1).flip(-1)


def rows_per_block(*arrays: Array) -> int | None:
    x = arrays[0]
    return max(1, CACHED // x.shape[-1]) if x.is_cpu and x.numel() > CACHED else None


def add_along_rows(v: Array, positions: Array) -> Array:
    return torch.zeros_like(v).scatter_add(-1, positions, v)


def take_along_rows(v: Array, positions: Array) -> Array:
    return v.gather(-1, positions)


def middle_pair(x: Array) -> tuple[Array, Array]:
    n = x.shape[-1]
    low = x.kthvalue((n + 1) // 2, keepdim=True).values
    if n % 2:
        return low, low
    # Two passes cost less than a second selection.
    above = x > low
    following = torch.where(above, x, torch.inf).amin(-1, keepdim=True)
    return low, torch.where(above.sum(-1, keepdim=True) < n // 2, low, following)


def softmax(x: Array, axes: tuple[int, ...]) -> Array:
    if len(axes) == 1:
        return torch.softmax(x, axes[0])
    e = (x - x.amax(axes, keepdim=True)).exp()
    return e / e.sum(axes, keepdim=True)


def log_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    if len(axes) == 1:
        return torch.log_softmax(x, axes[0])
    s = x - x.amax(axes, keepdim=True)
    return s - s.exp().sum(axes, keepdim=True).log()


def softmax_product(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    if len(axes) == 1:
        return softmax_backward(v, p, axes[0], p.dtype)
    return p * (v - (p * v).sum(axes, keepdim=True))


def with_nan_of(m: Array, x: Array, axes: tuple[int, ...]) -> Array:
    return m
