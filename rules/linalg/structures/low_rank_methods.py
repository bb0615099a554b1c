"""How to factorize a `LowRankUpdate` M + L Rᴴ, and how to tell whether it is definite.

Nested updates are first joined into one. Then the method depends on M:

- A `Diagonal` goes to `bordered.py`.
- A dense array has the update added to it, and is factorized whole.
- Anything else goes by Woodbury's identity. If that cancels, and the values can be read, k diagonal
  entries of M are made larger, and the update gains k columns that subtract the same again.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rules import base
from rules._internal import quiet
from rules.authoring import Array, branch, cast, conj, namespace, real_part, untraced
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.factorizations.orthogonalization import qr
from rules.linalg.iterative.loops import nonzero
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, joined
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import solve
from rules.linalg.structures.algebra.bands import band_sum
from rules.linalg.structures.algebra.sparse import as_sparse, sparse_sum
from rules.linalg.structures.banded import Banded, Tridiagonal
from rules.linalg.structures.bordered import (
    arrays_of,
    bordered,
    known_to_hold,
    row_norms,
    rows_to_keep,
    unit_columns,
)
from rules.linalg.structures.bordered_matrix import is_eliminated
from rules.linalg.structures.conversions import constants, factorize, is_array, to_dense
from rules.linalg.structures.diagonal import Diagonal, throughout
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import (
    Cholesky,
    Definite,
    Hermitian,
    PositiveDefinite,
    declared,
    hermitian_form,
)
from rules.linalg.structures.low_rank import LowRankUpdate, Woodbury, parts, probes_for, woodbury
from rules.linalg.structures.methods import in_one_library, marked
from rules.linalg.structures.scaled_determinants import by_logarithm, scaled_det
from rules.linalg.structures.sparse import Sparse
from rules.linalg.structures.structure import changed
from rules.linalg.structures.triangular import Triangular

scaled_det.register(Tridiagonal, by_logarithm)


def _layers(M: Any) -> Iterator[Any]:
    """M, and what it declares or factorizes, down to the matrix that has the entries."""
    yield M
    if isinstance(M, (Hermitian, Factorized)):
        yield from _layers(M.matrix)


def _is_stored_as(M: Any, *types: type) -> bool:
    return isinstance([*_layers(M)][-1], types)


def side_by_side(factors: list[Array]) -> Array:
    batch = np.broadcast_shapes(*[tuple(X.shape[:-2]) for X in factors])
    wide = [base.broadcast_to(X, (*batch, *X.shape[-2:])) for X in in_one_library(*factors)]
    return base.concat(wide, -1)


def _joined(A: LowRankUpdate) -> LowRankUpdate:
    """The same matrix as one update. A `Diagonal` in it loses any declarations and factors."""
    M, updates = A, list[LowRankUpdate]()
    while _is_stored_as(M, LowRankUpdate, Diagonal) and not isinstance(M, Diagonal):
        if isinstance(M, LowRankUpdate):
            updates.append(M)
            M = M.matrix
        else:
            M = M.oriented(M.matrix) if isinstance(M, Factorized) else hermitian_form(M, False)
    if len(updates) == 1:
        return changed(A, matrix=M)
    lefts, rights = zip(*[(U.left, U.left if U.right is None else U.right) for U in updates])
    is_shared = all(U.right is None for U in updates)
    return LowRankUpdate(M, side_by_side([*lefts]), None if is_shared else side_by_side([*rights]))


def _holds_the_update(M: Any, A: LowRankUpdate) -> bool:
    """Whether M is an array that is yet to be factorized, and as large as A."""
    *outer, inner = _layers(M)
    is_plain = all(type(layer) is Hermitian for layer in outer)
    return is_plain and is_array(inner) and tuple(inner.shape) == A.shape


@factorize.register
def _(A: LowRankUpdate) -> Any:
    A = _joined(A)
    if isinstance(A.matrix, Diagonal):
        return bordered(A)
    return factorize(to_dense(A)) if _holds_the_update(A.matrix, A) else _by_woodbury(A, False)


@hermitian_form.register
def _(A: LowRankUpdate, definite: bool) -> Any:
    M, L, R = parts(A)
    if A.right is None:
        H = LowRankUpdate(Hermitian(M), L)
    else:
        H = LowRankUpdate(Hermitian(M), side_by_side([L * 0.5, R]), side_by_side([R, L * 0.5]))
    if not definite:
        return H
    H = _joined(H)
    if isinstance(H.matrix, Diagonal):
        return changed(H, matrix=Diagonal(marked(H.matrix.diagonal, _has_definite_update(H))))
    if _holds_the_update(H.matrix, H):
        return PositiveDefinite(to_dense(H))
    F = _by_woodbury(H, True)
    if not isinstance(F, Woodbury) or F.matrix.right is None or 0 in F.solved.shape:
        return F
    sizes = row_norms(matmul(*constants(H, probes_for(untraced(F.solved)))))
    sound = _is_definite_on(*constants(H, F.solved, sizes))[..., None]
    matrix = changed(F.matrix, left=marked(F.matrix.left, sound))
    return changed(F, matrix=matrix, capacitance=factorize(marked(F.capacitance.matrix, sound)))


@quiet
def _is_definite_on(A: LowRankUpdate, Z: Array, sizes: Array) -> Array:
    """Whether the Hermitian A is definite on the span of Z, for rows of about these sizes.

    If Z = M⁻¹ L for a definite M, that decides it: on the complement A and M agree.
    """
    roots = namespace(Z).sqrt(nonzero(sizes))[..., None]
    Q = qr(Z * roots)[0] / roots
    return throughout(abs(diagonal_of(cholesky(matmul(adjoint(Q), matmul(A, Q))))) > 0)


@quiet
def _has_definite_update(A: LowRankUpdate) -> Array:
    """Whether a Hermitian update of a `Diagonal` is definite. k entries need not be positive."""
    [A] = constants(A)
    d, L, R = arrays_of(A)
    xp, d = namespace(d), real_part(d)
    positive = throughout(d > 0)

    def tested() -> Array:
        kept = rows_to_keep(xp.where(d > 0, d, 0), L, R)
        rest = xp.where(is_eliminated(d, kept), d, xp.inf)
        Z = joined(cast(unit_columns(kept, d), L.dtype), L / rest[..., None], -1)
        sizes = abs(d) + row_norms(L) * row_norms(R)
        return throughout(rest > 0) & _is_definite_on(A, Z, sizes)

    if 0 in L.shape:
        return positive
    return branch(positive, lambda: positive, tested) if A.right is None else tested()


@quiet
def _by_woodbury(A: LowRankUpdate, definite: bool) -> Any:
    def attempt(A: LowRankUpdate) -> Woodbury:
        return woodbury(changed(A, matrix=PositiveDefinite(A.matrix)) if definite else A)

    F, (M, L, R) = attempt(A), parts(A)
    growth = untraced(F.growth)
    xp, is_fine = namespace(growth), growth <= epsilon(growth) ** (-1 / 6)
    are_at_hand = known_to_hold(is_fine | ~is_fine)
    if not are_at_hand or known_to_hold(is_fine):
        return F
    if any(isinstance(layer, (PositiveDefinite, Definite, Cholesky)) for layer in _layers(M)):
        # A false declaration must not be hidden.
        A = changed(A, left=(L := marked(L, ~xp.isnan(growth))))
    if is_array(inner := [*_layers(M)][-1]) or isinstance(inner, Triangular):
        return declared(to_dense(A), True) if definite else factorize(to_dense(A))
    if not isinstance(inner, (Tridiagonal, Banded, Sparse)):
        return F
    E, sizes = _weak_places(definite, *constants(M, L, R))
    shifts = E * xp.where(is_fine, 0, sizes[..., None])
    left, right = side_by_side([L, -shifts]), side_by_side([R, E])
    return attempt(LowRankUpdate(_shifted(M, xp.sum(shifts, axis=-1)), left, right))


def _weak_places(definite: bool, M: Any, L: Array, R: Array) -> tuple[Array, Array]:
    """k columns of the identity at which M's null vectors are large, and what to add there."""
    xp, d = namespace(L), diagonal(M)
    sizes = xp.where(d == 0, row_norms(matmul(M, probes_for(L))), abs(d))
    sizes = nonzero(sizes + row_norms(L) * row_norms(R))
    shifts = sizes if definite else xp.where(real_part(d) < 0, -sizes, sizes)
    near = factorize(_shifted(M, 64 * epsilon(sizes) * shifts))
    Z, W = solve(near, L), solve(matrix_transpose(near), conj(R))
    # Null vectors are large in both. Each pick takes its direction out of the other rows.
    Z, places = Z / nonzero(row_norms(Z))[..., None] * _weights(Z, W, sizes), []
    for _ in range(min(L.shape[-2:])):
        places.append(place := xp.argmax(row_norms(Z), axis=-1, keepdims=True))
        row = xp.take_along_axis(Z, place[..., None], axis=-2)
        row = row / nonzero(row_norms(row))[..., None]
        Z = Z - matmul(Z, adjoint(row)) * row
    return unit_columns(xp.concat(places, axis=-1), sizes), shifts


def _weights(Z: Array, W: Array, sizes: Array) -> Array:
    xp = namespace(Z)
    return (xp.sqrt(row_norms(Z) * sizes) * xp.sqrt(row_norms(W)))[..., None]


def _shifted(M: Any, s: Array) -> Any:
    """M + diag(s), for a real s, in the structure that M has under its factors."""
    if isinstance(M, Factorized):
        return _shifted(M.oriented(M.matrix), s)
    if isinstance(M, Hermitian):
        return Hermitian(_shifted(M.matrix, s))
    if isinstance(M, Sparse):
        return sparse_sum(as_sparse(M), as_sparse(Diagonal(s)))
    return band_sum(M, Diagonal(s))
