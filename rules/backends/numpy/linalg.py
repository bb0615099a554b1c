"""Factorizations and products on NumPy. SciPy is imported on first use."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends.arrays import Array

__all__ = [
    "along_batch",
    "by_stack_size",
    "contiguous",
    "entries",
    "from_entries",
    "lu_factor",
    "lu_inverse",
    "packed",
    "small_matmul",
    "stack_size",
]


eye = np.eye


matmul = np.matmul
"""A product in the full precision of the dtype, whatever the library's global settings."""


def lapack(name: str, A: Array) -> Callable[..., Any]:
    """SciPy's wrapper of the LAPACK routine of this name, for A's dtype."""
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, (A,))


def over_batch(f: Callable[..., Array], signature: str, *arrays: Array) -> Array:
    """`f` of the arrays, by `np.vectorize` if they have batch axes. That outlasts a small solve."""
    if [x.ndim for x in arrays] == _core_ndims(signature):
        return np.ascontiguousarray(f(*arrays))
    return np.vectorize(f, signature=signature)(*arrays)


def _core_ndims(signature: str) -> list[int]:
    return [axes.count(",") + 1 for axes in signature.partition("->")[0].split("),")]


def lu_factor(A: Array) -> tuple[Array, Array]:
    """Packed LU factors and zero-based row swaps. Singular input is not an error."""
    getrf = lapack("getrf", A)
    factor = np.vectorize(lambda a: getrf(a)[:2], [A.dtype, np.int32], signature="(m,n)->(m,n),(k)")
    if A.size == 0:
        return A, np.zeros((*A.shape[:-2], min(A.shape[-2:])), np.int32)
    return getrf(A)[:2] if A.ndim == 2 else factor(A)


def lu_solve(lu: Array, pivots: Array, B: Array, adjoint: bool) -> Array:
    """A⁻¹ B, or A⁻ᴴ B, from the results of `lu_factor(A)`."""
    getrs = lapack("getrs", lu)

    def solve(a: Array, p: Array, b: Array) -> Array:
        # SciPy makes the pivots one-based in place while LAPACK runs, even if they are read-only.
        return getrs(a, p.copy(), b, trans=2 * adjoint)[0]

    return over_batch(solve, "(n,n),(n),(n,k)->(n,k)", lu, pivots, B)


def lu_inverse(lu: Array, pivots: Array) -> Array:
    """The inverse from `lu_factor`'s results. It is not finite if a pivot is zero."""
    if lu.size == 0:
        return lu
    return lu_solve(lu, pivots, eye(lu.shape[-1], dtype=lu.dtype), False)


def entries(A: Array) -> list[list[Array]]:
    """A stack of small matrices as nested lists, in which `[i][j]` is the array `A[..., i, j]`.

    Each array is laid out for fast arithmetic across the batch.
    """
    return [list(row) for row in np.ascontiguousarray(np.moveaxis(A, (-2, -1), (0, 1)))]


def along_batch(A: Array) -> Array:
    """The same stack of matrices, with the batch innermost in memory where that can be chosen."""
    if type(A) is not np.ndarray:
        return A
    return np.moveaxis(contiguous(np.moveaxis(A, (-2, -1), (0, 1))), (0, 1), (-2, -1))


def contiguous(x: Array) -> Array:
    """The same array in the usual order of memory, as a caller expects it."""
    # The arrays of a tracer or of a plugged-in framework come here too, and stay as they are.
    return np.ascontiguousarray(x) if type(x) is np.ndarray else x


def from_entries(rows: list[list[Array]]) -> Array:
    """The reverse of `entries`."""
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def stack_size(A: Array) -> float:
    """The number of matrices in A, counting the axes that `vmap` hides, or inf if it is symbolic.

    The matrices must not be empty.
    """
    return math.prod(A.shape[:-2])


def by_stack_size(least: int, many: Any, few: Any, *arrays: Array, **options: object) -> Any:
    """Call `many` if the first array holds at least `least` matrices, and else `few`.

    Either gets `*arrays, **options`. The count includes a `vmap` that is applied after tracing.
    Nothing differentiates either function. `many` must be a module-level function, and the options
    must be literals.
    """
    return (many if stack_size(arrays[0]) >= least else few)(*arrays, **options)


packed = from_entries
"""Like `from_entries`, with the batch innermost in memory, which suits more work on entries."""


def small_matmul(A: Array, B: Array) -> Array:
    """`matmul` for many small matrices. The result may have the memory layout of `along_batch`."""
    return np.einsum("...ik,...kj->...ij", along_batch(A), along_batch(B))
