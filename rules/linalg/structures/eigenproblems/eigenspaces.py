"""The derivatives of a few solutions of A v = w M v, for Hermitian A and M.

The method is that of `kept_subspaces`. Take a basis Q of the kept subspace with Qᴴ M Q = I, and
T = Qᴴ A Q. With E = A_dot Q - M_dot Q T, differentiating A Q = M Q T gives

    T_dot = (Qᴴ E + Eᴴ Q) / 2,    Q_dot = X - Q Qᴴ M_dot Q / 2,    M X T - R X = (I - M Q Qᴴ) E,

where R = A + M Q (shift - T) Qᴴ M is A with the kept values moved out of its spectrum. T is
diagonal in value, so each column of X is one Hermitian solve. A pair that is tied with a dropped
one has no derivative. Its column of Q is zero, so that the others treat it as dropped.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from rules import base
from rules._internal import (
    loops_on_values,
)
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Option,
    Reverse,
    Thunk,
    ZeroTangent,
    cast,
    composite,
    eye_like,
    frule,
    is_zero,
    matmul,
    namespace,
    primitive,
    real_part,
    rrule,
    strong_product,
    unthunk,
)
from rules.linalg.factorizations.hermitian_eigenvalues import eigh
from rules.linalg.factorizations.kept_subspaces import (
    diagonal_matrix,
    sylvester_rules,
)
from rules.linalg.gaps import EQUAL_WITHIN
from rules.linalg.iterative.spectra import Problem
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, hermitian_part
from rules.linalg.products import matrix_products as products
from rules.linalg.structures.conversions import constants
from rules.linalg.structures.eigenproblems.eigensolvers import (
    eigenpairs,
    finished,
    shifted_solve,
)
from rules.linalg.structures.eigenproblems.shift_invert import (
    eigenpairs_by_factors,
    solve_by_factors,
    takes_factors,
)
from rules.linalg.structures.hermitian import Hermitian
from rules.linalg.structures.low_rank import LowRankUpdate
from rules.linalg.structures.solving import watch_product


def with_derivatives(
    H: Hermitian, M: Any, sigma: Any, column: Array, problem: Problem
) -> tuple[Array, Callable[[], Array]]:
    """The values, and a function that gives the vectors."""
    fixed, mass = constants(H, M)
    if takes_factors(H, M, column, problem):
        pairs, size = eigenpairs_by_factors(fixed, mass, sigma, column, problem)
    else:
        pairs, size = eigenpairs(fixed, column, problem)
    found, V, residuals, size, tied = finished(pairs, size, column)
    level = _levelled(found, residuals, size)
    Q, T, w_tied, V_tied = _subspace(H, M, factors=(found, V, size, tied), problem=tuple(problem))
    T = (T - diagonal_matrix(found, V.dtype)) + diagonal_matrix(level, V.dtype)
    w, Z = _eigh_beside(T, size)
    w = base.where(tied, w_tied, (w - level) + found)
    return w, lambda: base.where(tied[..., None, :], V_tied, products.matmul(Q, Z))


def _levelled(w: Array, residuals: Array, size: Array) -> Array:
    """The ascending w as derivatives see it: one value for each run that differs by error alone.

    `eigh` would take the rounding in a null space for the small values of a graded matrix.
    """
    xp = namespace(w)
    errors = xp.clip(4 * (residuals[..., 1:] + residuals[..., :-1]), max=EQUAL_WITHIN * epsilon(w))
    starts = ~(w[..., 1:] - w[..., :-1] <= errors * size[..., 0])
    run = xp.cumulative_sum(cast(starts, w.dtype), axis=-1, include_initial=True)
    together = run[..., None] == run[..., None, :]
    return xp.max(xp.where(together, w[..., None, :], -xp.inf), axis=-1)


def _eigh_beside(T: Array, size: Array) -> tuple[Array, Array]:
    """`eigh(T)`, padded with a value of A's size, since `eigh` judges ties beside its largest."""
    xp, k = namespace(size), T.shape[-1]
    last = xp.concat([xp.zeros_like(size[..., 0])] * k + [_beyond(size[..., 0])], axis=-1)
    padded = base.pad(T, [(0, 0)] * (T.ndim - 2) + [(0, 1)] * 2)
    w, Z = eigh(padded + diagonal_matrix(last, size.dtype))
    return w[..., :k], Z[..., :k, :k]


def _beyond(size: Array) -> Array:
    """A value that is clear of all the kept ones."""
    return 1.25 * size


@primitive
@loops_on_values
def _subspace(H: Any, M: Any, *, factors: Known, problem: Option) -> tuple[Array, ...]:
    """Q and T, and then the values and vectors again, for the pairs that have no derivative."""
    w, V, _, tied = factors
    return namespace(V).where(tied[..., None, :], 0, V), diagonal_matrix(w, V.dtype), 1 * w, 1 * V


class _Pencil(NamedTuple):
    """A composite looks for an `Operator`'s code inside our own types, but not in a tuple."""

    R: LowRankUpdate
    M: Any


def _times(M: Any, X: Array) -> Array:
    return X if M is None else products.matmul(M, X)


def _rotation(
    H: Any, M: Any, Q: Array, T: Array, E: Array, factors: tuple, problem: tuple
) -> Array:
    """X, the part of Q_dot that is outside the span of Q."""
    (_, V, size, tied), xp, MQ = factors, namespace(Q), _times(M, Q)
    R = LowRankUpdate(H, matmul(MQ, _beyond(size) * eye_like(T) - T), MQ)
    B = xp.where(tied[..., None, :], 0, E - matmul(MQ, matmul(adjoint(Q), E)))
    return _across(
        B, T, _Pencil(R, M), factors=(xp.where(tied[..., None, :], 0, V), size), problem=problem
    )


def _tied_slopes(factors: tuple) -> tuple[Array, Array]:
    """NaN for the values and the vectors that have no derivative, and 0 for the others."""
    (w, V, _, tied), xp = factors, namespace(factors[0])
    slopes = xp.where(tied, xp.nan, xp.zeros_like(w))
    return slopes, slopes[..., None, :] + xp.zeros_like(V)


@rrule.register(_subspace)
def _(H: Any, M: Any, *, factors: Known, problem: Option) -> Reverse:
    Q, T, *_ = y = _subspace(H, M, factors=factors, problem=problem)
    xp, V = namespace(Q), factors[1]
    if_unchanged = watch_product("eigsh", H, V)
    if_same_mass = watch_product("eigsh", M, V)

    def pullback(y_bar: tuple[Any, ...]) -> tuple:
        Q_bar, T_bar, *tied_bars = y_bar
        E_bar = T_bar if is_zero(T_bar) else matmul(Q, hermitian_part(T_bar))
        if not is_zero(Q_bar):
            E_bar = E_bar + _rotation(H, M, Q, T, Q_bar, factors, problem)
        for bar, slopes, axes in zip(tied_bars, _tied_slopes(factors), (-1, (-2, -1))):
            if not is_zero(bar):
                mark = xp.sum(strong_product(bar, slopes), axis=axes)
                E_bar = E_bar + mark[..., None, None] * xp.ones_like(Q)
        E_bar = E_bar if is_zero(E_bar) else if_unchanged(E_bar)

        def pulled(K: Any, bar: Any) -> Any:
            return unthunk(rrule(products.matmul, K, Q)[1](bar, lazy=True)[1])

        def M_bar() -> Any:
            bar = E_bar if is_zero(E_bar) else -matmul(E_bar, T)
            if not is_zero(Q_bar):
                bar = bar - matmul(Q, matmul(adjoint(Q), Q_bar)) / 2
            return pulled(M, bar if is_zero(bar) else if_same_mass(bar))

        H_bar = Thunk(lambda: pulled(H, E_bar))
        return NoTangent(), H_bar, NoTangent() if M is None else Thunk(M_bar)

    return y, pullback


@frule.register(_subspace)
def _(dots: Dots, H: Any, M: Any, *, factors: Known, problem: Option) -> Forward:
    Q, T, *_ = y = _subspace(H, M, factors=factors, problem=problem)
    E = frule((NoTangent(), dots[1], ZeroTangent()), products.matmul, H, Q)[1]
    F = ZeroTangent()
    if M is not None:
        F = frule((NoTangent(), dots[2], ZeroTangent()), products.matmul, M, Q)[1]
    if not is_zero(F):
        F = cast(F, Q.dtype)
        E = E - matmul(F, T)
    if is_zero(E):
        return y, (E,) * 4
    E = cast(E, Q.dtype)
    T_dot, (w_slopes, V_slopes) = hermitian_part(matmul(adjoint(Q), E)), _tied_slopes(factors)
    tied_dots = real_part(diagonal_of(T_dot)) * w_slopes, E * V_slopes
    Q_dot = _rotation(H, M, Q, T, E, factors, problem)
    if not is_zero(F):
        Q_dot = Q_dot - matmul(Q, matmul(adjoint(Q), F)) / 2
    return y, (Q_dot, T_dot, *tied_dots)


@composite
def _shifted(X: Array, T: Array, pencil: Any) -> Array:
    R, M = pencil
    return _times(M, products.matmul(X, T)) - products.matmul(R, X)


@primitive
@loops_on_values
def _across(B: Array, T: Array, pencil: Any, *, factors: Known, problem: Option) -> Array:
    """The inverse of `_shifted`, for a diagonal T."""
    (R, M), (Q, size), w, asked = pencil, factors, real_part(diagonal_of(T)), Problem(*problem)
    if not takes_factors(R.matrix, M, Q, asked):
        return shifted_solve(R, w, B, size, asked)
    inside = matmul(Q, matmul(adjoint(Q), B) / (w[..., None, :] - _beyond(size)))
    return inside + solve_by_factors(R.matrix, M, Q, w, B, size, asked)


sylvester_rules(_across, _shifted)
