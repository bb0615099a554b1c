"""Eigenvalues and singular values of real matrices, by Jacobi's plane rotations.

Rotations are backward stable at any condition number and at ties, as no closed form is. Here the
batch axes come last, so that `columns[j][i]` is entry i, j of every matrix. A matrix that has
converged is rotated no further, so its factors do not depend on the rest of its batch.

A matrix that is not finite gets NaN throughout. Nothing here is differentiated.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

from rules._internal import as_one_operation, routines
from rules.authoring import Array, cast, namespace
from rules.linalg.matrices import epsilon
from rules.linalg.small.entrywise import Entries, dot, each, fused_if_small, transposed

_MOST_SWEEPS = 30
"""Convergence is quadratic, and takes about five sweeps.

A matrix that needs more than this is NaN.
"""


def _pairs(n: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(n), 2))


def _scaled(a: Entries) -> tuple[Entries, Array]:
    """The entries times a power of two, and that factor.

    It makes them as large as they can be without their squares overflowing. The factor is NaN
    for a matrix that is not finite.
    """
    xp = namespace(a[0][0])
    info = xp.finfo(a[0][0].dtype)
    size = 2.0 ** (math.frexp(info.max)[1] // 2 - 4)
    # XLA's reductions over short axes are not vectorized.
    sizes = (xp.abs(x) for row in a for x in row)
    largest = functools.reduce(xp.maximum, sizes) + size * float(info.smallest_normal)
    factor = size * routines.frexp(largest)[0] / largest
    return each(lambda x: x * factor, a), factor


def _beside_identity(like: Array, vectors: Entries) -> list[Array]:
    """Each vector, extended by a column of the identity, in which the rotations accumulate."""
    xp, n = namespace(like), len(vectors)
    zero, one = xp.zeros_like(like), xp.ones_like(like)
    units = [[one if i == j else zero for i in range(n)] for j in range(n)]
    return [xp.stack([*vector, *unit]) for vector, unit in zip(vectors, units)]


def _rotation(a: Array, b: Array, d: Array) -> tuple[Array, Array, Array]:
    """The cosine and sine of the least rotation that makes [[a, b], [b, d]] diagonal.

    The third result is the amount that it adds to d and takes from a.
    """
    xp, half_gap = namespace(a), (d - a) * 0.5
    radius = xp.hypot(half_gap, b) + float(xp.finfo(a.dtype).smallest_normal)
    tangent = b / (xp.copysign(radius, half_gap) + half_gap)
    cosine = routines.rsqrt(tangent * tangent + 1.0)
    return cosine, cosine * tangent, tangent * b


def _rotated(x: Array, y: Array, c: Array, s: Array) -> tuple[Array, Array]:
    """c x - s y and c y + s x."""
    return (
        routines.add_product(c * x, s, y, sign=-1, overwrite=True),
        routines.add_product(c * y, s, x, sign=1, overwrite=True),
    )


def _any(flags: list[Array]) -> Array:
    return functools.reduce(operator.or_, flags)


def _converged(sweep: Callable[..., tuple], unsettled: Callable[..., Array], *state: Any) -> tuple:
    """The state after sweeping until nothing is `unsettled`, and flags for what still is."""
    flags = unsettled(*state)
    xp, dtype = namespace(flags), state[0][0].dtype

    def step(loop: tuple) -> tuple:
        count, flags, state = loop
        state = sweep(cast(flags, dtype), *state)
        return count + 1, unsettled(*state), state

    def going(loop: tuple) -> Array:
        return xp.any(loop[1]) & (loop[0] < _MOST_SWEEPS)

    _, flags, state = routines.while_loop(going, step, (0, flags, state))
    return *state, flags


def _ascending(keys: list[Array], vectors: list[Array]) -> tuple[list[Array], list[Array]]:
    """A bubble sort, which keeps the order of equal keys. A quarter turn swaps two vectors."""
    xp, n = namespace(keys[0]), len(keys)
    keys, vectors = list(keys), list(vectors)
    for i in [i for last in range(n - 1, 0, -1) for i in range(last)]:
        a, b = keys[i : i + 2]
        keys[i : i + 2] = xp.minimum(a, b), xp.maximum(a, b)
        swap = cast(a > b, a.dtype)
        vectors[i : i + 2] = _rotated(vectors[i], vectors[i + 1], 1 - swap, swap)
    return keys, vectors


def _packed(rows: list[Array], failed: Array, factor: Array) -> Array:
    """The rows in one array, since `as_one_operation` can return only one, or NaN."""
    xp = namespace(factor)
    sound = xp.where(failed | xp.isnan(factor), xp.nan, xp.ones_like(factor))
    return xp.moveaxis(xp.stack(rows) * sound, (0, 1), (-2, -1))


def _floor(x: Array) -> float:
    """The size below which underflow takes digits."""
    return float(namespace(x).finfo(x.dtype).smallest_normal) / epsilon(x)


Off = dict[tuple[int, int], Array]
"""The entries of a symmetric matrix that are above its diagonal."""


def _two_sided_sweep(live: Array, w: list[Array], off: Off, V: list[Array]) -> tuple:
    w, off, V = list(w), dict(off), list(V)
    for p, q in _pairs(len(w)):
        c, s, gain = _rotation(w[p], off[p, q] * live, w[q])
        w[p], w[q], off[p, q] = w[p] - gain, w[q] + gain, namespace(c).zeros_like(c)
        V[p], V[q] = _rotated(V[p], V[q], c, s)
        for r in set(range(len(w))) - {p, q}:
            i, j = (min(r, p), max(r, p)), (min(r, q), max(r, q))
            off[i], off[j] = _rotated(off[i], off[j], c, s)
    return w, off, V


def _not_diagonal(w: list[Array], off: Off, V: list[Array]) -> Array:
    """Flags the matrices that need another sweep.

    Each entry is compared with the diagonal entries of its own row and column, so that small
    eigenvalues keep their digits.
    """
    xp, eps, floor = namespace(w[0]), epsilon(w[0]), _floor(w[0])
    roots = [xp.sqrt(xp.abs(x) * eps) for x in w]
    return _any([xp.abs(b) > roots[p] * roots[q] + floor for (p, q), b in off.items()])


@fused_if_small
def _eigh(A: Array, *, vectors: bool = True) -> Array:
    xp, n, a = namespace(A), A.shape[-1], routines.entries(A)
    above = {(p, q): a[p][q] * 0.5 + a[q][p] * 0.5 for p, q in _pairs(n)}
    (w, off), factor = _scaled([[a[i][i] for i in range(n)], list(above.values())])
    start = w, dict(zip(above, off)), _beside_identity(factor, [[]] * n)
    w, _, V, failed = _converged(_two_sided_sweep, _not_diagonal, *start)
    w, V = _ascending(w, V)
    return _packed([*V[: n * vectors], xp.stack(w) / factor], failed, factor)


def _like_eigh(A: Array, *, vectors: bool = True) -> Array:
    return namespace(A).concat([A, A[..., :1, :]], axis=-2) if vectors else A[..., :1, :]


def eigh(A: Array) -> tuple[Array, Array]:
    """The ascending eigenvalues, and the eigenvectors, of the symmetric parts of matrices."""
    rows = as_one_operation(_eigh, _like_eigh, A)
    return rows[..., -1, :], rows[..., :-1, :].mT


def eigvalsh(A: Array) -> tuple[Array]:
    return (routines.contiguous(as_one_operation(_eigh, _like_eigh, A, vectors=False)[..., 0, :]),)


def _inner(x: Array, y: Array) -> Array:
    """The inner product of two columns of A V, which are the first halves of x and y."""
    n = x.shape[0] // 2
    return dot([x[i] for i in range(n)], [y[i] for i in range(n)])


def _with_products(columns: list[Array]) -> tuple[list[Array], Off, list[Array]]:
    off = {(p, q): _inner(columns[p], columns[q]) for p, q in _pairs(len(columns))}
    return [_inner(x, x) for x in columns], off, columns


def _one_sided_sweep(live: Array, squares: list[Array], off: Off, columns: list[Array]) -> tuple:
    squares, columns = list(squares), list(columns)
    for p, q in _pairs(len(columns)):
        b = off[p, q] if q == 1 else _inner(columns[p], columns[q])
        c, s, gain = _rotation(squares[p], b * live, squares[q])
        squares[p], squares[q] = squares[p] - gain, squares[q] + gain
        columns[p], columns[q] = _rotated(columns[p], columns[q], c, s)
    return _with_products(columns)


def _not_orthogonal(squares: list[Array], off: Off, columns: list[Array]) -> Array:
    """Flags the matrices whose columns need another sweep.

    At low rank a column is all rounding error, and shrinks without becoming orthogonal. So a
    product below eps² times a squared length counts as 0.
    """
    xp, eps, floor = namespace(squares[0]), epsilon(squares[0]), _floor(squares[0])
    roots = [xp.sqrt(x) * (3 * eps) ** 0.5 for x in squares]
    slack = [x * eps**2 + floor for x in squares]
    return _any(
        [xp.abs(b) > roots[p] * roots[q] + slack[p] + slack[q] for (p, q), b in off.items()]
    )


def _lengths_and_directions(columns: list[Array]) -> tuple[list[Array], list[Array]]:
    """The lengths and unit vectors of orthogonal columns, which come longest first.

    QR by Givens rotations gives a unit vector for a zero column too.
    """
    xp, n = namespace(columns[0]), len(columns)
    rows = _beside_identity(columns[0][0], [[x[i] for x in columns] for i in range(n)])
    for p, q in _pairs(n):
        x, y = rows[p][p], rows[q][p]
        radius = xp.hypot(x, y)
        negligible = cast(radius < _floor(x), x.dtype)
        radius = radius + negligible
        rows[q], rows[p] = _rotated(rows[q], rows[p], (x + negligible) / radius, y / radius)
    signs = [xp.copysign(xp.ones_like(row[i]), row[i]) for i, row in enumerate(rows)]
    # Rounding must not undo the order of tied lengths.
    lengths = itertools.accumulate([xp.abs(row[i]) for i, row in enumerate(rows)], xp.minimum)
    return list(lengths), [row[n:] * sign for row, sign in zip(rows, signs)]


@fused_if_small
def _svd(A: Array, *, vectors: bool = True) -> Array:
    """Hestenes's method: V gathers rotations until the columns of A V are orthogonal."""
    xp, n = namespace(A), A.shape[-1]
    a, factor = _scaled(transposed(routines.entries(A)))
    start = _with_products(_beside_identity(factor, a))
    squares, _, columns, failed = _converged(_one_sided_sweep, _not_orthogonal, *start)
    _, columns = _ascending([-x for x in squares], columns)
    s, U = _lengths_and_directions(columns)
    values = xp.stack(s) / factor
    return _packed([*U, values, *[x[n:] for x in columns]] if vectors else [values], failed, factor)


def _like_svd(A: Array, *, vectors: bool = True) -> Array:
    return namespace(A).concat([A, A[..., :1, :], A], axis=-2) if vectors else A[..., :1, :]


def svd(A: Array) -> tuple[Array, Array, Array]:
    """U, the descending singular values, and Vh, of square matrices."""
    rows, n = as_one_operation(_svd, _like_svd, A), A.shape[-1]
    return rows[..., :n, :].mT, rows[..., n, :], rows[..., n + 1 :, :]


def svdvals(A: Array) -> tuple[Array]:
    return (routines.contiguous(as_one_operation(_svd, _like_svd, A, vectors=False)[..., 0, :]),)
