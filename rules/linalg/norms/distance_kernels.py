"""All pairwise distances, and their first derivatives, without an n×m×d array.

Nothing here is differentiated. `x` is (..., n, d), `y` is (..., m, d) and `D` is (..., n, m), with
the same batch axes. With g the gradient of the norm at x_i - y_j:

    distances   D_ij
    pulled      the sum over j of W_ij g, which is the cotangent of x
    pushed      Re<g, u_i>, which is the tangent of D as x moves along u

and for squared Euclidean distances S, from which they only tell which pairs are close:

    squares     S_ij
    summed      the sum over j of W_ij (x_i - y_j)
    projected   Re<x_i - y_j, u_i>

In general, a block of rows is done at a time. For p = 2 each is a matrix product, which cancels
for a pair that is close compared with its distance from the centre. Only those pairs are redone.
"""

import math
from collections.abc import Callable
from typing import Any

from rules.authoring import (
    Array,
    Numeric,
    branch,
    common_shape,
    conj,
    eye_like,
    is_complex,
    matmul,
    namespace,
    promote,
    real_part,
    reusing,
    routines,
    run_eagerly,
    scale,
    widened,
)
from rules.linalg.norms.norm_kernels import gradient, magnitude

BLOCK = 1 << 19
"""Entries in a block of differences: enough to hide Python's overhead, yet fit a cache."""

_SMALL = 1 << 14
_LAST = (-1,)


def points(name: str, x: Array, y: Array) -> list[Array]:
    """Both sets in one floating dtype, with the same batch axes."""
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
    """`run_eagerly`, to which `p` is an option if it is a number, and else a last array."""
    if type(p) is float:
        return run_eagerly(f, result, *arrays, p=p)
    return run_eagerly(f, result, *arrays, namespace(p).reshape(p, (1,) * (arrays[0].ndim + 1)))


def by_rows(f: Callable[..., Array], x: Array, y: Array, *others: Array) -> Array:
    """`f(differences, *others)` on blocks of the rows of `x` and of the others."""

    def block(x: Array, *others: Array) -> Array:
        return f(x[..., :, None, :] - y[..., None, :, :], *others)

    size = max(1, BLOCK // max(1, math.prod(y.shape)))
    return routines.map_rows(block, (x, *others), size)


def _use_products(x: Array, y: Array, p: Numeric) -> bool:
    return type(p) is float and p == 2 and math.prod(x.shape) * y.shape[-2] > _SMALL


def _as_real(x: Array) -> Array:
    return namespace(x).concat([x.real, x.imag], axis=-1) if is_complex(x) else x


def _from_real(z: Array, x: Array) -> Array:
    """The reverse of `_as_real`, for points like `x`."""
    d = x.shape[-1]
    return z[..., :d] + 1j * z[..., d:] if is_complex(x) else z


class _Centred:
    """Both sets, real, about the mean of `y` and in units of their spread.

    If a coordinate is not finite, or a distance may be out of range, then `near` is NaN and every
    pair is doubtful.
    """

    def __init__(self, x: Array, y: Array) -> None:
        xp = namespace(x)
        x, y = _as_real(x), _as_real(y)
        centre = xp.mean(y, axis=-2, keepdims=True)
        x, y = x - centre, y - centre
        self.unit = xp.maximum(*[xp.max(xp.abs(z), axis=(-2, -1), keepdims=True) for z in (x, y)])
        info = xp.finfo(x.dtype)
        low, high = info.smallest_normal / info.eps, info.max / (8 * math.sqrt(x.shape[-1]))
        self.per_unit = xp.where((self.unit > low) & (self.unit < high), 1 / self.unit, xp.nan)
        self.x, self.y = (reusing(z, "multiply", self.per_unit) for z in (x, y))
        self.xx = xp.sum(self.x * self.x, axis=-1, keepdims=True)
        # Beyond this, (|x| + |y|)² is at most 81 times the squared distance.
        self.near = xp.sqrt(self.xx) / 4 + info.eps

    def summed(self, W: Array) -> Array:
        """Σ_j W_ij (x_i - y_j)."""
        return self.x * namespace(W).sum(W, axis=-1, keepdims=True) - matmul(W, self.y)

    def projected(self, v: Array) -> Array:
        """<x_i - y_j, v_i>."""
        return namespace(v).sum(v * self.x, axis=-1, keepdims=True) - matmul(v, self.y.mT)

    def mend(self, D: Array, result: Callable[..., Array], redo: Callable[..., Array]) -> Array:
        """`result(keep)` if no pair is doubtful; else `redo(result(keep), doubtful)`.

        `keep(Z)` zeroes the doubtful entries of Z. `D` is in units of the spread.
        """
        xp = namespace(D)

        def with_doubts() -> Array:
            doubtful = ~(self.near <= D)
            rest = result(lambda Z: xp.where(doubtful, 0, Z))
            return redo(xp.where(xp.isnan(self.near), 0, rest), doubtful)

        clear = xp.min(D, axis=-1, keepdims=True) >= self.near
        return branch(clear, lambda: result(lambda Z: Z), with_doubts)


def _add_pairs(
    total: Array,
    doubtful: Array,
    x: Array,
    y: Array,
    term: Callable[..., Array],
    by_row: bool = False,
) -> Array:
    """Add `term(x_i - y_j, row, pair)` for each doubtful pair, to its row or its own entry."""
    xp = namespace(x)
    (n, d), m = x.shape[-2:], y.shape[-2]
    x, y = xp.reshape(x, (-1, d)), xp.reshape(y, (-1, d))

    def step(flat: Array, pair: Array) -> Array:
        row, column = pair // m, pair // (n * m) * m + pair % m
        values = term(x[row] - y[column], row, pair)
        return routines.scatter_add(flat, row if by_row else pair, values)

    flat = xp.reshape(total, (-1, d if by_row else 1))
    size = max(1, BLOCK // 4 // d)
    return xp.reshape(routines.fold_true(step, flat, doubtful, size), total.shape)


def _column(Z: Array) -> Array:
    return namespace(Z).reshape(Z, (-1, 1))


def _along(delta: Array, p: Numeric, u: Array, D: Array) -> Array:
    xp = namespace(delta)
    g = gradient(delta, p, xp.ones_like(D), D, _LAST)
    return xp.sum(real_part(scale(u, conj(g))), axis=-1, keepdims=True)


def distances(x: Array, y: Array, p: Any, skip_diagonal: bool = False) -> Array:
    if not _use_products(x, y, p):
        return by_rows(lambda delta: magnitude(delta, p, _LAST)[..., 0], x, y)
    xp, c = namespace(x), _Centred(x, y)
    yy = xp.sum(c.y * c.y, axis=-1, keepdims=True)
    left = xp.concat([-2 * c.x, c.xx, xp.ones_like(c.xx)], axis=-1)
    squares = matmul(left, xp.concat([c.y, xp.ones_like(yy), yy], axis=-1).mT)
    if skip_diagonal:
        squares = reusing(squares, "add", reusing(eye_like(squares), "multiply", c.x.shape[-1]))
    D = reusing(squares, "sqrt")

    def redo(rest: Array, doubtful: Array) -> Array:
        return _add_pairs(rest, doubtful, x, y, lambda delta, *_: magnitude(delta, p, _LAST))

    return c.mend(D, lambda keep: keep(reusing(D, "multiply", c.unit)), redo)


def distances_off_diagonal(x: Array, y: Array, p: Any) -> Array:
    """The diagonal holds anything, so that a point's distance from itself is never redone."""
    return distances(x, y, p, skip_diagonal=True)


def pulled(x: Array, y: Array, W: Array, D: Array, p: Any) -> Array:
    xp = namespace(x)

    def block(delta: Array, W: Array, D: Array) -> Array:
        return xp.sum(gradient(delta, p, W[..., None], D[..., None], _LAST), axis=-2)

    if not _use_products(x, y, p):
        return by_rows(block, x, y, W, D)
    c = _Centred(x, y)
    scaled = D * c.per_unit

    def result(keep: Callable[[Array], Array]) -> Array:
        return _from_real(c.summed(keep(reusing(reusing(scaled, "reciprocal"), "multiply", W))), x)

    def redo(rest: Array, doubtful: Array) -> Array:
        weights, lengths = _column(W), _column(D)

        def exact(delta: Array, row: Array, pair: Array) -> Array:
            return gradient(delta, p, weights[pair], lengths[pair], _LAST)

        return _add_pairs(rest, doubtful, x, y, exact, by_row=True)

    # A huge weight over a small distance overflows, though their gradient is in range.
    x_bar = c.mend(scaled, result, redo)
    sound = xp.isfinite(xp.sum(x_bar, axis=-1))
    return branch(sound, lambda: x_bar, lambda: by_rows(block, x, y, W, D))


def pushed(x: Array, y: Array, u: Array, D: Array, p: Any) -> Array:
    xp = namespace(x)
    if not _use_products(x, y, p):

        def block(delta: Array, u: Array, D: Array) -> Array:
            return _along(delta, p, u[..., None, :], D[..., None])[..., 0]

        return by_rows(block, x, y, u, D)
    c, v = _Centred(x, y), _as_real(u)
    scaled = D * c.per_unit
    # Each move is in units of its own size, or its products with small coordinates could underflow.
    least = xp.finfo(x.dtype).smallest_normal
    size = xp.clip(xp.max(xp.abs(v), axis=-1, keepdims=True), float(least), float(1 / least))
    slopes = c.projected(v / size) / scaled * size

    def redo(rest: Array, doubtful: Array) -> Array:
        moves, lengths = xp.reshape(u, (-1, u.shape[-1])), _column(D)

        def exact(delta: Array, row: Array, pair: Array) -> Array:
            return _along(delta, p, moves[row], lengths[pair])

        return _add_pairs(rest, doubtful, x, y, exact)

    return c.mend(scaled, lambda keep: keep(slopes), redo)


def _dot(delta: Array, u: Array) -> Array:
    return namespace(delta).sum(real_part(scale(u, conj(delta))), axis=-1, keepdims=True)


def squares(x: Array, y: Array) -> Array:
    if not _use_products(x, y, 2.0):
        return by_rows(lambda delta: routines.sum_of_squares(delta, _LAST)[..., 0], x, y)
    D = distances(x, y, 2.0)
    return reusing(D, "multiply", D)


def _separations(c: _Centred, S: Array) -> Array:
    """Distances in units of the spread. One whose square overflowed may be close, and is 0."""
    xp = namespace(S)
    D = reusing(xp.sqrt(S), "multiply", c.per_unit)
    finite = xp.isfinite(xp.max(D, axis=-1))
    return branch(finite, lambda: D, lambda: xp.where(xp.isinf(D), 0, D))


def summed(x: Array, y: Array, W: Array, S: Array) -> Array:
    xp = namespace(x)
    if not _use_products(x, y, 2.0):
        return by_rows(lambda delta, W: xp.sum(scale(W[..., None], delta), axis=-2), x, y, W)
    c = _Centred(x, y)

    def redo(rest: Array, doubtful: Array) -> Array:
        weights = _column(W)
        return _add_pairs(
            rest, doubtful, x, y, lambda delta, _, pair: scale(weights[pair], delta), by_row=True
        )

    return c.mend(_separations(c, S), lambda keep: _from_real(c.summed(keep(W)) * c.unit, x), redo)


def projected(x: Array, y: Array, u: Array, S: Array) -> Array:
    xp = namespace(x)
    if not _use_products(x, y, 2.0):
        return by_rows(lambda delta, u: _dot(delta, u[..., None, :])[..., 0], x, y, u)
    c = _Centred(x, y)
    products = c.projected(_as_real(u)) * c.unit

    def redo(rest: Array, doubtful: Array) -> Array:
        moves = xp.reshape(u, (-1, u.shape[-1]))
        return _add_pairs(rest, doubtful, x, y, lambda delta, row, _: _dot(delta, moves[row]))

    return c.mend(_separations(c, S), lambda keep: keep(products), redo)


def distances_like(x: Array, y: Array, *others: Array, p: Any = None) -> Array:
    return routines.new_zeros(real_part(x), (*x.shape[:-1], y.shape[-2]))


def points_like(x: Array, *others: Array, p: Any = None) -> Array:
    return namespace(x).zeros_like(x)
