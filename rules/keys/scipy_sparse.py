"""The functions of `scipy.sparse.linalg`."""

from typing import Any

import scipy.sparse.linalg

from rules import base, linalg
from rules.authoring import Array, Option, namespace, untraced
from rules.core.dispatch.tables import TABLES
from rules.keys import add_keys, uncovered


def _spsolve(A: Any, b: Array, permc_spec: str | None = None, use_umfpack: bool = True) -> Array:
    """The options change only the rounding. One column comes back as a vector."""
    return linalg.solve(A, b[:, 0] if tuple(b.shape[1:]) == (1,) else b)


def _eigsh(
    A: Any,
    k: Option = 6,
    M: None = None,
    sigma: None = None,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: None = None,
    OPinv: None = None,
    mode: str = "normal",
    rng: Any = None,
) -> Any:
    """`v0` and `rng` change only the rounding and the signs. An iteration is about `ncv` steps."""
    if mode != "normal":
        uncovered("scipy.sparse.linalg.eigsh", mode=mode)
    steps = None if maxiter is None else maxiter * (ncv or max(2 * k + 1, 20))
    y = linalg.eigsh(
        A, k, which=which, maxiter=steps, tol=tol, return_eigenvectors=return_eigenvectors
    )
    if return_eigenvectors:
        return tuple(y)
    # Without the vectors, ARPACK puts the value that it wants most last.
    w = untraced(y)
    rank = {"LM": abs(w), "SM": -abs(w), "SA": -w}.get(which, w)
    return base.take_along_axis(y, namespace(w).argsort(rank, axis=-1), axis=-1)


add_keys("scipy.sparse.linalg", scipy.sparse.linalg, {"spsolve": _spsolve, "eigsh": _eigsh})
for f in scipy.sparse.linalg.spsolve, scipy.sparse.linalg.eigsh:
    TABLES[f].takes_stand_ins = True
