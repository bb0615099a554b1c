"""Parts of a structure: members of its batch, whole rows and columns, and single entries.

Positions are counted from the start, and are NumPy arrays unless a transform hides their values.
"""

import functools
from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, conj, namespace, promote, untraced
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.structures.algebra.bands import Band
from rules.linalg.structures.algebra.narrowest import is_sparse, undeclared, unfactorized
from rules.linalg.structures.algebra.operators import (
    DenseOperator,
    dense_operator,
    operator_product,
)
from rules.linalg.structures.algebra.sparse import as_sparse, known_pattern
from rules.linalg.structures.banded import Banded, Tridiagonal
from rules.linalg.structures.conversions import floats, is_array, one_like, to_dense
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import Hermitian, PositiveDefinite, declared
from rules.linalg.structures.index_plans import Plan, planned
from rules.linalg.structures.kronecker import Kronecker
from rules.linalg.structures.low_rank import LowRankUpdate, parts
from rules.linalg.structures.methods import no_method
from rules.linalg.structures.shifted import Shifted, terms
from rules.linalg.structures.sparse import PaddedSparse, Sparse, pattern, summed_at
from rules.linalg.structures.structure import changed
from rules.linalg.structures.triangular import Triangular

# The fields that have batch axes, each with its number of other axes.
_RANKS: dict[type, dict[str, int]] = {
    Diagonal: {"diagonal": 1},
    Tridiagonal: {"lower": 1, "diagonal": 1, "upper": 1},
    Banded: {"bands": 2},
    Sparse: {"values": 1},
    Triangular: {"matrix": 2},
    Hermitian: {"matrix": 2},
    Kronecker: {"left": 2, "right": 2},
    LowRankUpdate: {"matrix": 2, "left": 2, "right": 2},
    Shifted: {"matrix": 2, "shift": 0},
}


def members(A: Any, index: tuple[Any, ...], batch: tuple[int, ...], rank: int = 2) -> Any:
    """A, broadcast to this batch, at an index that has an entry for each batch axis."""
    if is_array(A := unfactorized(A)):
        wide = base.broadcast_to(A, (*batch, *A.shape[A.ndim - rank :]))
        return base.getitem(wide, (*index, *[slice(None)] * rank))
    if isinstance(A, DenseOperator):
        return dense_operator(members(A.params, index, batch))
    if not (ranks := next((r for cls, r in _RANKS.items() if isinstance(A, cls)), None)):
        raise no_method("getitem", A, " on its batch axes")
    A = Shifted(*terms(A)) if isinstance(A, Shifted) else A
    fields = {name: x for name in ranks if (x := getattr(A, name)) is not None}
    # What the whole batch shares stays shared, provided that another field has the batch axes.
    own = {name: x for name, x in fields.items() if len(x.shape) > ranks[name]} or fields
    if not batch:
        own = dict([*fields.items()][-1:])
    return changed(A, **{name: members(x, index, batch, ranks[name]) for name, x in own.items()})


def _are_known(*positions: Array) -> bool:
    return all(isinstance(x, np.ndarray) for x in positions)


def _is_principal(rows: Array, columns: Array) -> bool:
    return _are_known(rows, columns) and np.array_equal(rows, columns)


def _is_distinct(positions: Array) -> bool:
    return _are_known(positions) and np.bincount(positions, minlength=1).max() <= 1


def _is_whole(positions: Array, n: int) -> bool:
    return _are_known(positions) and np.array_equal(positions, np.arange(n))


def _picking(A: Any, positions: Array, n: int) -> Sparse:
    """These rows of the identity, in a dtype that widens no product with A."""
    one, k = one_like(A) if floats(A) else np.ones((), np.float32), positions.shape[0]
    return Sparse(namespace(one).broadcast_to(one, (k,)) * 1, np.arange(k), positions, (k, n))


def _as_operator(A: Any, rows: Array, columns: Array) -> Any:
    m, n = A.shape[-2:]
    B = A if _is_whole(rows, m) else operator_product(_picking(A, rows, m), A)
    return B if _is_whole(columns, n) else operator_product(B, _picking(A, columns, n).mT)


@functools.singledispatch
def submatrix(A: Any, rows: Array, columns: Array) -> Any:
    """These rows and columns of A, in the narrowest structure that holds them."""
    if is_array(A):
        return base.take(base.take(A, rows, -2), columns, -1)
    if is_sparse(A) and _are_known(rows, columns):
        return submatrix(as_sparse(A), rows, columns)
    return _as_operator(A, rows, columns)


def _matches(keys: Array, wanted: Array) -> tuple[Array, Array]:
    """All pairs (k, w) for which `keys[k] == wanted[w]`, in the order of k."""
    order = np.argsort(wanted, kind="stable")
    starts, ends = (np.searchsorted(wanted[order], keys, side) for side in ("left", "right"))
    k = np.repeat(np.arange(len(keys)), counts := ends - starts)
    return k, order[np.arange(len(k)) + (ends - np.cumsum(counts))[k]]


def _selecting(_: None, i: Array, j: Array, rows: Array, columns: Array) -> Plan:
    kept, new_rows = _matches(i, rows)
    again, new_columns = _matches(j[kept], columns)
    return Plan(new_rows[again], new_columns, None, kept[again])


def _renumbered(indices: Array, positions: Array, n: int) -> Array:
    """Where each index stands among distinct positions, or -1 if it is not among them."""
    table = np.full(n, -1)
    table[positions] = np.arange(len(positions))
    return base.take(table, indices)


@submatrix.register
def _(A: Sparse, rows: Array, columns: Array) -> Any:
    A, shape = as_sparse(A), (rows.shape[0], columns.shape[0])
    if 0 in shape:
        return Sparse(A.values[..., :0], [], [], shape)
    known = None if isinstance(A, PaddedSparse) else known_pattern(A)
    if known and _are_known(rows, columns):
        plan = planned(_selecting, None, *known, rows, columns)
        return Sparse(base.take(A.values, plan.left, -1), plan.rows, plan.columns, shape)
    if not (_is_distinct(rows) and _is_distinct(columns)):
        return _as_operator(A, rows, columns)  # The number of entries is unknown.
    # A transform hides the pattern, so the entries that are left out become padding.
    i, j = map(_renumbered, pattern(A), (rows, columns), A.shape[-2:])
    xp, is_entry = namespace(i), (i >= 0) & (j >= 0)
    if isinstance(A, PaddedSparse):
        is_entry = xp.logical_and(*promote(is_entry, untraced(A.is_entry)))
    values, i, j = (base.where(is_entry, x, 0) for x in (A.values, i, j))
    return PaddedSparse(values, i, j, shape, is_entry)


@submatrix.register
def _(A: Band, rows: Array, columns: Array) -> Any:
    if _is_principal(rows, columns) and len(rows):
        if isinstance(A, Diagonal) and _is_distinct(rows):
            return Diagonal(base.take(A.diagonal, rows, -1))
        start, stop = int(rows[0]), int(rows[-1]) + 1
        if isinstance(A, Banded) and np.all(np.diff(rows) == 1):
            return changed(A, bands=A.bands[..., start:stop])
        if isinstance(A, Tridiagonal) and np.all(np.diff(rows) == 1):
            lower, upper = (d[..., start : stop - 1] for d in (A.lower, A.upper))
            return Tridiagonal(lower, A.diagonal[..., start:stop], upper)
    return submatrix(as_sparse(A), rows, columns)


@submatrix.register
def _(A: Triangular, rows: Array, columns: Array) -> Any:
    if _is_principal(rows, columns) and np.all(np.diff(rows) > 0):
        return changed(A, matrix=submatrix(A.matrix, rows, columns))
    return dense_operator(submatrix(to_dense(A), rows, columns))


@submatrix.register
def _(A: DenseOperator, rows: Array, columns: Array) -> Any:
    return dense_operator(submatrix(A.params, rows, columns))


@submatrix.register
def _(A: Factorized, rows: Array, columns: Array) -> Any:
    return submatrix(unfactorized(A), rows, columns)


@submatrix.register
def _(A: Hermitian, rows: Array, columns: Array) -> Any:
    if _is_principal(rows, columns):
        is_definite = isinstance(A, PositiveDefinite) and _is_distinct(rows)
        return declared(submatrix(A.matrix, rows, columns), is_definite)
    M = undeclared(A)
    return (_as_operator if isinstance(M, Hermitian) else submatrix)(M, rows, columns)


@submatrix.register
def _(A: LowRankUpdate, rows: Array, columns: Array) -> LowRankUpdate:
    M, L, R = parts(A)
    is_shared = A.right is None and _is_principal(rows, columns)
    right = None if is_shared else base.take(R, columns, -2)
    return LowRankUpdate(submatrix(M, rows, columns), base.take(L, rows, -2), right)


@submatrix.register
def _(A: Shifted, rows: Array, columns: Array) -> Any:
    if _is_principal(rows, columns) and _is_distinct(rows):
        return changed(A, matrix=submatrix(A.matrix, rows, columns))
    if is_sparse(A.matrix):
        return submatrix(as_sparse(A), rows, columns)
    M = unfactorized(A)
    return (_as_operator if isinstance(M, Shifted) else submatrix)(M, rows, columns)


def dense_submatrix(A: Any, rows: Array, columns: Array) -> Array:
    """These rows and columns as an array. An operator takes a product for each of the fewer."""
    if isinstance(A, Kronecker):
        p, q = A.right.shape[-2:]
        left = dense_submatrix(A.left, rows // p, columns // q)
        return base.multiply(left, dense_submatrix(A.right, rows % p, columns % q))
    B = submatrix(A, rows, columns)
    if rows.shape[0] < columns.shape[0]:
        return matrix_transpose(to_dense(matrix_transpose(B)))
    return to_dense(B)


@functools.singledispatch
def entries(A: Any, i: Array, j: Array) -> Array:
    """The entries at `(i[k], j[k])`, along the last axis. By default each takes a product."""
    if is_array(A):
        return base.getitem(A, (..., i, j))
    columns = matmul(A, to_dense(_picking(A, j, A.shape[-1]).mT))
    return base.getitem(columns, (..., i, np.arange(i.shape[0])))


def _finding(shape: tuple[int, int], rows: Array, columns: Array, i: Array, j: Array) -> Plan:
    kept, places = _matches(rows * shape[1] + columns, i * shape[1] + j)
    return Plan(i, j, places, kept)


@entries.register
def _(A: Sparse | Band, i: Array, j: Array) -> Array:
    S = as_sparse(A)
    if not ((known := known_pattern(S)) and _are_known(i, j)):
        return entries.dispatch(object)(S, i, j)
    plan = planned(_finding, S.shape[-2:], *known, i, j)
    return summed_at(base.take(S.values, plan.left, -1)[..., None], plan.places, len(i))[..., 0]


entries.register(Triangular, lambda A, i, j: entries(to_dense(A), i, j))
entries.register(DenseOperator, lambda A, i, j: entries(A.params, i, j))
entries.register(Factorized, lambda A, i, j: entries(unfactorized(A), i, j))


@entries.register
def _(A: Hermitian, i: Array, j: Array) -> Array:
    return entries(A.matrix, i, j) * 0.5 + conj(entries(A.matrix, j, i)) * 0.5


@entries.register
def _(A: Kronecker, i: Array, j: Array) -> Array:
    p, q = A.right.shape[-2:]
    return base.multiply(entries(A.left, i // p, j // q), entries(A.right, i % p, j % q))


@entries.register
def _(A: LowRankUpdate, i: Array, j: Array) -> Array:
    M, L, R = parts(A)
    products = base.multiply(base.take(L, i, -2), conj(base.take(R, j, -2)))
    return base.add(entries(M, i, j), base.sum(products, axis=-1))


@entries.register
def _(A: Shifted, i: Array, j: Array) -> Array:
    M, shift = terms(A)
    is_on_diagonal = namespace(i, j).equal(*promote(i, j))
    return base.add(entries(M, i, j), base.where(is_on_diagonal, shift[..., None], 0))
