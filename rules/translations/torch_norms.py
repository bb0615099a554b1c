"""Translations of torch's norms and distances."""

from typing import Any

from rules import base, linalg
from rules.authoring import Array, Option, branch
from rules.translations import Translations, matrices, numpy_linalg, uncovered
from rules.translations.torch_arrays import axes


def _norm(input: Array, p: Any = "fro", dim: Any = None, keepdim: bool = False) -> Array:
    if isinstance(p, str) and p == "nuc":
        return matrices.matrix_norm(input, p, range(input.ndim) if dim is None else dim, keepdim)
    if isinstance(p, str) and p != "fro":
        uncovered("torch.norm", p=p)
    order = 2 if p is None or isinstance(p, str) else p
    return linalg.norm(input, order, axis=axes(input, dim), keepdims=keepdim)


def _linalg_norm(input: Array, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Array:
    return numpy_linalg.norm(input, ord, dim, keepdim)


def _vector_norm(x: Array, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Array:
    return linalg.norm(x, ord, axis=axes(x, dim), keepdims=keepdim)


def _matrix_norm(
    input: Array, ord: Option = "fro", dim: Any = (-2, -1), keepdim: bool = False
) -> Array:
    return matrices.matrix_norm(input, ord, dim, keepdim)


def _normalize(input: Array, p: Any = 2.0, dim: Any = 1, eps: Option = 1e-12) -> Array:
    """A vector that is shorter than `eps` is divided by that."""
    axis = axes(input, dim)
    unit = linalg.normalize(input, p, axis=axis)
    short = linalg.norm(*map(matrices.constant, (input, p)), axis=axis, keepdims=True) < eps
    return branch(~short, lambda: unit, lambda: base.where(short, input / eps, unit))


def _cdist(x1: Array, x2: Array, p: Option = 2.0, compute_mode: Option = None) -> Array:
    """The modes differ only in speed and rounding."""
    return linalg.cdist(x1, x2, p)


def _pdist(input: Array, p: Option = 2.0) -> Array:
    return linalg.pdist(input, p) if input.ndim == 2 else uncovered("pdist", ndim=input.ndim)


def _dist(input: Array, other: Array, p: Any = 2) -> Array:
    return linalg.norm(input - other, p)


METHODS: Translations = {"norm": _norm, "dist": _dist}
"""Those that are methods of a tensor too."""

FUNCTIONS: Translations = {"cdist": _cdist, "pdist": _pdist}

LAYERS: Translations = {"normalize": _normalize, "pdist": _pdist}

LINALG: Translations = {
    "norm": _linalg_norm,
    "vector_norm": _vector_norm,
    "matrix_norm": _matrix_norm,
}
