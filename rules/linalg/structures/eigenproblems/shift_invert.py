"""`eigsh` by sparse factors on the host: for M, for sigma, and for the low end of a spectrum.

The low values of a stiff matrix are close together beside its norm, so an iteration on its products
needs thousands of steps. On the inverse it needs a few dozen. Nothing differentiates these.
"""

from typing import Any

import numpy as np

from rules.authoring import Array, converted, namespace, real_dtype, require, untraced
from rules.linalg.gaps import EQUAL_WITHIN
from rules.linalg.iterative.spectra import Eigenpairs, Problem, joined_ties
from rules.linalg.matrices import epsilon
from rules.linalg.structures.conversions import is_array
from rules.linalg.structures.eigenproblems import eigensolvers
from rules.linalg.structures.eigenproblems.arpack import arpack, by_lanczos
from rules.linalg.structures.eigenproblems.eigensolvers import (
    bare,
    dense_form,
    entries_of,
    host_matrix,
)
from rules.linalg.structures.eigenproblems.pencils import EPS, SparsePencil
from rules.linalg.structures.eigenproblems.spectrum_slicing import Search
from rules.linalg.structures.host import per_matrix

LOW = ("SA", "SM")
FEWEST_PRODUCTS = 300
"""If factors cost less than this many products, an iteration on products is not tried."""
SMALL_IN_SINGLE = 32
"""Beyond this order a beam's lowest value is lost in the rounding of a single-precision `eigh`."""
SPREAD = 256
"""In single precision, ties are judged beside at most this times the extent of the kept values."""
_NOT_FOUND, _NOT_DEFINITE, _TOO_FEW = 1, 2, 3


def takes_factors(H: Any, M: Any, like: Array, problem: Problem) -> bool:
    """Whether the pairs come from this module. `like` has the vectors' dtype."""
    if M is not None or problem.is_shifted:
        return True
    if problem.which not in LOW or not eigensolvers.has_entries(A := bare(H)):
        return False
    is_at_risk = epsilon(like) > EPS and not is_array(A) and A.shape[-1] > SMALL_IN_SINGLE
    return is_at_risk or not eigensolvers.is_small(A, problem.k)


def _products_for_factors(A: Any) -> float:
    """About how many steps of ARPACK cost as much as factorizing A.

    The band of a Cuthill-McKee order is as wide as a set of unknowns that cuts the graph in two,
    and those fill a dense block. It is narrow for a plate, and wide for a solid or a network.
    """
    from scipy.sparse import csgraph

    n, order = A.shape[0], csgraph.reverse_cuthill_mckee(A, symmetric_mode=True)
    places, reach = np.argsort(order), np.zeros(n, int)
    rows, columns = (places[i] for i in A.tocoo().coords)
    np.maximum.at(reach, rows, rows - columns)
    return 10 * float(np.median(reach)) ** 3 / (2 * A.nnz + 128 * n)


def _arrays(H: Any, M: Any, like: Array) -> tuple[list, Any]:
    """The entries of both matrices for `per_matrix`, and a function that rebuilds them there."""

    def entries(K: Any) -> list:
        K = bare(untraced(K))
        return entries_of(K) or [(dense_form(K, like), 2)]

    first = entries(H)
    count = len(first)

    def rebuilt(like: Array, *arrays: Array) -> tuple[Any, Any]:
        from scipy.sparse import csr_array, eye_array

        A = csr_array(host_matrix(like, *arrays[:count]))
        if len(arrays) == count:
            return A, eye_array(len(like), dtype=A.dtype, format="csr")
        return A, csr_array(host_matrix(like, *arrays[count:]))

    return first + ([] if M is None else entries(M)), rebuilt


def _unit(K: Any) -> float:
    """A power of four near the largest entry."""
    return float(np.ldexp(1.0, (np.frexp(abs(K.data).max(initial=0))[1] - 1) // 2 * 2))


def _product(A: Any) -> Any:
    return (A.toarray() if 3 * A.nnz > A.shape[0] ** 2 else A).dot


def _by_products(A: Any, like: Array, problem: Problem, restarts: int | None) -> list | None:
    """The pairs and the norm, without factors. With no `restarts`, every method is tried."""
    size = eigensolvers.norm_of(A.dot, like.astype(A.dtype)).item()
    times = _product(A / size)
    pairs = by_lanczos(times, like, problem, restarts) if restarts else arpack(times, like, problem)
    if pairs and (pairs.is_wanted & eigensolvers.has_digits(times, pairs, 1)).all():
        return [pairs.w * size, pairs.V, pairs.residuals, pairs.is_tied, size]
    return None


def _by_factors(
    pencil: SparsePencil, sigma: float | None, eps: float, problem: Problem
) -> list | None:
    """The pairs, their errors and ties, and the size beside which those are judged."""
    search = Search(pencil, problem.maxiter)
    if (choice := search.wanted(problem.k, problem.which, sigma)) is None:
        return None
    order = np.argsort(search.w[choice.places], kind="stable")
    places, gaps = choice.places[order], choice.gaps[order]
    w, scales = search.w[places], search.scales[places] * search.leniency
    # Double precision tells low values apart that differ by less than a rounding of the entries.
    extent = max(abs(w).max(), gaps.min() if np.isfinite(gaps).any() else 0)
    size = max(min(scales.max(), SPREAD * extent), scales.max() * EPS / eps, abs(w).max())
    margin = EQUAL_WITHIN * eps * size
    tied = joined_ties(w, [gaps <= margin], np.array(margin))
    tied &= problem.k < pencil.rank
    return [w, search.V[:, places], eps * np.minimum(scales / size, 4), tied, size]


def _pairs(A: Any, M: Any, like: Array, sigma: Any, problem: Problem, is_plain: bool) -> Any:
    """What `_by_factors` gives, or the reason for a failure."""
    if is_plain and (products := _products_for_factors(A)) >= FEWEST_PRODUCTS:
        restarts = min(int(products) // 30, problem.maxiter or 10 * len(like))
        if found := _by_products(A, like, problem, restarts):
            return found
    pencil = SparsePencil(A, M)
    if pencil.root is None:
        return _NOT_DEFINITE
    if pencil.rank < problem.k:
        return _TOO_FEW
    found = _by_factors(pencil, sigma, float(np.finfo(like.dtype).eps), problem)
    return found or (is_plain and _by_products(A, like, problem, None)) or _NOT_FOUND


def eigenpairs_by_factors(
    H: Any, M: Any, sigma: Any, like: Array, problem: Problem
) -> tuple[Eigenpairs, Array]:
    """The pairs, and the size beside which their rounding is judged."""
    (arrays, rebuilt), k, n = _arrays(H, M, like), problem.k, like.shape[-2]
    is_plain, real = M is None and sigma is None, real_dtype(like)
    if is_array(sigma):
        arrays, sigma = [(sigma, 0), *arrays], None
    is_given = problem.is_shifted and sigma is None

    def solve(like: Array, *arrays: Array) -> list:
        shift, (A, B) = arrays[0] if is_given else sigma, rebuilt(like, *arrays[is_given:])
        nan, found = np.full(k, np.nan), 0
        if all(np.isfinite(x).all() for x in (A.data, B.data, shift or 0)):
            a, b = _unit(A), _unit(B)
            shift = None if shift is None else float(shift) / a * b
            found = _pairs(A / a, B / b, like, shift, problem, is_plain)
        if isinstance(found, int):
            return [nan, np.full((n, k), np.nan), nan, np.ones(k), np.nan, found]
        w, V, errors, tied, size = found
        size = min(size * a / b, float(np.finfo(like.dtype).max) / 4)
        return [w * (a / b), V / b**0.5, errors, tied, size, 0]

    row, one = ((k,), real), ((1, 1), real)
    likes = [row, ((n, k), like.dtype), row, row, one, one]
    w, V, errors, tied, size, status = per_matrix(solve, [(like, 2), *arrays], likes)
    advice = "Give a sigma that is near them."
    if M is not None:
        advice += " That is needed if M has rows of zeros on which A is not positive definite."
    failures = {
        _NOT_FOUND: RuntimeError(
            "eigsh: the eigenvalues that were found could not be shown to be the wanted ones. "
            + advice
        ),
        _NOT_DEFINITE: ValueError("eigsh: M must be positive definite, apart from rows of zeros"),
        _TOO_FEW: ValueError(f"eigsh: k is {k}, but fewer rows of M than that are not zero"),
    }
    for code in [_NOT_FOUND] if M is None else failures:
        # The results are NaN already, and the rest of a batch is sound.
        require(status != code, failures[code], result=size)
    return Eigenpairs(w, V, errors, ~namespace(w).isnan(w), tied > 0), size


def solve_by_factors(
    H: Any, M: Any, Q: Array, w: Array, B: Array, size: Array, problem: Problem
) -> Array:
    """The X that is M-orthogonal to Q, with M X diag(w) - H X = B less its part along M Q."""
    arrays, rebuilt = _arrays(H, M, Q)
    is_plain = M is None and not problem.is_shifted

    def solve(Q: Array, w: Array, B: Array, size: Array, *arrays: Array) -> list:
        (A, mass), eps = rebuilt(Q, *arrays), float(np.finfo(Q.dtype).eps)
        Q, B, w, size = Q.astype(A.dtype), B.astype(A.dtype), w.astype(float), size.item()
        if not np.isfinite(size):
            return [B * np.nan, 0]
        is_finite = np.isfinite(B).all(axis=0)
        X, left = np.where(is_finite, 0 * B, np.nan), is_finite & B.any(axis=0)
        if is_plain and left.any() and (limit := _products_for_factors(A)) >= FEWEST_PRODUCTS:
            times = _product(A)

            def shifted(Y: Array) -> Array:
                Z = Y - Q @ (C := Q.conj().T @ Y)
                Z = Z * w - times(Z)
                return Z - Q @ (Q.conj().T @ Z + size * C)

            outside, steps = B - Q @ (Q.conj().T @ B), min(int(limit), 3 * problem.limit)
            X, solved, _ = eigensolvers.by_minres(shifted, outside, np.array(size), 0, steps)
            X, left = X - Q @ (Q.conj().T @ X), left & ~solved
        pencil = SparsePencil(A, mass)
        for j in np.flatnonzero(left):
            unit = abs(B[:, j]).max()
            X[:, j] = unit * pencil.solve_outside(w[j], Q, B[:, j] / unit, 4 * eps * size)
        return [X, np.isnan(X[:, is_finite]).any()]

    given = [(converted(Q, B.dtype, B), 2), (w, 1), (B, 2), (size, 2), *arrays]
    X, failed = per_matrix(solve, given, [(B.shape[-2:], B.dtype), ((), real_dtype(B))])
    failure = RuntimeError("eigsh: the derivative of the eigenvectors did not converge")
    return require(failed == 0, failure, result=X)
