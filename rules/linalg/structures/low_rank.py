"""A matrix plus one of low rank, by Woodbury's identity.

For A = M + L Rᴴ, with Z = M⁻¹ L and the capacitance C = I + Rᴴ Z,

    A⁻¹ = (I - Z C⁻¹ Rᴴ) M⁻¹,    det A = det M det C.

The first is a difference, whose terms are far larger than it if M is nearly singular and A is not.
If they are g times as large, a determinant has an error of g eps, and each order of derivative
multiplies that by g. A solve is refined, so it and its derivatives are right until g eps nears 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rules import base
from rules._internal import quiet, routines
from rules.authoring import (
    Array,
    Map,
    Option,
    branch,
    conj,
    eye_like,
    ignore_derivatives,
    is_complex,
    namespace,
    partials,
    primitive,
    strong_product,
    untraced,
    widened,
)
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import SlogdetResult, slogdet
from rules.linalg.iterative.loops import probes
from rules.linalg.matrices import adjoint, epsilon
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import inv, solve
from rules.linalg.structures.conversions import factorize, stored_factor, to_dense
from rules.linalg.structures.factorized import DenseLU, Factorized
from rules.linalg.structures.hermitian import distributes
from rules.linalg.structures.methods import in_one_library, marked, product, solver
from rules.linalg.structures.products import inner
from rules.linalg.structures.scaled_determinants import Scaled, scaled_det, times, unscaled
from rules.linalg.structures.structure import (
    Shape,
    Structure,
    array_shape,
    batch_of,
    changed,
    matrix_shape,
    require_batches,
)


@dataclass(frozen=True, eq=False)
class LowRankUpdate(Structure):
    """matrix + left rightᴴ, where `right` defaults to `left`, and both have shape (..., n, k).

    With G the dense cotangent, which is never formed, those of `left` and `right` are G right and
    Gᴴ left.

    `matrix` may be singular if it is a `Diagonal` or an array. With other structures, what that
    would leave inaccurate is found another way if there is one, and is NaN otherwise.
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
        require_batches("LowRankUpdate", shape, left, right)

    @property
    def shape(self) -> Shape:
        shapes = [x.shape for x in (self.matrix, self.left, self.right) if x is not None]
        return *batch_of("LowRankUpdate", *[shape[:-2] for shape in shapes]), *shapes[0][-2:]


@dataclass(frozen=True, eq=False)
class Woodbury(Factorized):
    """`matrix` is an update of a factorized M, `solved` is Z, and `growth` is g once known."""

    solved: Array
    capacitance: DenseLU
    growth: Array | None = None


stored_factor.register(Woodbury, lambda A: A.solved)


def parts(A: LowRankUpdate) -> tuple[Any, Array, Array]:
    M, L, R = in_one_library(A.matrix, A.left, A.right)
    return M, L, L if R is None else R


@product
def _(A: LowRankUpdate, X: Array) -> Array:
    M, L, R = parts(A)
    return matmul(M, X) + matmul(L, adjoint(inner(X, R)))


@to_dense.register
def _(A: LowRankUpdate) -> Array:
    M, L, R = parts(A)
    return to_dense(M) + matmul(L, adjoint(R))


@matrix_transpose.register
def _(A: LowRankUpdate) -> LowRankUpdate:
    M, L, R = parts(A)
    return changed(A, matrix=matrix_transpose(M), left=conj(R), right=_unless_shared(A, conj(L)))


def _unless_shared(A: LowRankUpdate, right: Array) -> Array | None:
    return None if A.right is None else right


@diagonal.register
def _(A: LowRankUpdate, offset: int) -> Array:
    M, L, R = parts(A)
    d = diagonal(M, offset)
    L, R = (X[..., max(k, 0) :, :][..., : d.shape[-1], :] for X, k in ((L, -offset), (R, offset)))
    return d + base.sum(L * conj(R), axis=-1)


distributes.register(LowRankUpdate, lambda A: True)


def _terms(A: Woodbury, B: Array) -> tuple[Array, Array]:
    """The solution, and the term M⁻¹ B, which is far larger if the subtraction has cancelled."""
    (M, _, R), Z, C = parts(A.matrix), A.solved, A.capacitance
    Y = solve(A.oriented(M), B)
    if A.transposed:
        return Y - solve(matrix_transpose(M), matmul(conj(R), solve(C.mT, inner(conj(Z), B)))), Y
    return Y - matmul(Z, solve(C, inner(R, Y))), Y


def probes_for(X: Array) -> Array:
    """Four fixed columns, as long as those of X.

    The rows of a matrix's product with them have about the norms of the matrix's own rows.
    """
    return probes(X, namespace(X).arange(4, device=routines.device(X)))


@quiet
def _growth(A: Woodbury) -> Array:
    """g: the largest ratio of a row norm of M⁻¹ to that of A⁻¹, with two axes kept."""
    if A.growth is not None:
        return untraced(A.growth)
    A = untraced(ignore_derivatives(A))
    xp, Z = namespace(A.solved), widened(A.solved)
    if 0 in Z.shape:
        return 1 + xp.sum(abs(Z), axis=(-2, -1), keepdims=True)
    X, Y = (xp.linalg.vector_norm(T, axis=-1, keepdims=True) for T in _terms(A, probes_for(Z)))
    return xp.max(Y / X, axis=-2, keepdims=True)


def woodbury(A: LowRankUpdate) -> Woodbury:
    M, L, R = parts(A)
    Z = solve(M := factorize(M), L)
    C = inner(R, Z)
    C, A = C + eye_like(untraced(C)), changed(A, matrix=M, left=L, right=_unless_shared(A, R))
    trial = Woodbury(A, Z, factorize(ignore_derivatives(C)))
    growth = _growth(trial)
    capacitance = factorize(marked(C, 100 * epsilon(growth) * growth < 1))
    return changed(trial, capacitance=capacitance, growth=growth)


def refined(terms: Callable[[Any, Array], Any], A: Any, B: Array, growth: Any = 1) -> Array:
    """The solution from `terms`, with iterative refinement if it cancelled. NaN if that fails."""
    xp, (X, Y) = namespace(B), terms(A, B)

    def size(X: Array) -> Array:
        return xp.max(abs(X), axis=-2, keepdims=True)

    def step(_: Any, state: Any) -> Any:
        change = terms(A, B - matmul(A, state[0]))[0]
        return state[0] + change, size(change)

    def repeated() -> Array:
        better, change = routines.repeat(step, (X, size(X)), 6)
        # What still changes by now is the condition number times eps, as for a dense solve.
        better = xp.where(16 * change <= size(better), better, xp.nan)
        return xp.where(cancels, better, X)

    cancels = (size(Y) > 64 * size(X)) | (growth > 16)
    return branch(~cancels, lambda: X, repeated)


@solver
def _(A: Woodbury, B: Array) -> Array:
    return refined(_terms, A, B, _growth(A))


@primitive
def _nan_beyond(x: Array, orders: Option) -> Array:
    """0, as a function of x whose derivatives of more than these orders are NaN."""
    xp = namespace(x)
    return xp.where(orders < 0, xp.nan, xp.zeros_like(x))


partials(
    _nan_beyond,
    lambda y, x, orders: Map(lambda t: strong_product(t, _nan_beyond(x, orders - 1))),
    None,
)


def _bounded(x: Array, A: Woodbury, is_matrix: bool = False) -> Array:
    """x, with NaN in it or in each order of its derivatives that would keep too few digits."""
    growth = _growth(A) if is_matrix else _growth(A)[..., 0, 0]
    xp = namespace(growth)
    orders = -0.6 * math.log(epsilon(growth)) / xp.log(xp.clip(growth, min=1.01)) - 1
    return x + _nan_beyond(x, orders)


@slogdet.register
def _(A: Woodbury) -> SlogdetResult:
    (s, a), (t, b) = slogdet(A.matrix.matrix), slogdet(A.capacitance)
    return SlogdetResult(_bounded(s * t, A) if is_complex(t) else s * t, _bounded(a + b, A))


@scaled_det.register
def _(A: Woodbury) -> Scaled:
    mantissa, exponent = times(scaled_det(A.matrix.matrix), scaled_det(A.capacitance))
    return Scaled(_bounded(mantissa, A), exponent)


@det.register
def _(A: Woodbury) -> Array:
    return unscaled(scaled_det(A), A.matrix)


@inv.register
def _(A: LowRankUpdate) -> Any:
    return inv(factorize(A))


def change_of_inverse(A: Woodbury) -> tuple[Array, Array]:
    """P and Q such that the inverse of `A.matrix` is M⁻¹ + P Qᴴ."""
    M, L, R = parts(A.matrix)
    left, right = -solve(A.oriented(A), L), conj(solve(matrix_transpose(M), conj(R)))
    return _bounded(left, A, True), _bounded(right, A, True)


@inv.register
def _(A: Woodbury) -> LowRankUpdate:
    return A.oriented(LowRankUpdate(inv(A.matrix.matrix), *change_of_inverse(A)))
