"""The inverse by cofactors, for the matrices that are conditioned well enough for them."""

from rules._internal import routines
from rules.authoring import Array, branch, is_complex, namespace
from rules.linalg.small import solvers
from rules.linalg.small.entrywise import add_products, dot, is_small_batch
from rules.linalg.systems import nan_if_singular

_CANCELLATION = 32
"""How far ‖A‖ⁿ may exceed the determinant. For an orthogonal 3×3 matrix that ratio is 5."""


def _by_elimination(A: Array) -> Array:
    lu, pivots = solvers.lu_factor(A)
    return nan_if_singular(lu, solvers.lu_inverse(lu, pivots))


def inverse(A: Array) -> Array:
    """NaN throughout a matrix with a zero pivot. Where a compiler fuses it, elimination is fast."""
    n = A.shape[-1]
    if not (n <= 3 and is_small_batch(A) and routines.are_plain(A)) or is_complex(A):
        return _by_elimination(A)
    xp, a = namespace(A), routines.entries(A)

    def cofactor(i: int, j: int) -> Array:
        if n == 2:
            return a[1 - i][1 - j] if i == j else -a[1 - i][1 - j]
        (p, q), (r, s) = ([a[k][j - 2], a[k][j - 1]] for k in (i - 2, i - 1))
        return add_products(p * s, [q], [r], -1)

    adjugate = [[cofactor(j, i) for j in range(n)] for i in range(n)]
    det, flat = dot(a[0], [row[0] for row in adjugate]), [x for row in a for x in row]
    squares, info = dot(flat, flat), xp.finfo(A.dtype)
    bulk = squares if n == 2 else squares * xp.sqrt(squares)
    sound = (bulk + info.smallest_normal / info.eps) / xp.abs(det) < _CANCELLATION

    def quotients() -> Array:
        return routines.from_entries([[x / det for x in row] for row in adjugate])

    return branch(sound[..., None, None], quotients, _by_elimination, A)
