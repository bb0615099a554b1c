"""The gaps between eigenvalues or singular values, by which the derivatives of vectors divide.

Two values are tied if their gap is no more than the `resolution`. Eigenvalues are called w, and
singular values s, which are in descending order.
"""

from rules.authoring import (
    Array,
    branch,
    cast,
    detach,
    is_complex,
    namespace,
    real_part,
)
from rules.linalg.matrices import epsilon
from rules.linalg.small.entrywise import fused_if_small

EQUAL_WITHIN = 32
"""Values this many times eps·max|w| apart, or closer, differ by a factorization's rounding only."""


def gaps(w: Array) -> Array:
    """Entry i, j is w[j] - w[i]."""
    return w[..., None, :] - w[..., :, None]


def resolution(w: Array) -> Array:
    """The largest gap at which two values of `w` count as tied, with shape (..., 1, 1)."""
    xp, size = namespace(w), namespace(w).abs(detach(w))[..., None]
    largest = (xp.max if w.shape[-1] else xp.sum)(size, axis=-2, keepdims=True)
    return EQUAL_WITHIN * epsilon(size) * largest


def equal_values(w: Array) -> Array:
    """Entry i, j says whether w[i] and w[j] are equal to rounding. NaN equals nothing."""
    return namespace(w).abs(gaps(detach(w))) <= resolution(w)


@fused_if_small(ndim=1)
def means_over_ties(v: Array, w: Array) -> Array:
    """`v`, averaged over each set of equal values in `w`. This map is its own adjoint."""
    xp = namespace(w)
    # In a graded matrix, small values can be equal relative to the largest, and yet be known to
    # differ.
    digits = epsilon(w) ** 0.5
    tied = equal_values(w) & (xp.abs(gaps(w)) <= digits * xp.abs(w[..., None] + w[..., None, :]))
    counts = xp.sum(cast(tied, xp.abs(w).dtype), axis=-1, keepdims=True)
    # These weights keep constants and sums even where equality is not transitive.
    return v + xp.sum(xp.where(tied, gaps(v), 0) / xp.maximum(counts, counts.mT), axis=-1)


def broadened_inverse(d: Array, broadening: float) -> Array:
    """The Lorentzian d / (d² + broadening) of a real d, in units that keep the square in range."""
    width = broadening**0.5
    unit = abs(detach(d)) + width
    return d / unit / ((d / unit) ** 2 + (width / unit) ** 2) / unit


def inverse_gaps(w: Array, broadening: float = 0.0) -> Array:
    """Entry i, j is 1 / (w[j] - w[i]), and 0 where the values are equal, unless it is broadened."""
    xp, gap = namespace(w), gaps(w)
    if broadening:
        return broadened_inverse(gap, broadening)
    # Unlike a mask on the result, an infinite gap leaves no NaN in the derivative of this.
    return 1 / xp.where(equal_values(w), xp.inf, gap)


def is_repeated(w: Array) -> Array:
    """Which values are tied to another."""
    xp = namespace(w)
    return xp.count_nonzero(equal_values(w), axis=-1) > 1


def steps_between(w: Array) -> Array:
    """The steps between sorted values, of which the least is a lower bound on every gap.

    They cost O(n log n), where all the gaps cost O(n²). Complex values are projected on a line.
    """
    # The line is slanted so that conjugates do not meet on it.
    line = namespace(w).sort(real_part(w * (0.8 + 0.6j)) if is_complex(w) else w, axis=-1)
    return line[..., 1:] - line[..., :-1]


def surely_apart(w: Array) -> Array:
    """Flags that are all set only if no value is repeated."""
    return steps_between(w) > 2 * resolution(w)[..., 0]


def sums(s: Array) -> Array:
    """Entry i, j is s[i] + s[j]."""
    return s[..., None, :] + s[..., :, None]


def negligible(s: Array) -> Array:
    """Which values are zero to rounding."""
    return s <= resolution(s)[..., 0]


@fused_if_small(ndim=1)
def steps_down(s: Array) -> Array:
    """The gap from each of the descending values to the next, and from the last to zero."""
    return namespace(s).concat([s[..., :-1] - s[..., 1:], s[..., -1:]], axis=-1)


@fused_if_small(ndim=1)
def degenerate(s: Array) -> Array:
    """Whether a value is repeated or zero, along a last axis of length one."""
    xp, s = namespace(s), detach(s)
    return xp.any(steps_down(s) <= resolution(s)[..., 0], axis=-1, keepdims=True)


@fused_if_small(ndim=1)
def share_ties(w: Array, s: Array) -> Array:
    """`w`, averaged over each group of equal values in `s`. This map is its own adjoint."""
    s = detach(s)
    return branch(~degenerate(s), lambda: w, lambda: means_over_ties(w, s))
