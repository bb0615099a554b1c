"""The pullback of a decomposition where values are close: right, or NaN.

The cotangent of A, in the basis of the vectors, has the values' cotangent b on its diagonal and
quotients K / gap beside it, where K comes from X = Vᴴ V_bar. The rules drop a quotient if the gap
or K is mere rounding. That is right for a loss of a cluster's subspace and of symmetric functions
of its values, which is known by giving those values equal cotangents. For any other loss:

- if it reads one matrix function V f(w) Vᴴ, with cotangent G, then X = 2 G f and b = f' diag G.
  So the entry G f' is X b / diag X, with no gap in it. Its being Hermitian confirms the form;
- otherwise the quotient is restored, and the gradient is NaN if rounding has spoiled too much.

Everything here is a constant, and runs only behind the test `well_apart`.
"""

from typing import Any, NamedTuple

from rules.backends import cast, conj, detach, eye_like, namespace, real_part
from rules.backends.arrays import Array
from rules.linalg.gaps import gaps, resolution
from rules.linalg.matrices import adjoint, diagonal_of

SPOILED = 0.08
"""The estimated share of rounding error in a gradient beyond which it is NaN."""


def _eps(x: Array) -> float:
    return float(namespace(x).finfo(x.dtype).eps)


def largest(M: Array) -> Array:
    """The largest magnitude in each matrix, with two trailing axes of length one."""
    return namespace(M).max(abs(M), axis=(-2, -1), keepdims=True)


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
    return (steps > resolution(w)[..., 0]) & (4000 * _eps(w) * norms <= size * steps)


def stray(w: Array, whole: Any) -> Array:
    """The size of a cotangent that says nothing about the loss.

    It may be all rounding, as at a minimum. If it is not `whole`, another part may undo any of it.
    """
    xp = namespace(w)
    size = xp.clip(8 * resolution(w), min=256 * _eps(w), max=1e-2)
    return xp.where((size > 0) & whole, size, xp.inf)


def local_scales(V: Array, w: Array) -> Array:
    """The size of the entries that each vector meets, as a row. In a graded matrix it is small."""
    xp, weights = namespace(V), abs(V) ** 2
    diagonal = xp.sum(weights * abs(w)[..., None, :], axis=-1, keepdims=True)
    return xp.sum(weights * diagonal, axis=-2, keepdims=True)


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
        self.w, self.b, self.eps = w, b[..., None, :], _eps(w)
        self.resolution = resolution(w)
        self.size = xp.maximum(largest(self.b), largest(kept))
        self.unit = xp.where(self.size == 0, 1, self.size)
        # The loss may have been computed in the next lower precision.
        self.loud = 1.5 * self.eps**0.25 * largest(sizes) + stray(w, whole)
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
        gap, change = xp.where(tied, gap, 0), xp.where(tied, q.change, 0)
        spread = xp.sum(abs(gap) ** 2, axis=-1, keepdims=True)
        slope = xp.sum(change * conj(gap), axis=-1, keepdims=True) / xp.where(
            spread == 0, 1, spread
        )
        straight = xp.all(abs(change - slope * gap) <= rounding, axis=-1, keepdims=True)
        straight = straight & (xp.count_nonzero(tied, axis=-1, keepdims=True) > 2)
        rows = xp.any(tied & differs, axis=-1, keepdims=True) & ~straight
        return xp.where(tied, (rows | rows.mT) & (q.change != 0), differs)

    def _of_one_function(self, X: Array) -> tuple[Array, Array]:
        """The entries for a loss of one matrix function, and where they confirm that it is one."""
        xp, diagonal = self.xp, real_part(diagonal_of(X))[..., None, :]
        N = X / xp.where(diagonal == 0, xp.inf, diagonal) * self.b
        return (N + adjoint(N)) / 2, abs(N - adjoint(N)) < self.eps**0.5 / 32 * abs(N)

    def amendment(self, q: Quotients, X: Array | None = None, *, diagonal: bool = False) -> Array:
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
            # A function such as log(1 + w) has rounded to zero, and left no trace of its slope.
            mute = xp.all(X == 0, axis=-2, keepdims=True) & (self.w[..., None, :] != 0)
            mute = mute & (abs(self.b) > 0.01 * self.size) & (abs(q.change) > 0.01 * abs(self.b))
            error = xp.where(unresolved & (mute | mute.mT), self.size, error)
        error = xp.where(wild | (distance == 0), xp.inf, error)
        if X is not None:
            entries, confirmed = self._of_one_function(X)
            confirmed = confirmed & uneven & (tied | (error > eps**0.5 / 32 * self.size))
            wanted, error = xp.where(confirmed, entries, wanted), xp.where(confirmed, 0, error)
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
