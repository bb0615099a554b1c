"""The Schur form, and what its derivative needs, by LAPACK.

A function that returns a list takes stacks of NumPy matrices, not empty, for `call_on_host`.
"""

import functools

import numpy as np

from rules.authoring import Array

_MARGIN = 16
"""A gap counts only if it is this many times the rounding error of its two eigenvalues."""


def _factors(A: Array) -> tuple[Array, Array]:
    import scipy.linalg

    if not np.isfinite(A).all():
        return (np.full_like(A, np.nan),) * 2
    return scipy.linalg.schur(A, check_finite=False)


def stacked_factors(A: Array) -> list[Array]:
    """T and Z along a new axis. They are real if A is, and NaN if it is not finite."""
    each = np.vectorize(_factors, [A.dtype] * 2, signature="(n,n)->(n,n),(n,n)")
    return [np.stack(each(A), axis=-3)]


def _eigenvalue_errors(T: Array, Z: Array, A: Array, eps: float) -> tuple[Array, Array]:
    """The eigenvalues, and how far rounding may have moved each.

    A change E in T moves an eigenvalue with vectors x and y by yᴴ E x / yᴴ x. Here E is the
    factorization's residual and the rounding of A, taken entry by entry so that a small decoupled
    block is judged on its own scale.
    """
    import scipy.linalg

    weights = abs(Z) ** 2
    variances = abs(Z.conj().T @ A @ Z - T) ** 2 + eps**2 * (weights.T @ abs(A) ** 2 @ weights)
    w, Y, X = scipy.linalg.eig(T, left=True, check_finite=False)
    spreads = np.sum(abs(Y) ** 2 * (variances @ abs(X) ** 2), axis=0) ** 0.5
    return w, spreads / abs(np.sum(Y.conj() * X, axis=0))


def _scaled_spectrum(T: Array, Z: Array, A: Array) -> tuple[Array, Array, Array]:
    """T, its eigenvalues and their errors, in double precision and over A's largest entry."""
    eps, wide = float(np.finfo(T.dtype).eps), np.promote_types(T.dtype, np.float64)
    unit = max(abs(A).max(), np.finfo(T.dtype).tiny)
    T, Z, A = T.astype(wide) / unit, Z.astype(wide), A.astype(wide) / unit
    return T, *_eigenvalue_errors(T, Z, A, eps)


def _is_smooth(T: Array, Z: Array, A: Array) -> bool:
    if not np.isfinite(T).all():
        return False
    T, w, errors = _scaled_spectrum(T, Z, A)
    apart = abs(w[:, None] - w) > _MARGIN * (errors[:, None] + errors)
    # Every rotation of a block [[a, b], [-b, a]] is in standard form, so none is singled out.
    below, above = np.diagonal(T, -1), np.diagonal(T, 1)
    starts = np.flatnonzero(below)
    nearest = abs(w - (T[starts, starts] + 1j * abs(below * above)[starts] ** 0.5)[:, None])
    fixed = abs(below + above)[starts] > 2 * _MARGIN * errors[nearest.argmin(axis=1)]
    return bool((apart | np.eye(len(T), dtype=bool)).all() and fixed.all())


def smoothness(T: Array, Z: Array, A: Array) -> list[Array]:
    """For each matrix, with both axes kept: 1 if its factors have a derivative, and else NaN."""
    with np.errstate(all="ignore"):
        smooth = np.vectorize(_is_smooth, [bool], signature="(n,n),(n,n),(n,n)->()")(T, Z, A)
    return [np.where(smooth, 1, np.nan)[..., None, None]]


@np.errstate(all="ignore")
def has_only_subspaces(T: Array, Z: Array, A: Array, count: int) -> bool:
    """Whether one matrix's factors have no derivative, but its first `count` eigenvalues are apart.

    The span of their columns of Z then has one.
    """
    if not (0 < count < len(T) and np.isfinite(T).all()) or _is_smooth(T, Z, A):
        return False
    T, w, errors = _scaled_spectrum(T, Z, A)
    gaps = abs(w[:count, None] - w[count:])
    return bool((gaps > _MARGIN * (errors[:count, None] + errors[count:])).all())


def _sylvester(T22: Array, T11: Array, F: Array, adjoint: bool) -> Array:
    """X with T22 X - X T11 = F, or the same with the adjoints of both matrices."""
    from scipy.linalg import get_lapack_funcs

    op = "C" if adjoint else "N"
    X, scale, perturbed = get_lapack_funcs("trsyl", (F,))(T22, T11, F, op, op, -1)
    return X * np.nan if perturbed else X / scale


def _below_blocks(T: Array, F: Array, adjoint: bool) -> Array:
    """The lower left quarter solves a Sylvester equation, and the diagonal ones recurse."""
    n, X = len(T), np.zeros_like(F)
    k = n // 2 + int(n > 1 and T[n // 2, n // 2 - 1] != 0)  # A 2×2 block is never cut.
    if k in (0, n):
        return X
    T11, T12, T22 = T[:k, :k], T[:k, k:], T[k:, k:]
    if adjoint:
        X11 = X[:k, :k] = _below_blocks(T11, F[:k, :k], adjoint)
        X22 = X[k:, k:] = _below_blocks(T22, F[k:, k:], adjoint)
        H = T12.conj().T
        X[k:, :k] = _sylvester(T22, T11, F[k:, :k] - H @ X11 + X22 @ H, adjoint)
    else:
        X21 = X[k:, :k] = _sylvester(T22, T11, F[k:, :k], adjoint)
        X[:k, :k] = _below_blocks(T11, F[:k, :k] - T12 @ X21, adjoint)
        X[k:, k:] = _below_blocks(T22, F[k:, k:] + X21 @ T12, adjoint)
    return X


def solve_commutator(T: Array, F: Array, adjoint: bool) -> list[Array]:
    """The X below T's diagonal blocks for which T X - X T, or Tᴴ X - X Tᴴ, equals F there."""
    solve = functools.partial(_below_blocks, adjoint=adjoint)
    with np.errstate(all="ignore"):
        return [np.vectorize(solve, [F.dtype], signature="(n,n),(n,n)->(n,n)")(T, F)]
