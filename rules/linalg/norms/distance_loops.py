"""Distances straight from the differences, as compiled loops that store none of them.

Each formula takes broadcast views, so on arrays it would hold all n×m×d differences. Call these
only where `apply` holds. The names are those of `distance_kernels`.
"""

import math
from collections.abc import Callable

from rules._internal import compiles, routines
from rules.authoring import Array, Numeric, fused, namespace
from rules.linalg.norms.norm_kernels import extreme, magnitude

_LEAST = 1 << 16
"""Fewer differences than this do not repay compiling."""

_FEW = 8
"""With more coordinates than this, Euclidean distances are faster by matrix products."""

_UNROLLED = 64
"""With more coordinates than this, a loop along them beats a loop along the points."""


def apply(p: Numeric, x: Array, y: Array, *others: Array) -> bool:
    """Whether the loops serve this norm, and will be compiled for these arrays."""
    if type(p) is not float or not compiles(x, y, *others) or 0 in (*x.shape, *y.shape):
        return False
    serves = p in (1, math.inf) or (p == 2 and x.shape[-1] <= _FEW)
    return serves and compiles(x, least=_LEAST / y.shape[-2])


def _padded(x: Array) -> Array:
    """`x` with contiguous rows, which zeros fill up to whole vectors if they are long.

    A coordinate that is 0 in every point changes nothing, and nor does a point of weight 0.
    """
    x, extra = routines.contiguous(x), -x.shape[-1] % 16
    if not extra or x.shape[-1] < 16:
        return x
    return namespace(x).concat([x, routines.new_zeros(x, (*x.shape[:-1], extra))], axis=-1)


def _on_pairs(f: Callable[..., Array]) -> Callable[..., Array]:
    """Apply `f(x_i, y_j, *entries)` to all pairs, given the points and n×m matrices."""
    short, long = fused(ndim=1, least=0)(f), fused(rows=True, least=0)(f)

    def run(x: Array, y: Array, *matrices: Array, **options: float) -> Array:
        is_short = x.shape[-1] <= _UNROLLED
        x, y = (routines.contiguous(z.mT).mT if is_short else _padded(z) for z in (x, y))
        views = x[..., :, None, :], y[..., None, :, :], *[Z[..., None] for Z in matrices]
        return (short if is_short else long)(*views, **options)

    return run


def _coordinates(x: Array, y: Array, *matrices: Array) -> list[Array]:
    """Views with a row, along j, for each coordinate of each x_i."""
    # Padding copies the matrices, which pays only if they are read for many coordinates.
    laid = _padded if x.shape[-1] > _FEW else routines.contiguous
    return [x[..., None], laid(y.mT)[..., None, :, :], *[laid(Z)[..., None, :] for Z in matrices]]


@_on_pairs
def distances(x: Array, y: Array, *, p: float) -> Array:
    return (extreme if p == math.inf else magnitude)(x - y, p, (-1,))[..., 0]


@_on_pairs
def squares(x: Array, y: Array) -> Array:
    return routines.sum_of_squares(x - y, (-1,))[..., 0]


@fused(least=0)
def _weight(w: Array, D: Array, *, p: float) -> Array:
    """The factor of a pair's signs or, at p = 2, of its difference: then NaN if out of range."""
    xp = namespace(D)
    if p == 2:
        tiny, ratio = float(xp.finfo(D.dtype).smallest_normal), w / D
        factor = xp.where((tiny <= D) & (xp.abs(ratio) >= tiny), ratio, xp.nan)
    else:
        factor = xp.where(xp.isnan(D), D, w)
    return xp.where((w == 0) | (D == 0), 0, factor)


@_on_pairs
def _shared_by_ties(x: Array, y: Array, w: Array, D: Array) -> Array:
    xp = namespace(x)
    count = xp.sum(xp.astype(xp.abs(x - y) == D, x.dtype), axis=-1, keepdims=True)
    return (_weight(w, D, p=math.inf) / xp.clip(count, min=1.0))[..., 0]


@fused(rows=True, least=0)
def _total(x: Array, y: Array, V: Array, D: Array | None = None, *, p: float) -> Array:
    xp, delta = namespace(x), x - y
    if p == 2:
        return xp.sum(xp.where(V == 0, 0, V * delta), axis=-1)
    counts = delta != 0 if D is None else xp.abs(delta) == D
    return xp.sum(V * xp.where(counts, xp.copysign(xp.ones_like(delta), delta), 0), axis=-1)


def pulled(x: Array, y: Array, W: Array, D: Array, p: float) -> Array:
    """At p = 2, a row is not finite if one of its W / D is out of range."""
    if p != math.inf:
        return _total(*_coordinates(x, y, _weight(W, D, p=p)), p=p)
    W, D = routines.contiguous(W), routines.contiguous(D)
    V = _shared_by_ties(x, y, W, D)
    return _total(*_coordinates(x, y, V, D), p=p)


def summed(x: Array, y: Array, W: Array) -> Array:
    return _total(*_coordinates(x, y, W), p=2.0)
