"""The gaps between eigenvalues or singular values, by which the derivatives of vectors divide."""

from rules.backends import detach, namespace
from rules.backends.arrays import Array

EQUAL_WITHIN = 32
"""Values this many times eps·max|w| apart, or closer, differ by a factorization's rounding only."""


def gaps(w: Array) -> Array:
    """Entry i, j is w[j] - w[i]."""
    return w[..., None, :] - w[..., :, None]


def resolution(w: Array) -> Array:
    """The largest gap that counts as none, with two trailing axes of length one."""
    xp, size = namespace(w), namespace(w).abs(detach(w))[..., None]
    largest = xp.max(size, axis=-2, keepdims=True) if w.shape[-1] else size
    return EQUAL_WITHIN * float(xp.finfo(size.dtype).eps) * largest


def equal_values(w: Array) -> Array:
    """Entry i, j says whether w[i] and w[j] are equal to rounding. NaN equals nothing."""
    return namespace(w).abs(gaps(detach(w))) <= resolution(w)


def inverse_gaps(w: Array, broadening: float = 0.0) -> Array:
    """Entry i, j is 1 / (w[j] - w[i]), and 0 where the values are equal.

    With broadening, which is for real values, it is the Lorentzian gap / (gap² + broadening).
    """
    xp, gap = namespace(w), gaps(w)
    if broadening:
        return gap / (gap * gap + broadening)
    # Unlike a mask on the result, an infinite gap leaves no NaN in the derivative of this.
    return 1 / xp.where(equal_values(w), xp.inf, gap)
