"""The polar decomposition A = Q P, whose derivatives divide by sums of singular values only.

The derivative of Q = U Vh along E, `_rotation(A, E)`, is the Hessian of the nuclear norm. So it is
its own adjoint, and its derivative in A is symmetric in all three directions. That derivative is
written in terms of `_rotation` again, which makes every order right at repeated singular values.
"""

from typing import Any, NamedTuple

from rules._internal import routines, surely_finite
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
    frule,
    is_zero,
    namespace,
    narrowed,
    partials,
    primitive,
    rrule,
    strong_quotient,
    widened,
)
from rules.linalg.factorizations.singular_kernels import Factors, decompose, spectral_map
from rules.linalg.gaps import sums
from rules.linalg.matrices import adjoint
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.small.stacks import hermitian_part, matmul


class PolarResult(NamedTuple):
    """What `polar` returns: the isometry U and the Hermitian factor P."""

    U: Array
    P: Array


@primitive
def polar(a: Array, side: Option = "right") -> PolarResult:
    """`U, P` with a = U P, or a = P U if `side` is "left": U is an isometry and P is Hermitian.

    For a square a = W diag(s) Vᴴ, with K the skew-Hermitian part of Wᴴ a_dot V, the isometry moves
    by W Ω Vᴴ, where Ω[i, j] = 2 K[i, j] / (s[i] + s[j]). P follows by the product rule.

    Every order of derivative is right at repeated singular values. Where one is 0, U jumps and
    the derivative is NaN.
    """
    return _result(a, _isometry(widened(a), factors=decompose("polar", a)), side)


def _as_right(M: Any, side: str) -> Any:
    """The left decomposition is the transpose of the right one of the transpose."""
    return M if side == "right" else M.mT


def _result(A: Array, Q: Array, side: str) -> PolarResult:
    if side not in ("right", "left"):
        raise ValueError(f"polar: side must be 'right' or 'left', not {side!r}")
    return PolarResult(narrowed(Q, A), narrowed(_hermitian_factor(widened(A), Q, side=side), A))


@fused_if_small
def _hermitian_factor(A: Array, Q: Array, *, side: str) -> Array:
    P = hermitian_part(matmul(adjoint(_as_right(Q, side)), _as_right(A, side)))
    return routines.contiguous(_as_right(P, side))


def _normalized(A: Array, factors: Factors) -> tuple[Array, Factors, Array]:
    """A over a constant size, whose products with tangents stay in range; its factors; the size."""
    U, s, Vh = factors
    B, s, size = _over_largest(widened(A), s)
    return B, (U, s, Vh), size


@fused_if_small(ndim=(2, 1))
def _over_largest(A: Array, s: Array) -> tuple[Array, Array, Array]:
    xp = namespace(A)
    size = xp.sum(s[..., :1], axis=-1, keepdims=True)
    size = xp.where(size == 0, 1, size)
    return A / size[..., None], s / size, size[..., None]


@rrule.register(polar)
def _(a: Array, side: str) -> Reverse:
    factors = decompose("polar", a)
    Q = _isometry(widened(a), factors=factors)

    def pullback(y_bar: tuple[Any, Any]) -> tuple:
        Q_bar, P_bar = y_bar
        if is_zero(P_bar):
            return NoTangent(), _rotation(widened(a), Q_bar, factors=factors), NoTangent()
        B, unit_factors, size = _normalized(a, factors)
        E, rest = _pulled_product(B, Q, cast(P_bar, Q.dtype), side=side)
        a_bar = _rotation(B, strong_quotient(Q_bar, size) + E, factors=unit_factors) + rest
        return NoTangent(), a_bar, NoTangent()

    return _result(a, Q, side), pullback


@fused_if_small
def _pulled_product(A: Array, Q: Array, P_bar: Array, *, side: str) -> list[Array]:
    """The cotangents of Q and of A, from that of the Hermitian factor."""
    H = _as_right(hermitian_part(P_bar), side)
    return [_as_right(matmul(_as_right(M, side), H), side) for M in (A, Q)]


@frule.register(polar)
def _(dots: Dots, a: Array, side: str) -> Forward:
    factors = decompose("polar", a)
    Q, (B, unit_factors, size) = _isometry(widened(a), factors=factors), _normalized(a, factors)
    y, E = _result(a, Q, side), cast(dots[1], Q.dtype)
    D = _rotation(B, E, factors=unit_factors)
    P_dot = _stretch(*[_as_right(M, side) for M in (B, Q, E, D)])
    return y, (strong_quotient(D, size), _as_right(P_dot, side))


@fused_if_small
def _stretch(A: Array, Q: Array, E: Array, D: Array) -> Array:
    """The change in P = Qᴴ A when A moves by E and Q by D."""
    return hermitian_part(matmul(adjoint(D), A) + matmul(adjoint(Q), E))


@primitive
def _isometry(A: Array, *, factors: Known) -> Array:
    """Q = U Vh. Here and below, A has at least single precision."""
    return routines.contiguous(matmul(factors[0], factors[2]))


def _rotation_map(A: Array, factors: Factors) -> Map:
    return Map(lambda E: _rotation(A, E, factors=factors))


partials(_isometry, lambda Q, A, factors: _rotation_map(A, factors))


@primitive
def _rotation(A: Array, E: Array, *, factors: Known) -> Array:
    """The derivative of Q along E. At a singular A it is NaN, unless E is zero."""
    return _rotation_along(*factors, cast(E, factors[0].dtype))


@fused_if_small(ndim=(2, 1, 2, 2))
def _rotation_along(U: Array, s: Array, Vh: Array, E: Array) -> Array:
    if surely_finite(inverses := 1 / s):
        return spectral_map(U, Vh, E, None, 2 / sums(s), inverses)
    xp = namespace(s)
    singular = xp.any(s == 0, axis=-1, keepdims=True)
    s = xp.where(singular, 1, s)
    D = spectral_map(U, Vh, E, None, 2 / sums(s), 1 / s)
    live = xp.any(E != 0, axis=(-2, -1), keepdims=True)
    return xp.where(singular[..., None] & live, xp.nan, D)


def _bend(A: Array, E: Array, F: Array, factors: Factors) -> Array:
    """The second derivative of Q along E and F.

    Differentiating Qᴴ Q = I twice gives its part -Q C, with C Hermitian. Differentiating A = Q P
    twice leaves, for the rest, the equation that `_rotation` solves.
    """
    U, s, Vh = factors
    if A.shape[-2] < A.shape[-1]:
        return _bend(A.mT, E.mT, F.mT, (Vh.mT, s, U.mT)).mT
    Q, E, F = _isometry(A, factors=factors), cast(E, U.dtype), cast(F, U.dtype)
    D_E, D_F = _rotation(A, E, factors=factors), _rotation(A, F, factors=factors)
    QC = matmul(Q, hermitian_part(matmul(adjoint(D_E), D_F)))
    rest = matmul(D_E, _stretch(A, Q, F, D_F)) + matmul(D_F, _stretch(A, Q, E, D_E))
    return _rotation(A, matmul(QC, matmul(adjoint(Q), A)) - rest, factors=factors) - QC


partials(
    _rotation,
    lambda D, A, E, factors: Map(lambda F: _bend(A, E, F, factors)),
    lambda D, A, E, factors: _rotation_map(A, factors),
)
