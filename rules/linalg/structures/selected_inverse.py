"""Entries of Z = (L U)⁻¹ on the pattern of sparse factors, by Takahashi's recurrence in blocks.

Let J be a block of consecutive indices, and S the later ones that its rows and columns reach. With
P = L[S, J] L[J, J]⁻¹ and Q = U[J, J]⁻¹ U[J, S],

    Z[S, J] = -Z[S, S] P,    Z[J, S] = -Q Z[S, S],    Z[J, J] = (L U)[J, J]⁻¹ - Q Z[S, J].

A block hands its S to the block of the first index in it, its parent. So Z[S, S] is part of what
the parent has worked out, and the work is a small multiple of the factorization's.
"""

import itertools
from typing import Any

import numpy as np

from rules.authoring import Array

_BLOCK = 64


def _elimination_tree(rows: Array, columns: Array, n: int) -> Array:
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


def _postorder(parent: Array) -> tuple[Array, Array]:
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
    is_top = (np.array(sizes[:n]) >= _BLOCK // 2) & (place[parent] != place[:n] + 1)
    cuts = np.unique([0, *place[:n][is_top] + 1, n]).tolist()
    starts = [k for a, b in itertools.pairwise(cuts) for k in range(a, b, _BLOCK)]
    return place[:n], np.array([*starts, n])


def _by_block(rows: Array, columns: Array, block_of: Array) -> list[Array]:
    """For each block, the numbers of the entries in its rows and columns."""
    blocks = block_of[np.minimum(rows, columns)]
    ends = np.cumsum(np.bincount(blocks, minlength=block_of[-1] + 1))
    return np.split(np.argsort(blocks, kind="stable"), ends[:-1])


def inverse_at(L: Any, U: Any, rows: Array, columns: Array) -> Array:
    """Z at these places, whose transposes are in the pattern of L U. L has a unit diagonal."""
    from scipy import linalg, sparse

    n, LU = L.shape[0], sparse.coo_array(sparse.tril(L, -1, "csc") + U)
    # SciPy leaves out of the factors whatever is exactly zero.
    ends = np.concatenate([LU.row, rows]), np.concatenate([LU.col, columns])
    place, bounds = _postorder(_elimination_tree(*ends, n))
    i, j, rows, columns = place[LU.row], place[LU.col], place[rows], place[columns]
    block_of = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    known, wanted = _by_block(i, j, block_of), _by_block(rows, columns, block_of)

    reach, children = list[Array](), [list[int]() for _ in known]
    for b, (k, w) in enumerate(zip(known, wanted)):
        parts = [i[k], j[k], rows[w], columns[w], *[reach[c] for c in children[b]]]
        indices = np.concatenate(parts)
        reach.append(later := np.unique(indices[indices >= bounds[b + 1]]))
        if len(later):
            children[block_of[later[0]]].append(b)

    trtri = linalg.get_lapack_funcs("trtri", (LU.data,))
    result, local, corners = np.empty(len(rows), LU.dtype), np.empty(n, int), dict[int, Array]()
    for b in reversed(range(len(known))):
        size, k, w = bounds[b + 1] - bounds[b], known[b], wanted[b]
        front = np.concatenate([np.arange(bounds[b], bounds[b + 1]), reach[b]])
        local[front], J, S = np.arange(len(front)), slice(size), slice(size, None)
        Z = np.zeros((len(front), len(front)), LU.dtype)
        Z[local[i[k]], local[j[k]]] = LU.data[k]
        lower = np.tril(trtri(Z[J, J], lower=1, unitdiag=1)[0], -1) + np.eye(size, dtype=Z.dtype)
        upper = np.triu(trtri(Z[J, J])[0])
        P, Q, Z[S, S] = Z[S, J] @ lower, upper @ Z[J, S], corners.pop(b, 0)
        Z[S, J], Z[J, S] = -(Z[S, S] @ P), -(Q @ Z[S, S])
        Z[J, J] = upper @ lower - Q @ Z[S, J]
        result[w] = Z[local[rows[w]], local[columns[w]]]
        for c in children[b]:
            corners[c] = Z[local[reach[c]]][:, local[reach[c]]]
    return result
