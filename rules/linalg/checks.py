"""What the functions of a matrix require of it."""

from rules.authoring import Array, widened


def require_square(name: str, A: Array) -> None:
    if A.ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise ValueError(
            f"{name}: expected a square matrix, or a stack, not shape {tuple(A.shape)}"
        )


def square(name: str, A: Array) -> Array:
    """A stack of square matrices, in a precision that LAPACK has."""
    require_square(name, A)
    return widened(A)


def matrix(name: str, A: Array) -> Array:
    """A stack of matrices, in a precision that LAPACK has."""
    if A.ndim < 2:
        raise ValueError(f"{name}: expected a matrix, or a stack, not shape {tuple(A.shape)}")
    return widened(A)
