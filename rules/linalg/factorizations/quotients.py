"""What the pullback of a decomposition knows of the values and of the quotients by their gaps."""

from typing import NamedTuple

from rules.authoring import Array
from rules.linalg.gaps import gaps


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
    """Of the terms from which K was summed."""
    scales: Array
    """Of the entries from which the gap was computed."""
    change: Array
    """The difference in the values' cotangents across the gap."""


def differences(
    K: Array, kept: Array, w: Array, b: Array, sizes: Array, scales: Array
) -> Quotients:
    """The quotients by w[j] - w[i]. `sizes` and `scales` are rows, with one entry a vector."""
    return Quotients(K, gaps(w), kept, (sizes + sizes.mT) / 2, scales + scales.mT, gaps(b))
