"""Kernels for reductions, scans and sorting. Nothing differentiates them."""

from typing import Any

import numpy as np

from rules.backends.arrays import Array
from rules.backends.scans import Combine, scan_by_halving

frexp = np.frexp


def widest(x: Array) -> Any:
    return np.promote_types(x.dtype, np.float64)


def scan(combine: Combine, parts: list[Array]) -> list[Array]:
    return scan_by_halving(np, combine, parts)


def sums_from_end(x: Array) -> Array:
    return np.cumsum(x[..., ::-1], axis=-1)[..., ::-1]


def rows_per_block(*arrays: Array) -> int | None:
    return None


def add_along_rows(v: Array, positions: Array) -> Array:
    total = np.zeros_like(v)
    np.add.at(total, (*np.indices(v.shape, sparse=True)[:-1], positions), v)
    return total


def take_along_rows(v: Array, positions: Array) -> Array:
    return np.take_along_axis(v, positions, -1)


def middle_pair(x: Array) -> tuple[Array, Array]:
    low, high = (x.shape[-1] - 1) // 2, x.shape[-1] // 2
    x = np.partition(x, (low, high))
    return x[..., [low]], x[..., [high]]


def softmax(x: Array, axes: tuple[int, ...]) -> Array:
    e = np.exp(x - np.max(x, axes, keepdims=True))
    return e / np.sum(e, axes, keepdims=True)


def log_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    s = x - np.max(x, axes, keepdims=True)
    return s - np.log(np.sum(np.exp(s), axes, keepdims=True))


def softmax_product(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    return p * (v - np.sum(p * v, axes, keepdims=True))
