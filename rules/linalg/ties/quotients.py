"""Restoring the quotients that a pullback drops where values are close, or giving NaN.

The cotangent of A, in the basis of the vectors, has the values' cotangent b on its diagonal and
quotients K / gap beside it, where K comes from X = Vᴴ V_bar. The rules drop a quotient if the gap
or K is mere rounding. That is right for a loss of a cluster's subspace and of symmetric functions
of its values, which is known by giving those values equal cotangents. For any other loss:

- if it reads one matrix function V f(w) Vᴴ, with cotangent G, then X = 2 G f and b = f' diag G.
  So the entry G f' is X b / diag X, with no gap in it. Its being Hermitian confirms the form.
  Three tied values confirm it even beside a symmetric function, such as a log-determinant;
- if X all but vanishes within the cluster, the loss does not look there, as when data is whitened
  by its own covariance. The quotient stays dropped;
- otherwise the quotient is restored, and the gradient is NaN if rounding has spoiled too much.
  What it spoils at `lasting_ties` is dropped instead, since the program discards it.

`losses` recognizes these cases. This runs only where `well_apart` fails, and no derivative is taken
through it.
"""

from typing import Any, NamedTuple

from rules.authoring import Array, cast, conj, detach, eye_like, namespace
from rules.linalg.gaps import EQUAL_WITHIN, resolution
from rules.linalg.matrices import epsilon, largest_entry
from rules.linalg.ties.counting import anywhere, count_in_rows
from rules.linalg.ties.losses import (
    close_fit,
    is_uneven,
    of_one_function,
    slope_rounded_away,
    with_an_offset,
)
from rules.linalg.ties.rounding import SPOILED, Quotients, Values, noise_floor


class Judge:
    """Restores the quotients of one cotangent, and adds up their error.

    Ask for the `amendment` of each matrix of quotients first, and then for the `verdict`.
    """

    def __init__(self, w: Array, b: Array, kept: Array, sizes: Array, whole: Any = True) -> None:
        xp, b, eps = namespace(w), b[..., None, :], epsilon(w)
        size = xp.maximum(largest_entry(b), largest_entry(kept))
        self.values = Values(w, b, size, resolution(w), eps)
        self.unit = xp.where(size == 0, 1, size)
        # The most that rounding puts into K. The loss may have used the next lower precision.
        self.noise = 1.5 * eps**0.25 * largest_entry(sizes) + noise_floor(w, whole)
        # The squared norms of the cotangent's error and of the cotangent, in that unit.
        self.error: Any = 0
        self.total: Any = self._squares(b)
        # Whether a quotient has been restored at a tie, where it has no derivative.
        self.restored_at_tie: Any = size < 0

    def _squares(self, M: Array) -> Array:
        return namespace(M).sum(abs(M / self.unit) ** 2, axis=(-2, -1), keepdims=True)

    def amendment(
        self,
        q: Quotients,
        X: Array | None = None,
        ignored: Array | None = None,
        lasting: Array | None = None,
        *,
        diagonal: bool = False,
    ) -> Array:
        """What to add to the kept quotients, which are off the diagonal unless `diagonal`.

        Given X, it looks for a loss of one matrix function. `ignored` is from `ignores_cluster`,
        and `lasting` from `lasting_ties`.
        """
        xp, values, eps = namespace(q.K), self.values, self.values.eps
        pairs = _classified(values, q)
        # A quotient counts if the values' cotangents call for it, or K is more than rounding.
        floor = xp.where(pairs.tied, eps**0.5, 4 * eps * q.K.shape[-2] ** 0.5) * q.sizes
        live = pairs.uneven | (abs(q.K) > xp.where(pairs.unresolved, self.noise, floor))
        if not diagonal:
            live = live & (eye_like(q.K, pairs.distance.dtype) == 0)

        entries, error = _divided(values, q, pairs, X)
        if ignored is not None:
            entries, error = _unless_ignored(values, q, pairs, ignored, entries, error)
        if X is not None:
            entries, error = _unless_one_function(values, q, pairs, X, entries, error)
        if lasting is not None:
            # A loss of the basis has no gradient even so, and ties along the axes are made by hand.
            legitimate = (abs(q.K) <= self.noise) | xp.isfinite(error)
            lasting = lasting & legitimate & (q.scales > values.resolution)
            entries = xp.where(lasting & (error > abs(entries)), 0, entries)
            error = xp.where(lasting, 0, error)
        entries = xp.where(live, entries, 0)

        self.error = self.error + self._squares(xp.where(live, error, 0))
        self.total = self.total + self._squares(entries)
        self.restored_at_tie = self.restored_at_tie | anywhere(live & pairs.tied)
        return entries - q.kept

    def verdict(self) -> Array:
        """0, or NaN for each matrix whose gradient is spoiled."""
        w, _, size, resolution, eps = self.values
        xp, largest = namespace(w), resolution / (EQUAL_WITHIN * eps)
        # At a minimum the whole gradient is rounding, and no part of it is worse than the rest.
        reach = xp.maximum(largest, 1 / xp.where(largest == 0, 1, largest))
        at_minimum = size * reach < max(8 * eps, 1e-10)
        spoiled = xp.isinf(self.error) | ((self.error > SPOILED**2 * self.total) & ~at_minimum)
        return xp.where(spoiled, xp.nan, xp.zeros_like(size))

    def unshared(self, b: Array, shared: Array) -> Array:
        """The values' cotangent b in place of its mean over ties, where quotients are restored."""
        difference = cast(detach(b - shared), shared.dtype)
        return shared + namespace(shared).where(self.restored_at_tie[..., 0], difference, 0)


class _Pairs(NamedTuple):
    """What is known of each pair of values."""

    distance: Array
    tied: Array
    """The gap is rounding beside the largest value."""
    unresolved: Array
    """It is also small beside the entries that gave it, as it need not be in a graded matrix."""
    uneven: Array
    """The loss tells the two values apart."""


def _classified(values: Values, q: Quotients) -> _Pairs:
    distance = abs(q.gap)
    tied = distance <= values.resolution
    unresolved = tied & (distance <= values.eps**0.5 * q.scales)
    return _Pairs(distance, tied, unresolved, is_uneven(values, q, tied))


def _divided(values: Values, q: Quotients, pairs: _Pairs, X: Array | None) -> tuple[Array, Array]:
    """The plain quotients K / gap, and their errors."""
    xp, (distance, tied, unresolved, uneven) = namespace(q.K), pairs
    divisor = xp.where(distance == 0, 1, distance)
    # A complex quotient would square the gap.
    entries, error = q.K / divisor * conj(q.gap / divisor), values.eps * q.sizes / divisor
    if X is not None:
        error = xp.where(unresolved & slope_rounded_away(values, q, X, tied), values.size, error)
    # Such a loss depends on the basis, which is arbitrary.
    arbitrary = unresolved & (~uneven | (abs(entries) > 100 * values.size))
    return entries, xp.where(arbitrary | (distance == 0), xp.inf, error)


def _unless_ignored(
    values: Values, q: Quotients, pairs: _Pairs, ignored: Array, entries: Array, error: Array
) -> tuple[Array, Array]:
    """Zero in place of each entry where the loss does not look, if that errs less."""
    xp, b = namespace(entries), values.b
    # The values' cotangents show how much is dropped. A small cluster shows it poorly.
    dropped = abs(b) + abs(b.mT)
    dropped = xp.where(count_in_rows(pairs.tied) > 6, dropped / 4, dropped)
    # A null space along the axes has no rounding, so its cotangents mean what they say.
    rounded = q.scales > values.resolution
    better = ignored & pairs.tied & pairs.uneven & (dropped < error) & rounded
    return xp.where(better, 0, entries), xp.where(better, dropped, error)


def _unless_one_function(
    values: Values, q: Quotients, pairs: _Pairs, X: Array, entries: Array, error: Array
) -> tuple[Array, Array]:
    """The entries for a loss of one matrix function, where it shows that form and they err less."""
    xp, tied = namespace(entries), pairs.tied
    for form in with_an_offset(values, q, X, tied), of_one_function(values, X, tied):
        needed = pairs.uneven & (tied | (error > close_fit(values.eps) * values.size))
        better = form.confirmed & needed & (form.error <= error)
        entries = xp.where(better, form.entries, entries)
        error = xp.where(better, form.error, error)
    return entries, error
