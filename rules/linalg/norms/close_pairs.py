"""Euclidean distances by matrix products, and the pairs for which those cannot be trusted.

A product cancels for a pair that is close compared with its distance from the centre. So

1. all pairs are done about the mean;
2. if many are doubtful, as within clusters, they are done again about a point of each cluster;
3. what is left is done pair by pair, as is every pair with a point that is not finite.

Nothing here is differentiated.
"""

import math
from collections.abc import Callable

from rules._internal import reusing, routines, surely
from rules.authoring import Array, branch, is_complex, matmul, namespace

_PAIR_ENTRIES = 1 << 17
"""Entries in the differences of the pairs that are redone at once."""


def as_real(x: Array) -> Array:
    """Complex points as real points with twice as many coordinates."""
    return namespace(x).concat([x.real, x.imag], axis=-1) if is_complex(x) else x


class Centred:
    """Two sets of points as real offsets from a centre, divided by the largest offset, `unit`.

    A scaled distance below `near` cannot be trusted. `per_column` is 1 / unit. `near` is NaN for a
    row of `x` that is not `usable`, and `per_column` for such a row of `y`. Both are NaN throughout
    if a distance may be out of range.
    """

    def __init__(self, x: Array, y: Array, usable: tuple[Array, Array] | None = None) -> None:
        xp = namespace(x)
        if usable:
            x, y = xp.where(usable[0], x, 0), xp.where(usable[1], y, 0)
        self.unit = xp.maximum(*[xp.max(xp.abs(z), axis=(-2, -1), keepdims=True) for z in (x, y)])
        info = xp.finfo(x.dtype)
        low, high = info.smallest_normal / info.eps, info.max / (8 * math.sqrt(x.shape[-1]))
        per_unit = xp.where((self.unit > low) & (self.unit < high), 1 / self.unit, xp.nan)
        self.x, self.y = (reusing(z, "multiply", per_unit) for z in (x, y))
        self.xx = xp.sum(self.x * self.x, axis=-1, keepdims=True)
        # Beyond this, (|x| + |y|)² is at most 81 times the squared distance.
        self.near = xp.sqrt(self.xx) / 4 + info.eps
        self.usable, self.per_column = usable, per_unit
        if usable:
            self.near = xp.where(usable[0], self.near, xp.nan)
            self.per_column = xp.where(usable[1].mT, per_unit, xp.nan)

    def summed(self, W: Array) -> Array:
        """Σ_j W_ij (x_i - y_j)."""
        return self.x * namespace(W).sum(W, axis=-1, keepdims=True) - matmul(W, self.y)

    def projected(self, v: Array) -> Array:
        """<x_i - y_j, v_i>."""
        return namespace(v).sum(v * self.x, axis=-1, keepdims=True) - matmul(v, self.y.mT)


Product = Callable[[Centred], tuple[Array, Callable[..., Array]]]
"""A computation on all pairs by matrix products, as `by_products` takes it.

It returns the distances divided by `unit`, and a function `result(keep)`, which may overwrite them.
The distances are NaN where `per_column` is. `keep(Z)` zeroes the entries of Z that belong to
doubtful pairs, and may overwrite Z unless that is the weights.
"""


def _about_the_mean(x: Array, y: Array) -> Centred:
    xp, count = namespace(x), x.shape[-2] + y.shape[-2]

    def total(x: Array, y: Array) -> Array:
        return xp.sum(x, axis=-2, keepdims=True) + xp.sum(y, axis=-2, keepdims=True)

    centre = total(x, y) / count
    if surely(xp.isfinite(centre)):
        return Centred(x - centre, y - centre)
    a, b = (xp.isfinite(xp.sum(z, axis=-1, keepdims=True)) for z in (x, y))
    centre = total(xp.where(a, x, 0), xp.where(b, y, 0)) / count
    return Centred(x - centre, y - centre, (a, b))


def _about_neighbours(
    x: Array, y: Array, close: Array, usable: tuple[Array, Array] | None
) -> tuple[Centred, Array, Array | None]:
    """The points, each centred on a row of `y` in its own cluster, and two arrays of flags.

    The first flags the close pairs that got the same centre. The second, which may be None, flags
    the pairs whose points both equal their centre.
    """
    xp, m = namespace(x), y.shape[-2]
    # A label is one more than the index of that row, and 0 for a point in no close pair.
    dtype = xp.int16 if m < 2**15 - 1 else xp.int64
    ranks = xp.arange(1, m + 1, dtype=dtype, device=routines.device(x))
    ranks = xp.where(usable[1].mT, ranks, 0) if usable else ranks
    a = xp.max(reusing(xp.astype(close, dtype), "multiply", ranks), axis=-1, keepdims=True)
    a = xp.where(usable[0], a, 0) if usable else a
    labels = reusing(xp.astype(close, dtype), "multiply", a)
    b = xp.max(labels, axis=-2, keepdims=True).mT
    b = xp.where((b > 0) & usable[1] if usable else b > 0, b, -1)
    firsts = xp.arange(0, math.prod(y.shape[:-1]), m, device=routines.device(x))
    firsts = xp.reshape(firsts, (*y.shape[:-2], 1))

    def offsets(z: Array, labels: Array) -> tuple[Array, Array]:
        rows = xp.astype(xp.where(labels > 0, labels - 1, 0), xp.int64)[..., 0] + firsts
        z = z - xp.reshape(y, (-1, y.shape[-1]))[rows]
        return z, xp.max(xp.abs(z), axis=-1, keepdims=True) == 0

    (u, at_a), (v, at_b) = offsets(x, a), offsets(y, b)
    shared, equal = labels == b.mT, None
    if xp.any(at_a):
        equal = reusing(labels, "multiply", xp.astype(at_a, dtype)) == xp.where(at_b, b, -1).mT
    return Centred(u, v, (a > 0, b > 0)), shared, equal


def _are_many(close: Array, d: int) -> bool:
    """Whether these pairs would cost more one by one than another product does."""
    count = int(namespace(close).count_nonzero(close)) if routines.has_values(close) else 0
    return count * (d + 16) > 4 * math.prod(close.shape)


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
    info = namespace(W).finfo(W.dtype)
    return float(info.max * info.eps) / (4 * W.shape[-1])


def _trusted_part(
    c: Centred, D: Array, result: Callable[..., Array], W: Array | None, shared: Array | None = None
) -> tuple[Array, Array]:
    """The result without the doubtful pairs, and flags for those."""
    xp = namespace(D)
    doubtful = ~(c.near <= D if shared is None else (c.near <= D) & shared)
    if W is None:
        return result(lambda Z: routines.zeroed(Z, doubtful)), doubtful
    if not surely(xp.maximum(xp.max(W), -xp.min(W)) <= _limit(W)):
        doubtful = doubtful | (xp.abs(W) > _limit(W))
    part = result(lambda Z: xp.where(doubtful, 0, Z) if Z is W else routines.zeroed(Z, doubtful))
    return routines.zeroed(part, xp.isnan(c.near)), doubtful


def by_products(
    x: Array, y: Array, product: Product, term: Callable[..., Array], W: Array | None = None
) -> Array:
    """A quantity for each pair of points or, given weights `W`, a weighted sum for each row.

    `product` computes it for the pairs that can be trusted, and `term` for the others, one by one.
    """
    xp, X, Y = namespace(x), as_real(x), as_real(y)
    c = _about_the_mean(X, Y)

    def mended(total: Array, doubtful: Array) -> Array:
        if _are_many(doubtful, X.shape[-1]):
            local, shared, equal = _about_neighbours(X, Y, doubtful, c.usable)
            part, left = _trusted_part(local, *product(local), W, shared)
            total, doubtful = reusing(total, "add", part), doubtful & left
            doubtful = doubtful if equal is None else doubtful & ~equal
        return add_pairs(total, doubtful, x, y, term, by_row=W is not None)

    D, result = product(c)
    if c.usable and routines.has_values(D):
        return mended(*_trusted_part(c, D, result, W))
    clear = xp.min(D, axis=-1, keepdims=True) >= c.near
    if W is not None and surely(clear):  # It is cheaper to check the sums than the weights.
        total = result(lambda Z: Z)
        sound = surely(xp.isfinite(xp.sum(total)))
        return total if sound else mended(*_trusted_part(c, *product(c), W))
    if W is not None and not routines.has_values(clear):
        clear = clear & (xp.max(xp.abs(W), axis=-1, keepdims=True) <= _limit(W))
    return branch(
        clear, lambda: result(lambda Z: Z), lambda: mended(*_trusted_part(c, D, result, W))
    )
