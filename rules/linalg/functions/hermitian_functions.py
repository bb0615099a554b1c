"""Functions of a Hermitian matrix: f(A) = V f(w) Vᴴ.

In the basis V, the derivative along E has the entries f[w[i], w[j]] E[i, j], and the second
derivative is a sum over second divided differences (Daleckii and Krein). Neither differentiates
V, so repeated eigenvalues are no special case. One primitive gives the value and both derivatives.

Where f is finite at 0 and its slope is not, the derivative at a singular matrix is NaN. Inside
`masked()`, and in a rule that is called directly, it is the derivative at constant rank instead.
For that, an eigenvalue of 0 is held at 0 (the flags `held`): f counts as constant about it, which
changes nothing along matrices of constant rank, at either order. Forward mode still gives NaN for a
perturbation that changes the rank.
"""

import functools
from collections.abc import Callable
from typing import Any

from rules._internal import (
    LIBRARY,
    calls_back,
    has_frule,
    has_rrule,
    is_framework_array,
    lookup,
    routines,
)
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Numeric,
    Option,
    Reverse,
    Thunk,
    ZeroTangent,
    composite,
    conj,
    converted,
    frule,
    is_zero,
    kind,
    like,
    namespace,
    narrowed,
    primitive,
    promote,
    rrule,
    strong_product,
    untraced,
    widened,
)
from rules.base import astype, exp, log, pow, sqrt
from rules.linalg.factorizations.hermitian_eigenvalues import hermitian_factors
from rules.linalg.functions.divided_differences import first_values, nodes, second_differences
from rules.linalg.functions.null_spaces import unless_infinite, unless_rank_changes, with_null_space
from rules.linalg.functions.tabulation import (
    Table,
    by_parts,
    checked,
    constant,
    frozen,
    may_move,
    slope_of,
    tabulated,
    variation,
)
from rules.linalg.matrices import adjoint
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.small.stacks import hermitian_part, matmul

Function = Callable[..., Array]

_SLOPES: dict[Function, Function] = {
    exp: exp,
    log: lambda x: 1 / x,
    sqrt: lambda x: 0.5 / sqrt(x),
}
"""The functions that are evaluated in the same pass as the products that they enter."""


@composite
@calls_back
def funmh(A: Array, f: Option, /) -> Array:
    """An elementwise f applied to the eigenvalues of (A + Aᴴ) / 2.

    With the eigenvalues w and vectors V, and F multiplying entrywise,

        Y_dot = V (F (Vᴴ A_dot V)) Vᴴ,    F[i, j] = (f(w[i]) - f(w[j])) / (w[i] - w[j]),

    where F is f'(w[i]) at equal values, and A_dot stands for its Hermitian part.

    Two orders of derivative are right at repeated and at close eigenvalues, in A and in whatever
    f reads. A third raises. If f is finite at 0 with infinite slope, they are NaN at a singular
    matrix. Inside `masked()` they are taken at constant rank instead: a gradient has no part within
    the null space, and a tangent that has one gives NaN.

    f may use any functions that the array's library differentiates. It is given eigenvalues of
    shape (..., n), and n² points between them on leading axes, so a parameter for each matrix of a
    batch has shape (..., 1).
    """
    if not callable(f):
        raise TypeError(f"funmh: f must be a function, not a {type(f).__name__}")
    return _function("funmh", A, f) if _is_built_in(f) else _any_function(A, f)


@composite
def expmh(A: Array, /) -> Array:
    """The exponential of a Hermitian matrix, as `funmh` gives it.

    Its derivative is that of `funmh` for f = exp. A third order raises.
    """
    return _function("expmh", A, exp)


@composite
def logmh(A: Array, /) -> Array:
    """The logarithm of a positive definite matrix, as `funmh` gives it. Any other gives NaN.

    Its derivative is that of `funmh` for f = log. A third order raises.
    """
    return _function("logmh", A, log)


@composite
def sqrtmh(A: Array, /) -> Array:
    """The square root of a positive semidefinite matrix, as `funmh` gives it.

    Y_dot solves Y Y_dot + Y_dot Y = A_dot. A third order of derivative raises.

    An eigenvalue that is only rounding error counts as 0. At a singular matrix the derivative is
    NaN, except inside `masked()`, where it is the derivative at constant rank.
    """
    return _function("sqrtmh", A, sqrt)


@composite
def powmh(A: Array, p: Numeric, /) -> Array:
    """A Hermitian matrix to the power p, as `funmh` gives it. p broadcasts against the batch.

    The derivative in A is that of `funmh` for f(w) = w^p, and a third order raises.

    A negative eigenvalue needs a whole p. The derivative in p follows that of `pow`. At a singular
    matrix and for 0 < p < 1, the derivative in A is NaN, except inside `masked()`, where it is the
    derivative at constant rank.
    """
    batch, shape = tuple(A.shape[:-2]), tuple(getattr(p, "shape", ()))
    if any(1 not in (m, n) and m != n for m, n in zip(batch[::-1], shape[::-1])):
        raise ValueError(f"powmh: p of shape {shape} does not broadcast against the batch {batch}")
    return _function("powmh", A, pow, p)


def _arguments(x: Array, p: Numeric | None) -> tuple[Numeric, ...]:
    if p is None:
        return (x,)
    return x, like(p, x)[..., None, None] if LIBRARY[type(p)] else p


def _at(f: Function, p: Numeric | None) -> Function:
    return lambda x: f(*_arguments(x, p))


def _is_built_in(f: Function) -> bool:
    """Whether f is one of our elementwise functions.

    These read nothing but their arguments, so a rule can safely call them later.
    """
    return (table := lookup(f)) is not None and table.is_elementwise


def _function(name: str, A: Array, f: Function, p: Numeric | None = None) -> Array:
    """f(A), for one of our elementwise functions, with `p` as its second argument if given."""
    w, V = hermitian_factors(name, A)
    x, fixed = w[..., None, :], untraced(p)
    if LIBRARY[type(fixed)]:
        fixed = constant(p)
        x = namespace(x).broadcast_arrays(*_arguments(x, fixed))[0]
    x, held = with_null_space(_at(f, fixed), _at(_partial(f, 0), fixed), widened(constant(A)), x, V)
    return _derivative(A, p, f=f, factors=(x, V, held))


def _any_function(A: Array, given: Function) -> Array:
    """f(A) for a user's function, which is tabulated now so that no rule has to call it again."""
    w, V = hermitian_factors("funmh", A)
    w = routines.contiguous(w)
    y = given(1 * w)  # It may work in place.
    if is_framework_array(y) and not is_framework_array(A):
        return _any_function(converted(A, None, y), given)
    x = namespace(w).broadcast_to(w, checked(y, w, may_broadcast=True).shape)[..., None, :]

    def f(x: Array) -> Array:
        return checked(given(1 * x), x)

    def on_rows(g: Function) -> Function:
        return lambda x: constant(g(x[..., 0, :]))[..., None, :]

    slope = functools.partial(slope_of, f)
    x, held = with_null_space(on_rows(f), on_rows(slope), widened(constant(A)), x, V)
    table = tabulated(f, x, held, derivatives=may_move(A))
    Y = _derivative(A, None, f=frozen(table), factors=(x, V, held))
    if 0 in x.shape or not may_move(table.values):
        return Y
    return Y + astype(variation(A, table, x, V, held), Y.dtype)


def _partial(f: Function, position: int) -> Function:
    """The partial derivative of an elementwise function: from its rule, if it has one."""

    def slope(*args: Numeric) -> Array:
        x, xp = args[0], namespace(*args)
        if has_frule(f, *args):
            dots = [1.0 if i == position else ZeroTangent() for i in range(len(args))]
            y, y_dot = frule((NoTangent(), *dots), f, *args)
            return xp.zeros_like(y) + y_dot if is_zero(y_dot) else y_dot
        if has_rrule(f, *args):
            y, pullback = rrule(f, *args)
            return by_parts(lambda unit: xp.zeros_like(x) + pullback(unit)[1], y)

        def moved(t: Array) -> Array:
            return f(*[a + t if i == position else a for i, a in enumerate(args)])

        return slope_of(moved, xp.zeros_like(f(*args).real))

    return slope


def _table(f: Function | Table, p: Numeric | None, x: Array, order: int) -> Table:
    if isinstance(f, Table):
        return f
    columns, points = [_at(f, p)(x)], nodes(x) if order else x
    for _ in range(min(order, 2)):
        f = _partial(f, 0)
        columns.append(_at(f, p)(points))
    return Table(*columns)


@primitive
def _derivative(A: Array, p: Any, *directions: Array, f: Known, factors: Known) -> Array:
    """The derivative of f(A, p) in A along each of the directions, which need not be Hermitian."""
    x, V, held = factors
    xp, order = namespace(x), len(directions)
    if order < 2 and x.shape[-1] and not isinstance(f, Table) and f in _SLOPES:
        V, *Es = promote(V, *directions)
        return _slope_along(V, *Es, x, held, f=f) if Es else narrowed(_value_of(V, x, f=f), A)
    y, slopes, curvatures, refusal = _table(f, p, x, order)
    if order > (1 if curvatures is None else 2):
        raise NotImplementedError(refusal)
    V, values, *Es = promote(V, y, *directions)
    if not (Es and x.shape[-1]):
        return narrowed(_assembled(V, values), A)
    if order == 1:
        return _first_derivative(V, Es[0], x, y, slopes, held)
    Es = [matmul(adjoint(V), E, V) for E in Es]
    slopes = xp.where(held & held.mT, 0, slopes)
    # The curvature alone may be infinite, as that of x ** 1.5 is.
    held = held | ((x == 0) & xp.isinf(xp.linalg.diagonal(curvatures))[..., None, :])
    M = second_differences(x, y, slopes, xp.where(held & held.mT, 0, curvatures), *Es)
    return routines.contiguous(matmul(V, M, adjoint(V)))


@fused_if_small
def _assembled(V: Array, y: Array) -> Array:
    return routines.contiguous(matmul(V * y, adjoint(V)))


@fused_if_small
def _first_derivative(V: Array, E: Array, x: Array, y: Array, slopes: Array, held: Array) -> Array:
    F = first_values(x, y, namespace(x).where(held & held.mT, 0, slopes))
    M = strong_product(matmul(adjoint(V), E, V), F)
    return routines.contiguous(matmul(V, M, adjoint(V)))


@fused_if_small
def _value_of(V: Array, x: Array, *, f: Function) -> Array:
    return _assembled(V, f(x))


@fused_if_small
def _slope_along(V: Array, E: Array, x: Array, held: Array, *, f: Function) -> Array:
    return _first_derivative(V, E, x, f(x), _SLOPES[f](nodes(x)), held)


@rrule.register(_derivative)
def _(A: Array, p: Any, *Es: Array, f: Known, factors: Known) -> Reverse:
    def pullback(Y_bar: Array) -> tuple:
        # tr(Z derivative(E, ...)) is symmetric in Z and the directions.
        def along(*others: Array) -> Array:
            return _derivative(A, p, adjoint(Y_bar), *others, f=f, factors=factors)

        def in_direction(i: int) -> Array:
            return adjoint(along(*Es[:i], *Es[i + 1 :]))

        def in_p() -> Array:
            terms = strong_product(
                Y_bar, conj(_derivative(A, p, *Es, f=_partial(f, 1), factors=factors))
            )
            return namespace(A).sum(terms, axis=(-2, -1))

        return (
            NoTangent(),
            Thunk(lambda: unless_infinite(hermitian_part(along(*Es)), Y_bar, *factors[1:])),
            NoTangent() if p is None or kind(p) in "bi" else Thunk(in_p),
            *[Thunk(functools.partial(in_direction, i)) for i in range(len(Es))],
        )

    return _derivative(A, p, *Es, f=f, factors=factors), pullback


@frule.register(_derivative)
def _(dots: Dots, A: Array, p: Any, *Es: Array, f: Known, factors: Known) -> Forward:
    _, A_dot, p_dot, *E_dots = dots
    Y, Y_dot = _derivative(A, p, *Es, f=f, factors=factors), ZeroTangent()
    moved = [(hermitian_part(A_dot), *Es)]
    moved += [(E_dot, *Es[:i], *Es[i + 1 :]) for i, E_dot in enumerate(E_dots)]
    for directions in moved:
        if not is_zero(directions[0]):
            Y_dot = Y_dot + _derivative(A, p, *directions, f=f, factors=factors)
    if not is_zero(A_dot):
        Y_dot = unless_rank_changes(Y_dot, moved[0][0], *factors[1:])
        Y_dot = unless_infinite(Y_dot, A_dot, *factors[1:])
    if not (is_zero(p_dot) or kind(p) in "bi"):
        in_p = _derivative(A, p, *Es, f=_partial(f, 1), factors=factors)
        Y_dot = Y_dot + strong_product(like(p_dot, Y)[..., None, None], in_p)
    return Y, Y_dot
