"""The diagonal of the inverse of a shifted Kronecker product, in the terms of `shifted_kronecker`.

With W_k = |U_k|², entry by entry, it is y = (W_1 ⊗ W_2 ⊗ ...) (1 / d). Let R and Z be 1 / d and the
slope of log d in w_k, as matrices with a row for each entry of w_k. A change in factor k gives

    T[i, c] = Σ_ab U_k[i, a] Z[a, c] P_k[a, b] R[b, c] conj(U_k[i, b]),

and y moves by minus the other factors' W applied to the rows of T. Nothing divides by a gap between
eigenvalues. The price is a product of two matrices of U_k's size for each column c.
"""

import math
from collections.abc import Iterator

from rules._internal import quiet
from rules.authoring import (
    Array,
    Known,
    Map,
    cast,
    conj,
    matmul,
    namespace,
    partials,
    primitive,
    real_part,
)
from rules.linalg.structures.conversions import in_dtype
from rules.linalg.structures.shifted_determinants import (
    by_factor,
    filled,
    in_eigenvectors,
    last_order,
    terms_of,
    without,
)
from rules.linalg.structures.shifted_kronecker import (
    Diagonalized,
    Spectra,
    products_of,
    replaced,
    swapped_axes,
)
from rules.linalg.systems import nan_unless

BLOCK = 2**18
"""The sum for T takes this many entries at a time, unless that needs more than `MOST_BLOCKS`."""

MOST_BLOCKS = 64
"""A compiler unrolls the loop over blocks."""


def _weighted(F: Spectra, x: Array, skip: int | None = None, transposed: bool = False) -> Array:
    """(W_1 ⊗ W_2 ⊗ ...) x, with the identity in the place of factor `skip`."""
    xp, (*batch, size) = namespace(x), x.shape
    for k, (w, U) in enumerate(zip(F.values, F.vectors)):
        x = xp.reshape(x, (*batch, w.shape[-1], size // w.shape[-1])).mT
        if U is not None and k != skip:
            W = cast(real_part(U * conj(U)), x.dtype)
            x = matmul(x, W if transposed else W.mT)
    return xp.reshape(x, (*batch, size))


def _from_factor(F: Spectra, k: int, X: Array) -> Array:
    """The reverse of `by_factor`."""
    xp, sizes, batch = namespace(X), [w.shape[-1] for w in F.values], X.shape[:-2]
    X = xp.reshape(X, (*batch, sizes[k], math.prod(sizes[:k]), math.prod(sizes[k + 1 :])))
    return xp.reshape(swapped_axes(X), (*batch, math.prod(sizes)))


def _inverse(F: Spectra, like: Array) -> Array:
    return cast(nan_unless(abs(F.spectrum) > 0, 1 / F.spectrum[..., None])[..., 0], like.dtype)


def _blocks(F: Spectra, k: int, U: Array, inverse: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Some columns c of T, and what stands on each side of P_k, with a row for each (c, i)."""
    Z, R = (by_factor(F, k, x).mT for x in (products_of(without(F.values, k)) * inverse, inverse))
    xp, (*batch, count, n) = namespace(R), R.shape
    step = max(BLOCK // n**2, -(-count // MOST_BLOCKS))
    for start in range(0, count, step):
        c, shape = slice(start, start + step), (*batch, min(step, count - start) * n, n)
        left, right = (X[..., c, None, :] * V[..., None, :, :] for X, V in ((Z, U), (R, conj(U))))
        yield c, xp.reshape(left, shape), xp.reshape(right, shape)


def _pushed(F: Spectra, E: list[Array]) -> Array:
    xp, inverse = namespace(*E), _inverse(F, E[0])
    d_dot, parts = E[-1], []
    for k, (P, U) in enumerate(zip(in_eigenvectors(E, F), F.vectors)):
        if U is None:
            d_dot = d_dot + products_of(replaced(F.values, k, P))
            continue
        rows = [xp.sum(matmul(L, P) * R, axis=-1) for _, L, R in _blocks(F, k, U, inverse)]
        n, T = U.shape[-1], xp.concat(rows, axis=-1)
        T = xp.reshape(T, (*T.shape[:-1], T.shape[-1] // n, n)).mT
        parts.append(_weighted(F, _from_factor(F, k, T), k))
    return -sum(parts, _weighted(F, d_dot * inverse * inverse))


def _pulled(F: Spectra, y_bar: Array) -> list[Array]:
    """The transpose of `_pushed`, with no conjugate."""
    xp, inverse, parts = namespace(y_bar), _inverse(F, y_bar), []
    d_bar = _weighted(F, y_bar, transposed=True) * inverse * inverse
    for k, U in enumerate(F.vectors):
        if U is None:
            parts.append(
                xp.sum(by_factor(F, k, products_of(without(F.values, k)) * d_bar), axis=-1)
            )
            continue
        U, T = cast(U, y_bar.dtype), by_factor(F, k, _weighted(F, y_bar, k, True)).mT
        P_bar = sum(
            matmul(L.mT, R * xp.reshape(T[..., c, :], (*T.shape[:-2], R.shape[-2], 1)))
            for c, L, R in _blocks(F, k, U, inverse)
        )
        parts.append(matmul(conj(U), P_bar, U.mT))
    return [-x for x in (*parts, xp.sum(d_bar, axis=-1, keepdims=True))]


@primitive
def _variances(X: tuple, *, F: Known) -> Array:
    return _weighted(F, _inverse(F, X[0]))


partials(
    _variances,
    lambda y, X, F: Map(
        lambda E: last_order(_pushed(F, filled(E, X)), X),
        lambda y_bar: tuple(last_order(conj(x), X) for x in _pulled(F, conj(y_bar))),
    ),
)


@quiet
def grid_variances(A: Diagonalized) -> Array:
    X, F, one = terms_of(A, "`inverse_diagonal`")
    return in_dtype(_variances(X, F=F), one.dtype)
