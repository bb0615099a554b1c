"""Choosing a tensor's device, and calling NumPy code on copies of tensors on the host."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from rules.backends.arrays import Array, Numeric
from rules.backends.torch import private
from rules.backends.torch.branching import holds_data, is_recording
from rules.backends.torch.operators import call_as_operator, note

Tensors = tuple[Array, ...]


def device(*values: Numeric) -> torch.device | None:
    if len(values) == 1 and isinstance(values[0], torch.Tensor):
        return values[0].device
    # A 0-d tensor on the CPU may meet tensors on any device.
    devices = [v.device for v in values if isinstance(v, torch.Tensor)]
    return next((d for d in devices if d.type != "cpu"), devices[0] if devices else None)


def to_numpy(x: Array) -> Array:
    return (x.float() if x.dtype is torch.bfloat16 else x).numpy(force=True)


def _dtype(dtype: Any) -> torch.dtype:
    return dtype if isinstance(dtype, torch.dtype) else torch.from_numpy(np.empty(0, dtype)).dtype


def copy_to_host(x: Array) -> Array:
    """A NumPy copy in C order, as JAX's are."""
    # Autograd's symbolic zeros have no memory, and would crash NumPy.
    is_stored = x.is_cpu and x.data_ptr() and not (x.is_conj() or x.is_neg())
    if is_stored and x.dtype is not torch.bfloat16:
        return (x.detach() if x.requires_grad and torch.is_grad_enabled() else x).numpy().copy()
    return to_numpy(x.clone(memory_format=torch.contiguous_format))


def copy_from_host(y: Numeric, dtype: Any, home: torch.device | None) -> Array:
    x = torch.from_numpy(np.array(y))
    return x if x.dtype is dtype and x.device == home else x.to(home, _dtype(dtype))


class _OnHost(torch.autograd.Function):
    """Gives a function a `vmap` rule that does not expand the arrays which are not mapped."""

    @staticmethod
    def forward(f: Callable[..., Tensors], empty: Callable[..., Tensors], *xs: Array) -> Tensors:
        if not is_recording() and all(map(holds_data, xs)):
            return f(*xs)
        count = len(empty(*xs))
        ys = call_as_operator(f, empty, xs, count)
        return (ys,) if count == 1 else tuple(ys)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None: ...

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], f: Any, empty: Any, *xs: Array) -> Any:
        batches = [x[None] if d is None else x.movedim(d, 0) for x, d in zip(xs, dims[2:])]
        return _apply(f, empty, *batches), 0


def _apply(*args: Any) -> Tensors:
    return (_OnHost.apply if private.transforms_active() else _OnHost.forward)(*args)


def _run(f: Callable[..., Sequence[Array]], *xs: Array, specs: Any, home: torch.device) -> Tensors:
    ys = f(*map(copy_to_host, xs))
    return tuple([copy_from_host(y, dtype, home) for y, (_, dtype) in zip(ys, specs)])


def _empty(*xs: Array, ndim: int, specs: Any, home: torch.device) -> Tensors:
    batch = torch.broadcast_shapes(*[x.shape[: xs[0].ndim - ndim] for x in xs])
    return tuple(torch.empty((*batch, *shape), dtype=d, device=home) for shape, d in specs)


def call_on_host(
    f: Callable[..., Sequence[Array]], likes: Sequence[Any], arrays: Sequence[Array]
) -> Sequence[Array]:
    if not private.transforms_active() and note(f):  # The sizes may be symbols, and stay so.
        return [torch.empty(y.shape, dtype=_dtype(y.dtype), device=device(*arrays)) for y in likes]
    specs = tuple((tuple(map(int, y.shape)), _dtype(y.dtype)) for y in likes)
    results: Any = {"specs": specs, "home": device(*arrays)}
    empty = functools.partial(_empty, ndim=arrays[0].ndim, **results)
    return _apply(functools.partial(_run, f, **results), empty, *arrays)


def tie(x: Array, value: list[Any]) -> bool:
    """Keep `value` alive by attaching it to the storage of `x`.

    A tensor that autograd saves may be another Python object, but it shares that storage.
    """
    x = torch.func.debug_unwrap(x)
    if not holds_data(x):
        return False
    vars(x.untyped_storage())["tied"] = value
    return True
