"""The torch backend. `rules.backends.numpy` documents the contract."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import array_api_compat.torch as xp
import numpy as np
import torch

from rules.backends.arrays import Array, Numeric
from rules.backends.loops import in_blocks, iterates, repeat
from rules.backends.torch import (
    arithmetic,
    elementary,
    indexing,
    linalg,
    matrix_functions,
    reductions,
    solves,
    special,
)
from rules.backends.torch.branching import (
    as_one_operation,
    branch,
    eager_product,
    has_values,
    holds_data,
    number,
    require,
    while_loop,
    with_repair,
)
from rules.backends.torch.buffers import reusing
from rules.backends.torch.host import call_on_host, device, tie, to_numpy
from rules.backends.torch.masks import fold_true, zeroed
from rules.backends.torch.openmp import in_threads
from rules.backends.torch.private import (
    is_below_autograd,
    is_pulled_back,
    is_recording,
    pytree_functions,
    register_pytree,
)

__all__ = [
    "arithmetic",
    "as_one_operation",
    "branch",
    "call_on_host",
    "device",
    "eager_product",
    "elementary",
    "fold_true",
    "has_values",
    "holds_data",
    "in_blocks",
    "in_threads",
    "indexing",
    "is_pulled_back",
    "iterates",
    "linalg",
    "matrix_functions",
    "number",
    "pytree_functions",
    "reductions",
    "register_pytree",
    "repeat",
    "require",
    "reusing",
    "solves",
    "special",
    "tie",
    "to_numpy",
    "while_loop",
    "with_repair",
    "xp",
    "zeroed",
]

PLACES_ARRAYS = True
is_strict = None

length = torch.linalg.vector_norm
default_float = torch.get_default_dtype
unit = torch.sgn


@functools.cache
def kind(dtype: torch.dtype) -> str:
    if dtype.is_floating_point:
        return "f"
    return "c" if dtype.is_complex else "b" if dtype is torch.bool else "i"


def real_dtype(dtype: torch.dtype) -> torch.dtype:
    return dtype.to_real()


def complex_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.complex64)


def _from_numpy(value: Numeric) -> Numeric:
    if isinstance(value, np.generic):
        return value.item()
    return torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value


def result_type(*values: Numeric) -> torch.dtype:
    """torch's own promotion, in which a 0-d tensor widens another no more than a number does."""
    operands = [_from_numpy(v) for v in values]
    first, *rest = sorted(operands, key=lambda v: -getattr(v, "ndim", -1))
    dtypes = [torch.result_type(first, v) for v in rest]
    return functools.reduce(torch.promote_types, dtypes, first.dtype)


def convert(value: Numeric, dtype: torch.dtype, device: torch.device | None) -> Array:
    value = _from_numpy(value)
    if isinstance(value, torch.Tensor):
        return value.to(device=device, dtype=dtype)
    # Unlike `torch.tensor` this copies nothing from the host, but it refuses to round to inf.
    if kind(dtype) == "f" and abs(value) > torch.finfo(dtype).max:
        value = math.copysign(math.inf, value)
    return torch.full((), value, dtype=dtype, device=device)


def from_numpy(x: Array, device: torch.device | None) -> Array:
    return torch.from_numpy(x.copy()).to(device)


@functools.cache
def _plain_constant(make: Callable[..., Array], *key: Any) -> Array:
    # It outlives the mode or transform under which it was first asked for.
    with torch.inference_mode(False):
        return torch.func.debug_unwrap(make(*key))


def cached(make: Callable[..., Array], *key: Any) -> Array:
    return make(*key) if is_recording() else _plain_constant(make, *key)


def is_sparse(x: Array) -> bool:
    return x.layout is not torch.strided and str(x.layout).startswith("torch.sparse")


def defect(x: Array) -> str | None:
    if x.is_nested:
        return "a nested tensor"
    return None if x.layout is torch.strided else "a sparse tensor"


def is_tracked(x: Array) -> bool:
    if (x.requires_grad and torch.is_grad_enabled()) or torch.func.debug_unwrap(x) is not x:
        return True
    # A sparse tensor can have no tangent, and torch raises if asked for it.
    return not is_sparse(x) and torch.autograd.forward_ad.unpack_dual(x).tangent is not None


def reads_tracked(run: Callable[[], object]) -> bool:
    return True


def detach(x: Array) -> Array:
    return x.detach()


def new_zeros(x: Array, shape: tuple[int, ...]) -> Array:
    return x.new_zeros(shape)


def scatter_add(target: Array, positions: Array, values: Array) -> Array:
    return (target.index_add if is_recording() else target.index_add_)(0, positions, values)


def accurate_sum(x: Array, axes: tuple[int, ...]) -> Array:
    return x.sum(axes, keepdim=True) if axes else x


_RUN = 256


def sum_of_squares(x: Array, axes: tuple[int, ...]) -> Array:
    """The sum of |x|², by `vector_norm` for large arrays, since that needs no temporary.

    It adds in sequence and so loses accuracy on long rows, which are therefore cut into short runs.
    """
    kept = x.ndim - len(axes)
    trailing = axes and sorted(a % x.ndim for a in axes) == list(range(kept, x.ndim))
    # Comparing a symbolic size would tie the graph to one side of the bound.
    is_large = type(x.numel()) is int and x.numel() >= 1 << 15
    if x.is_complex() or not (trailing and is_large and x.is_contiguous()):
        return accurate_sum(x.real.square() + x.imag.square() if x.is_complex() else x * x, axes)
    rows = x.flatten(kept)
    whole = rows.shape[-1] // _RUN * _RUN
    runs = torch.linalg.vector_norm(rows[..., :whole].unflatten(-1, (whole // _RUN, _RUN)), dim=-1)
    total = (runs * runs).sum(-1)
    if whole < rows.shape[-1]:
        total = total + torch.linalg.vector_norm(rows[..., whole:], dim=-1).square()
    return total.reshape(*x.shape[:kept], *[1] * len(axes))


def keep_check(flags: Array, error: Exception) -> None:
    """`torch.export` keeps assertions."""


def is_in_memory(x: Array) -> bool:
    if torch.compiler.is_compiling():  # Dynamo cannot trace the other tests.
        return False
    is_plain = x.layout is torch.strided and arithmetic.are_plain(x)
    # Inside an operator, asking for a tangent can trip one of torch's assertions.
    return is_plain and (is_below_autograd() or not is_tracked(x))


def shared_with_numpy(x: Array) -> Array:
    return x.numpy(force=True)


def empty(shape: Sequence[int], dtype: Any, order: Sequence[int]) -> Array:
    return torch.empty_permuted(shape, order, dtype=getattr(torch, dtype.name), device="cpu")


threads = torch.get_num_threads
