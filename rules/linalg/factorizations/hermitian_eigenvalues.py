"""The eigenvalues w and eigenvectors V of a Hermitian matrix.

`eigh` decomposes A as a constant, and the primitive `_eigh` attaches the derivatives to the result.
`ties` covers repeated values, and `Pencil` reduces the generalized problem to this one.
"""

from typing import Any, NamedTuple

from rules._internal import LIBRARY, describe, is_chained, quiet, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    ZeroTangent,
    cast,
    common_shape,
    composite,
    detach,
    frule,
    is_complex,
    is_zero,
    namespace,
    narrowed,
    primitive,
    real_part,
    rrule,
    untraced,
)
from rules.linalg.checks import require_square, square
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.matrices import adjoint, diagonal_of, epsilon
from rules.linalg.operands import as_matrices, conjugate_transpose, narrowed_as
from rules.linalg.small import jacobi, stacks
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.small.stacks import hermitian_part, matmul
from rules.linalg.solves.triangular import solve_triangular
from rules.linalg.systems import on_finite_matrices
from rules.linalg.ties.factors import check_split, moved_apart, rotated_hermitian
from rules.linalg.ties.guards import eigh_cotangent
from rules.linalg.ties.higher_orders import gap_quotients, marked, outputs
from rules.linalg.ties.tangents import eigh_tangents


class Pencil(NamedTuple):
    """The problem A v = w B v, for a positive definite B = L Lᴴ, with A and B in one dtype.

    The matrix C = L⁻¹ A L⁻ᴴ has the same eigenvalues, and its eigenvectors are u = Lᴴ v. Each step
    has rules, so the derivatives, and their guards at ties, are those of C.
    """

    A: Array
    B: Array
    L: Array

    def reduced(self) -> Array:
        """A matrix whose Hermitian part is C."""
        half = solve_triangular(self.L, self.A, lower=True)
        return solve_triangular(self.L, conjugate_transpose(half), lower=True)

    def vectors(self, U: Array) -> Array:
        return solve_triangular(self.L, U, "C", lower=True)

    def with_ties(self, w: Array, U: Array) -> Array:
        """The constant `w`, with each run of values that differ by rounding set to its mean.

        Rounding in A and B moves a value by about eps Σ |v[i]|² (|A[i, i]| + |w| B[i, i]). If B is
        ill-conditioned that is far more than in C, whose rules would not see the tie.
        """
        if w.shape[-1] < 2:
            return w
        xp, (A, B, L) = namespace(w), map(detach, untraced(tuple(self)))
        a, b = abs(diagonal_of(A))[..., None], abs(diagonal_of(B))[..., None]
        shares = abs(solve_triangular(L, U, "C", lower=True) * b**0.5) ** 2
        errors = 2 * xp.sum(epsilon(w) * shares * (a / b + abs(w)[..., None, :]), axis=-2)
        tied = w[..., 1:] - w[..., :-1] < errors[..., 1:] + errors[..., :-1]
        runs = xp.cumulative_sum(cast(~tied, w.dtype), axis=-1, include_initial=True)
        alike = runs[..., None] == runs[..., None, :]
        # Measuring from the least of a run gives all its values the very same mean.
        least = xp.min(xp.where(alike, w[..., None, :], xp.inf), axis=-1)
        excess = xp.sum(xp.where(alike, (w - least)[..., None, :], 0), axis=-1)
        return least + excess / xp.sum(cast(alike, w.dtype), axis=-1)


def _pencil_of(name: str, A: Array, others: tuple[Any, ...]) -> Pencil | None:
    """The pencil of A and B, or None if the other arguments hold no B."""
    if len(others) > 1:
        raise TypeError(f"{name}: expected one matrix or two, not {1 + len(others)}")
    if not others or (B := others[0]) is None:
        return None
    if not LIBRARY[type(untraced(B))]:
        raise TypeError(f"{name}: B must be a dense array, not {describe(untraced(B))}")
    require_square(name, A)
    require_square(name, B)
    if A.shape[-1] != B.shape[-1]:
        raise ValueError(
            f"{name}: A and B must be of one size, not {tuple(A.shape)} and {tuple(B.shape)}"
        )
    common_shape(name, A.shape[:-2], B.shape[:-2])
    A, B = as_matrices(A, B)
    return Pencil(A, B, cholesky(B))


class EighResult(NamedTuple):
    """What `eigh` returns. The eigenvalues ascend, and the eigenvectors are columns."""

    eigenvalues: Array
    eigenvectors: Array


def hermitian_factors(name: str, A: Array, lapack: bool = False) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of A's Hermitian part, without derivatives.

    With `lapack` the vectors have the library's signs, whatever the shape.
    """

    def by_lapack(A: Array) -> tuple[Array, ...]:
        return on_finite_matrices(namespace(A).linalg.eigh, hermitian_part(A))

    A = detach(square(name, untraced(A)))
    w, V = by_lapack(A) if lapack else stacks.decomposed(jacobi.eigh, by_lapack, A)
    return w, V


def _may_be_differentiated(A: Array) -> bool:
    return untraced(A) is not A or routines.is_tracked(A)


# B is variadic because a default would be passed to every rule, and a user's rule for A alone would
# no longer match.
@composite
def eigh(
    A: Array, /, *B: Array | None, broadening: float = 0.0, split: bool | float = False
) -> EighResult:
    """The ascending eigenvalues, and the eigenvectors as columns, of (A + Aᴴ) / 2.

    With K = Vᴴ A_dot V, w_dot = diag(K) and V_dot = V (F ∘ K). Here Fᵢⱼ = 1 / (wⱼ - wᵢ), Fᵢᵢ = 0.

    `eigh(A, B)` solves A V = B V diag(w) with Vᴴ B V = I, for the Hermitian parts of both. A value
    moves by vᴴ (A_dot - w B_dot) v. If B is not positive definite, the results and their
    derivatives are NaN. Values that differ only by the rounding of A and B count as repeated.

    At repeated eigenvalues the gradient is right or NaN, but that of a smooth or low-rank kernel
    may lack the part that its parameters cannot move. It is NaN for a loss that depends on a
    complex phase. In forward mode, tied vectors have NaN tangents if A_dot mixes them. `funmh`
    avoids that, and so does `split`, which moves tied values apart by eps^(2/3) times the largest,
    or by the number given. `broadening` replaces each 1 / gap by gap / (gap² + broadening). The
    signs of the vectors may depend on the size of the batch.
    """
    return _checked_eigh(A, B, broadening, split, lapack=False)


@quiet
def lapack_eigh(A: Array, /, *B: Array | None, split: bool | float = False) -> EighResult:
    """`eigh`, with the signs that the library gives the vectors, whatever the shape."""
    return _checked_eigh(A, B, 0.0, split, lapack=True)


def _checked_eigh(
    A: Array, others: tuple, broadening: float, split: bool | float, lapack: bool
) -> EighResult:
    if not (isinstance(broadening, (int, float)) and broadening >= 0):
        raise ValueError(f"eigh: broadening must be a Python number, 0 or more, not {broadening!r}")
    check_split("eigh", split)
    pencil = _pencil_of("eigh", A, others)
    C, given = (pencil.reduced(), (A, *others)) if pencil else (A, (A,))
    w, V = hermitian_factors("eigh", C, lapack)
    if stacks.is_long_stack(V):
        w, V = routines.contiguous(w), stacks.contiguous(V)
    w = moved_apart(pencil.with_ties(w, V) if pencil else w, split)
    rotated = V if broadening else rotated_hermitian(w, V)
    mark = rotated is not V or is_complex(V)
    # The test of phases needs the whole cotangent, and a pullback from `rrule` may get a part.
    phase = not is_chained(C)
    guard = not (broadening or routines.is_pulled_back(C))
    w, V, _, *marks = _eigh(
        C, factors=(w, rotated), broadening=float(broadening), mark=mark, phase=phase, guard=guard
    )
    V = marked(V, *marks) if mark else V
    V = pencil.vectors(V) if pencil else V
    return EighResult(narrowed_as(w, *given), narrowed_as(V, *given))


@composite
def eigvalsh(A: Array, /, *B: Array | None) -> Array:
    """The ascending eigenvalues of (A + Aᴴ) / 2.

    `eigvalsh(A, B)` gives the w with A v = w B v, as `eigh(A, B)` does: NaN unless the Hermitian
    part of B is positive definite. A value moves by vᴴ (A_dot - w B_dot) v, where vᴴ B v = 1.

    Equal ones split their derivatives evenly. Their second derivatives are NaN, except for a plain
    sum of them when reverse mode comes first.
    """
    pencil = _pencil_of("eigvalsh", A, B)
    C, given = (pencil.reduced(), (A, *B)) if pencil else (A, (A,))
    if _may_be_differentiated(C):
        w, V = hermitian_factors("eigvalsh", C)
        w = routines.contiguous(pencil.with_ties(w, V) if pencil else w)
        return narrowed_as(_unguarded(C, (w, V), broadening=0.0, mark=False)[0], *given)

    def by_lapack(A: Array) -> tuple[Array, ...]:
        return on_finite_matrices(lambda H: [namespace(H).linalg.eigvalsh(H)], hermitian_part(A))

    (w,) = stacks.decomposed(jacobi.eigvalsh, by_lapack, square("eigvalsh", C))
    return narrowed(w, *given)


@primitive
def _eigh(
    A: Array, *, factors: Known, broadening: float, mark: bool, phase: bool, guard: bool
) -> tuple[Array, ...]:
    """The `factors` w and V as functions of A, then the zeros D and mark of `higher_orders`.

    With `phase`, the pullback gives NaN for a loss that depends on a complex phase. With `guard`,
    forward mode gives NaN for tied vectors that the tangent mixes.
    """
    return outputs(factors, mark)


def _unguarded(A: Array, factors: tuple[Array, Array], broadening: float, mark: bool) -> tuple:
    """`_eigh`, with derivatives that hold the basis of each eigenspace fixed.

    It serves `eigvalsh`, and the rules themselves, which have checked the loss or the tangent.
    """
    return _eigh(A, factors=factors, broadening=broadening, mark=mark, phase=False, guard=False)


@frule.register(_eigh)
def _(
    dots: Dots, A: Array, *, factors: Known, broadening: float, mark: bool, phase: bool, guard: bool
) -> Forward:
    """With M = Vᴴ A_dot V, and F[i, j] = 1 / (w[j] - w[i]) off the diagonal and 0 on it,

        w_dot = diag(M),    V_dot = V (F ∘ M).

    Tied values share their tangents, and their vectors get NaN if M mixes them.
    """
    w, V, D, *_ = y = _unguarded(A, factors, broadening, mark)
    M = hermitian_part(matmul(adjoint(V), cast(dots[1], V.dtype), V))
    w_dot = real_part(diagonal_of(M))
    V_dot = matmul(V, gap_quotients(M, w, D, broadening))
    return y, eigh_tangents(w_dot, V_dot, M, y, broadening, guard)


@rrule.register(_eigh)
def _(
    A: Array, *, factors: Known, broadening: float, mark: bool, phase: bool, guard: bool
) -> Reverse:
    """With X = Vᴴ V_bar, and M = F ∘ (X - Xᴴ) / 2 for the same F,

        A_bar = V (M + diag(w_bar)) Vᴴ.

    `eigh_cotangent` forms M. At a tie it finds the entry that the loss calls for, or gives NaN.
    """
    w, V, D, *_ = y = _unguarded(A, factors, broadening, mark)

    def pullback(y_bar: tuple[Any, ...]) -> tuple:
        w_bar, V_bar, *zero_bars = y_bar
        X = V_bar if is_zero(V_bar) else matmul(adjoint(V), V_bar)
        M, w_bar = eigh_cotangent(X, w_bar, zero_bars, (w, V, D), broadening, phase)
        return NoTangent(), _from_eigenbasis(V, *[None if is_zero(x) else x for x in (M, w_bar)])

    return y, pullback


@fused_if_small(ndim=(2, 2, 1))
def _from_eigenbasis(V: Array, M: Array | None, d: Array | None) -> Array:
    """The Hermitian part of V (M + diag(d)) Vᴴ. One of M and d may be None, for zero."""
    VM = ZeroTangent() if M is None else matmul(V, M)
    if d is not None:
        VM = VM + V * d[..., None, :]
    return routines.contiguous(hermitian_part(matmul(VM, adjoint(V))))
