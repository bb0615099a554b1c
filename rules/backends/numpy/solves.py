"""Factorizations and the solves that use them, on NumPy. SciPy is imported on first use.

The arrays of one solve are not empty, share a dtype, and have batch axes that broadcast. With a
zero pivot it may return anything.
"""

import numpy as np

from rules.backends.arrays import Array
from rules.backends.numpy.linalg import lapack, over_batch
from rules.backends.numpy.linalg import lu_solve as lu_solve

__all__ = [
    "cholesky",
    "cholesky_inverse",
    "lu_solve",
    "plu",
    "solve_triangular",
    "solve_tridiagonal",
]


def solve_triangular(A: Array, B: Array, lower: bool, unit: bool) -> Array:
    """A⁻¹ B. It reads one triangle of A, and not its diagonal if `unit`."""
    trtrs = lapack("trtrs", A)
    return over_batch(
        lambda a, b: trtrs(a, b, lower=lower, unitdiag=unit)[0], "(n,n),(n,k)->(n,k)", A, B
    )


def solve_tridiagonal(lower: Array, diagonal: Array, upper: Array, B: Array) -> Array:
    """Solve a tridiagonal system with pivoting.

    A zero pivot gives NaN. It needs n > 2, and the same batch axes on all four arrays.
    """
    gtsv = lapack("gtsv", B)

    def solve(*arrays: Array) -> Array:
        *_, X, failed = gtsv(*arrays)
        return X * np.nan if failed else X

    return np.vectorize(solve, signature="(m),(n),(m),(n,k)->(n,k)")(lower, diagonal, upper, B)


def cholesky(A: Array) -> Array:
    """The lower factor of a Hermitian matrix. Failure leaves a NaN on its diagonal."""
    potrf = lapack("potrf", A)

    def factor(a: Array) -> Array:
        L, failed = potrf(a, lower=True)
        return L * np.nan if failed else L

    return over_batch(factor, "(n,n)->(n,n)", A)


def cholesky_inverse(L: Array) -> Array:
    """(L Lᴴ)⁻¹, for an L that is zero above its diagonal."""
    potri = lapack("potri", L)
    X = over_batch(lambda a: potri(a, lower=True)[0], "(n,n)->(n,n)", L)
    return X + np.tril(X, -1).conj().mT


def plu(A: Array) -> tuple[Array, Array, Array]:
    """P, L and U with A = P L U. P may be real for a complex A."""
    from scipy.linalg import lu

    return lu(A, check_finite=False)
