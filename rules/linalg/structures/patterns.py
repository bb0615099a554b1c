"""Determinants of a matrix that is given by entries on a pattern.

The slope of log det A in the entry (i, j) is G = A⁻¹[j, i], which the factors give on the pattern
alone. Along E, the inverse moves by -A⁻¹ E A⁻¹, the corner of the inverse of [[A, E], [0, A]]. That
matrix is sparse too, so G gives its own derivatives.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules import base
from rules._internal import nan_unless_masked, routines
from rules.authoring import (
    Array,
    Known,
    Map,
    ZeroTangent,
    conj,
    ignore_derivatives,
    is_complex,
    is_zero,
    namespace,
    narrowed,
    partials,
    primitive,
    real_dtype,
    real_part,
    scalar_if_0d,
    strong_product,
    untraced,
    widened,
)
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import SlogdetResult, slogdet
from rules.linalg.matrices import epsilon
from rules.linalg.structures import lapack_bands
from rules.linalg.structures.banded import BandedLU, Tridiagonal, diagonals, places_of
from rules.linalg.structures.conversions import factorize
from rules.linalg.structures.host import per_matrix
from rules.linalg.structures.methods import for_type
from rules.linalg.structures.sparse import Sparse, pattern, together
from rules.linalg.structures.sparse_factors import SparseLU, sparse_slogdet, sparse_slopes
from rules.linalg.structures.structure import changed

Patterned = Tridiagonal | BandedLU | SparseLU


def _matrix(F: Patterned) -> Any:
    return F if isinstance(F, Tridiagonal) else F.matrix


def _values(F: Patterned) -> Array:
    A = _matrix(F)
    return A.values if isinstance(A, Sparse) else base.concat([*diagonals(A).values()], -1)


def _pattern(F: Patterned) -> tuple[Array, Array]:
    A = _matrix(F)
    return pattern(A) if isinstance(A, Sparse) else places_of(diagonals(A))


def _sign_and_size(values: Array, F: Patterned) -> Sequence[Array]:
    xp, values = namespace(values), widened(values)
    if not F.shape[-1]:
        return xp.prod(values, axis=-1), real_part(xp.sum(values, axis=-1))
    if isinstance(F, SparseLU):
        return sparse_slogdet(F)
    results = [((), values.dtype), ((), real_dtype(values))]
    if isinstance(F, Tridiagonal):
        return per_matrix(lapack_bands.tridiagonal_slogdet, [(values, 1)], results)

    def from_pivots(diagonal: Array, pivots: Array) -> Any:
        return lapack_bands.slogdet_of(diagonal, pivots != np.arange(len(pivots)))

    diagonal = F.lu[..., F.matrix.lower + F.matrix.upper, :]
    return per_matrix(from_pivots, [(diagonal, 1), (F.pivots, 1)], results)


@primitive
def _slopes(values: Array, *, F: Known) -> Array:
    """G, for the matrix F that has these values. It is NaN if that is singular."""
    if not values.shape[-1]:
        return 1 * values
    if isinstance(F, Tridiagonal):
        result = [(values.shape[-1:], values.dtype)]
        return per_matrix(lambda v: [lapack_bands.tridiagonal_slopes(v)], [(values, 1)], result)[0]
    if isinstance(F, BandedLU):
        F = factorize(Sparse(values, *_pattern(F), F.shape[-2:]))
    return sparse_slopes(F)


def _change_in_slopes(G: Array, values: Array, E: Array, F: Patterned) -> Array:
    xp, n, (rows, columns) = namespace(values, E), F.shape[-1], _pattern(F)
    if not values.shape[-1]:
        return E
    a, e = (xp.max(abs(x), axis=-1, keepdims=True) for x in ignore_derivatives((values, E)))
    # No pivot may come from E, though A's last ones are as small as 1 / cond(A). Single precision
    # has too little range for that, but its factors have digits to spare.
    small = 2.0**-20 * xp.where((a > 0) & (e > 0), a / e, 1)
    if epsilon(a) < 1e-10:
        has_room = (a > 1e-200) & (a < 1e200) & (small > 1e-200)
        small = xp.where(has_room, 2.0**-100 * small, small)
    blocks = base.concat([values, values, small * E, xp.zeros_like(values)], -1)
    rows = together(together(rows, rows + n), together(rows, rows + n))
    columns = together(together(columns, columns + n), together(columns + n, columns))
    big = factorize(Sparse(ignore_derivatives(blocks), rows, columns, (2 * n, 2 * n)))
    return _slopes(blocks, F=big)[..., -values.shape[-1] :] / small + 0 * ignore_derivatives(G)


def _in_values(G: Array, values: Array, F: Patterned) -> Map:
    """The second derivative of a holomorphic function is its own adjoint, between conjugates."""
    return Map(
        lambda E: _change_in_slopes(G, values, E, F),
        lambda G_bar: conj(_change_in_slopes(G, values, conj(G_bar), F)),
    )


partials(_slopes, _in_values)


def with_diagonal(F: SparseLU) -> SparseLU:
    """F with a diagonal of stored zeros after its values. The factors stay as they are."""
    A, n, (rows, columns) = F.matrix, F.shape[-1], pattern(F.matrix)
    zeros = routines.new_zeros(untraced(A.values), (*A.shape[:-2], n))
    steps = namespace(rows).arange(n, dtype=rows.dtype, device=routines.device(rows))
    places = together(rows, steps), together(columns, steps)
    return changed(F, matrix=Sparse(base.concat([A.values, zeros], -1), *places, (n, n)))


def diagonal_slopes(F: Patterned) -> Array:
    """The diagonal of the inverse: the slopes of log det in the entries of the diagonal."""
    if isinstance(F, SparseLU):
        start, F = F.matrix.values.shape[-1], with_diagonal(F)
    else:
        start = sum(d.shape[-1] for k, d in diagonals(_matrix(F)).items() if k < 0)
    values = _values(F)
    slopes = _slopes(widened(values), F=ignore_derivatives(F))
    return narrowed(slopes[..., start : start + F.shape[-1]], values)


def _along(slopes: Array) -> Map:
    return Map(
        lambda E: base.sum(strong_product(E, slopes), axis=-1),
        lambda y_bar: strong_product(y_bar[..., None], conj(slopes)),
    )


@primitive
def _det(values: Array, *, F: Known) -> Array:
    sign, size = _sign_and_size(values, F)
    return scalar_if_0d(narrowed(sign * namespace(size).exp(size), values))


@primitive
def _slogdet(values: Array, *, F: Known) -> SlogdetResult:
    return SlogdetResult(*[scalar_if_0d(narrowed(x, values)) for x in _sign_and_size(values, F)])


def _logarithmic(y: SlogdetResult, values: Array, F: Patterned) -> Map:
    """log det has the real part `logabsdet`, and the angle of `sign` as its imaginary part."""

    singular = y.logabsdet == -math.inf

    def push_both(E: Array) -> tuple:
        dot = _along(_slopes(values, F=F)).push(nan_unless_masked(E, singular[..., None]))
        return (dot.imag * 1j * y.sign if is_complex(dot) else ZeroTangent()), real_part(dot)

    def pull_both(bars: Any) -> Array:
        bar = bars[1] + (bars[0] * conj(y.sign)).imag * 1j if is_complex(values) else bars[1]
        if is_zero(bar):
            return bar
        return _along(_slopes(values, F=F)).pull(nan_unless_masked(bar, singular))  # type: ignore[misc]

    return Map(push_both, pull_both)


partials(_slogdet, _logarithmic)


def _cofactors(y: Array, values: Array, F: Patterned) -> Map:
    """det G, in two steps, since it may be in range where det is not."""
    sign, size = _slogdet(widened(values), F=F)
    root = base.exp(size / 2)[..., None]
    return _along(narrowed(sign[..., None] * root * (root * _slopes(values, F=F)), values))


partials(_det, _cofactors)

for cls in Tridiagonal, BandedLU, SparseLU:
    for_type(cls, lambda f, A: _det(_values(A), F=ignore_derivatives(A)), det)
    for_type(cls, lambda f, A: _slogdet(_values(A), F=ignore_derivatives(A)), slogdet)
