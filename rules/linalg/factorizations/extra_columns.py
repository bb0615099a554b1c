"""The columns by which `full_matrices=True` completes a tall U, or V, to a square.

Their span has a derivative, and the rules move them no more than it requires. But if two or more
columns lie outside the range of the matrix, LAPACK's choice among the bases of that span moves in
some other way, so whatever depends on that choice gets NaN. How a loss uses the vectors of zero
singular values is judged by the pullback itself.
"""

import math
from typing import Any

from rules._internal import routines
from rules.authoring import Array, cast, detach, is_zero, matmul, namespace, strong_product
from rules.linalg.gaps import negligible
from rules.linalg.matrices import adjoint, joined


def extend(U: Array, thin_dot: Array) -> Array:
    """The tangent of U from that of its first columns, to which the others stay orthogonal."""
    k = thin_dot.shape[-1]
    if k == U.shape[-1]:
        return thin_dot
    extra_dot = -matmul(U[..., :k], matmul(adjoint(thin_dot), U[..., k:]))
    return joined(thin_dot, extra_dot, axis=-1)


def fold(U: Array, U_bar: Array, k: int) -> Array:
    """The adjoint of `extend`."""
    if k == U.shape[-1]:
        return U_bar
    return U_bar[..., :k] - matmul(U[..., k:], matmul(adjoint(U_bar[..., k:]), U[..., :k]))


def _arbitrary(U: Array, s: Array) -> Array:
    """Which columns of U, as a row of flags, are one choice among many."""
    xp, k = namespace(U), s.shape[-1]
    outside = xp.concat([negligible(s), xp.ones_like(U[..., 0, k:], dtype=xp.bool)], axis=-1)
    return (outside & (xp.sum(outside, axis=-1, keepdims=True) > 1))[..., None, :]


def guard_tangent(U: Array, s: Array, U_dot: Array) -> Array:
    """NaN in the arbitrary columns, since forward mode cannot see how they will be used."""
    if U.shape[-1] == s.shape[-1]:
        return U_dot
    xp = namespace(U)
    return strong_product(
        U_dot, xp.where(_arbitrary(U, s), xp.nan, xp.ones_like(detach(U[..., :1, :])))
    )


def guard_cotangent(U: Array, s: Array, U_bar: Any) -> Any:
    """NaN unless Uᴴ U_bar is Hermitian in the extra columns, as for a loss of their span."""
    xp, k = namespace(U), s.shape[-1]
    if U.shape[-1] < k + 2 or is_zero(U_bar):
        return U_bar
    N, N_bar = [cast(detach(M[..., k:]), U.dtype) for M in (U, U_bar)]
    # One generic vector tests the symmetry without the cubic cost of the product.
    index = xp.arange(N.shape[-1], dtype=s.dtype, device=routines.device(U))
    z = cast(xp.cos(index * index), U.dtype)[:, None]
    skew = matmul(adjoint(N), matmul(N_bar, z)) - matmul(adjoint(N_bar), matmul(N, z))
    skew, size = [xp.max(xp.abs(M), axis=(-2, -1), keepdims=True) for M in (skew, N_bar)]
    return xp.where(skew > math.sqrt(xp.finfo(U_bar.dtype).eps) * size, xp.nan, U_bar)
