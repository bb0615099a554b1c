"""SciPy's sparse arrays and matrices."""

from typing import Any

import numpy as np
import scipy.sparse

from rules.backends.arrays import Array
from rules.backends.coordinates import Coordinates


def coordinates(x: Any) -> Coordinates | None:
    if not scipy.sparse.issparse(x) or x.ndim != 2:
        return None
    A = x.copy() if x.format in ("csr", "csc", "coo") else x.tocsr(copy=True)
    if not A.has_canonical_format:
        # Read as a matrix, a cotangent would count each duplicate again.
        (summed := A.copy()).sum_duplicates()
        A = summed if summed.nnz < A.nnz else A
    entries, form = A.tocoo(), x.format

    def refill(values: Array) -> Any:
        B = A.copy()
        B.data = np.array(values)
        return B.asformat(form)

    return Coordinates(entries.data, entries.row, entries.col, A.shape, refill)
