"""Registers the translations of `scipy.linalg`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from rules import base, linalg
from rules.authoring import Array, Numeric, Option, floating, is_complex, untraced
from rules.core.values.trees import atoms
from rules.linalg.factorizations.hermitian_eigenvalues import lapack_eigh
from rules.translations import (
    Translation,
    Translations,
    add_translations,
    matrices,
    numpy_linalg,
    uncovered,
)
from rules.translations.matrices import mirrored
from rules.translations.numpy_like import ravel
from rules.translations.scipy_like_linalg import LINALG
from rules.translations.scipy_matrices import MATRICES
from rules.translations.signs import eigh_as, is_numpy, svd_as


def _checking_finite(name: str, translation: Translation) -> Translation:
    signature = inspect.signature(translation)

    @functools.wraps(translation)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if signature.bind(*args, **kwargs).arguments.get("check_finite", True):
            arrays = [x for x in atoms(untraced((args, kwargs))) if isinstance(x, np.ndarray)]
            if not all(np.isfinite(x).all() for x in arrays):
                raise ValueError(f"scipy.linalg.{name}: array must not contain infs or NaNs")
        return translation(*args, **kwargs)

    return checked if "check_finite" in signature.parameters else translation


def _norm(
    a: Array,
    ord: Any = None,
    axis: Option = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Array:
    return numpy_linalg.norm(a, ord, axis, keepdims)


def _solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    if assume_a in ("upper triangular", "lower triangular"):
        return linalg.solve_triangular(a, b, int(transposed), assume_a == "lower triangular")
    if assume_a in ("sym", "symmetric", "her", "hermitian", "pos", "positive definite"):
        a = mirrored("solve", a, lower, hermitian=not assume_a.startswith("sym"))
    elif assume_a not in (None, "gen", "general"):
        uncovered("scipy.linalg.solve", assume_a=assume_a)
    a = linalg.matrix_transpose(a) if transposed else a
    return linalg.solve(a, b, assume_a="pos" if str(assume_a).startswith("pos") else "gen")


def _solve_triangular(
    a: Array,
    b: Array,
    trans: Option = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    return linalg.solve_triangular(a, b, trans, lower, unit_diagonal)


def _cho_solve(
    c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    return linalg.cho_solve(c_and_lower, b)


def _lapack_dtype(*arrays: Array) -> Any:
    """The dtype in which SciPy computes, which decides its cut-offs."""
    return scipy.linalg.find_best_blas_type(untraced(arrays))[1]


def _pinv(
    a: Array,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The two tolerances add up."""
    if any(np.any(tol < 0) for tol in (atol, rtol) if tol is not None):
        raise ValueError("scipy.linalg.pinv: atol and rtol must not be negative")
    cut: Any = max(a.shape[-2:]) * float(np.finfo(_lapack_dtype(a)).eps) if rtol is None else rtol
    cut = cut + matrices.relative(atol, a) if atol else cut
    inverse = linalg.pinv(a, rtol=cut)
    if not return_rank:
        return inverse
    return inverse, matrices.rank(linalg.svdvals(untraced(a)), np.asarray(cut)[..., None])


def _lstsq(
    a: Array,
    b: Array,
    cond: Option = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple:
    if a.ndim != 2 or b.ndim > 2 or lapack_driver not in (None, "gelsd", "gelss"):
        uncovered("scipy.linalg.lstsq", ndim=(a.ndim, b.ndim), lapack_driver=lapack_driver)
    dtype = _lapack_dtype(a, b)
    a, b = (z if z.dtype == dtype else base.astype(z, dtype) for z in (a, b))
    rtol = matrices.epsilon(a) if cond is None or cond < 0 else cond
    if lapack_driver != "gelss" and cond is not None and not 0 < cond < 1:
        rtol = matrices.epsilon(a) / 2
    x, s = matrices.least_squares(a, b, rtol), linalg.svdvals(a)
    (m, n), rank = a.shape, int(matrices.rank(s, rtol))
    return x, matrices.residuals(a, x, b) if rank == n < m else ravel(x)[:0], rank, s


def _eig(
    a: Array,
    b: None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    if left:
        uncovered("scipy.linalg.eig", left=left)
    if not right:
        return linalg.eigvals(a)
    w, V = linalg.eig(a)
    return w, base.real(V) if numpy_linalg.has_real_spectrum(a, w) else V


def _eigvals(
    a: Array, b: None = None, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return linalg.eigvals(a)


def _pencil(name: str, a: Array, b: Array | None, lower: bool, type: int) -> list[Array]:
    if type != 1:
        uncovered(f"scipy.linalg.{name}", type=type)
    return [mirrored(name, M, lower) for M in (a, b) if M is not None]


def _eigvalsh(
    a: Array,
    b: Array | None = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
) -> Array:
    return linalg.eigvalsh(*_pencil("eigvalsh", a, b, lower, type))


def _eigh(
    a: Array,
    b: Array | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
) -> Any:
    given = _pencil("eigh", a, b, lower, type)
    if eigvals_only:
        return linalg.eigvalsh(*given)
    found = lapack_eigh(*given)
    # Where b is not definite ours are NaN, and SciPy would raise.
    if is_numpy(*given) and np.isfinite(untraced(found[0])).all():
        found = eigh_as(functools.partial(scipy.linalg.eigh, lower=lower), found, *given)
    return tuple(found)


def _svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    found = LINALG["svd"](a, full_matrices, compute_uv, lapack_driver=lapack_driver)
    if lapack_driver == "gesdd" or not (compute_uv and is_numpy(a)):
        return found
    return svd_as(lambda A: scipy.linalg.svd(A, full_matrices, lapack_driver="gesvd"), found, a)


def _complex_if_need_be(f: Callable[[Array], Array], A: Array) -> Array:
    """A real matrix with a negative eigenvalue has a complex root and logarithm."""
    y = f(A)
    if is_complex(untraced(A)) or not np.isnan(untraced(y)).any():
        return y
    return f(base.astype(A, np.promote_types(y.dtype, np.complex64)))


def _solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    return linalg.solve_sylvester(a, b, q)


def _solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    return linalg.solve_continuous_lyapunov(a, q)


def _solve_discrete_lyapunov(a: Array, q: Array, method: Option = None) -> Array:
    return linalg.solve_discrete_lyapunov(a, q, method)


def _riccati(f: Callable[..., Array]) -> Translation:
    """SciPy refuses a `q` or an `r` that is not Hermitian, where `f` reads the Hermitian part."""

    def translation(
        a: Numeric,
        b: Numeric,
        q: Numeric,
        r: Numeric,
        e: Numeric | None = None,
        s: Numeric | None = None,
        balanced: Option = True,
    ) -> Array:
        X = f(a, b, q, r, e, s, balanced)
        for name, M in {"q": untraced(q), "r": untraced(r)}.items():
            if isinstance(M, np.ndarray) and M.ndim > 1 and M.size:
                M = floating(M)
                skew, size = (np.linalg.norm(Z, 1, axis=(-2, -1)) for Z in (M - M.conj().mT, M))
                if np.any(skew > 100 * np.spacing(size)):
                    raise ValueError(f"scipy.linalg.{f.__name__}: {name} must be Hermitian")
        return X

    return translation


def _solve_banded(
    l_and_u: Option,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    return linalg.solve(linalg.Banded(ab, *l_and_u), b)


MEANINGS: Translations = {
    "solve_banded": _solve_banded,
    **LINALG,
    **MATRICES,
    "svd": _svd,
    "norm": _norm,
    "solve": _solve,
    "solve_triangular": _solve_triangular,
    "cho_solve": _cho_solve,
    "pinv": _pinv,
    "lstsq": _lstsq,
    "svdvals": lambda a, overwrite_a=False, check_finite=True: linalg.svdvals(a),
    "eig": _eig,
    "eigvals": _eigvals,
    "eigh": _eigh,
    "eigvalsh": _eigvalsh,
    "sqrtm": lambda A: _complex_if_need_be(linalg.sqrtm, A),
    "logm": lambda A: _complex_if_need_be(linalg.logm, A),
    "solve_sylvester": _solve_sylvester,
    "solve_continuous_lyapunov": _solve_continuous_lyapunov,
    "solve_discrete_lyapunov": _solve_discrete_lyapunov,
    "solve_continuous_are": _riccati(linalg.solve_continuous_are),
    "solve_discrete_are": _riccati(linalg.solve_discrete_are),
}

add_translations(
    "scipy.linalg", scipy.linalg, {n: _checking_finite(n, f) for n, f in MEANINGS.items()}
)
