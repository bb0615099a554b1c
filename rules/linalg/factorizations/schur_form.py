"""The Schur form A = Z T Zᴴ.

With M = Zᴴ A_dot Z, and Z_dot = Z K for a skew-Hermitian K,

    T_dot = M + T K - K T.

T_dot vanishes below T's diagonal blocks, which decides K outside those blocks. Within a real 2×2
block, K is the rotation that keeps the two diagonal entries equal. In the complex form, K's
diagonal turns the phases of Z's columns. The pullback is those steps transposed.
"""

import functools
from typing import Any, NamedTuple

from rules._internal import Spec, complex_dtype, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Option,
    Reverse,
    cast,
    composite,
    conj,
    detach,
    eye_like,
    floating,
    frule,
    is_complex,
    is_zero,
    matmul,
    namespace,
    partials,
    primitive,
    real_dtype,
    rrule,
    untraced,
)
from rules.base import astype
from rules.linalg.checks import square
from rules.linalg.factorizations import schur_on_host
from rules.linalg.gaps import gaps
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, triangle
from rules.linalg.systems import is_empty, zero_where_masked


class SchurResult(NamedTuple):
    """What `schur` returns: A = Z T Zᴴ."""

    T: Array
    Z: Array


@composite
def schur(A: Array, /, output: Option = "real") -> SchurResult:
    """An upper triangular T and a unitary Z with A = Z T Zᴴ, computed on the host.

    For a real A both are real, unless `output` is "complex". Each pair of complex eigenvalues then
    has a 2×2 block in T, with equal diagonal entries. The largest entry in each column of a complex
    Z is real and positive. With M = Zᴴ A_dot Z,

        Z_dot = Z K,    T_dot = M + T K - K T,

    for the skew-Hermitian K that keeps both in that form.

    The derivatives are NaN if an eigenvalue is repeated to within rounding, or if a block is
    [[a, b], [-b, a]], which leaves its two columns of Z free to rotate.
    """
    T, Z, B = lapack_factors(A, output)
    if is_complex(Z) and not is_empty(Z):
        xp = namespace(Z)
        phases = routines.unit(xp.sum(xp.where(_largest_entries(Z), Z, 0), axis=-2, keepdims=True))
        T, Z = xp.where(eye_like(T, xp.bool), T, phases.mT * T * conj(phases)), Z * conj(phases)
    T, Z = schur_from_factors(A, factors=(T, Z, B))
    if not is_complex(B) and (dtype := floating(untraced(A)).dtype) != B.dtype:
        T, Z = astype(T, dtype), astype(Z, dtype)
    return SchurResult(T, Z)


def lapack_factors(A: Array, output: Any) -> tuple[Array, Array, Array]:
    """T, Z, and A in their dtype, as constants."""
    if not isinstance(output, str) or output not in ("real", "complex", "r", "c"):
        raise ValueError(f"schur: output must be 'real' or 'complex', not {output!r}")
    B = detach(square("schur", untraced(A)))
    B = cast(B, complex_dtype(B)) if output.startswith("c") else B
    if is_empty(B):
        return 1 * B, 1 * B, B
    like = Spec((*B.shape[:-2], 2, *B.shape[-2:]), B.dtype)
    [both] = routines.call_on_host(schur_on_host.stacked_factors, [like], [B])
    return both[..., 0, :, :], both[..., 1, :, :], B


@primitive
def schur_from_factors(A: Array, *, factors: Known, any_phase: bool = False) -> tuple[Array, Array]:
    """The first two `factors`, T and Z, as functions of A. The third is A as a constant.

    With `any_phase`, Z's complex columns follow no convention, and whatever depends on their phases
    has a NaN derivative.
    """
    return 1 * factors[0], 1 * factors[1]  # An adapter must tell them from the constants.


def _largest_entries(Z: Array) -> Array:
    """Marks one in each column: of two that are equal to rounding, that which is positive."""
    xp, Z = namespace(Z), detach(Z)
    rows = xp.arange(Z.shape[-1], device=routines.device(Z))[:, None]
    return rows == xp.argmax(abs(Z) + 16 * epsilon(Z) * Z.real, axis=-2, keepdims=True)


def _commutator(A: Array, B: Array) -> Array:
    return matmul(A, B) - matmul(B, A)


@primitive
def _solve_commutator(T: Array, F: Array, *, dual: bool) -> Array:
    """The X below T's blocks for which T X - X T equals F there. With `dual`, T stands for Tᴴ."""
    solve = functools.partial(schur_on_host.solve_commutator, adjoint=dual)
    return routines.call_on_host(solve, [Spec(F.shape, T.dtype)], [T, cast(F, T.dtype)])[0]


def _by_matrix(X: Array, T: Array, F: Array, *, dual: bool) -> Map:
    def push(T_dot: Array) -> Array:
        return _solve_commutator(T, _commutator(X, adjoint(T_dot) if dual else T_dot), dual=dual)

    def pull(X_bar: Array) -> Array:
        T_bar = _commutator(adjoint(X), _solve_commutator(T, X_bar, dual=not dual))
        return adjoint(T_bar) if dual else T_bar

    return Map(push, pull)


def _by_right_side(X: Array, T: Array, F: Array, *, dual: bool) -> Map:
    return Map(
        lambda F_dot: _solve_commutator(T, F_dot, dual=dual),
        lambda X_bar: _solve_commutator(T, X_bar, dual=not dual),
    )


partials(_solve_commutator, _by_matrix, _by_right_side)


def _one_or_nan(factors: Known) -> Array:
    """NaN for each matrix whose factors have no derivative."""
    T, *others = map(detach, untraced(factors))
    like = Spec((*T.shape[:-2], 1, 1), real_dtype(T))
    return routines.call_on_host(schur_on_host.smoothness, [like], [T, *others])[0]


def _in_form_of(T: Array, X: Array) -> Array:
    """X, with zeros below T's diagonal blocks."""
    xp = namespace(T)
    return xp.where(detach(T) != 0, X, xp.triu(X))


def _block_weights(T: Array) -> Array:
    """1 / 2(b + c) at the entry c of each block [[a, b], [c, a]], and 0 elsewhere."""
    xp, corners = namespace(T), triangle(detach(T), lower=True, strict=True) != 0
    return xp.where(corners, 0.5 / xp.where(corners, T + T.mT, 1), 0)


def _pivots(Z: Array) -> Array:
    """1 / z at the entry z of each column that stays real, and 0 elsewhere."""
    xp, chosen = namespace(Z), _largest_entries(Z)
    return xp.where(chosen, 1 / xp.where(chosen, Z.real, 1), 0)


def _nan_if_phases_matter(T: Array, Z: Array, T_bar: Array, Z_bar: Array) -> Array:
    """1, or NaN where turning a column's phase changes the loss by more than rounding."""
    T, Z, T_bar, Z_bar = map(detach, (T, Z, T_bar, Z_bar))
    xp, above, vectors = namespace(T), triangle(conj(T) * T_bar, False, True), conj(Z) * Z_bar
    slopes = xp.sum(vectors + above - above.mT, axis=-2, keepdims=True).imag
    sizes = xp.sum(abs(vectors) + abs(above) + abs(above.mT), axis=-2, keepdims=True)
    limit = epsilon(T) ** (2 / 3) * xp.max(sizes, axis=-1, keepdims=True)
    matter = xp.any(abs(slopes) > limit, axis=-1, keepdims=True)
    return xp.where(matter, xp.nan, xp.ones_like(limit))


@frule.register(schur_from_factors)
def _(dots: Dots, A: Array, *, factors: Known, any_phase: bool = False) -> Forward:
    T, Z = y = schur_from_factors(A, factors=factors, any_phase=any_phase)
    xp, A_dot = namespace(T), cast(dots[1], T.dtype)
    if is_empty(T):
        return y, (A_dot, A_dot)
    M = matmul(adjoint(Z), A_dot, Z) * _one_or_nan(factors)
    L = _solve_commutator(T, -M, dual=False)
    K = L - adjoint(L)
    if is_complex(T):
        turns = xp.sum(_pivots(Z) * matmul(Z, K).imag, axis=-2, keepdims=True)
        K = K - 1j * turns * eye_like(T)
    else:
        angles = gaps(diagonal_of(M + _commutator(T, K))) * _block_weights(T)
        K = K - (angles - angles.mT)
    T_dot, Z_dot = _in_form_of(T, M + _commutator(T, K)), matmul(Z, K)
    if any_phase:
        T_dot, Z_dot = T_dot + xp.triu(T_dot * xp.nan, k=1), Z_dot * xp.nan
    return y, (zero_where_masked(T_dot, T, A_dot), zero_where_masked(Z_dot, T, A_dot))


@rrule.register(schur_from_factors)
def _(A: Array, *, factors: Known, any_phase: bool = False) -> Reverse:
    T, Z = y = schur_from_factors(A, factors=factors, any_phase=any_phase)

    def pullback(y_bar: tuple[Any, Any]) -> tuple:
        xp = namespace(T)
        T_bar, Z_bar = (xp.zeros_like(T) if is_zero(bar) else cast(bar, T.dtype) for bar in y_bar)
        if is_empty(T):
            return NoTangent(), T_bar
        M_bar = T_bar = _in_form_of(T, T_bar)
        K_bar = matmul(adjoint(Z), Z_bar) + _commutator(adjoint(T), T_bar)
        if any_phase:
            M_bar = M_bar * _nan_if_phases_matter(T, Z, T_bar, Z_bar)
        elif is_complex(T):
            turns_bar = diagonal_of(K_bar).imag[..., None, :]
            K_bar = K_bar - matmul(adjoint(Z), 1j * _pivots(Z) * turns_bar)
        else:
            W = (K_bar - K_bar.mT) * _block_weights(T)
            N_bar = xp.sum(W - W.mT, axis=-1, keepdims=True) * eye_like(T)
            M_bar, K_bar = M_bar + N_bar, K_bar + _commutator(T.mT, N_bar)
        M_bar = M_bar - _solve_commutator(T, K_bar - adjoint(K_bar), dual=True)
        A_bar = matmul(Z, M_bar, adjoint(Z)) * _one_or_nan(factors)
        return NoTangent(), zero_where_masked(A_bar, T, T_bar, Z_bar)

    return y, pullback
