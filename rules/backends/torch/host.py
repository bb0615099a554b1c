"""Calling NumPy code from torch."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from rules.backends.arrays import Array
from rules.backends.torch import private
from rules.backends.torch.branching import has_values, is_recording
from rules.backends.torch.operators import call_as_operator

_CALLS = itertools.count()
Tensors = tuple[Array, ...]


def _dtype(dtype: Any) -> torch.dtype:
    return dtype if isinstance(dtype, torch.dtype) else torch.from_numpy(np.empty(0, dtype)).dtype


class _OneAtATime(torch.autograd.Function):
    """Gives a function a `vmap` rule, without the table entry that an operator would keep."""

    @staticmethod
    def forward(f: Callable[..., Tensors], empty: Callable[..., Tensors], *xs: Array) -> Tensors:
        if not is_recording() and all(map(has_values, xs)):
            return f(*xs)
        count = len(empty(*xs))
        ys = call_as_operator(f"host call {next(_CALLS)}", f, empty, xs, count)
        return (ys,) if count == 1 else tuple(ys)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None: ...

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], f: Any, empty: Any, *xs: Array) -> Any:
        members = [
            _apply(f, empty, *[x if d is None else x.select(d, i) for x, d in zip(xs, dims[2:])])
            for i in range(info.batch_size)
        ]
        if not members:
            return tuple(y.expand(0, *y.shape) for y in empty(*xs)), 0
        return tuple(map(torch.stack, zip(*members))), 0


def _apply(*args: Any) -> Tensors:
    return (_OneAtATime.apply if private.transforms_active() else _OneAtATime.forward)(*args)


def call_on_host(
    f: Callable[..., Sequence[Array]], likes: Sequence[Any], arrays: Sequence[Array]
) -> Sequence[Array]:
    from rules.backends.torch import device, to_numpy

    specs, home = [(tuple(map(int, y.shape)), _dtype(y.dtype)) for y in likes], device(*arrays)

    def run(*xs: Array) -> Tensors:
        # Cloning also gives memory to autograd's symbolic zeros, which would crash NumPy.
        ys = f(*[to_numpy(x.clone()) for x in xs])
        return tuple(torch.from_numpy(np.array(y)).to(home, d) for y, (_, d) in zip(ys, specs))

    def empty(*xs: Array) -> Tensors:
        return tuple(torch.empty(shape, dtype=dtype, device=home) for shape, dtype in specs)

    return _apply(run, empty, *arrays)
