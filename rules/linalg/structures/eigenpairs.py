"""A few eigenpairs of a Hermitian matrix that is known by its product.

The method is that of `kept_subspaces`. With a basis Q of the kept subspace and T = Qᴴ A Q,
differentiating A Q = Q T gives

    T_dot = Qᴴ A_dot Q,    Q_dot T - R Q_dot = (I - Q Qᴴ) A_dot Q,

where R = A + Q (shift - T) Qᴴ is A with the kept values moved out of its spectrum. T is diagonal
in value, so each column of Q_dot is one Hermitian solve. A pair that is tied with a dropped one has
no derivative. Its column of Q is zero, so that the others treat it as dropped.
"""

from typing import Any

import numpy as np

from rules import base
from rules._internal import (
    as_annotated,
    atoms,
    describe,
    lookup,
    loops_on_values,
    routines,
)
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Option,
    Reverse,
    ZeroTangent,
    cast,
    composite,
    eye_like,
    frule,
    ignore_derivatives,
    is_zero,
    matmul,
    namespace,
    primitive,
    real_part,
    rrule,
    strong_product,
    untraced,
    widened,
)
from rules.linalg.checks import require_square
from rules.linalg.factorizations.hermitian_eigenvalues import EighResult, eigh
from rules.linalg.factorizations.kept_subspaces import (
    check_count,
    diagonal_matrix,
    sylvester_rules,
)
from rules.linalg.gaps import EQUAL_WITHIN
from rules.linalg.iterative.spectra import Problem
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, hermitian_part
from rules.linalg.operands import narrowed_as
from rules.linalg.products import matrix_products as products
from rules.linalg.structures.conversions import floats, is_array, one_like
from rules.linalg.structures.eigensolvers import eigenpairs, shifted_solve
from rules.linalg.structures.hermitian import Hermitian
from rules.linalg.structures.low_rank import LowRankUpdate
from rules.linalg.structures.operators import with_explicit_operators
from rules.linalg.structures.solving import watch_product
from rules.linalg.structures.structure import Structure, is_size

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
    tol: Option = 0,
    return_eigenvectors: bool = True,
) -> Any:
    """`k` ascending eigenvalues of (A + Aᴴ) / 2, and their eigenvectors as columns.

    A is an array, a structure, a library's sparse matrix or an `Operator`. `which` takes the values
    of largest or smallest magnitude ("LM", "SM"), the largest or smallest ("LA", "SA"), or half
    from each end ("BE"). Repeated values are found as often as they occur. A small matrix is
    decomposed whole, and a large one by iteration. That raises a RuntimeError unless each residual
    falls to `tol` times its value, or to rounding, in `maxiter` steps, and a second iteration shows
    that no wanted value was missed. Rounding is relative to the norm of A, and the result is NaN
    if that hides the rows in which the wanted vectors lie. The start is fixed: `v0` only gives its
    library and dtype, for an `Operator` that has no arrays in its `params`.

    A value moves by vᴴ A_dot v. A vector moves among the kept ones as for `eigh`, and outside them
    by a solve of (w - A) v_dot = A_dot v, at any order. Ties among the kept values are as for
    `eigh`. A pair that is tied with a dropped one has NaN derivatives, and the others keep theirs.
    It breaks the graph of `torch.compile`.
    """
    _check(A, k, which, v0, maxiter, tol)
    column = _column(A, v0)
    H = Hermitian(with_explicit_operators(A, column))
    limit = None if maxiter is None else int(maxiter)
    problem = Problem(int(k), which, float(tol), limit, _may_be_differentiated(H))
    found, V, residuals, size, tied = eigenpairs(untraced(ignore_derivatives(H)), column, problem)
    level = _levelled(found, residuals, size)
    Q, T, w_tied, V_tied = _subspace(H, factors=(level, V, size, tied), problem=tuple(problem))
    w, Z = _eigh_beside(T, size)
    given = floats((A, v0)) or [column]
    w = narrowed_as(base.where(tied, w_tied, w) + (found - level), *given)
    if not return_eigenvectors:
        return w
    V = base.where(tied[..., None, :], V_tied, products.matmul(Q, Z))
    return EighResult(w, narrowed_as(V, *given))


_TABLE: Any = lookup(eigsh)
_TABLE.converts_arguments = True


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
    """A column of ones in the dtype of an eigenvector.

    It takes a product to find that, since an `Operator` may be complex though its `params` are not.
    """

    def ones(*beside: Any) -> Array:
        one = widened(one_like(A, v0, *beside))
        return 1 * namespace(one).broadcast_to(one, (*A.shape[:-1], 1))

    return ones(products.matmul(ignore_derivatives(A), ones()))


def _may_be_differentiated(H: Hermitian) -> bool:
    return any(untraced(x) is not x or (is_array(x) and routines.is_tracked(x)) for x in atoms(H))


def _levelled(w: Array, residuals: Array, size: Array) -> Array:
    """The ascending w as derivatives see it: one value for each run that differs by error alone.

    `eigh` would take the rounding in a null space for the small values of a graded matrix.
    """
    xp = namespace(w)
    errors = xp.clip(4 * (residuals[..., 1:] + residuals[..., :-1]), max=EQUAL_WITHIN * epsilon(w))
    starts = ~(w[..., 1:] - w[..., :-1] <= errors * size[..., 0])
    run = xp.cumulative_sum(cast(starts, w.dtype), axis=-1, include_initial=True)
    together = run[..., None] == run[..., None, :]
    return xp.max(xp.where(together, w[..., None, :], -xp.inf), axis=-1)


def _eigh_beside(T: Array, size: Array) -> tuple[Array, Array]:
    """`eigh(T)`, padded with a value of A's size, since `eigh` judges ties beside its largest."""
    xp, k = namespace(size), T.shape[-1]
    last = xp.concat([xp.zeros_like(size[..., 0])] * k + [_beyond(size[..., 0])], axis=-1)
    padded = base.pad(T, [(0, 0)] * (T.ndim - 2) + [(0, 1)] * 2)
    w, Z = eigh(padded + diagonal_matrix(last, size.dtype))
    return w[..., :k], Z[..., :k, :k]


def _beyond(size: Array) -> Array:
    """A value that is clear of all the kept ones."""
    return 1.25 * size


@primitive
@loops_on_values
def _subspace(H: Any, *, factors: Known, problem: Option) -> tuple[Array, ...]:
    """Q and T, and then the values and vectors again, for the pairs that have no derivative."""
    w, V, _, tied = factors
    return namespace(V).where(tied[..., None, :], 0, V), diagonal_matrix(w, V.dtype), 1 * w, 1 * V


def _rotation(H: Hermitian, Q: Array, T: Array, E: Array, factors: tuple, problem: tuple) -> Array:
    """Q_dot, from the part of E = A_dot Q that is outside the span of Q."""
    (_, _, size, tied), xp = factors, namespace(Q)
    R = LowRankUpdate(H, matmul(Q, _beyond(size) * eye_like(T) - T), Q)
    B = xp.where(tied[..., None, :], 0, E - matmul(Q, matmul(adjoint(Q), E)))
    return _across(B, T, R, size=size, problem=problem)


def _tied_slopes(factors: tuple) -> tuple[Array, Array]:
    """NaN for the values and the vectors that have no derivative, and 0 for the others."""
    (w, V, _, tied), xp = factors, namespace(factors[0])
    slopes = xp.where(tied, xp.nan, xp.zeros_like(w))
    return slopes, slopes[..., None, :] + xp.zeros_like(V)


@rrule.register(_subspace)
def _(H: Any, *, factors: Known, problem: Option) -> Reverse:
    Q, T, *_ = y = _subspace(H, factors=factors, problem=problem)
    xp, V = namespace(Q), factors[1]
    if_unchanged = watch_product("eigsh", H, V)

    def pullback(y_bar: tuple[Any, ...]) -> tuple:
        Q_bar, T_bar, *tied_bars = y_bar
        E_bar = T_bar if is_zero(T_bar) else matmul(Q, hermitian_part(T_bar))
        if not is_zero(Q_bar):
            E_bar = E_bar + _rotation(H, Q, T, Q_bar, factors, problem)
        for bar, slopes, axes in zip(tied_bars, _tied_slopes(factors), (-1, (-2, -1))):
            if not is_zero(bar):
                mark = xp.sum(strong_product(bar, slopes), axis=axes)
                E_bar = E_bar + mark[..., None, None] * xp.ones_like(Q)
        E_bar = E_bar if is_zero(E_bar) else if_unchanged(E_bar)
        return NoTangent(), rrule(products.matmul, H, Q)[1](E_bar, lazy=True)[1]

    return y, pullback


@frule.register(_subspace)
def _(dots: Dots, H: Any, *, factors: Known, problem: Option) -> Forward:
    Q, T, *_ = y = _subspace(H, factors=factors, problem=problem)
    E = frule((NoTangent(), dots[1], ZeroTangent()), products.matmul, H, Q)[1]
    if is_zero(E):
        return y, (E,) * 4
    E = cast(E, Q.dtype)
    T_dot, (w_slopes, V_slopes) = hermitian_part(matmul(adjoint(Q), E)), _tied_slopes(factors)
    tied_dots = real_part(diagonal_of(T_dot)) * w_slopes, E * V_slopes
    return y, (_rotation(H, Q, T, E, factors, problem), T_dot, *tied_dots)


@composite
def _shifted(X: Array, T: Array, R: Any) -> Array:
    return products.matmul(X, T) - products.matmul(R, X)


@primitive
@loops_on_values
def _across(B: Array, T: Array, R: Any, *, size: Known, problem: Option) -> Array:
    """The inverse of `_shifted`, for a diagonal T."""
    return shifted_solve(R, real_part(diagonal_of(T)), B, size, Problem(*problem))


sylvester_rules(_across, _shifted)
