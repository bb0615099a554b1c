"""Where the derivatives of linear algebra are conventions, for `debug(strict=True)`."""

import math
from typing import Any

from rules.authoring import Array, Axes, Numeric, axes_of, eye_like, kinks, namespace, widened
from rules.linalg.factorizations import (
    general_eigenvalues,
    hermitian_eigenvalues,
    least_squares,
    pseudoinverse,
)
from rules.linalg.factorizations.eigenspaces import is_repeated
from rules.linalg.factorizations.singular_kernels import degenerate, negligible, values_only
from rules.linalg.factorizations.singular_values import _svd, svdvals
from rules.linalg.functions import hermitian_functions
from rules.linalg.norms import distances, matrix_norms, normalization
from rules.linalg.norms.vector_norms import norm


def _of_norm(x: Array, p: Numeric, axis: Axes) -> Array:
    xp, size = namespace(x), norm(x, p, axis=axis, keepdims=True)
    axes = axes_of("norm", axis, x.ndim)
    zeros = xp.any(x == 0, axis=axes, keepdims=True)
    ties = xp.count_nonzero(abs(x) == size, axis=axes, keepdims=True) > 1
    return (size == 0) | (zeros & (p <= 1)) | (ties & (abs(p) == math.inf))


def _of_distances(D: Array, x: Array, y: Array, p: Numeric) -> Array:
    if 1 < p < math.inf:
        return D == 0
    return _of_norm(x[..., :, None, :] - y[..., None, :, :], p, -1)[..., 0]


kinks(norm, lambda y, x, p, axis=None, keepdims=False: _of_norm(x, p, axis))
kinks(normalization._split, lambda y, x, p, axes: _of_norm(x, p, axes))
kinks(distances.cdist, _of_distances, _of_distances)
kinks(distances._among, lambda D, x, p: _of_distances(D, x, x, p) & (eye_like(D) == 0))


def _of_singular_norm(y: Array, A: Array, *, ord: Any, **known: Any) -> Array:
    s = values_only("matrix_norm", A)
    weights = matrix_norms._weights(s, ord)
    return (weights != 0) & (weights != 1) | (negligible(s) & ((ord != 2) | (y[..., None] == 0)))


def _deficient(y: Array, A: Array, *others: Any, rtol: Any = None) -> Array:
    """A truncation that `rtol` asks for is part of the function."""
    return rtol is None and pseudoinverse._cut(A, values_only("pinv", widened(A)), None)


for f in hermitian_eigenvalues._eigh, general_eigenvalues._eig:
    kinks(f, lambda y, A, **options: is_repeated(y[0]))
kinks(_svd, lambda y, A, **options: degenerate(widened(y[1])))
kinks(svdvals, lambda s, A: degenerate(widened(s)))
kinks(matrix_norms._singular_norm, _of_singular_norm)
kinks(hermitian_functions._derivative, lambda Y, *args, f, factors: factors[2])
kinks(pseudoinverse.pinv, _deficient)
kinks(least_squares.lstsq, _deficient)
