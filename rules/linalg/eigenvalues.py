"""Eigenvalues and eigenvectors.

With A V = V Λ and M = V⁻¹ A_dot V, the part of M within eigenspaces moves Λ, and the part between
them turns the vectors: V_dot = V X, where X Λ - Λ X = M. Beside w and V, the primitives here return
D, the change in Λ, which is zero and is there for `over_gaps` to differentiate. The decomposition
itself travels beside A as a constant.
"""

from typing import Any, NamedTuple

from rules.backends import (
    backend_of,
    branch,
    cast,
    conj,
    detach,
    matmul,
    namespace,
    narrowed,
    real_part,
)
from rules.backends.arrays import Array, Known
from rules.base import astype
from rules.core.composites import unboxed
from rules.core.primitives import builtin, composite
from rules.core.registry import frule, rrule
from rules.core.tangents import Dots, Forward, NoTangent, Reverse, ZeroTangent, is_zero
from rules.linalg.checks import square
from rules.linalg.eigenspaces import is_repeated, over_gaps, split_ties, surely_apart
from rules.linalg.gaps import equal_values, gaps, inverse_gaps
from rules.linalg.matrices import adjoint, diagonal_of, finite_members, hermitian_part, nan_outside
from rules.linalg.solves import inv, solve
from rules.linalg.tied_factors import check_split, moved_apart


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def _constant(name: str, A: Array) -> Array:
    return detach(square(name, unboxed(A)))


def hermitian_factors(name: str, A: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of A's Hermitian part, without derivatives."""
    H, finite = finite_members(hermitian_part(_constant(name, A)))
    w, V = nan_outside(finite, *namespace(H).linalg.eigh(H))
    return w, V


def _may_be_differentiated(A: Array) -> bool:
    return unboxed(A) is not A or backend_of(A).is_tracked(A)


def _narrowed(y: Array, A: Array) -> Array:
    return astype(y, A.dtype) if narrowed(unboxed(y), unboxed(A)).dtype != y.dtype else y


def _copies(factors: tuple[Array, Array]) -> tuple[Array, Array, Array]:
    """An adapter must be able to tell the outputs, which have derivatives, from the constants."""
    w, V = factors
    return 1 * w, 1 * V, namespace(V).zeros_like(V)


def _within_eigenspaces(M: Any, w: Array) -> Any:
    return M if is_zero(M) else namespace(w).where(equal_values(w), M, 0)


@composite
def eigh(A: Array, /, *, broadening: float = 0.0, split: bool | float = False) -> EighResult:
    """The ascending eigenvalues, and the eigenvectors as columns, of (A + Aᴴ) / 2.

    Derivatives are those of a loss that ignores the choice of phases, and of basis within an
    eigenspace, as a projector does. Repeated eigenvalues behave as in `eigvalsh`; there a function
    of A rebuilt from the result has a wrong gradient, so use `funmh`. `broadening` replaces each
    1 / gap by gap / (gap² + broadening). `split` moves tied values apart, by eps^(2/3) times the
    largest or by the number given.
    """
    if not (isinstance(broadening, (int, float)) and broadening >= 0):
        raise ValueError(f"eigh: broadening must be a Python number, 0 or more, not {broadening!r}")
    check_split("eigh", split)
    w, V = hermitian_factors("eigh", A)
    w, V, _ = _eigh(A, factors=(moved_apart(w, split), V), broadening=float(broadening))
    return EighResult(_narrowed(w, A), _narrowed(V, A))


@composite
def eigvalsh(A: Array, /) -> Array:
    """The ascending eigenvalues of (A + Aᴴ) / 2.

    Equal ones split their derivatives evenly. Their second derivatives are NaN, except for a plain
    sum of them when reverse mode comes first.
    """
    if _may_be_differentiated(A):
        return _narrowed(_eigh(A, factors=hermitian_factors("eigvalsh", A), broadening=0.0)[0], A)
    H, finite = finite_members(hermitian_part(square("eigvalsh", A)))
    return narrowed(nan_outside(finite, namespace(H).linalg.eigvalsh(H))[0], A)


@builtin
def _eigh(A: Array, *, factors: Known, broadening: float) -> tuple[Array, Array, Array]:
    return _copies(factors)


def _turn(M: Array, w: Array, D: Array, broadening: float) -> Array:
    return M * inverse_gaps(w, broadening) if broadening else over_gaps(M, D, w=w)


def _skew_part(M: Array) -> Array:
    """(M - Mᴴ) / 2, less the entries that are mere rounding, which a small gap would magnify."""
    xp, half = namespace(M), 0.5 * M
    K = half - adjoint(half)
    noise = 4 * float(xp.finfo(M.dtype).eps) * xp.linalg.vector_norm(detach(half), axis=-2)
    noise = xp.where(xp.isinf(noise), 0, noise)
    rounding = xp.abs(detach(K)) < noise[..., None] + noise[..., None, :]
    return K - xp.where(rounding, detach(K), 0)


@rrule.register(_eigh)
def _(A: Array, *, factors: Known, broadening: float) -> Reverse:
    w, V, D = y = _eigh(A, factors=factors, broadening=broadening)

    def pullback(y_bar: tuple[Any, Any, Any]) -> tuple:
        w_bar, V_bar, D_bar = y_bar
        M = _within_eigenspaces(D_bar, w)
        if not is_zero(V_bar):
            M = M + _turn(_skew_part(matmul(adjoint(V), V_bar)), w, D, broadening)
        VM = M if is_zero(M) else matmul(V, M)
        if not is_zero(w_bar):
            VM = VM + V * (w_bar if broadening else split_ties(w_bar, w=w))[..., None, :]
        return NoTangent(), hermitian_part(matmul(VM, adjoint(V)))

    return y, pullback


@frule.register(_eigh)
def _(dots: Dots, A: Array, *, factors: Known, broadening: float) -> Forward:
    w, V, D = y = _eigh(A, factors=factors, broadening=broadening)
    M = hermitian_part(matmul(adjoint(V), cast(dots[1], V.dtype), V))
    w_dot = real_part(diagonal_of(M))
    w_dot = w_dot if broadening else split_ties(w_dot, w=w)
    return y, (w_dot, matmul(V, _turn(M, w, D, broadening)), _within_eigenspaces(M, w))


def _general_factors(name: str, A: Array) -> tuple[Array, ...]:
    B, finite = finite_members(_constant(name, A))
    dtype = backend_of(B).complex_dtype(B.dtype)
    return nan_outside(finite, *[cast(part, dtype) for part in namespace(B).linalg.eig(B)])


@composite
def eig(A: Array, /) -> EigResult:
    """The eigenvalues, in no set order, and unit right eigenvectors as columns. Both are complex.

    Each vector's largest entry stays real. Repeated eigenvalues behave as in `eigh`, and at a
    defective matrix the derivatives are NaN.
    """
    return EigResult(*_eig(A, factors=_general_factors("eig", A))[:2])


@composite
def eigvals(A: Array, /) -> Array:
    """The eigenvalues of `eig`, in the same order."""
    return _eig(A, factors=_general_factors("eigvals", A))[0]


@builtin
def _eig(A: Array, *, factors: Known) -> tuple[Array, Array, Array]:
    return _copies(factors)


def _basis(w: Array, V: Array) -> Array:
    """V, or NaN if a repeated eigenvalue lacks vectors, for which LAPACK gives parallel ones."""
    xp, w, U = namespace(V), detach(w), detach(V)
    ones = xp.ones_like(w.real)

    def nan_if_lacking() -> Array:
        sound = xp.sum(xp.abs(inv(U)), axis=-1) < float(xp.finfo(V.dtype).eps) ** -0.5
        return xp.where(xp.all(sound | ~is_repeated(w), axis=-1, keepdims=True), ones, xp.nan)

    return V * branch(surely_apart(w), lambda: ones, nan_if_lacking)[..., None]


def _pivots(V: Array) -> Array:
    """1 / conj(v) at the entry v of each column that LAPACK made real, and 0 elsewhere."""
    xp = namespace(V)
    if not V.shape[-1]:
        return V
    rows = xp.arange(V.shape[-1], device=backend_of(V).device(V))[:, None]
    chosen = rows == xp.argmax(xp.abs(xp.real(detach(V))), axis=-2, keepdims=True)
    return xp.where(chosen, 1 / conj(xp.sum(xp.where(chosen, V, 0), axis=-2, keepdims=True)), 0)


def _inner(U: Array, V: Array) -> Array:
    return namespace(V).sum(conj(U) * V, axis=-2)


@rrule.register(_eig)
def _(A: Array, *, factors: Known) -> Reverse:
    w, V, D = y = _eig(A, factors=factors)

    def pullback(y_bar: tuple[Any, Any, Any]) -> tuple:
        w_bar, V_bar, D_bar = y_bar
        c_bar: Any = ZeroTangent() if is_zero(V_bar) else _inner(V, V_bar)
        if not is_zero(D_bar):
            c_bar = c_bar + _inner(D, D_bar) - _inner(D.mT, D_bar.mT)
        M = _within_eigenspaces(D_bar, w)
        if not is_zero(c_bar):
            c_bar = c_bar[..., None, :]
            U_bar = V_bar - V * c_bar.real - _pivots(V) * (1j * c_bar.imag)
            M = M + over_gaps(matmul(adjoint(V), U_bar), adjoint(D), w=conj(w))
        MV = M if is_zero(M) else matmul(M, adjoint(V))
        if not is_zero(w_bar):
            MV = MV + split_ties(w_bar, w=w)[..., None] * adjoint(V)
        return NoTangent(), solve(adjoint(_basis(w, V)), MV)

    return y, pullback


@frule.register(_eig)
def _(dots: Dots, A: Array, *, factors: Known) -> Forward:
    w, V, D = y = _eig(A, factors=factors)
    M = solve(_basis(w, V), matmul(cast(dots[1], V.dtype), V))
    U = matmul(V, over_gaps(M, D, w=w))
    # Each column also grows at the rate c that keeps its length, and the phase of its pivot.
    c = -_inner(V, U).real - 1j * _inner(_pivots(V), U).imag
    D_dot = _within_eigenspaces(M, w) + D * gaps(c)
    return y, (split_ties(diagonal_of(M), w=w), U + V * c[..., None, :], D_dot)
