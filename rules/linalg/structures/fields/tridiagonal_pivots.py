"""A definite tridiagonal matrix as L D Lᴴ, with derivatives that run at the speed of LAPACK.

With the diagonal a and the subdiagonal b, the pivots are p[i + 1] = a[i + 1] - |b[i]|² / p[i]. Let
m = b / p, and let T have a unit diagonal and -|m|² below it. Then

    T p_dot = a_dot - 2 Re(conj(m) b_dot),    with the last term moved down by one,

and the diagonal of the inverse is T⁻ᵀ (1 / p).
"""

import numpy as np

from rules import base
from rules.authoring import (
    Array,
    Map,
    conj,
    namespace,
    narrowed,
    partials,
    primitive,
    strong_product,
    untraced,
    widened,
)
from rules.linalg.solves.general import solve
from rules.linalg.structures import lapack_bands
from rules.linalg.structures.banded import from_diagonals
from rules.linalg.structures.diagonal import real_entries
from rules.linalg.structures.host import per_matrix
from rules.linalg.systems import zero_where_tangent_is


@primitive
def pivots(a: Array, b: Array) -> Array:
    """p, for a real a with the batch axes of b. It is NaN unless the matrix is definite."""

    def on_host(a: Array, b: Array) -> list[Array]:
        bands = np.stack([a, np.append(b, 0)]).astype(np.result_type(b, float))
        L = lapack_bands.banded_cholesky(bands)
        return [L[0].real ** 2 if np.isfinite(L).all() else a * np.nan]

    wide = widened(a)
    return narrowed(
        per_matrix(on_host, [(wide, 1), (widened(b), 1)], [(a.shape[-1:], wide.dtype)])[0], a
    )


def _substituted(p: Array, b: Array, x: Array, transposed: bool = False) -> Array:
    """T⁻¹ x, or T⁻ᵀ x."""
    m, ones = base.divide(b, p[..., :-1]), namespace(untraced(p)).ones_like(untraced(p))
    T = from_diagonals({1 if transposed else -1: -real_entries(m * conj(m)), 0: ones})
    return zero_where_tangent_is(solve(T, x[..., None]), x[..., None])[..., 0]


def _in_subdiagonal(p: Array, a: Array, b: Array) -> Map:
    slopes, widths = -2 * b / p[..., :-1], [(0, 0)] * (p.ndim - 1) + [(1, 0)]

    def push(b_dot: Array) -> Array:
        return _substituted(
            p, b, base.pad(real_entries(strong_product(b_dot, conj(slopes))), widths)
        )

    return Map(push, lambda p_bar: strong_product(_substituted(p, b, p_bar, True)[..., 1:], slopes))


partials(
    pivots,
    lambda p, a, b: Map(lambda E: _substituted(p, b, E), lambda E: _substituted(p, b, E, True)),
    _in_subdiagonal,
)


def variances(a: Array, b: Array) -> Array:
    """The diagonal of the inverse."""
    p = pivots(a, b)
    return _substituted(p, b, base.divide(1, p), True)
