"""`scipy.sparse.linalg.eigsh`."""

from typing import Any

from rules import base, linalg
from rules.authoring import Option, namespace, untraced
from rules.keys import uncovered


def eigsh(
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
