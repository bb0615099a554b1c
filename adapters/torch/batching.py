"""Mapping a rule over a batch of tangents or cotangents."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from rules.backends.torch import private

Tensors = Sequence[Any]


def vmap_with_nones(f: Callable[..., Tensors], dims: Tensors, *groups: Tensors) -> Tensors:
    """`torch.vmap(f, dims)(*groups)`, where any tensor that goes in or comes out may be None."""
    present: list[bool] = []

    def without_nones(*groups: Tensors) -> Tensors:
        results = f(*groups)
        present.extend(r is not None for r in results)
        return [r for r in results if r is not None]

    in_dims = tuple(
        tuple(None if t is None else dim for t, dim in zip(group, group_dims))
        for group, group_dims in zip(groups, dims)
    )
    results = iter(torch.vmap(without_nones, in_dims)(*map(tuple, groups)))
    return [next(results) if here else None for here in present]


def is_legacy(t: torch.Tensor | None) -> bool:
    return t is not None and private.is_legacy_batched(t)


def _unbatched(t: torch.Tensor | None, level: int) -> torch.Tensor | None:
    """`t` with the batch of that level as its first axis; None if it has no such batch."""
    if not is_legacy(t):
        return None
    # Where the level is absent, torch makes up an axis of the size that it is given.
    first, second = (private.remove_batch_dim(t, level, size, 0) for size in (1, 2))
    return first if first.shape == second.shape else None


def _innermost_level(t: torch.Tensor | None) -> int:
    level = 0
    while is_legacy(t):
        level += 1
        batch = _unbatched(t, level)
        t = t if batch is None else batch
    return level


def through_legacy_vmap(f: Callable[[Tensors], Tensors], vectors: Tensors) -> Tensors:
    """`f(vectors)`, with any batch that the legacy vmap made handed over to `torch.vmap`.

    `is_grads_batched`, vectorized Jacobians and gradcheck use the legacy one. It refuses most
    views (`broadcast_to`, `flatten`, `diagonal`, a full slice), which any rule may use.
    """
    if not any(map(is_legacy, vectors)):
        return f(vectors)
    level = max(map(_innermost_level, vectors))
    batches = [_unbatched(v, level) for v in vectors]
    dims = [None if batch is None else 0 for batch in batches]
    operands = [v if batch is None else batch for v, batch in zip(vectors, batches)]
    if any(map(is_legacy, operands)):
        # Nested batches are rare, and `torch.vmap` cannot wrap the ones that remain.
        size = next(len(batch) for batch in batches if batch is not None)
        rows = [
            through_legacy_vmap(f, [v if d is None else v[i] for v, d in zip(operands, dims)])
            for i in range(size)
        ]
        results: Tensors = [None if r[0] is None else torch.stack(r) for r in zip(*rows)]
    else:
        results = vmap_with_nones(f, [dims], operands)
    return [None if r is None else private.add_batch_dim(r, 0, level) for r in results]
