"""A few eigenpairs of a Hermitian matrix that is known by its product.

The plan is that of `kept_subspaces`. With a basis Q of the kept subspace and T = Qᴴ A Q,
differentiating A Q = Q T gives

    T_dot = Qᴴ A_dot Q,    Q_dot T - R Q_dot = (I - Q Qᴴ) A_dot Q,

where R = A + Q (shift - T) Qᴴ is A with the kept values moved out of its spectrum. T is diagonal
in value, so each column of Q_dot is one Hermitian solve.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Option,
    Reverse,
    ZeroTangent,
    as_annotated,
    atoms,
    branch,
    builtin,
    cast,
    composite,
    describe,
    eye_like,
    frule,
    ignore_derivatives,
    is_zero,
    lookup,
    loops_on_values,
    matmul,
    namespace,
    real_part,
    require,
    require_same,
    rrule,
    untraced,
    widened,
)
from rules.linalg.checks import require_square
from rules.linalg.factorizations.hermitian_eigenvalues import EighResult, eigh
from rules.linalg.factorizations.kept_subspaces import (
    as_narrow_as,
    check_count,
    diagonal_matrix,
    ones_or_nan,
    sylvester_rules,
    untied,
)
from rules.linalg.gaps import EQUAL_WITHIN
from rules.linalg.iterative.lobpcg import ROUNDING, lobpcg, random_block
from rules.linalg.iterative.loops import nonzero
from rules.linalg.iterative.minres import minres
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, hermitian_part, largest_entry
from rules.linalg.products import matrix_products as products
from rules.linalg.structures.conversions import floats, is_array, one_like
from rules.linalg.structures.hermitian import Hermitian
from rules.linalg.structures.low_rank import LowRankUpdate
from rules.linalg.structures.methods import adjoint_product
from rules.linalg.structures.operators import with_explicit_operators
from rules.linalg.structures.structure import Structure, is_size
from rules.linalg.systems import is_empty

WHICH = ("LM", "SM", "LA", "SA", "BE")


@as_annotated
@composite
@loops_on_values
def eigsh(
    A: Any,
    k: Option = 6,
    *,
    which: str = "LM",
    v0: Any = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
) -> Any:
    """`k` ascending eigenvalues of (A + Aᴴ) / 2, and their eigenvectors as columns, by iteration.

    A is an array, a structure, a library's sparse matrix or an `Operator`. `which` takes the values
    of largest or smallest magnitude ("LM", "SM"), the largest or smallest ("LA", "SA"), or half
    from each end ("BE"). Repeated values are found as often as they occur. It raises a RuntimeError
    unless the residuals fall to `tol` times the norm of A, or to rounding, in `maxiter` steps, by
    default 10,000. The start is a fixed random block: `v0` only gives its library and dtype,
    for an `Operator` that has no arrays in its `params`.

    A value moves by vᴴ A_dot v. A vector moves among the kept ones as for `eigh`, and outside them
    by an iterative solve of (w - A) v_dot = A_dot v, at any order. At ties among the kept values
    the gradient is right or NaN, and in forward mode the tied vectors have NaN tangents. If a kept
    value is tied with a dropped one, every derivative of that matrix is NaN. It breaks the graph
    of `torch.compile`.
    """
    _check(A, k, which, v0, maxiter, tol)
    column = _column(A, v0)
    H = Hermitian(with_explicit_operators(A, column))
    settings: Any = {"tol": float(tol), "limit": 10_000 if maxiter is None else int(maxiter)}
    factors = _found(untraced(ignore_derivatives(H)), column, int(k), which, **settings)
    Q, T = _subspace(H, factors=factors, **settings)
    w, Z = eigh(T)
    given = floats((A, v0)) or [column]
    if not return_eigenvectors:
        return as_narrow_as(w, *given)
    V = untied(products.matmul(Q, Z), w=factors[0])
    return EighResult(as_narrow_as(w, *given), as_narrow_as(V, *given))


_TABLE: Any = lookup(eigsh)
_TABLE.takes_stand_ins = True


@eigsh.register
def _(A: Array | Structure, k: Option = 6, **options: Any) -> Any:
    """As a kernel the body is chained by `rrule`, whose pullback must take any cotangent."""
    return _TABLE.body(A, k, **options)


def _check(A: Any, k: Any, which: Any, v0: Any, maxiter: Any, tol: Any) -> None:
    if not (is_array(A) or isinstance(A, Structure)):
        raise TypeError(
            f"eigsh: expected an array, a sparse matrix, a structure or an Operator, not a "
            f"{describe(A)}"
        )
    require_square("eigsh", A)
    check_count("eigsh", k, A.shape[-1])
    if which not in WHICH:
        raise ValueError(f"eigsh: which must be one of {', '.join(WHICH)}, not {which!r}")
    if not (v0 is None or (is_array(v0) and tuple(v0.shape[-1:]) == (A.shape[-1],))):
        raise ValueError(f"eigsh: v0 must be a vector of length {A.shape[-1]}")
    if not (maxiter is None or (is_size(maxiter) and maxiter > 0)):
        raise ValueError(f"eigsh: maxiter must be a positive integer, not {maxiter!r}")
    if not (isinstance(tol, (int, float, np.floating)) and 0 <= tol < 1):
        raise ValueError(f"eigsh: tol must be a number, 0 or more and below 1, not {tol!r}")


def _column(A: Any, v0: Any) -> Array:
    """Ones like an eigenvector. An `Operator` may be complex though its `params` are not."""

    def ones(*beside: Any) -> Array:
        one = widened(one_like(A, v0, *beside))
        return 1 * namespace(one).broadcast_to(one, (*A.shape[:-1], 1))

    return ones(products.matmul(ignore_derivatives(A), ones()))


def _packed(A: Array) -> Array:
    """A row-major copy. Rounding picks the vector at a tie, and must not depend on the layout."""
    xp = namespace(A)
    return xp.reshape(1 * xp.reshape(A, (-1,)), A.shape)


def _times(H: Hermitian, like: Array) -> tuple[Callable[[Array], Array], Array]:
    """The product with H, which takes no transpose if it can, and the size of a typical one."""
    H = Hermitian(_packed(H.matrix)) if is_array(H.matrix) else H
    G = random_block(like, (*like.shape[:-1], 1))
    AG, A = products.matmul(H.matrix, G), H.matrix
    other = adjoint_product(A, G)
    is_hermitian = largest_entry(AG - other) <= 8 * epsilon(G) * largest_entry(AG)

    def times(X: Array) -> Array:
        Y = branch(is_hermitian, lambda: products.matmul(A, X), lambda: products.matmul(H, X))
        return cast(Y, X.dtype)

    return times, largest_entry(cast(AG * 0.5 + other * 0.5, G.dtype))


def _over(f: Callable[[Array], Array], unit: Array) -> Callable[[Array], Array]:
    """The linear f / unit, with no step near an end of the floating-point range."""
    root = namespace(unit).sqrt(unit)
    return lambda X: f(X / root) / root


def _worst(error: Array) -> Any:
    return 0 if is_empty(error) else namespace(error).max(error)


def _merged(w: Array, resolution: Array) -> Array:
    """The ascending w, with its mean for each run of close values.

    `eigh` would judge ties beside the largest kept value, but the error is relative to all of A.
    """
    xp = namespace(w)
    starts = xp.concat([w[..., :1], w[..., :-1]], axis=-1) + resolution < w
    run = xp.cumulative_sum(cast(starts, w.dtype), axis=-1)
    together = cast(run[..., None] == run[..., None, :], w.dtype)
    return xp.sum(together * w[..., None, :], axis=-1) / xp.sum(together, axis=-1)


def _found(H: Hermitian, like: Array, k: int, which: str, tol: float, limit: int) -> tuple:
    """The values and vectors, the norm of H, and 1, or NaN if there is a tie across the cut."""
    xp, (times, unit) = namespace(like), _times(H, like)
    finite, unit = xp.isfinite(unit), nonzero(unit)
    scaled = _over(times, unit)
    w, V, size, gap, error, converged = lobpcg(
        lambda X: xp.where(finite, scaled(X), 0), like, k, which, tol, limit
    )
    failure = RuntimeError(
        f"eigsh: no convergence in {limit} steps: the residual is {{0:.3g}} of the matrix's norm. "
        "Raise maxiter or tol."
    )
    require(converged, failure, _worst(error))
    resolution = size * xp.clip(2 * error, min=EQUAL_WITHIN * epsilon(like))
    unit, smooth = unit * ones_or_nan(finite, w), ones_or_nan(gap > resolution, w)[..., None]
    V = xp.where(finite, V, xp.nan)
    return _merged(w, resolution) * unit[..., 0], V, nonzero(size)[..., None] * unit, smooth


@builtin
@loops_on_values
def _subspace(H: Any, *, factors: Known, tol: float, limit: int) -> tuple[Array, Array]:
    """Q and T."""
    w, V, *_ = factors
    return 1 * V, diagonal_matrix(w, V.dtype)


def _turn(H: Hermitian, Q: Array, T: Array, E: Array, size: Array, **settings: Any) -> Array:
    """The solution for the part of E that is outside the span of Q."""
    R = LowRankUpdate(H, matmul(Q, 2 * size * eye_like(T) - T), Q)
    return _across(E - matmul(Q, matmul(adjoint(Q), E)), T, R, size=size, **settings)


@rrule.register(_subspace)
def _(H: Any, *, factors: Known, **settings: Any) -> Reverse:
    (Q, T), (_, V, size, smooth) = _subspace(H, factors=factors, **settings), factors
    # A function in a structure may read something else by the time that it runs again.
    before = products.matmul(ignore_derivatives(H), V) if any(map(callable, atoms(H))) else None

    def pullback(y_bar: tuple[Any, Any]) -> tuple:
        Q_bar, T_bar = y_bar
        if before is not None:
            require_same("eigsh", [products.matmul(ignore_derivatives(H), V)], [before])
        E_bar = T_bar if is_zero(T_bar) else matmul(Q, hermitian_part(T_bar)) * smooth
        if not is_zero(Q_bar):
            E_bar = E_bar + _turn(H, Q, T, Q_bar * smooth, size, **settings)
        return NoTangent(), rrule(products.matmul, H, Q)[1](E_bar, lazy=True)[1]

    return (Q, T), pullback


@frule.register(_subspace)
def _(dots: Dots, H: Any, *, factors: Known, **settings: Any) -> Forward:
    (Q, T), (_, _, size, smooth) = _subspace(H, factors=factors, **settings), factors
    E = frule((NoTangent(), dots[1], ZeroTangent()), products.matmul, H, Q)[1]
    if is_zero(E):
        return (Q, T), (E, E)
    E = cast(E, Q.dtype) * smooth
    return (Q, T), (_turn(H, Q, T, E, size, **settings), hermitian_part(matmul(adjoint(Q), E)))


@composite
def _shifted(X: Array, T: Array, R: Any) -> Array:
    return products.matmul(X, T) - products.matmul(R, X)


@builtin
@loops_on_values
def _across(B: Array, T: Array, R: Any, *, size: Known, tol: float, limit: int) -> Array:
    """The inverse of `_shifted`, for a diagonal T."""
    xp, (times, _), w = namespace(B), _times(R.matrix, B), real_part(diagonal_of(T))[..., None, :]

    shifted = _over(lambda X: X * w - times(X) - matmul(R.left, matmul(adjoint(R.right), X)), size)
    unit = xp.clip(xp.max(abs(B), axis=-2, keepdims=True), min=xp.finfo(B.dtype).smallest_normal)
    finite = xp.isfinite(unit)
    b = xp.where(finite, B / unit, 0)
    u, error = minres(lambda rows: xp.where(finite, shifted(rows.mT), 0).mT, b.mT, tol, 3 * limit)
    failure = RuntimeError(
        "eigsh: the derivative of the eigenvectors did not converge, and has a residual of "
        "{0:.3g}. Raise maxiter or tol."
    )
    require(error <= 4 * tol + ROUNDING * epsilon(B), failure, _worst(error))
    return xp.where(finite, u.mT * (unit / size), xp.nan)


sylvester_rules(_across, _shifted)
