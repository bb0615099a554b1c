"""Long stacks of small matrices, on which formulas in whole matrices are compiled."""

import functools
import math
from collections.abc import Callable

from rules import authoring
from rules._internal import routines
from rules.authoring import Array, is_complex
from rules.linalg import matrices
from rules.linalg.small.entrywise import fused_if_small, is_small_batch

MANY = 2048
"""The number of matrices from which sweeps of rotations cost less than LAPACK."""


def is_long_stack(A: Array, least: int = MANY) -> bool:
    """Whether A is enough small real square matrices to be decomposed by rotations.

    A batch of symbolic size may turn out short.
    """
    return is_small_batch(A, least) and routines.stack_size(A) < math.inf and not is_complex(A)


Decomposition = Callable[[Array], tuple[Array, ...]]


def decomposed(
    by_rotations: Decomposition, by_lapack: Decomposition, A: Array
) -> tuple[Array, ...]:
    """`by_rotations(A)` if A is a long stack, counting a later `vmap`, else `by_lapack(A)`."""
    if is_long_stack(A, least=1):
        return routines.by_stack_size(MANY, by_rotations, by_lapack, A)
    return by_lapack(A)


def _product(A: Array, B: Array) -> Array:
    """A sum of outer products, with the batch innermost, which elementwise operations keep."""
    A, B = routines.along_batch(A), routines.along_batch(B)
    C = A[..., :, :1] * B[..., :1, :]
    for k in range(1, A.shape[-1]):
        column, row = A[..., :, k : k + 1], B[..., k : k + 1, :]
        C = routines.add_product(C, column, row, sign=1, overwrite=True)
    return C


@fused_if_small
def matmul(*factors: Array) -> Array:
    """The product from left to right. For long stacks it avoids BLAS, and may not be contiguous."""
    if all(map(is_long_stack, factors)):
        return functools.reduce(_product, factors)
    return authoring.matmul(*factors)


@fused_if_small
def contiguous(A: Array) -> Array:
    """`routines.contiguous`, for a stack that is not. Compiled, it is several times as fast."""
    return routines.contiguous(A)


hermitian_part = fused_if_small(matrices.hermitian_part)
