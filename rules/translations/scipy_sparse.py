"""Registers the translations of `scipy.sparse.linalg`."""

from typing import Any

import numpy as np
import scipy.sparse.linalg

from rules import base, linalg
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


def _with_scipys_signs(V: Array, A: Any, k: int, **options: Any) -> Array:
    """V with the signs that SciPy finds from the same start, as a program may rely on them."""
    if isinstance(A := untraced(A), linalg.Sparse):
        A = scipy.sparse.csr_array((A.values, (A.rows, A.columns)), A.shape)
    theirs = scipy.sparse.linalg.eigsh(A, k, **untraced(options))[1]
    return V * np.where(np.sum(theirs * untraced(V), axis=0) < 0, -1, 1).astype(V.dtype)


def eigsh(
    A: Any,
    k: Option = 6,
    M: None = None,
    sigma: None = None,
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
    y = linalg.eigsh(
        A, len(A) if is_whole else k, return_eigenvectors=return_eigenvectors, **options
    )
    if is_whole:
        return tuple(y) if return_eigenvectors else y
    w, V = y if return_eigenvectors else (y, None)
    ranks = rank(untraced(w), "LA" if which == "BE" else which)
    if V is None:
        # ARPACK puts the value that it wants most last.
        return base.take_along_axis(w, namespace(ranks).argsort(-ranks, axis=-1), axis=-1)
    if is_complex(untraced(V)):
        # Its solver for complex matrices puts that one first if there are vectors.
        order = namespace(ranks).argsort(ranks, axis=-1)
        return base.take(w, order, -1), base.take(V, order, -1)
    if (v0 is None and rng is None) or not isinstance(untraced(V), np.ndarray):
        return w, V
    options.update(v0=v0, ncv=ncv, maxiter=maxiter, **({} if rng is None else {"rng": rng}))
    return w, _with_scipys_signs(V, A, k, **options)


add_translations("scipy.sparse.linalg", scipy.sparse.linalg, {"spsolve": _spsolve, "eigsh": eigsh})
add_translations("scipy.sparse.linalg", scipy.sparse.linalg, {"expm_multiply": _expm_multiply})
for f in scipy.sparse.linalg.spsolve, scipy.sparse.linalg.eigsh, scipy.sparse.linalg.expm_multiply:
    TABLES[f].converts_arguments = True
