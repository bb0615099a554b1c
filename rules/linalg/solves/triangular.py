"""Solves with a triangular matrix, or with a Cholesky factor.

For T X = B, and with tri keeping the entries of T that are read,

    X_dot = T⁻¹ (B_dot - tri(T_dot) X),    B_bar = T⁻ᴴ X_bar,    T_bar = -tri(B_bar Xᴴ).
"""

from typing import Any

from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Option,
    Reverse,
    Thunk,
    composite,
    frule,
    matmul,
    narrowed,
    primitive,
    rrule,
)
from rules.linalg.matrices import adjoint, in_dtype_of, product, triangle
from rules.linalg.small import solvers
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.small.maps import outer
from rules.linalg.solves.columns import Columns
from rules.linalg.systems import is_empty, nan_if_singular, zero_where_tangent_is

_PLAIN = (0, "N")


def _transposed(A: Any, trans: int | str) -> Any:
    """A, Aᵀ or Aᴴ, as `trans` says. Each map is its own adjoint, so it serves cotangents too."""
    if trans not in (*_PLAIN, 1, "T", 2, "C"):
        raise ValueError(f"solve_triangular: trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return A if trans in _PLAIN else A.mT if trans in (1, "T") else adjoint(A)


def _system(A: Array, b: Array, trans: Any, lower: Any) -> tuple[Columns, Array, Array, bool]:
    """The same problem as T X = B, and whether T is lower."""
    columns = Columns("solve_triangular", A, b)
    A, B = columns.operands(A, b)
    return columns, _transposed(A, trans), B, bool(lower) == (trans in _PLAIN)


@fused_if_small
def _substituted(T: Array, B: Array, *, lower: bool, unit: bool) -> Array:
    X = solvers.solve_triangular(T, B, lower=lower, unit=unit)
    return X if unit else nan_if_singular(T, X)


@fused_if_small
def _cotangent(T: Array, X: Array, X_bar: Array, B_bar: Array, *, lower: bool, unit: bool) -> Array:
    return zero_where_tangent_is(triangle(outer(T, -B_bar, X), lower, unit), X_bar)


@primitive
def solve_triangular(
    A: Array, b: Array, trans: Option = 0, lower: Option = False, unit_diagonal: Option = False
) -> Array:
    """The solution of A x = b, or with `trans` 1 or 2 of Aᵀ x = b or Aᴴ x = b, for a triangular A.

    The derivative is that of `solve`, with A_dot and A_bar cut to the triangle that is read.

    The entries that are not read get a zero cotangent. A zero on the diagonal gives NaN.
    """
    columns, T, B, low = _system(A, b, trans, lower)
    X = matmul(T, B) if is_empty(T, B) else _substituted(T, B, lower=low, unit=bool(unit_diagonal))
    return narrowed(columns.restore(X), A, b)


@rrule.register(solve_triangular)
def _(A: Array, b: Array, trans: Any, lower: Any, unit_diagonal: Any) -> Reverse:
    columns, T, B, low = _system(A, b, trans, lower)
    X = solve_triangular(T, B, 0, low, unit_diagonal)

    def pullback(x_bar: Array) -> tuple:
        X_bar = columns.of(in_dtype_of(X, x_bar))
        B_bar = zero_where_tangent_is(
            solve_triangular(adjoint(T), X_bar, 0, not low, unit_diagonal), X_bar
        )

        def A_bar() -> Array:
            T_bar = _cotangent(T, X, X_bar, B_bar, lower=low, unit=bool(unit_diagonal))
            return _transposed(T_bar, trans)

        return NoTangent(), Thunk(A_bar), columns.restore(B_bar), *[NoTangent()] * 3

    return narrowed(columns.restore(X), A, b), pullback


@frule.register(solve_triangular)
def _(dots: Dots, A: Array, b: Array, trans: Any, lower: Any, unit_diagonal: Any) -> Forward:
    columns, T, B, low = _system(A, b, trans, lower)
    X = solve_triangular(T, B, 0, low, unit_diagonal)
    T_dot = triangle(_transposed(in_dtype_of(X, dots[1]), trans), low, unit_diagonal)
    B_dot = columns.of(in_dtype_of(X, dots[2]))
    X_dot = solve_triangular(T, B_dot - product(T_dot, X), 0, low, unit_diagonal)
    return narrowed(columns.restore(X), A, b), columns.restore(
        zero_where_tangent_is(X_dot, T_dot, B_dot)
    )


def over_triangle(B: Array, T: Array, lower: bool) -> Array:
    """B T⁻¹."""
    return solve_triangular(T.mT, B.mT, 0, not lower).mT


@composite
def cho_solve(c_and_lower: tuple[Array, bool], b: Array) -> Array:
    """The solution of A x = b from `(c, lower)`, where A is c cᴴ if `lower` and else cᴴ c.

    The derivative is that of two calls of `solve_triangular`.

    Only that triangle of `c` is read, and has a cotangent. A zero on its diagonal gives NaN.
    """
    pair = isinstance(c_and_lower, (tuple, list)) and len(c_and_lower) == 2
    if not (pair and hasattr(c_and_lower[0], "ndim")):
        raise TypeError("cho_solve: the first argument must be a pair (c, lower) with an array c")
    c, lower = c_and_lower
    columns = Columns("cho_solve", c, b)
    X = b[:, None] if columns.vector else b
    for trans in ("N", "C") if lower else ("C", "N"):
        X = solve_triangular(c, X, trans, lower)
    return X[..., 0] if columns.vector else X
