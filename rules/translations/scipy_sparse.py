"""Registers the translations of `scipy.sparse.linalg`."""

from typing import Any

import numpy as np
import scipy.sparse.linalg

from rules import base, linalg
from rules.authoring import Array, Option, floating, is_complex, namespace, untraced
from rules.core.dispatch.tables import TABLES
from rules.linalg.iterative.spectra import rank
from rules.translations import add_translations, uncovered


def _spsolve(A: Any, b: Array, permc_spec: str | None = None, use_umfpack: bool = True) -> Array:
    """The options change only the rounding. One column comes back as a vector."""
    b = floating(b)  # Integers raise the precision, as in SciPy.
    return linalg.solve(A, b[:, 0] if tuple(b.shape[1:]) == (1,) else b)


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
for f in scipy.sparse.linalg.spsolve, scipy.sparse.linalg.eigsh:
    TABLES[f].converts_arguments = True
