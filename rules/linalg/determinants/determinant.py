"""The determinant and its derivatives, right at every rank.

With C the matrix of cofactors, which is det(A) A⁻ᵀ if there is an inverse:

    y_dot = Σ C_ij A_dot_ij        A_bar = y_bar conj(C)

Each derivative is a primitive whose rule is the next: `det`, `cofactor`, `_second`, `_third`. None
is differentiated through a factorization, which has no derivative at a singular matrix. The LU
factors are passed beside `A` as a constant, so that the value and the gradient share them.
"""

from collections.abc import Callable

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
    namespace,
    narrowed,
    partials,
    primitive,
    rrule,
    scalar_if_0d,
    strong_product,
    widened,
)
from rules.linalg.determinants import determinant_kernels as kernels


@primitive
def det(A: Array, /) -> Array:
    """The determinant.

    With C the matrix of cofactors, at a singular matrix too,

        y_dot = Σ C A_dot,    A_bar = y_bar conj(C).

    C is 0 if the rank is below n - 1. Three orders of derivative are right at any rank. Past 3×3, a
    fourth raises.
    """
    return det_by_factors(A, factors=kernels.factors("det", A))


@primitive
def det_by_factors(A: Array, *, factors: Known) -> Array:
    """`det`, given the result of `kernels.factors` for A."""
    return scalar_if_0d(narrowed(kernels.determinant(widened(A), factors), A))


@rrule.register(det)
@rrule.register(det_by_factors)
def _(A: Array, *, factors: Known = None) -> Reverse:
    factors = factors or kernels.factors("det", A)

    def pullback(y_bar: Array) -> tuple:
        C = _cofactor(A, factors=factors)
        return NoTangent(), strong_product(y_bar[..., None, None], conj(C))

    return det_by_factors(A, factors=factors), pullback


@frule.register(det)
@frule.register(det_by_factors)
def _(dots: Dots, A: Array, *, factors: Known = None) -> Forward:
    (_, A_dot), factors = dots, factors or kernels.factors("det", A)
    C = _cofactor(A, factors=factors)
    return det_by_factors(A, factors=factors), namespace(A).sum(
        strong_product(A_dot, C), axis=(-2, -1)
    )


@primitive
def cofactor(A: Array, /) -> Array:
    """The matrix of cofactors, which is det(A) times the inverse's transpose if there is one.

    It is the gradient of `det`. With X the inverse, C_dot = tr(X A_dot) C - C A_dotᵀ Xᵀ, and at a
    singular matrix it is the limit of that. Past 3×3, a third derivative raises.
    """
    return _cofactor(A, factors=kernels.factors("cofactor", A))


@primitive
def _cofactor(A: Array, *, factors: Known) -> Array:
    return narrowed(kernels.cofactors(widened(A), factors), A)


@primitive
def _second(A: Array, E: Array) -> Array:
    """The derivative of the cofactors along E."""
    return kernels.second(A, E)


@primitive
def _third(A: Array, E: Array, F: Array) -> Array:
    """The second derivative of the cofactors, along E and F."""
    return kernels.third(A, E, F)


def _fourth(y: Array, A: Array, E: Array, F: Array) -> ZeroTangent:
    """The fourth derivative, which is 0 up to 3×3 since the determinant has degree n.

    For a larger matrix it raises.
    """
    if A.shape[-1] > 3:
        raise NotImplementedError("det: there is no fourth derivative for a matrix larger than 3×3")
    return ZeroTangent()


def _symmetric(push: Callable[[Array], Array]) -> Map:
    """The partial for a higher derivative of `det`, given its forward map.

    Such a derivative is symmetric and holomorphic, so the adjoint is the same map with its input
    and output conjugated.
    """
    return Map(push, lambda y_bar: conj(push(conj(y_bar))))


partials(cofactor, lambda C, A: _symmetric(lambda E: _second(A, E)))
partials(_cofactor, lambda C, A, factors: _symmetric(lambda E: _second(A, E)))
partials(
    _second,
    lambda y, A, E: _symmetric(lambda A_dot: _third(A, E, A_dot)),
    lambda y, A, E: _symmetric(lambda E_dot: _second(A, E_dot)),
)
partials(
    _third,
    _fourth,
    lambda y, A, E, F: _symmetric(lambda E_dot: _third(A, F, E_dot)),
    lambda y, A, E, F: _symmetric(lambda F_dot: _third(A, E, F_dot)),
)
