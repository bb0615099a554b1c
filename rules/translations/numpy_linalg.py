"""Translations of NumPy's linear algebra, and those that `jax.numpy` shares."""

from typing import Any

import numpy as np

from rules import base, linalg
from rules.authoring import Array, Numeric, Option, axes_of, floating, is_complex, promote, untraced
from rules.linalg.factorizations.hermitian_eigenvalues import lapack_eigh
from rules.linalg.factorizations.singular_values import lapack_svd
from rules.translations import Translations, matrices, same, uncovered
from rules.translations.matrices import is_lower, mirrored, over_axes
from rules.translations.numpy_like import ravel
from rules.translations.signs import eigh_as, is_numpy, svd_as


def norm(x: Array, ord: Any = None, axis: Option = None, keepdims: bool = False) -> Array:
    """A vector norm over one axis, and a matrix norm over two."""
    if axis is None and ord is None:
        return linalg.norm(x, 2, keepdims=keepdims)
    given = range(x.ndim) if axis is None else axis if isinstance(axis, (tuple, list)) else [axis]
    axes = axes_of("linalg.norm", tuple(given), x.ndim)
    if len(axes) not in (1, 2):
        raise ValueError(f"linalg.norm: with an order or axes, expected 1 or 2 axes: {len(axes)}")
    if ord is None or len(axes) == 1:
        return linalg.norm(x, 2 if ord is None else ord, axis=axes, keepdims=keepdims)
    return matrices.matrix_norm(x, ord, given, keepdims)


def _dot(a: Numeric, b: Numeric) -> Array:
    return matrices.inner(a, b, -2)


def _inner(a: Numeric, b: Numeric, /) -> Array:
    return matrices.inner(a, b)


def _vdot(a: Numeric, b: Numeric, /) -> Array:
    return linalg.vecdot(ravel(a), ravel(b))


def _outer(a: Numeric, b: Numeric) -> Array:
    return linalg.outer(ravel(a), ravel(b))


def _tensordot(a: Array, b: Array, axes: Option = 2) -> Array:
    return linalg.tensordot(a, b, axes)


def _vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """A non-negative `axis` is counted in each array, before they are broadcast."""
    if axis < 0:
        return linalg.vecdot(x1, x2, axis=axis)
    return linalg.vecdot(base.moveaxis(x1, axis, -1), base.moveaxis(x2, axis, -1))


def _cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = base.moveaxis(a, axisa, -1), base.moveaxis(b, axisb, -1)
    if 2 in (a.shape[-1], b.shape[-1]):
        uncovered("cross", length=2)
    return base.moveaxis(linalg.cross(a, b), -1, axisc)


def _linalg_cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    return _cross(x1, x2, axis=axis)


def _diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return over_axes("diagonal", linalg.diagonal, a, (axis1, axis2), offset=offset)


def _trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return over_axes("trace", linalg.trace, a, (axis1, axis2), offset=offset, dtype=dtype)


def _solve(a: Array, b: Array) -> Array:
    return linalg.solve(a, b)


def qr(a: Array, mode: str = "reduced") -> Any:
    if mode == "r":
        return linalg.qr(a).R
    return (
        linalg.qr(a, mode=mode) if mode in ("reduced", "complete") else uncovered("qr", mode=mode)
    )


def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return lapack_svd(a, full_matrices=bool(full_matrices)) if compute_uv else linalg.svdvals(a)


PRODUCTS: Translations = {
    **same(linalg, "matmul einsum"),
    "dot": _dot,
    "inner": _inner,
    "vdot": _vdot,
    "vecdot": _vecdot,
    "tensordot": _tensordot,
}
"""Those of the main namespace to which JAX adds `precision`."""

ARRAYS: Translations = {
    **same(linalg, "kron diag matrix_transpose"),
    "outer": _outer,
    "cross": _cross,
    "diagonal": _diagonal,
    "trace": _trace,
}
"""The rest of the main namespace."""

LINALG_PRODUCTS: Translations = {
    **same(linalg, "matmul"),
    "vecdot": _vecdot,
    "tensordot": _tensordot,
    "multi_dot": matrices.multi_dot,
}

LINALG: Translations = {
    **same(linalg, "det slogdet vector_norm outer trace diagonal matrix_transpose"),
    "norm": norm,
    "matrix_norm": lambda x, /, *, keepdims=False, ord="fro": matrices.matrix_norm(
        x, ord, (-2, -1), keepdims
    ),
    "cross": _linalg_cross,
    "matrix_power": lambda a, n: linalg.matrix_power(a, n),
    "inv": lambda a: linalg.inv(a),
    "solve": _solve,
    "qr": qr,
    "svdvals": lambda x, /: linalg.svdvals(x),
}


def _cholesky(a: Array, /, *, upper: bool = False) -> Array:
    return linalg.cholesky(mirrored("cholesky", a, not upper), upper=upper)


def _svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = mirrored("svd", a, True) if hermitian else a
    found = svd(a, full_matrices, compute_uv)
    if not (hermitian and compute_uv and is_numpy(a)):
        return found
    return svd_as(lambda H: np.linalg.svd(H, hermitian=True), found, a)


def _eigh(a: Array, UPLO: str = "L") -> Any:
    lower = is_lower("eigh", UPLO)
    found = lapack_eigh(a := mirrored("eigh", a, lower))
    return (
        found if lower or not is_numpy(a) else eigh_as(lambda H: np.linalg.eigh(H, "U"), found, a)
    )


def _pinv(a: Array, rcond: Option = None, hermitian: bool = False, *, rtol: Any = ...) -> Array:
    if rcond is not None and rtol is not ...:
        raise ValueError("pinv: give rcond or rtol, not both")
    if rtol is ...:
        rtol = 1e-15 if rcond is None else rcond
    return linalg.pinv(mirrored("pinv", a, True) if hermitian else a, rtol=rtol)


def _lstsq(a: Array, b: Array, rcond: Option = None) -> tuple:
    """NumPy solves in double precision, and its default cut-off is that of double precision."""
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise ValueError(f"lstsq: expected one system, not shapes {a.shape} and {b.shape}")
    dtype = promote(*map(floating, untraced((a, b))))[0].dtype
    a, b = (base.astype(z, np.promote_types(z.dtype, np.float64)) for z in (a, b))
    (m, n), eps, s = a.shape, matrices.epsilon(a), linalg.svdvals(a)
    rtol = eps / 2 if rcond is not None and not 0 < rcond < 1 else rcond
    x = matrices.least_squares(a, b, rtol)
    rank = matrices.rank(s, max(m, n) * eps if rtol is None else rtol)
    errors = ravel(matrices.residuals(a, x, b)) if rank == n < m else s[:0]
    real = np.finfo(dtype).dtype
    return base.astype(x, dtype), base.astype(errors, real), np.int32(rank), base.astype(s, real)


def has_real_spectrum(a: Array, w: Array) -> bool:
    return not (is_complex(untraced(a)) or untraced(w).imag.any())


def _drops_imaginary_parts(a: Array, w: Array) -> bool:
    """Whether NumPy would return these eigenvalues as real, which depends on its version."""
    return has_real_spectrum(a, w) and not is_complex(np.linalg.eigvals([[1.0]]))


def _eig(a: Array) -> Any:
    found: Any = linalg.eig(a)
    return found._make(map(base.real, found)) if _drops_imaginary_parts(a, found[0]) else found


def _eigvals(a: Array) -> Array:
    w = linalg.eigvals(a)
    return base.real(w) if _drops_imaginary_parts(a, w) else w


NUMPY_ONLY: Translations = {
    "cholesky": _cholesky,
    "eigh": _eigh,
    "eigvalsh": lambda a, UPLO="L": linalg.eigvalsh(
        mirrored("eigvalsh", a, is_lower("eigvalsh", UPLO))
    ),
    "svd": _svd,
    "pinv": _pinv,
    "lstsq": _lstsq,
    "eig": _eig,
    "eigvals": _eigvals,
}
"""Where JAX differs. A Hermitian matrix is read from one triangle."""
