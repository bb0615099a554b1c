"""One sparse matrix on the host: its LU factors, and what follows from them."""

import functools
from typing import Any

import numpy as np

from rules.authoring import Array
from rules.linalg.structures.selected_inverse import inverse_at


def _parity(permutation: Array) -> int:
    from scipy.sparse import csgraph, csr_array

    n = len(permutation)
    graph = csr_array((np.ones(n), permutation, np.arange(n + 1)), (n, n))
    return (-1) ** int(n - csgraph.connected_components(graph, directed=False)[0])


def _keeps_its_diagonal(A: Any) -> bool:
    """Whether pivots are likely to stay there, so that a symmetric ordering holds down the fill."""
    sizes = abs(A)
    is_dominant = (sizes.diagonal() >= sizes.max(axis=0).toarray()).all()
    return is_dominant and (sizes + sizes.T).nnz <= 1.2 * sizes.nnz


class Factors:
    """If the matrix is singular, not finite, or not `definite` as declared, `lu` is None."""

    def __init__(self, values: Array, rows: Array, columns: Array, n: int, definite: bool) -> None:
        from scipy.sparse import csc_array, csgraph, linalg

        self.lu: Any = None
        self.dtype, self.is_singular = values.dtype, False
        if not np.isfinite(values).all():
            return
        A = csc_array((values, (rows.astype(np.intc), columns.astype(np.intc))), (n, n))
        options: dict[str, Any] = {}
        if definite or _keeps_its_diagonal(A):
            options = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
            options["diag_pivot_thresh"] = 0.0 if definite else 1.0
        # SuperLU may write out of bounds if no values could make the pattern invertible.
        if not A.diagonal().all() and csgraph.structural_rank(A.T) < n:
            self.is_singular = not definite
            return
        try:
            self.lu = linalg.splu(A, **options)
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
            self.is_singular = not definite
            return
        if definite and not (
            (self.lu.perm_r == self.lu.perm_c).all() and (self.pivots.real > 0).all()
        ):
            self.lu = None

    @functools.cached_property
    def pivots(self) -> Array:
        return self.lu.U.diagonal()

    @property
    def nbytes(self) -> int:
        return self.lu.nnz * (4 + self.dtype.itemsize) if self.lu else 0

    def solve(self, B: Array, transposed: bool) -> Array:
        if self.lu is None:
            return B * np.nan
        if B.dtype.kind == "c" != self.dtype.kind:
            return self.solve(B.real, transposed) + 1j * self.solve(B.imag, transposed)
        return self.lu.solve(B.astype(self.dtype), "T" if transposed else "N")

    def slogdet(self) -> tuple[Any, Any]:
        if self.lu is None:
            return (0.0, -np.inf) if self.is_singular else (np.nan, np.nan)
        pivots = self.pivots.astype(np.result_type(self.dtype, float))
        parity = _parity(self.lu.perm_r[np.argsort(self.lu.perm_c)])
        return parity * np.sign(pivots).prod(), np.log(abs(pivots)).sum()

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        if self.lu is None:
            return np.full(len(rows), np.nan)
        return inverse_at(self.lu.L, self.lu.U, self.lu.perm_c[rows], self.lu.perm_r[columns])
