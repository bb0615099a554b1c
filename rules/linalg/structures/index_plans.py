"""The patterns of sums and products of sparse matrices, which are worked out once, on the host.

A plan says where each value goes. It depends on the indices alone, so it is kept for later calls.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from rules._internal import atoms
from rules.authoring import Array

_MOST_BYTES = 1 << 29
_MOST_PLANS = 256


class Plan(NamedTuple):
    """Term k is added to entry `places[k]` of the result, or is entry k if `places` is None.

    In a product, term k is value `left[k]` of one factor times value `right[k]` of the other.
    """

    rows: Array
    columns: Array
    places: Array | None
    left: Array | None = None
    right: Array | None = None


class _Kept(NamedTuple):
    indices: list[Array]
    plan: Any
    nbytes: int


_KEPT: dict[Hashable, _Kept] = {}
_LOCK = threading.Lock()


def planned(make: Callable[..., Any], sizes: Hashable, *indices: Array) -> Any:
    """`make(sizes, *indices)`, any nest of arrays, which is reused for equal NumPy indices.

    They are compared by value, since a program may build them anew or change them in place. The
    plans that were used longest ago are dropped first.
    """
    samples = [(len(x), x[:: len(x) // 64 + 1].tobytes(), int(x.sum())) for x in indices]
    key = make, sizes, *samples
    with _LOCK:
        kept = _KEPT.pop(key, None)
    if kept is None or not all(map(np.array_equal, kept.indices, indices)):
        copies = [x.astype(np.intp) for x in indices]
        plan = make(sizes, *copies)
        arrays = [x for x in atoms((copies, plan)) if isinstance(x, np.ndarray)]
        for x in arrays:
            x.flags.writeable = False
        kept = _Kept(copies, plan, sum(x.nbytes for x in arrays))
    with _LOCK:
        total = kept.nbytes + sum(other.nbytes for other in _KEPT.values())
        # A few are kept whatever their size, or a large program would plan at every step.
        while len(_KEPT) >= _MOST_PLANS or (total > _MOST_BYTES and len(_KEPT) >= 16):
            total -= _KEPT.pop(next(iter(_KEPT))).nbytes
        _KEPT[key] = kept
    return kept.plan


def merging(shape: tuple[int, int], *indices: Array) -> Plan:
    """The plan of a sum. `indices` has the rows and the columns of each matrix in turn."""
    rows, columns = np.concatenate(indices[::2]), np.concatenate(indices[1::2])
    flat = np.ravel_multi_index((rows, columns), shape) if len(rows) else rows
    entries, places = np.unique(flat, return_inverse=True)
    if len(entries) == len(flat):
        return Plan(rows, columns, None)
    return Plan(entries // shape[1], entries % shape[1], places)


def multiplying(sizes: tuple[int, int, int], i: Array, k: Array, inner: Array, j: Array) -> Plan:
    """The plan of the product of an m × p matrix on (i, k) and a p × n matrix on (inner, j)."""
    m, p, n = sizes
    lengths = np.bincount(inner, minlength=p)
    counts = lengths[k]
    left = np.repeat(np.arange(len(k)), counts)
    shifts = np.cumsum(lengths)[k] - np.cumsum(counts)
    right = np.argsort(inner, kind="stable")[np.arange(len(left)) + shifts[left]]
    return merging((m, n), i[left], j[right])._replace(left=left, right=right)
