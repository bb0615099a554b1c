"""Translations of JAX's linear algebra, where they are not NumPy's or SciPy's."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp

from rules import base, linalg
from rules.authoring import Array, Option
from rules.linalg.factorizations.hermitian_eigenvalues import lapack_eigh
from rules.translations import (
    Translation,
    Translations,
    matrices,
    numpy_linalg,
    scipy_like_linalg,
    uncovered,
)
from rules.translations.matrices import adjoint, is_lower, mirrored
from rules.translations.numpy_like import ravel
from rules.translations.signs import eigh_as, svd_as


def _with_precision(f: Translation) -> Translation:
    """Our products have the highest precision, which satisfies a request for any."""

    def translation(*args: Any, precision: Any = None, **kwargs: Any) -> Array:
        return f(*args, **kwargs)

    extra = inspect.signature(translation).parameters["precision"]
    parameters = [*inspect.signature(f).parameters.values(), extra]
    translation.__dict__["__signature__"] = inspect.Signature(parameters)
    return translation


def _at_any_precision(translations: Translations) -> Translations:
    return {name: _with_precision(f) for name, f in translations.items()}


def at_least_single(a: Array) -> Array:
    """Some of JAX's functions pass through complex numbers, which have no half precision."""
    return base.astype(a, jnp.float32) if a.dtype in (jnp.float16, jnp.bfloat16) else a


def _symmetrized(a: Array) -> Array:
    return a / 2 + adjoint(a) / 2


def _cholesky(a: Array, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    return linalg.cholesky(a if symmetrize_input else mirrored("cholesky", a, True), upper=upper)


def _eigh(a: Array, UPLO: str | None = None, symmetrize_input: bool = True) -> Any:
    lower = is_lower("eigh", UPLO or "L")
    a = a if symmetrize_input else mirrored("eigh", a, lower)
    found = lapack_eigh(a)
    return found if lower else eigh_as(lambda H: jnp.linalg.eigh(H, "U"), found, a)


def _eigvalsh(a: Array, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    lower = is_lower("eigvalsh", UPLO or "L")
    return linalg.eigvalsh(a if symmetrize_input else mirrored("eigvalsh", a, lower))


def _svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    found = numpy_linalg.svd(_symmetrized(a) if hermitian else a, full_matrices, compute_uv)
    if not (hermitian and compute_uv):
        return found
    return svd_as(lambda H: jnp.linalg.svd(H, hermitian=True), found, a)


def _threshold(x: Any) -> Any:
    """A cut-off as a constant. It may depend on the matrix, but moves the result only by jumps."""
    return jax.lax.stop_gradient(x) if isinstance(x, jax.Array) else x


def _pinv(a: Array, rtol: Option = None, hermitian: bool = False, *, rcond: Any = None) -> Array:
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: give rcond or rtol, not both")
    if rtol is None:
        rtol = 10 * max(a.shape[-2:]) * matrices.epsilon(a) if rcond is None else rcond
    return linalg.pinv(_symmetrized(a) if hermitian else a, rtol=_threshold(rtol))


def _lstsq(a: Array, b: Array, rcond: Option = None) -> tuple:
    """JAX's gives the residuals at any rank, unlike NumPy's."""
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise ValueError(f"lstsq: expected one system, not shapes {a.shape} and {b.shape}")
    dtype = jnp.result_type(a.dtype, b.dtype)
    a, b = (z if z.dtype == dtype else base.astype(z, dtype) for z in (a, b))
    eps, s = matrices.epsilon(a), linalg.svdvals(a)
    rtol = None if rcond is None else jnp.where(rcond < 0, eps, _threshold(rcond))
    # JAX keeps a singular value that equals the cut-off, and `pinv` drops it.
    rtol = None if rtol is None else rtol * (1 - eps)
    x = matrices.least_squares(a, b, rtol)
    rank = matrices.rank(s, max(a.shape) * eps if rtol is None else rtol)
    return x, ravel(matrices.residuals(a, x, b)), rank, s


FUNCTIONS: Translations = {**_at_any_precision(numpy_linalg.PRODUCTS), **numpy_linalg.ARRAYS}

LINALG: Translations = {
    **_at_any_precision(numpy_linalg.LINALG_PRODUCTS),
    **numpy_linalg.LINALG,
    "cholesky": _cholesky,
    "eigh": _eigh,
    "eigvalsh": _eigvalsh,
    "svd": _svd,
    "pinv": _pinv,
    "lstsq": _lstsq,
    "eig": lambda a: linalg.eig(a),
    "eigvals": lambda a: linalg.eigvals(a),
}


def _refuse_stacked_vectors(name: str, a: Array, b: Array) -> None:
    """Whether this `b` is a matrix or a stack of vectors depends on JAX's version."""
    if a.ndim == b.ndim + 1 > 2 and a.shape[-1] == b.shape[-1]:
        uncovered(f"jax.scipy.linalg.{name}", shapes=(a.shape, b.shape))


def _solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    debug: bool = False,
    check_finite: bool = True,
    assume_a: str = "gen",
) -> Array:
    """Only "pos" reads one triangle."""
    if assume_a in ("gen", "sym", "her"):
        return linalg.solve(a, b)
    if assume_a != "pos":
        uncovered("jax.scipy.linalg.solve", assume_a=assume_a)
    _refuse_stacked_vectors("solve", a, b)
    return linalg.solve(mirrored("solve", a, lower), b, assume_a="pos")


def _solve_triangular(
    a: Array,
    b: Array,
    trans: Option = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
) -> Array:
    _refuse_stacked_vectors("solve_triangular", a, b)
    return linalg.solve_triangular(a, b, trans, lower, unit_diagonal)


def _cho_solve(
    c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    _refuse_stacked_vectors("cho_solve", c_and_lower[0], b)
    return linalg.cho_solve(c_and_lower, b)


def _scipy_eigh(a: Array, b: None = None, lower: bool = True, eigvals_only: bool = False) -> Any:
    """JAX symmetrizes `a`, so `lower` changes only the signs of the vectors."""
    return linalg.eigvalsh(a) if eigvals_only else tuple(_eigh(a, "L" if lower else "U"))


def _sqrtm(A: Array) -> Array:
    """The result is complex, even where it could be real."""
    return linalg.sqrtm(base.astype(A, jnp.result_type(A.dtype, 1j)))


def _solve_sylvester(A: Array, B: Array, C: Array) -> Array:
    return linalg.solve_sylvester(*map(at_least_single, (A, B, C)))


def _polar(a: Array, side: str = "right", *, method: str = "qdwh") -> tuple:
    """The methods differ only in rounding."""
    if method not in ("qdwh", "svd"):
        uncovered("jax.scipy.linalg.polar", method=method)
    return tuple(linalg.polar(a, side))


def _tridiagonal_solve(dl: Array, d: Array, du: Array, b: Array) -> Array:
    """The first entry of `dl` and the last of `du` are not read."""
    return linalg.solve(linalg.Tridiagonal(dl[..., 1:], d, du[..., :-1]), b)


LAX: Translations = {"tridiagonal_solve": _tridiagonal_solve}
SCIPY: Translations = {
    **scipy_like_linalg.LINALG,
    "solve": _solve,
    "solve_triangular": _solve_triangular,
    "cho_solve": _cho_solve,
    "eigh": _scipy_eigh,
    "sqrtm": _sqrtm,
    "solve_sylvester": _solve_sylvester,
    "polar": _polar,
}
