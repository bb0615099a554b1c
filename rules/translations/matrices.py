"""Steps that the libraries' linear algebra functions share."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules import base, linalg
from rules._internal import atoms, is_framework_array
from rules.authoring import Array, detach, floating, is_complex, namespace, untraced
from rules.core.shorthands.layouts import ordered_axes


def constant(a: Array) -> Array:
    return detach(untraced(a))


def array_of(a: Any) -> Array:
    """An array from a number, or from nested lists whose entries may have derivatives."""
    if isinstance(a, (list, tuple)) and any(map(is_framework_array, atoms(a))):
        return base.stack([*map(array_of, a)])
    return a if is_framework_array(a) else np.asarray(a)


def adjoint(a: Array) -> Array:
    return linalg.matrix_transpose(base.conj(a) if is_complex(untraced(a)) else a)


def mirrored(name: str, a: Array, lower: bool, hermitian: bool = True) -> Array:
    """The Hermitian, or symmetric, matrix that one triangle of `a` stands for."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"{name}: expected a square matrix, not shape {tuple(a.shape)}")
    strict = base.tril(a, -1) if lower else base.triu(a, 1)
    if not (hermitian and is_complex(untraced(a))):
        return (base.tril if lower else base.triu)(a) + linalg.matrix_transpose(strict)
    return strict + adjoint(strict) + base.real(base.tril(base.triu(a)))


def is_lower(name: str, UPLO: Any) -> bool:
    if UPLO not in ("L", "U", "l", "u"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {UPLO!r}")
    return UPLO in "Ll"


def epsilon(a: Array) -> float:
    a = untraced(a)
    return float(namespace(a).finfo(floating(a).dtype).eps)


def relative(atol: Any, a: Array) -> Array:
    """A threshold for singular values, as a fraction of each matrix's largest."""
    largest = linalg.matrix_norm(constant(a), ord=2)
    return atol / namespace(largest).where(largest == 0, 1, largest)


def rank(s: Array, rtol: Any) -> Array:
    s = constant(s)
    return namespace(s).sum(s > rtol * s[..., :1], axis=-1)


def least_squares(a: Array, b: Array, rtol: Any) -> Array:
    """The solution of least norm. An `rtol` of None is max(m, n) eps."""
    if rtol is None:
        return linalg.lstsq(a, b)
    return linalg.matmul(linalg.pinv(a, rtol=rtol), b)


def residuals(a: Array, x: Array, b: Array) -> Array:
    """The squared length of each column of a x - b."""
    return base.sum(base.abs2(linalg.matmul(a, x) - b), axis=-min(b.ndim, 2))


def over_axes(name: str, f: Callable[..., Array], a: Array, axes: Any, **options: Any) -> Array:
    """A function of the last two axes, applied to these two instead."""
    axes = ordered_axes(name, axes, a.ndim)
    last = (a.ndim - 2, a.ndim - 1)
    return f(a if axes == last else base.moveaxis(a, axes, last), **options)


def matrix_norm(x: Array, ord: Any, axes: Any, keepdims: bool) -> Array:
    if len(axes) != 2:
        raise ValueError(f"matrix_norm: expected two axes, not {axes}")
    ord = "fro" if isinstance(ord, str) and ord == "f" else ord
    y = over_axes("matrix_norm", linalg.matrix_norm, x, axes, ord=untraced(ord))
    return base.expand_dims(y, tuple(axes)) if keepdims else y


def inner(a: Any, b: Any, axis: int = -1) -> Array:
    """The sum over the last axis of `a` and one axis of `b`. A scalar multiplies."""
    if not (getattr(a, "ndim", 0) and getattr(b, "ndim", 0)):
        return base.multiply(a, b)
    return linalg.tensordot(a, b, (-1, max(axis, -b.ndim)))


def multi_dot(arrays: Sequence[Array]) -> Array:
    """A chain of matrices, which may start or end with a vector. `einsum` chooses the order."""
    ranks = [getattr(x, "ndim", 0) for x in arrays]
    if len(ranks) < 2 or not {ranks[0], ranks[-1]} <= {1, 2} or set(ranks[1:-1]) - {2}:
        raise ValueError(f"multi_dot: expected two or more matrices, not arrays of {ranks} axes")
    if any(x.shape[-1] != y.shape[0] for x, y in itertools.pairwise(arrays)):
        raise ValueError(f"multi_dot: the shapes {[tuple(x.shape) for x in arrays]} do not chain")
    terms = [[i, i + 1] for i in range(len(arrays))]
    terms[0], terms[-1] = terms[0][-ranks[0] :], terms[-1][: ranks[-1]]
    return linalg.einsum(*itertools.chain(*zip(arrays, terms)))
