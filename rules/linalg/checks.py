"""Checks on the shape of a matrix argument."""

from rules.authoring import Array, widened


def require_square(name: str, A: Array) -> None:
    if A.ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise ValueError(
            f"{name}: expected a square matrix, or a stack, not shape {tuple(A.shape)}"
        )


def square(name: str, A: Array) -> Array:
    """A in at least single precision, as LAPACK needs. It raises unless the matrices are square."""
    require_square(name, A)
    return widened(A)


def matrix(name: str, A: Array) -> Array:
    """A in at least single precision, as LAPACK needs. It raises if A has fewer than two axes."""
    if A.ndim < 2:
        raise ValueError(f"{name}: expected a matrix, or a stack, not shape {tuple(A.shape)}")
    return widened(A)
