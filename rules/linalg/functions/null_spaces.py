"""The eigenvalues that count as 0, for a function such as sqrt whose slope is infinite there."""

from collections.abc import Callable

from rules._internal import all_are_masks, live_entries
from rules.authoring import Array, branch, cast, detach, namespace
from rules.linalg.gaps import resolution
from rules.linalg.matrices import adjoint, epsilon, hermitian_part, largest_entry
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.small.stacks import matmul
from rules.linalg.systems import nan_unless

Function = Callable[[Array], Array]


@fused_if_small
def _uncertainty(A: Array, x: Array, V: Array) -> Array:
    """How far each eigenvalue may be off, by the rounding of A's entries and by its residual.

    Both are taken entry by entry, so a small eigenvalue of a graded matrix keeps its digits.
    """
    xp, H = namespace(x), hermitian_part(A)
    rounding = 2 * epsilon(x) * matmul(xp.abs(H), xp.abs(V))
    residual = xp.abs(matmul(H, V) - V * x)
    return 2 * xp.sum(xp.abs(V) * (rounding + residual), axis=-2, keepdims=True)


@fused_if_small
def _negligible(x: Array) -> Array:
    xp = namespace(x)
    return xp.abs(x) <= resolution(xp.maximum(-x[..., 0, :1], x[..., 0, -1:]))


def with_null_space(
    f: Function, slope: Function, A: Array, x: Array, V: Array
) -> tuple[Array, Array]:
    """The row x of A's ascending eigenvalues, cleaned of rounding at 0, and the flags `held`.

    If f is not smooth at 0, an eigenvalue that is only rounding error becomes exactly 0. It is
    flagged as held at 0 if f is finite there and its slope is infinite. Nothing here has a
    derivative.
    """
    xp = namespace(x)
    small = _negligible(x)

    def cleaned() -> tuple[Array, Array]:
        zero = xp.zeros_like(x)
        steepness = slope(zero)
        # A function that is smooth at 0 is better served by the eigenvalues as they are.
        doubtful = small & ~xp.isfinite(steepness)
        error = branch(~xp.any(doubtful), lambda: xp.zeros_like(x), _uncertainty, A, x, V)
        # Rounding can also push an eigenvalue out of f's domain.
        is_zero = (doubtful & (xp.abs(x) <= error)) | (small & ~xp.isfinite(f(x)))
        return xp.where(is_zero, 0, x), is_zero & xp.isinf(steepness) & xp.isfinite(f(zero))

    row, held = branch(~small, lambda: (x, small), cleaned)
    return detach(row), held


def unless_infinite(result: Array, E: Array, V: Array, held: Array) -> Array:
    """`result`, which is linear in E, or NaN for each matrix whose null space E may reach.

    The slope on the null space is infinite. Even if E is zero there, that zero may be a slope that
    vanishes, as in `sqrtmh(A) @ sqrtmh(A)`. So the derivative at constant rank is returned only if
    the zero is a mask.
    """
    if all_are_masks():
        return result
    xp, live = namespace(V), live_entries(E)

    def checked() -> Array:
        reached = held & held.mT
        if live is not True:
            size = abs(detach(V))
            reached = reached & (matmul(size.mT, cast(live, size.dtype), size) > 0)
        return nan_unless(~xp.any(reached, axis=-1), result)

    return branch(~held, lambda: result, checked)


def unless_rank_changes(Y_dot: Array, E: Array, V: Array, held: Array) -> Array:
    """`Y_dot`, or NaN for each matrix whose Hermitian perturbation E moves a value held at 0."""
    xp = namespace(V)

    def checked() -> Array:
        M = matmul(adjoint(V), cast(detach(E), V.dtype), V)
        # If an eigenvalue of a Gram matrix is of size eps, its tangent can be of size sqrt(eps).
        moved = held & held.mT & (abs(M) > 16 * epsilon(V) ** 0.5 * largest_entry(M))
        zeros = xp.zeros_like(Y_dot)
        return Y_dot + xp.where(xp.any(moved, axis=(-2, -1), keepdims=True), xp.nan, zeros)

    return branch(~held, lambda: Y_dot, checked) if V.shape[-1] else Y_dot
