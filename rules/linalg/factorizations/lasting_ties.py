"""Recognizing ties that the program keeps, whatever its parameters do.

The cotangents of a loss of several matrix functions, such as the likelihood of a multi-task
Gaussian process, do not determine the gradient within a cluster. But the rest of the program
discards that part if it cannot mix the cluster. A matrix that stays semidefinite does not move
within its null space, a smooth kernel moves by mere rounding among its least eigenvalues, and a
periodic kernel on a regular grid keeps its values in pairs.

A rule cannot see the rest of the program, so these tests go by the signs of one. Each case needs
two signs, since a free matrix that shows them loses that part of its gradient.
"""

from rules.authoring import Array, matmul, namespace, real_part
from rules.linalg.factorizations.quotients import Values
from rules.linalg.factorizations.rounding import column_sizes
from rules.linalg.gaps import EQUAL_WITHIN, equal_values
from rules.linalg.matrices import adjoint, count_in_rows, diagonal_of

_LEAST_SIZE = 5
"""A smaller matrix shows the signs by accident too often."""


def lasting_ties(values: Values, V: Array, X: Array, one_sided: Array | bool = False) -> Array:
    """Flags for the pairs of values whose quotient the program is taken to discard.

    A loss of `svd` is `one_sided` if it reads U or Vh alone. Where it has a slope in a singular
    value of 0 it has a kink, and so a derivative only at constant rank.
    """
    w, tied = values.w[..., None, :], equal_values(values.w)
    likelihood, kernel = _is_likelihood(values, X, tied), _is_stationary_kernel(values, V)
    null = abs(w) <= values.resolution
    # The zeros of a computed Gram matrix are rounding. Exact ones suggest a free matrix.
    rounded = _throughout(count_in_rows(w == w.mT) == 1)
    lasting = (
        (null & null.mT & ((likelihood & rounded) | one_sided))
        | (_decays_into_a_tie(values) & (likelihood | kernel))
        | (_throughout(count_in_rows(tied) <= 2) & kernel)
    )
    return lasting & _throughout(w >= -values.resolution) & (w.shape[-1] >= _LEAST_SIZE)


def _throughout(flags: Array) -> Array:
    return namespace(flags).all(flags, axis=(-2, -1), keepdims=True)


def _decays_into_a_tie(values: Values) -> Array:
    """Whether the spectrum falls, with no wide gap, to a cluster at 0 or at a small jitter."""
    xp, w, resolution = namespace(values.w), values.w[..., None, :], values.resolution
    floor, largest = xp.min(w, axis=-1, keepdims=True), resolution / (EQUAL_WITHIN * values.eps)
    tied = count_in_rows(w - floor <= resolution)
    near = count_in_rows(w - floor <= resolution**0.5 * largest**0.5)
    return (floor < largest / 10) & (tied > 1) & (near > tied)


def _is_stationary_kernel(values: Values, V: Array) -> Array:
    """Whether the matrix has a constant diagonal and no negative entry."""
    A, rounding = real_part(matmul(V * values.w[..., None, :], adjoint(V))), values.resolution
    diagonal = diagonal_of(A)[..., None, :]
    return _throughout(abs(diagonal - diagonal[..., :1]) <= rounding) & _throughout(-rounding <= A)


def _is_likelihood(values: Values, X: Array, tied: Array) -> Array:
    """Whether the loss adds up weighted squares of Vᴴ y, which makes X a Gram matrix at a tie."""
    diagonal, sizes = real_part(diagonal_of(X))[..., None, :], column_sizes(X)
    rounding = 8 * values.eps * sizes
    one_sign = _throughout(diagonal >= -rounding) | _throughout(diagonal <= rounding)
    shares = abs(X) / (abs(diagonal) + rounding)
    # A block that is all but zero would pass for any form.
    is_seen = tied & (count_in_rows(tied) > 1) & (abs(diagonal) > values.eps**0.5 * sizes)
    return one_sign & _throughout(~(tied & (shares * shares.mT > 1.1))) & ~_throughout(~is_seen)
