"""Linear maps that read, make or mirror the diagonals of matrices."""

from typing import Any

from rules import base
from rules._internal import integers, routines
from rules.authoring import Array, Option, composite, linear_rule, namespace, primitive


def _require_matrix(name: str, x: Array) -> None:
    if x.ndim < 2:
        raise ValueError(f"{name}: expected a matrix, or a stack, not shape {tuple(x.shape)}")


@primitive
def matrix_transpose(x: Array, /) -> Array:
    """Each matrix with its rows and columns exchanged. Nothing is conjugated.

    It is linear, and its own adjoint.
    """
    _require_matrix("matrix_transpose", x)
    return x.mT


linear_rule(matrix_transpose, lambda y_bar, x: y_bar.mT)


@primitive
def diagonal(x: Array, /, offset: Option = 0) -> Array:
    """Each matrix's diagonal; with a positive `offset`, one above it.

    It is linear, and its adjoint puts the cotangent on that diagonal of zeros.
    """
    _require_matrix("diagonal", x)
    return namespace(x).linalg.diagonal(x, offset=integers("diagonal", "the offset", [offset])[0])


@primitive
def on_diagonal(v: Array, shape: Option, offset: Option) -> Array:
    """Matrices of this shape that are `v` on a diagonal, and zero elsewhere."""
    (*batch, count), (n, m) = v.shape, shape
    start = max(offset, -offset * m) if count else 0
    places = *[slice(0, k, 1) for k in batch], slice(start, start + count * (m + 1), m + 1)
    return namespace(v).reshape(routines.embed(v, (*batch, n * m), places), (*batch, n, m))


linear_rule(diagonal, lambda y_bar, x, offset: on_diagonal(y_bar, tuple(x.shape[-2:]), offset))
linear_rule(on_diagonal, lambda y_bar, v, shape, offset: diagonal(y_bar, offset))


@composite
def diag(v: Array, k: Option = 0) -> Array:
    """The `k`-th diagonal of a matrix, or the square matrix that has a vector there.

    Both maps are linear, and the adjoint of either is the other.
    """
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: expected a vector or a matrix, not shape {tuple(v.shape)}")
    (k,) = integers("diag", "k", [k])
    return diagonal(v, k) if v.ndim == 2 else on_diagonal(v, (v.shape[0] + abs(k),) * 2, k)


@composite
def trace(x: Array, /, offset: Option = 0, *, dtype: Any = None) -> Array:
    """The sum of each matrix's diagonal; with a positive `offset`, of one above it.

    It is linear, and its adjoint puts the cotangent all along that diagonal of zeros.
    """
    _require_matrix("trace", x)
    return base.sum(diagonal(x, offset), axis=-1, dtype=dtype)
