"""Recognizing the form of a loss, and of the program around it, from the cotangents at ties.

X is Vᴴ V_bar, b is the cotangent of the values, and `tied` flags the pairs of values that are
equal to rounding. `quotients` says what follows from each form.
"""

from typing import NamedTuple

from rules.authoring import Array, conj, eye_like, matmul, namespace, real_part
from rules.linalg.gaps import EQUAL_WITHIN, equal_values, gaps
from rules.linalg.matrices import adjoint, diagonal_of, largest_entry
from rules.linalg.ties.counting import anywhere, count, count_in_rows, throughout
from rules.linalg.ties.rounding import Quotients, Values, column_sizes


class Estimate(NamedTuple):
    """Entries for the cotangent of the matrix, if the loss has a certain form."""

    entries: Array
    error: Array
    confirmed: Array
    """Where the loss shows that form."""


def close_fit(eps: float) -> float:
    """The relative misfit below which a fit is no accident."""
    return eps**0.5 / 32


def _line(run: Array, rise: Array) -> tuple[Array, Array]:
    """For each row, the slope of the best line through the origin, and the largest misfit."""
    xp = namespace(run)
    spread = xp.sum(abs(run) ** 2, axis=-1, keepdims=True)
    slope = xp.sum(rise * conj(run), axis=-1, keepdims=True) / xp.where(spread == 0, 1, spread)
    return slope, xp.max(abs(rise - slope * run), axis=-1, keepdims=True)


def is_uneven(values: Values, q: Quotients, tied: Array) -> Array:
    """Where the values' cotangents differ by more than a symmetric function would make them."""
    _, b, size, resolution, eps = values
    xp, rounding = namespace(tied), eps**0.75 * size
    gap = q.gap / xp.where(resolution == 0, 1, resolution)
    curvature = 32 * eps ** (2 / 3) * abs(b) * xp.clip(abs(gap), max=1.0)
    differs = abs(q.change) > rounding + curvature
    if q.gap.shape[-2] != q.gap.shape[-1]:
        return differs
    # Three or more values show a symmetric function of any curvature, by lying on a line.
    _, misfit = _line(xp.where(tied, gap, 0), xp.where(tied, q.change, 0))
    straight = (misfit <= rounding) & (count_in_rows(tied) > 2)
    rows = (count_in_rows(tied & differs) > 0) & ~straight
    return xp.where(tied, (rows | rows.mT) & (q.change != 0), differs)


def of_one_function(values: Values, X: Array, tied: Array) -> Estimate:
    """For a loss of one matrix function the entries are N = X b / diag X, which is Hermitian."""
    xp, diagonal = namespace(X), real_part(diagonal_of(X))[..., None, :]
    N = X / xp.where(diagonal == 0, xp.inf, diagonal) * values.b
    misfit = abs(N - adjoint(N))
    confirmed = misfit < close_fit(values.eps) * abs(N)
    # In a large cluster, most pairs vouch for those whose diagonal has cancelled.
    votes, voters = count(confirmed & tied), count(tied)
    vouched = tied & (votes > 3 * X.shape[-1]) & (2 * votes > voters) & (N != 0) & (N.mT != 0)
    return Estimate((N + adjoint(N)) / 2, misfit, confirmed | vouched)


def with_an_offset(values: Values, q: Quotients, X: Array, tied: Array) -> Estimate:
    """The same, for a loss that also has a symmetric function of the values.

    That adds one number to a cluster's cotangents, so they lie on a line against diag X, and its
    slope takes the place of b / diag X.
    """
    xp, members, unit = namespace(X), count_in_rows(tied), largest_entry(X)
    unit = xp.where(unit == 0, 1, unit)
    diagonal = real_part(diagonal_of(X)) / unit[..., 0]
    run, rise = xp.where(tied, gaps(diagonal), 0), xp.where(tied, q.change, 0)
    slope, misfit = _line(run, rise)
    # An exact tie may come with a patterned basis, in which only our rotation shows a second term.
    exact = count_in_rows(q.gap == 0) == members
    tolerance = xp.where(exact | (members < 5), close_fit(values.eps), 0.01)
    fits = (members > 2) & (misfit < tolerance * xp.max(abs(rise), axis=-1, keepdims=True))
    N = X / unit * slope
    return Estimate((N + adjoint(N)) / 2, misfit, tied & fits & fits.mT)


def slope_rounded_away(values: Values, q: Quotients, X: Array, tied: Array) -> Array:
    """Where a function such as log(1 + w) has rounded to zero, and left no trace of its slope.

    A steep function of the values alone looks alike, but its cotangents keep their order.
    """
    xp, b, ascending = namespace(X), values.b, tied & (q.gap > 0)
    rises, falls = count(ascending & (q.change > 0)), count(ascending & (q.change < 0))
    in_order = (rises + falls >= 6) & (rises * falls == 0) & ((b > 0) == (b.mT > 0))
    no_trace = (xp.max(abs(X), axis=-2, keepdims=True) == 0) & (values.w[..., None, :] != 0)
    lost = no_trace & (abs(b) > 0.01 * values.size) & (abs(q.change) > 0.01 * abs(b))
    return (lost | lost.mT) & ~in_order


def ignores_cluster(values: Values, *terms: Array) -> Array:
    """The tied pairs whose columns of X are far smaller within their cluster than outside it."""
    w, b, size, resolution, eps = values
    xp, tied, X = namespace(w), abs(gaps(w)) <= resolution, sum(abs(term) for term in terms)
    empty = column_sizes(xp.where(tied, X, 0)) < eps**0.25 * column_sizes(X)
    # What is left there is rounding, which only a very steep function makes much of.
    steepest = xp.max(xp.where(tied, abs(b.mT), 0), axis=-2, keepdims=True)
    empty = empty & (steepest < 600 * eps**0.5 * size)
    return tied & empty & empty.mT


_LEAST_SIZE = 5
"""A smaller matrix shows the signs of `lasting_ties` by accident too often."""


def lasting_ties(
    values: Values, V: Array, X: Array, one_sided: Array | bool = False
) -> Array | None:
    """Flags for the pairs of values whose quotient the program is taken to discard, or None.

    The cotangents of a loss of several matrix functions, such as the likelihood of a multi-task
    Gaussian process, do not determine the gradient within a cluster. But the rest of the program
    discards that part if it cannot mix the cluster. A matrix that stays semidefinite does not move
    within its null space, a smooth kernel moves by mere rounding among its least eigenvalues, and a
    periodic kernel on a regular grid keeps its values in pairs.

    A rule cannot see the rest of the program, so it looks for signs of one. Each case needs two
    signs, since a free matrix that shows them loses that part of its gradient.

    A loss of `svd` is `one_sided` if it reads U or Vh alone. Where it has a slope in a singular
    value of 0 it has a kink, and so a derivative only at constant rank.
    """
    if (n := values.w.shape[-1]) < _LEAST_SIZE:
        return None
    w, tied = values.w[..., None, :], equal_values(values.w)
    # The values are sorted, one way or the other.
    least = namespace(w).minimum(w[..., :1], w[..., -1:])
    likelihood, kernel = _is_likelihood(values, X, tied), _is_stationary_kernel(values, V)
    null = abs(w) <= values.resolution
    # The zeros of a computed Gram matrix are rounding. Exact ones suggest a free matrix.
    rounded = count(gaps(values.w) == 0) == n
    lasting = (
        (null & null.mT & ((likelihood & rounded) | one_sided))
        | (_decays_into_a_tie(values, least) & (likelihood | kernel))
        | (throughout(count_in_rows(tied) <= 2) & kernel)
    )
    return lasting & (least >= -values.resolution)


def _decays_into_a_tie(values: Values, least: Array) -> Array:
    """Whether the spectrum falls, with no wide gap, to a cluster at 0 or at a small jitter."""
    heights, share = values.w[..., None, :] - least, EQUAL_WITHIN * values.eps
    largest = values.resolution / share
    tied, near = count(heights <= values.resolution), count(heights <= share**0.5 * largest)
    return (least < largest / 10) & (tied > 1) & (near > tied)


def _is_stationary_kernel(values: Values, V: Array) -> Array:
    """Whether the matrix has a constant diagonal and no negative entry."""
    A, rounding = real_part(matmul(V * values.w[..., None, :], adjoint(V))), values.resolution
    level = (eye_like(A) == 0) | (abs(A - A[..., :1, :1]) <= rounding)
    return throughout(level & (-rounding <= A))


def _is_likelihood(values: Values, X: Array, tied: Array) -> Array:
    """Whether the loss adds up weighted squares of Vᴴ y, which makes X a Gram matrix at a tie."""
    diagonal, sizes = real_part(diagonal_of(X))[..., None, :], column_sizes(X)
    rounding = 8 * values.eps * sizes
    one_sign = throughout(diagonal >= -rounding) | throughout(diagonal <= rounding)
    shares = abs(X) / (abs(diagonal) + rounding)
    # A block that is all but zero would pass for any form.
    is_seen = tied & (count_in_rows(tied) > 1) & (abs(diagonal) > values.eps**0.5 * sizes)
    return one_sign & ~anywhere(tied & (shares * shares.mT > 1.1)) & anywhere(is_seen)
