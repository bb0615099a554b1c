"""All pairwise distances, and their first derivatives, without an n×m×d array.

Nothing here is differentiated. `x` is (..., n, d), `y` is (..., m, d) and `D` is (..., n, m), with
the same batch axes. With g the gradient of the norm at x_i - y_j:

    distances   D_ij
    pulled      the sum over j of W_ij g, which is the cotangent of x
    pushed      Re<g, u_i>, which is the tangent of D as x moves along u

and for squared Euclidean distances S, which the derivatives read only to find the close pairs:

    squares     S_ij
    summed      the sum over j of W_ij (x_i - y_j)
    projected   Re<x_i - y_j, u_i>

In general, a block of rows is done at a time. For p = 2 each is a matrix product, and
`close_pairs` redoes the pairs for which that cancels. Where they can be compiled,
`distance_loops` takes p = 1 and inf, and p = 2 for points with few coordinates.
"""

import math
from collections.abc import Callable
from typing import Any

from rules._internal import as_one_operation, reusing, routines, surely
from rules.authoring import (
    Array,
    Numeric,
    common_shape,
    conj,
    eye_like,
    is_complex,
    namespace,
    promote,
    real_part,
    strong_product,
    widened,
)
from rules.linalg.norms import distance_loops as loops
from rules.linalg.norms.close_pairs import as_real, by_products
from rules.linalg.norms.distance_centres import Centred, Clustered, floor
from rules.linalg.norms.norm_kernels import gradient, magnitude, scaled_gradient, scaled_norm

BLOCK = 1 << 19
"""Entries in a block of differences: enough to hide Python's overhead, yet fit a cache."""

_SMALL = 1 << 14
_LAST = (-1,)


def points(name: str, x: Array, y: Array) -> list[Array]:
    """Both sets of points in one floating dtype, broadcast to the same batch axes."""
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError(
            f"{name}: expected points of shapes (..., n, d) and (..., m, d), "
            f"not {tuple(x.shape)} and {tuple(y.shape)}"
        )
    x, y = map(widened, promote(x, y))
    if x.shape[:-2] == y.shape[:-2]:
        return [x, y]
    batch = common_shape(name, x.shape[:-2], y.shape[:-2])
    return [namespace(x).broadcast_to(z, (*batch, *z.shape[-2:])) for z in (x, y)]


def run(f: Callable[..., Array], result: Callable[..., Array], p: Numeric, *arrays: Array) -> Array:
    """Call the kernel `f` through `as_one_operation`, with `result` as its `like`.

    `p` is passed as an option if it is a number, and else as a last array.
    """
    if type(p) is float:
        return as_one_operation(f, result, *arrays, p=p)
    return as_one_operation(
        f, result, *arrays, namespace(p).reshape(p, (1,) * (arrays[0].ndim + 1))
    )


def by_rows(f: Callable[..., Array], x: Array, y: Array, *others: Array) -> Array:
    """`f(differences, *others)` on blocks of the rows of `x` and of the others."""

    def block(x: Array, *others: Array) -> Array:
        return f(x[..., :, None, :] - y[..., None, :, :], *others)

    size = max(1, BLOCK // max(1, math.prod(y.shape)))
    return routines.in_blocks(block, (x, *others), size)


def _is_large(x: Array, y: Array) -> bool:
    return math.prod(x.shape) * y.shape[-2] > _SMALL


def _use_products(x: Array, y: Array, p: Numeric) -> bool:
    return type(p) is float and p == 2 and _is_large(x, y)


def _from_real(z: Array, x: Array) -> Array:
    """The reverse of `as_real`, for points like `x`."""
    d = x.shape[-1]
    return z[..., :d] + 1j * z[..., d:] if is_complex(x) else z


def _dot(delta: Array, u: Array) -> Array:
    return namespace(delta).sum(real_part(strong_product(u, conj(delta))), axis=-1, keepdims=True)


def _along(delta: Array, p: Numeric, u: Array, D: Array) -> Array:
    return _dot(gradient(delta, p, namespace(D).ones_like(D), D, _LAST), u)


def distances(x: Array, y: Array, p: Any, skip_diagonal: bool = False) -> Array:
    if loops.apply(p, x, y):
        return loops.distances(x, y, p=p)
    if not _use_products(x, y, p):
        return by_rows(lambda delta: magnitude(delta, p, _LAST)[..., 0], x, y)

    def product(c: Centred) -> tuple:
        squares = c.squares()
        if skip_diagonal:
            squares = reusing(squares, "add", reusing(eye_like(squares), "multiply", c.x.shape[-1]))
        D = reusing(squares, "sqrt")
        return D, lambda keep: keep(reusing(D, "multiply", c.unit))

    return by_products(product, lambda delta, at: scaled_norm(delta, p, _LAST), x, y)


def distances_off_diagonal(x: Array, y: Array, p: Any) -> Array:
    """`distances` of a set from itself, with arbitrary values on the diagonal.

    This saves redoing each point's distance from itself as a close pair.
    """
    return distances(x, y, p, skip_diagonal=True)


def pulled(x: Array, y: Array, W: Array, D: Array, p: Any) -> Array:
    xp = namespace(x)

    def block(delta: Array, W: Array, D: Array) -> Array:
        return xp.sum(gradient(delta, p, W[..., None], D[..., None], _LAST), axis=-2)

    def term(delta: Array, at: Callable[..., Array], W: Array, D: Array) -> Array:
        return scaled_gradient(delta, at(W), at(D), p, _LAST)

    def product(c: Centred, W: Array, D: Array) -> tuple:
        scaled = D * c.per_column

        def result(keep: Callable[[Array], Array]) -> Array:
            ratios = reusing(reusing(scaled, "reciprocal"), "multiply", W)
            return _from_real(c.summed(keep(ratios)), x)

        return scaled, result

    if loops.apply(p, x, y, W, D):
        total = loops.pulled(x, y, W, D, p)
        if p != 2 or surely(xp.isfinite(total)):
            return total
    if _use_products(x, y, p):
        return by_products(product, term, x, y, W, D, weighted=True)
    return by_rows(block, x, y, W, D)


def pushed(x: Array, y: Array, u: Array, D: Array, p: Any) -> Array:
    xp = namespace(x)
    if not _use_products(x, y, p):

        def block(delta: Array, u: Array, D: Array) -> Array:
            return _along(delta, p, u[..., None, :], D[..., None])[..., 0]

        return by_rows(block, x, y, u, D)

    def product(c: Centred, u: Array, D: Array) -> tuple:
        # Each move is in units of its own size, or its products with small offsets could underflow.
        v, least = as_real(u), xp.finfo(D.dtype).smallest_normal
        size = xp.clip(xp.max(xp.abs(v), axis=-1, keepdims=True), float(least), float(1 / least))
        scaled = D * c.per_column
        return scaled, lambda keep: keep(c.projected(v / size) / scaled * size)

    def term(delta: Array, at: Callable[..., Array], u: Array, D: Array) -> Array:
        return _along(delta, p, at(u, rows=True), at(D))

    return by_products(product, term, x, y, u, D)


def squares(x: Array, y: Array) -> Array:
    if loops.apply(2.0, x, y):
        return loops.squares(x, y)
    if not _use_products(x, y, 2.0):
        return by_rows(lambda delta: routines.sum_of_squares(delta, _LAST)[..., 0], x, y)
    D = distances(x, y, 2.0)
    return reusing(D, "multiply", D)


def _separations(c: Centred, S: Array, tangent: Array) -> Array:
    """The distances divided by `c.unit`, from their squares S.

    One whose square overflowed may still belong to a close pair, so it is given as 0 and gets
    redone. So does a pair far closer than `c.unit`, whose offsets times a tangent could underflow.
    """
    xp = namespace(S)
    # A whole cluster may be that close, so then it pays to look at the tangent.
    if not (isinstance(c, Clustered) and surely((xp.abs(tangent) > floor(S)) | (tangent == 0))):
        c.near = c.near + xp.finfo(S.dtype).eps
    D = reusing(xp.sqrt(S), "multiply", c.per_column)
    return D if surely(xp.isfinite(xp.max(D, axis=-1))) else xp.where(xp.inf == D, 0, D)


def summed(x: Array, y: Array, W: Array, S: Array) -> Array:
    xp = namespace(x)
    if loops.apply(2.0, x, y, W):
        return loops.summed(x, y, W)
    if not _use_products(x, y, 2.0):
        return by_rows(
            lambda delta, W: xp.sum(strong_product(W[..., None], delta), axis=-2), x, y, W
        )

    def product(c: Centred, W: Array, S: Array) -> tuple:
        return _separations(c, S, W), lambda keep: _from_real(c.summed(keep(W)) * c.unit, x)

    def term(delta: Array, at: Callable[..., Array], W: Array, S: Array) -> Array:
        return strong_product(at(W), delta)

    return by_products(product, term, x, y, W, S, weighted=True)


def projected(x: Array, y: Array, u: Array, S: Array) -> Array:
    if not _use_products(x, y, 2.0):
        return by_rows(lambda delta, u: _dot(delta, u[..., None, :])[..., 0], x, y, u)

    def product(c: Centred, u: Array, S: Array) -> tuple:
        return _separations(c, S, u), lambda keep: keep(c.projected(as_real(u)) * c.unit)

    return by_products(product, lambda delta, at, u, S: _dot(delta, at(u, rows=True)), x, y, u, S)


def distances_like(x: Array, y: Array, *others: Array, p: Any = None) -> Array:
    return routines.new_zeros(real_part(x), (*x.shape[:-1], y.shape[-2]))


def points_like(x: Array, *others: Array, p: Any = None) -> Array:
    return namespace(x).zeros_like(x)
