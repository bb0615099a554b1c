"""SciPy's sparse arrays and matrices."""

from typing import Any

import numpy as np
import scipy.sparse

from rules.backends.arrays import Array
from rules.backends.coordinates import Coordinates


def _of_diagonals(x: Any) -> Coordinates:
    """The entries of a DIA matrix.

    SciPy's conversions would drop its stored zeros, which need a cotangent too.
    """
    (m, n), offsets = x.shape, x.offsets.copy()
    columns = np.broadcast_to(np.arange(x.data.shape[1]), x.data.shape)
    rows = columns - offsets[:, None]
    is_entry = (rows >= 0) & (rows < m) & (columns < n)

    def refill(values: Array) -> Any:
        data = np.zeros(is_entry.shape, (values := np.asarray(values)).dtype)
        data[is_entry] = values
        return type(x)((data, offsets.copy()), (m, n))

    return Coordinates(x.data[is_entry], rows[is_entry], columns[is_entry], (m, n), refill)


def from_coordinates(values: Any, rows: Any, columns: Any, shape: Any, form: str) -> Any:
    """A sparse array in the format `form`, which shares no memory with `values`."""
    return scipy.sparse.coo_array((np.array(values), (rows, columns)), shape).asformat(form)


def coordinates(x: Any) -> Coordinates | None:
    if not scipy.sparse.issparse(x) or x.ndim != 2:
        return None
    if (form := x.format) == "dia":
        return _of_diagonals(x)
    A = x.copy() if form in ("csr", "csc", "coo", "bsr") else x.tocsr(copy=True)
    if not A.has_canonical_format:
        # Duplicates are summed first. Otherwise each would get the whole cotangent of its entry,
        # and the cotangent matrix would add those up.
        (summed := A.copy()).sum_duplicates()
        A = summed if summed.nnz < A.nnz else A
    entries = A.tocoo()

    def refill(values: Array) -> Any:
        B = A.copy()
        B.data = np.array(values).reshape(B.data.shape)
        return B.asformat(form)

    return Coordinates(entries.data, entries.row, entries.col, A.shape, refill)
