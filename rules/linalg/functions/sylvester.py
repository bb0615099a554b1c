"""Sylvester and Lyapunov equations, with SciPy's signs.

All are A X + X B = C or X - A X B = C. The tangent solves the same equation with another right
side: C_dot - A_dot X - X B_dot, or C_dot + A_dot X B + A X B_dot. The adjoint equation, conjugated
and transposed, is the one with A and B exchanged. So the Schur forms of the primal serve every
derivative.
"""

import functools
from collections.abc import Callable
from typing import Any

from rules._internal import as_one_operation
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Option,
    Reverse,
    Thunk,
    cast,
    common_shape,
    frule,
    is_zero,
    matmul,
    namespace,
    narrowed,
    primitive,
    promote,
    rrule,
    unthunk,
    widened,
)
from rules.linalg.checks import matrix, square
from rules.linalg.functions.frechet import first
from rules.linalg.functions.schur_kernels import checked_sylvester, schur, schur_of_adjoint
from rules.linalg.matrices import adjoint, in_dtype_of


@primitive
def sylvester_from_factors(
    A: Array, B: Array, C: Array, *, factors: Known, discrete: bool
) -> Array:
    """The X with A X + X B = C, or with X - A X B = C if `discrete`.

    The arrays have one dtype, and `factors` holds the Schur forms of A and B.
    """
    xp, arrays = namespace(C), (C, A, B, *factors[0], *factors[1])
    batch = common_shape("solve_sylvester", *[M.shape[:-2] for M in arrays])
    C, *rest = [xp.broadcast_to(M, (*batch, *M.shape[-2:])) for M in arrays]
    if 0 in C.shape:
        return xp.zeros_like(C)
    return as_one_operation(checked_sylvester, first, C, *rest, discrete=discrete)


@rrule.register(sylvester_from_factors)
def _reverse(A: Array, B: Array, C: Array, *, factors: Known, discrete: bool) -> Reverse:
    X = sylvester_from_factors(A, B, C, factors=factors, discrete=discrete)

    def pullback(X_bar: Array) -> tuple:
        right = adjoint(cast(X_bar, X.dtype))
        G = adjoint(sylvester_from_factors(B, A, right, factors=factors[::-1], discrete=discrete))
        A_bar = Thunk(lambda: matmul(G, adjoint(matmul(X, B) if discrete else -X)))
        B_bar = Thunk(lambda: matmul(adjoint(matmul(A, X) if discrete else -X), G))
        return NoTangent(), A_bar, B_bar, G

    return X, pullback


@frule.register(sylvester_from_factors)
def _forward(
    dots: Dots, A: Array, B: Array, C: Array, *, factors: Known, discrete: bool
) -> Forward:
    X = sylvester_from_factors(A, B, C, factors=factors, discrete=discrete)
    A_dot, B_dot, right = [in_dtype_of(X, dot) for dot in dots[1:]]
    if not is_zero(A_dot):
        right = right + matmul(A_dot, matmul(X, B) if discrete else -X)
    if not is_zero(B_dot):
        right = right + matmul(matmul(A, X) if discrete else -X, B_dot)
    if is_zero(right):
        return X, right
    return X, sylvester_from_factors(A, B, right, factors=factors, discrete=discrete)


def _operands(name: str, a: Array, b: Array, q: Array) -> list[Array]:
    square(name, a), square(name, b), matrix(name, q)
    expected = a.shape[-1], b.shape[-1]
    if tuple(q.shape[-2:]) != expected:
        raise ValueError(f"{name}: q must end in the shape {expected}, not be {tuple(q.shape)}")
    common_shape(name, a.shape[:-2], b.shape[:-2], q.shape[:-2])
    return [widened(M) for M in promote(a, b, q)]


def _sylvester(solve: Callable[..., Any], a: Array, b: Array, q: Array) -> Any:
    """`solve`, which is the general solver or one of its rules, applied to this equation."""
    A, B, C = _operands("solve_sylvester", a, b, q)
    return solve(A, B, C, factors=(schur(A), schur(B)), discrete=False)


@primitive
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    """The X with a X + X b = q. It is NaN if the equation is singular to working precision.

    X_dot solves the same equation for q_dot - a_dot X - X b_dot. With aᴴ G + G bᴴ = X_bar,

        q_bar = G,    a_bar = -G Xᴴ,    b_bar = -Xᴴ G.
    """
    return narrowed(_sylvester(sylvester_from_factors, a, b, q), a, b, q)


@rrule.register(solve_sylvester)
def _(a: Array, b: Array, q: Array) -> Reverse:
    X, pullback = _sylvester(_reverse, a, b, q)
    return narrowed(X, a, b, q), pullback


@frule.register(solve_sylvester)
def _(dots: Dots, a: Array, b: Array, q: Array) -> Forward:
    X, X_dot = _sylvester(functools.partial(_forward, dots), a, b, q)
    return narrowed(X, a, b, q), X_dot


def _lyapunov(solve: Callable[..., Any], a: Array, q: Array, discrete: bool) -> Any:
    name = f"solve_{'discrete' if discrete else 'continuous'}_lyapunov"
    A, _, C = _operands(name, a, a, q)
    factors = schur(A)
    return solve(A, adjoint(A), C, factors=(factors, schur_of_adjoint(factors)), discrete=discrete)


def _lyapunov_reverse(a: Array, q: Array, discrete: bool) -> Reverse:
    X, general = _lyapunov(_reverse, a, q, discrete)

    def pullback(X_bar: Array) -> tuple:
        _, A_bar, B_bar, q_bar = general(X_bar)
        a_bar = Thunk(lambda: unthunk(A_bar) + adjoint(unthunk(B_bar)))
        return NoTangent(), a_bar, q_bar, NoTangent()

    return narrowed(X, a, q), pullback


def _lyapunov_forward(dots: Dots, a: Array, q: Array, discrete: bool) -> Forward:
    f_dot, a_dot, q_dot = dots[:3]
    dots = f_dot, a_dot, adjoint(a_dot), q_dot
    X, X_dot = _lyapunov(functools.partial(_forward, dots), a, q, discrete)
    return narrowed(X, a, q), X_dot


@primitive
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    """The X with a X + X aᴴ = q, for any q and whether or not `a` is stable.

    X_dot solves the same equation for q_dot - a_dot X - X a_dotᴴ. With aᴴ G + G a = X_bar,

        q_bar = G,    a_bar = -G Xᴴ - Gᴴ X.

    It is NaN if the equation is singular to working precision.
    """
    return narrowed(_lyapunov(sylvester_from_factors, a, q, discrete=False), a, q)


@rrule.register(solve_continuous_lyapunov)
def _(a: Array, q: Array) -> Reverse:
    return _lyapunov_reverse(a, q, discrete=False)


@frule.register(solve_continuous_lyapunov)
def _(dots: Dots, a: Array, q: Array) -> Forward:
    return _lyapunov_forward(dots, a, q, discrete=False)


def _check_method(method: Option) -> None:
    if str(method).lower() not in ("none", "direct", "bilinear"):
        raise ValueError(
            f"solve_discrete_lyapunov: method must be 'direct', 'bilinear' or None, not {method!r}"
        )


@primitive
def solve_discrete_lyapunov(a: Array, q: Array, method: Option = None) -> Array:
    """The X with a X aᴴ - X + q = 0, for any q and any spectral radius.

    X_dot solves the same equation for q_dot + a_dot X aᴴ + a X a_dotᴴ. With G - aᴴ G a = X_bar,

        q_bar = G,    a_bar = G a Xᴴ + Gᴴ a X.

    It is NaN if the equation is singular to working precision. SciPy's two methods find the same
    X, and one algorithm serves both.
    """
    _check_method(method)
    return narrowed(_lyapunov(sylvester_from_factors, a, q, discrete=True), a, q)


@rrule.register(solve_discrete_lyapunov)
def _(a: Array, q: Array, method: object) -> Reverse:
    _check_method(method)
    return _lyapunov_reverse(a, q, discrete=True)


@frule.register(solve_discrete_lyapunov)
def _(dots: Dots, a: Array, q: Array, method: object) -> Forward:
    _check_method(method)
    return _lyapunov_forward(dots, a, q, discrete=True)
