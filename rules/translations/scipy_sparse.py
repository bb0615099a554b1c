"""Registers the translations of `scipy.sparse.linalg`."""

from typing import Any

import numpy as np
import scipy.sparse.linalg

from rules import base, linalg
from rules._internal import conversion_of
from rules.authoring import (
    Array,
    Option,
    floating,
    is_complex,
    linear_rule,
    namespace,
    primitive,
    untraced,
)
from rules.core.dispatch.tables import TABLES
from rules.linalg.iterative.spectra import rank
from rules.linalg.structures.conversions import one_like
from rules.linalg.structures.eigenproblems.eigensolvers import entries_of, has_entries
from rules.linalg.structures.structure import Structure
from rules.translations import add_translations, uncovered


def _spsolve(A: Any, b: Array, permc_spec: str | None = None, use_umfpack: bool = True) -> Array:
    """The options change only the rounding. One column comes back as a vector."""
    b = floating(b)  # Integers raise the precision, as in SciPy.
    return linalg.solve(A, b[:, 0] if tuple(b.shape[1:]) == (1,) else b)


@primitive
def _applied(x: Array, *, product: Any) -> Array:
    """`product()` is a `LinearOperator`. It is a constant, so its arrays are kept out of sight."""
    return product().matvec(x)


linear_rule(_applied, lambda y_bar, x, *, product: _applied(y_bar, product=lambda: product().H))


def _as_operator(A: Any) -> Any:
    if not isinstance(A, scipy.sparse.linalg.LinearOperator):
        return A
    return linalg.Operator(lambda _, x: _applied(x, product=lambda: A), None, A.shape)


def _expm_multiply(
    A: Any,
    B: Array,
    start: Any = None,
    stop: Any = None,
    num: int | None = None,
    endpoint: bool | None = None,
    traceA: Any = None,
) -> Array:
    """The trace changes only the work.

    Each time is reached from its neighbour that is nearer to 0. A step towards 0 would magnify the
    rounding of whatever has decayed.
    """
    A, B = _as_operator(A), floating(B)
    if all(option is None for option in (start, stop, num, endpoint)):
        return linalg.expm_multiply(A, B)
    if start is None or stop is None or (num is not None and num < 1):
        raise ValueError("expm_multiply: a range of times needs start, stop and a positive num")
    num, endpoint = 50 if num is None else num, endpoint is None or bool(endpoint)
    times = np.linspace(untraced(start), untraced(stop), num, endpoint)
    step, found = (stop - start) / max(num - endpoint, 1), dict[int, Array]()
    B = B * np.float64(1)  # SciPy gives a range of times in double precision.
    for k in np.argsort(abs(times), stable=True).tolist():
        near = [j for j in (k - 1, k + 1) if j in found and (times[j] * times[k].conj()).real > 0]
        t, X = ((k - near[0]) * step, found[near[0]]) if near else (start + k * step, B)
        found[k] = linalg.expm_multiply(A * t, X)
    return base.stack([found[k] for k in range(num)])


def _for_scipy(A: Any) -> Any:
    if isinstance(A := untraced(A), Structure) and has_entries(A):
        values, *pattern = (x for x, _ in entries_of(A) or [])
        return scipy.sparse.csc_array((values, pattern), A.shape)
    return A


def _with_scipys_signs(V: Array, A: Any, k: int, M: Any, sigma: Any, **options: Any) -> Array:
    """V with the signs that SciPy finds from the same start, as a program may rely on them."""
    problem = _for_scipy(A), k, _for_scipy(M), untraced(sigma)
    theirs = scipy.sparse.linalg.eigsh(*problem, **untraced(options))[1]
    return V * np.where(np.sum(theirs * untraced(V), axis=0) < 0, -1, 1).astype(V.dtype)


def eigsh(
    A: Any,
    k: Option = 6,
    M: Any = None,
    sigma: Any = None,
    which: str = "LM",
    v0: Option = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: Option = 0,
    return_eigenvectors: bool = True,
    Minv: None = None,
    OPinv: None = None,
    mode: str = "normal",
    rng: Any = None,
) -> Any:
    """SciPy's `maxiter` counts restarts, each of about `ncv` of our steps."""
    if mode != "normal":
        uncovered("scipy.sparse.linalg.eigsh", mode=mode)
    steps = None if maxiter is None else maxiter * (ncv or max(2 * k + 1, 20))
    # SciPy gives all the pairs of an array, ascending, if as many or more are asked for.
    is_whole = isinstance(untraced(A), np.ndarray) and A.ndim == 2 and k >= len(A)
    options = {"which": which, "maxiter": steps, "tol": max(untraced(tol), 0)}
    M = other.value if (other := conversion_of(M)) else M
    problem = (A, len(A), M) if is_whole else (A, k, M, sigma)
    y = linalg.eigsh(*problem, return_eigenvectors=return_eigenvectors, **options)
    if is_whole:
        return tuple(y) if return_eigenvectors else y
    w, V = y if return_eigenvectors else (y, None)
    is_real, scores = not is_complex(untraced(one_like(A, M) if V is None else V)), untraced(w)
    if sigma is not None:
        if is_real and V is None:
            return w
        with np.errstate(divide="ignore"):
            scores = 1 / (scores - untraced(sigma))
    ranks = rank(scores, "LA" if which == "BE" else which)
    if V is None:
        # ARPACK puts the value that it wants most last.
        return base.take_along_axis(w, namespace(ranks).argsort(-ranks, axis=-1), axis=-1)
    if not is_real:
        # Its solver for complex matrices puts that one first if there are vectors.
        order = namespace(ranks).argsort(ranks, axis=-1)
        return base.take(w, order, -1), base.take(V, order, -1)
    if (v0 is None and rng is None) or not isinstance(untraced(V), np.ndarray):
        return w, V
    options.update(v0=v0, ncv=ncv, maxiter=maxiter, **({} if rng is None else {"rng": rng}))
    return w, _with_scipys_signs(V, A, k, M, sigma, **options)


add_translations("scipy.sparse.linalg", scipy.sparse.linalg, {"spsolve": _spsolve, "eigsh": eigsh})
add_translations("scipy.sparse.linalg", scipy.sparse.linalg, {"expm_multiply": _expm_multiply})
for f in scipy.sparse.linalg.spsolve, scipy.sparse.linalg.eigsh, scipy.sparse.linalg.expm_multiply:
    TABLES[f].converts_arguments = True
