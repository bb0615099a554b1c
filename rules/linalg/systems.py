"""Keeping a singular or non-finite matrix from spoiling the other matrices of its batch."""

from collections.abc import Callable, Sequence
from typing import Any

from rules._internal import nan_unless_masked, surely_finite
from rules.authoring import Array, is_zero, namespace, with_repair
from rules.linalg.matrices import diagonal_of


def is_empty(*arrays: Array) -> bool:
    return any(0 in x.shape for x in arrays)


def finite_matrices(A: Array) -> tuple[Array, Array]:
    """A with zeros for each matrix that is not finite, and flags of shape (..., 1, 1) for the rest.

    LAPACK may raise or hang on such a matrix, or turn its NaN into numbers.
    """
    xp = namespace(A)
    finite = xp.all(xp.isfinite(A), axis=(-2, -1), keepdims=True)
    return xp.where(finite, A, 0), finite


def nan_outside(finite: Array, *parts: Array) -> tuple[Array, ...]:
    """The `parts`, with NaN for each batch element that `finite_matrices` replaced by zeros.

    Each part is a stack of vectors or of matrices.
    """
    xp = namespace(finite)
    return tuple(
        xp.where(finite if x.ndim == finite.ndim else finite[..., 0], x, xp.nan) for x in parts
    )


def on_finite_matrices(f: Callable[[Array], Sequence[Array]], A: Array) -> tuple[Array, ...]:
    """The stacks that `f` gives for A, with NaN for each matrix that is not finite."""
    if surely_finite(A):
        return tuple(f(A))
    A, finite = finite_matrices(A)
    return nan_outside(finite, *f(A))


def stands_out(pivots: Array, sizes: Array) -> Array:
    """Whether each pivot exceeds the rounding error in sums of terms of these sizes."""
    return abs(pivots) > 32 * namespace(sizes).finfo(sizes.dtype).eps * sizes


def nan_unless(sound: Array, X: Array) -> Array:
    """X, with NaN throughout each matrix whose row of flags is not all set."""
    xp = namespace(X)
    marks = xp.where(xp.all(sound, axis=-1), 1.0, xp.nan)
    return X if surely_finite(marks) else X * xp.astype(marks, X.dtype)[..., None, None]


def nan_if_singular(T: Array, X: Array) -> Array:
    """X, with NaN throughout each matrix whose triangular factor T has a zero or NaN pivot.

    Substitution alone could leave some entries finite, and BLAS skips those that are zero.
    """
    pivots = diagonal_of(T)
    return X if surely_finite(pivots / pivots) else nan_unless(abs(pivots) > 0, X)


def _silenced(result: Array, *tangents: Array) -> Array:
    xp = namespace(result)
    off = ~xp.isfinite(result)
    for tangent in tangents:
        off = off & xp.all(tangent == 0, axis=(-2, -1), keepdims=True)
    return xp.where(off, 0, result)


def zero_where_tangent_is(result: Array, *tangents: Any) -> Array:
    """`result`, with 0 for what is not finite in each matrix whose tangents are all 0.

    `result` is linear in the tangents. In this way a singular matrix that the loss leaves out of a
    batch does not spoil the gradient of a shared parameter. Use it for a function whose value is
    NaN at such a matrix, since only a mask can discard that.
    """
    live = [tangent for tangent in tangents if not is_zero(tangent)]
    return with_repair(lambda result, *_: result, _silenced, result, *live)


def zero_where_masked(result: Array, value: Array, *tangents: Any) -> Array:
    """Like `zero_where_tangent_is`, for a function whose `value` is finite where its slope is not.

    There a zero tangent gives 0 only if it is a mask.
    """
    xp, live = namespace(result), [tangent for tangent in tangents if not is_zero(tangent)]

    def silenced(result: Array) -> Array:
        defined = ~xp.any(xp.isnan(value), axis=(-2, -1), keepdims=True)
        return _silenced(result, *[nan_unless_masked(tangent, defined) for tangent in live])

    return with_repair(lambda result: result, silenced, result)
