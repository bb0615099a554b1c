"""The blocks into which the elimination of a sparse or banded matrix falls.

A block is a run J of consecutive indices, in the order of elimination. Its front is J and then the
later indices S that its rows and columns reach, directly or by fill. The block of the first index
in S is its parent, and the parent's front holds all of S.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rules.authoring import Array

BLOCK = 64


def elimination_tree(rows: Array, columns: Array, n: int) -> Array:
    """Each index's parent, or n, in the symmetrized pattern."""
    from scipy.sparse import coo_array, csgraph

    # Of the edges that join two components, only the earliest matters.
    low, high = np.minimum(rows, columns), np.maximum(rows, columns)
    graph = coo_array((np.ones(len(low), bool), (high, low)), (n, n)).tocsr().astype(float)
    graph.data = np.repeat(np.arange(1.0, n + 1), np.diff(graph.indptr))
    edges = csgraph.minimum_spanning_tree(graph, overwrite=True).tocoo()
    low, high = np.minimum(*edges.coords), np.maximum(*edges.coords)
    order = np.argsort(high)
    parent, root = [n] * n, list(range(n))
    for i, j in zip(low[order].tolist(), high[order].tolist()):
        while root[i] != i:
            root[i] = root[root[i]]
            i = root[i]
        if i != j:
            parent[i] = root[i] = j
    return np.array(parent)


def postorder(parent: Array) -> tuple[Array, Array]:
    """Places that put each subtree together, and where the blocks end in that order."""
    n, parents = len(parent), parent.tolist()
    sizes, places, free = [1] * (n + 1), [0] * n, [0] * n + [n]
    for i, p in enumerate(parents):
        sizes[p] += sizes[i]
    for i in reversed(range(n)):
        places[i] = free[i] = free[parents[i]] - 1
        free[parents[i]] -= sizes[i]
    place = np.array([*places, -1])
    # A block that went on past the top of a large subtree would drag its S into the next.
    is_top = (np.array(sizes[:n]) >= BLOCK // 2) & (place[parent] != place[:n] + 1)
    cuts = np.unique([0, *place[:n][is_top] + 1, n]).tolist()
    starts = [k for a, b in itertools.pairwise(cuts) for k in range(a, b, BLOCK)]
    return place[:n], np.array([*starts, n])


def by_block(rows: Array, columns: Array, bounds: Array) -> list[Array]:
    """For each block, the numbers of the entries in its rows and columns."""
    blocks = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))[np.minimum(rows, columns)]
    ends = np.cumsum(np.bincount(blocks, minlength=len(bounds) - 1))
    return np.split(np.argsort(blocks, kind="stable"), ends[:-1])


def reaches(indices: Iterable[Sequence[Array]], bounds: Array) -> tuple[list[Array], list[int]]:
    """Each block's S and its parent, or -1, given the indices that its own entries have."""
    reach, parents, handed = list[Array](), list[int](), dict[int, list[Array]]()
    for b, own in enumerate(indices):
        found = np.concatenate([*own, *handed.pop(b, [])])
        reach.append(later := np.unique(found[found >= bounds[b + 1]]))
        parents.append(int(bounds.searchsorted(later[0], "right")) - 1 if len(later) else -1)
        handed.setdefault(parents[b], []).append(later)
    return reach, parents


class Front(NamedTuple):
    indices: Array
    """J and then S."""
    size: int
    """The length of J."""
    parent: int
    corner: Any
    """The index of S × S in the parent's front."""


def linked(reach: Sequence[Array], parents: Sequence[int], bounds: Array) -> list[Front]:
    blocks = list(itertools.pairwise(bounds.tolist()))
    indices = [np.concatenate([np.arange(*block), S]) for block, S in zip(blocks, reach)]

    def corner(places: Array) -> Any:
        is_run = places[-1] - places[0] == len(places) - 1
        return (slice(places[0], places[-1] + 1),) * 2 if is_run else np.ix_(places, places)

    return [
        Front(own, end - start, p, corner(indices[p].searchsorted(S)) if len(S) else None)
        for own, (start, end), p, S in zip(indices, blocks, parents, reach)
    ]
