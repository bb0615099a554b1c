"""The meanings of torch's linear algebra."""

from typing import Any

from rules import linalg
from rules.backends.arrays import Array, Option
from rules.keys import numpy_linalg, same, uncovered
from rules.keys.torch_arrays import axes


def _norm(input: Array, p: Any = "fro", dim: Any = None, keepdim: bool = False) -> Array:
    if isinstance(p, str) and p != "fro":
        uncovered("torch.norm", p=p)
    order = 2 if p is None or isinstance(p, str) else p
    return linalg.norm(input, order, axis=axes(input, dim), keepdims=keepdim)


def _linalg_norm(input: Array, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Array:
    return numpy_linalg.norm(input, ord, dim, keepdim)


def _cdist(x1: Array, x2: Array, p: Option = 2.0, compute_mode: Option = None) -> Array:
    """The modes differ only in speed and rounding."""
    return linalg.cdist(x1, x2, p)


METHODS = {**same(linalg, "det slogdet"), "norm": _norm}
"""Those that are methods of a tensor too."""

FUNCTIONS = {"cdist": _cdist}

LINALG = {**same(linalg, "det slogdet"), "norm": _linalg_norm}
