"""The wanted eigenpairs of a `SparsePencil`, by ARPACK with shift and invert, checked by inertia.

ARPACK finds the pairs nearest to a shift, among those not yet found. A pair is kept if its backward
error is small. Counts of negative pivots then show whether the wanted part of the spectrum holds
any others. If it does, bisection on those counts finds a shift near them.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rules.authoring import Array
from rules.linalg.gaps import EQUAL_WITHIN
from rules.linalg.iterative.spectra import ends, random_block
from rules.linalg.structures.eigenproblems.arpack import dominant_vectors
from rules.linalg.structures.eigenproblems.pencils import EPS, SparsePencil, Symmetric

RESTARTS = 10
"""More of ARPACK's restarts would cost more than the search for a better shift."""
BISECTIONS = 6
"""The most that are made between two runs of ARPACK."""
ACCEPTED = 256 * EPS
"""The backward error of a pair that is kept."""
MOST_LENIENT = 64
"""The factor by which the allowance for rounding may grow, while no progress is made."""
RANGE = 1e-5
"""A value of the inverse that is less than this times the largest is left for another run."""


class Request(NamedTuple):
    """The values nearest to `origin` (sign 1) or farthest from it (-1).

    With a `side` of 1 or -1, they are the first ones above or below it, and it may be infinite.
    """

    origin: float
    side: int = 0
    sign: int = 1

    def rank(self, w: Array) -> Array:
        """The lower it is, the more that value is wanted."""
        if not self.side:
            return self.sign * abs(w - self.origin)
        return np.where(self.side * w >= self.side * self.origin, self.side * w, np.inf)

    def intervals(self, rank: float) -> list[tuple[float, float]]:
        """Where the values of a lower rank lie."""
        origin = self.origin
        if self.side:
            low, high = (origin, rank) if self.side > 0 else (-rank, origin)
        elif self.sign > 0:
            low, high = origin - rank, origin + rank
        else:
            return [(-np.inf, origin + min(rank, 0)), (origin - min(rank, 0), np.inf)]
        return [(low, high)] if low < high else []


class Choice(NamedTuple):
    places: Array
    """The positions of the wanted pairs among those that were found."""
    gaps: Array
    """How far each is in rank from the best value that was left out."""


class Search:
    """The pairs found so far, and the numbers of values below the shifts that were tried."""

    def __init__(self, pencil: SparsePencil, restarts: int | None) -> None:
        self.pencil, self.restarts = pencil, min(restarts or RESTARTS, RESTARTS)
        self.w, self.scales = np.zeros(0), np.zeros(0)
        self.V = np.zeros((pencil.A.shape[0], 0), pencil.A.dtype)
        self.is_taken = np.zeros(0, bool)
        self.counts: dict[float, int] = {}
        self.leniency, self.seeds = 1, itertools.count(10)
        self.solve: Callable[[Array], Array] | None = None

    @property
    def margins(self) -> Array:
        """Within these of each value, rounding may decide a count."""
        return EQUAL_WITHIN * EPS * self.leniency * self.scales

    def _nudge(self, shift: float) -> float:
        return 4 * EPS * (abs(shift) + self.pencil.softest)

    def _factorize(self, shift: float) -> Symmetric | None:
        """Factors at the shift, whose count is noted."""
        if (factors := self.pencil.factors(shift)) is not None:
            self.counts[shift] = int(np.sum(factors.pivots < 0))
        return factors

    def _known_counts(self) -> list[tuple[float, int]]:
        """Ascending shifts with their counts, but for those that are too near a value to tell."""
        known = {s: c for s, c in self.counts.items() if (abs(self.w - s) > self.margins / 2).all()}
        if self.pencil.has_known_ends:
            known |= {-np.inf: 0, np.inf: self.pencil.rank}
        return sorted(known.items())

    def _count(self, shift: float) -> float:
        """The number of negative pivots at the shift, or NaN if that cannot be found."""
        known = self._known_counts()
        below, above = [c for s, c in known if s <= shift], [c for s, c in known if s >= shift]
        if below and above and below[-1] == above[0]:
            return above[0]
        return self._count_near(shift) if np.isfinite(shift) else np.nan

    def _count_near(self, shift: float) -> float:
        for near in shift + self._nudge(shift) * np.array([0, 1, -1.7]):
            if self._factorize(near):
                return self.counts[near]
        return np.nan

    def _found_in(self, low: float, high: float) -> int:
        return int(np.sum((low <= self.w) & (self.w < high)))

    def move_to(self, shift: float, if_lowest: bool = False) -> None:
        """Make a solver at or just below the shift. With `if_lowest`, no value may be below it."""
        self.solve = None
        for near in shift - self._nudge(shift) * 16.0 ** np.arange(6):
            factors = self._factorize(near)
            if if_lowest and self.counts.get(near):
                return
            if if_lowest and factors is None:
                continue
            if solve := self.pencil.solver(near, factors):
                self.solve = solve
                return

    def extend(self, count: int) -> int:
        """Look for this many new pairs near the shift, and say how many were kept."""
        pencil, C, solve = self.pencil, self.pencil.root, self.solve
        if solve is None or (count := min(count, pencil.rank - len(self.w))) < 1:
            return 0
        Ch = C.conj().T.tocsr()
        known = Ch @ self.V

        def outside(Y: Array) -> Array:
            return Y - known @ (known.conj().T @ Y) if known.size else Y

        def inverse(Y: Array) -> Array:
            return pencil.softest * outside(outside(Ch @ solve(C @ outside(Y))))

        start = outside(random_block(self.V, (pencil.rank, 1), next(self.seeds)))
        sizes, Y = dominant_vectors(inverse, start, count, len(self.w), self.restarts)
        if not len(sizes):
            return 0
        V = solve(C @ outside(Y[:, sizes >= RANGE * sizes[0]]))
        V = self._orthonormal(V / abs(V).max(axis=0))
        w = pencil.quotients(V)
        is_kept = pencil.backward_errors(w, V) <= ACCEPTED * self.leniency
        w, V = w[is_kept], V[:, is_kept]
        self.w, self.V = np.r_[self.w, w], np.hstack([self.V, V])
        self.scales = np.r_[self.scales, pencil.scales(w, V)]
        self.is_taken = np.r_[self.is_taken, np.zeros(len(w), bool)]
        return len(w)

    def _orthonormal(self, V: Array) -> Array:
        """Gram and Schmidt's method in M's inner product, which changes early columns least."""
        M, rows, old = self.pencil.M, np.vstack([self.V.T, V.T]), len(self.w)
        for i in range(old, len(rows)):
            for _ in range(2):
                Mv = M @ rows[i]
                parts, length = (rows[:i] @ Mv.conj()).conj(), abs(np.vdot(rows[i], Mv)) ** 0.5
                # A rounding's worth of a much stiffer mode would spoil the residual of a soft one.
                rows[i] -= np.where(abs(parts) > 8 * EPS * length, parts, 0) @ rows[:i]
            rows[i] /= abs(np.vdot(rows[i], M @ rows[i])) ** 0.5
        return rows[old:].T

    def _between(self, low: float, high: float) -> float:
        """A point that halves the interval, or its orders of magnitude. It is no round number."""
        if high < np.inf and -low > high:
            return -self._between(-high, -low)
        if high == np.inf:
            start = -0.0137 * self.pencil.softest
            return max(4.1 * abs(low), 1.03 * self.pencil.stiffest) if low > -np.inf else start
        near = max(low, min(self.pencil.softest, high / 16))
        if low > -high / 16 and high > 4 * near:
            return 1.03 * near**0.5 * high**0.5
        return 0.513 * low + 0.487 * high

    def _move_to_missing(self, request: Request, count: int) -> bool:
        """Move near the best values that have not been found, if the counts show any."""
        for step in range(BISECTIONS + 1):
            known, lacking = self._known_counts(), []
            if not self.pencil.has_known_ends and known:
                known = [(-np.inf, known[0][1] - 1), *known, (np.inf, known[-1][1] + 1)]
            for (low, below), (high, above) in itertools.pairwise(known):
                if (missing := above - below - self._found_in(low, high)) > 0:
                    inner = np.nextafter([low, high], [high, low])
                    best = request.rank(np.r_[inner, np.clip(request.origin, *inner)]).min()
                    lacking.append((best, high - low, missing, low, high))
            if not lacking:
                return False
            _, width, missing, low, high = min(lacking)
            shift = self._between(low, high)
            is_narrow = missing <= count + 2 or width <= 256 * self._nudge(shift)
            is_last = step == BISECTIONS or (is_narrow and width < np.inf)
            if is_last or np.isnan(self._count_near(shift)):
                break
        self.move_to(shift)
        return True

    def _best(self, request: Request, count: int) -> tuple[Array, Array]:
        """The positions and the ranks of up to so many pairs."""
        ranks = np.where(self.is_taken, np.inf, request.rank(self.w))
        places = np.argsort(ranks, kind="stable")[: min(count, np.isfinite(ranks).sum())]
        return places, ranks[places]

    def _is_complete(self, request: Request, places: Array, ranks: Array) -> bool:
        """Whether no value is missing before the last of these pairs, or those tied to it."""
        margins = self.margins[places]
        is_apart = np.diff(ranks) > margins[1:] + margins[:-1]
        if is_apart[-1]:
            bound = 0.513 * ranks[-2] + 0.487 * ranks[-1]
        else:
            first = np.flatnonzero(np.r_[True, is_apart])[-1]
            bound = ranks[first] - margins[first]
        intervals = request.intervals(bound)
        return all(self._count(b) - self._count(a) == self._found_in(a, b) for a, b in intervals)

    def choose(self, request: Request, k: int, available: int) -> Choice | None:
        """The k best of the `available` values. One more is found, to know the gap."""
        count, goes_on = min(k + 1, available), self.solve is not None
        for step in range(30 + 2 * k):
            places, ranks = self._best(request, count)
            if len(places) == count and (count == k or self._is_complete(request, places, ranks)):
                return Choice(places[:k], (ranks[k] if count > k else np.inf) - ranks[:k])
            if not (goes_on or self._move_to_missing(request, count)):
                self.leniency = min(4 * self.leniency, MOST_LENIENT)
            added = self.extend(asked := max(count - len(places), min(count, 3)))
            is_better = not np.array_equal(places, self._best(request, count)[0])
            # A shift that is far from the wanted values would creep towards them for ever.
            goes_on = is_better and added >= asked and step % 3 < 2
        return None

    def _from_end(self, side: int, k: int) -> Choice | None:
        if not self.pencil.has_known_ends:
            return None
        self.solve = None
        if side > 0:
            self.move_to(0.0, if_lowest=True)
        available = self.pencil.rank - int(self.is_taken.sum())
        return self.choose(Request(-side * np.inf, side), k, available)

    def _beside(self, sigma: float, side: int, k: int) -> Choice | None:
        """Up to k values on one side of sigma. One that is at sigma counts among them."""
        for _ in range(30):
            # The count is taken well away from any value, and from a sigma that may be special.
            distances = abs(self.w - sigma)
            is_at = distances <= self.margins
            room = np.min(distances[~is_at], initial=abs(sigma) + self.pencil.softest)
            origin = sigma - side * max(0.487 * room, np.max(self.margins[is_at], initial=0))
            request, found = Request(origin, side), len(self.w)
            beyond = side * (self._count(side * np.inf) - self._count(origin))
            available = int(np.nan_to_num(beyond, nan=self.pencil.rank))
            available -= int(np.sum(self.is_taken & np.isfinite(request.rank(self.w))))
            if available <= 0:
                return Choice(np.zeros(0, int), np.zeros(0))
            choice = self.choose(request, min(k, available), available)
            is_behind = np.isfinite(request.rank(self.w)) & (side * (sigma - self.w) > self.margins)
            if choice is None or not is_behind[found:].any():
                return choice
        return None

    def wanted(self, k: int, which: str, sigma: float | None) -> Choice | None:
        """The pairs that SciPy's `which` and `sigma` ask for. None if they were not found."""
        rank = self.pencil.rank
        if which in ("LM", "SM"):
            is_near = (which == "SM") == (sigma is None)
            if is_near:
                self.move_to(sigma or 0.0)
            elif not self.pencil.has_known_ends:
                return None
            return self.choose(Request(sigma or 0.0, 0, 1 if is_near else -1), k, rank)
        parts: list[Choice] = []
        for end, kept in ends(k, which)[::-1]:
            count, side = kept.stop - kept.start, 1 if (end == "SA") == (sigma is None) else -1
            if sigma is not None:
                self.move_to(sigma)
                self.extend(count + 1)
                if (part := self._beside(sigma, side, count)) is None:
                    return None
                parts.append(part)
                self.is_taken[part.places], count = True, count - len(part.places)
            if count:  # Past the end of the spectrum, 1 / (w - sigma) goes on from the other end.
                if (part := self._from_end(side, count)) is None:
                    return None
                parts.append(part)
                self.is_taken[part.places] = True
        return Choice(*map(np.concatenate, zip(*parts)))
