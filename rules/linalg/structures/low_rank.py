"""A matrix plus one of low rank, by Woodbury's identity.

For A = M + L Rᴴ, with Z = M⁻¹ L and the capacitance C = I + Rᴴ Z,

    A⁻¹ = (I - Z C⁻¹ Rᴴ) M⁻¹,    det A = det M det C.

The first is a difference, whose terms are far larger than it if M is nearly singular and A is not.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rules import base
from rules.authoring import (
    Array,
    branch,
    conj,
    eye_like,
    ignore_derivatives,
    namespace,
    routines,
    untraced,
)
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import SlogdetResult, slogdet
from rules.linalg.iterative.loops import signs_like
from rules.linalg.matrices import adjoint, epsilon, largest_entry
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import inv, solve
from rules.linalg.structures.conversions import factorize, to_dense
from rules.linalg.structures.factorized import DenseLU, Factorized
from rules.linalg.structures.hermitian import declared, hermitian_form
from rules.linalg.structures.methods import in_one_library, marked, product, solver
from rules.linalg.structures.products import inner
from rules.linalg.structures.structure import (
    Shape,
    Structure,
    array_shape,
    batch_of,
    changed,
    matrix_shape,
)


@dataclass(frozen=True, eq=False)
class LowRankUpdate(Structure):
    """matrix + left rightᴴ, where `right` defaults to `left`, and both have shape (..., n, k).

    With G the dense cotangent, which is never formed, those of `left` and `right` are G right and
    Gᴴ left.

    A solve or a determinant is NaN if `matrix` is singular, or too nearly so for the precision.
    """

    matrix: Any
    left: Array
    right: Array | None = None

    def _check(self) -> None:
        shape, left = matrix_shape(self, "matrix", square=False), array_shape(self, "left", 2)
        right = left if self.right is None else array_shape(self, "right", 2)
        if (left[-2], right[-2], left[-1]) != (*shape[-2:], right[-1]):
            raise ValueError(
                f"LowRankUpdate: factors of shapes {left} and {right} do not fit a matrix of shape "
                f"{shape}"
            )
        batch_of("LowRankUpdate", shape[:-2], left[:-2], right[:-2])

    @property
    def shape(self) -> Shape:
        parts = self.matrix, self.left, self.left if self.right is None else self.right
        batch = batch_of("LowRankUpdate", *[x.shape[:-2] for x in parts])
        return *batch, *self.matrix.shape[-2:]


@dataclass(frozen=True, eq=False)
class Woodbury(Factorized):
    """`matrix` is an update of a factorized M, and `solved` is Z."""

    solved: Array
    capacitance: DenseLU


def _parts(A: LowRankUpdate) -> tuple[Any, Array, Array]:
    return in_one_library(A.matrix, A.left, A.left if A.right is None else A.right)


@product
def _(A: LowRankUpdate, X: Array) -> Array:
    M, L, R = _parts(A)
    return matmul(M, X) + matmul(L, inner(R, X))


@to_dense.register
def _(A: LowRankUpdate) -> Array:
    M, L, R = _parts(A)
    return to_dense(M) + matmul(L, adjoint(R))


@matrix_transpose.register
def _(A: LowRankUpdate) -> LowRankUpdate:
    M, L, R = _parts(A)
    return changed(A, matrix=matrix_transpose(M), left=conj(R), right=_unless_shared(A, conj(L)))


def _unless_shared(A: LowRankUpdate, right: Array) -> Array | None:
    return None if A.right is None else right


@diagonal.register
def _(A: LowRankUpdate, offset: int) -> Array:
    M, L, R = _parts(A)
    d = diagonal(M, offset)
    L, R = (X[..., max(k, 0) :, :][..., : d.shape[-1], :] for X, k in ((L, -offset), (R, offset)))
    return d + base.sum(L * conj(R), axis=-1)


@hermitian_form.register
def _(A: LowRankUpdate, definite: bool) -> LowRankUpdate:
    M, L, R = _parts(A)
    if A.right is None:
        return LowRankUpdate(declared(M, definite), L)
    shape = np.broadcast_shapes(tuple(L.shape), tuple(R.shape))
    L, R = base.broadcast_to(L * 0.5, shape), base.broadcast_to(R, shape)
    return LowRankUpdate(declared(M, definite), base.concat([L, R], -1), base.concat([R, L], -1))


def _terms(A: Woodbury, B: Array) -> tuple[Array, Array]:
    """The solution, and M⁻¹ B, from which it is left by a subtraction."""
    (M, _, R), Z, C = _parts(A.matrix), A.solved, A.capacitance
    Y = solve(A.oriented(M), B)
    if A.transposed:
        return Y - solve(matrix_transpose(M), matmul(conj(R), solve(C.mT, inner(conj(Z), B)))), Y
    return Y - matmul(Z, solve(C, inner(R, Y))), Y


@factorize.register
def _(A: LowRankUpdate) -> Woodbury:
    M, L, R = _parts(A)
    Z = solve(M := factorize(M), L)
    C = inner(R, Z)
    C, A = C + eye_like(untraced(C)), changed(A, matrix=M, left=L, right=_unless_shared(A, R))
    if 0 in Z.shape:
        return Woodbury(A, Z, factorize(C))
    # What cancels in a solve with any right-hand side cancels in the gradient of `logdet` too.
    trial = ignore_derivatives(Woodbury(A, Z, factorize(ignore_derivatives(C))))
    X, Y = _terms(trial, signs_like(trial.solved[..., :1]))
    lost = 100 * epsilon(X) * largest_entry(Y) > largest_entry(X)
    return Woodbury(A, Z, factorize(marked(C, ~lost)))


@solver
def _(A: Woodbury, B: Array) -> Array:
    xp, (X, Y) = namespace(B), _terms(A, B)

    def refined(_: Any, X: Array) -> Array:
        return X + _terms(A, B - matmul(A, X))[0]

    cancels = xp.max(abs(Y), axis=-2) > 64 * xp.max(abs(X), axis=-2)
    return branch(~cancels, lambda: X, lambda: routines.repeat(refined, X, 6))


@slogdet.register
def _(A: Woodbury) -> SlogdetResult:
    (s, a), (t, b) = slogdet(A.matrix.matrix), slogdet(A.capacitance)
    return SlogdetResult(s * t, a + b)


@det.register
def _(A: Woodbury) -> Array:
    return det(A.matrix.matrix) * det(A.capacitance)


@inv.register
def _(A: LowRankUpdate) -> LowRankUpdate:
    return inv(factorize(A))


@inv.register
def _(A: Woodbury) -> LowRankUpdate:
    M, _, R = _parts(A.matrix)
    left, right = -matmul(A.solved, inv(A.capacitance)), conj(solve(matrix_transpose(M), conj(R)))
    return A.oriented(LowRankUpdate(inv(M), left, right))
