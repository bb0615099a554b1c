"""The operators that stand for sums, products and multiples that no other structure holds.

Each keeps its operands as its `params`, and uses their own kernels where that is exact.
"""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

from rules import base
from rules.authoring import Array, is_complex
from rules.linalg.checks import require_square
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import SlogdetResult, slogdet
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import inv, solve
from rules.linalg.structures.conversions import factorize, floats, one_like, to_dense
from rules.linalg.structures.hermitian import hermitian_form
from rules.linalg.structures.methods import for_type, no_method, product, solver
from rules.linalg.structures.operators import Operator, preconditioning
from rules.linalg.structures.scaled_determinants import by_logarithm, scaled_det, unscaled
from rules.linalg.structures.structure import Shape, batch_of, changed


@dataclass(frozen=True, eq=False)
class Compound(Operator):
    """An operator whose `matvec` reads nothing but its `params`."""

    may_hide_arrays: ClassVar[bool] = False


@dataclass(frozen=True, eq=False)
class OperatorSum(Compound):
    """The sum of the matrices in `params`."""


@dataclass(frozen=True, eq=False)
class OperatorProduct(Compound):
    """The product of the matrices in `params`. If they are square, it is solved one at a time."""


@dataclass(frozen=True, eq=False)
class ScaledOperator(Compound):
    """c A, where `params` is (c, A), and c is a number or has the shape () or (..., 1, 1)."""


@dataclass(frozen=True, eq=False)
class DenseOperator(Compound):
    """The array `params`. It comes of an operand that stores as many entries."""


def sum_matvec(terms: Any, x: Array) -> Array:
    return _sum_times(terms, x[..., None])[..., 0]


def product_matvec(factors: Any, x: Array) -> Array:
    return _product_times(factors, x[..., None])[..., 0]


def scaled_matvec(params: Any, x: Array) -> Array:
    return base.multiply(params[0], matmul(params[1], x[..., None]))[..., 0]


def scaled_preconditioner(params: Any, r: Array) -> Array:
    return base.divide(preconditioning(params[1])(r[..., None]), params[0])[..., 0]


def dense_matvec(M: Array, x: Array) -> Array:
    return matmul(M, x[..., None])[..., 0]


def _sum_times(terms: Any, X: Array) -> Array:
    return functools.reduce(base.add, [matmul(M, X) for M in terms])


def _product_times(factors: Any, X: Array) -> Array:
    return functools.reduce(lambda X, M: matmul(M, X), reversed(factors), X)


def _settings(*operands: Any) -> dict[str, Any]:
    """The strictest `tol` and the largest `max_iterations` of the operators among these."""
    while any(wrapped := [hasattr(M, "matrix") for M in operands]):
        operands = tuple(M.matrix if w else M for M, w in zip(operands, wrapped))
    if not (operators := [M for M in operands if isinstance(M, Operator)]):
        return {}
    tol = min((M.tol for M in operators if M.tol is not None), default=None)
    return {"tol": tol, "max_iterations": max(M.max_iterations for M in operators)}


def _joined(cls: type[Compound], matvec: Any, A: Any, B: Any) -> Operator:
    parts = tuple(P for M in (A, B) for P in (M.params if isinstance(M, cls) else [M]))
    shape = *batch_of("Operator", A.shape[:-2], B.shape[:-2]), A.shape[-2], B.shape[-1]
    return cls(matvec, parts, shape, **_settings(A, B))


def operator_sum(A: Any, B: Any) -> Operator:
    return _joined(OperatorSum, sum_matvec, A, B)


def operator_product(A: Any, B: Any) -> Operator:
    return _joined(OperatorProduct, product_matvec, A, B)


def dense_operator(M: Array) -> Operator:
    return DenseOperator(dense_matvec, M, tuple(M.shape))


def scaled_operator(c: Any, A: Any) -> Operator:
    if isinstance(A, ScaledOperator):
        c, A = base.multiply(c, A.params[0]), A.params[1]
    if floats(A):  # The dtype of a structure is that of its arrays.
        c = base.multiply(one_like(A), c)
    shape = *batch_of("multiply", A.shape[:-2], getattr(c, "shape", ())[:-2]), *A.shape[-2:]
    has_one = isinstance(A, Operator) and A.preconditioner is not None
    P = scaled_preconditioner if has_one else None
    return ScaledOperator(scaled_matvec, (c, A), shape, preconditioner=P, **_settings(A))


def _flipped(A: Operator, params: Any) -> Operator:
    shape: Shape = (*A.shape[:-2], *A.shape[:-3:-1])
    return changed(A, params=params, shape=shape)


@product
def _(A: OperatorSum, X: Array) -> Array:
    return _sum_times(A.params, X)


@matrix_transpose.register
def _(A: OperatorSum) -> Operator:
    return _flipped(A, tuple(map(matrix_transpose, A.params)))


@diagonal.register
def _(A: OperatorSum, offset: int) -> Array:
    return functools.reduce(base.add, [diagonal(M, offset) for M in A.params])


@product
def _(A: OperatorProduct, X: Array) -> Array:
    return _product_times(A.params, X)


@matrix_transpose.register
def _(A: OperatorProduct) -> Operator:
    return _flipped(A, tuple(map(matrix_transpose, reversed(A.params))))


def _has_square_factors(A: OperatorProduct) -> bool:
    return all(M.shape[-1] == M.shape[-2] for M in A.params)


@solver
def _(A: OperatorProduct, B: Array) -> Array:
    if _has_square_factors(A):
        return functools.reduce(lambda X, M: solve(M, X), A.params, B)
    return solve(Compound(A.matvec, A.params, A.shape, **_settings(A)), B)


@slogdet.register
def _(A: OperatorProduct) -> SlogdetResult:
    require_square("slogdet", A)
    if not _has_square_factors(A):
        raise no_method("slogdet", A, " of factors that are not square")
    signs, sizes = zip(*map(slogdet, A.params))
    return SlogdetResult(functools.reduce(base.multiply, signs), functools.reduce(base.add, sizes))


@product
def _(A: ScaledOperator, X: Array) -> Array:
    return base.multiply(A.params[0], matmul(A.params[1], X))


@matrix_transpose.register
def _(A: ScaledOperator) -> Operator:
    return _flipped(A, (A.params[0], matrix_transpose(A.params[1])))


@factorize.register
def _(A: ScaledOperator) -> Operator:
    c, M = A.params
    return changed(A, params=(c, factorize(M))) if isinstance(M, Operator) else A


@solver
def _(A: ScaledOperator, B: Array) -> Array:
    c, M = A.params
    if is_complex(c) and not is_complex(B):
        raise TypeError("solve: the Operator is a complex multiple, so b must be complex too")
    return solve(M, B) / c


def _per_matrix(c: Any) -> Any:
    return c[..., 0, 0] if getattr(c, "ndim", 0) else c


@diagonal.register
def _(A: ScaledOperator, offset: int) -> Array:
    c, M = A.params
    return base.multiply(c[..., 0] if getattr(c, "ndim", 0) else c, diagonal(M, offset))


@slogdet.register
def _(A: ScaledOperator) -> SlogdetResult:
    (sign, size), c, n = slogdet(A.params[1]), _per_matrix(A.params[0]), A.shape[-1]
    return SlogdetResult(sign * base.pow(base.sign(c), n), size + n * base.log(base.abs(c)))


for cls in OperatorProduct, ScaledOperator:
    scaled_det.register(cls, by_logarithm)
    for_type(cls, lambda f, A: unscaled(by_logarithm(A), A), det)


@product
def _(A: DenseOperator, X: Array) -> Array:
    return matmul(A.params, X)


@matrix_transpose.register
def _(A: DenseOperator) -> Operator:
    return _flipped(A, matrix_transpose(A.params))


@solver
def _(A: DenseOperator, B: Array) -> Array:
    return solve(A.params, B)


def _of_the_array(f: Any, A: DenseOperator, *args: Any) -> Any:
    return f(A.params, *args)


for_type(DenseOperator, _of_the_array, to_dense, diagonal, factorize, det, slogdet, inv)
hermitian_form.register(DenseOperator, lambda A, definite: hermitian_form(A.params, definite))
scaled_det.register(DenseOperator, lambda A: scaled_det(A.params))
