"""Closed forms for 2×2 and 3×3 matrices, which beat a batched LAPACK call many times over.

Nothing here is differentiated. A closed form gives NaN for each matrix on which it cannot be
trusted, and the matching `*_repaired` function redoes those.
"""

from rules._internal import routines, times_power_of_two
from rules.authoring import Array, namespace, with_repair
from rules.linalg.determinants.lu_determinants import det_rescaled, repaired
from rules.linalg.determinants.singular_frame import Equilibrated
from rules.linalg.small.entrywise import fused_if_small

SIZES = (2, 3)

_CANCELLATION = 256
"""How much larger than its result the terms of a formula may be, beyond what conditioning asks."""


def _minor_terms(a: list[list[Array]], b: list[list[Array]]) -> list[list[tuple[Array, Array]]]:
    """For each entry of a 3×3 matrix, the two products whose difference is its cofactor."""
    return [
        [(a[i - 2][j - 2] * b[i - 1][j - 1], a[i - 2][j - 1] * b[i - 1][j - 2]) for j in range(3)]
        for i in range(3)
    ]


@fused_if_small
def det_closed(A: Array) -> Array:
    xp, a = namespace(A), routines.entries(A)
    info = xp.finfo(A.dtype)
    floor = info.smallest_normal / info.eps
    if len(a) == 2:
        return a[0][0] * a[1][1] - a[0][1] * a[1][0]
    terms = _minor_terms(a, a)
    parts = [[a[i][j] * (p - q) for j, (p, q) in enumerate(terms[i])] for i in range(3)]
    sizes = [xp.abs(entry) for entry in a[0]]
    bulk = sum(size * (xp.abs(p) + xp.abs(q)) for size, (p, q) in zip(sizes, terms[0]))
    # Near rank 1 the minors cancel, and the formula is less accurate than the problem allows.
    sensitivity = sum(xp.abs(part) for row in parts for part in row)
    sound = (sensitivity * _CANCELLATION >= bulk) & (bulk >= floor * sum(sizes))
    return xp.where(sound, parts[0][0] + parts[0][1] + parts[0][2], xp.nan)


def det_repaired(A: Array) -> Array:
    return repaired(det_closed(A), det_rescaled, A)


@fused_if_small
def cofactor_closed(A: Array) -> Array:
    a = routines.entries(A)
    if len(a) == 2:
        return routines.from_entries([[a[1][1], -a[1][0]], [-a[0][1], a[0][0]]])
    return _minors(a, a)


def _minors(a: list[list[Array]], b: list[list[Array]]) -> Array:
    return routines.from_entries([[p - q for p, q in row] for row in _minor_terms(a, b)])


def second(A: Array, E: Array) -> Array:
    """The derivative of the cofactors along E: they are linear in a 2×2 A, quadratic in a 3×3."""
    if A.shape[-1] == 2:
        return cofactor_closed(E)
    return with_repair(_second_closed, _second_repaired, A, E, heavy=True)


@fused_if_small
def _second_closed(A: Array, E: Array) -> Array:
    a, e = routines.entries(A), routines.entries(E)
    return _minors(a, e) + _minors(e, a)


def _second_repaired(A: Array, E: Array) -> Array:
    scaled, fast = Equilibrated(A), _second_closed(A, E)
    F, size = scaled.direction(E)
    exponents = scaled.total[..., None, None] + size - scaled.exponents
    slow = times_power_of_two(_second_closed(scaled.B, F), exponents)
    return namespace(A).where(namespace(A).isfinite(fast), fast, slow)


def cofactor_repaired(A: Array) -> Array:
    """The cofactors, with any that overflowed computed again from the scaled matrix."""
    scaled, fast = Equilibrated(A), cofactor_closed(A)
    exponents = scaled.total[..., None, None] - scaled.exponents
    slow = times_power_of_two(cofactor_closed(scaled.B), exponents)
    return namespace(A).where(namespace(A).isfinite(fast), fast, slow)
