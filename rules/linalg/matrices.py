"""Small operations on stacks of matrices, for the bodies of rules."""

from rules.backends import conj, namespace, widened
from rules.backends.arrays import Array


def matrix(name: str, A: Array) -> Array:
    """A stack of matrices, in a precision that LAPACK has."""
    if A.ndim < 2:
        raise ValueError(f"{name}: expected a matrix, or a stack, not shape {tuple(A.shape)}")
    return widened(A)


def adjoint(A: Array) -> Array:
    """The conjugate transpose. A symbolic zero stays one."""
    return conj(A).mT


def hermitian_part(A: Array) -> Array:
    """(A + Aᴴ) / 2. Halving comes first, so that the sum cannot overflow."""
    half = A * 0.5
    return half + adjoint(half)


def diagonal_of(A: Array) -> Array:
    return namespace(A).linalg.diagonal(A)
