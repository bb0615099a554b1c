"""Stacks of small matrices that keep their shape, but lie in memory with the batch innermost.

Elementwise operations keep that order. So a formula in whole matrices runs along the batch, as
one in entries does, and need not be written twice.
"""

import functools
import math
from collections.abc import Callable

from rules._internal import routines
from rules.authoring import Array, is_complex, matmul
from rules.linalg.small.entrywise import is_small_batch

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


def laid_out(A: Array) -> Array:
    """A, with the batch innermost in memory if it is a long stack."""
    return routines.along_batch(A) if is_long_stack(A) else A


def laid_out_like(A: Array, w: Array) -> Array:
    """The vectors w, one for each matrix of A, with the batch innermost if A is a long stack."""
    return routines.along_batch(w[..., None, :])[..., 0, :] if is_long_stack(A) else w


def _product(A: Array, B: Array) -> Array:
    A, B = routines.along_batch(A), routines.along_batch(B)
    C = A[..., :, :1] * B[..., :1, :]
    for k in range(1, A.shape[-1]):
        column, row = A[..., :, k : k + 1], B[..., k : k + 1, :]
        C = routines.add_product(C, column, row, sign=1, overwrite=True)
    return C


def batch_last_matmul(*factors: Array) -> Array:
    """The product from left to right. For long stacks, the result has the batch innermost."""
    if all(map(is_long_stack, factors)):
        return functools.reduce(_product, factors)
    return matmul(*factors)
