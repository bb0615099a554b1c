"""Translations of the parts of NumPy's linear algebra that are built on the rest."""

import math
from typing import Any

import numpy as np

from rules import base, linalg
from rules.authoring import Array, Option
from rules.translations import Translations, matrices
from rules.translations.numpy_like import ravel
from rules.translations.numpy_results import array, derivative_of, floats


def _matvec(x1: Array, x2: Array, /) -> Array:
    if x1.ndim < 2 or not x2.ndim:
        raise ValueError(f"matvec: expected a matrix and a vector, not {x1.shape} and {x2.shape}")
    return linalg.matmul(x1, x2[..., None])[..., 0]


def _vecmat(x1: Array, x2: Array, /) -> Array:
    if not x1.ndim or x2.ndim < 2:
        raise ValueError(f"vecmat: expected a vector and a matrix, not {x1.shape} and {x2.shape}")
    return linalg.matmul(matrices.adjoint(x1[..., None]), x2)[..., 0, :]


@derivative_of(np.linalg.cond)
def _cond(y: Array, x: Any, p: Option = None) -> Array:
    x = floats(x)
    if p in (None, 2, -2):
        s = linalg.svdvals(x)
        largest, least = base.max(s, axis=-1), base.min(s, axis=-1)
        return least / largest if p == -2 else largest / least
    own, inverse = (matrices.matrix_norm(A, p, (-2, -1), False) for A in (x, linalg.inv(x)))
    return own * inverse


def _tensorinv(a: Any, ind: Option = 2) -> Array:
    a = array(a)
    if ind < 1:
        raise ValueError(f"tensorinv: ind must be positive, not {ind}")
    rows, columns = a.shape[:ind], a.shape[ind:]
    inverse = linalg.inv(base.reshape(a, (math.prod(rows), math.prod(columns))))
    return base.reshape(inverse, columns + rows)


def _tensorsolve(a: Any, b: Any, axes: Option = None) -> Array:
    a, b = array(a), array(b)
    if axes is not None:
        a = base.moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim - a.ndim :]
    if a.size != (n := math.prod(shape)) ** 2:
        raise np.linalg.LinAlgError(f"tensorsolve: {a.shape} and {b.shape} are no square system")
    return base.reshape(linalg.solve(base.reshape(a, (n, n)), ravel(b)), shape)


FUNCTIONS: Translations = {"matvec": _matvec, "vecmat": _vecmat} if hasattr(np, "matvec") else {}
LINALG: Translations = {"cond": _cond, "tensorinv": _tensorinv, "tensorsolve": _tensorsolve}
