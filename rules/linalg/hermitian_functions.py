"""Functions of a Hermitian matrix: f(A) = V f(w) Vᴴ.

In the basis V, the derivative along E has the entries f[w[i], w[j]] E[i, j], and the second
derivative is a sum over second divided differences (Daleckii and Krein). Neither differentiates
V, so repeated eigenvalues are no special case. One primitive gives the value and both derivatives.
"""

import functools
from collections.abc import Callable
from typing import Any

from rules.backends import (
    backend_of,
    conj,
    is_complex,
    kind,
    like,
    matmul,
    namespace,
    narrowed,
    promote,
)
from rules.backends.arrays import LIBRARY, Array, Known, Numeric, Option
from rules.base import exp, log, pow, sqrt
from rules.core.composites import unboxed
from rules.core.primitives import builtin, composite
from rules.core.products import scale
from rules.core.registry import frule, has_frule, has_rrule, rrule
from rules.core.tables import NoRuleError
from rules.core.tangents import Dots, Forward, NoTangent, Reverse, Thunk, ZeroTangent, is_zero
from rules.linalg.divided_differences import first_differences, second_differences
from rules.linalg.eigenvalues import hermitian_factors
from rules.linalg.gaps import resolution
from rules.linalg.matrices import adjoint, hermitian_part

Function = Callable[..., Array]


@composite
def funmh(A: Array, f: Option, /) -> Array:
    """f applied to the eigenvalues of (A + Aᴴ) / 2, for an elementwise f that has a rule.

    Two orders of derivative are right at repeated and at close eigenvalues. A third raises.
    """
    return _function("funmh", A, f)


@composite
def expmh(A: Array, /) -> Array:
    """The exponential of a Hermitian matrix, as `funmh` gives it."""
    return _function("expmh", A, exp)


@composite
def logmh(A: Array, /) -> Array:
    """The logarithm of a positive definite matrix, as `funmh` gives it. Any other gives NaN."""
    return _function("logmh", A, log)


@composite
def sqrtmh(A: Array, /) -> Array:
    """The square root of a positive semidefinite matrix, as `funmh` gives it.

    An eigenvalue that is negative only by rounding counts as 0, where the slope is infinite.
    """
    return _function("sqrtmh", A, sqrt)


@composite
def powmh(A: Array, p: Numeric, /) -> Array:
    """A Hermitian matrix to the power p, as `funmh` gives it. p broadcasts against the batch.

    A negative eigenvalue needs a whole p. The derivative in p follows that of `pow`.
    """
    batch, shape = tuple(A.shape[:-2]), tuple(getattr(p, "shape", ()))
    if any(1 not in (m, n) and m != n for m, n in zip(batch[::-1], shape[::-1])):
        raise ValueError(f"powmh: p of shape {shape} does not broadcast against the batch {batch}")
    return _function("powmh", A, pow, p)


def _arguments(x: Array, p: Numeric | None) -> tuple[Numeric, ...]:
    if p is None:
        return (x,)
    return x, like(p, x)[..., None, None] if LIBRARY[type(p)] else p


def _function(name: str, A: Array, f: Function, p: Numeric | None = None) -> Array:
    w, V = hermitian_factors(name, A)
    xp, x = namespace(w), w[..., None, :]
    args = _arguments(x, unboxed(p))
    if not (has_frule(f, *args) or has_rrule(f, *args)):
        raise NoRuleError(f"{name}: f must be an elementwise function that has a rule, not {f!r}")
    y = f(*args)
    if p is None and getattr(y, "shape", None) != x.shape:
        raise ValueError(f"{name}: f must be elementwise, but {f!r} changes its argument's shape")
    # Rounding can push an eigenvalue of a semidefinite matrix out of f's domain.
    x = xp.where(xp.isnan(y) & (xp.abs(x) <= resolution(w)), 0, x)
    return _derivative(A, p, f=f, factors=(x, V))


def _by_parts(part: Callable[[complex], Array], y: Array) -> Array:
    """Reverse mode gives the slopes of a complex function's two parts one at a time."""
    return part(1) + 1j * part(1j) if is_complex(y) else part(1)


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
            return _by_parts(lambda unit: xp.zeros_like(x) + pullback(unit)[1], y)

        def moved(t: Array) -> Array:
            return f(*[a + t if i == position else a for i, a in enumerate(args)])

        y, by_framework = f(*args), backend_of(x).eigen.slope
        zero = xp.zeros_like(y.real)
        return _by_parts(lambda unit: by_framework(lambda t: (moved(t) / unit).real, zero), y)

    return slope


@builtin
def _derivative(A: Array, p: Any, *directions: Array, f: Function, factors: Known) -> Array:
    """The derivative of f(A, p) in A along each of the directions, which need not be Hermitian."""
    if len(directions) > 2:
        raise NotImplementedError("a function of a Hermitian matrix has no third derivative")

    def at_p(g: Function) -> Function:
        return lambda x: g(*_arguments(x, p))

    x, V = factors
    value, slope, curvature = map(at_p, (f, _partial(f, 0), _partial(_partial(f, 0), 0)))
    V, y, *Es = promote(V, value(x), *directions)
    if not (Es and x.shape[-1]):
        return narrowed(matmul(V * y, adjoint(V)), A)
    Es = [matmul(adjoint(V), E, V) for E in Es]
    if len(Es) == 1:
        M = scale(Es[0], first_differences(value, slope, x).values)
    else:
        M = second_differences(value, slope, curvature, x, *Es)
    return matmul(V, M, adjoint(V))


@rrule.register(_derivative)
def _(A: Array, p: Any, *Es: Array, f: Function, factors: Known) -> Reverse:
    def pullback(Y_bar: Array) -> tuple:
        # tr(Z derivative(E, ...)) is symmetric in Z and the directions.
        def along(*others: Array) -> Array:
            return _derivative(A, p, adjoint(Y_bar), *others, f=f, factors=factors)

        def in_direction(i: int) -> Array:
            return adjoint(along(*Es[:i], *Es[i + 1 :]))

        def in_p() -> Array:
            terms = scale(Y_bar, conj(_derivative(A, p, *Es, f=_partial(f, 1), factors=factors)))
            return namespace(A).sum(terms, axis=(-2, -1))

        return (
            NoTangent(),
            Thunk(lambda: hermitian_part(along(*Es))),
            NoTangent() if p is None or kind(p) in "bi" else Thunk(in_p),
            *[Thunk(functools.partial(in_direction, i)) for i in range(len(Es))],
        )

    return _derivative(A, p, *Es, f=f, factors=factors), pullback


@frule.register(_derivative)
def _(dots: Dots, A: Array, p: Any, *Es: Array, f: Function, factors: Known) -> Forward:
    _, A_dot, p_dot, *E_dots = dots
    Y, Y_dot = _derivative(A, p, *Es, f=f, factors=factors), ZeroTangent()
    moved = [(hermitian_part(A_dot), *Es)]
    moved += [(E_dot, *Es[:i], *Es[i + 1 :]) for i, E_dot in enumerate(E_dots)]
    for directions in moved:
        if not is_zero(directions[0]):
            Y_dot = Y_dot + _derivative(A, p, *directions, f=f, factors=factors)
    if not (is_zero(p_dot) or kind(p) in "bi"):
        in_p = _derivative(A, p, *Es, f=_partial(f, 1), factors=factors)
        Y_dot = Y_dot + scale(like(p_dot, Y)[..., None, None], in_p)
    return Y, Y_dot
