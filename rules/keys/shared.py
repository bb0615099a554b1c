"""Meanings that several libraries share."""

import math
from collections.abc import Callable
from typing import Any

from rules import base
from rules.backends.arrays import Array, Option
from rules.core.axes import axes_of
from rules.core.composites import unboxed
from rules.linalg import norm


def same(names: str, module: Any = base) -> dict[str, Callable[..., Any]]:
    """Functions that mean what ours of the same name do; `theirs=ours` where the names differ."""
    pairs = [entry.partition("=") for entry in names.split()]
    return {theirs: getattr(module, ours or theirs) for theirs, _, ours in pairs}


def linalg_norm(name: str, x: Array, ord: Option, axis: Any, keepdims: bool) -> Array:
    """NumPy's norm: a vector norm over one axis, and a matrix norm over two."""
    if axis is None and ord is None:
        return norm(x, 2, keepdims=keepdims)
    given = range(x.ndim) if axis is None else axis if isinstance(axis, (tuple, list)) else [axis]
    axes = axes_of(name, tuple(given), x.ndim)
    if len(axes) not in (1, 2):
        raise ValueError(f"{name}: with an order or axes, expected 1 or 2 axes, not {len(axes)}")
    if ord is None or (ord == "fro" and len(axes) == 2):
        return norm(x, 2, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return norm(x, ord, axis=axes, keepdims=keepdims)
    ord = unboxed(ord)
    if ord not in (1, -1, math.inf, -math.inf):
        raise NotImplementedError(f"{name}: no rule covers the matrix norm of order {ord!r}")
    sums = norm(x, 1, axis=given[0] if abs(ord) == 1 else given[1], keepdims=True)
    return norm(sums, math.copysign(math.inf, ord), axis=axes, keepdims=keepdims)
