"""A Kronecker product of Hermitian factors plus a shift, in the factors' eigenvectors.

With each factor A_k = U_k diag(w_k) U_kᴴ, the matrix is diagonal in the basis of the U_k, and its
eigenvalues are d = w_1 ⊗ w_2 ⊗ ... + shift. The U_k are constants: no derivative passes through
them, and none divides by a gap between eigenvalues.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rules._internal import Tangent, quiet, surely_finite
from rules.authoring import (
    Array,
    branch,
    cast,
    conj,
    floating,
    like,
    matmul,
    namespace,
    promote,
    real_part,
    widened,
)
from rules.linalg.factorizations.hermitian_eigenvalues import hermitian_factors
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, hermitian_part, largest_entry
from rules.linalg.products import matrix_products as products
from rules.linalg.solves.general import solve
from rules.linalg.structures.conversions import (
    constants,
    is_array,
    one_like,
    stored_factor,
    to_dense,
)
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import Hermitian
from rules.linalg.structures.kronecker import Kronecker, factors_of, is_declared
from rules.linalg.structures.low_rank import refined
from rules.linalg.structures.methods import in_one_library, marked, solver
from rules.linalg.structures.shifted import Shifted, as_operator, terms
from rules.linalg.structures.solving import outer_cotangent
from rules.linalg.structures.structure import Shape, changed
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

    @property
    def shape(self) -> Shape:
        return *self.spectrum.shape, self.spectrum.shape[-1]


stored_factor.register(Diagonalized, lambda A: A.spectrum)


class Spectra(NamedTuple):
    values: tuple[Array, ...]
    vectors: tuple[Array | None, ...]
    spectrum: Array


def products_of(values: Sequence[Array]) -> Array:
    def times(a: Array, b: Array) -> Array:
        table = a[..., :, None] * b[..., None, :]
        return table.reshape((*table.shape[:-2], a.shape[-1] * b.shape[-1]))

    return functools.reduce(times, values)


def replaced(values: Sequence[Array], k: int, w: Array) -> list[Array]:
    return [*values[:k], w, *values[k + 1 :]]


def _errors(M: Array, w: Array, U: Array) -> Array:
    """In eps, the error of each eigenvalue whose vector lies in rows far smaller than M's norm.

    `eigh` rounds relative to the norm. For any other value the entries' own rounding is as large.
    """
    xp = namespace(M)
    size, rows = xp.max(abs(w), axis=-1, keepdims=True), xp.max(abs(M), axis=-1, keepdims=True)
    return xp.where(size > 4 * M.shape[-1] * xp.sum(abs(U) ** 2 * rows, axis=-2), size, 0)


def _growth(F: Spectra, matrices: dict[int, Array]) -> Array:
    xp, d = namespace(F.spectrum), F.spectrum

    def measured() -> Array:
        error: Any = 0
        for k, M in matrices.items():
            e = _errors(hermitian_part(M), F.values[k], F.vectors[k])
            error = error + abs(products_of(replaced(F.values, k, e)))
        return xp.max(xp.where(d == 0, 0, error / abs(d)), axis=-1)

    if not matrices:
        return measured()
    # No row is smaller than its diagonal entry, which usually shows that `_errors` has none.
    flags = [
        xp.max(abs(F.values[k]), axis=-1)
        <= 4 * M.shape[-1] * xp.min(abs(real_part(diagonal_of(M))), axis=-1)
        for k, M in matrices.items()
    ]
    even = functools.reduce(xp.logical_and, flags)
    return branch(even, lambda: xp.zeros_like(real_part(d[..., 0])), measured)


def _source(factor: Any) -> Any:
    """What a factor is the Hermitian part of, or else the factor."""
    return factor.matrix if isinstance(factor, Hermitian) else factor


@quiet
def diagonalized(A: Shifted, definite: bool = False) -> Diagonalized:
    K, shift = terms(A)
    A, factors = changed(A, matrix=K, shift=shift), factors_of(K)
    sources = [*map(_source, factors)]
    shift, *fixed = constants(shift, *sources)
    one = real_part(widened(one_like(*fixed, shift)))
    xp, values, matrices, flags = namespace(one), [], dict[Any, Any](), []
    vectors: list[Array | None] = []
    for k, (factor, M) in enumerate(zip(factors, fixed)):
        if isinstance(factor, Diagonal):
            values.append(1 * like(M.diagonal, one))
            vectors.append(None)
            continue
        M = like(floating(M if is_array(M) else to_dense(M)), one)
        twins = [j for j in matrices if sources[j] is sources[k]]
        w, U = (values[twins[0]], vectors[twins[0]]) if twins else hermitian_factors("Shifted", M)
        values.append(w)
        vectors.append(U)
        matrices[k] = M
        if not is_declared(factor):
            skew = largest_entry(M - adjoint(M))
            flags.append(~(skew > 32 * epsilon(M) * largest_entry(M))[..., 0, 0])
    d = products_of(values) + shift[..., None]
    growth = _growth(Spectra(tuple(values), tuple(vectors), d), matrices)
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
    Y = _turned(A, B, conj).mT / A.spectrum[..., None]
    Y = Y if surely_finite(Y) else nan_unless(abs(A.spectrum) > 0, Y)
    return cast(_turned(A, Y, lambda U: U.mT).mT, B.dtype)


def _precondition(A: Any, r: Array) -> Array:
    return namespace(r).where(A.is_hermitian[..., None], _exact(A, r[..., None])[..., 0], r)


@solver
def _(A: Diagonalized, B: Array) -> Array:
    def twice(A: Diagonalized, B: Array) -> tuple[Array, Array]:
        return (X := _exact(A, B)), X

    def directly() -> Array:
        growth = A.growth[..., None, None]
        return branch(growth <= 16, lambda: _exact(A, B), lambda: refined(twice, A, B, growth))

    if A.is_hermitian is None:
        return directly()
    return branch(
        A.is_hermitian, directly, lambda: solve(as_operator(A, preconditioner=_precondition), B)
    )


@outer_cotangent.register
def _(A: Diagonalized, P: Array, Q: Array) -> Tangent:
    P, Q = (conj(Q), conj(P)) if A.transposed else (P, Q)
    return Tangent(matrix=_in_terms(A.matrix, P, Q))


@outer_cotangent.register
def _(A: Shifted, P: Array, Q: Array) -> Any:
    K = A.matrix
    if isinstance(K, Kronecker) and all(M.shape[-1] == M.shape[-2] for M in factors_of(K)):
        return _in_terms(A, P, Q)
    return outer_cotangent.dispatch(object)(A, P, Q)


@outer_cotangent.register
def _(A: Hermitian, P: Array, Q: Array) -> Any:
    if isinstance(A.matrix, Shifted) and is_declared(A.matrix):
        return Tangent(matrix=outer_cotangent(A.matrix, P, Q))
    return outer_cotangent.dispatch(object)(A, P, Q)


def _in_terms(A: Shifted, P: Array, Q: Array) -> Tangent:
    P, Q = promote(P[:, None], Q[:, None]) if Q.ndim == 1 else promote(P, Q)
    xp, K = namespace(P), in_one_library(A.matrix, P)[0]
    P, Q = (P, Q) if P.shape == Q.shape else xp.broadcast_arrays(P, Q)
    return Tangent(matrix=_in_factors(K, P, Q), shift=xp.sum(P * conj(Q), axis=(-2, -1)))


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
        X = swapped_axes(xp.reshape(X, (*batch, rows, others, k)))
        return xp.reshape(X, (*batch, others, rows * k))

    def times(factor: Any, X: Array) -> Array:
        is_dense = isinstance(factor, Hermitian) and is_array(factor.matrix)
        return products.matmul(hermitian_part(factor.matrix) if is_dense else factor, X)

    P, Q = (xp.reshape(X, (*batch, m, n * k)) for X in (P, Q))
    left = _in_factors(M.left, P, swapped(times(M.right, swapped(Q, m, n)), n, m))
    right = _in_factors(M.right, swapped(P, m, n), swapped(times(M.left, Q), m, n))
    return Tangent(left=left, right=right)


def swapped_axes(x: Array) -> Array:
    """x with the two axes before the last exchanged. torch's `vmap` has no `moveaxis`."""
    return namespace(x).permute_dims(x, (*range(x.ndim - 3), x.ndim - 2, x.ndim - 3, x.ndim - 1))
