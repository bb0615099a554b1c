"""What the functions of a matrix require of it."""

from rules.authoring import Array, widened


def square(name: str, A: Array) -> Array:
    """A stack of square matrices, in a precision that LAPACK has."""
    if A.ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise ValueError(
            f"{name}: expected a square matrix, or a stack, not shape {tuple(A.shape)}"
        )
    return widened(A)
