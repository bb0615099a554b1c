"""LAPACK's algorithms for linear systems, on small matrices in the form of `entrywise.Entries`.

The steps are those of `getrf`, `getrs`, `trtrs` and `potrf`, and so are the bounds on the error.
Every matrix of the batch has its own pivots, and exchanges of rows.
"""

from collections.abc import Sequence

from rules.authoring import Array, cast, conj, namespace, real_part
from rules.linalg.small.entrywise import Entries, add_products, adjoint


def _less(x: Array, u: Sequence[Array], v: Sequence[Array]) -> Array:
    """x - Σ u v, over the shorter of the two, which may be empty."""
    return add_products(x, u, v, -1)


def _pivot_row(a: Entries, k: int) -> Array:
    """The first row, from k on, with the largest entry in column k."""
    xp, largest = namespace(a[k][k]), abs(a[k][k])
    row = xp.full_like(largest, k, dtype=xp.int32)
    for i in range(k + 1, len(a)):
        size = abs(a[i][k])
        # XLA repeats a comparison for each of its uses, where rounding could break a tie either
        # way. It computes a quotient once.
        row, largest = xp.where(size / largest > 1, i, row), xp.maximum(largest, size)
    return row


def _exchanged(a: Entries, k: int, row: Array) -> Entries:
    """The matrices with row k swapped with the later row `row`, which differs across the batch."""
    xp, rows = namespace(row), list(a)
    for i in range(k + 1, len(a)):
        chosen, pairs = row == i, list(zip(rows[k], rows[i]))
        rows[k] = [xp.where(chosen, y, x) for x, y in pairs]
        rows[i] = [xp.where(chosen, x, y) for x, y in pairs]
    return rows


def lu_factor(a: Entries) -> tuple[Entries, list[Array]]:
    """Both factors in one matrix, and the row that each row was exchanged with."""
    xp, n, pivots = namespace(a[0][0]), len(a), []
    for k in range(n - 1):
        pivots.append(_pivot_row(a, k))
        a = _exchanged(a, k, pivots[k])
        # There are only zeros below a zero pivot, and nothing to eliminate.
        pivot = xp.where(a[k][k] == 0, 1, a[k][k])
        for i in range(k + 1, n):
            multiplier = a[i][k] / pivot
            rest = [_less(a[i][j], [multiplier], [a[k][j]]) for j in range(k + 1, n)]
            a[i] = [*a[i][:k], multiplier, *rest]
    return a, [*pivots, xp.full_like(pivots[0], n - 1)]


def substitute(t: Entries, b: Entries, lower: bool, unit: bool = False) -> Entries:
    """T⁻¹ B. It reads one triangle of T, and not its diagonal if `unit`."""
    if not lower:
        return substitute([row[::-1] for row in t[::-1]], b[::-1], True, unit)[::-1]
    x: Entries = []
    for i, row in enumerate(t):
        rest = [_less(entry, row, [known[j] for known in x]) for j, entry in enumerate(b[i])]
        x.append(rest if unit else [entry / row[i] for entry in rest])
    return x


def lu_solve(lu: Entries, pivots: Sequence[Array], b: Entries, flipped: bool) -> Entries:
    """A⁻¹ B, or A⁻ᴴ B if `flipped`."""
    steps = range(len(lu) - 1)
    if not flipped:
        for k in steps:
            b = _exchanged(b, k, pivots[k])
        return substitute(lu, substitute(lu, b, lower=True, unit=True), lower=False)
    lu = adjoint(lu)
    x = substitute(lu, substitute(lu, b, lower=True), lower=False, unit=True)
    for k in reversed(steps):
        x = _exchanged(x, k, pivots[k])
    return x


def cholesky(a: Entries) -> Entries:
    """The lower factor of the Hermitian part. Failure leaves NaN on its diagonal."""
    xp, n = namespace(a[0][0]), len(a)
    zero = xp.zeros_like(a[0][0])
    rows: Entries = [[] for _ in a]
    for j in range(n):
        known = [conj(x) for x in rows[j]]
        pivot = real_part(_less(a[j][j], rows[j], known))
        root = cast(xp.sqrt(xp.where(pivot > 0, pivot, xp.nan)), zero.dtype)
        for i in range(j + 1, n):
            rows[i].append(_less(a[i][j] * 0.5 + conj(a[j][i]) * 0.5, rows[i], known) / root)
        rows[j] += [root, *[zero] * (n - 1 - j)]
    return rows
