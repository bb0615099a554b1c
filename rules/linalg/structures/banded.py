"""Tridiagonal and banded matrices, which are solved with pivoting."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rules import base
from rules._internal import routines
from rules.authoring import (
    Array,
    conj,
    ignore_derivatives,
    like,
    namespace,
    promote,
    real_dtype,
    widened,
)
from rules.linalg.products.diagonals import diagonal, matrix_transpose, on_diagonal
from rules.linalg.structures import lapack_bands
from rules.linalg.structures.conversions import factorize, to_dense
from rules.linalg.structures.diagonal import zeros_beside
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import hermitian_form
from rules.linalg.structures.host import per_matrix
from rules.linalg.structures.methods import in_one_library, marked, product, solver
from rules.linalg.structures.structure import (
    Shape,
    Structure,
    array_shape,
    batch_of,
    changed,
    is_size,
    require_batches,
)

Diagonals = dict[int, Array]


@dataclass(frozen=True, eq=False)
class Tridiagonal(Structure):
    """The matrix with these three diagonals, of lengths n - 1, n and n - 1.

    Their cotangents are those diagonals of the dense one. If the matrix is exactly singular, the
    gradient of `det` is NaN.
    """

    lower: Array
    diagonal: Array
    upper: Array

    def _check(self) -> None:
        shapes = [array_shape(self, name, 1) for name in ("lower", "diagonal", "upper")]
        lower, n, upper = (shape[-1] for shape in shapes)
        if not lower == upper == max(n - 1, 0):
            raise ValueError(
                "Tridiagonal: the diagonals must have lengths n - 1, n and n - 1, not the shapes "
                f"{shapes[0]}, {shapes[1]} and {shapes[2]}"
            )
        require_batches("Tridiagonal", *shapes, rank=1)

    @property
    def shape(self) -> Shape:
        batches = [x.shape[:-1] for x in (self.lower, self.diagonal, self.upper)]
        return *batch_of("Tridiagonal", *batches), *[self.diagonal.shape[-1]] * 2


@dataclass(frozen=True, eq=False)
class Banded(Structure):
    """The square matrix whose entry (i, j) is `bands[..., upper + i - j, j]`, as in SciPy.

    It has `lower` diagonals below the main one and `upper` above. The two corners are not read. The
    cotangent of `bands` is that band of the dense one. It is factorized on the host. If it is
    exactly singular, the gradient of `det` is NaN.
    """

    bands: Array
    lower: int
    upper: int

    def __post_init__(self) -> None:
        for name in "lower", "upper":
            if is_size(count := getattr(self, name)):  # NumPy's unsigned integers wrap around.
                object.__setattr__(self, name, int(count))
        super().__post_init__()

    def _check(self) -> None:
        if not (is_size(self.lower) and is_size(self.upper)):
            raise ValueError("Banded: lower and upper count diagonals, and are whole numbers")
        if (shape := array_shape(self, "bands", 2))[-2] != self.lower + self.upper + 1:
            raise ValueError(
                f"Banded: bands of shape {shape} must have lower + upper + 1 rows, for the shape "
                f"{(*shape[:-2], self.lower + self.upper + 1, shape[-1])}"
            )

    @property
    def shape(self) -> Shape:
        return *self.bands.shape[:-2], *[self.bands.shape[-1]] * 2


@dataclass(frozen=True, eq=False)
class BandedLU(Factorized):
    lu: Array
    pivots: Array
    bits: int = 0
    """The precision in which `lu` was computed, which a cast of it does not raise."""


def diagonals(A: Tridiagonal | Banded) -> Diagonals:
    """The diagonals by offset, in ascending order, each broadcast to the whole batch."""
    *batch, n = A.shape[:-1]
    if isinstance(A, Tridiagonal):
        parts = zip((-1, 0, 1), in_one_library(A.lower, A.diagonal, A.upper))
        wide = {k: x if list(x.shape[:-1]) == batch else _spread(x, batch) for k, x in parts}
        return wide if n > 1 else {0: wide[0]}
    rows, reach = base.unstack(A.bands, -2), max(n - 1, 0)
    offsets = range(-min(A.lower, reach), min(A.upper, reach) + 1)
    return {k: rows[A.upper - k][..., max(k, 0) : n + min(k, 0)] for k in offsets}


def places_of(parts: Diagonals) -> tuple[Array, Array]:
    """The row and the column of each entry of these diagonals, joined end to end."""
    steps = {k: np.arange(d.shape[-1]) for k, d in parts.items()}
    rows, columns = ([i + max(s * k, 0) for k, i in steps.items()] for s in (-1, 1))
    return np.concatenate(rows), np.concatenate(columns)


def _spread(x: Array, batch: list[int]) -> Array:
    return base.broadcast_to(x, (*batch, x.shape[-1]))


def _padded(x: Array, before: int, after: int, axis: int) -> Array:
    widths = [(before, after) if a == x.ndim + axis else (0, 0) for a in range(x.ndim)]
    return base.pad(x, widths) if before or after else x


def from_diagonals(parts: Diagonals) -> Banded:
    rows = [_padded(parts[k], max(k, 0), max(-k, 0), -1) for k in sorted(parts, reverse=True)]
    return Banded(base.stack(rows, -2), -min(parts), max(parts))


def _sum(terms: Any) -> Array:
    return functools.reduce(operator.add, terms)


@product
def _(A: Tridiagonal | Banded, X: Array) -> Array:
    n = A.shape[-1]
    return _sum(
        _padded(d[..., None] * X[..., max(k, 0) : n + min(k, 0), :], max(-k, 0), max(k, 0), -2)
        for k, d in diagonals(A).items()
    )


@to_dense.register
def _(A: Tridiagonal | Banded) -> Array:
    return _sum(on_diagonal(d, A.shape[-2:], k) for k, d in diagonals(A).items())


@diagonal.register
def _(A: Tridiagonal | Banded, offset: int) -> Array:
    parts = diagonals(A)
    return parts[offset] if offset in parts else zeros_beside(parts[0], offset)


@matrix_transpose.register
def _(A: Tridiagonal) -> Tridiagonal:
    return changed(A, lower=A.upper, upper=A.lower)


@matrix_transpose.register
def _(A: Banded) -> Banded:
    return from_diagonals({-k: d for k, d in diagonals(A).items()})


@hermitian_form.register
def _(A: Tridiagonal | Banded, definite: bool) -> Tridiagonal | Banded:
    parts = diagonals(A)
    offsets = range(-max(map(abs, parts)), 1)
    below = {k: parts.get(k, 0) * 0.5 + conj(parts.get(-k, 0)) * 0.5 for k in offsets}
    if definite and A.shape[-1]:
        bands = widened(from_diagonals(ignore_derivatives(below)).bands)
        test = lambda bands: [lapack_bands.is_definite(bands)]  # noqa: E731
        [sound] = per_matrix(test, [(bands, 2)], [((1,), np.dtype(bool))])
        below = {k: marked(d, sound) for k, d in below.items()}
    parts = {**{-k: conj(d) for k, d in below.items()}, **below}
    return Tridiagonal(parts[-1], parts[0], parts[1]) if len(parts) == 3 else from_diagonals(parts)


@solver
def _(A: Tridiagonal, B: Array) -> Array:
    if A.shape[-1] < 3:
        return _solve_banded(factorize(from_diagonals(diagonals(A))), B)
    *parts, B = promote(A.lower, A.diagonal, A.upper, B)
    xp, batch = namespace(B), B.shape[:-2]
    lower, middle, upper = (xp.broadcast_to(x, (*batch, x.shape[-1])) for x in parts)
    return routines.solve_tridiagonal(lower, middle, upper, B)


def _bits(x: Array) -> int:
    return 8 * real_dtype(x).itemsize


@factorize.register
def _(A: Banded) -> BandedLU:
    clean = from_diagonals(diagonals(ignore_derivatives(A)))
    A = A if (A.lower, A.upper) == (clean.lower, clean.upper) else from_diagonals(diagonals(A))
    bands, lower, upper, n = widened(clean.bands), clean.lower, clean.upper, A.shape[-1]
    results = [((2 * lower + upper + 1, n), bands.dtype), ((n,), np.dtype(np.int32))]

    def factor(bands: Array) -> Any:
        return lapack_bands.banded_lu(bands, lower, upper) if n else (bands, [])

    lu, pivots = per_matrix(factor, [(bands, 2)], results)
    return BandedLU(A, lu, pivots, _bits(bands))


@solver
def _solve_banded(A: BandedLU, B: Array) -> Array:
    if A.bits < _bits(B):
        wider = changed(A.matrix, bands=like(A.matrix.bands, B))
        A = changed(factorize(wider), transposed=A.transposed)
    (lu, B), options = promote(A.lu, B), (A.matrix.lower, A.matrix.upper, A.transposed)

    def solved(*arrays: Array) -> list[Array]:
        return [lapack_bands.banded_solve(*arrays, *options)]  # type: ignore[call-arg]

    return per_matrix(solved, [(lu, 2), (A.pivots, 1), (B, 2)], [(B.shape[-2:], B.dtype)])[0]
