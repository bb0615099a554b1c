"""Declares the points at which the derivatives in `rules.linalg` are conventions.

`debug(strict=True)` raises at all of these points. At a kink, a second derivative is also NaN if
the perturbation moves an entry off it. The `_of_*` functions flag the kinks, and the `_left_*`
functions flag those that are left when the arguments move by `vs`.
"""

import math
from typing import Any

from rules._internal import Kink, one_sided, routines
from rules.authoring import (
    Array,
    Axes,
    Numeric,
    Reduction,
    axes_of,
    conj,
    eye_like,
    kinks,
    namespace,
    real_part,
    widened,
)
from rules.base.kinks import reduced_entries
from rules.linalg.factorizations import (
    general_eigenvalues,
    hermitian_eigenvalues,
    least_squares,
    pseudoinverse,
)
from rules.linalg.factorizations.singular_kernels import values_only
from rules.linalg.factorizations.singular_values import _svd, svdvals
from rules.linalg.functions import hermitian_functions
from rules.linalg.gaps import degenerate, is_repeated, negligible
from rules.linalg.norms import (
    distance_kernels,
    distances,
    matrix_norms,
    norm_kernels,
    normalization,
)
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


def _left_in_norm(v: Array, x: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    """Flags the norms that are at a kink and leave it when `x` moves by `v`.

    The reduced axes are kept, with length 1.
    """
    xp, size = namespace(x), norm(x, p, axis=axes, keepdims=True)

    def anywhere(flags: Array) -> Array:
        return xp.any(flags, axis=axes, keepdims=True)

    flags = anywhere((x == 0) & (v != 0) & ((size == 0) | (p <= 1)))
    if 0 in x.shape or (type(p) is float and math.isfinite(p)):
        return flags
    tied, growth = abs(x) == size, real_part(conj(routines.unit(x)) * v)
    fastest = xp.max(xp.where(tied, growth, -math.inf), axis=axes, keepdims=True)
    return flags | (anywhere(tied & (growth != fastest)) & (abs(p) == math.inf))


def _left_in_vectors(
    vs: Any, x: Numeric, p: Numeric, axis: Axes = None, keepdims: bool = False
) -> Array:
    over, (x, p) = Reduction("norm", x, axis, keepdims), norm_kernels.operands("norm", x, p)
    return over.drop(_left_in_norm(vs[0], x, p, over.axes))


def _left_in_distances(vs: Any, x: Array, y: Array, p: Numeric) -> Array:
    (x, y), (u, v) = (
        distance_kernels.points("cdist", x, y),
        distance_kernels.points("cdist", *vs[:2]),
    )
    p = norm_kernels.order("cdist", p, x)
    if type(p) is float and 1 < p < math.inf:
        return (distances.cdist(x, y, p) == 0) & (distances.cdist(u, v) != 0)

    def block(delta: Array, u: Array) -> Array:
        return _left_in_norm(u[..., :, None, :] - v[..., None, :, :], delta, p, (-1,))[..., 0]

    return distance_kernels.by_rows(block, x, y, u)


def _points(flags: Array, *args: Any) -> list[Array]:
    """Flags the rows of x and of y that belong to a flagged distance."""
    xp = namespace(flags)
    return [xp.any(flags, axis=-1)[..., None], xp.any(flags, axis=-2)[..., None]]


kinks(
    norm,
    lambda y, x, p, axis=None, keepdims=False: _of_norm(x, p, axis),
    kink=Kink(
        _left_in_vectors,
        lambda flags, x, p, **options: reduced_entries(flags, x, **options),
        drops_nan=True,
    ),
)
kinks(
    distances.cdist,
    _of_distances,
    _of_distances,
    kink=Kink(_left_in_distances, _points, drops_nan=True),
)
kinks(
    distances._among,
    lambda D, x, p: _of_distances(D, x, x, p) & (eye_like(D) == 0),
    kink=Kink(
        lambda vs, x, p: _left_in_distances([vs[0]] * 2, x, x, p),
        lambda flags, x, p: _points(flags | flags.mT),
        drops_nan=True,
    ),
)
# `normalize` jumps at 0. A smooth function that is built on it must discard it there, so second
# derivatives need not be NaN.
one_sided(normalization._split, lambda y, x, p, axes: _of_norm(x, p, axes))


def _of_singular_norm(y: Array, A: Array, *, ord: Any, **known: Any) -> Array:
    s = values_only("matrix_norm", A)
    weights = matrix_norms._weights(s, ord)
    return (weights != 0) & (weights != 1) | (negligible(s) & ((ord != 2) | (y[..., None] == 0)))


def _deficient(y: Array, A: Array, *others: Any, rtol: Any = None) -> Array:
    """Flags the matrices that have lost rank.

    Nothing is flagged if `rtol` is given, since the truncation that it asks for is part of the
    function.
    """
    return rtol is None and pseudoinverse._cut(A, values_only("pinv", widened(A)), None)


def _left_in_singular_norm(vs: Any, A: Array, *, ord: Any) -> Array:
    xp, y = namespace(A), matrix_norms._singular_norm(A, ord=ord)
    return xp.any(_of_singular_norm(y, A, ord=ord), axis=-1) & xp.any(vs[0] != 0, axis=(-2, -1))


kinks(
    matrix_norms._singular_norm,
    _of_singular_norm,
    kink=Kink(_left_in_singular_norm, lambda flags, A, ord: [flags[..., None, None]]),
)
# These rules decide for themselves where their higher derivatives are NaN.
for f in hermitian_eigenvalues._eigh, general_eigenvalues._eig:
    one_sided(f, lambda y, A, **options: is_repeated(y[0]))
one_sided(_svd, lambda y, A, **options: degenerate(widened(y[1])))
one_sided(svdvals, lambda s, A: degenerate(widened(s)))
one_sided(hermitian_functions._derivative, lambda Y, *args, f, factors: factors[2])
one_sided(pseudoinverse.pinv, _deficient)
one_sided(least_squares.lstsq, _deficient)
