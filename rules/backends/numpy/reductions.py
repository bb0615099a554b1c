"""Kernels for reductions, scans and sorting. Nothing differentiates them."""

from typing import Any

import numpy as np

from rules.backends.arrays import Array
from rules.backends.scans import Combine, scan_by_halving

__all__ = [
    "add_along_rows",
    "frexp",
    "log_softmax",
    "middle_pair",
    "rows_per_block",
    "scan",
    "softmax",
    "softmax_product",
    "sums_from_end",
    "take_along_rows",
    "widest",
    "with_nan_of",
]


frexp = np.frexp
"""Mantissas and exponents."""


def widest(x: Array) -> Any:
    """The dtype with the widest range that is cheap on x's device. It is complex if `x` is."""
    return np.promote_types(x.dtype, np.float64)


def scan(combine: Combine, parts: list[Array]) -> list[Array]:
    """The running `combine(earlier, later)` along the last axis, inside `as_one_operation`.

    `parts` are arrays of one shape. `combine` takes two lists that have a slice of each part, and
    returns such a list.
    """
    return scan_by_halving(np, combine, parts)


def sums_from_end(x: Array) -> Array:
    """The running sum along the last axis, backwards."""
    return np.cumsum(x[..., ::-1], axis=-1)[..., ::-1]


def rows_per_block(*arrays: Array) -> int | None:
    """How many rows of these arrays, which have one shape, fit the cache; None to take them all."""
    return None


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
    """The textbook softmax. A row is NaN throughout if its largest entry is not finite."""
    e = np.exp(x - np.max(x, axes, keepdims=True))
    return e / np.sum(e, axes, keepdims=True)


def log_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    """The textbook logarithm of `softmax`, whose error near 0 is absolute."""
    s = x - np.max(x, axes, keepdims=True)
    return s - np.log(np.sum(np.exp(s), axes, keepdims=True))


def softmax_product(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    """p (v - Σ p v), which is the Jacobian of softmax applied to v, if p is softmax's value."""
    return p * (v - np.sum(p * v, axes, keepdims=True))


def with_nan_of(m: Array, x: Array, axes: tuple[int, ...]) -> Array:
    """The `max` or `min` m of `x` over these axes, made NaN wherever `x` has one along them."""
    return m
