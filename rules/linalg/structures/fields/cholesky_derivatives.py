"""A banded or sparse Cholesky factor L as a function of its matrix's values, to any order.

With L_s the derivative of L along some directions, `derivative` gives L_s X, and `_gradient` the
gradient of Re <Y, L_s X>. That number is linear in X, in Y and in each direction, and symmetric in
the directions. So each derivative of either function is again one of the two.

No array has the size of a sparse factor's fill, which a compiler could not know.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules import base
from rules._internal import routines
from rules.authoring import (
    Array,
    Known,
    Map,
    NoTangent,
    narrowed,
    partials,
    primitive,
    widened,
)
from rules.linalg.structures.fields.host_cholesky import BandedFactor, SparseFactor
from rules.linalg.structures.host import per_matrix
from rules.linalg.structures.sparse_factors import with_factors
from rules.linalg.systems import zero_where_tangent_is


def _on_host(
    f: Callable[..., Array],
    values: Array,
    directions: Array | None,
    others: Sequence[tuple[Array, int]],
    result: tuple[Sequence[int], Any],
    F: Any,
    n: int,
    is_pullback: bool = False,
) -> Array:
    """`f(L, directions, *others)`. If L does not exist it is NaN, or 0 for a tangent of zeros."""
    given = [(widened(x), rank) for x, rank in (*others, (directions, 2)) if x is not None]

    def run(L: Any, *xs: Array) -> list[Array]:
        xs, Es = (xs, []) if directions is None else (xs[:-1], [*xs[-1]])
        if L.is_definite:
            return [f(L, [E.astype(L.dtype) for E in Es], *xs)]
        tangents = [*Es, xs[0]] if is_pullback else Es
        return [np.full(result[0], np.nan if all(t.any() for t in tangents) else 0)]

    def banded(values: Array, *xs: Array) -> list[Array]:
        return run(BandedFactor(values, n), *xs)

    def sparse(factors: Any, rows: Array, columns: Array, *xs: Array) -> list[Array]:
        return run(SparseFactor(factors, rows, columns), *xs)

    if F is None:
        return per_matrix(banded, [(widened(values), 1), *given], [result])[0]
    return with_factors(F, sparse, given, [result], is_pullback)[0]


@primitive
def derivative(
    values: Array, directions: Array | None, X: Array | None, *, F: Known, n: int, adjoint: bool
) -> Array:
    """L_s X or L_sᴴ X, for the definite `SparseLU` F that has these values, and L_s's diagonal if X
    is None. Without F, the values are the lower bands of a matrix, and the result those of L_s.

    The directions are stacked on the axis before the last.
    """
    if X is None:
        result = (values.shape[-1:] if F is None else (n,)), widened(values).dtype
        y = _on_host(lambda L, Es: L.stored(Es), values, directions, [], result, F, n)
        return narrowed(y, values)

    def product(L: SparseFactor, Es: list[Array], X: Array) -> Array:
        return L.product(Es, X, adjoint)

    result = X.shape[-2:], routines.result_type(widened(values), widened(X))
    return narrowed(_on_host(product, values, directions, [(X, 2)], result, F, n), values, X)


@primitive
def _gradient(
    values: Array, directions: Array | None, Y: Array, X: Array | None, *, F: Known, n: int
) -> Array:
    count = values.shape[-1]

    def gradient(L: Any, Es: list[Array], *xs: Array) -> Array:
        out = np.zeros(count, L.dtype)
        (L.product_gradient if len(xs) == 2 else L.stored_gradient)(Es, *xs, out)
        return out

    others, result = [(Y, 1)] if X is None else [(Y, 2), (X, 2)], ((count,), widened(values).dtype)
    return narrowed(_on_host(gradient, values, directions, others, result, F, n, True), values)


def _stacked(Es: Sequence[Array]) -> Array | None:
    if not Es:
        return None
    shape = np.broadcast_shapes(*[tuple(E.shape) for E in Es])
    return base.stack([base.broadcast_to(E, shape) for E in Es], -2)


def _with(directions: Array | None, E: Array) -> Array:
    return _stacked([E] if directions is None else [*base.unstack(directions, -2), E])


def _in_directions(directions: Array | None, f: Any, adjoint_of_one: Any) -> Any:
    """The partial of `f(directions)`. `adjoint_of_one(others, bar)` is the cotangent of one."""
    if directions is None:
        return NoTangent()
    Es = [*base.unstack(directions, -2)]
    others = [_stacked(Es[:i] + Es[i + 1 :]) for i in range(len(Es))]

    def push(dots: Array) -> Array:
        terms = [f(_with(rest, dot)) for rest, dot in zip(others, base.unstack(dots, -2))]
        return functools.reduce(operator.add, terms)

    return Map(push, lambda bar: _stacked([adjoint_of_one(rest, bar) for rest in others]))


def _maps(values: Array, X: Array | None, F: Any, n: int, adjoint: bool) -> tuple[Any, Any]:
    """`derivative` as a function of the directions, and the gradient of its product with a bar."""

    def gradient(directions: Array | None, bar: Array) -> Array:
        return _gradient(values, directions, *((X, bar) if adjoint else (bar, X)), F=F, n=n)

    return lambda directions: derivative(values, directions, X, F=F, n=n, adjoint=adjoint), gradient


def _derivative_in_values(y: Array, values: Array, Es: Any, X: Any, **options: Any) -> Map:
    along, gradient = _maps(values, X, **options)
    return Map(lambda E: along(_with(Es, E)), lambda bar: gradient(Es, bar))


def _derivative_in_columns(
    y: Array, values: Array, Es: Any, X: Any, *, F: Known, n: int, adjoint: bool
) -> Any:
    def times(adjoint: bool, T: Array) -> Array:
        return zero_where_tangent_is(derivative(values, Es, T, F=F, n=n, adjoint=adjoint), T)

    if X is None:
        return NoTangent()
    return Map(functools.partial(times, adjoint), functools.partial(times, not adjoint))


partials(
    derivative,
    _derivative_in_values,
    lambda y, values, Es, X, **options: _in_directions(Es, *_maps(values, X, **options)),
    _derivative_in_columns,
)


def _gradient_in_directions(
    y: Array, values: Array, Es: Any, Y: Any, X: Any, **options: Any
) -> Any:
    def along(Es: Array) -> Array:
        return _gradient(values, Es, Y, X, **options)

    return _in_directions(Es, along, lambda others, bar: along(_with(others, bar)))


def _gradient_in_columns(y: Array, values: Array, Es: Any, Y: Any, X: Any, **options: Any) -> Any:
    if X is None:
        return NoTangent()
    return Map(
        lambda X_dot: _gradient(values, Es, Y, X_dot, **options),
        lambda bar: derivative(values, _with(Es, bar), Y, adjoint=True, **options),
    )


partials(
    _gradient,
    lambda y, values, Es, Y, X, **options: Map(
        lambda E: _gradient(values, _with(Es, E), Y, X, **options)
    ),
    _gradient_in_directions,
    lambda y, values, Es, Y, X, **options: Map(
        lambda Y_dot: _gradient(values, Es, Y_dot, X, **options),
        lambda bar: derivative(values, _with(Es, bar), X, adjoint=False, **options),
    ),
    _gradient_in_columns,
)


def logdet_slopes(values: Array, F: Any, n: int) -> Array:
    """The gradient of log det A = 2 Σ log L[i, i], whose own derivatives need no new factors."""
    wide = widened(values)
    stored = derivative(wide, None, None, F=F, n=n, adjoint=False)
    widths = [(0, 0)] * (stored.ndim - 1) + [(0, stored.shape[-1] - n)]
    return narrowed(
        _gradient(wide, None, base.pad(base.divide(2, stored[..., :n]), widths), None, F=F, n=n),
        values,
    )
