"""`A[index]` for a structure, with NumPy's meaning.

The index is split into its part for the batch axes, its rows and its columns. A result that is a
matrix of whole rows and columns is a structure. Single entries, rows and columns are arrays.
"""

import math
from typing import Any

import numpy as np

from rules import base
from rules._internal import NoRuleError, describe, is_floating, map_leaves, routines
from rules.authoring import Array, namespace, require, untraced
from rules.base.manipulation.selections import ALL, axes_consumed, entry_of, is_mask, parse
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.structures.algebra.submatrices import dense_submatrix, entries, members, submatrix
from rules.linalg.structures.conversions import floats, is_array
from rules.linalg.structures.structure import Structure


def _entry(name: str, given: Any) -> Any:
    """An entry of an index, in NumPy if its values are known."""
    entry = entry_of(name, untraced(given))
    known = routines.known_indices(entry) if is_array(entry) else None
    if known is None and is_mask(entry):
        raise TypeError(f"{name}: a traced mask leaves the shape of the result unknown")
    return entry if known is None else entry_of(name, known)


def _by_axis(index: list[Any], ndim: int) -> list[Any]:
    """The same index, with an entry of its own for each axis. An ellipsis stands for no axis."""
    spare, spelled = list[Any]([ALL] * (ndim - sum(map(axes_consumed, index)))), list[Any]()
    for entry in index:
        if entry is ...:
            spelled, spare = spelled + (spare or [...]), []
        else:
            spelled += np.nonzero(entry) if is_mask(entry) and entry.ndim else [entry]
    return spelled + spare


def _positions(entry: Any, n: int) -> Array:
    """The positions that an entry names on an axis of length n, counted from the start."""
    if isinstance(entry, slice):
        return np.arange(*entry.indices(n))
    entry = np.asarray(entry, np.intp) if isinstance(entry, (int, np.ndarray)) else entry
    xp = namespace(entry)
    entry = xp.astype(entry, xp.arange(1).dtype)
    return xp.where(entry < 0, entry + n, entry)


def _checked(name: str, A: Any, lines: tuple[Array, Array]) -> Any:
    """A, after checking the positions whose values will be known only when the program runs."""
    for positions, n in zip(lines, A.shape[-2:]):
        if not isinstance(positions, np.ndarray):
            error = IndexError(f"{name}: an index is out of range for an axis of length {n}")
            A = _requiring((positions >= 0) & (positions < n), error, A)
    return A


def _requiring(flags: Array, error: Exception, A: Any) -> Any:
    """A, with a check that a compiler cannot drop, since its arrays depend on it."""
    if not floats(A):
        require(flags, error)
    return map_leaves(lambda x: require(flags, error, result=x), A, _is_float)


def _is_float(x: Any) -> bool:
    return is_array(x) and is_floating(x)


def _is_grid(batch: list[Any], rows: Any, columns: Any) -> bool:
    """Whether these are shaped as by `np.ix_`, so that they pair each row with each column."""
    if not (is_array(rows) and is_array(columns) and rows.ndim >= 2 and columns.ndim):
        return False
    if rows.shape[-1] != 1 or {*rows.shape[:-2], *columns.shape[:-1]} - {1}:
        return False
    arrays, ndim = [e for e in batch if is_array(e)], max(rows.ndim, columns.ndim)
    picks = [is_array(e) or type(e) is int for e in batch]
    # NumPy moves the indexed axes to the front if a slice stands between them.
    if picks != sorted(picks) or ndim > max([2, *[e.ndim for e in arrays]]):
        return False
    return all(e.ndim >= 2 and e.shape[-2:] == (1, 1) for e in arrays)


def _as_structure(A: Any, batch: list[Any], rows: Any, columns: Any, lines: Any) -> Any:
    """The result if its last two axes are the rows and the columns, and otherwise None."""
    picked = [e for e in (rows, columns) if not isinstance(e, slice)]
    is_flipped = False
    if _is_grid(batch, rows, columns):
        batch = [e[..., 0, 0] if is_array(e) else e for e in batch]
    elif picked:
        if len(picked) > 1 or getattr(picked[0], "ndim", 0) != 1 or any(map(is_array, batch)):
            return None
        # An integer counts as an array beside one. Apart from it, it moves that axis to the front.
        picks = [type(e) is int for e in batch]
        if any(picks) and (picked[0] is columns or picks != sorted(picks)):
            if not all(picks):
                return None
            is_flipped = True
    A = members(A, tuple(batch), tuple(A.shape[:-2])) if any(e is not ALL for e in batch) else A
    if rows is ALL and columns is ALL:
        return A
    B = submatrix(A, *[x.reshape(-1) for x in lines])
    return matrix_transpose(B) if is_flipped else B


@base.getitem.register
def _(A: Structure, index: Any) -> Any:
    name, shape = describe(A), tuple(A.shape)
    given = [_entry(name, e) for e in (index if isinstance(index, tuple) else (index,))]
    given = [ALL if isinstance(e, slice) and e == ALL else e for e in given]
    parse(name, shape, tuple(given))  # For its checks.
    spelled = _by_axis(given, len(shape))
    r, c = [k for k, entry in enumerate(spelled) if axes_consumed(entry)][-2:]
    rows, columns, batch = spelled[r], spelled[c], spelled[:r]
    lines = _positions(rows, shape[-2]), _positions(columns, shape[-1])
    A, has_slice = _checked(name, A, lines), isinstance(rows, slice) or isinstance(columns, slice)

    is_sliced = isinstance(rows, slice) and isinstance(columns, slice)
    picks = [k for k, e in enumerate(spelled) if is_array(e) or type(e) is int]
    is_parted = not is_sliced and any(e is ... for e in spelled[min(picks) : max(picks)])
    if not is_parted and all(e is ... for e in spelled[r + 1 : c] + spelled[c + 1 :]):
        batch = batch if is_sliced else [e for e in batch if e is not ...]
        if (B := _as_structure(A, batch, rows, columns, lines)) is not None:
            return B
    is_line = type(rows) is int or type(columns) is int or not min(x.ndim for x in lines)
    if is_sliced or (has_slice and not (is_line or any(map(is_array, batch)))):
        raise NoRuleError(
            f"{name}: the last two axes of this selection are not rows and columns, so it would be "
            "dense. Index one axis at a time, or use `to_dense`."
        )

    # A table of the entries that are read. The same kind of index then lays them out as NumPy does.
    i, j = lines
    if has_slice:
        table = dense_submatrix(A, i.reshape(-1), j.reshape(-1))
        spelled[r], spelled[c] = _renumbered(rows, i.shape), _renumbered(columns, j.shape)
    else:
        common = np.broadcast_shapes(i.shape, j.shape)
        places = [namespace(x).broadcast_to(x, common).reshape(-1) for x in lines]
        table = entries(A, *places)[..., None]
        spelled[r], spelled[c] = _renumbered(rows, common), 0
    return base.getitem(table, tuple(spelled))


def _renumbered(entry: Any, shape: tuple[int, ...]) -> Any:
    """An entry of the same kind that reads the whole of an axis of the table."""
    if isinstance(entry, slice):
        return ALL
    return np.arange(math.prod(shape)).reshape(shape)
