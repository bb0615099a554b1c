"""The methods behind `eigsh`, and the choice between them. Nothing differentiates these.

LAPACK takes what is small, and ARPACK a larger matrix on the host. LOBPCG takes what is on a device
or being traced, and batches that are known only by their product. `shift_invert` takes the problems
that need sparse factors.
"""

from typing import Any

import numpy as np

from rules._internal import routines
from rules.authoring import (
    Array,
    branch,
    cast,
    converted,
    eye_like,
    matmul,
    namespace,
    real_dtype,
    require,
)
from rules.linalg.iterative.lobpcg import lobpcg
from rules.linalg.iterative.loops import nonzero
from rules.linalg.iterative.minres import minres
from rules.linalg.iterative.spectra import (
    Eigenpairs,
    Problem,
    Product,
    checked,
    from_whole_spectrum,
    has_converged,
    largest,
    norms,
    random_block,
    whole_spectrum,
)
from rules.linalg.matrices import adjoint, epsilon, hermitian_part, largest_entry
from rules.linalg.products import matrix_products as products
from rules.linalg.products.diagonals import diagonal
from rules.linalg.structures.banded import Banded, Tridiagonal, diagonals, places_of
from rules.linalg.structures.conversions import is_array, to_dense
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.eigenproblems.arpack import arpack
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import Hermitian
from rules.linalg.structures.host import per_matrix
from rules.linalg.structures.low_rank import LowRankUpdate
from rules.linalg.structures.methods import adjoint_product
from rules.linalg.structures.sparse import Sparse
from rules.linalg.systems import is_empty

SMALL = 256
"""Up to this order the whole spectrum costs less than an iteration."""
SMALL_ARRAY = 1500
"""The same for a matrix that is dense already."""
SOLVE_ROUNDING = 256
"""The backward error of a solve that has stopped gaining, in eps."""


def bare(A: Any) -> Any:
    """A matrix with A's Hermitian part, without declarations and factors."""
    if isinstance(A, Factorized):
        return bare(A.oriented(A.matrix))
    return bare(A.matrix) if isinstance(A, Hermitian) else A


def is_small(A: Any, k: int) -> bool:
    return A.shape[-1] <= max(SMALL_ARRAY if is_array(A) else SMALL, 5 * k)


def dense_form(A: Any, like: Array) -> Array:
    if not (is_array(A) or isinstance(A, Sparse)):
        square = namespace(like).broadcast_to(like[..., :1], A.shape)
        A = products.matmul(A, 1 * namespace(like).broadcast_to(eye_like(square), A.shape))
    return hermitian_part(converted(to_dense(A), like.dtype, like))


def _times(A: Any, like: Array) -> Product:
    """The product with A's Hermitian part, which takes no transpose if it can."""
    G, H = random_block(like, (*like.shape[:-1], 1), 0), Hermitian(A)
    AG = products.matmul(A, G)
    is_hermitian = largest_entry(AG - adjoint_product(A, G)) <= 8 * epsilon(G) * largest_entry(AG)

    def times(X: Array) -> Array:
        Y = branch(is_hermitian, lambda: products.matmul(A, X), lambda: products.matmul(H, X))
        return cast(Y, X.dtype)

    return times


def _over(f: Product, unit: Array) -> Product:
    """The linear f / unit, with no step near an end of the floating-point range."""
    root = namespace(unit).sqrt(unit)
    return lambda X: f(X / root) / root


def norm_of(times: Product, like: Array) -> Array:
    """The matrix's norm, from below, by the power method. It is 1 for a zero matrix."""

    def unit(x: Array) -> Array:
        x = x / nonzero(largest_entry(x))
        return x / nonzero(norms(x))[..., None]

    x = routines.repeat(lambda _, x: unit(times(x)), unit(random_block(like, like.shape, 1)), 8)
    size = nonzero(largest_entry(y := times(x)))
    return nonzero(size * norms(y / size)[..., None])


def has_entries(A: Any) -> bool:
    return is_array(A) or isinstance(A, (Sparse, Diagonal, Tridiagonal, Banded))


def entries_of(A: Any) -> list[tuple[Array, int]] | None:
    """A dense array, or values, rows and columns, for `per_matrix`. None for other structures."""
    if is_array(A):
        return [(A, 2)]
    if isinstance(A, Sparse):
        return [(A.values, 1), (A.rows, 1), (A.columns, 1)]
    if not has_entries(A):
        return None
    parts = {0: diagonal(A)} if isinstance(A, Diagonal) else diagonals(A)
    values = namespace(*parts.values()).concat(list(parts.values()), axis=-1)
    return [(x, 1) for x in (values, *places_of(parts))]


def host_matrix(like: Array, values: Array, *pattern: Array) -> Any:
    """The Hermitian part in double precision, from NumPy's copies of `entries_of`."""
    from scipy.sparse import csr_array

    values = values.astype(np.result_type(like, float))
    A = csr_array((values, pattern), (len(like),) * 2) if pattern else values
    return A * 0.5 + A.conj().T * 0.5


def _is_on_host(x: Array) -> bool:
    value = routines.concrete(x)
    return value is not None and routines.branches_cheaply(value)


def _on_host(solve: Any, like: Array, problem: Problem, *arrays: Any) -> tuple[Eigenpairs, Array]:
    """The pairs and the norm that `solve(like, *arrays)` gives for each matrix, in NumPy."""
    row, real = ((problem.k,), real_dtype(like)), real_dtype(like)
    likes = [row, ((like.shape[-2], problem.k), like.dtype), row, row, row, ((1, 1), real)]
    w, V, residuals, wanted, tied, size = per_matrix(solve, [(like, 2), *arrays], likes)
    return Eigenpairs(w, V, residuals, wanted > 0, tied > 0), size


def _by_entries(entries: list, like: Array, problem: Problem) -> tuple[Eigenpairs, Array]:
    def solve(like: Array, values: Array, *pattern: Array) -> list[Array]:
        finite = np.isfinite(values).all()
        A = host_matrix(like, values if finite else np.zeros_like(values), *pattern)
        size = norm_of(A.dot, like.astype(A.dtype))
        return [*arpack((A / size.item()).dot, like, problem), size if finite else size * np.nan]

    return _on_host(solve, like, problem, *entries)


def _by_products(A: Any, like: Array, problem: Problem) -> tuple[Eigenpairs, Array]:
    xp, times = namespace(like), _times(A, like)
    size = norm_of(times, like)
    finite, over = xp.isfinite(size), _over(times, size)

    def scaled(X: Array) -> Array:
        return xp.where(finite, over(X), 0)

    def on_numpy(X: Array) -> Array:
        return np.asarray(scaled(converted(X, like.dtype, like)), X.dtype)

    def solve(like: Array) -> list[Array]:
        return [*arpack(on_numpy, like, problem), np.ones((1, 1))]

    if like.ndim == 2 and routines.are_plain(like, size):
        return _on_host(solve, like, problem)[0], size
    return checked(scaled, *lobpcg(scaled, like, problem), problem, 9), size


def _worst(error: Array) -> Any:
    return 0 if is_empty(error) else namespace(error).max(error)


def _by_iteration(A: Any, like: Array, problem: Problem) -> tuple[Eigenpairs, Array]:
    xp, entries = namespace(like), entries_of(A)
    if entries and all(_is_on_host(x) for x, _ in entries):
        pairs, size = _by_entries(entries, like, problem)
    else:
        pairs, size = _by_products(A, like, problem)
    no_matrix = ~xp.isfinite(size[..., 0])
    slow = RuntimeError(
        f"eigsh: no convergence in {problem.limit} steps: the residual is {{0:.3g}} of the "
        "matrix's norm. Raise maxiter or tol."
    )
    converged = has_converged(pairs.w, pairs.residuals, problem.tol)
    size = require(converged | no_matrix, slow, _worst(pairs.residuals), result=size)
    missed = RuntimeError(
        "eigsh: the eigenvalues that were found could not be shown to be the wanted ones. Use "
        "another k or more precision, or `eigh` of the dense matrix."
    )
    size = require(pairs.is_wanted | no_matrix, missed, result=size)
    return pairs._replace(w=pairs.w * size[..., 0]), size


def has_digits(times: Product, pairs: Eigenpairs, size: Any) -> Array:
    """Whether each residual is small beside the kept values, or beside the rows of its vector.

    Rounding is relative to the norm, so a penalty of 1e30 on some rows hides all the others.
    `times` applies the matrix over its norm, and `size` is that norm in the unit of the values.
    """
    xp, V = namespace(pairs.V), pairs.V
    G = random_block(V, (*V.shape[:-1], 3), 5)
    rows = largest(abs(times(G)))
    typical = xp.exp(xp.sum(abs(V) ** 2 * xp.log(nonzero(rows)), axis=-2))
    return pairs.residuals <= xp.maximum(typical / 1000, largest(abs(pairs.w)) / size / 8)


def eigenpairs(H: Hermitian, like: Array, problem: Problem) -> tuple[Eigenpairs, Array]:
    """The pairs and the norm of H. `like` is a column with the vectors' batch and dtype."""
    if is_small(A := bare(H), problem.k):
        pairs, size = from_whole_spectrum(dense_form(A, like), problem)
    else:
        pairs, size = _by_iteration(A, like, problem)
    times = _over(lambda X: cast(products.matmul(H, X), like.dtype), size)
    return pairs._replace(is_wanted=pairs.is_wanted & has_digits(times, pairs, size[..., 0])), size


def finished(pairs: Eigenpairs, size: Array, like: Array) -> tuple[Array, ...]:
    """The values, vectors and residuals, the size, and flags for pairs with no derivative.

    What fails its check is NaN too, since compiled code may drop the error.
    """
    xp = namespace(like)
    sound = xp.all(pairs.is_wanted[..., None, :], axis=-1, keepdims=True) & xp.isfinite(size)
    size = xp.maximum(size, largest_entry(pairs.w[..., None]))
    # Each method has its own signs, and the method depends on the transforms around the call.
    lean = matmul(adjoint(pairs.V), random_block(like, like.shape, 2)).mT
    V = pairs.V * xp.where(lean == 0, 1, routines.unit(lean))
    w = xp.where(sound[..., 0], pairs.w, xp.nan)
    V, size = xp.where(sound, V, xp.nan), xp.where(sound, size, xp.nan)
    return w, V, pairs.residuals, size, pairs.is_tied | xp.isnan(w)


def by_minres(
    times: Product, B: Array, size: Array, tol: float, limit: int
) -> tuple[Array, Array, Array]:
    """The X with times(X) = B, a flag for each column that is solved, and the residuals.

    `times` is Hermitian, with a norm near `size`. The other columns are NaN.
    """
    xp, eps, over = namespace(B), epsilon(B), _over(times, size)
    unit = xp.clip(xp.max(abs(B), axis=-2, keepdims=True), min=xp.finfo(B.dtype).smallest_normal)
    finite = xp.isfinite(unit) & xp.isfinite(size)

    def shifted(X: Array) -> Array:
        return xp.where(finite, over(X), 0)

    b = xp.where(finite, B / unit, 0)
    u = minres(lambda rows: shifted(rows.mT).mT, b.mT, tol, limit).mT
    residuals, lengths = norms(b - shifted(u)), norms(b)
    solved = residuals <= 4 * tol * lengths + SOLVE_ROUNDING * eps * (lengths + norms(u))
    X = xp.where(finite & solved[..., None, :], u * (unit / size), xp.nan)
    return X, solved, residuals / nonzero(lengths)


def shifted_solve(R: LowRankUpdate, w: Array, B: Array, size: Array, problem: Problem) -> Array:
    """The X with X diag(w) - R X = B, for a Hermitian R of norm near `size`."""
    xp, A, w = namespace(B), bare(R.matrix), w[..., None, :]
    if is_small(A, problem.k):
        values, U = whole_spectrum(dense_form(A, B) + matmul(R.left, adjoint(R.right)))
        C = matmul(adjoint(U), B)
        return matmul(U, C / xp.where(C == 0, 1, w - values[..., None]))

    times = _times(A, B)

    def shifted(X: Array) -> Array:
        return X * w - times(X) - matmul(R.left, matmul(adjoint(R.right), X))

    X, solved, residuals = by_minres(shifted, B, size, problem.tol, 3 * problem.limit)
    failure = RuntimeError(
        "eigsh: the derivative of the eigenvectors did not converge, and has a residual of "
        "{0:.3g}. Raise maxiter or tol."
    )
    return require(solved, failure, _worst(residuals), result=X)
