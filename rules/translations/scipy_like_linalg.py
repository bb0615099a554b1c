"""Translations of `scipy.linalg` that `jax.scipy.linalg` shares.

The `overwrite` options are ignored, since they only permit an overwrite. So is `check_finite`, as
in JAX. `scipy_linalg.py` adds that check for SciPy.
"""

from typing import Any

from rules import base, linalg
from rules.authoring import Array
from rules.translations import Translations, numpy_linalg, uncovered
from rules.translations.matrices import constant, mirrored


def _cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return linalg.cholesky(mirrored("cholesky", a, lower), upper=not lower)


def _cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The other triangle, which SciPy leaves unspecified, is zero."""
    return _cholesky(a, lower), lower


def _lu(
    a: Array,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple:
    P, *factors = linalg.lu(a, permute_l, p_indices=p_indices)
    if permute_l:
        return P, *factors
    return base.astype(constant(P), "int32") if p_indices else constant(P).real, *factors


def _qr(
    a: Array,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple:
    if pivoting or mode not in ("full", "r", "economic"):
        uncovered("qr", mode=mode, pivoting=pivoting)
    Q, R = linalg.qr(a, mode="reduced" if mode == "economic" else "complete")
    return (R,) if mode == "r" else (Q, R)


def _svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """The drivers differ only in rounding, and in the signs that are free."""
    if lapack_driver not in ("gesdd", "gesvd"):
        uncovered("svd", lapack_driver=lapack_driver)
    found = numpy_linalg.svd(a, full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


LINALG: Translations = {
    "det": lambda a, overwrite_a=False, check_finite=True: linalg.det(a),
    "inv": lambda a, overwrite_a=False, check_finite=True: linalg.inv(a),
    "cholesky": _cholesky,
    "cho_factor": _cho_factor,
    "lu": _lu,
    "qr": _qr,
    "svd": _svd,
    "polar": lambda a, side="right": tuple(linalg.polar(a, side)),
    "expm": lambda A: linalg.expm(A),
}
