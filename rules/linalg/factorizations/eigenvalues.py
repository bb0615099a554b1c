"""Eigenvalues and eigenvectors.

With A V = V Λ and M = V⁻¹ A_dot V, the part of M within eigenspaces moves Λ, and the part between
them turns the vectors: V_dot = V X, where X Λ - Λ X = M. Beside w and V, the primitives here return
D, the change in Λ, which is zero and is there for `over_gaps` to differentiate. The decomposition
itself travels beside A as a constant. With `mark`, another zero follows D, for `phases.marked`.
"""

from typing import Any, NamedTuple

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    ZeroTangent,
    branch,
    builtin,
    cast,
    complex_dtype,
    composite,
    conj,
    detach,
    frule,
    is_complex,
    is_zero,
    matmul,
    namespace,
    narrowed,
    real_part,
    routines,
    rrule,
    untraced,
)
from rules.base import astype
from rules.linalg.checks import square
from rules.linalg.factorizations.close_values import (
    Judge,
    column_norms,
    column_sizes,
    differences,
    local_scales,
    unshared,
    well_apart,
)
from rules.linalg.factorizations.eigenspaces import (
    is_repeated,
    over_gaps,
    split_ties,
    steps_between,
    surely_apart,
)
from rules.linalg.factorizations.phases import is_whole, marked, unless_phased
from rules.linalg.factorizations.singular_kernels import cliff
from rules.linalg.factorizations.tied_factors import (
    check_split,
    moved_apart,
    turned_general,
    turned_hermitian,
)
from rules.linalg.gaps import equal_values, gaps, inverse_gaps
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, hermitian_part, largest_entry
from rules.linalg.solves.general import inv, solve
from rules.linalg.systems import finite_members, nan_outside


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def _constant(name: str, A: Array) -> Array:
    return detach(square(name, untraced(A)))


def hermitian_factors(name: str, A: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of A's Hermitian part, without derivatives."""
    H, finite = finite_members(hermitian_part(_constant(name, A)))
    w, V = nan_outside(finite, *namespace(H).linalg.eigh(H))
    return w, V


def _may_be_differentiated(A: Array) -> bool:
    return untraced(A) is not A or routines.is_tracked(A)


def _narrowed(y: Array, A: Array) -> Array:
    return astype(y, A.dtype) if narrowed(untraced(y), untraced(A)).dtype != y.dtype else y


def _copies(factors: tuple[Array, Array], mark: bool) -> tuple[Array, ...]:
    """An adapter must be able to tell the outputs, which have derivatives, from the constants."""
    w, V = factors
    return 1 * w, 1 * V, *[namespace(V).zeros_like(V) for _ in range(1 + mark)]


def _within_eigenspaces(M: Any, w: Array) -> Any:
    return M if is_zero(M) else namespace(w).where(equal_values(w), M, 0)


@composite
def eigh(A: Array, /, *, broadening: float = 0.0, split: bool | float = False) -> EighResult:
    """The ascending eigenvalues, and the eigenvectors as columns, of (A + Aᴴ) / 2.

    At repeated eigenvalues the gradient is right or NaN, and it is NaN for a loss that depends on
    a complex phase. Forward mode holds the basis of an eigenspace fixed, which is wrong for a
    function of A rebuilt from the result: use `funmh`, or `split`, which moves tied values apart
    by eps^(2/3) times the largest, or by the number given. `broadening` replaces each 1 / gap by
    gap / (gap² + broadening).
    """
    if not (isinstance(broadening, (int, float)) and broadening >= 0):
        raise ValueError(f"eigh: broadening must be a Python number, 0 or more, not {broadening!r}")
    check_split("eigh", split)
    w, V = hermitian_factors("eigh", A)
    w = moved_apart(w, split)
    turned = V if broadening else turned_hermitian(w, V)
    mark = turned is not V or is_complex(V)
    # The pullback that `rrule` returns is a linear map, and may be given any part of a cotangent.
    options: Any = {"broadening": float(broadening), "mark": mark, "phases": untraced(A) is A}
    w, V, _, *marks = _eigh(A, factors=(w, turned), **options)
    V = marked(V, *marks) if mark else V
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
def _eigh(
    A: Array, *, factors: Known, broadening: float, mark: bool = False, phases: bool = False
) -> tuple[Array, ...]:
    return _copies(factors, mark)


def _turn(M: Array, w: Array, D: Array, broadening: float) -> Array:
    return M * inverse_gaps(w, broadening) if broadening else over_gaps(M, D, w=w)


def _skew_part(M: Array, norms: Array) -> Array:
    """(M - Mᴴ) / 2, less the entries that are mere rounding, which a small gap would magnify."""
    xp, half = namespace(M), 0.5 * M
    K = half - adjoint(half)
    noise = 2 * epsilon(M) * norms
    noise = xp.where(xp.isinf(noise), 0, noise)
    rounding = xp.abs(detach(K)) < noise[..., None] + noise[..., None, :]
    return K - xp.where(rounding, detach(K), 0)


def _shared(w_bar: Any, w: Array) -> Any:
    return w_bar if is_zero(w_bar) else split_ties(w_bar, w=w)


def _amended(
    M: Array, X: Array, w_bar: Any, w: Array, V: Array, hermitian: bool, whole: Any
) -> tuple[Array, Any]:
    """The quotients M of X, and the cotangent of the values, where some of those are close."""
    xp, given = namespace(X), X
    kept, X, w, V = detach(M), detach(X), detach(w), detach(V)
    b = xp.zeros_like(w) if is_zero(w_bar) else cast(detach(w_bar), w.dtype)
    sizes, scales = column_sizes(X), local_scales(V, w)
    judge = Judge(w, b, kept, sizes, whole)
    if hermitian:
        M = M + judge.amendment(
            differences(X * 0.5 - adjoint(X) * 0.5, kept, w, b, sizes, scales), X, judge.hollow(X)
        )
    else:
        # The cotangents of V and of its inverse have cancelled, so X understates its own rounding.
        sizes = 4 * (largest_entry(sizes) + abs(b * w)[..., None, :])
        M = M + judge.amendment(differences(X, kept, conj(w), b, sizes, scales))
    M = M + judge.verdict() + cliff(given, where=judge.rough)
    return M, w_bar if is_zero(w_bar) else unshared(judge, w_bar, split_ties(w_bar, w=w))


def _judged(
    M: Array, X: Array, norms: Array, w_bar: Any, w: Array, V: Array, hermitian: bool, whole: Any
) -> tuple[Array, Any]:
    if w.shape[-1] < 2:
        return M, w_bar
    xp, known = namespace(w), detach(w)
    if hermitian:
        steps, norms = known[..., 1:] - known[..., :-1], norms[..., 1:] + norms[..., :-1]
    else:
        terms = norms if is_zero(w_bar) else norms + abs(detach(w_bar) * known)
        steps, norms = steps_between(known), xp.max(terms, axis=-1, keepdims=True)
    apart = well_apart(steps, known, norms, M)
    if is_zero(w_bar):
        return branch(
            apart, lambda: M, lambda: _amended(M, X, w_bar, w, V, hermitian, whole)[0]
        ), w_bar
    return branch(apart, lambda: (M, w_bar), lambda: _amended(M, X, w_bar, w, V, hermitian, whole))


@rrule.register(_eigh)
def _(
    A: Array, *, factors: Known, broadening: float, mark: bool = False, phases: bool = False
) -> Reverse:
    w, V, D, *_ = y = _eigh(A, factors=factors, broadening=broadening, mark=mark)

    def pullback(y_bar: tuple[Any, ...]) -> tuple:
        w_bar, V_bar, D_bar, *mark_bars = y_bar
        whole = is_zero(D_bar) and is_whole(mark_bars)
        M = _within_eigenspaces(D_bar, w)
        if is_zero(V_bar):
            w_bar = w_bar if broadening else _shared(w_bar, w)
        else:
            X = matmul(adjoint(V), V_bar)
            norms = column_norms(X)
            turn = _turn(_skew_part(X, norms), w, D, broadening)
            if not broadening:
                turn, w_bar = _judged(turn, X, norms, w_bar, w, V, hermitian=True, whole=whole)
                if phases and is_complex(V):
                    turn = unless_phased(turn, X, norms, w, whole)
            M = M + turn
        VM = M if is_zero(M) else matmul(V, M)
        if not is_zero(w_bar):
            VM = VM + V * w_bar[..., None, :]
        return NoTangent(), hermitian_part(matmul(VM, adjoint(V)))

    return y, pullback


@frule.register(_eigh)
def _(
    dots: Dots,
    A: Array,
    *,
    factors: Known,
    broadening: float,
    mark: bool = False,
    phases: bool = False,
) -> Forward:
    w, V, D, *_ = y = _eigh(A, factors=factors, broadening=broadening, mark=mark)
    M = hermitian_part(matmul(adjoint(V), cast(dots[1], V.dtype), V))
    w_dot = real_part(diagonal_of(M))
    w_dot = w_dot if broadening else split_ties(w_dot, w=w)
    return y, (
        w_dot,
        matmul(V, _turn(M, w, D, broadening)),
        _within_eigenspaces(M, w),
        *[ZeroTangent()] * mark,
    )


def _general_factors(name: str, A: Array) -> tuple[Array, ...]:
    B, finite = finite_members(_constant(name, A))
    dtype = complex_dtype(B)
    return nan_outside(finite, *[cast(part, dtype) for part in namespace(B).linalg.eig(B)])


@composite
def eig(A: Array, /) -> EigResult:
    """The eigenvalues, in no set order, and unit right eigenvectors as columns. Both are complex.

    Each vector's largest entry stays real. Repeated eigenvalues behave as in `eigh`, and at a
    defective matrix the derivatives are NaN.
    """
    w, V = _general_factors("eig", A)
    turned = turned_general(w, V)
    w, V, _, *marks = _eig(A, factors=(w, turned), mark=turned is not V)
    return EigResult(w, marked(V, *marks) if marks else V)


@composite
def eigvals(A: Array, /) -> Array:
    """The eigenvalues of `eig`, in the same order."""
    return _eig(A, factors=_general_factors("eigvals", A))[0]


@builtin
def _eig(A: Array, *, factors: Known, mark: bool = False) -> tuple[Array, ...]:
    return _copies(factors, mark)


def _basis(w: Array, V: Array) -> Array:
    """V, or NaN if a repeated eigenvalue lacks vectors, for which LAPACK gives parallel ones."""
    xp, w, U = namespace(V), detach(w), detach(V)
    ones = xp.ones_like(w.real)

    def nan_if_lacking() -> Array:
        sound = xp.sum(xp.abs(inv(U)), axis=-1) < epsilon(V) ** -0.5
        return xp.where(xp.all(sound | ~is_repeated(w), axis=-1, keepdims=True), ones, xp.nan)

    return V * branch(surely_apart(w), lambda: ones, nan_if_lacking)[..., None]


def _pivots(V: Array) -> Array:
    """1 / conj(v) at the entry v of each column that LAPACK made real, and 0 elsewhere."""
    xp = namespace(V)
    if not V.shape[-1]:
        return V
    rows = xp.arange(V.shape[-1], device=routines.device(V))[:, None]
    chosen = rows == xp.argmax(xp.abs(xp.real(detach(V))), axis=-2, keepdims=True)
    return xp.where(chosen, 1 / conj(xp.sum(xp.where(chosen, V, 0), axis=-2, keepdims=True)), 0)


def _inner(U: Array, V: Array) -> Array:
    return namespace(V).sum(conj(U) * V, axis=-2)


@rrule.register(_eig)
def _(A: Array, *, factors: Known, mark: bool = False) -> Reverse:
    w, V, D, *_ = y = _eig(A, factors=factors, mark=mark)

    def pullback(y_bar: tuple[Any, ...]) -> tuple:
        w_bar, V_bar, D_bar, *mark_bars = y_bar
        whole = is_zero(D_bar) and is_whole(mark_bars)
        c_bar: Any = ZeroTangent() if is_zero(V_bar) else _inner(V, V_bar)
        if not is_zero(D_bar):
            c_bar = c_bar + _inner(D, D_bar) - _inner(D.mT, D_bar.mT)
        M = _within_eigenspaces(D_bar, w)
        if is_zero(c_bar):
            w_bar = _shared(w_bar, w)
        else:
            c_bar = c_bar[..., None, :]
            U_bar = V_bar - V * c_bar.real - _pivots(V) * (1j * c_bar.imag)
            X = matmul(adjoint(V), U_bar)
            turn = over_gaps(X, adjoint(D), w=conj(w))
            turn, w_bar = _judged(
                turn, X, column_norms(X), w_bar, w, V, hermitian=False, whole=whole
            )
            M = M + turn
        MV = M if is_zero(M) else matmul(M, adjoint(V))
        if not is_zero(w_bar):
            MV = MV + w_bar[..., None] * adjoint(V)
        return NoTangent(), solve(adjoint(_basis(w, V)), MV)

    return y, pullback


@frule.register(_eig)
def _(dots: Dots, A: Array, *, factors: Known, mark: bool = False) -> Forward:
    w, V, D, *_ = y = _eig(A, factors=factors, mark=mark)
    M = solve(_basis(w, V), matmul(cast(dots[1], V.dtype), V))
    U = matmul(V, over_gaps(M, D, w=w))
    # Each column also grows at the rate c that keeps its length, and the phase of its pivot.
    c = -_inner(V, U).real - 1j * _inner(_pivots(V), U).imag
    D_dot = _within_eigenspaces(M, w) + D * gaps(c)
    return y, (
        split_ties(diagonal_of(M), w=w),
        U + V * c[..., None, :],
        D_dot,
        *[ZeroTangent()] * mark,
    )
