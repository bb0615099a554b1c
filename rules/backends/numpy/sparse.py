"""SciPy's sparse arrays and matrices."""

from typing import Any

import numpy as np
import scipy.sparse

from rules.backends.arrays import Array
from rules.backends.coordinates import Coordinates


def _of_diagonals(x: Any) -> Coordinates:
    """SciPy's own conversions of DIA drop the stored zeros, which have a cotangent."""
    (m, n), offsets = x.shape, x.offsets.copy()
    columns = np.broadcast_to(np.arange(x.data.shape[1]), x.data.shape)
    rows = columns - offsets[:, None]
    is_entry = (rows >= 0) & (rows < m) & (columns < n)

    def refill(values: Array) -> Any:
        data = np.zeros(is_entry.shape, (values := np.asarray(values)).dtype)
        data[is_entry] = values
        return type(x)((data, offsets.copy()), (m, n))

    return Coordinates(x.data[is_entry], rows[is_entry], columns[is_entry], (m, n), refill)


def coordinates(x: Any) -> Coordinates | None:
    if not scipy.sparse.issparse(x) or x.ndim != 2:
        return None
    if (form := x.format) == "dia":
        return _of_diagonals(x)
    A = x.copy() if form in ("csr", "csc", "coo", "bsr") else x.tocsr(copy=True)
    if not A.has_canonical_format:
        # Read as a matrix, a cotangent would count each duplicate again.
        (summed := A.copy()).sum_duplicates()
        A = summed if summed.nnz < A.nnz else A
    entries = A.tocoo()

    def refill(values: Array) -> Any:
        B = A.copy()
        B.data = np.array(values).reshape(B.data.shape)
        return B.asformat(form)

    return Coordinates(entries.data, entries.row, entries.col, A.shape, refill)
