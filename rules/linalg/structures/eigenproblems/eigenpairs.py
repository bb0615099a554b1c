"""`eigsh`: a few solutions of A v = w M v. `eigenspaces` has the derivatives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules._internal import (
    NoRuleError,
    as_annotated,
    atoms,
    conversion_of,
    describe,
    lookup,
    loops_on_values,
    routines,
)
from rules.authoring import (
    Array,
    Option,
    composite,
    converted,
    ignore_derivatives,
    kind,
    namespace,
    real_dtype,
    untraced,
    widened,
)
from rules.linalg.checks import require_square
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.factorizations.hermitian_eigenvalues import EighResult
from rules.linalg.factorizations.kept_subspaces import (
    check_count,
)
from rules.linalg.iterative.spectra import Problem
from rules.linalg.operands import narrowed_as
from rules.linalg.products import matrix_products as products
from rules.linalg.structures.conversions import constants, floats, is_array, one_like
from rules.linalg.structures.eigenproblems import arpack
from rules.linalg.structures.eigenproblems.eigensolvers import (
    bare,
    has_entries,
)
from rules.linalg.structures.eigenproblems.eigenspaces import with_derivatives
from rules.linalg.structures.eigenproblems.reduced_pencil import ReducedPencil
from rules.linalg.structures.hermitian import Hermitian, PositiveDefinite
from rules.linalg.structures.operators import with_explicit_operators
from rules.linalg.structures.shifted import Shifted
from rules.linalg.structures.shifted_sums import absorbed
from rules.linalg.structures.structure import Structure, batch_of, is_size

WHICH = ("LM", "SM", "LA", "SA", "BE")


@as_annotated
@composite
@loops_on_values
def eigsh(
    A: Any,
    k: Option = 6,
    M: Any = None,
    sigma: Any = None,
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
    from each end ("BE"). Repeated values are found as often as they occur.

    With `M`, the problem is A v = w M v, and Vᴴ M V = I. The Hermitian part of M must be positive
    definite, apart from rows of zeros. With `sigma`, `which` refers to 1 / (w - sigma), so the
    default takes the values nearest to sigma, which may itself be one. These problems, and "SA"
    and "SM" of a large matrix with entries, are solved to rounding by sparse factors on the host,
    and the signs of pivots show that no wanted value was missed.

    Otherwise a small matrix is decomposed whole, and a large one by iteration. That raises a
    RuntimeError unless each residual falls to `tol` times its value, or to rounding, in `maxiter`
    steps, and a second iteration shows that no wanted value was missed. Rounding is then relative
    to the norm of A, and the result is NaN if that hides the rows in which the wanted vectors lie.
    The start is fixed: `v0` only gives its library and dtype, for an `Operator` that has no arrays
    in its `params`.

    A value's derivative is vᴴ (A_dot - w M_dot) v, and sigma has none. A vector moves among the
    kept ones as for `eigh`, and outside them by a solve with w M - A, at any order. Ties among the
    kept values are as for `eigh`. A pair that is tied with a dropped one has NaN derivatives, and
    the others keep theirs. It breaks the graph of `torch.compile`.
    """
    M = other.value if (other := conversion_of(M)) else M
    _check(A, k, which, v0, maxiter, tol)
    _check_pencil(A, M, sigma)
    column = _column(A, M, v0)
    H, B = _hermitian(A, column), None if M is None else _hermitian(M, column)
    limit, sigma = None if maxiter is None else int(maxiter), constants(sigma)[0]
    is_differentiated = _may_be_differentiated((H, B))
    problem = Problem(int(k), which, float(tol), limit, is_differentiated, sigma is not None)
    if (B is not None or sigma is not None) and not all(map(_can_be_factorized, (H, B))):
        w, V = _by_reduction(H, B, sigma, column, problem)
    else:
        w, V = with_derivatives(H, B, sigma, column, problem)
    given = floats((A, M, v0)) or [column]
    w = narrowed_as(w, *given)
    return EighResult(w, narrowed_as(V(), *given)) if return_eigenvectors else w


_TABLE: Any = lookup(eigsh)
_TABLE.converts_arguments = True


@eigsh.register
def _(A: Array | Structure, k: Option = 6, M: Any = None, sigma: Any = None, **options: Any) -> Any:
    """As a kernel the body is chained by `rrule`, whose pullback must take any cotangent."""
    return _TABLE.body(A, k, M, sigma, **options)


def _hermitian(A: Any, column: Array) -> Hermitian:
    """A shift goes into the entries, if there are any, so that they can be factorized."""
    if isinstance(shifted := bare(A), Shifted) and has_entries(bare(total := absorbed(shifted))):
        A = total
    return Hermitian(with_explicit_operators(A, column))


def _can_be_factorized(K: Any) -> bool:
    return K is None or has_entries(bare(K)) or K.shape[-1] <= arpack.AFFORDABLE


def _by_reduction(
    H: Hermitian, M: Any, sigma: Any, column: Array, problem: Problem
) -> tuple[Array, Callable[[], Array]]:
    """The same, for large matrices of which one has only its product."""
    if not _can_be_factorized(M):
        raise NoRuleError(
            f"eigsh: beyond {arpack.AFFORDABLE} rows M must have entries, which a "
            f"{describe(bare(M))} has not"
        )
    which = problem.which if sigma is None else {"LM": "SM", "SM": "LM"}.get(problem.which)
    if which is None:
        raise NoRuleError(
            f"eigsh: beyond {arpack.AFFORDABLE} rows, sigma with which={problem.which!r} needs a "
            f"matrix with entries, which a {describe(bare(H))} has not"
        )
    shift = converted(0 if sigma is None else sigma, real_dtype(column), column)
    L = None if M is None else cholesky(PositiveDefinite(M.matrix))
    C = ReducedPencil(H, L, shift, (*column.shape[:-1], H.shape[-1]))
    reduced = problem._replace(which=which, is_shifted=False)
    w, U = with_derivatives(Hermitian(C), None, None, column, reduced)
    return w + shift, lambda: C.vectors(U())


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


def _check_pencil(A: Any, M: Any, sigma: Any) -> None:
    if M is not None:
        if not (is_array(M) or isinstance(M, Structure)):
            raise TypeError(
                f"eigsh: M must be an array, a sparse matrix or a structure, not a {describe(M)}"
            )
        if tuple(M.shape[-2:]) != tuple(A.shape[-2:]):
            raise ValueError(f"eigsh: A has shape {tuple(A.shape)}, but M has {tuple(M.shape)}")
    is_number = isinstance(sigma, (int, float)) or (is_array(sigma) and sigma.ndim == 0)
    if not (sigma is None or (is_number and kind(untraced(sigma)) in "if")):
        raise TypeError(f"eigsh: sigma must be one real number, not {sigma!r}")


def _column(A: Any, M: Any, v0: Any) -> Array:
    """A column of ones with the batch and the dtype of an eigenvector.

    It takes a product to find that, since an `Operator` may be complex though its `params` are not.
    """
    matrices = [A] if M is None else [A, M]
    batch = batch_of("eigsh", *[K.shape[:-2] for K in matrices])

    def ones(*beside: Any) -> Array:
        one = widened(one_like(A, M, v0, *beside))
        return 1 * namespace(one).broadcast_to(one, (*batch, A.shape[-1], 1))

    return ones(*[products.matmul(ignore_derivatives(K), ones()) for K in matrices])


def _may_be_differentiated(H: Any) -> bool:
    return any(untraced(x) is not x or (is_array(x) and routines.is_tracked(x)) for x in atoms(H))
