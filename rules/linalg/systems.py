"""What the rules of solves and triangular factorizations share. A symbolic zero stays one."""

import math
from typing import Any

from rules.authoring import (
    Array,
    ArrayFree,
    ZeroTangent,
    cast,
    is_zero,
    matmul,
    namespace,
    promote,
    reusing,
    routines,
    surely_finite,
    widened,
    with_repair,
)
from rules.linalg.matrices import diagonal_of

SMALL = 128
"""The size up to which working by halves, to skip a block of zeros, costs more than it saves."""


class Columns(ArrayFree):
    """The right-hand sides of A x = b as the columns of a matrix, or of a stack of them.

    A stack of `b` that shares one `A` becomes one wide matrix, so that neither A's factors nor its
    cotangent is held once per member.
    """

    def __init__(self, name: str, A: Array, b: Array) -> None:
        a_shape, self.shape = tuple(A.shape), tuple(b.shape)
        if A.ndim < 2 or a_shape[-1] != a_shape[-2]:
            raise ValueError(f"{name}: expected a square matrix, or a stack, not shape {a_shape}")
        batches = zip(reversed(a_shape[:-2]), reversed(self.shape[:-2]))
        if self.shape[-2:][:1] != a_shape[-1:] or any(1 != m != n != 1 for m, n in batches):
            raise ValueError(
                f"{name}: a right-hand side of shape {self.shape} does not fit a matrix of shape "
                f"{a_shape}. It must be one vector (n,), or matrices (..., n, k) that broadcast."
            )
        self.vector, self.shared = b.ndim == 1, A.ndim == 2 and b.ndim > 2

    def of(self, b: Any) -> Any:
        if is_zero(b):
            return b
        if self.shared:
            count = math.prod(self.shape[:-2]) * self.shape[-1]
            return b.mT.reshape(count, self.shape[-2]).mT
        return b[..., None] if self.vector else b

    def restore(self, X: Array) -> Array:
        if self.shared:
            return X.mT.reshape(*self.shape[:-2], self.shape[-1], self.shape[-2]).mT
        return X[..., 0] if self.vector else X

    def operands(self, A: Array, b: Array) -> tuple[Array, Array]:
        """Both as matrices of one dtype that LAPACK has."""
        A, b = promote(A, b)
        return widened(A), self.of(widened(b))


def is_empty(*arrays: Array) -> bool:
    return any(0 in x.shape for x in arrays)


def in_dtype_of(A: Array, tangent: Any) -> Any:
    return tangent if is_zero(tangent) else cast(tangent, A.dtype)


def product(A: Any, B: Any) -> Any:
    return ZeroTangent() if is_zero(A) or is_zero(B) else matmul(A, B)


def joined(first: Array, second: Array, axis: int) -> Array:
    return routines.concat([first, second], axis)


def triangle(A: Any, lower: bool, strict: bool = False) -> Any:
    if is_zero(A):
        return A
    xp = namespace(A)
    return xp.tril(A, k=-int(strict)) if lower else xp.triu(A, k=int(strict))


def half_triangle(A: Array, lower: bool) -> Array:
    """One triangle with its diagonal halved. For a Hermitian A, it and its adjoint add up to A."""
    twice = reusing(triangle(A, lower), "add", triangle(A, lower, strict=True))
    return reusing(twice, "multiply", 0.5)


def stands_out(pivots: Array, sizes: Array) -> Array:
    """Whether each pivot exceeds the rounding error in sums of terms of these sizes."""
    return abs(pivots) > 32 * namespace(sizes).finfo(sizes.dtype).eps * sizes


def nan_unless(sound: Array, X: Array) -> Array:
    """X, with NaN throughout each member of the batch whose row of flags is not all set."""
    xp = namespace(X)
    marks = xp.where(xp.all(sound, axis=-1), 1.0, xp.nan)
    return X if surely_finite(marks) else X * xp.astype(marks, X.dtype)[..., None, None]


def nan_if_singular(T: Array, X: Array) -> Array:
    """X, with NaN throughout each member whose triangular factor T has a zero or NaN pivot.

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


def unless_idle(result: Array, *tangents: Any) -> Array:
    """`result`, which is linear in the tangents, with zero for NaN in members where they are zero.

    Thus a singular member of a batch that the loss leaves out spoils no shared parameter.
    """
    live = [tangent for tangent in tangents if not is_zero(tangent)]
    return with_repair(lambda result, *_: result, _silenced, result, *live)
