"""The scales and the rank test for one sparse least-squares problem, on the host.

For a tall A, the matrix K = [[alpha I, A], [Aᴴ, 0]] has about the condition number of A if alpha is
near A's least singular value, and its square if alpha is near the largest. Inverse iteration with
the factors of K finds a vector x for which |A x| / |x| is near that value. That quotient is
computed from A itself, so it is small only if A is nearly rank deficient.
"""

import functools
from typing import Any

import numpy as np

from rules.authoring import Array
from rules.linalg.iterative.loops import nonzero, probes
from rules.linalg.structures.augmented_factors import NormalEquations, iterated, quotient
from rules.linalg.structures.superlu import Factors

_FIRST_ALPHA = 2.0**-20
_DOUBTFUL = 1e-6
"""If the least singular value is below this, other scales of the rows and columns are tried."""
_ROUNDING = 512 * np.finfo(float).eps
"""A singular value up to this may be the rounding of the factors."""


def _reciprocals(sizes: Array) -> Array:
    """Powers of two, which scale without rounding, and 1 for a size of 0."""
    return np.ldexp(1.0, np.clip(1 - np.frexp(nonzero(sizes))[1], -1000, 1000))


def _scaled(A: Any, rows: Array | None = None, columns: Array | None = None) -> Any:
    A = A.copy()
    for scales, places in (rows, A.row), (columns, A.col):
        A.data *= 1 if scales is None else scales[places]
    return A


def _unit_scales(A: Any, places: Array, count: int) -> Array:
    """The scales that bring the largest entry of each row, or of each column, between 1 and 2."""
    sizes = np.zeros(count)
    np.maximum.at(sizes, places, abs(A.data))
    return _reciprocals(sizes)


def _logarithmic_row_scales(A: Any) -> Array:
    """The row scales of those that minimize the squared logarithms of the scaled entries.

    Unlike scales from the largest entries, they undo any units of both the rows and the columns.
    """
    from scipy.sparse import csr_array, linalg

    (m, n), entries = A.shape, np.tile(np.arange(A.nnz), 2)
    places = np.concatenate([A.row, m + A.col])
    weights = nonzero(np.bincount(places, minlength=m + n)) ** -0.5
    sums = csr_array((weights[places], (entries, places)), (A.nnz, m + n))
    exponents = weights * linalg.lsqr(sums, np.log2(abs(A.data)), iter_lim=100)[0]
    return np.exp2(-np.clip(np.round(exponents[:m]), -500, 500))


def _inverse_step(factors: Factors, m: int, x: Array) -> Array:
    return factors.solve(np.vstack([np.zeros((m, 1)), x]), False)[m:]


def _least_singular_value(A: Any, is_empty: Array) -> float:
    """An estimate from above, for entries up to 2 and without the empty columns. 0 if singular."""
    normal = NormalEquations(used := A.tocsr()[:, ~is_empty])
    if (value := quotient(used, normal.weakest)) <= _ROUNDING or normal.steps:
        return value
    (m, n), alpha = A.shape, _FIRST_ALPHA
    along = np.arange(m + n)
    places = np.concatenate([along, A.row, m + A.col]), np.concatenate([along, m + A.col, A.row])
    x = probes(np.zeros((n, 1)), 0) * ~is_empty[:, None]
    for _ in range(4):
        values = np.concatenate([np.full(m, alpha), is_empty, A.data, A.data.conj()])
        factors = Factors(values, *places, m + n, False)
        x = iterated(functools.partial(_inverse_step, factors, m), x)
        if not np.isfinite(x).all():
            return 0.0
        value = quotient(A, x)
        if not 0 < value < alpha / 256:
            break
        alpha = value
    return value


def _with_rows_first(A: Any, rows: Array | None, is_empty: Array) -> tuple[float, Array, float]:
    """Scale the rows so, then the columns, and then the rows again.

    It gives the least singular value then, the column scales, and the spread of the row scales.
    """
    (m, n), is_used = A.shape, np.bincount(A.row, minlength=A.shape[0]) > 0
    columns = _unit_scales(_scaled(A, rows), A.col, n)
    A = _scaled(A, columns=columns)
    rows = _unit_scales(A, A.row, m)
    spread = rows[is_used].max() / rows[is_used].min()
    return _least_singular_value(_scaled(A, rows), is_empty), columns / abs(A.data).max(), spread


def scales(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> list[Array]:
    """For a tall matrix: its column scales, the diagonal of K, and whether it has full rank.

    The rank is judged with rows and columns of one size, so neither weights nor units affect it.
    A column with no stored entries is left out, and has 1 on the diagonal of K.
    """
    from scipy.sparse import coo_array

    (m, n), eps = shape, np.finfo(values.dtype).eps
    is_empty = np.bincount(columns, minlength=n) == 0
    if not np.isfinite(values).all():
        return [np.full(n, np.nan), np.ones(m + n), np.ones(())]
    A = coo_array((values.astype(np.result_type(values, float)), (rows, columns)), shape).tocsr()
    A.eliminate_zeros()
    A = A.tocoo()
    if not A.nnz:
        return [np.ones(n), np.ones(m + n), np.float64(is_empty.all())]
    best = _with_rows_first(A, None, is_empty)
    if best[0] < _DOUBTFUL:
        other = _with_rows_first(A, _logarithmic_row_scales(A), is_empty)
        best = other if other[0] > 16 * best[0] else best
    (value, units, spread), has_full_rank = best, best[0] > max(8 * eps, _ROUNDING)
    units = _reciprocals(1 / units)
    if has_full_rank and spread > 16:
        value = _least_singular_value(_scaled(A, columns=units), is_empty) or value / spread
    alpha = 1 / _reciprocals(np.float64(value / 2))
    return [units, np.concatenate([np.full(m, alpha), is_empty]), np.float64(has_full_rank)]
