"""Kernels for reductions, scans and sorting. Nothing differentiates them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends.arrays import Array
from rules.backends.scans import Combine, scan_by_halving

frexp = np.frexp


def widest(x: Array) -> Any:
    """The dtype of floating x's kind with the most range that is cheap where `x` is."""
    return np.promote_types(x.dtype, np.float64)


def scan(combine: Combine, parts: list[Array]) -> list[Array]:
    """The running `combine(earlier, later)` along the last axis, inside `run_eagerly`.

    An element is a list of entries, one from each of the parts, which have one shape.
    """
    return scan_by_halving(np, combine, parts)


def in_blocks(f: Callable[..., Array], *arrays: Array) -> Array:
    """`f(*arrays)`, perhaps a few rows at a time. All have one shape, as does the result."""
    return f(*arrays)


def amend_rows(flags: Array, f: Callable[..., Array], v: Array, *others: Array) -> Array:
    """`f(v, *others)`, inside `run_eagerly`, for an `f` that changes only the flagged rows."""
    v = v.copy()
    v[flags] = f(v[flags], *[x[flags] for x in others])
    return v


def add_along_rows(v: Array, positions: Array) -> Array:
    """Zeros like `v`, with `v[..., k]` added at `[..., positions[..., k]]`, repeats included."""
    total = np.zeros_like(v)
    np.add.at(total, (*np.indices(v.shape, sparse=True)[:-1], positions), v)
    return total


def take_along_rows(v: Array, positions: Array) -> Array:
    """`take_along_axis` on the last axis, for positions that are in range and not negative."""
    return np.take_along_axis(v, positions, -1)


def middle_pair(x: Array) -> tuple[Array, Array]:
    """The lower and the upper median along the last axis, which is kept. NaN may give anything."""
    low, high = (x.shape[-1] - 1) // 2, x.shape[-1] // 2
    x = np.partition(x, (low, high))
    return x[..., [low]], x[..., [high]]


def softmax(x: Array, axes: tuple[int, ...]) -> Array:
    """The textbook softmax, which is NaN where the largest entry is not finite."""
    e = np.exp(x - np.max(x, axes, keepdims=True))
    return e / np.sum(e, axes, keepdims=True)


def softmax_product(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    """p (v - Σ p v)."""
    return p * (v - np.sum(p * v, axes, keepdims=True))
