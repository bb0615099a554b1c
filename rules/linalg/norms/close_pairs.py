"""Euclidean distances by matrix products, and the pairs for which those cannot be trusted.

A product cancels for a pair that is close compared with its distance from the centre that
`distance_centres` gives it. Such pairs are done one by one, as is every pair with a point that is
not finite.

Nothing here is differentiated.
"""

from collections.abc import Callable

from rules._internal import routines, surely
from rules.authoring import Array, branch, is_complex, namespace
from rules.linalg.norms.distance_centres import Centred, centred, floor

_PAIR_ENTRIES = 1 << 17
"""Entries in the differences of the pairs that are redone at once."""


def as_real(x: Array) -> Array:
    """Complex points as real points with twice as many coordinates."""
    return namespace(x).concat([x.real, x.imag], axis=-1) if is_complex(x) else x


Product = Callable[..., tuple[Array, Callable[..., Array]]]
"""A computation on all pairs by matrix products, as `by_products` takes it.

Given a `Centred` and the other arrays, it returns the distances divided by `unit`, and a function
`result(keep)`, which may overwrite them. The distances are NaN where `per_column` is. `keep(Z)`
zeroes the entries of Z that belong to doubtful pairs, and may overwrite Z unless that is the
weights.
"""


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
    return float(namespace(W).finfo(W.dtype).max) * floor(W) / (4 * W.shape[-1])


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
    xp, c, W = namespace(x), centred(as_real(x), as_real(y)), others[0] if weighted else None
    D, result = product(c, *others)

    def mended(total: Array, doubtful: Array) -> Array:
        return add_pairs(total, doubtful, x, y, lambda *pairs: term(*pairs, *others), weighted)

    if not routines.has_values(x):
        # The doubtful pairs are marked by NaN and found by a sum, since XLA's minimum may pass
        # over a NaN.
        marked = result(lambda Z: xp.where(c.near <= D, Z, xp.nan))

        def otherwise() -> Array:
            if weighted:
                return mended(*_trusted_part(c, *product(c, *others), W))
            return mended(xp.where(xp.isnan(marked), 0, marked), xp.isnan(marked))

        return branch(xp.isfinite(xp.sum(marked)), lambda: marked, otherwise)
    if c.all_usable and surely(xp.min(D, axis=-1, keepdims=True) >= c.near):
        total = result(lambda Z: Z)
        # It is cheaper to check the sums than the weights.
        if W is None or surely(xp.isfinite(xp.sum(total))):
            return total
        D, result = product(c, *others)
    total, doubtful = _trusted_part(c, D, result, W)
    if all(map(xp.any, central := c.central())):  # Equal points add nothing.
        doubtful = doubtful & ~c.equal(*central)
    return mended(total, doubtful)
