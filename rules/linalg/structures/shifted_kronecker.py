"""A Kronecker product of Hermitian factors plus a shift, in the factors' eigenvectors.

With each factor A_k = U_k diag(w_k) U_kᴴ, the matrix is diagonal in the basis of the U_k, and its
eigenvalues are d = w_1 ⊗ w_2 ⊗ ... + shift. The U_k are constants: no derivative passes through
them, and none divides by a gap between eigenvalues.

Let Z_k be the slope of log d in w_k, as a matrix with a row for each entry of w_k. Then

    the slope of log det in A_k is U_k diag(g_k) U_kᴴ, where g_k has the row sums of Z_k.

Along a change E_k, with P_k = U_kᴴ E_k U_k, g_k moves as if the diagonals of the P_k were changes
in the w_k. Off the diagonal, diag(g_k) moves by -(Z_k Z_kᵀ) P_k, entry by entry.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rules import base
from rules._internal import Tangent, nan_unless_masked, quiet, routines
from rules.authoring import (
    Array,
    Known,
    Map,
    branch,
    cast,
    conj,
    eye_like,
    floating,
    is_complex,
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
from rules.linalg.determinants.log_determinants import SlogdetResult, slogdet
from rules.linalg.factorizations.hermitian_eigenvalues import hermitian_factors
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, hermitian_part, largest_entry
from rules.linalg.products import matrix_products as products
from rules.linalg.solves.general import solve
from rules.linalg.structures.conversions import (
    constants,
    in_dtype,
    is_array,
    one_like,
    stored_factor,
    to_dense,
)
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import Hermitian
from rules.linalg.structures.kronecker import Kronecker, all_products, factors_of, is_declared
from rules.linalg.structures.low_rank import _nan_beyond, refined
from rules.linalg.structures.methods import in_one_library, marked, solver
from rules.linalg.structures.scaled_determinants import by_logarithm, unscaled
from rules.linalg.structures.shifted import Shifted, as_operator, terms
from rules.linalg.structures.solving import outer_cotangent
from rules.linalg.systems import nan_unless


@dataclass(frozen=True, eq=False)
class Diagonalized(Factorized):
    """A `Shifted` of a `Kronecker`, with each w_k, each U_k or None for the identity, and d.

    `growth` is the relative error in d, in eps, that `eigh` may add to that of the entries.
    `is_hermitian` says whether the factors are, and is None if they are declared so.
    """

    values: tuple[Array, ...]
    vectors: tuple[Array | None, ...]
    spectrum: Array
    growth: Array
    is_hermitian: Array | None


stored_factor.register(Diagonalized, lambda A: A.spectrum)


class _Spectra(NamedTuple):
    values: tuple[Array, ...]
    vectors: tuple[Array | None, ...]
    spectrum: Array


def _products(values: Sequence[Array]) -> Array:
    return functools.reduce(all_products, values)


def _replaced(values: Sequence[Array], k: int, w: Array) -> list[Array]:
    return [*values[:k], w, *values[k + 1 :]]


def _errors(M: Array, w: Array, U: Array) -> Array:
    """In eps, the error of each eigenvalue whose vector lies in rows far smaller than M's norm.

    `eigh` rounds relative to the norm. For any other value the entries' own rounding is as large.
    """
    xp = namespace(M)
    size, rows = xp.max(abs(w), axis=-1, keepdims=True), xp.max(abs(M), axis=-1, keepdims=True)
    return xp.where(size > 4 * M.shape[-1] * xp.sum(abs(U) ** 2 * rows, axis=-2), size, 0)


@quiet
def diagonalized(A: Shifted, definite: bool = False) -> Diagonalized:
    [(K, shift)] = constants(terms(A))
    one = real_part(widened(one_like(K, shift)))
    xp, values, errors, flags = namespace(one), [], {}, []
    vectors: list[Array | None] = []
    for k, factor in enumerate(factors_of(K)):
        if isinstance(factor, Diagonal):
            values.append(1 * like(factor.diagonal, one))
            vectors.append(None)
            continue
        w, U = hermitian_factors("Shifted", M := like(floating(to_dense(factor)), one))
        values.append(w)
        vectors.append(U)
        errors[k] = _errors(M, w, U)
        if not is_declared(factor):
            skew = largest_entry(M - adjoint(M))
            flags.append(~(skew > 32 * epsilon(M) * largest_entry(M))[..., 0, 0])
    d = _products(values) + shift[..., None]
    error = sum(abs(_products(_replaced(values, k, e))) for k, e in errors.items())
    growth = xp.max(xp.where(d == 0, 0, error / abs(d)), axis=-1)
    if definite:
        d = marked(d, xp.all(real_part(d) > 0, axis=-1, keepdims=True))
    is_hermitian = functools.reduce(xp.logical_and, flags) if flags else None
    return Diagonalized(A, tuple(values), tuple(vectors), d, growth, is_hermitian)


def _turned(A: Diagonalized, X: Array, turn: Any) -> Array:
    """The rows (⊗ turn(U_k)ᵀ) x, for the columns x of X. Each step moves an axis to the end."""
    xp, (size, count) = namespace(X), X.shape[-2:]
    for w, U in zip(A.values, A.vectors):
        X = xp.reshape(X, (*X.shape[:-2], w.shape[-1], size // w.shape[-1] * count)).mT
        X = X if U is None else matmul(*promote(X, turn(conj(U) if A.transposed else U)))
    return xp.reshape(X, (*X.shape[:-2], count, size))


def _exact(A: Diagonalized, B: Array) -> Array:
    d = A.spectrum[..., None]
    Y = nan_unless(abs(A.spectrum) > 0, _turned(A, B, conj).mT / d)
    return cast(_turned(A, Y, lambda U: U.mT).mT, B.dtype)


@solver
def _(A: Diagonalized, B: Array) -> Array:
    def twice(A: Diagonalized, B: Array) -> tuple[Array, Array]:
        return (X := _exact(A, B)), X

    def directly() -> Array:
        return refined(twice, A, B, A.growth[..., None, None])

    if (is_hermitian := A.is_hermitian) is None:
        return directly()

    def precondition(_: Any, r: Array) -> Array:
        exact = _exact(A, r[..., None])[..., 0]
        return namespace(r).where(is_hermitian[..., None], exact, r)

    def iteratively() -> Array:
        return solve(as_operator(A.oriented(A.matrix), preconditioner=precondition), B)

    return branch(A.is_hermitian, directly, iteratively)


@outer_cotangent.register
def _(A: Diagonalized, P: Array, Q: Array) -> Tangent:
    P, Q = promote(P[:, None], Q[:, None]) if Q.ndim == 1 else promote(P, Q)
    xp, K = namespace(P), in_one_library(A.matrix.matrix, P)[0]
    P, Q = xp.broadcast_arrays(*((conj(Q), conj(P)) if A.transposed else (P, Q)))
    shift_bar = xp.sum(P * conj(Q), axis=(-2, -1))
    return Tangent(matrix=Tangent(matrix=_in_factors(K, P, Q), shift=shift_bar))


def _in_factors(M: Any, P: Array, Q: Array) -> Any:
    """`outer_cotangent` of a nest of Kronecker products, for P and Q of one shape."""
    if is_array(M):
        return matmul(P, adjoint(Q))
    if isinstance(M, Hermitian) and is_array(M.matrix):
        return Tangent(matrix=hermitian_part(matmul(P, adjoint(Q))))
    if not isinstance(M, Kronecker):
        return outer_cotangent(M, P, Q)
    xp, batch, k = namespace(P), P.shape[:-2], P.shape[-1]
    m, n = M.left.shape[-1], M.right.shape[-1]

    def swapped(X: Array, rows: int, others: int) -> Array:
        X = _swapped(xp.reshape(X, (*batch, rows, others, k)))
        return xp.reshape(X, (*batch, others, rows * k))

    def times(factor: Any, X: Array) -> Array:
        is_dense = isinstance(factor, Hermitian) and is_array(factor.matrix)
        return products.matmul(hermitian_part(factor.matrix) if is_dense else factor, X)

    P, Q = (xp.reshape(X, (*batch, m, n * k)) for X in (P, Q))
    left = _in_factors(M.left, P, swapped(times(M.right, swapped(Q, m, n)), n, m))
    right = _in_factors(M.right, swapped(P, m, n), swapped(times(M.left, Q), m, n))
    return Tangent(left=left, right=right)


def _swapped(x: Array) -> Array:
    """x with the two axes before the last exchanged. torch's `vmap` has no `moveaxis`."""
    return namespace(x).permute_dims(x, (*range(x.ndim - 3), x.ndim - 2, x.ndim - 3, x.ndim - 1))


def _by_factor(A: _Spectra, k: int, x: Array) -> Array:
    """Entries that correspond to those of d, as a matrix with a row for each entry of w_k."""
    xp, sizes = namespace(x), [w.shape[-1] for w in A.values]
    x = xp.reshape(x, (*x.shape[:-1], math.prod(sizes[:k]), sizes[k], math.prod(sizes[k + 1 :])))
    return xp.reshape(_swapped(x), (*x.shape[:-3], sizes[k], x.shape[-3] * x.shape[-1]))


def _without(values: Sequence[Array], k: int) -> list[Array]:
    return _replaced(values, k, namespace(values[k]).ones_like(values[k]))


def _flat(M: Array) -> Array:
    return M.reshape((*M.shape[:-2], M.shape[-1] ** 2))


@primitive
def _slopes(entries: Array, *, F: Known) -> Array:
    """The slope of log det in each entry of the factors, and last in the shift."""
    xp, inverse, parts = namespace(entries), 1 / F.spectrum, []
    for k, U in enumerate(F.vectors):
        g = xp.sum(_by_factor(F, k, _products(_without(F.values, k)) * inverse), axis=-1)
        parts.append(g if U is None else _flat(matmul(*promote(conj(U) * g[..., None, :], U.mT))))
    parts.append(xp.sum(inverse, axis=-1, keepdims=True))
    return xp.concat([cast(part, entries.dtype) for part in parts], axis=-1)


def _change_in_slopes(entries: Array, E: Array, F: _Spectra) -> Array:
    xp, inverse, start = namespace(E), 1 / F.spectrum, 0
    vectors, changes = [U if U is None else cast(U, E.dtype) for U in F.vectors], []
    for w, U in zip(F.values, vectors):
        n = w.shape[-1]
        part = E[..., start : (start := start + (n if U is None else n * n))]
        square = (*E.shape[:-1], n, n)
        changes.append(part if U is None else matmul(adjoint(U), xp.reshape(part, square), U))
    dots = [P if U is None else diagonal_of(P) for P, U in zip(changes, vectors)]

    def moved(values: Sequence[Array], fixed: int | None = None) -> Array:
        return sum(_products(_replaced(values, j, p)) for j, p in enumerate(dots) if j != fixed)

    relative, parts = (moved(F.values) + E[..., -1:]) * inverse, []
    for k, (P, U) in enumerate(zip(changes, vectors)):
        Z = _products(others := _without(F.values, k)) * inverse
        g_dot = xp.sum(_by_factor(F, k, moved(others, k) * inverse - Z * relative), axis=-1)
        if U is not None:
            Z = _by_factor(F, k, Z)
            G_dot = xp.where(eye_like(untraced(U)) == 1, g_dot[..., None], -matmul(Z, Z.mT) * P)
            g_dot = _flat(matmul(U, G_dot, adjoint(U)).mT)
        parts.append(g_dot)
    parts.append(-xp.sum(relative * inverse, axis=-1, keepdims=True))
    # F is a constant here, so a third derivative would be wrong.
    unknown = _nan_beyond(entries, xp.zeros_like(real_part(constants(entries)[0])))
    return xp.concat(parts, axis=-1) * (1 + xp.sum(unknown, axis=-1, keepdims=True))


partials(
    _slopes,
    lambda G, entries, F: Map(
        lambda E: _change_in_slopes(entries, E, F),
        lambda G_bar: conj(_change_in_slopes(entries, conj(G_bar), F)),
    ),
)


@primitive
def _size(entries: Array, *, F: Known) -> Array:
    """log |det|, with the derivative of log det. So its imaginary part is the change in angle."""
    xp = namespace(entries)
    return scalar_if_0d(cast(xp.sum(xp.log(abs(F.spectrum)), axis=-1), entries.dtype))


def _in_entries(y: Array, entries: Array, F: _Spectra) -> Map:
    G, singular = _slopes(entries, F=F), real_part(y) == -math.inf
    return Map(
        lambda E: base.sum(strong_product(nan_unless_masked(E, singular[..., None]), G), axis=-1),
        lambda y_bar: strong_product(nan_unless_masked(y_bar, singular)[..., None], conj(G)),
    )


partials(_size, _in_entries)

NOT_HERMITIAN = (
    "Shifted: a determinant needs a Kronecker of Hermitian factors. If they are so but for "
    "rounding, declare them, as in Kronecker(Hermitian(A), Hermitian(B)). Otherwise use `to_dense`."
)


@slogdet.register
def _(A: Diagonalized) -> SlogdetResult:
    (K, shift), d, growth = terms(A.matrix), untraced(A.spectrum), untraced(A.growth)
    xp, batch = namespace(d), A.shape[:-2]
    parts = [M.diagonal if isinstance(M, Diagonal) else _flat(to_dense(M)) for M in factors_of(K)]
    parts = [
        x if tuple(x.shape[:-1]) == batch else base.broadcast_to(x, (*batch, x.shape[-1]))
        for x in (*parts, shift[..., None])
    ]
    entries = in_dtype(base.concat(parts, -1), widened(one := one_like(K, shift)).dtype)
    d = marked(d, (growth <= epsilon(growth) ** -0.6)[..., None])
    if A.is_hermitian is not None:
        d = require(untraced(A.is_hermitian), ValueError(NOT_HERMITIAN), result=d)
    y = _size(entries, F=_Spectra(untraced(A.values), untraced(A.vectors), d))
    sign = xp.prod(routines.unit(d), axis=-1)
    if is_complex(y):
        sign, y = sign * base.exp(base.imag(y) * 1j), base.real(y)
    return SlogdetResult(in_dtype(sign, one.dtype), in_dtype(y, real_part(one).dtype))


@det.register
def _(A: Diagonalized) -> Array:
    return unscaled(by_logarithm(A), A.matrix)
