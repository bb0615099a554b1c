"""The Cholesky factor of a large matrix's Hermitian part, which is never formed."""

from rules._internal import is_framework_array, routines
from rules.authoring import Array, conj, matmul, namespace
from rules.linalg.matrices import adjoint
from rules.linalg.solves.general import cholesky_factor

_PANEL = 128


def factor_by_panels(A: Array) -> Array:
    """`cholesky_factor` of a constant. Forming the Hermitian part would take as long again.

    The rows of Lᵀ are found a panel at a time, from the same rows and columns of A.
    """
    # NumPy and SciPy each have their own BLAS threads, which are slow to take turns.
    if (
        A.ndim > 2
        or not (is_framework_array(A) and routines.are_plain(A))
        or (n := A.shape[-1]) < 4 * _PANEL
    ):
        return cholesky_factor(A)
    U = namespace(A).zeros(A.shape, dtype=A.dtype, device=routines.device(A))
    for start in range(0, n, _PANEL):
        end = start + _PANEL
        S = conj(A[start:end, start:]) * 0.5 + (A[start:, start:end] * 0.5).mT
        S = S - matmul(adjoint(U[:start, start:end]), U[:start, start:])
        L = routines.cholesky(S[:, :_PANEL])
        U[start:end, start:end] = adjoint(L)
        if end < n:
            U[start:end, end:] = routines.solve_triangular(L, S[:, _PANEL:], lower=True, unit=False)
    return U.mT
