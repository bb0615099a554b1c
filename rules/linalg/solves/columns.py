"""The right-hand sides of a linear system, in the one shape that the solvers take."""

import math
from typing import Any

from rules._internal import ArrayFree
from rules.authoring import Array, is_zero, promote, widened
from rules.linalg.checks import require_square


class Columns(ArrayFree):
    """The right-hand sides of A x = b as the columns of a matrix, or of a stack of them.

    A stack of `b` that shares one `A` becomes one wide matrix, so that neither A's factors nor its
    cotangent is held once per batch element.
    """

    def __init__(self, name: str, A: Array, b: Array) -> None:
        require_square(name, A)
        a_shape, self.shape = tuple(A.shape), tuple(b.shape)
        batches = zip(reversed(a_shape[:-2]), reversed(self.shape[:-2]))
        if self.shape[-2:][:1] != a_shape[-1:] or any(1 != m != n != 1 for m, n in batches):
            raise ValueError(
                f"{name}: a right-hand side of shape {self.shape} does not fit a matrix of shape "
                f"{a_shape}. It must be one vector (n,), or matrices (..., n, k) that broadcast."
            )
        self.vector, self.shared = b.ndim == 1, A.ndim == 2 and b.ndim > 2

    def of(self, b: Any) -> Any:
        """`b`, or a tangent of its shape, as columns. A symbolic zero stays one."""
        if is_zero(b):
            return b
        if self.shared:
            count = math.prod(self.shape[:-2]) * self.shape[-1]
            return b.mT.reshape(count, self.shape[-2]).mT
        return b[..., None] if self.vector else b

    def restore(self, X: Array) -> Array:
        """The reverse of `of`: the columns X in the layout that `b` had."""
        if self.shared:
            return X.mT.reshape(*self.shape[:-2], self.shape[-1], self.shape[-2]).mT
        return X[..., 0] if self.vector else X

    def operands(self, A: Array, b: Array) -> tuple[Array, Array]:
        """A and the columns of `b`, in one dtype of at least single precision."""
        A, b = promote(A, b)
        return widened(A), self.of(widened(b))
