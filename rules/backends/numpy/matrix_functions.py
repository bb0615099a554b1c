"""What the functions of a general matrix need on NumPy. SciPy is imported on first use."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends.arrays import Array

__all__ = ["largest_if_known", "schur"]


def schur(A: Array) -> tuple[Array, Array]:
    """A complex upper triangular T and a unitary Q with A = Q T Qᴴ. A is finite and not empty."""
    import scipy.linalg

    def factor(a: Array) -> tuple[Array, Array]:
        return scipy.linalg.schur(a, "complex", check_finite=False)

    A = A.astype(np.promote_types(A.dtype, np.complex64))
    return np.vectorize(factor, [A.dtype] * 2, signature="(n,n)->(n,n),(n,n)")(A)


def largest_if_known(counts: Array) -> int:
    """The largest of some whole numbers, or 0 where a tracer or a batch hides their values."""
    return int(counts.max())


def jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, as one program in a library that would otherwise compile each of its operations."""
    return f
