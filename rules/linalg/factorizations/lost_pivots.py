"""The pullbacks of `qr` and `lu` where a pivot has cancelled, which are right or NaN.

Both have A = left @ right, and divide column j of a cotangent by pivot j. At low rank the whole of
row j of `right` is as small as that pivot. For a loss that is smooth in A, so is column j of the
cotangent, and the quotient is accurate.
"""

from typing import Any

from rules.authoring import Array, branch, cast, detach, is_zero, namespace
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, largest_entry
from rules.linalg.solves.triangular import over_triangle
from rules.linalg.systems import stands_out
from rules.linalg.ties.factors import generic
from rules.linalg.ties.higher_orders import nan_derivative
from rules.linalg.ties.rounding import SPOILED, column_sizes, root_mean_square


def _verdict(A_bar: Array, right: Array, lost: Array, left_bar: Any, right_bar: Any) -> Array:
    """0, or NaN for each matrix whose gradient is spoiled."""
    xp, d, unit = namespace(A_bar), lost.shape[-1], largest_entry(right)
    rows = root_mean_square(right, -1).mT * right.shape[-1] ** 0.5
    lefts = xp.zeros_like(rows) if is_zero(left_bar) else column_sizes(detach(left_bar))
    rights = (
        xp.zeros_like(rows) if is_zero(right_bar) else root_mean_square(detach(right_bar), -1).mT
    )
    # A few generic rows, of the size of the rounding, show what the division makes of it.
    noise = epsilon(right) * (lefts + largest_entry(rights) * rows)[..., :d]
    errors = over_triangle(noise * generic(right, 4, d), adjoint(right[..., :d, :d]), lower=True)
    error, size = [root_mean_square(M, (-2, -1)) for M in (errors, A_bar)]
    # A loss of the factors beyond the rank, which are arbitrary, has a pole or a kink here.
    pole = size > 100 * (
        largest_entry(rights) + largest_entry(lefts) / xp.where(unit == 0, 1, unit)
    )
    kink = ((lefts == 0) & (rights > 0.01 * largest_entry(rights)))[..., :d]
    smooth = ~xp.any(lost & (pole | kink), axis=-1, keepdims=True)
    return xp.where(smooth & (error <= SPOILED * size), xp.zeros_like(size), xp.nan)


def vetted(A_bar: Array, right: Array, terms: Array, left_bar: Any, right_bar: Any) -> Array:
    """`A_bar`, or NaN. `terms` has the size of what was summed to give each pivot that divides."""
    xp, d = namespace(A_bar), terms.shape[-1]
    if not d:
        return A_bar
    pivots = diagonal_of(detach(right))[..., :d]

    def judged() -> Array:
        lost = ~stands_out(pivots, terms)[..., None, :]
        verdict = _verdict(detach(A_bar), detach(right), lost, left_bar, right_bar)
        last_order = nan_derivative(A_bar, where=xp.any(lost, axis=-1, keepdims=True))
        return A_bar + cast(verdict, A_bar.dtype) + last_order

    return branch(stands_out(pivots, 64 * terms), lambda: A_bar, judged)


def nudged(left: Array, right: Array) -> Array:
    """A tall `left`, with eps² added below the diagonal in each column whose pivot is exactly zero.

    Otherwise a loss that reads only those rows of the product would give both factors a zero
    cotangent, and pass for one that leaves this matrix out.
    """
    xp, (m, k) = namespace(left), left.shape[-2:]
    if m == k or not k:
        return left
    sound = diagonal_of(detach(right)) != 0

    def moved() -> Array:
        Z = xp.tril(generic(left, m, k), k=-1) * epsilon(left) ** 2
        return left + xp.where(sound[..., None, :], 0, Z)

    return branch(sound, lambda: left, moved)
