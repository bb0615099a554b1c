"""Euclidean distances by matrix products, and the pairs for which those cannot be trusted.

A product cancels for a pair that is close compared with its distance from the centre. So

1. the centre is a sample's mean, but each cluster of rows of x is done about a point of its own;
2. pairs that are still close are done one by one, as is every pair with a point that is not finite.

Nothing here is differentiated.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator

import numpy as np

from rules._internal import reusing, routines, surely
from rules.authoring import Array, branch, is_complex, matmul, namespace

_PAIR_ENTRIES = 1 << 17
"""Entries in the differences of the pairs that are redone at once."""

_SAMPLED = np.arange(32) * 0.618034 % 1
"""The centre, the scale and the clusters are found from the rows at these fractions of each set.

Steps of the golden ratio fall in with no period that the rows may have.
"""

_REACH = 256
"""A point this many times farther out than any in the sample is done pair by pair."""

_OVERHEAD = 1 << 17
"""Starting a product takes as long as redoing pairs with this many entries."""


def as_real(x: Array) -> Array:
    """Complex points as real points with twice as many coordinates."""
    return namespace(x).concat([x.real, x.imag], axis=-1) if is_complex(x) else x


def _floor(x: Array) -> float:
    """A distance below this has a square that may have lost digits to underflow."""
    info = namespace(x).finfo(x.dtype)
    return math.sqrt(info.smallest_normal / info.eps)


def _finite(x: Array) -> Array:
    """`x`, with each entry that is not finite replaced by another row's, or else by 0."""
    xp = namespace(x)
    x = xp.where(xp.isfinite(x), x, xp.flip(x, axis=-2))
    return xp.where(xp.isfinite(x), x, 0)


class Centred:
    """Two sets of points as real offsets from a centre, divided by a typical offset, `unit`.

    A scaled distance below `near` cannot be trusted. `per_column` is 1 / unit. `near` is NaN for a
    row of `x` that is not finite or out of reach, and `per_column` for such a row of `y`. Both are
    NaN throughout if a distance may be out of range. `all_usable` says that they surely never are.
    """

    def __init__(self, x: Array, y: Array, centre: Array | None) -> None:
        xp, d, self.is_about_mean = namespace(x), x.shape[-1], centre is None
        a, b = (z[..., (_SAMPLED * z.shape[-2]).astype(int), :] for z in (x, y))
        if not surely(xp.isfinite((a + b).sum())):
            a, b = _finite(a), _finite(b)
        if centre is None:
            centre = xp.sum((a + b) / (2 * len(_SAMPLED)), axis=-2, keepdims=True)
        self.centre, self.samples, self.probes = centre, (a - centre, b - centre), b
        self.unit = xp.max(xp.maximum(*map(xp.abs, self.samples)), axis=(-2, -1), keepdims=True)
        info = xp.finfo(x.dtype)
        low, high = info.smallest_normal / info.eps, info.max / (8 * _REACH * math.sqrt(d))
        per_unit = xp.where((self.unit > low) & (self.unit < high), 1 / self.unit, xp.nan)
        self.x, self.y = (reusing(z - centre, "multiply", per_unit) for z in (x, y))
        self.xx, self.yy = (xp.sum(z * z, axis=-1, keepdims=True) for z in (self.x, self.y))
        # Beyond this, (|x| + |y|)² is at most 81 times the squared distance.
        self.near = xp.sqrt(self.xx) / 4 + (_floor(x) + info.smallest_normal * per_unit)
        a, b = self.xx < _REACH**2 * d, self.yy < _REACH**2 * d
        self.all_usable, self.per_column = surely(a) and surely(b), per_unit
        if not self.all_usable:
            self.x, self.y = xp.where(a, self.x, 0), xp.where(b, self.y, 0)
            self.near, self.yy = xp.where(a, self.near, xp.nan), xp.where(b, self.yy, xp.nan)
            self.per_column = xp.where(b.mT, per_unit, xp.nan)

    def summed(self, W: Array) -> Array:
        """Σ_j W_ij (x_i - y_j)."""
        return self.x * namespace(W).sum(W, axis=-1, keepdims=True) - matmul(W, self.y)

    def projected(self, v: Array) -> Array:
        """<x_i - y_j, v_i>."""
        return namespace(v).sum(v * self.x, axis=-1, keepdims=True) - matmul(v, self.y.mT)


Product = Callable[..., tuple[Array, Callable[..., Array]]]
"""A computation on all pairs by matrix products, as `by_products` takes it.

Given a `Centred` and the other arrays, it returns the distances divided by `unit`, and a function
`result(keep)`, which may overwrite them. The distances are NaN where `per_column` is. `keep(Z)`
zeroes the entries of Z that belong to doubtful pairs, and may overwrite Z unless that is the
weights.
"""


def _are_close(x: Array, xx: Array, probes: Array) -> Array:
    """Whether x_i is within a third of a probe's distance from the centre. `xx` is |x_i|²."""
    squares = namespace(x).sum(probes * probes, axis=-1)[..., None, :]
    return xx + squares * (8 / 9) < 2 * matmul(x, probes.mT)


def _clusters(c: Centred) -> Iterator[tuple[Array, Array]]:
    """Flags for rows of x, and a point close to them, while that saves enough doubtful pairs.

    Each time there is one cluster, which may be empty, for each element of the batch.
    """
    xp, (*batch, m, d), (a, b) = namespace(c.x), c.y.shape, (z / c.unit for z in c.samples)
    if math.prod(c.xx.shape) * m * (d + 16) < 8 * _OVERHEAD:
        return
    close = xp.astype(_are_close(a, xp.sum(a * a, axis=-1, keepdims=True), b), xp.float32)
    # The entries in the differences for which one sampled pair stands.
    entries = c.x.shape[-2] * m / math.prod(close.shape[-2:]) * (d + 16)
    least = max((_OVERHEAD + math.prod(c.y.shape)) / entries, 2 * math.prod(batch))
    if xp.sum(close) <= max(least, 2 * math.prod(close.shape) / (d + 16)):
        return
    taken = xp.zeros_like(c.xx, dtype=xp.bool)
    while True:
        pairs = matmul(xp.sum(close, axis=-1, keepdims=True).mT, close)
        if xp.sum(xp.max(pairs, axis=-1)) <= least:
            return
        best = xp.argmax(pairs, axis=-1, keepdims=True)
        members = _are_close(c.x, c.xx, xp.take_along_axis(b, best, axis=-2)) & ~taken
        yield members, xp.take_along_axis(c.probes, best, axis=-2)
        taken, close = taken | members, close * (1 - xp.take_along_axis(close, best, axis=-1))


def _in_groups(
    f: Callable[..., Array], groups: list[tuple[Array, Array]], y: Array, *arrays: Array
) -> Array:
    """`f(centre, y, *rows)` for the flagged rows of the arrays in each group, put together.

    Every row must be in a group.
    """
    xp, shape, total = namespace(y), arrays[0].shape[:-1], None

    def flat(Z: Array) -> Array:
        return xp.reshape(Z, (-1, *Z.shape[-2:]))

    for members, centre in groups:
        members = flat(members)[..., 0]
        (batch,) = xp.nonzero(xp.any(members, axis=-1))
        if not batch.shape[0]:
            continue
        members = members[batch]
        rows = xp.argsort(xp.astype(~members, xp.int8), axis=-1)
        # Within a batch, a smaller group is filled up by repeating its first row.
        rows = xp.where(xp.take_along_axis(members, rows, axis=-1), rows, rows[:, :1])
        rows = rows[:, : int(xp.max(xp.count_nonzero(members, axis=-1)))]
        picked = [routines.take_rows(flat(Z), batch, rows) for Z in arrays]
        part = f(flat(centre)[batch], flat(y)[batch], *picked)
        if total is None:
            total = xp.empty((*shape, part.shape[-1]), dtype=part.dtype, device=routines.device(y))
        flat(total)[batch[:, None], rows] = part
    return total


def add_pairs(
    total: Array, flags: Array, x: Array, y: Array, term: Callable[..., Array], by_row: bool
) -> Array:
    """Add `term(x_i - y_j, at)` for each flagged pair, to its row or its own entry.

    `at(Z)` is a column of those pairs' entries in Z, and `at(u, rows=True)` their rows of u.
    """
    xp = namespace(x)
    (n, d), m = x.shape[-2:], y.shape[-2]

    def step(flat: Array, pair: Array) -> Array:
        batch, i, j = pair // (n * m), pair // m % n, pair % m

        def at(Z: Array, rows: bool = False) -> Array:
            Z = xp.reshape(Z, (-1, *Z.shape[-2:]))
            return Z[batch, i] if rows else Z[batch, i, j][:, None]

        values = term(at(x, rows=True) - xp.reshape(y, (-1, m, d))[batch, j], at)
        return routines.scatter_add(flat, pair // m if by_row else pair, values)

    flat = xp.reshape(total, (-1, d if by_row else 1))
    size = max(1, _PAIR_ENTRIES // d)
    return xp.reshape(routines.fold_true(step, flat, flags, size), total.shape)


def _limit(W: Array) -> float:
    """The largest weight that can be divided by trusted distances and summed without overflow."""
    return float(namespace(W).finfo(W.dtype).max) * _floor(W) / (4 * W.shape[-1])


def _trusted_part(
    c: Centred, D: Array, result: Callable[..., Array], W: Array | None
) -> tuple[Array, Array]:
    """The result without the doubtful pairs, and flags for those."""
    xp = namespace(D)
    doubtful = ~(c.near <= D)
    if W is None:
        return result(lambda Z: routines.zeroed(Z, doubtful)), doubtful
    if not surely(xp.maximum(xp.max(W), -xp.min(W)) <= _limit(W)):
        doubtful = doubtful | (xp.abs(W) > _limit(W))
    part = result(lambda Z: xp.where(doubtful, 0, Z) if Z is W else routines.zeroed(Z, doubtful))
    return routines.zeroed(part, xp.isnan(c.near)), doubtful


def _is_zero(x: Array) -> Array:
    return namespace(x).max(namespace(x).abs(x), axis=-1, keepdims=True) == 0


def by_products(
    product: Product,
    term: Callable[..., Array],
    x: Array,
    y: Array,
    *others: Array,
    weighted: bool = False,
) -> Array:
    """A quantity for each pair of points or, if `weighted`, a sum of such for each row.

    `product(centred, *others)` computes it for the pairs that can be trusted, and
    `term(x_i - y_j, at, *others)` for the rest, with `at` as in `add_pairs`. The others have a row
    for each row of `x`, and the weights come first.
    """
    xp = namespace(x)

    def mended(total: Array, doubtful: Array, x: Array, y: Array, *others: Array) -> Array:
        return add_pairs(total, doubtful, x, y, lambda *pairs: term(*pairs, *others), weighted)

    def about(centre: Array | None, y: Array, x: Array, *others: Array, splits: int) -> Array:
        X, Y, W = as_real(x), as_real(y), others[0] if weighted else None
        c = Centred(X, Y, centre)
        if splits and (groups := list(_clusters(c))):
            rest = ~functools.reduce(operator.or_, [members for members, _ in groups])
            within = functools.partial(about, splits=splits - 1)
            return _in_groups(within, [*groups, (rest, c.centre)], y, x, *others)
        D, result = product(c, *others)
        if c.all_usable and surely(xp.min(D, axis=-1, keepdims=True) >= c.near):
            total = result(lambda Z: Z)
            # It is cheaper to check the sums than the weights.
            if W is None or surely(xp.isfinite(xp.sum(total))):
                return total
            D, result = product(c, *others)
        total, doubtful = _trusted_part(c, D, result, W)
        if xp.any(central := _is_zero(X - c.centre)):  # Equal points add nothing.
            doubtful = doubtful & ~(central & _is_zero(Y - c.centre).mT)
        return mended(total, doubtful, x, y, *others)

    if routines.has_values(x):
        return about(None, y, x, *others, splits=2)
    # Groups would need shapes that depend on values. The doubtful pairs are marked by NaN and
    # found by a sum, since XLA's minimum may pass over a NaN.
    c = Centred(as_real(x), as_real(y), None)
    D, result = product(c, *others)
    total = result(lambda Z: xp.where(c.near <= D, Z, xp.nan))

    def otherwise() -> Array:
        if weighted:
            return mended(*_trusted_part(c, *product(c, *others), others[0]), x, y, *others)
        return mended(xp.where(xp.isnan(total), 0, total), xp.isnan(total), x, y, *others)

    return branch(xp.isfinite(xp.sum(total)), lambda: total, otherwise)
