"""Forward mode where values are tied: the vectors' tangents are right for any loss, or NaN.

In the basis of the vectors, a perturbation M moves the values by its diagonal, and turns the
vectors by M / gap. The rules share the diagonal among tied values and drop their quotients, which
leaves a part of M that no tangent carries. A loss of the subspace does not need that part, and a
matrix rebuilt from the factors does. Forward mode cannot see which follows, so the vectors get NaN
unless the part is too small to matter. It is small where the program keeps the tie, as it does for
the null space of a Gram matrix or the least eigenvalues of a smooth kernel.

Everything here is a constant.
"""

from rules.authoring import Array, branch, conj, detach, eye_like, matmul, namespace
from rules.linalg.gaps import gaps, resolution, surely_apart
from rules.linalg.matrices import epsilon, largest_entry


def tied_quotients(part: Array, gap: Array, M: Array, w: Array) -> tuple[Array, Array]:
    """`part / gap` at ties, and a row that is NaN for the vectors that `part` mixes and else 0.

    What follows magnifies its own rounding by a quotient, so only a moderate one is of use.
    """
    xp, eps, (part, gap, M) = namespace(M), epsilon(w), map(detach, (part, gap, M))
    distance, width, size = abs(gap), resolution(w), largest_entry(M)
    share, tied = abs(part) / xp.where(size == 0, 1, size), distance <= width
    divides = tied & (share * width < 32 * eps**0.5 * distance)
    mixed = xp.any(tied & ~divides & (share > 4 * eps ** (2 / 3)), axis=-2, keepdims=True)
    # A complex quotient would square the gap.
    divisor = xp.where(divides, distance, xp.inf)
    return part / divisor * conj(gap / divisor), xp.where(mixed, xp.nan, xp.zeros_like(size))


def unshared_part(M: Array, w_dot: Array) -> Array:
    """M, less the diagonal that the values' tangents carry."""
    return M - eye_like(M) * w_dot[..., None, :]


def unless_mixed(V_dot: Array, V: Array, w: Array, M: Array, w_dot: Array) -> Array:
    """The tangent of eigenvectors, from the one that holds the basis of each eigenspace fixed."""

    def at_ties() -> Array:
        quotients, nans = tied_quotients(unshared_part(M, w_dot), gaps(w), M, w)
        return V_dot + matmul(detach(V), quotients) + nans

    return branch(surely_apart(detach(w)), lambda: V_dot, at_ties) if w.shape[-1] > 1 else V_dot
