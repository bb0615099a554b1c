"""The logarithm of the determinant, whose gradient is the inverse from the same factors."""

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    builtin,
    detach,
    frule,
    is_complex,
    namespace,
    narrowed,
    real_part,
    routines,
    rrule,
    scalar_if_0d,
    scale,
    widened,
)
from rules.linalg.checks import square
from rules.linalg.determinants.determinant import (
    Factors,
    inverse_from_factors,
    slogdet_from_factors,
)
from rules.linalg.matrices import adjoint, diagonal_of, hermitian_part
from rules.linalg.solves.general import change_in_inverse, cholesky_factor, is_positive
from rules.linalg.systems import is_empty, nan_if_singular, nan_unless


def _factors(A: Array, assume_a: str) -> Factors:
    A = square("logdet", A)
    if is_positive("logdet", assume_a):
        return (cholesky_factor(A),)
    return routines.lu_factor(detach(A))


@builtin
def logdet(A: Array, /, *, assume_a: str = "gen") -> Array:
    """log(det(A)): -inf at a singular matrix and NaN at a negative determinant, with NaN gradients.

    A complex matrix gets the principal logarithm. With `assume_a="pos"` it is the real logarithm
    for the Hermitian part of A, by Cholesky, and NaN unless that is positive definite.
    """
    return _logdet(A, assume_a=assume_a, factors=_factors(A, assume_a))


@builtin
def _logdet(A: Array, *, assume_a: str, factors: Known) -> Array:
    xp = namespace(A)
    if assume_a == "pos":
        y = 2 * xp.sum(xp.log(real_part(diagonal_of(factors[0]))), axis=-1)
    else:
        sign, y = slogdet_from_factors(widened(A), factors=factors)
        y = (
            y + xp.log(xp.where(sign == 0, 1, sign))
            if is_complex(A)
            else xp.where(sign < 0, xp.nan, y)
        )
    return scalar_if_0d(narrowed(y, A))


def _inverse(A: Array, y: Array, assume_a: str, factors: Factors) -> Array:
    if assume_a == "pos":
        return _positive_inverse(A, L=factors[0])
    return nan_unless(~namespace(y).isnan(y)[..., None], inverse_from_factors(A, factors=factors))


@rrule.register(logdet)
@rrule.register(_logdet)
def _(A: Array, *, assume_a: str = "gen", factors: Known = None) -> Reverse:
    factors = factors or _factors(A, assume_a)
    y = _logdet(A, assume_a=assume_a, factors=factors)

    def pullback(y_bar: Array) -> tuple:
        X = _inverse(A, y, assume_a, factors)
        return NoTangent(), scale(y_bar[..., None, None], adjoint(X))

    return y, pullback


@frule.register(logdet)
@frule.register(_logdet)
def _(dots: Dots, A: Array, *, assume_a: str = "gen", factors: Known = None) -> Forward:
    factors = factors or _factors(A, assume_a)
    y = _logdet(A, assume_a=assume_a, factors=factors)
    y_dot = namespace(A).sum(scale(dots[1], _inverse(A, y, assume_a, factors).mT), axis=(-2, -1))
    return y, y_dot if is_complex(y) else real_part(y_dot)


@builtin
def _positive_inverse(A: Array, *, L: Known) -> Array:
    """The inverse of A's Hermitian part, which is L Lᴴ."""
    if is_empty(L):
        return 1 * L
    return nan_if_singular(L, routines.cholesky_inverse(L))


@rrule.register(_positive_inverse)
def _(A: Array, *, L: Array) -> Reverse:
    X = _positive_inverse(A, L=L)
    return X, lambda X_bar: (NoTangent(), change_in_inverse(X, hermitian_part(X_bar)))


@frule.register(_positive_inverse)
def _(dots: Dots, A: Array, *, L: Array) -> Forward:
    X = _positive_inverse(A, L=L)
    return X, change_in_inverse(X, hermitian_part(dots[1]))
