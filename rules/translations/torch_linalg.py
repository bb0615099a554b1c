"""Translations of torch's solves and factorizations."""

from typing import Any

import torch

from rules import linalg
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Option,
    Reverse,
    branch,
    eye_like,
    frule,
    primitive,
    rrule,
    untraced,
)
from rules.linalg.factorizations.hermitian_eigenvalues import lapack_eigh
from rules.linalg.factorizations.singular_values import lapack_svd
from rules.translations import Translations, matrices, same, uncovered
from rules.translations.matrices import adjoint, constant, is_lower, mirrored
from rules.translations.signs import eigh_as


@primitive
def _assumed_hermitian(A: Array, *, name: str, lower: bool) -> Array:
    """torch reads one triangle, but differentiates as if it had read both."""
    return mirrored(name, A, lower)


@frule.register(_assumed_hermitian)
def _(dots: Dots, A: Array, **options: Any) -> Forward:
    return _assumed_hermitian(A, **options), dots[1]


@rrule.register(_assumed_hermitian)
def _(A: Array, **options: Any) -> Reverse:
    return _assumed_hermitian(A, **options), lambda H_bar: (NoTangent(), H_bar)


def _cholesky(input: Array, upper: bool = False) -> Array:
    return linalg.cholesky(_assumed_hermitian(input, name="cholesky", lower=not upper), upper=upper)


def _eigh(input: Array, UPLO: str = "L", *, split: bool | float = False) -> Any:
    """`split` is not torch's: `override` passes it, here and to `svd`."""
    lower = is_lower("eigh", UPLO)
    A = _assumed_hermitian(input, name="eigh", lower=lower)
    found = lapack_eigh(A, split=split)
    return found if lower else eigh_as(lambda H: torch.linalg.eigh(H, "U"), found, A)


def _eigvalsh(input: Array, UPLO: str = "L") -> Array:
    lower = is_lower("eigvalsh", UPLO)
    return linalg.eigvalsh(_assumed_hermitian(input, name="eigvalsh", lower=lower))


def _holds_vectors(A: Array, B: Array) -> bool:
    return B.ndim == 1 or tuple(B.shape) == tuple(A.shape[:-1])


def _solve(A: Array, B: Array, *, left: bool = True) -> Array:
    if not left:
        if _holds_vectors(A, B):
            uncovered("torch.linalg.solve", left=left, shapes=(tuple(A.shape), tuple(B.shape)))
        flip = linalg.matrix_transpose
        return flip(linalg.solve(flip(A), flip(B)))
    return linalg.solve(A, B[..., None])[..., 0] if _holds_vectors(A, B) else linalg.solve(A, B)


def _solve_triangular(
    input: Array, B: Array, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    if left:
        return linalg.solve_triangular(input, B, "N", not upper, unitriangular)
    flip = linalg.matrix_transpose
    return flip(linalg.solve_triangular(input, flip(B), "T", not upper, unitriangular))


def _cholesky_solve(input: Array, input2: Array, upper: bool = False) -> Array:
    return linalg.cho_solve((input2, not upper), input)


def _cholesky_inverse(input: Array, upper: bool = False) -> Array:
    return linalg.cho_solve((input, not upper), eye_like(untraced(input)))


def _pinv(
    input: Array,
    rcond: Option = None,
    hermitian: bool = False,
    *,
    atol: Any = None,
    rtol: Any = None,
) -> Array:
    """The larger tolerance holds. The default for `rtol` applies only where `atol` is 0."""
    if rcond is not None and (atol is not None or rtol is not None):
        raise ValueError("torch.linalg.pinv: give rcond, or atol and rtol, not both")
    if any(getattr(untraced(tol), "requires_grad", False) for tol in (rcond, atol, rtol)):
        uncovered("torch.linalg.pinv", tolerance="a tensor that requires grad")
    A = _assumed_hermitian(input, name="pinv", lower=True) if hermitian else input
    rtol = rtol if rcond is None else rcond
    if atol is not None:
        cut, default = matrices.relative(atol, A), max(A.shape[-2:]) * matrices.epsilon(A)
        rtol = cut.where(cut > 0, default) if rtol is None else cut.clamp(min=rtol)
    return linalg.pinv(A, rtol=rtol)


def _pinverse(input: Array, rcond: Option = 1e-15) -> Array:
    return linalg.pinv(input, rtol=rcond)


def _lstsq(input: Array, b: Array, rcond: Option = None, *, driver: str | None = None) -> Any:
    """The driver decides which results are left empty. Singular values are constants."""
    A, vectors = constant(input), _holds_vectors(input, b)
    driver = driver or ("gelsy" if A.is_cpu else "gels")
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        uncovered("torch.linalg.lstsq", driver=driver)
    B, (m, n), eps = b[..., None] if vectors else b, A.shape[-2:], matrices.epsilon(A)
    rtol = 0.0 if driver == "gels" else eps if rcond is not None and rcond < 0 else rcond
    if driver == "gelsd" and rcond is not None and not 0 < rcond < 1:
        rtol = eps / 2  # As LAPACK's routine reads it.
    X = matrices.least_squares(input, B, rtol)
    errors = s = A.real.new_empty(0)
    rank = A.new_empty(0, dtype=torch.int64)
    if driver != "gels":
        values = linalg.svdvals(A).expand(*X.shape[:-2], -1)
        rank = matrices.rank(values, max(m, n) * eps if rtol is None else rtol)
        s = s if driver == "gelsy" else values
        if driver == "gelsy" and rtol is not None and rtol > max(m, n) * eps:
            # It truncates a pivoted QR, which agrees with the SVD only if it drops nothing.
            agrees = rank == matrices.rank(values, max(m, n) * eps)
            branch(
                agrees, tuple, lambda: uncovered("torch.linalg.lstsq", driver=driver, rcond=rcond)
            )
    if driver != "gelsy" and m > n and (rank == n).all():
        errors = matrices.residuals(input, X, B)
    return torch.return_types.linalg_lstsq((X[..., 0] if vectors else X, errors, rank, s))


def _lu(A: Array, *, pivot: bool = True) -> Any:
    found = linalg.lu(A) if pivot else uncovered("torch.linalg.lu", pivot=pivot)
    return found._replace(P=constant(found.P).to(found.L.dtype))


def _linalg_qr(A: Array, mode: str = "reduced") -> Any:
    if mode != "r":
        return linalg.qr(A, mode=mode)
    return linalg.qr(A)._replace(Q=constant(A).new_empty(0))


def _qr(input: Array, some: bool = True) -> Any:
    return linalg.qr(input, mode="reduced" if some else "complete")


def _linalg_svd(A: Array, full_matrices: bool = True, *, split: bool | float = False) -> Any:
    return lapack_svd(A, full_matrices=full_matrices, split=split)


def _svd(
    input: Array, some: bool = True, compute_uv: bool = True, *, split: bool | float = False
) -> Any:
    """The third result is V, not its adjoint."""
    if not compute_uv:
        uncovered("torch.svd", compute_uv=compute_uv)
    U, S, Vh = _linalg_svd(input, not some, split=split)
    return torch.return_types.svd((U, S, adjoint(Vh)))


_DEPRECATED: Translations = {"cholesky": _cholesky, "qr": _qr, "svd": _svd}

METHODS: Translations = {
    **same(linalg, "det slogdet"),
    **{name: f for name, f in _DEPRECATED.items() if hasattr(torch.Tensor, name)},
    "logdet": lambda input: linalg.logdet(input),
    "inverse": lambda input: linalg.inv(input),
    "pinverse": _pinverse,
    "cholesky_solve": _cholesky_solve,
    "cholesky_inverse": _cholesky_inverse,
    "matrix_exp": lambda input: linalg.expm(input),
}
"""Those that are methods of a tensor too."""

LINALG: Translations = {
    **same(linalg, "det slogdet"),
    "inv": lambda A: linalg.inv(A),
    "pinv": _pinv,
    "solve": _solve,
    "solve_triangular": _solve_triangular,
    "lstsq": _lstsq,
    "cholesky": lambda input, *, upper=False: _cholesky(input, upper),
    "lu": _lu,
    "qr": _linalg_qr,
    "svd": _linalg_svd,
    "svdvals": lambda A: linalg.svdvals(A),
    "eig": lambda input: linalg.eig(input),
    "eigvals": lambda input: linalg.eigvals(input),
    "eigh": _eigh,
    "eigvalsh": _eigvalsh,
    "matrix_exp": METHODS["matrix_exp"],
}
