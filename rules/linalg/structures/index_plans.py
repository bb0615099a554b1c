"""The patterns of sums and products of sparse matrices, which are worked out once, on the host.

A plan says where each value goes. It depends on the indices alone, so it is kept for later calls.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rules._internal import atoms
from rules.authoring import Array

_MOST_BYTES = 1 << 29
_MOST_PLANS = 256
_MOST_SHAPES = 12
"""Each shape of block adds operations to a compiled program."""
_FEWEST_PRODUCTS = 2048
"""Blocks of one shape that make fewer products of values do not repay those operations."""


class Plan(NamedTuple):
    """Term k is added to entry `places[k]` of the result, or is entry k if `places` is None.

    A product reads the values `left` of one factor and `right` of the other. Each row (count, m, p,
    n) of `blocks` takes the next of those as stacks of m × p and of p × n matrices, and the entries
    of their products are the next terms.
    """

    rows: Array
    columns: Array
    places: Array | None
    left: Array | None = None
    right: Array | None = None
    blocks: Array | None = None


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


class _Lines:
    """The columns of a left factor, or the rows of a right one, each with its entries in order."""

    def __init__(self, lines: Array, across: Array, count: int) -> None:
        self.entries = np.lexsort((across, lines))
        self.across = across[self.entries]
        self.lengths = np.bincount(lines, minlength=count)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.hashes = np.bincount(lines[self.entries], np.sqrt(self.across + np.pi), count)

    def are_alike(self, first: Array, second: Array) -> Array:
        """Whether the lines of each pair have one pattern."""
        are_alike = self.lengths[first] == self.lengths[second]
        pairs, steps = _ranges(self.lengths[first] * are_alike)
        i, j = (self.across[self.starts[k][pairs] + steps] for k in (first, second))
        are_alike[pairs[i != j]] = False
        return are_alike

    def read(self, lines: Array, length: int) -> Array:
        """The positions in these lines, which have one length, along a new last axis."""
        return self.starts[lines][..., None] + np.arange(length)


def _ranges(lengths: Array) -> tuple[Array, Array]:
    """All pairs (k, step) with step < lengths[k]."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]


def _blocks(A: _Lines, B: _Lines) -> Iterator[Array]:
    """Tables of inner indices. Those of one row have the same pattern, in A and in B."""
    order = np.lexsort((A.hashes, B.hashes))
    is_first = np.ones(len(order), bool)
    is_first[1:] = ~(A.are_alike(order[1:], order[:-1]) & B.are_alike(order[1:], order[:-1]))
    firsts = np.flatnonzero(is_first)
    m, p, n = A.lengths[order[firsts]], np.diff(firsts, append=len(order)), B.lengths[order[firsts]]
    by_shape = np.lexsort((m, p, n))
    edges = np.flatnonzero(np.diff(np.stack([m, p, n])[:, by_shape]).any(0)) + 1
    stacks = [
        (len(k) * m[k[0]] * p[k[0]] * n[k[0]], k) for k in np.split(by_shape, edges) if len(k)
    ]
    for products, k in sorted(stacks, key=lambda stack: -stack[0])[:_MOST_SHAPES]:
        if products >= max(_FEWEST_PRODUCTS, 16 * len(k)):
            k = k[np.argsort(order[firsts[k]])]
            yield order[firsts[k][:, None] + np.arange(p[k[0]])]


def multiplying(sizes: tuple[int, int, int], i: Array, k: Array, inner: Array, j: Array) -> Plan:
    """The plan of the product of an m × p matrix on (i, k) and a p × n matrix on (inner, j).

    It is the sum over k of column k times row k. The k that share their patterns, as those of one
    finite element do, make one product of dense blocks. The rest are multiplied value by value.
    """
    m, p, n = sizes
    A, B = _Lines(k, i, p), _Lines(inner, j, p)
    counts, parts, shapes = A.lengths * B.lengths, [], []
    for lines in _blocks(A, B):
        left, right = (M.read(lines, M.lengths[lines[0, 0]]) for M in (A, B))
        parts.append((left.mT, right, *np.broadcast_arrays(left[:, 0, :, None], right[:, :1])))
        shapes.append((*left.mT.shape, right.shape[-1]))
        counts[lines] = 0
    if counts.any() or not parts:
        lines, steps = _ranges(counts)
        down, along = np.divmod(steps, B.lengths[lines])
        parts.append((A.starts[lines] + down, B.starts[lines] + along) * 2)
        shapes.append((len(lines), 1, 1, 1))
    left, right, rows, columns = (np.concatenate(part, axis=None) for part in zip(*parts))
    plan = merging((m, n), A.across[rows], B.across[columns])
    return plan._replace(left=A.entries[left], right=B.entries[right], blocks=np.array(shapes))
