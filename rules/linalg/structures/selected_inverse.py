"""Entries of Z = (L U)⁻¹ on the pattern of sparse factors, by Takahashi's recurrence in blocks.

Let J be a block of consecutive indices, and S the later ones that its rows and columns reach. With
P = L[S, J] L[J, J]⁻¹ and Q = U[J, J]⁻¹ U[J, S],

    Z[S, J] = -Z[S, S] P,    Z[J, S] = -Q Z[S, S],    Z[J, J] = (L U)[J, J]⁻¹ - Q Z[S, J].

A block hands its S to the block of the first index in it, its parent. So Z[S, S] is part of what
the parent has worked out, and the work is a small multiple of the factorization's.
"""

from typing import Any

import numpy as np

from rules.authoring import Array
from rules.linalg.structures.fields.fronts import by_block, elimination_tree, postorder, reaches


def inverse_at(L: Any, U: Any, rows: Array, columns: Array) -> Array:
    """Z at these places, whose transposes are in the pattern of L U. L has a unit diagonal."""
    from scipy import linalg, sparse

    n, LU = L.shape[0], sparse.coo_array(sparse.tril(L, -1, "csc") + U)
    # SciPy leaves out of the factors whatever is exactly zero.
    ends = np.concatenate([LU.row, rows]), np.concatenate([LU.col, columns])
    place, bounds = postorder(elimination_tree(*ends, n))
    i, j, rows, columns = place[LU.row], place[LU.col], place[rows], place[columns]
    known, wanted = by_block(i, j, bounds), by_block(rows, columns, bounds)
    own = ((i[k], j[k], rows[w], columns[w]) for k, w in zip(known, wanted))
    (reach, parents), children = reaches(own, bounds), [list[int]() for _ in known]
    for b, parent in enumerate(parents):
        if parent >= 0:
            children[parent].append(b)

    trsm = linalg.get_blas_funcs("trsm", (LU.data,))
    result, local, corners = np.empty(len(rows), LU.dtype), np.empty(n, int), dict[int, Array]()
    for b in reversed(range(len(known))):
        size, k, w = bounds[b + 1] - bounds[b], known[b], wanted[b]
        front = np.concatenate([np.arange(bounds[b], bounds[b + 1]), reach[b]])
        local[front], J, S = np.arange(len(front)), slice(size), slice(size, None)
        Z = np.zeros((len(front), len(front)), LU.dtype)
        Z[local[i[k]], local[j[k]]] = LU.data[k]
        # A product with the inverse of a triangle would lose digits if the matrix is stiff.
        T, Z[S, S] = Z[J, J].copy("F"), corners.pop(b, 0)
        below, beside = Z[S, S] @ Z[S, J], Z[J, S] @ Z[S, S]
        middle = np.eye(size, dtype=Z.dtype) + Z[J, S] @ below
        Z[:, J] = trsm(1.0, T, np.vstack([middle, -below]), side=1, lower=1, diag=1)
        Z[J] = trsm(1.0, T, np.hstack([Z[J, J], -beside]))
        result[w] = Z[local[rows[w]], local[columns[w]]]
        for c in children[b]:
            corners[c] = Z[local[reach[c]]][:, local[reach[c]]]
    return result
