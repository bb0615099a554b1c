"""Logarithms of the determinant.

With X = A⁻¹, which comes from the same factors as the value, y = log det A has

    y_dot = tr(X A_dot)        A_bar = y_bar Xᴴ

The real part of y is `logabsdet`, and its imaginary part is the angle of `sign`.
"""

import math
from typing import Any, NamedTuple

from rules._internal import nan_unless_masked
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Reverse,
    ZeroTangent,
    conj,
    frule,
    is_complex,
    is_zero,
    namespace,
    narrowed,
    partials,
    primitive,
    real_part,
    rrule,
    scalar_if_0d,
    strong_product,
    widened,
)
from rules.linalg.checks import square
from rules.linalg.determinants import determinant_kernels as kernels
from rules.linalg.determinants.determinant_kernels import Factors
from rules.linalg.determinants.lu_determinants import kept_factors
from rules.linalg.matrices import adjoint, diagonal_of, hermitian_part
from rules.linalg.small import solvers
from rules.linalg.solves.general import change_in_inverse, cholesky_factor, inverse_map, is_positive
from rules.linalg.systems import is_empty, nan_if_singular, nan_unless


class SlogdetResult(NamedTuple):
    """What `slogdet` returns: det(A) = sign * exp(logabsdet)."""

    sign: Array
    logabsdet: Array


def _factors(name: str, A: Array, assume_a: str = "gen") -> Factors:
    A = square(name, A)
    return (cholesky_factor(A),) if is_positive(name, assume_a) else kept_factors(A)


def _is_singular(y: Array) -> Array:
    return real_part(y) == -math.inf


def _trace_of_product(X: Array, A_dot: Array, y: Array) -> Array:
    A_dot = nan_unless_masked(A_dot, _is_singular(y)[..., None, None])
    return namespace(X).sum(strong_product(A_dot, X.mT), axis=(-2, -1))


def _times_adjoint(y_bar: Array, X: Array, singular: Array) -> Array:
    return strong_product(nan_unless_masked(y_bar, singular)[..., None, None], adjoint(X))


@primitive
def slogdet(A: Array, /) -> SlogdetResult:
    """The sign, or phase, of the determinant and the logarithm of its magnitude.

    With t = tr(A⁻¹ A_dot), the logarithm moves by Re t and the sign by i sign Im t, so the
    logarithm's gradient is A⁻ᴴ. At a singular matrix the sign is 0, the logarithm is -inf, and the
    gradient is NaN.
    """
    return slogdet_by_factors(A, factors=_factors("slogdet", A))


@primitive
def slogdet_by_factors(A: Array, *, factors: Known) -> SlogdetResult:
    """`slogdet`, given the LU factors of A."""
    parts = kernels.sign_and_log(widened(A), factors)
    return SlogdetResult(*[scalar_if_0d(narrowed(part, A)) for part in parts])


@rrule.register(slogdet)
@rrule.register(slogdet_by_factors)
def _(A: Array, *, factors: Known = None) -> Reverse:
    factors = factors or _factors("slogdet", A)
    result = slogdet_by_factors(A, factors=factors)
    sign, singular = result.sign if is_complex(A) else None, _is_singular(result.logabsdet)

    def pullback(bars: tuple[Any, Any]) -> tuple:
        sign_bar, y_bar = bars
        if sign is not None:
            y_bar = y_bar + (sign_bar * conj(sign)).imag * 1j
        if is_zero(y_bar):
            return NoTangent(), y_bar
        X = inverse_by_factors(widened(A), factors=factors)
        return NoTangent(), _times_adjoint(y_bar, X, singular)

    return result, pullback


@frule.register(slogdet)
@frule.register(slogdet_by_factors)
def _(dots: Dots, A: Array, *, factors: Known = None) -> Forward:
    factors = factors or _factors("slogdet", A)
    result, X = (
        slogdet_by_factors(A, factors=factors),
        inverse_by_factors(widened(A), factors=factors),
    )
    y_dot = _trace_of_product(X, dots[1], result.logabsdet)
    sign_dot = y_dot.imag * 1j * result.sign if is_complex(A) else ZeroTangent()
    return result, (sign_dot, real_part(y_dot))


@primitive
def logdet(A: Array, /, *, assume_a: str = "gen") -> Array:
    """log(det(A)): -inf at a singular matrix and NaN at a negative determinant, with NaN gradients.

        y_dot = tr(A⁻¹ A_dot),    A_bar = y_bar A⁻ᴴ.

    A complex matrix gets the principal logarithm. With `assume_a="pos"` it is the real logarithm
    for the Hermitian part of A, by Cholesky, and NaN unless that is positive definite.
    """
    return logdet_by_factors(A, assume_a=assume_a, factors=_factors("logdet", A, assume_a))


@primitive
def logdet_by_factors(A: Array, *, assume_a: str, factors: Known) -> Array:
    """`logdet`, given the LU factors of A or, for "pos", its Cholesky factor."""
    xp = namespace(A)
    if assume_a == "pos":
        y = 2 * xp.sum(xp.log(real_part(diagonal_of(factors[0]))), axis=-1)
    else:
        sign, y = kernels.sign_and_log(widened(A), factors)
        if is_complex(A):
            y = y + xp.log(xp.where(sign == 0, 1, sign))
        else:
            y = xp.where(sign < 0, xp.nan, y)
    return scalar_if_0d(narrowed(y, A))


def _inverse_unless_nan(y: Array, A: Array, assume_a: str, factors: Factors) -> Array:
    if assume_a == "pos":
        return positive_inverse_by_factor(widened(A), L=factors[0])
    return nan_unless(
        ~namespace(y).isnan(y)[..., None], inverse_by_factors(widened(A), factors=factors)
    )


@rrule.register(logdet)
@rrule.register(logdet_by_factors)
def _(A: Array, *, assume_a: str = "gen", factors: Known = None) -> Reverse:
    factors = factors or _factors("logdet", A, assume_a)
    y = logdet_by_factors(A, assume_a=assume_a, factors=factors)

    def pullback(y_bar: Array) -> tuple:
        X = _inverse_unless_nan(y, A, assume_a, factors)
        return NoTangent(), _times_adjoint(y_bar, X, _is_singular(y))

    return y, pullback


@frule.register(logdet)
@frule.register(logdet_by_factors)
def _(dots: Dots, A: Array, *, assume_a: str = "gen", factors: Known = None) -> Forward:
    factors = factors or _factors("logdet", A, assume_a)
    y = logdet_by_factors(A, assume_a=assume_a, factors=factors)
    y_dot = _trace_of_product(_inverse_unless_nan(y, A, assume_a, factors), dots[1], y)
    return y, y_dot if is_complex(y) else real_part(y_dot)


@primitive
def inverse_by_factors(A: Array, *, factors: Known) -> Array:
    """The inverse of A, given its LU factors."""
    return kernels.inverse(A, factors)


@primitive
def positive_inverse_by_factor(A: Array, *, L: Known) -> Array:
    """The inverse of A's Hermitian part, which is L Lᴴ."""
    return 1 * L if is_empty(L) else nan_if_singular(L, solvers.cholesky_inverse(L))


partials(inverse_by_factors, inverse_map)
partials(
    positive_inverse_by_factor,
    lambda X, A, L: Map(lambda E: change_in_inverse(X, hermitian_part(E))),
)
