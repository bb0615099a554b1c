"""Estimates of the rounding error in the pullback of a factorization.

They only decide between formulas, so no derivative is taken through them.
"""

from typing import Any, NamedTuple

from rules.authoring import Array, detach, namespace
from rules.linalg.gaps import gaps, resolution
from rules.linalg.matrices import epsilon
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.small.stacks import is_long_stack

SPOILED = 0.08
"""The estimated share of rounding error in a gradient beyond which it is NaN."""


def _norms(X: Array, axis: int | tuple[int, ...]) -> Array:
    """torch's own norm is several times slower over short axes."""
    xp, X = namespace(X), detach(X)
    if is_long_stack(X):
        return xp.sqrt(xp.sum(X * X, axis=axis))
    return xp.linalg.vector_norm(X, axis=axis)


@fused_if_small
def column_norms(X: Array) -> Array:
    return _norms(X, -2)


def root_mean_square(X: Array, axis: int | tuple[int, ...]) -> Array:
    """The typical size of the entries, at any scale. The axes are kept."""
    xp = namespace(X)
    unit = xp.max(abs(X), axis=axis, keepdims=True)
    squares = abs(X / xp.where(unit == 0, 1, unit)) ** 2
    return unit * xp.sqrt(xp.mean(squares, axis=axis, keepdims=True))


def column_sizes(X: Array) -> Array:
    """The root mean square of each column, as a row."""
    return root_mean_square(X, -2)


@fused_if_small(ndim=(1, 1, 1, 2))
def well_apart(steps: Array, w: Array, norms: Array, M: Array) -> Array:
    """Flags for the steps between neighbouring values by which it is safe to divide.

    Such a step is no tie. And the rounding in columns of these `norms`, divided by it, is a
    negligible part of the quotients M.
    """
    size = _norms(M, (-2, -1))[..., None]
    return (steps > resolution(w)[..., 0]) & (4000 * epsilon(w) * norms <= size * steps)


def noise_floor(w: Array, whole: Any) -> Array:
    """The size below which a cotangent says nothing about the loss.

    It may be all rounding, as at a minimum. If it is not `whole`, another part may undo any of it.
    """
    xp = namespace(w)
    size = xp.clip(8 * resolution(w), min=256 * epsilon(w), max=1e-2)
    return xp.where((size > 0) & whole, size, xp.inf)


def local_scales(V: Array, w: Array) -> Array:
    """The size of the entries that each vector meets, as a row. In a graded matrix it is small."""
    xp, weights = namespace(V), abs(V) ** 2
    diagonal = xp.sum(weights * abs(w)[..., None, :], axis=-1, keepdims=True)
    return xp.sum(weights * diagonal, axis=-2, keepdims=True)


class Values(NamedTuple):
    """The eigenvalues or singular values, and their cotangent."""

    w: Array
    b: Array
    """The cotangent of w, as a row."""
    size: Array
    """The largest entry of the matrix's cotangent, in the basis of the vectors."""
    resolution: Array
    """The largest gap that is a tie."""
    eps: float


class Quotients(NamedTuple):
    """A matrix of quotients K / gap, of which a rule has kept some and dropped the rest."""

    K: Array
    gap: Array
    kept: Array
    sizes: Array
    """The sizes of the terms from which K was summed."""
    scales: Array
    """The sizes of the entries from which the gap was computed."""
    change: Array
    """The difference in the values' cotangents across the gap."""


def differences(
    K: Array, kept: Array, w: Array, b: Array, sizes: Array, scales: Array
) -> Quotients:
    """The quotients by w[j] - w[i]. `sizes` and `scales` are rows, with one entry a vector."""
    return Quotients(K, gaps(w), kept, (sizes + sizes.mT) / 2, scales + scales.mT, gaps(b))
