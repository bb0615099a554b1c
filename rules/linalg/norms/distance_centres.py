"""Points as offsets from centres, so that a product of offsets cancels for few pairs.

The first centre is a sample's mean, and each cluster in the sample adds one. Every point belongs to
the nearest. If x_i = c_k + a_i and y_j = c_l + b_j, then x_i - y_j = (x_i - c_l) - b_j, and

    |x_i - y_j|² = |x_i - c_l|² + |y_j - c_k|² - |c_k - c_l|² - 2 <a_i, b_j>.

So one product serves all the clusters, with two more columns for each.

Nothing here is differentiated.
"""

import math
from collections.abc import Iterator

import numpy as np

from rules._internal import reusing, routines, surely
from rules.authoring import Array, matmul, namespace

_SAMPLED = np.arange(32) * 0.618034 % 1
"""The centres and the scale are found from the rows at these fractions of each set.

Steps of the golden ratio fall in with no period that the rows may have.
"""

_REACH = 256
"""A point this many times farther out than any in the sample is done pair by pair."""

_OVERHEAD = 1 << 17
"""One more centre takes as long as redoing pairs with this many entries."""


def floor(x: Array) -> float:
    """A distance below this has a square that may have lost digits to underflow."""
    info = namespace(x).finfo(x.dtype)
    return math.sqrt(info.smallest_normal / info.eps)


def _finite(x: Array) -> Array:
    """`x`, with each entry that is not finite replaced by another row's, or else by 0."""
    xp = namespace(x)
    x = xp.where(xp.isfinite(x), x, xp.flip(x, axis=-2))
    return xp.where(xp.isfinite(x), x, 0)


def _inner(x: Array, y: Array) -> Array:
    return namespace(x).sum(x * y, axis=-1, keepdims=True)


class Centred:
    """Two sets of real points as offsets from their mean, divided by a typical offset, `unit`.

    A scaled distance below `near` cannot be trusted. `per_column` is 1 / unit. `near` is NaN for a
    row of `x` that is not finite or out of reach, and `per_column` for such a row of `y`. Both are
    NaN throughout if a distance may be out of range. `all_usable` says that they surely never are.
    """

    _closest = 1 / 4
    """Beyond this fraction of |x|, (|x| + |y|)² is at most 81 times the squared distance."""

    def __init__(self, x: Array, y: Array, centres: Array, unit: Array, per_unit: Array) -> None:
        xp, d = namespace(x), x.shape[-1]
        self.points, self.centres, self.unit, self.per_unit = (x, y), centres, unit, per_unit
        self.x, self.y = (self._offsets(*pair) for pair in zip(self.points, self._own_centres()))
        self.xx, self.yy = _inner(self.x, self.x), _inner(self.y, self.y)
        least = floor(x) + xp.finfo(x.dtype).smallest_normal * per_unit
        self.near = xp.sqrt(self.xx) * self._closest + least
        a, b = self.xx < _REACH**2 * d, self.yy < _REACH**2 * d
        self.all_usable, self.per_column = surely(a) and surely(b), per_unit
        if not self.all_usable:
            self.y = xp.where(b, self.y, 0)
            self.near, self.yy = xp.where(a, self.near, xp.nan), xp.where(b, self.yy, xp.nan)
            self.per_column = xp.where(b.mT, per_unit, xp.nan)

    def _own_centres(self) -> list[Array]:
        return [self.centres, self.centres]

    def _offsets(self, z: Array, centre: Array) -> Array:
        return reusing(z - centre, "multiply", self.per_unit)

    def central(self) -> list[Array]:
        """For each set, a column of flags for the points that are exactly at their centres."""
        xp, pairs = namespace(self.x), zip(self.points, self._own_centres())
        return [xp.max(xp.abs(z - own), axis=-1, keepdims=True) == 0 for z, own in pairs]

    def equal(self, in_x: Array, in_y: Array) -> Array:
        """Flags for the pairs of `central` points that are at the same centre."""
        return in_x & in_y.mT

    def squares(self) -> Array:
        """|x_i - y_j|²."""
        xp = namespace(self.x)
        left = xp.concat([-2 * self.x, self.xx, xp.ones_like(self.xx)], axis=-1)
        return matmul(left, xp.concat([self.y, xp.ones_like(self.yy), self.yy], axis=-1).mT)

    def summed(self, W: Array) -> Array:
        """Σ_j W_ij (x_i - y_j)."""
        return self.x * namespace(W).sum(W, axis=-1, keepdims=True) - matmul(W, self.y)

    def projected(self, v: Array) -> Array:
        """<x_i - y_j, v_i>."""
        return _inner(v, self.x) - matmul(v, self.y.mT)


class Clustered(Centred):
    """The same about several centres. `members` has, for each set, a 1 at each point's centre."""

    _closest = 1 / 3
    """A pair with two centres has more terms that cancel."""

    def __init__(self, x: Array, y: Array, centres: Array, unit: Array, per_unit: Array) -> None:
        xp, self.centres, self.per_unit = namespace(x), centres, per_unit
        self.tables = [self._table(x), self._table(y)]
        self.labels = [xp.argmin(table, axis=-1, keepdims=True) for table in self.tables]
        each = xp.arange(centres.shape[-2], device=routines.device(x))
        self.members = [xp.astype(label == each, x.dtype) for label in self.labels]
        super().__init__(x, y, centres, unit, per_unit)

    def _own_centres(self) -> list[Array]:
        return [matmul(members, self.centres) for members in self.members]

    def _from_each(self, z: Array) -> Iterator[Array]:
        for k in range(self.centres.shape[-2]):
            yield self._offsets(z, self.centres[..., k : k + 1, :])

    def _table(self, z: Array) -> Array:
        """The squared distances from the points to the centres."""
        return namespace(z).concat([_inner(a, a) for a in self._from_each(z)], axis=-1)

    def equal(self, in_x: Array, in_y: Array) -> Array:
        xp = namespace(in_x)
        i, j = (xp.astype(label, xp.int8) for label in self.labels)
        return xp.where(in_x, i, -1) == xp.where(in_y, j, -2).mT

    def squares(self) -> Array:
        xp, (in_x, in_y), (of_x, of_y) = namespace(self.x), self.members, self.tables
        of_y = xp.where(xp.isnan(self.yy), xp.nan, of_y - matmul(in_y, self._table(self.centres)))
        left = xp.concat([-2 * self.x, of_x, in_x], axis=-1)
        return matmul(left, xp.concat([self.y, in_y, of_y], axis=-1).mT)

    def summed(self, W: Array) -> Array:
        sums = matmul(W, namespace(W).concat([-self.y, self.members[1]], axis=-1))
        total = sums[..., : self.y.shape[-1]]
        for k, a in enumerate(self._from_each(self.points[0]), self.y.shape[-1]):
            total = reusing(reusing(a, "multiply", sums[..., k : k + 1]), "add", total)
        return total

    def projected(self, v: Array) -> Array:
        xp, parts = namespace(v), [_inner(v, a) for a in self._from_each(self.points[0])]
        right = xp.concat([-self.y, self.members[1]], axis=-1)
        return matmul(xp.concat([v, *parts], axis=-1), right.mT)


def _clusters(x: Array, y: Array, a: Array, b: Array, mean: Array, per_unit: Array) -> list[Array]:
    """Points of the sample `b`, while each as a centre saves enough pairs that are close.

    Each has one row for each element of the batch, which may be of no use there.
    """
    xp, (*batch, m, d), count = namespace(x), y.shape, len(_SAMPLED)
    # The entries in the differences for which one sampled pair stands.
    entries = x.shape[-2] * m / count**2 * (d + 16)
    if entries * count**2 * math.prod(batch) < 8 * _OVERHEAD:
        return []
    least = max((_OVERHEAD + math.prod(y.shape)) / entries, 2 * math.prod(batch))
    both, found = xp.concat([a, b], axis=-2), list[Array]()
    z = (both - mean) * per_unit
    zz, label = _inner(z, z), None
    while len(found) < count:
        # Whether a_i is within a third of b_j's distance from their centre.
        products = matmul(z[..., :count, :], z[..., count:, :].mT)
        close = zz[..., :count, :] + zz[..., count:, :].mT * (8 / 9) < 2 * products
        if label is not None:
            close = close & (label[..., :count, :] == label[..., count:, :].mT)
        close = xp.astype(close, xp.float32)
        if not found and xp.sum(close) <= max(least, 2 * math.prod(close.shape) / (d + 16)):
            break
        pairs = matmul(xp.sum(close, axis=-1, keepdims=True).mT, close)
        if xp.sum(xp.max(pairs, axis=-1)) <= least:
            break
        found.append(xp.take_along_axis(b, xp.argmax(pairs, axis=-1, keepdims=True), axis=-2))
        offsets = (both - found[-1]) * per_unit
        nearer = (squares := _inner(offsets, offsets)) < zz
        z, zz = xp.where(nearer, offsets, z), xp.minimum(squares, zz)
        label = xp.where(nearer, len(found), xp.zeros_like(zz) if label is None else label)
    return found


def centred(x: Array, y: Array) -> Centred:
    """The real points about their mean and, where values can be read, about their clusters."""
    xp, info = namespace(x), namespace(x).finfo(x.dtype)
    a, b = (z[..., (_SAMPLED * z.shape[-2]).astype(int), :] for z in (x, y))
    if not surely(xp.isfinite((a + b).sum())):
        a, b = _finite(a), _finite(b)
    mean = xp.sum((a + b) / (2 * len(_SAMPLED)), axis=-2, keepdims=True)
    unit = xp.max(xp.maximum(xp.abs(a - mean), xp.abs(b - mean)), axis=(-2, -1), keepdims=True)
    low, high = info.smallest_normal / info.eps, info.max / (8 * _REACH * math.sqrt(x.shape[-1]))
    per_unit = xp.where((unit > low) & (unit < high), 1 / unit, xp.nan)
    if routines.has_values(x) and (found := _clusters(x, y, a, b, mean, per_unit)):
        return Clustered(x, y, xp.concat([mean, *found], axis=-2), unit, per_unit)
    return Centred(x, y, mean, unit, per_unit)
