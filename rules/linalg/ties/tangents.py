"""Forward mode where values are tied: the vectors' tangents are right for any loss, or NaN.

In the basis of the vectors, a perturbation M moves the values by its diagonal, and rotates the
vectors by M / gap. The rules share the diagonal among tied values and drop their quotients, which
leaves a part of M that no tangent carries. A loss of the subspace does not need that part, and a
matrix rebuilt from the factors does. Forward mode cannot see which follows, so the vectors get NaN
unless the part is too small to matter. It is small where the program keeps the tie, as it does for
the null space of a Gram matrix or the least eigenvalues of a smooth kernel.

What is added here to the tangents is a constant for higher derivatives.
"""

from rules.authoring import Array, ZeroTangent, branch, conj, detach, eye_like, matmul, namespace
from rules.linalg.gaps import degenerate, gaps, resolution, sums, surely_apart
from rules.linalg.matrices import epsilon, hermitian_part, largest_entry
from rules.linalg.ties.higher_orders import split_ties, within_eigenspaces


def _tied_quotients(part: Array, gap: Array, M: Array, w: Array) -> tuple[Array, Array]:
    """`part / gap` at ties, and a row that is NaN for the vectors that `part` mixes and else 0.

    The rest of the program multiplies its own rounding by a quotient, so a huge one is of no use.
    """
    xp, eps, (part, gap, M) = namespace(M), epsilon(w), map(detach, (part, gap, M))
    distance, width, size = abs(gap), resolution(w), largest_entry(M)
    share, tied = abs(part) / xp.where(size == 0, 1, size), distance <= width
    divides = tied & (share * width < 32 * eps**0.5 * distance)
    mixed = xp.any(tied & ~divides & (share > 4 * eps ** (2 / 3)), axis=-2, keepdims=True)
    # A complex quotient would square the gap.
    divisor = xp.where(divides, distance, xp.inf)
    return part / divisor * conj(gap / divisor), xp.where(mixed, xp.nan, xp.zeros_like(size))


def _unshared_part(M: Array, w_dot: Array) -> Array:
    """M, less the diagonal that the values' tangents carry."""
    return M - eye_like(M) * w_dot[..., None, :]


def unless_mixed(V_dot: Array, V: Array, w: Array, M: Array, w_dot: Array) -> Array:
    """Correct V_dot, which holds the basis of each eigenspace fixed, or make it NaN."""

    def at_ties() -> Array:
        quotients, nans = _tied_quotients(_unshared_part(M, w_dot), gaps(w), M, w)
        return V_dot + matmul(detach(V), quotients) + nans

    return branch(surely_apart(detach(w)), lambda: V_dot, at_ties) if w.shape[-1] > 1 else V_dot


def eigh_tangents(
    w_dot: Array, V_dot: Array, M: Array, y: tuple[Array, ...], broadening: float, guard: bool
) -> tuple:
    """The tangents of all the outputs y of `_eigh`, from the textbook's and M = Vᴴ A_dot V."""
    w, V, _, *marks = y
    w_dot = w_dot if broadening else split_ties(w_dot, w=w)
    V_dot = unless_mixed(V_dot, V, w, M, w_dot) if guard else V_dot
    return w_dot, V_dot, within_eigenspaces(M, w), *[ZeroTangent() for _ in marks]


def svd_rotations(
    FH: Array, GK: Array, P: Array, W: Array, s: Array, s_dot: Array
) -> tuple[Array, ...]:
    """F H and G K with their quotients at ties, and a row that is NaN for the mixed vectors.

    The names are those of the formula in `singular_values._push`.
    """
    part, s = _unshared_part(P, s_dot), detach(s)

    def at_ties() -> tuple[Array, ...]:
        H = hermitian_part(part)
        alike, first = _tied_quotients(H, gaps(s), W, s)
        # The rule has dropped the sums whose half is negligible.
        apart, second = _tied_quotients((part - H) * 0.5, sums(s) * 0.5, W, s)
        return FH + alike, GK + apart, first + second

    return branch(
        ~degenerate(s), lambda: (FH, GK, namespace(s).zeros_like(s[..., None, :])), at_ties
    )
