"""One sparse matrix on the host: its LU factors, and what follows from them."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from rules.authoring import Array
from rules.linalg.structures.index_plans import planned
from rules.linalg.structures.selected_inverse import inverse_at
from rules.linalg.structures.superlu_threads import OnOneThread

_MINIMUM_DEGREE = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
UNEVEN = 6
"""Rows whose sizes differ by more bits than this are scaled, or their units choose the pivots."""
SOUND = 128 * float(np.finfo(float).eps)
"""The backward error up to which no other pivots are tried."""


def _parity(permutation: Array) -> int:
    from scipy.sparse import csgraph, csr_array

    n = len(permutation)
    graph = csr_array((np.ones(n), permutation, np.arange(n + 1)), (n, n))
    return (-1) ** int(n - csgraph.connected_components(graph, directed=False)[0])


def _keeps_its_diagonal(A: Any) -> bool:
    """Whether the diagonal is likely to serve as the pivots, so that a symmetric ordering pays.

    It does not if most rows outweigh it, as those of K - w² M do at a high frequency.
    """
    sizes, diagonal = abs(A), A.diagonal()
    if not (2 * abs(diagonal) > np.maximum.reduceat(sizes.data, A.indptr[:-1])).all():
        return False
    is_outweighed = (A.sum(axis=1) * np.sign(diagonal).conj()).real < -0.01 * abs(diagonal)
    return is_outweighed.mean() < 0.5 and (sizes + sizes.T).nnz <= 1.2 * sizes.nnz


def _equilibration(A: Any) -> Array | None:
    """Powers of two that bring each row's largest entry near 1. None if the rows are alike."""
    np.maximum.at(largest := np.zeros(A.shape[0]), A.indices, abs(A.data))
    exponents = np.frexp(largest)[1]
    return np.ldexp(1.0, np.clip(-exponents, -1000, 1000)) if np.ptp(exponents) > UNEVEN else None


def _backward_error(A: Any, lu: Any) -> float:
    """Of a solve with a random right side, in the worst row and relative to that row's terms."""
    b = np.random.default_rng(0).standard_normal(A.shape[0]).astype(A.dtype)
    with np.errstate(all="ignore"):
        x = lu.solve(b)
        error = np.max(abs(A @ x - b) / (abs(A) @ abs(x) + abs(b)))
    return float(np.nan_to_num(error, nan=np.inf))


def _is_dense(counts: Array) -> Array:
    """Whether rows or columns with these numbers of entries count as dense for AMD and COLAMD."""
    return counts > 10 * len(counts) ** 0.5


def _row_scales(A: Any, is_dense: Array) -> Array:
    """Powers of two that bring each dense row's sum down to the largest entry of the other rows.

    Partial pivoting then leaves it to the end if it can. As an early pivot it would fill in the
    factors, or the inverse on their pattern. Its error is still a rounding of that sum.
    """
    sizes = abs(A[:, ~_is_dense(np.diff(A.indptr))])
    largest, sums = sizes.data[~is_dense[sizes.indices]].max(initial=0), sizes.sum(axis=1)
    is_scaled = is_dense & (sums > largest) & (largest > 0)
    exponents = np.clip(np.frexp(largest)[1] - np.frexp(sums)[1], -200, 0)
    return np.ldexp(1.0, np.where(is_scaled, exponents, 0))


def _order_of(A: Any, options: dict[str, Any]) -> Array:
    """The columns in the order in which SuperLU would eliminate them, whatever the values."""
    from scipy.sparse import linalg

    # SciPy gives an ordering only with factors. Those of an identity with stored zeros are free.
    pattern = A.real.tocoo()
    pattern.data = 1.0 * (pattern.row == pattern.col)
    pattern.setdiag(1)
    return np.argsort(linalg.spilu(pattern.tocsc(), drop_tol=1, **options).perm_c)


def _dense_last(A: Any, is_dense: Array) -> Array:
    """An order by minimum degree, which would take quadratic time if it saw the dense rows."""
    if is_dense.all() or not is_dense.any():
        return _order_of(A, _MINIMUM_DEGREE)
    rest = np.flatnonzero(~is_dense)
    order = _order_of(A[rest][:, rest], _MINIMUM_DEGREE)
    return np.concatenate([rest[order], np.flatnonzero(is_dense)])


def _reordering(is_symmetric: bool, indices: Array, indptr: Array) -> tuple[Array, ...]:
    """An order that keeps the factors sparse, and the pattern of A[order][:, order] by columns.

    That is the places of its values among A's, their rows, and where each column starts.
    """
    from scipy.sparse import csc_array, csgraph

    n = len(indptr) - 1
    A = csc_array((np.arange(1, len(indices) + 1), np.intc(indices), np.intc(indptr)), (n, n))
    if is_symmetric:
        is_dense = _is_dense(np.bincount(indices, minlength=n)) | _is_dense(np.diff(indptr))
        order = _dense_last(A, is_dense)
    else:
        # COLAMD does not mind the order of the rows, but would mind an added diagonal.
        M = A if A.diagonal().all() else A[csgraph.maximum_bipartite_matching(A.T, "column")]
        order = _order_of(M, {"permc_spec": "COLAMD"})
    A = A[order][:, order].sorted_indices()
    return order, A.data - 1, A.indices, A.indptr


def _factorized(A: Any, on_diagonal: bool) -> tuple[OnOneThread | None, Array, Any]:
    """The factors of A[order][:, order] unless it is singular, the order, and that matrix."""
    from scipy.sparse import csc_array, linalg

    # A first call takes the same two steps as a later one, and so rounds in the same way.
    order, places, *pattern = planned(_reordering, on_diagonal, A.indices, A.indptr)
    A = csc_array((A.data[places], *pattern), A.shape, copy=True)
    options = {"permc_spec": "NATURAL", "diag_pivot_thresh": 0.0 if on_diagonal else 1.0}
    try:
        return OnOneThread(lambda: linalg.splu(A, **options)), order, A
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        return None, order, A


def _attempts(A: Any) -> Iterator[tuple[Any, Array | None, bool, bool]]:
    """Ways to factorize A, the most promising first.

    Each is diag(scales) A, the scales, whether the pivots are its diagonal, and whether it is the
    only way. Pivots that left the diagonal would fill in a symmetric ordering without bound. Even
    rows suit equations in mixed units, and the given ones suit unknowns in mixed units.
    """
    is_dense, even = _is_dense(np.bincount(A.indices, minlength=A.shape[0])), _equilibration(A)
    for scales in [None] if even is None else [even, None]:
        B, is_first = _rows_scaled(A, scales), scales is even
        if is_dense.any():
            scales = _row_scales(B, is_dense) * (1 if scales is None else scales)
            B = _rows_scaled(A, scales)
        if tries_diagonal := is_first and _keeps_its_diagonal(B):
            yield B, scales, True, False
        yield B, scales, False, even is None and not tries_diagonal


def _rows_scaled(A: Any, scales: Array | None) -> Any:
    if scales is None:
        return A
    return type(A)((A.data * scales[A.indices], A.indices, A.indptr), A.shape)


class Factors:
    """The LU factors of (diag(scales) A)[order][:, order].

    They are in double precision, and so serve a right-hand side of any precision. If the matrix is
    singular, not finite, or not `definite` as declared, `lu` is None.
    """

    def __init__(self, values: Array, rows: Array, columns: Array, n: int, definite: bool) -> None:
        from scipy.sparse import csc_array, csgraph

        self._made: OnOneThread | None = None
        self.dtype, self.is_singular = np.result_type(values.dtype, float), False
        self.scales: Array | None = None
        self.order: Array = None
        if not np.isfinite(values).all():
            return
        A = csc_array((values.astype(self.dtype), (np.intc(rows), np.intc(columns))), (n, n))
        # SuperLU may write out of bounds if no values could make the pattern invertible.
        if not A.diagonal().all() and csgraph.structural_rank(A.T) < n:
            self.is_singular = not definite
            return
        if definite:
            self._made, self.order, _ = _factorized(A, True)
            if self.lu and not (
                (self.lu.perm_r == self.lu.perm_c).all() and (self.pivots.real > 0).all()
            ):
                self._made = None
            return
        least = np.inf
        for B, scales, on_diagonal, is_only in _attempts(A):
            made, order, B = _factorized(B, on_diagonal)
            if made is None:
                continue
            error = 0.0 if is_only else _backward_error(B, made.value)
            if error <= SOUND or (not on_diagonal and (error < least or self._made is None)):
                self._made, self.order, self.scales, least = made, order, scales, error
            if error <= SOUND:
                break
        self.is_singular = self._made is None

    @property
    def lu(self) -> Any:
        return self._made and self._made.value

    @functools.cached_property
    def pivots(self) -> Array:
        return self.lu.U.diagonal()

    @functools.cached_property
    def cholesky(self) -> tuple[Array, Any, Array]:
        """Of a definite matrix: the order of elimination, L, and the roots of the pivots."""
        order = self.order[np.argsort(self.lu.perm_c)]
        return order, self.lu.L.sorted_indices(), np.sqrt(self.pivots.real)

    @property
    def nbytes(self) -> int:
        return self.lu.nnz * (4 + self.dtype.itemsize) if self.lu else 0

    def _scaled(self, X: Array) -> Array:
        return X if self.scales is None else (self.scales * X.T).T

    def solve(self, B: Array, transposed: bool) -> Array:
        if self.lu is None:
            return B * np.nan
        if B.dtype.kind == "c" != self.dtype.kind:
            return self.solve(B.real, transposed) + 1j * self.solve(B.imag, transposed)
        X = (B if transposed else self._scaled(B)).astype(self.dtype)
        X[self.order] = self.lu.solve(X[self.order], "T" if transposed else "N")
        return self._scaled(X) if transposed else X

    def slogdet(self) -> tuple[Any, Any]:
        if self.lu is None:
            return (0.0, -np.inf) if self.is_singular else (np.nan, np.nan)
        parity = _parity(self.lu.perm_r[np.argsort(self.lu.perm_c)])
        size = np.log(abs(self.pivots)).sum()
        size -= 0 if self.scales is None else np.log(self.scales).sum()
        return parity * np.sign(self.pivots).prod(), size

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        if self.lu is None:
            return np.full(len(rows), np.nan)
        perm_c, perm_r = np.empty((2, self.lu.shape[0]), int)
        perm_c[self.order], perm_r[self.order] = self.lu.perm_c, self.lu.perm_r
        Z = inverse_at(self.lu.L, self.lu.U, perm_c[rows], perm_r[columns])
        return Z if self.scales is None else Z * self.scales[columns]
