"""The eigenvalues w and eigenvectors V of a general matrix.

`eig` decomposes A as a constant, and the primitive `_eig` attaches the derivatives to the result.
`ties` covers repeated values.
"""

from typing import Any, NamedTuple

from rules._internal import complex_dtype, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    ZeroTangent,
    branch,
    cast,
    composite,
    conj,
    detach,
    frule,
    is_zero,
    matmul,
    namespace,
    primitive,
    rrule,
    untraced,
)
from rules.linalg.checks import square
from rules.linalg.gaps import gaps, is_repeated, surely_apart
from rules.linalg.matrices import adjoint, diagonal_of, epsilon
from rules.linalg.solves.general import inv, solve
from rules.linalg.systems import finite_matrices, nan_outside
from rules.linalg.ties.factors import real_entries, rotated_general
from rules.linalg.ties.guards import eig_cotangent
from rules.linalg.ties.higher_orders import (
    marked,
    outputs,
    over_gaps,
    split_ties,
    within_eigenspaces,
)
from rules.linalg.ties.tangents import unless_mixed


class EigResult(NamedTuple):
    """What `eig` returns. The eigenvectors are columns."""

    eigenvalues: Array
    eigenvectors: Array


def _general_factors(name: str, A: Array) -> tuple[Array, ...]:
    B, finite = finite_matrices(detach(square(name, untraced(A))))
    dtype = complex_dtype(B)
    return nan_outside(finite, *[cast(part, dtype) for part in namespace(B).linalg.eig(B)])


@composite
def eig(A: Array, /) -> EigResult:
    """The eigenvalues, in no set order, and unit right eigenvectors as columns. Both are complex.

    With M = V⁻¹ A_dot V, and F[i, j] = 1 / (w[j] - w[i]) multiplying entrywise,

        w_dot = diag M,    V_dot = V (F M) + V diag(c),

    where c keeps the length and the phase of each column.

    Each vector's largest entry stays real. Repeated eigenvalues behave as in `eigh`, and at a
    defective matrix the derivatives are NaN.
    """
    w, V = _general_factors("eig", A)
    rotated = rotated_general(w, V)
    guard = not routines.is_pulled_back(A)
    w, V, _, *marks = _eig(A, factors=(w, rotated), mark=rotated is not V, guard=guard)
    return EigResult(w, marked(V, *marks) if marks else V)


@composite
def eigvals(A: Array, /) -> Array:
    """The eigenvalues of `eig`, in the same order.

    With V its vectors, w_dot = diag(V⁻¹ A_dot V). Equal values split their derivatives evenly, and
    at a defective matrix those are NaN.
    """
    return _eig(A, factors=_general_factors("eigvals", A))[0]


@primitive
def _eig(A: Array, *, factors: Known, mark: bool = False, guard: bool = False) -> tuple[Array, ...]:
    """The `factors` as functions of A. The outputs and options are those of `_eigh`."""
    return outputs(factors, mark)


def _nan_if_defective(w: Array, V: Array) -> Array:
    """V, or NaN if a repeated eigenvalue lacks vectors, for which LAPACK gives parallel ones."""
    xp, w, U = namespace(V), detach(w), detach(V)
    ones = xp.ones_like(w.real)

    def nan_if_lacking() -> Array:
        sound = xp.sum(xp.abs(inv(U)), axis=-1) < epsilon(V) ** -0.5
        return xp.where(xp.all(sound | ~is_repeated(w), axis=-1, keepdims=True), ones, xp.nan)

    return V * branch(surely_apart(w), lambda: ones, nan_if_lacking)[..., None]


def _pivots(V: Array) -> Array:
    """1 / conj(v) at the entry v of each column that LAPACK made real, and 0 elsewhere."""
    if not V.shape[-1]:
        return V
    xp, chosen = namespace(V), real_entries(V)
    return xp.where(chosen, 1 / conj(xp.sum(xp.where(chosen, V, 0), axis=-2, keepdims=True)), 0)


def _inner(U: Array, V: Array) -> Array:
    return namespace(V).sum(conj(U) * V, axis=-2)


def _growth(V: Array, U: Array) -> Array:
    """The rate c at which each column of V, moved by U, keeps its length and its pivot's phase."""
    return -_inner(V, U).real - 1j * _inner(_pivots(V), U).imag


def _growth_adjoint(V: Array, D: Array, V_bar: Any, D_bar: Any) -> Any:
    """The cotangent of U, from those of V and D, which `_growth` rescales."""
    c_bar: Any = ZeroTangent() if is_zero(V_bar) else _inner(V, V_bar)
    if not is_zero(D_bar):
        c_bar = c_bar + _inner(D, D_bar) - _inner(D.mT, D_bar.mT)
    if is_zero(c_bar):
        return c_bar
    c_bar = c_bar[..., None, :]
    return V_bar - V * c_bar.real - _pivots(V) * (1j * c_bar.imag)


@frule.register(_eig)
def _(dots: Dots, A: Array, *, factors: Known, mark: bool = False, guard: bool = False) -> Forward:
    """With M = V⁻¹ A_dot V, and F[i, j] = 1 / (w[j] - w[i]) off the diagonal and 0 on it,

        w_dot = diag(M),    U = V (F ∘ M),    V_dot = U + V diag(c),

    where c keeps the length and the phase of each column.
    """
    w, V, D, *_ = y = _eig(A, factors=factors, mark=mark)
    M = solve(_nan_if_defective(w, V), matmul(cast(dots[1], V.dtype), V))
    w_dot = split_ties(diagonal_of(M), w=w)
    U = matmul(V, over_gaps(M, D, w=w))
    D_dot = within_eigenspaces(M, w) + D * gaps(_growth(V, U))
    U = unless_mixed(U, V, w, M, w_dot) if guard else U
    V_dot = U + V * _growth(V, U)[..., None, :]
    return y, (w_dot, V_dot, D_dot, *[ZeroTangent()] * mark)


@rrule.register(_eig)
def _(A: Array, *, factors: Known, mark: bool = False, guard: bool = False) -> Reverse:
    """With X = Vᴴ U_bar, and M = conj(F) ∘ X for the same U and F,

        A_bar = V⁻ᴴ (M + diag(w_bar)) Vᴴ.

    `eig_cotangent` forms M. At a tie it finds the entry that the loss calls for, or gives NaN.
    """
    w, V, D, *_ = y = _eig(A, factors=factors, mark=mark)

    def pullback(y_bar: tuple[Any, ...]) -> tuple:
        w_bar, V_bar, *zero_bars = y_bar
        U_bar = _growth_adjoint(V, D, V_bar, zero_bars[0])
        X = U_bar if is_zero(U_bar) else matmul(adjoint(V), U_bar)
        M, w_bar = eig_cotangent(X, w_bar, zero_bars, (w, V, D))
        MV = M if is_zero(M) else matmul(M, adjoint(V))
        if not is_zero(w_bar):
            MV = MV + w_bar[..., None] * adjoint(V)
        return NoTangent(), solve(adjoint(_nan_if_defective(w, V)), MV)

    return y, pullback
