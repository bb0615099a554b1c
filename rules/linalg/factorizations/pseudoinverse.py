"""The pseudoinverse X, differentiated at constant rank (Golub and Pereyra):

    X_dot = -X E X + X Xᴴ Eᴴ (I - A X) + (I - X A) Eᴴ Xᴴ X,    where E is A_dot.

No singular vector appears in it, so repeated values are harmless at every order. The rules get
the factors of A as constants.
"""

from typing import Any

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Numeric,
    Reverse,
    cast,
    detach,
    frule,
    is_complex,
    like,
    matmul,
    namespace,
    narrowed,
    partials,
    primitive,
    rrule,
    widened,
)
from rules.linalg.factorizations.singular_kernels import Factors, assemble, decompose, spectral_map
from rules.linalg.factorizations.singular_values import attached
from rules.linalg.gaps import degenerate, gaps, negligible, sums
from rules.linalg.matrices import adjoint, epsilon
from rules.linalg.ties.higher_orders import nan_derivative


def _cut(A: Array, s: Array, rtol: Numeric | None) -> Array:
    """Which singular values count as zero."""
    if rtol is None:
        rtol = max(A.shape[-2:]) * epsilon(s)
    if is_complex(rtol):
        raise TypeError("pinv: rtol must be real")
    return (s <= like(rtol, s)[..., None] * s[..., :1]) | (s == 0)


def inverted(A: Array, factors: Factors, rtol: Numeric | None = None) -> Factors:
    """The factors of the pseudoinverse."""
    U, s, Vh = factors
    return adjoint(Vh), namespace(s).where(_cut(A, s, rtol), 0, 1 / s), adjoint(U)


def inverse_size(inverse: Factors) -> Array:
    """The norm of X, or 1 for none. X Xᴴ alone may be out of range, so one X is divided by it."""
    w, xp = inverse[1][..., None], namespace(inverse[1])
    size = xp.max(w, axis=-2, keepdims=True) if w.shape[-2] else xp.sum(w, axis=-2, keepdims=True)
    return xp.where(size == 0, 1, size)


@primitive
def pinv(x: Array, /, *, rtol: Numeric | None = None) -> Array:
    """The pseudoinverse, in which singular values up to `rtol` times the largest count as zero.

    The default is max(m, n) eps. The derivative is that at constant rank; with an `rtol` that cuts
    off more than rounding errors, it is that of the truncated pseudoinverse. For the result X of A,
    with E = A_dot, the former is

        X_dot = -X E X + X Xᴴ Eᴴ (I - A X) + (I - X A) Eᴴ Xᴴ X.
    """
    return narrowed(assemble(*inverted(x, decompose("pinv", x), rtol)), x)


@primitive
def _pinv(A: Array, *, factors: Known, rtol: Known) -> Array:
    return assemble(*inverted(A, factors, rtol))


def _pinv_map(X: Array, A: Array, *, factors: Any, rtol: Numeric | None) -> Map:
    size = inverse_size(inverted(A, factors, rtol))
    # Only a truncation reads the factors, so otherwise they are not kept.
    factors = None if rtol is None else factors

    def push(E: Array) -> Array:
        E = _truncation(A, cast(E, X.dtype), factors, rtol)
        return adjoint(_change(widened(A), X, E, size))

    def pull(X_bar: Array) -> Array:
        E_bar = _change(widened(A), X, adjoint(cast(X_bar, X.dtype)), size)
        return _truncation(A, E_bar, factors, rtol)

    return Map(push, pull)


partials(_pinv, _pinv_map)


def _linearized(A: Array, rtol: Numeric | None) -> tuple[Array, Any]:
    factors = decompose("pinv", A)
    X = _pinv(widened(A), factors=factors, rtol=rtol)
    return narrowed(X, A), _pinv_map(X, A, factors=factors, rtol=rtol)


@rrule.register(pinv)
def _(x: Array, /, *, rtol: Numeric | None = None) -> Reverse:
    X, (_, pull) = _linearized(x, rtol)
    return X, lambda X_bar: (NoTangent(), pull(X_bar))


@frule.register(pinv)
def _(dots: Dots, x: Array, /, *, rtol: Numeric | None = None) -> Forward:
    X, (push, _) = _linearized(x, rtol)
    return X, push(dots[1])


def _change(A: Array, X: Array, E: Array, size: Array) -> Array:
    """X_dotᴴ, a map of E that is its own adjoint. No product is square in A's longer side."""
    if A.shape[-2] < A.shape[-1]:
        return _change(A.mT, X.mT, E.mT, size).mT
    Z, XE = adjoint(X), matmul(X, E)
    W = matmul(E * size, matmul(X / size, Z))
    return W + matmul(Z, XE - matmul(XE, matmul(X, A)) - adjoint(XE) - matmul(adjoint(A), W))


def _truncation(A: Array, E: Array, factors: Factors, rtol: Numeric | None) -> Array:
    """The change along E in A less its cut values, as far as `_change` sees. It is self-adjoint.

    A kept vector rotates towards a cut one by 1 / (kept ∓ cut), where constant rank has 1 / kept.
    """
    if rtol is None:
        return E
    xp, cut = namespace(A), _cut(A, factors[1], rtol)
    felt = cut & ~negligible(factors[1])
    matters = xp.any(felt, axis=-1, keepdims=True)
    # Elsewhere the factors may have no derivative, and none is needed.
    U, s, Vh = attached(A, factors=factors)
    U, Vh = [xp.where(matters[..., None], M, detach(M)) for M in (U, Vh)]
    s = xp.where(matters, s, detach(s))
    across = cut[..., None, :] != cut[..., :, None]
    lost = xp.where(across, sums(xp.where(felt, s, 0)), 0)
    a, b = [lost / xp.where(across, d, 1) for d in (xp.abs(gaps(s)), -sums(s))]
    last_order = nan_derivative(s, where=matters & degenerate(s))[..., None]
    return E + spectral_map(U, Vh, E, a + last_order, b, xp.zeros_like(s))
