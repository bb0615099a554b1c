"""The determinant of a shifted Kronecker product, in the terms of `shifted_kronecker.py`.

Let Z_k be the slope of log d in w_k, as a matrix with a row for each entry of w_k. Then

    the slope of log det in A_k is U_k diag(g_k) U_kᴴ, where g_k has the row sums of Z_k.

Along a change E_k, with P_k = U_kᴴ E_k U_k, g_k moves as if the diagonals of the P_k were changes
in the w_k. Off the diagonal, diag(g_k) moves by -(Z_k Z_kᵀ) P_k, entry by entry.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules import base
from rules._internal import nan_unless_masked, routines
from rules.authoring import (
    Array,
    Known,
    Map,
    ZeroTangent,
    cast,
    conj,
    converted,
    eye_like,
    is_complex,
    is_zero,
    like,
    matmul,
    namespace,
    partials,
    primitive,
    promote,
    real_part,
    require,
    scalar_if_0d,
    strong_product,
    untraced,
    widened,
)
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import SlogdetResult, logdet, slogdet
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, hermitian_part
from rules.linalg.structures.bordered import known_to_hold
from rules.linalg.structures.conversions import (
    constants,
    in_dtype,
    is_array,
    one_like,
    to_dense,
)
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.hermitian import Hermitian
from rules.linalg.structures.kronecker import factors_of
from rules.linalg.structures.low_rank import _nan_beyond
from rules.linalg.structures.methods import logarithm, marked
from rules.linalg.structures.scaled_determinants import by_logarithm, unscaled
from rules.linalg.structures.shifted import terms
from rules.linalg.structures.shifted_kronecker import (
    Diagonalized,
    Spectra,
    products_of,
    replaced,
    swapped_axes,
)
from rules.linalg.structures.solving import refuse_assumption

Terms = tuple[Array, ...]
"""Each factor, as a vector if it is a `Diagonal`, and last the shift, with an axis of length 1.

They have one dtype and one batch. Their tangents and cotangents are in the same form.
"""

NOT_HERMITIAN = (
    "Shifted: {} needs a Kronecker of Hermitian factors. If they are so but for "
    "rounding, declare them, as in Kronecker(Hermitian(A), Hermitian(B)). Otherwise use `to_dense`."
)


def terms_of(A: Diagonalized, purpose: str) -> tuple[Terms, Spectra, Array]:
    """The terms, their spectra, and 1 in A's dtype. d is NaN if it has too few digits."""
    (K, shift), d, growth = terms(A.matrix), untraced(A.spectrum), untraced(A.growth)
    batch, one = tuple(d.shape[:-1]), one_like(K, shift)

    def fitted(x: Array, axes: int) -> Array:
        if isinstance(x, np.ndarray):  # Integers may still be NumPy's.
            x = converted(x, None, d)
        shape = *batch, *x.shape[-axes:]
        x = x if tuple(x.shape) == shape else base.broadcast_to(x, shape)
        return in_dtype(x, widened(one).dtype)

    def term(M: Any) -> Array:
        if isinstance(M, Diagonal):
            return fitted(M.diagonal, 1)
        if isinstance(M, Hermitian) and is_array(M.matrix):
            return hermitian_part(fitted(M.matrix, 2))
        return fitted(to_dense(M), 2)

    if not known_to_hold(is_accurate := growth <= epsilon(growth) ** -0.6):
        d = marked(d, is_accurate[..., None])
    if A.is_hermitian is not None:
        d = require(untraced(A.is_hermitian), ValueError(NOT_HERMITIAN.format(purpose)), result=d)
    F = Spectra(untraced(A.values), untraced(A.vectors), d)
    return (*map(term, factors_of(K)), fitted(shift[..., None], 1)), F, one


def by_factor(A: Spectra, k: int, x: Array) -> Array:
    """Entries that correspond to those of d, as a matrix with a row for each entry of w_k."""
    xp, sizes = namespace(x), [w.shape[-1] for w in A.values]
    x = xp.reshape(x, (*x.shape[:-1], math.prod(sizes[:k]), sizes[k], math.prod(sizes[k + 1 :])))
    return xp.reshape(swapped_axes(x), (*x.shape[:-3], sizes[k], x.shape[-3] * x.shape[-1]))


def without(values: Sequence[Array], k: int) -> list[Array]:
    return replaced(values, k, namespace(values[k]).ones_like(values[k]))


def filled(tangents: Any, X: Terms) -> list[Array]:
    """The tangents, with arrays for the symbolic zeros."""
    zeros = (namespace(x).zeros_like(x) for x in constants(*X))
    return [zero if is_zero(t) else t for t, zero in zip(tangents, zeros)]


def in_eigenvectors(E: Sequence[Array], F: Spectra) -> list[Array]:
    """Each P_k. That of a `Diagonal` is a vector."""
    return [
        P if U is None else matmul(adjoint(V := cast(U, P.dtype)), P, V)
        for P, U in zip(E, F.vectors)
    ]


def last_order(y: Array, X: Terms) -> Array:
    """y, with NaN for its derivative in X, which constant spectra would get wrong."""
    unknown: Any = 0
    for x, fixed in zip(X, constants(*X)):
        zeros = namespace(fixed).zeros_like(real_part(fixed))
        unknown = unknown + base.sum(
            _nan_beyond(x, zeros), axis=tuple(range(X[-1].ndim - 1, x.ndim))
        )
    # A cotangent whose weighted sum is 0 would hide the NaN, so the weights have no pattern.
    shape = tuple(y.shape[X[-1].ndim - 1 :])
    weights = 2 + np.sin(np.arange(1.0, math.prod(shape) + 1) ** 2).reshape(shape)
    return y + like(weights, zeros) * unknown[(..., *[None] * len(shape))]


@primitive
def _slopes(X: tuple, *, F: Known) -> Terms:
    """The slope of log det in each entry of the terms."""
    xp, inverse, parts = namespace(F.spectrum), 1 / F.spectrum, []
    for k, U in enumerate(F.vectors):
        g = xp.sum(by_factor(F, k, products_of(without(F.values, k)) * inverse), axis=-1)
        parts.append(g if U is None else matmul(*promote(conj(U) * g[..., None, :], U.mT)))
    parts.append(xp.sum(inverse, axis=-1, keepdims=True))
    return tuple(cast(part, X[0].dtype) for part in parts)


def _change_in_slopes(X: Terms, E: Sequence[Array], F: Spectra) -> Terms:
    xp, inverse, changes = namespace(*E), 1 / F.spectrum, in_eigenvectors(E, F)
    dots = [P if U is None else diagonal_of(P) for P, U in zip(changes, F.vectors)]

    def moved(values: Sequence[Array], fixed: int | None = None) -> Array:
        return sum(products_of(replaced(values, j, p)) for j, p in enumerate(dots) if j != fixed)

    relative, parts = (moved(F.values) + E[-1]) * inverse, []
    for k, (P, U) in enumerate(zip(changes, F.vectors)):
        Z = products_of(others := without(F.values, k)) * inverse
        g_dot = xp.sum(by_factor(F, k, moved(others, k) * inverse - Z * relative), axis=-1)
        if U is not None:
            Z, U = by_factor(F, k, Z), cast(U, P.dtype)
            G_dot = xp.where(eye_like(untraced(U)) == 1, g_dot[..., None], -matmul(Z, Z.mT) * P)
            g_dot = matmul(U, G_dot, adjoint(U)).mT
        parts.append(g_dot)
    parts.append(-xp.sum(relative * inverse, axis=-1, keepdims=True))
    return tuple(last_order(part, X) for part in parts)


partials(
    _slopes,
    lambda G, X, F: Map(
        lambda E: _change_in_slopes(X, filled(E, X), F),
        lambda G_bar: tuple(map(conj, _change_in_slopes(X, [*map(conj, filled(G_bar, X))], F))),
    ),
)


@primitive
def _size(X: tuple, *, F: Known) -> Array:
    """log |det|, with the derivative of log det. So its imaginary part is the change in angle."""
    xp = namespace(F.spectrum)
    return scalar_if_0d(cast(xp.sum(xp.log(abs(F.spectrum)), axis=-1), X[0].dtype))


def _in_terms(y: Array, X: Terms, F: Spectra) -> Map:
    slopes, singular = _slopes(X, F=F), real_part(y) == -math.inf

    def spread(x: Array, G: Array) -> Array:
        return x[(..., *[None] * (G.ndim - x.ndim))]

    def push(E: Any) -> Array:
        changes = [
            strong_product(nan_unless_masked(t, spread(singular, G)), G)
            for t, G in zip(E, slopes)
            if not is_zero(t)
        ]
        return sum((base.sum(x, axis=tuple(range(y.ndim, x.ndim))) for x in changes), ZeroTangent())

    def pull(y_bar: Array) -> Terms:
        y_bar = y_bar if known_to_hold(~singular) else nan_unless_masked(y_bar, singular)
        return tuple(strong_product(spread(y_bar, G), conj(G)) for G in slopes)

    return Map(push, pull)


partials(_size, _in_terms)


def _signed(y: Array, d: Array, one: Array) -> SlogdetResult:
    sign = namespace(d).prod(routines.unit(d), axis=-1)
    if is_complex(y):
        sign, y = sign * base.exp(base.imag(y) * 1j), base.real(y)
    return SlogdetResult(in_dtype(sign, one.dtype), in_dtype(y, real_part(one).dtype))


@slogdet.register
def _(A: Diagonalized) -> SlogdetResult:
    X, F, one = terms_of(A, "a determinant")
    return _signed(_size(X, F=F), F.spectrum, one)


@logdet.register
def _(A: Diagonalized, *, assume_a: str = "gen") -> Array:
    refuse_assumption("logdet", assume_a)
    X, F, one = terms_of(A, "a determinant")
    y, d = _size(X, F=F), F.spectrum
    if not is_complex(one) and known_to_hold(namespace(d).min(d, axis=-1) > 0):
        return in_dtype(y, one.dtype)
    return logarithm(*_signed(y, d, one))


@det.register
def _(A: Diagonalized) -> Array:
    return unscaled(by_logarithm(A), A.matrix)
