"""Determinants and cofactors, right at every rank.

One LU serves a value and its gradient: the factors travel beside `A` as a keyword-only constant.
Derivatives flow through `A` and the rules alone, never through the factorization, which has none
at a singular matrix. Each derivative of det is a primitive whose rule is the next one. They are
symmetric and holomorphic, so a pullback is the same map between conjugates.
"""

from typing import Any, NamedTuple

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
    builtin,
    cast,
    conj,
    detach,
    frule,
    is_complex,
    is_zero,
    namespace,
    narrowed,
    real_part,
    routines,
    rrule,
    scalar_if_0d,
    scale,
    widened,
    with_repair,
)
from rules.linalg.checks import square
from rules.linalg.determinants import determinant_kernels as kernels
from rules.linalg.determinants import small_determinants as small
from rules.linalg.determinants.singular_frame import SingularFrame
from rules.linalg.solves.general import change_in_inverse

Factors = tuple[Array, ...]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _lu(name: str, A: Array) -> Factors:
    return routines.lu_factor(detach(square(name, A)))


def _factors(name: str, A: Array) -> Factors:
    """The LU factors, or none where there is a closed form."""
    return () if square(name, A).shape[-1] in (0, 1, *small.SIZES) else _lu(name, A)


@builtin
def det(A: Array, /) -> Array:
    """The determinant. Its gradient is the matrix of cofactors, at a singular matrix too."""
    return _det(A, factors=_factors("det", A))


@builtin
def _det(A: Array, *, factors: Known) -> Array:
    B = widened(A)
    if B.shape[-1] < 2:
        y = namespace(B).prod(namespace(B).linalg.diagonal(B), axis=-1)
    elif factors:
        u = kernels.signed_pivots(*factors)
        y = with_repair(kernels.det_by_lu, kernels.det_repaired, B, u, heavy=True)
    else:
        y = with_repair(small.det_closed, small.det_repaired, B, heavy=True)
    return scalar_if_0d(narrowed(y, A))


@rrule.register(det)
@rrule.register(_det)
def _(A: Array, *, factors: Known = None) -> Reverse:
    factors = _factors("det", A) if factors is None else factors

    def pullback(y_bar: Array) -> tuple:
        return NoTangent(), scale(y_bar[..., None, None], conj(_cofactor(A, factors=factors)))

    return _det(A, factors=factors), pullback


@frule.register(det)
@frule.register(_det)
def _(dots: Dots, A: Array, *, factors: Known = None) -> Forward:
    factors = _factors("det", A) if factors is None else factors
    terms = scale(dots[1], _cofactor(A, factors=factors))
    return _det(A, factors=factors), namespace(A).sum(terms, axis=(-2, -1))


@builtin
def cofactor(A: Array, /) -> Array:
    """The matrix of cofactors, which is det(A) times the inverse's transpose if there is one."""
    return _cofactor(A, factors=_factors("cofactor", A))


@builtin
def _cofactor(A: Array, *, factors: Known) -> Array:
    B = widened(A)
    if B.shape[-1] < 2:
        C = namespace(B).ones_like(B)
    elif factors:
        C = with_repair(kernels.cofactor_by_lu, kernels.cofactor_repaired, B, *factors, heavy=True)
    else:
        C = with_repair(small.cofactor_closed, small.cofactor_repaired, B, heavy=True)
    return narrowed(C, A)


@rrule.register(cofactor)
@rrule.register(_cofactor)
def _(A: Array, *, factors: Known = None) -> Reverse:
    C = cofactor(A) if factors is None else _cofactor(A, factors=factors)
    return C, lambda C_bar: (NoTangent(), conj(_second(A, conj(C_bar))))


@frule.register(cofactor)
@frule.register(_cofactor)
def _(dots: Dots, A: Array, *, factors: Known = None) -> Forward:
    return cofactor(A) if factors is None else _cofactor(A, factors=factors), _second(A, dots[1])


@builtin
def _second(A: Array, E: Array) -> Array:
    """The derivative of the cofactors along E."""
    A = widened(A)
    E = cast(E, A.dtype)
    if A.shape[-1] < 2:
        return 0 * E
    return small.second(A, E) if A.shape[-1] in small.SIZES else SingularFrame(A, E).second(E)


@rrule.register(_second)
def _(A: Array, E: Array) -> Reverse:
    def pullback(y_bar: Array) -> tuple:
        A_bar = Thunk(lambda: conj(_third_derivative_of_det(A, E, conj(y_bar))))
        return NoTangent(), A_bar, Thunk(lambda: conj(_second(A, conj(y_bar))))

    return _second(A, E), pullback


@frule.register(_second)
def _(dots: Dots, A: Array, E: Array) -> Forward:
    _, A_dot, E_dot = dots
    y_dot = A_dot if is_zero(A_dot) else _third_derivative_of_det(A, E, A_dot)
    return _second(A, E), y_dot + (E_dot if is_zero(E_dot) else _second(A, E_dot))


@builtin
def _third_derivative_of_det(A: Array, E: Array, F: Array) -> Array:
    """The second derivative of the cofactors along E and F."""
    A = widened(A)
    E, F = cast(E, A.dtype), cast(F, A.dtype)
    if A.shape[-1] < 3:
        return 0 * E * F
    return small.second(E, F) if A.shape[-1] == 3 else SingularFrame(A, E, F).third(E, F)


def _fourth_derivative_of_det(A: Array) -> ZeroTangent:
    if A.shape[-1] > 3:
        raise NotImplementedError("det: there is no fourth derivative for a matrix larger than 3×3")
    return ZeroTangent()


@rrule.register(_third_derivative_of_det)
def _(A: Array, E: Array, F: Array) -> Reverse:
    def pullback(y_bar: Array) -> tuple:
        return (
            NoTangent(),
            Thunk(lambda: _fourth_derivative_of_det(A)),
            Thunk(lambda: conj(_third_derivative_of_det(A, F, conj(y_bar)))),
            Thunk(lambda: conj(_third_derivative_of_det(A, E, conj(y_bar)))),
        )

    return _third_derivative_of_det(A, E, F), pullback


@frule.register(_third_derivative_of_det)
def _(dots: Dots, A: Array, E: Array, F: Array) -> Forward:
    _, A_dot, E_dot, F_dot = dots
    y_dot = A_dot if is_zero(A_dot) else _fourth_derivative_of_det(A)
    for dot, other in (E_dot, F), (F_dot, E):
        if not is_zero(dot):
            y_dot = y_dot + _third_derivative_of_det(A, dot, other)
    return _third_derivative_of_det(A, E, F), y_dot


@builtin
def slogdet(A: Array, /) -> SlogdetResult:
    """The sign, or phase, of the determinant and the logarithm of its magnitude.

    At a singular matrix they are 0 and -inf, and the gradient is NaN.
    """
    return slogdet_from_factors(A, factors=_lu("slogdet", A))


@builtin
def slogdet_from_factors(A: Array, *, factors: Known) -> SlogdetResult:
    B, xp = widened(A), namespace(A)
    if B.shape[-1] == 0:
        one = xp.prod(xp.linalg.diagonal(B), axis=-1)
        both = xp.stack([one, 0 * one], axis=-1)
    else:
        u = kernels.signed_pivots(*factors)
        both = with_repair(kernels.slogdet_by_lu, kernels.slogdet_repaired, B, u, heavy=True)
    parts = both[..., 0], real_part(both[..., 1])
    return SlogdetResult(*[scalar_if_0d(narrowed(1 * part, A)) for part in parts])


@rrule.register(slogdet)
@rrule.register(slogdet_from_factors)
def _(A: Array, *, factors: Known = None) -> Reverse:
    factors = factors or _lu("slogdet", A)
    y = slogdet_from_factors(A, factors=factors)
    sign = y.sign if is_complex(A) else None

    def pullback(y_bar: tuple[Any, Any]) -> tuple:
        # log det = logabsdet + i angle, and the sign moves by i sign d(angle).
        sign_bar, log_bar = y_bar
        if sign is not None:
            log_bar = log_bar + (sign_bar * conj(sign)).imag * 1j
        if is_zero(log_bar):
            return NoTangent(), log_bar
        X = inverse_from_factors(A, factors=factors)
        return NoTangent(), scale(log_bar[..., None, None], conj(X).mT)

    return y, pullback


@frule.register(slogdet)
@frule.register(slogdet_from_factors)
def _(dots: Dots, A: Array, *, factors: Known = None) -> Forward:
    factors = factors or _lu("slogdet", A)
    y, X = slogdet_from_factors(A, factors=factors), inverse_from_factors(A, factors=factors)
    log_dot = namespace(A).sum(scale(dots[1], X.mT), axis=(-2, -1))
    sign_dot = log_dot.imag * 1j * y.sign if is_complex(A) else ZeroTangent()
    return y, (sign_dot, real_part(log_dot))


@builtin
def inverse_from_factors(A: Array, *, factors: Known) -> Array:
    A = widened(A)
    if A.shape[-1] == 0:
        return 1 * A
    fast, robust = kernels.transposed_inverse_by_lu, kernels.transposed_inverse_repaired
    return with_repair(fast, robust, A, *factors, heavy=True).mT


@rrule.register(inverse_from_factors)
def _(A: Array, *, factors: Factors) -> Reverse:
    X = inverse_from_factors(A, factors=factors)
    return X, lambda X_bar: (NoTangent(), change_in_inverse(conj(X).mT, X_bar))


@frule.register(inverse_from_factors)
def _(dots: Dots, A: Array, *, factors: Factors) -> Forward:
    X = inverse_from_factors(A, factors=factors)
    return X, change_in_inverse(X, dots[1])
