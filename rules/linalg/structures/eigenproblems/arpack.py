"""A few eigenpairs of one Hermitian matrix on the host, by ARPACK, and again until none is missed.

Lanczos' method follows one vector, so it sees a second copy of a value only through rounding.
"""

import inspect
from typing import Any

import numpy as np

from rules.authoring import Array
from rules.linalg.iterative.lobpcg import lobpcg
from rules.linalg.iterative.spectra import (
    Eigenpairs,
    Problem,
    Product,
    best_pairs,
    checked,
    ends,
    from_whole_spectrum,
    random_block,
    whole_spectrum,
)
from rules.linalg.matrices import hermitian_part

ROUNDS = 4
"""Each finds at least one more copy of a value. Beyond these a block iteration is quicker."""
AFFORDABLE = 2000
"""Up to this order LAPACK takes seconds, and takes over from an iteration that is slow."""


def _converged(
    matvec: Product, start: Array, k: int, which: str, **options: Any
) -> tuple[Array, Array]:
    """The pairs on which ARPACK converges, perhaps fewer than k."""
    from scipy.sparse import linalg

    n = len(start)
    A, solver = linalg.LinearOperator((n, n), matvec, dtype=start.dtype), linalg.eigsh
    if start.dtype.kind == "c":
        solver, which = linalg.eigs, {"SA": "SR", "LA": "LR"}.get(which, which)
    if "rng" in inspect.signature(solver).parameters:  # SciPy 1.17 has it.
        options["rng"] = 0
    try:
        return solver(A, k, which=which, v0=start, **options)
    except linalg.ArpackNoConvergence as status:
        return status.eigenvalues, status.eigenvectors
    except linalg.ArpackError:
        return np.zeros(0), np.zeros((n, 0))


def dominant_vectors(
    times: Product, start: Array, k: int, nullity: int, restarts: int
) -> tuple[Array, Array]:
    """The largest magnitudes of values, descending, and their vectors. They are not checked.

    LAPACK takes over if the matrix's range has little room for ARPACK's basis.
    """
    n, width = len(start), max(2 * k + 1, 20)
    if n - nullity > 2 * width:
        options = {"ncv": width, "maxiter": restarts}
        w, V = _converged(lambda x: times(x[:, None]), start[:, 0], k, "LM", **options)
    else:
        w, V = whole_spectrum(hermitian_part(times(np.eye(n, dtype=start.dtype))))
    order = np.argsort(-abs(w))[:k]
    return abs(w[order]), V[:, order]


def _lanczos(
    times: Product, start: Array, k: int, which: str, tol: float, floor: float, restarts: int
) -> Array:
    """The vectors, perhaps fewer than k, whose residuals fall to `tol` |w| or to the `floor`."""
    tol = max(tol, floor)
    # ARPACK asks for a residual of tol max(|w|, eps^(2/3)), which this unit turns into ours.
    unit = np.finfo(float).eps ** (2 / 3) * tol / floor
    # It starts in the range of the matrix, and so would miss a null space.
    shift = {"SA": -1, "LA": 1}.get(which, 0) if tol == floor else 0

    def matvec(x: Array) -> Array:
        return unit * (times(x[:, None])[:, 0] + shift * x)

    width = min(max(2 * k + 1, 32), len(start))
    return _converged(matvec, start, k, which, ncv=width, maxiter=restarts, tol=tol)[1]


def _deflated(times: Product, w: Array, V: Array, which: str) -> Product:
    """The product, with these pairs moved to where they are not wanted."""
    moved, Vh = V * ({"SA": 2, "SM": 2, "LA": -2, "LM": 0}[which] - w), V.conj().T
    return (lambda X: times(X) + moved @ (Vh @ X)) if len(w) else times


def by_lanczos(times: Product, like: Array, problem: Problem, restarts: int) -> Eigenpairs | None:
    """The checked pairs, or None if ARPACK does not find them with so many restarts."""
    n, k, info, wide = len(like), problem.k, np.finfo(like.dtype), np.result_type(like, float)
    # A derivative reads the vectors, whose error is the residual over a gap that is not yet known.
    tol = 0 if problem.is_differentiated else problem.tol
    floor = max(float(info.eps) / 100, np.finfo(float).eps)

    def rounded(w: Array, V: Array, seed: int) -> Eigenpairs:
        w, V = w.astype(info.dtype), V.astype(like.dtype)
        return checked(lambda X: times(X).astype(like.dtype, copy=False), w, V, problem, seed)

    w, V = np.zeros(0), np.zeros((n, 0), wide)
    for seed in range(10, 10 + 2 * ROUNDS, 2):
        start, found = random_block(V, (n, 1), seed)[:, 0], [V]
        for which, kept in ends(k, problem.which):
            rest, count = _deflated(times, w, V, which), kept.stop - kept.start
            found.append(_lanczos(rest, start, count, which, tol, floor, restarts))
        if (S := np.hstack(found)).shape[1] < len(w) + k:
            break
        S = np.linalg.qr(S)[0]
        values, Y = np.linalg.eigh(S.conj().T @ times(S))
        w, V = best_pairs(values, S @ Y, k, problem.which)
        if (pairs := rounded(w, V, seed + 1)).is_wanted.all():
            return pairs
    return None


def arpack(times: Product, like: Array, problem: Problem) -> Eigenpairs:
    """The pairs of a matrix of norm near 1, found in double precision, in `like`'s dtype."""
    n, wide = len(like), np.result_type(like, float)
    is_affordable = problem.maxiter is None and n <= AFFORDABLE
    restarts = problem.maxiter or (n // 8 if is_affordable else 10 * n)
    if pairs := by_lanczos(times, like, problem, restarts):
        return pairs
    if is_affordable:
        return from_whole_spectrum(times(np.eye(n, dtype=wide)).astype(like.dtype), problem)[0]

    def narrow(X: Array) -> Array:
        return times(X).astype(like.dtype, copy=False)

    return checked(narrow, *lobpcg(narrow, like, problem), problem, 9)
