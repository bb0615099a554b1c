"""torch's sparse tensors, in the COO, CSR and CSC layouts.

torch takes the cotangent of a sparse tensor off the graph in two places: where it passes `values()`
of a compressed tensor, and where it passes a constructor. A second derivative then silently lacks
its main term. So we read the values by a function of our own. When its backward pass is being
recorded, it puts hooks on those two kinds of node, which compute their results again on the graph.
"""

from collections.abc import Sequence
from typing import Any

import torch

from rules.backends.arrays import Array
from rules.backends.coordinates import Coordinates
from rules.backends.torch import private

is_recording = private.is_recording
_COMPRESSED = torch.sparse_csr, torch.sparse_csc


def _compressed_indices(x: Array) -> tuple[Array, Array]:
    if x.layout is torch.sparse_csr:
        return x.crow_indices(), x.col_indices()
    return x.ccol_indices(), x.row_indices()


def _indices(x: Array) -> Sequence[Array]:
    """For each sparse axis, the index of each stored value."""
    if x.is_sparse:
        return private.stored_indices(x).unbind()
    starts, minor = _compressed_indices(x)
    major = torch.repeat_interleave(starts.diff())
    return (major, minor) if x.layout is torch.sparse_csr else (minor, major)


def _flat(indices: Sequence[Array], shape: Sequence[int]) -> Array:
    flat = indices[0].long()
    for index, size in zip(indices[1:], shape[1:]):
        flat = flat * size + index
    return flat


class _Values(torch.autograd.Function):
    """The values of a tensor that has no duplicates."""

    @staticmethod
    def forward(x: Array) -> Array:
        return x.values().clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.pattern = inputs[0].detach()

    @staticmethod
    def backward(ctx: Any, values_bar: Array) -> Array:
        if torch.is_grad_enabled():
            _mend_before(ctx)
        return _Refilled.apply(values_bar, ctx.pattern)


class _Refilled(torch.autograd.Function):
    """The adjoint of `_Values`: a tensor like `pattern`, with these values."""

    @staticmethod
    def forward(values: Array, pattern: Array) -> Array:
        values, shape = values.resolve_conj().contiguous(), pattern.shape
        if pattern.is_sparse:
            return torch.sparse_coo_tensor(
                pattern.indices(), values, shape, is_coalesced=True, check_invariants=False
            )
        starts, minor = _compressed_indices(pattern)
        return torch.sparse_compressed_tensor(
            starts, minor, values, shape, layout=pattern.layout, check_invariants=False
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.pattern = inputs[1]

    @staticmethod
    def backward(ctx: Any, x_bar: Array) -> tuple[Array, None]:
        return entries_at(x_bar, _indices(ctx.pattern)), None

    @staticmethod
    def vmap(*args: Any) -> Any:
        raise NotImplementedError(
            "torch cannot map over the cotangents of a sparse tensor, as a Jacobian or a Hessian "
            "needs: pass its values and indices in a `rules.linalg.Sparse`"
        )


def entries_at(x: Array, indices: Sequence[Array]) -> Array:
    """x[indices], for any layout and pattern."""
    if x.layout is torch.strided:
        return x[tuple(indices)]
    if x.layout not in _COMPRESSED:
        x = (x if x.is_sparse else x.to_sparse_coo()).coalesce()
    (stored, order), wanted = _flat(_indices(x), x.shape).sort(), _flat(indices, x.shape)
    values = _Values.apply(x)[order]
    # One more entry, a zero, stands for all that are not stored.
    values = torch.cat([values, values.new_zeros(1, *values.shape[1:])])
    places = torch.searchsorted(stored, wanted)
    is_stored = torch.cat([stored, stored.new_full((1,), -1)])[places] == wanted
    return values[torch.where(is_stored, places, len(stored))]


def _after_constructor(bars: Any, sources: Any) -> Any:
    """A hook that recomputes, differentiably, the cotangent of a sparse constructor's values."""
    if not (torch.is_grad_enabled() and sources[0] is not None and sources[0].requires_grad):
        return None
    x = private.saved_by_running_node("result").detach()
    if not (x.is_sparse or (x.layout in _COMPRESSED and x.ndim == 2)):
        return None  # torch raises for a batch, and for blocks.
    return (entries_at(sources[0], _indices(x)),)


def _after_values(bars: Any, sources: Any) -> Any:
    """A hook that recomputes, differentiably, the cotangent that `values()` passes back."""
    if not (torch.is_grad_enabled() and bars[0] is not None and bars[0].layout in _COMPRESSED):
        return None
    return (_Refilled.apply(sources[0], bars[0].detach()),)


_HOOKS = {
    "SparseCooTensorWithDimsAndTensorsBackward0": _after_constructor,
    "SparseCompressedTensorBackward0": _after_constructor,
    "ValuesBackward0": _after_values,
}


def _mend_before(last: Any) -> None:
    """Give the hooks to the nodes of the graph that lead to `last`. Each is visited only once."""
    waiting = [last]
    while waiting:
        for node, _ in waiting.pop().next_functions:
            if node is not None and __name__ not in node.metadata:
                node.metadata[__name__] = True
                waiting.append(node)
                if hook := _HOOKS.get(node.name()):
                    node.register_hook(hook)


def _require_valid(x: Array, rows: Array, columns: Array, in_order: bool) -> None:
    """Raise if a CSR or CSC tensor has repeated indices or, with `in_order`, unsorted ones.

    torch checks this only if asked, and otherwise puts the cotangent in the wrong places.
    """
    if x.is_sparse:
        return
    indices = (rows, columns) if x.layout is torch.sparse_csr else (columns, rows)
    places = _flat(indices, [max(x.shape)] * 2)
    if not ((places if in_order else places.sort()[0]).diff() > 0).all():
        raise ValueError(
            "torch cannot differentiate a CSR or CSC tensor whose indices are unsorted or repeated "
            "within a row or column: sort and sum them, or pass a `rules.linalg.Sparse`"
        )


def on_host(indices: Array) -> Array:
    """A NumPy copy. No transform batches or differentiates indices, but `torch.func` wraps them."""
    return torch.func.debug_unwrap(indices).numpy(force=True).copy()


def coordinates(x: Array) -> Coordinates | None:
    if private.transforms_active() and not (private.is_wrapped(x) or x.requires_grad):
        # `torch.func` would wrap what is read from this constant, and cannot wrap CSR or CSC.
        with private.outside_transforms():
            return _coordinates(x)
    return _coordinates(x)


def _coordinates(x: Array) -> Coordinates | None:
    if not (x.is_sparse or x.layout in _COMPRESSED) or x.dense_dim():
        return None
    x = x.coalesce() if x.is_sparse else x
    (rows, columns), pattern = _indices(x), x.detach()
    if is_followed := x.requires_grad and torch.is_grad_enabled():
        _require_valid(x, rows, columns, in_order=True)
    values = _Values.apply(x) if is_followed else x.values()

    def refill(values: Array) -> Array:
        _require_valid(pattern, rows, columns, in_order=False)
        return _Refilled.apply(values, pattern)

    return Coordinates(values, rows, columns, tuple(x.shape), refill)
