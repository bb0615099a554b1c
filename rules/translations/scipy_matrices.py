"""Translations of SciPy's special matrices, packed LU factors, Hermitian bands and Schur form."""

import itertools
import math
from typing import Any

import numpy as np
import scipy.linalg

from rules import base, linalg
from rules.authoring import (
    Array,
    Known,
    Map,
    Option,
    common_shape,
    is_complex,
    linear_rule,
    namespace,
    partials,
    primitive,
    untraced,
)
from rules.linalg.factorizations import schur_on_host
from rules.linalg.factorizations.schur_form import lapack_factors, schur_from_factors
from rules.linalg.structures.host import per_matrix
from rules.translations import Translations, uncovered
from rules.translations.matrices import array_of, constant
from rules.translations.signs import is_numpy


def _at_least(ndim: int, a: Any) -> Array:
    a = array_of(a)
    return a if a.ndim >= ndim else base.reshape(a, (1,) * (ndim - a.ndim) + tuple(a.shape))


def _in_one_batch(name: str, arrays: list[Array], rank: int) -> list[Array]:
    batch = common_shape(f"scipy.linalg.{name}", *[a.shape[:-rank] for a in arrays])
    shapes = [(*batch, *a.shape[-rank:]) for a in arrays]
    return [a if a.shape == s else base.broadcast_to(a, s) for a, s in zip(arrays, shapes)]


def _padded(A: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
    return base.pad(A, [*[(0, 0)] * (A.ndim - 2), rows, columns])


def _block_diag(*arrs: Any) -> Array:
    blocks = _in_one_batch("block_diag", [_at_least(2, a) for a in arrs or [np.empty(0)]], 2)
    ends = np.cumsum([0, *[A.shape[-1] for A in blocks]]).tolist()
    margins = [(start, ends[-1] - stop) for start, stop in itertools.pairwise(ends)]
    return base.concat([_padded(A, (0, 0), m) for A, m in zip(blocks, margins)], axis=-2)


@primitive
def _windows(x: Array, *, rows: int) -> Array:
    """The matrix of the x[i + j]. Copies of x shift when cut into rows that are one longer."""
    xp, (*batch, length) = namespace(x), x.shape
    if rows > (columns := length + 1 - rows):
        return _windows(x, rows=columns).mT
    copies = xp.broadcast_to(x[..., None, :], (*batch, rows + 1, length))
    line = xp.reshape(copies, (*batch, (rows + 1) * length))[..., : rows * (length + 1)]
    return xp.asarray(xp.reshape(line, (*batch, rows, length + 1))[..., :columns], copy=True)


def _antidiagonal_sums(Y: Array) -> Array:
    """The transpose of `_windows`. Rows that are one shorter shift the other way."""
    xp, Y = namespace(Y), Y if Y.shape[-2] <= Y.shape[-1] else Y.mT
    *batch, m, n = Y.shape
    line = xp.reshape(xp.concat([Y, xp.zeros_like(Y[..., :m])], axis=-1), (*batch, m * (m + n)))
    return xp.sum(xp.reshape(line[..., : m * (m + n - 1)], (*batch, m, m + n - 1)), axis=-2)


linear_rule(_windows, lambda y_bar, x, rows: _antidiagonal_sums(y_bar))


def _from_edges(name: str, c: Array, r: Array) -> Array:
    """The Hankel matrix with the first column c, and the last row r but for its first entry."""
    c, r = _in_one_batch(name, [c, r], 1)
    m, n = c.shape[-1], r.shape[-1]
    entries = base.concat([c, r[..., 1:]], axis=-1)
    if not m * n:
        return base.reshape(entries[..., :0], (*c.shape[:-1], m, n))
    return _windows(entries, rows=m)


def _toeplitz(c: Any, r: Any = None) -> Array:
    c = _at_least(1, c)
    if r is None:
        r = base.conj(c) if is_complex(untraced(c)) else c
    return base.flip(_from_edges("toeplitz", base.flip(c, axis=-1), _at_least(1, r)), axis=-2)


def _circulant(c: Any) -> Array:
    c = _at_least(1, c)
    return _toeplitz(c, base.concat([c[..., :1], base.flip(c[..., 1:], axis=-1)], axis=-1))


def _for_lapack(*given: Any) -> list[Array]:
    """The arrays, which if they are NumPy's take the dtype in which SciPy computes."""
    arrays = [*map(array_of, given)]
    if not is_numpy(*arrays):
        return arrays
    dtype = scipy.linalg.find_best_blas_type([*map(np.asarray, untraced(arrays))])[1]
    return [a if a.dtype == dtype else base.astype(a, dtype) for a in arrays]


def _exchanges(places: Array, count: int) -> list[int]:
    """LAPACK's pivots, for the permutation that takes row i to `places[i]`."""
    goals, rows, pivots = places.tolist(), np.argsort(places).tolist(), []
    for j in range(count):
        pivots.append(i := rows[j])
        goals[i], rows[goals[j]] = goals[j], i
    return pivots


def _lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    places, L, U = linalg.lu(*_for_lapack(a := array_of(a)), p_indices=True)
    (m, k), n = L.shape[-2:], U.shape[-1]
    packed = _padded(base.tril(L, -1), (0, 0), (0, n - k)) + _padded(U, (0, m - k), (0, 0))
    like = (k,), np.dtype(np.int32)
    [pivots] = per_matrix(lambda p: [_exchanges(p, k)], [(constant(places), 1)], [like])
    return packed if k else base.astype(packed, a.dtype), pivots


def _row_order(pivots: Array, inverse: bool) -> Array:
    """The rows of A in the order in which L U has them, or the inverse permutation."""
    rows = [*range(len(pivots))]
    for j, i in enumerate(pivots.tolist()):
        if not 0 <= i < len(rows):
            raise ValueError(f"scipy.linalg.lu_solve: the pivot {i} is not one of {len(rows)} rows")
        rows[j], rows[i] = rows[i], rows[j]
    return np.argsort(rows) if inverse else rows


def _rows_of(X: Array, order: Array) -> Array:
    ndim = max(X.ndim, order.ndim + 1)
    return base.take_along_axis(_at_least(ndim, X), _at_least(ndim, order[..., None]), axis=-2)


def _lu_solve(
    lu_and_piv: Any, b: Any, trans: Option = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    (lu, piv), name = lu_and_piv, "scipy.linalg.lu_solve"
    (lu, b), piv = _for_lapack(lu, b), constant(array_of(piv))
    if trans not in (0, 1, 2):
        raise ValueError(f"{name}: trans must be 0, 1 or 2, not {trans!r}")
    lengths = {*lu.shape[-2:], *piv.shape[-1:], *b.shape[-2:][:1]}
    if len(lengths) > 1 or lu.ndim < 2 or not (piv.ndim and b.ndim):
        shapes = ", ".join(str(tuple(x.shape)) for x in (lu, piv, b))
        raise ValueError(f"{name}: the shapes of lu, piv and b are incompatible: {shapes}")
    like = piv.shape[-1:], np.dtype(np.int32)
    [order] = per_matrix(lambda p: [_row_order(p, bool(trans))], [(piv, 1)], [like])
    X = b[:, None] if b.ndim == 1 else b
    X = X if trans else _rows_of(X, order)
    for lower in (False, True) if trans else (True, False):
        X = linalg.solve_triangular(lu, X, trans, lower, lower)
    X = _rows_of(X, order) if trans else X
    return X[..., 0] if b.ndim == 1 else X


def _solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Array:
    """The matrix is the Hermitian part of a triangle whose outer bands are doubled."""
    ab, b = _for_lapack(ab, b)
    if ab.ndim < 2 or not ab.shape[-2]:
        raise ValueError(f"scipy.linalg.solveh_banded: ab of shape {tuple(ab.shape)} has no bands")
    outer = ab.shape[-2] - 1
    if lower:
        A = linalg.Banded(base.concat([ab[..., :1, :], 2 * ab[..., 1:, :]], axis=-2), outer, 0)
    else:
        A = linalg.Banded(base.concat([2 * ab[..., :-1, :], ab[..., -1:, :]], axis=-2), 0, outer)
    return linalg.solve(linalg.PositiveDefinite(A), b)


@primitive
def _split_basis(A: Array, *, factors: Known, count: int) -> Array:
    """Z, of which only the span of the first `count` columns, and of the others, has a derivative.

    It takes NumPy's matrices. The other `factors` are T and A, as in `schur_from_factors`.
    """
    return 1 * factors[1]


def _by_subspaces(Z: Array, A: Array, *, factors: Known, count: int) -> Map:
    def pull(Z_bar: Array) -> Array:
        G, T = Z.conj().T @ Z_bar, Z.conj().T @ A @ Z
        S, first, rest = G - G.conj().T, slice(count), slice(count, None)
        # The loss must not change when the columns of either group are mixed among themselves.
        limit = np.finfo(Z.dtype).eps ** (2 / 3) * abs(constant(G)).max()
        is_invariant = all(abs(constant(S)[i, i]).max() <= limit for i in (first, rest))
        X = linalg.solve_sylvester(
            T[rest, rest].conj().T, -T[first, first].conj().T, S[rest, first]
        )
        return Z[:, rest] @ X @ Z[:, first].conj().T * (-1 if is_invariant else math.nan)

    return Map(lambda A_dot: math.nan * Z @ A_dot, pull)


partials(_split_basis, _by_subspaces)


def _schur(
    a: Any,
    output: str = "real",
    lwork: int | None = None,
    overwrite_a: bool = False,
    sort: Any = None,
    check_finite: bool = True,
) -> tuple:
    """The factors are SciPy's own, so the phases of complex ones follow no convention."""
    a, counts = array_of(a), list[Any]()
    if is_numpy(a):
        B = constant(a)
        T, Z, *counts = scipy.linalg.schur(B, output, lwork, sort=sort, check_finite=check_finite)
        B = B.astype(T.dtype)
    elif sort is None:
        T, Z, B = lapack_factors(a, output)
    else:
        uncovered("scipy.linalg.schur", sort=sort)
    any_phase = is_complex(T) and T.shape[-1] > 1
    form, basis = schur_from_factors(a, factors=(T, Z, B), any_phase=any_phase)
    if counts and T.ndim == 2 and schur_on_host.has_only_subspaces(T, Z, B, int(counts[0])):
        basis = _split_basis(a, factors=(T, Z, B), count=int(counts[0]))
    return form, basis, *counts


MATRICES: Translations = {
    "block_diag": _block_diag,
    "toeplitz": _toeplitz,
    "circulant": _circulant,
    "lu_factor": _lu_factor,
    "lu_solve": _lu_solve,
    "solveh_banded": _solveh_banded,
    "schur": _schur,
}
