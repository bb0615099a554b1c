"""The rules of `solve` for any structure, from its product and its transposed solve.

Differentiating A X = B gives

    X_dot = A⁻¹ (B_dot - A_dot X),    B_bar = A⁻ᴴ X_bar,

and A_bar is what the product A X pulls back from -B_bar. One `factorize` serves them all.
"""

import functools
from collections.abc import Callable
from typing import Any

from rules._internal import NoRuleError, atoms, lookup, require_same
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
    conj,
    frule,
    ignore_derivatives,
    is_zero,
    narrowed,
    rrule,
)
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.columns import Columns
from rules.linalg.solves.general import solve
from rules.linalg.structures.conversions import (
    factorize,
    floats,
    in_double_beside,
    needs_no_conversion,
    one_like,
)
from rules.linalg.systems import zero_where_tangent_is


def refuse_assumption(name: str, assume_a: str) -> None:
    if assume_a != "gen":
        raise NoRuleError(f"{name}: a structure takes no assume_a. Pass PositiveDefinite(A).")


def _zero_where_tangent_is(X: Array, X_bar: Array) -> Array:
    """`zero_where_tangent_is`, for vectors as well as matrices."""
    if X.ndim > 1:
        return zero_where_tangent_is(X, X_bar)
    return zero_where_tangent_is(X[None], X_bar[None])[0]


def watch_product(name: str, A: Any, X: Array) -> Callable[[Array], Array]:
    """A function that passes on a cotangent, but raises if A X is no longer what it is now.

    A structure may hold a function, which may read other state by the time that a pullback runs.
    """
    if not any(map(callable, atoms(A))):
        return lambda bar: bar

    def product() -> list[Array]:
        return [matmul(*ignore_derivatives((A, X)))]

    before = product()
    return lambda bar: require_same(name, product(), before, bar)


@functools.singledispatch
def outer_cotangent(A: Any, P: Array, Q: Array) -> Any:
    """The cotangent of A that stands for the dense P Qᴴ. A method saves the product A Q."""
    return rrule(matmul, A, Q)[1](P, lazy=True)[1]


def _solution(A: Any, b: Array, assume_a: str) -> tuple[Any, Array, Any]:
    """The factors, the solution, and an index for the solution.

    The index adds an axis if b is one vector for a stack of matrices, and is `...` otherwise.
    """
    refuse_assumption("solve", assume_a)
    column = (..., None) if Columns("solve", A, b).vector and len(A.shape) > 2 else ...
    # Where there is nothing to factorize, `factorize` would only make a copy.
    has_factors = lookup(factorize).resolve((A,), {}).kernel  # type: ignore[union-attr]
    if needs_no_conversion(A, b):
        F = factorize(A) if has_factors and not A._is_factorized else A
        return F, solve(F, b), column
    F = factorize(in_double_beside(A, one_like(A, b))) if has_factors else A
    return F, narrowed(solve(F, b), b, *floats(A)), column


def _reverse(A: Any, b: Array, assume_a: str) -> Reverse:
    F, x, column = _solution(A, b, assume_a)
    if_unchanged = watch_product("solve", A, x[column])

    def pullback(x_bar: Array) -> tuple:
        X, X_bar = x[column], if_unchanged(x_bar[column])
        B_bar = _zero_where_tangent_is(conj(solve(matrix_transpose(F), conj(X_bar))), X_bar)
        A_bar = Thunk(lambda: outer_cotangent(A, -B_bar, _zero_where_tangent_is(X, X_bar)))
        return NoTangent(), A_bar, B_bar if column is ... else B_bar[..., 0]

    return x, pullback


def _forward(dots: Dots, A: Any, b: Array, assume_a: str) -> Forward:
    (F, x, column), (_, A_dot, b_dot) = _solution(A, b, assume_a), dots
    change = frule((NoTangent(), A_dot, ZeroTangent()), matmul, A, x[column])[1]
    rest = (b_dot if is_zero(b_dot) else b_dot[column]) - change
    if is_zero(rest):
        return x, rest
    X_dot = solve(F, rest)
    return x, X_dot if column is ... else X_dot[..., 0]


def give_rules(cls: type) -> None:
    """Register the rules of `solve` for this class.

    Rules for the base class would not do: a subclass's kernel is more specific, and would win.
    """

    def reverse(A: Any, b: Array, *, assume_a: str = "gen") -> Reverse:
        return _reverse(A, b, assume_a)

    def forward(dots: Dots, A: Any, b: Array, *, assume_a: str = "gen") -> Forward:
        return _forward(dots, A, b, assume_a)

    reverse.__annotations__["A"] = forward.__annotations__["A"] = cls
    rrule.register(solve)(reverse)
    frule.register(solve)(forward)
