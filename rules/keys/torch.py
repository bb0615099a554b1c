"""torch's functions."""

from typing import Any

import torch

from rules import linalg
from rules.backends.arrays import Array, Option
from rules.keys import add_keys, uncovered
from rules.keys.shared import linalg_norm, same


def _norm(input: Array, p: Any = "fro", dim: Any = None, keepdim: bool = False) -> Array:
    if isinstance(p, str) and p != "fro":
        uncovered("torch.norm", p=p)
    order = 2 if p is None or isinstance(p, str) else p
    return linalg.norm(input, order, axis=None if dim in ((), []) else dim, keepdims=keepdim)


def _linalg_norm(input: Array, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Array:
    return linalg_norm("torch.linalg.norm", input, ord, dim, keepdim)


def _cdist(x1: Array, x2: Array, p: Option = 2.0, compute_mode: Option = None) -> Array:
    """The modes differ only in speed and rounding."""
    return linalg.cdist(x1, x2, p)


add_keys(
    "torch",
    torch,
    {
        **same("sin cos exp log sqrt pow"),
        **same("det slogdet", linalg),
        "norm": _norm,
        "cdist": _cdist,
    },
)
add_keys("torch.linalg", torch.linalg, {**same("det slogdet", linalg), "norm": _linalg_norm})
