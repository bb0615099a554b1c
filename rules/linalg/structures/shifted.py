"""A matrix plus a multiple of the identity. `shifted_methods.py` factorizes it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rules import base
from rules._internal import describe, is_framework_array
from rules.authoring import Array, eye_like, floating, is_complex, kind, like, real_part, untraced
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.structures.conversions import is_array, one_like, to_dense
from rules.linalg.structures.kronecker import is_declared
from rules.linalg.structures.methods import in_one_library, product
from rules.linalg.structures.operators import Operator
from rules.linalg.structures.structure import Shape, Structure, batch_of, changed, matrix_shape


@dataclass(frozen=True, eq=False)
class Shifted(Structure):
    """matrix + shift I, where `shift` is a number, or an array of them with the batch's axes.

    The cotangent of `shift` is the trace of the dense one. A solve or a determinant costs what it
    does for `matrix`, which may itself be singular.

    For a `Kronecker` of Hermitian factors both are exact, through each factor's `eigh`. Their
    derivatives hold at repeated eigenvalues too, but a determinant's are NaN beyond the second.
    With other factors a solve is iterative, and a determinant raises.
    """

    matrix: Any
    shift: Any

    def _check(self) -> None:
        shape, shift = matrix_shape(self, "matrix"), untraced(self.shift)
        if not (is_array(shift) or isinstance(shift, (int, float, complex))):
            raise TypeError(f"Shifted: shift must be a number or an array, not a {describe(shift)}")
        if isinstance(shift, np.generic) and is_framework_array(one_like(self.matrix)):
            shift = vars(self)["shift"] = shift.item()  # As torch's own operators read it.
        if kind(shift) in "bi":
            vars(self)["shift"] = shift * 1.0 if not is_array(shift) else _as_float(self, shift)
        elif kind(shift) == "c" and not is_array(shift):
            # A structure's dtype is that of its arrays.
            vars(self)["shift"] = base.multiply(self.shift, one_like(self.matrix)[None])[0]
        batch_of("Shifted", shape[:-2], getattr(shift, "shape", ()))

    @property
    def shape(self) -> Shape:
        *batch, m, n = self.matrix.shape
        return *batch_of("Shifted", batch, getattr(self.shift, "shape", ())), m, n


def _as_float(A: Shifted, shift: Array) -> Array:
    return like(floating(shift), one_like(A.matrix, shift))


def terms(A: Shifted, *beside: Any) -> tuple[Any, Array]:
    """The matrix, and the shift as an array of the same library."""
    shift = np.asarray(A.shift) if isinstance(A.shift, np.generic) else A.shift
    M, shift, *_ = in_one_library(A.matrix, shift, *beside)
    if is_array(untraced(shift)):
        return M, shift
    return M, base.multiply(shift, real_part(one_like(M, *beside))[None])[0]


def dense_sum(M: Array, shift: Array) -> Array:
    return M + shift[..., None, None] * real_part(eye_like(floating(untraced(M))))


def _times_vector(A: Structure, x: Array) -> Array:
    return matmul(A, x[..., None])[..., 0]


def as_operator(A: Structure, **settings: Any) -> Operator:
    return Operator(_times_vector, A, A.shape, **settings)


@product
def _(A: Shifted, X: Array) -> Array:
    M, shift = terms(A, X)
    return matmul(M, X) + shift[..., None, None] * X


@to_dense.register
def _(A: Shifted) -> Array:
    return dense_sum(*in_one_library(to_dense(A.matrix), terms(A)[1]))


is_declared.register(Shifted, lambda A: is_declared(A.matrix) and not is_complex(untraced(A.shift)))


@matrix_transpose.register
def _(A: Shifted) -> Shifted:
    return changed(A, matrix=matrix_transpose(A.matrix))


@diagonal.register
def _(A: Shifted, offset: int) -> Array:
    M, shift = terms(A)
    return diagonal(M, offset) + (base.where(False, shift, 0) if offset else shift)[..., None]
