"""Distances in the 1-norm and the infinity norm. `rules.backends.numpy` documents the contract."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from rules.backends.arrays import Array
from rules.backends.loops import in_blocks
from rules.backends.torch.linalg import matmul
from rules.backends.torch.private import cdist_backward

_BLOCK = 1 << 21
"""Entries in a block of differences: enough to be worth waking the threads."""

_RUN = 1 << 10
"""torch's kernel adds in sequence, so it is given this many terms at a time."""


def _by_rows(f: Callable[..., Array], x: Array, y: Array, *others: Array) -> Array:
    """`f(differences, *others)` on blocks of the rows of `x`, where the differences are x_i - y_j.

    The longer of their last two axes is made the contiguous one, for speed.
    """
    x, y = x.detach(), y.detach()
    y = y.mT.contiguous().mT if y.shape[-2] > y.shape[-1] else y.contiguous()
    buffers: dict[int, Array] = {}  # Fresh memory costs more than the arithmetic in it.

    def block(x: Array, *others: Array) -> Array:
        rows = x.shape[-2]
        buffers[rows] = torch.sub(x[..., :, None, :], y[..., None, :, :], out=buffers.get(rows))
        return f(buffers[rows], *others)

    return in_blocks(block, (x.contiguous(), *others), max(1, _BLOCK // y.numel()))


def _sums(x: Array, y: Array) -> Array:
    return _by_rows(lambda delta: delta.abs_().sum(-1), x, y)


def _maxima(x: Array, y: Array) -> Array:
    # torch's own `cdist` passes over a NaN, and is no faster.
    return _by_rows(lambda delta: delta.abs_().amax(-1), x, y)


def _pull_sums(x: Array, y: Array, W: Array, D: Array) -> Array:
    runs = zip(y.split(_RUN, -2), W.split(_RUN, -1), D.split(_RUN, -1))
    parts = (cdist_backward(V.contiguous(), x, z, 1.0, E.contiguous()) for z, V, E in runs)
    return functools.reduce(torch.add, parts).reshape(x.shape)


def _pull_maxima(x: Array, y: Array, W: Array, D: Array) -> Array:
    """The cotangent of x for the infinity norm, in which tied coordinates share the weight.

    torch's own kernel would give each of them all of it.
    """

    below_one = 1 - torch.finfo(x.dtype).eps / 2

    def block(delta: Array, W: Array, D: Array, apart: Array) -> Array:
        # A correctly rounded quotient reaches ±1 only at a tie.
        signs = torch.hardshrink(delta.div_(D[..., None]), below_one, out=delta)
        flat = signs.as_strided([signs.numel()], [1])
        # Each pair of distinct points has at least one sign that is not 0. So there is a tie only
        # if there are more such signs than such pairs.
        if D.numel() >= 1 << 23 or torch.dot(flat, flat).item() > apart.sum().item():
            W = W / (signs * signs).sum(-1).clamp_(min=1)
        return matmul(W[..., None, :], signs)[..., 0, :]

    D = D.clone(memory_format=torch.contiguous_format)
    equal = D == 0
    apart = D.shape[-1] - equal.sum(-1, keepdim=True, dtype=torch.int32)
    return _by_rows(block, x, y, W.contiguous(), D.masked_fill_(equal, 1), apart)


def fused_distances(x: Array, p: float) -> tuple[Any, Any] | None:
    kernels = {1.0: (_sums, _pull_sums), torch.inf: (_maxima, _pull_maxima)}
    return kernels.get(p) if x.is_cpu and not x.is_complex() else None
