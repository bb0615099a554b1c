"""Small operations on stacks of matrices, for the bodies of rules.

Where an argument is annotated `Any` it may be a symbolic zero, which stays one.
"""

from typing import Any

from rules._internal import reusing, routines
from rules.authoring import Array, ZeroTangent, cast, conj, is_zero, matmul, namespace


def adjoint(A: Array) -> Array:
    """The conjugate transpose. A symbolic zero stays one."""
    return conj(A).mT


def hermitian_part(A: Array) -> Array:
    """(A + Aᴴ) / 2. Halving comes first, so that the sum cannot overflow."""
    half = A * 0.5
    return half + adjoint(half)


def diagonal_of(A: Array) -> Array:
    return namespace(A).linalg.diagonal(A)


def largest_entry(A: Array) -> Array:
    """The largest magnitude in each matrix, with both axes kept."""
    xp = namespace(A)
    return xp.max(xp.abs(A), axis=(-2, -1), keepdims=True)


def epsilon(x: Array) -> float:
    """The machine epsilon of x's precision."""
    return float(namespace(x).finfo(x.dtype).eps)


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


def block_triangular(A: Array, B: Array, D: Array) -> Array:
    """[[A, B], [0, D]]."""
    xp = namespace(A)
    rows = xp.concat([A, B], axis=-1), xp.concat([xp.zeros_like(B.mT), D], axis=-1)
    return xp.concat(rows, axis=-2)
