"""Moving entries about in torch. `rules.backends.numpy.indexing` documents the contract."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rules.backends.arrays import Array, Number
from rules.backends.torch.branching import branch
from rules.backends.torch.private import is_recording, makes_graph, outside_transforms

# The array API's `concat` fails under batched forward mode.
concat = torch.cat

_LONG_ROW = 16
"""From this many entries per index, `index_add` beats `index_put`."""
_MANY_ROWS = 4096


def concrete(x: Array) -> Array:
    return x


def known_indices(x: Array) -> Array | None:
    if torch.compiler.is_compiling() or makes_graph():
        return None
    # `torch.func` wraps constants too. Under `vmap`, what is inside has more axes.
    inside = torch.func.debug_unwrap(x)
    if type(inside) is not torch.Tensor or inside.is_meta or inside.ndim != x.ndim:
        return None
    with outside_transforms():
        return inside.numpy(force=True)


def index_range(x: Array, n: int) -> Array:
    # On a few integers NumPy is the quicker.
    return np.arange(n) if x.is_cpu else torch.arange(n, device=x.device)


def above_diagonal(x: Array, n: int) -> Array:
    rows, columns = torch.triu_indices(n, n, 1, device=x.device)
    return columns.add(rows, alpha=n)


def full(shape: tuple[int, ...], value: Array, dtype: Any, device: Any) -> Array:
    value = value.to(device=device, dtype=dtype)
    return value.expand(shape).clone(memory_format=torch.contiguous_format)


def reshape(x: Array, shape: tuple[int, ...], copy: bool | None) -> Array:
    if copy is None:
        return x.reshape(shape)
    return (x.clone(memory_format=torch.contiguous_format) if copy else x).view(shape)


def unstack(x: Array, *, axis: int) -> Sequence[Array]:
    # The array API's `unstack` calls `moveaxis`, which `vmap` cannot batch.
    return x.unbind(axis)


def split(x: Array, sizes: Sequence[int], axis: int) -> Sequence[Array]:
    return x.split(list(sizes), axis)


def embed(x: Array, shape: tuple[int, ...], slices: tuple[slice, ...], fill: Number = 0) -> Array:
    if is_recording():  # `buffers` says why a trace takes no write.
        for axis, s in enumerate(slices):
            wider = x.new_full((*shape[: axis + 1], *x.shape[axis + 1 :]), fill)
            x = wider.slice_scatter(x, axis, s.start, s.stop, s.step or 1)
        return x
    y = x.new_full(shape, fill)
    y[slices] = x
    return y


def _long(indices: Array, x: Array) -> Array:
    """The indices as int64 on x's device.

    torch reads uint8 as a mask, and refuses most other integer types.
    """
    if isinstance(indices, np.ndarray):
        indices = torch.from_numpy(indices.astype(np.int64, order="C"))
    return indices.to(x.device, torch.int64)


def _from_the_start(indices: Array, n: int) -> Array:
    """The indices into an axis of length n, with negative ones made positive."""

    def wrapped() -> Array:
        return torch.where(indices < 0, indices + n, indices)

    if not (indices.is_cpu and indices.numel()):
        return wrapped()
    return branch(indices.amin() >= 0, lambda: indices, wrapped)


def _in_a_column(x: Array, picks: tuple[Any, ...]) -> Array | None:
    """The positions, if these are many rows of one column, as a sparse product with a vector takes.

    `index_select` and `index_add` on a flat array are then several times as fast as indexing.
    """
    if is_recording() or len(picks) != 1 or type(picks[0]) is slice or x.shape[1:] != (1,):
        return None
    if picks[0].ndim != 1 or len(picks[0]) < _MANY_ROWS:
        return None
    return _from_the_start(_long(picks[0], x), len(x))


def gather(x: Array, picks: tuple[Any, ...]) -> Array:
    if (positions := _in_a_column(x, picks)) is not None:
        return x[:, 0].index_select(0, positions)[:, None].clone()  # A result may not be a view.
    return x[tuple(p if type(p) is slice else _long(p, x) for p in picks)]


def _writable(target: Array) -> Array:
    """A contiguous copy of `target` while tracing, and else `target` itself.

    Inductor would scatter into a broadcast array in place, so that all its entries got the same
    sum.
    """
    return target.clone(memory_format=torch.contiguous_format) if is_recording() else target


def scatter(target: Array, picks: tuple[Any, ...], values: Array) -> Array:
    # Nothing is done in place, since under `vmap` the indices alone may be batched.
    target = _writable(target)
    if (positions := _in_a_column(target, picks)) is not None:
        return target[:, 0].index_add(0, positions, values[:, 0])[:, None].clone()
    indices = [None if type(p) is slice else _long(p, values) for p in picks]
    arrays = [(axis, p) for axis, p in enumerate(indices) if p is not None]
    axis, first = arrays[0]
    if len(arrays) > 1 or values.numel() < _LONG_ROW * first.numel():
        return torch.ops.aten.index_put(target, indices, values, True)
    positions = _from_the_start(first.flatten(), target.shape[axis])
    return target.index_add(axis, positions, values.flatten(axis, axis + first.ndim - 1))


def gather_along(x: Array, indices: Array, axis: int) -> Array:
    return x.gather(axis, _from_the_start(_long(indices, x), x.shape[axis]))


def scatter_along(values: Array, indices: Array, axis: int, shape: tuple[int, ...]) -> Array:
    positions = _from_the_start(_long(indices, values), shape[axis])
    return _writable(values.new_zeros(()).expand(shape)).scatter_add(axis, positions, values)
