"""The pullback of a decomposition where values are close: right, or NaN.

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

Everything here is a constant, and runs only behind the test `well_apart`.
"""

from typing import Any, NamedTuple

from rules.authoring import Array, cast, conj, detach, eye_like, namespace, real_part
from rules.linalg.gaps import gaps, resolution
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, largest_entry

SPOILED = 0.08
"""The estimated share of rounding error in a gradient beyond which it is NaN."""


def column_norms(X: Array) -> Array:
    return namespace(X).linalg.vector_norm(detach(X), axis=-2)


def column_sizes(X: Array) -> Array:
    """The root mean square of each column, as a row, at any scale."""
    xp = namespace(X)
    unit = xp.max(abs(X), axis=-2, keepdims=True)
    return unit * xp.sqrt(
        xp.mean(abs(X / xp.where(unit == 0, 1, unit)) ** 2, axis=-2, keepdims=True)
    )


def well_apart(steps: Array, w: Array, norms: Array, M: Array) -> Array:
    """Flags that no step is a tie, or makes the rounding in columns a visible part of M."""
    xp = namespace(M)
    size = xp.linalg.vector_norm(detach(M), axis=(-2, -1))[..., None]
    return (steps > resolution(w)[..., 0]) & (4000 * epsilon(w) * norms <= size * steps)


def stray(w: Array, whole: Any) -> Array:
    """The size of a cotangent that says nothing about the loss.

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


def _line(run: Array, rise: Array) -> tuple[Array, Array]:
    """For each row, the slope of the best line through the origin, and the largest misfit."""
    xp = namespace(run)
    spread = xp.sum(abs(run) ** 2, axis=-1, keepdims=True)
    slope = xp.sum(rise * conj(run), axis=-1, keepdims=True) / xp.where(spread == 0, 1, spread)
    return slope, xp.max(abs(rise - slope * run), axis=-1, keepdims=True)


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


class Judge:
    """Restores quotients for one cotangent, and adds up their error."""

    def __init__(self, w: Array, b: Array, kept: Array, sizes: Array, whole: Any = True) -> None:
        self.xp = xp = namespace(w)
        self.w, self.b, self.eps = w, b[..., None, :], epsilon(w)
        self.resolution = resolution(w)
        self.size = xp.maximum(largest_entry(self.b), largest_entry(kept))
        self.unit = xp.where(self.size == 0, 1, self.size)
        # The loss may have been computed in the next lower precision.
        self.loud = 1.5 * self.eps**0.25 * largest_entry(sizes) + stray(w, whole)
        self.error: Any = 0
        self.total: Any = self._squares(self.b)
        self.rough: Any = self.size < 0

    def _squares(self, M: Array) -> Array:
        return self.xp.sum(abs(M / self.unit) ** 2, axis=(-2, -1), keepdims=True)

    def _uneven(self, q: Quotients, tied: Array) -> Array:
        """Where the values' cotangents differ by more than a symmetric function would make them."""
        xp, rounding = self.xp, self.eps**0.75 * self.size
        gap = q.gap / xp.where(self.resolution == 0, 1, self.resolution)
        curvature = 32 * self.eps ** (2 / 3) * abs(self.b) * xp.clip(abs(gap), max=1.0)
        differs = abs(q.change) > rounding + curvature
        if q.gap.shape[-2] != q.gap.shape[-1]:
            return differs
        # Three or more values show a symmetric function of any curvature, by lying on a line.
        straight = _line(xp.where(tied, gap, 0), xp.where(tied, q.change, 0))[1] <= rounding
        straight = straight & (xp.count_nonzero(tied, axis=-1, keepdims=True) > 2)
        rows = xp.any(tied & differs, axis=-1, keepdims=True) & ~straight
        return xp.where(tied, (rows | rows.mT) & (q.change != 0), differs)

    def _of_one_function(self, X: Array, tied: Array) -> tuple[Array, Array, Array]:
        """The entries for a loss of one matrix function, their error, and where it is one."""
        xp, diagonal = self.xp, real_part(diagonal_of(X))[..., None, :]
        N = X / xp.where(diagonal == 0, xp.inf, diagonal) * self.b
        misfit = abs(N - adjoint(N))
        confirmed = misfit < self.eps**0.5 / 32 * abs(N)
        # In a large cluster, most pairs vouch for those whose diagonal has cancelled.
        votes, voters = (
            xp.count_nonzero(flags, axis=(-2, -1), keepdims=True)
            for flags in (confirmed & tied, tied)
        )
        vouched = tied & (votes > 3 * X.shape[-1]) & (2 * votes > voters) & (N != 0) & (N.mT != 0)
        return (N + adjoint(N)) / 2, misfit, confirmed | vouched

    def _with_an_offset(self, X: Array, q: Quotients, tied: Array) -> tuple[Array, Array, Array]:
        """The same, for a loss that also has a symmetric function of the values.

        That adds one number to a cluster's cotangents, so they lie on a line against diag X.
        """
        xp, count = self.xp, self.xp.count_nonzero(tied, axis=-1, keepdims=True)
        unit = largest_entry(X)
        X = X / xp.where(unit == 0, 1, unit)
        run, rise = (xp.where(tied, d, 0) for d in (gaps(real_part(diagonal_of(X))), q.change))
        slope, misfit = _line(run, rise)
        # An exact tie may come with a patterned basis, in which only the turn shows a second term.
        exact = xp.count_nonzero(q.gap == 0, axis=-1, keepdims=True) == count
        tolerance = xp.where(exact | (count < 5), self.eps**0.5 / 32, 0.01)
        fits = (count > 2) & (misfit < tolerance * xp.max(abs(rise), axis=-1, keepdims=True))
        return (X * slope + adjoint(X * slope)) / 2, misfit, tied & fits & fits.mT

    def _is_mute(self, X: Array, q: Quotients, tied: Array) -> Array:
        """Where a function such as log(1 + w) has rounded to zero, and left no trace of its slope.

        A steep function of the values alone looks alike, but its cotangents keep their order.
        """
        xp, b = self.xp, self.b
        rises, falls = (
            xp.count_nonzero(tied & (q.gap > 0) & flags, axis=(-2, -1), keepdims=True)
            for flags in (q.change > 0, q.change < 0)
        )
        steady = (rises + falls >= 6) & (rises * falls == 0)
        mute = xp.all(X == 0, axis=-2, keepdims=True) & (self.w[..., None, :] != 0)
        mute = mute & (abs(b) > 0.01 * self.size) & (abs(q.change) > 0.01 * abs(b))
        return (mute | mute.mT) & ~(steady & ((b > 0) == (b.mT > 0)))

    def hollow(self, *terms: Array) -> Array:
        """The tied pairs whose columns are far smaller within their cluster than outside it."""
        xp, tied = self.xp, abs(gaps(self.w)) <= self.resolution
        X = sum(abs(term) for term in terms)
        empty = column_sizes(xp.where(tied, X, 0)) < self.eps**0.25 * column_sizes(X)
        # What is left there is rounding, which only a very steep function makes much of.
        loudest = xp.max(xp.where(tied, abs(self.b.mT), 0), axis=-2, keepdims=True)
        empty = empty & (loudest < 600 * self.eps**0.5 * self.size)
        return tied & empty & empty.mT

    def amendment(
        self,
        q: Quotients,
        X: Array | None = None,
        hollow: Array | None = None,
        *,
        diagonal: bool = False,
    ) -> Array:
        """What to add to the kept quotients, which are off the diagonal unless `diagonal`."""
        xp, eps, distance = self.xp, self.eps, abs(q.gap)
        tied = distance <= self.resolution
        uneven = self._uneven(q, tied)
        unresolved = tied & (distance <= eps**0.5 * q.scales)
        faint = xp.where(tied, eps**0.5, 4 * eps * q.K.shape[-2] ** 0.5) * q.sizes
        live = uneven | (abs(q.K) > xp.where(unresolved, self.loud, faint))
        if not diagonal:
            live = live & (eye_like(q.K, distance.dtype) == 0)
        divisor = xp.where(distance == 0, 1, distance)
        # A complex quotient would square the gap.
        wanted, error = q.K / divisor * conj(q.gap / divisor), eps * q.sizes / divisor
        # Such a loss depends on the basis, which is arbitrary.
        wild = unresolved & (~uneven | (abs(wanted) > 100 * self.size))
        if X is not None:
            error = xp.where(unresolved & self._is_mute(X, q, tied), self.size, error)
        error = xp.where(wild | (distance == 0), xp.inf, error)
        if hollow is not None:
            # The values' cotangents show how much is dropped. A small cluster shows it poorly.
            many = xp.count_nonzero(tied, axis=-1, keepdims=True) > 6
            dropped = abs(self.b) + abs(self.b.mT)
            dropped = xp.where(many, dropped / 4, dropped)
            # A null space along the axes has no rounding, so its cotangents mean what they say.
            hollow = hollow & tied & uneven & (dropped < error) & (q.scales > self.resolution)
            wanted, error = xp.where(hollow, 0, wanted), xp.where(hollow, dropped, error)
        forms = (
            () if X is None else (self._with_an_offset(X, q, tied), self._of_one_function(X, tied))
        )
        for entries, misfit, confirmed in forms:
            confirmed = confirmed & uneven & (tied | (error > eps**0.5 / 32 * self.size))
            confirmed = confirmed & (misfit <= error)
            wanted, error = xp.where(confirmed, entries, wanted), xp.where(confirmed, misfit, error)
        wanted = xp.where(live, wanted, 0)
        self.error = self.error + self._squares(xp.where(live, error, 0))
        self.total = self.total + self._squares(wanted)
        self.rough = self.rough | xp.any(live & tied, axis=(-2, -1), keepdims=True)
        return wanted - q.kept

    def verdict(self) -> Array:
        """0, or NaN for each matrix whose gradient is spoiled."""
        xp, top = self.xp, self.resolution / (32 * self.eps)
        # At a minimum the whole gradient is rounding, and no part of it is worse than the rest.
        idle = self.size * xp.maximum(top, 1 / xp.where(top == 0, 1, top)) < max(
            8 * self.eps, 1e-10
        )
        spoiled = xp.isinf(self.error) | ((self.error > SPOILED**2 * self.total) & ~idle)
        return xp.where(spoiled, xp.nan, xp.zeros_like(self.size))


def differences(
    K: Array, kept: Array, w: Array, b: Array, sizes: Array, scales: Array
) -> Quotients:
    """The quotients by w[j] - w[i]. `sizes` and `scales` are rows, with one entry a vector."""
    return Quotients(K, gaps(w), kept, (sizes + sizes.mT) / 2, scales + scales.mT, gaps(b))


def unshared(judge: Judge, b: Array, shared: Array) -> Array:
    """The values' own cotangent in place of its mean over ties, where quotients are restored."""
    return shared + judge.xp.where(judge.rough[..., 0], cast(detach(b - shared), shared.dtype), 0)
