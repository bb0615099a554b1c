"""Sums and products of diagonal, tridiagonal and banded matrices."""

import functools
from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.structures.banded import Banded, Tridiagonal, diagonals
from rules.linalg.structures.diagonal import Diagonal

Band = Diagonal | Tridiagonal | Banded


def widths(A: Band) -> tuple[int, int]:
    """The numbers of diagonals below and above the main one."""
    if isinstance(A, Banded):
        return A.lower, A.upper
    return (0, 0) if isinstance(A, Diagonal) else (1, 1)


def _padded(x: Array, rows: tuple[int, int], columns: tuple[int, int] = (0, 0)) -> Array:
    return base.pad(x, [*[(0, 0)] * (x.ndim - 2), rows, columns]) if any(rows + columns) else x


def as_banded(A: Band) -> Banded:
    """A as a `Banded` whose corners, which may hold anything, are zero."""
    if isinstance(A, Diagonal):
        return Banded(A.diagonal[..., None, :], 0, 0)
    if isinstance(A, Tridiagonal):
        parts = diagonals(A)
        rows = [_padded(d[..., None, :], (0, 0), (max(k, 0), max(-k, 0))) for k, d in parts.items()]
        return Banded(base.concat(rows[::-1], -2), -min(parts), max(parts))
    n = A.shape[-1]
    lower, upper = (min(width, max(n - 1, 0)) for width in widths(A))
    offsets, j = np.arange(-upper, lower + 1)[:, None], np.arange(n)
    bands = A.bands[..., A.upper - upper : A.upper + lower + 1, :]
    return Banded(base.where((j >= -offsets) & (j < n - offsets), bands, 0), lower, upper)


def _like(C: Banded, A: Band, B: Band) -> Any:
    """C as a `Tridiagonal` if it is one, unless it comes from a `Banded`."""
    if isinstance(A, Banded) or isinstance(B, Banded) or max(widths(C)) > 1:
        return C
    main = C.bands[..., C.upper, :]
    return Tridiagonal(C.bands[..., -1, :-1], main, C.bands[..., 0, 1:])


def band_sum(A: Band, B: Band) -> Band:
    if isinstance(A, Diagonal) and isinstance(B, Diagonal):
        return Diagonal(base.add(A.diagonal, B.diagonal))
    if isinstance(A, Tridiagonal) and isinstance(B, Tridiagonal):
        return Tridiagonal(
            *map(base.add, (A.lower, A.diagonal, A.upper), (B.lower, B.diagonal, B.upper))
        )
    if isinstance(A, Diagonal) and isinstance(B, Tridiagonal):
        A, B = B, A
    if isinstance(A, Tridiagonal) and isinstance(B, Diagonal):
        return Tridiagonal(A.lower, base.add(A.diagonal, B.diagonal), A.upper)
    terms = as_banded(A), as_banded(B)
    lower, upper = map(max, *map(widths, terms))
    wide = [_padded(M.bands, (upper - M.upper, lower - M.lower)) for M in terms]
    return Banded(base.add(*wide), lower, upper)


def _times(A: Banded, B: Banded) -> Banded:
    """Column j of A B is the sum of B[k, j] times column k of A, with a step for each k - j."""
    n, count = A.shape[-1], B.lower + B.upper
    columns = _padded(A.bands, (0, 0), (B.upper, B.lower))
    terms = (
        _padded(base.multiply(columns[..., r : r + n], d[..., None, :]), (r, count - r))
        for r, d in enumerate(base.unstack(B.bands, -2))
    )
    return as_banded(
        Banded(functools.reduce(base.add, terms), A.lower + B.lower, A.upper + B.upper)
    )


def band_product(A: Band, B: Band) -> Band:
    if sum(widths(A)) >= sum(widths(B)):
        return _like(_times(as_banded(A), as_banded(B)), A, B)
    C = _times(as_banded(matrix_transpose(B)), as_banded(matrix_transpose(A)))
    return _like(matrix_transpose(C), A, B)
