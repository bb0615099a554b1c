"""First derivatives of products along the last axis, by division wherever that is safe.

These run inside `as_one_operation`, on arrays that are not empty, and nothing differentiates them.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from rules._internal import compiles, reusing, routines
from rules.authoring import Array, branch, cast, fused, is_complex, like, namespace
from rules.base.reductions import jets
from rules.base.reductions.jets import Extended, extended

_SHORT = 16
"""This many numbers of ordinary size can be multiplied without overflow or underflow."""

_MANTISSAS = 64
"""This many mantissas can be multiplied without overflow or underflow."""

_LARGE = 1 << 16
"""Running products of this many entries are worth compiling."""

_LANES = 32
"""torch vectorizes a product down columns only in groups of this many."""


def _block_products(x: Array, size: int) -> Array:
    """Fewer entries with the same product, each made of at most `size` factors."""
    xp, count = namespace(x), x.shape[-1] // size
    if not count:
        return xp.prod(x, axis=-1, keepdims=True)
    if count > _LANES:
        count -= count % _LANES
    blocks = xp.prod(xp.reshape(x[..., : count * size], (*x.shape[:-1], size, count)), axis=-2)
    if count * size == x.shape[-1]:
        return blocks
    return xp.concat([blocks, _block_products(x[..., count * size :], size)], axis=-1)


def _weighted_product(x: Array, w: Array) -> Extended:
    """`w` times the product of each row, as a mantissa and an exponent."""
    xp, (m, e), weight = namespace(x), extended(x), extended(w)
    total = xp.sum(e, axis=-1, keepdims=True)
    while m.shape[-1] > 1:
        m, e = extended(_block_products(m, _MANTISSAS))
        total = total + xp.sum(e, axis=-1, keepdims=True)
    return extended(m * weight.m, total + weight.e)


def _largest(x: Array) -> Array:
    xp = namespace(x)
    if is_complex(x):
        return xp.max(xp.abs(x), axis=-1, keepdims=True)
    return xp.maximum(xp.max(x, axis=-1, keepdims=True), -xp.min(x, axis=-1, keepdims=True))


def _others_of_any(x: Array, w: Array) -> Array:
    """`others` for any factors.

    Zeros, infinities and NaNs are counted and set aside, and the other factors are divided out as
    mantissas and exponents.
    """
    xp = namespace(x)
    zero, infinite, nan = x == 0, xp.isinf(x), xp.isnan(x)
    x = xp.where(zero | nan, 1, xp.where(infinite, routines.unit(x), x))
    total, own = _weighted_product(x, w), extended(x)
    g = Extended(total.m / own.m, total.e - own.e).rounded()
    zero, infinite, nan = (
        xp.sum(flags, axis=-1, keepdims=True) > flags for flags in (zero, infinite, nan)
    )
    g = xp.where(infinite, total.m / own.m * math.inf, xp.where(zero, 0, g))
    return xp.where(w == 0, 0, xp.where(nan | (zero & infinite), math.nan, g))


def others(x: Array, w: Array) -> Array:
    """For each entry, `w` times the product of the other entries of its row."""
    xp, largest = namespace(x), _largest(x)
    if is_complex(x):
        return _others_of_any_weight(x, w, largest)
    y, tiny = xp.prod(x, axis=-1, keepdims=True), float(xp.finfo(x.dtype).smallest_normal)
    # A product that is above the floor cannot have been subnormal on the way.
    floor, total = tiny * xp.clip(largest, min=1.0) ** x.shape[-1], w * y
    safe = (xp.abs(y) >= floor) & xp.isfinite(total) & ((xp.abs(total) >= tiny) | (w == 0))
    return branch(safe, lambda: total / x, _others_of_any_weight, x, w, largest)


def _others_of_any_weight(x: Array, w: Array, largest: Array) -> Array:
    """`_others_by_blocks`, but NaN where a weight that is infinite or NaN meets a product of 0."""
    xp, g = namespace(x), _others_by_blocks(x, w, largest)
    return xp.where(xp.isfinite(w) | (g != 0), g, math.nan)


def _others_by_blocks(x: Array, w: Array, largest: Array) -> Array:
    """`others` by division, for rows whose whole product may be out of range.

    Short runs of factors are multiplied and tested for underflow, and their products are then
    multiplied as mantissas.
    """
    xp = namespace(x)
    info, blocks = xp.finfo(x.dtype), _block_products(x, _SHORT)
    growth = xp.clip(largest, min=1.0) ** (min(_SHORT, x.shape[-1]) - 1)
    floor, total = float(info.smallest_normal) * growth, _weighted_product(blocks, w)
    safe = (xp.min(xp.abs(blocks), axis=-1, keepdims=True) >= floor) & xp.isfinite(total.m)
    limit = math.frexp(info.max)[1] - 4
    in_range = xp.abs(total.e) <= limit
    # Below this, no divisor brings the quotient back to a normal number.
    vanishes = total.e < -2 * limit + math.frexp(info.eps)[1] - 8

    def divided() -> Array:
        return xp.where(vanishes, 0, total.rounded()) / x

    def divided_then_scaled() -> Array:
        e = xp.clip(total.e, -limit // 2, limit // 2)
        rest = xp.clip(total.e - e, -2 * limit, 2 * limit)
        g = Extended(total.m, e).rounded() / x
        for part in (rest // 2, rest - rest // 2):
            # XLA would multiply the two powers together, unless something comes between.
            g = xp.where(g == 0, g, g * like(2.0, x) ** like(part, x))
        return g

    if is_complex(x):  # Complex division has a range of its own, which differs by library.
        in_range = in_range & (largest < 2.0 ** (limit // 4)) & (total.e > -limit // 4)
        return branch(safe & in_range, divided, _others_of_any, x, w)
    return branch(
        safe,
        lambda: branch(~safe | in_range | vanishes, divided, divided_then_scaled),
        _others_with_zeros,
        x,
        w,
        largest,
    )


def _others_with_zeros(x: Array, w: Array, largest: Array) -> Array:
    """`others`, with a shortcut for finite rows that have two or more zeros, as after a ReLU.

    Their gradient is 0.
    """
    xp = namespace(x)
    flat = (xp.count_nonzero(x, axis=-1, keepdims=True) < x.shape[-1] - 1) & xp.isfinite(largest)
    return branch(flat, lambda: xp.zeros_like(x), _others_of_any, x, w)


def _is_clear_of_underflow(t: Array, off: Array | bool = False) -> Array:
    xp = namespace(t)
    info = xp.finfo(t.dtype)
    clear = xp.abs(t) >= float(info.smallest_normal / info.eps)
    return xp.all(clear | off, axis=-1, keepdims=True)


def _trusted(
    result: Array, x: Array, v: Array, y: Array, terms: Array, off: Any = False
) -> tuple[Array, Array]:
    """`result` in x's dtype, and flags for its finite rows that no underflow may have spoiled.

    The underflow would be in `y` or `terms`, whose entries that are flagged in `off` are not
    tested. The result is rounded last, so that one which truly overflows is still trusted.
    """
    xp = namespace(x)
    if y.dtype == x.dtype:
        safe = _is_clear_of_underflow(y, off) & _is_clear_of_underflow(terms, (v == 0) | off)
    else:
        # As log|x| < x² / 2e, these rows cannot grow by 2^500. What underflows in double precision
        # then stays far below the range of single precision.
        bounded = routines.sum_of_squares(x, (-1,)) < 1800
        safe = branch(bounded, lambda: bounded, lambda: bounded | _is_clear_of_underflow(y, off))
    return cast(result, x.dtype), safe & xp.isfinite(xp.sum(result, axis=-1, keepdims=True))


@fused(rows=True, least=_LARGE)
def _by_division(x: Array, v: Array, *, forward: bool) -> tuple[Array, Array]:
    """The derivative y cumsum(v / x) of the running product y, or if not `forward` its transpose.

    The second result flags the rows in which the division can be trusted.
    """
    xp, wide = namespace(x), routines.widest(x)
    z, u = cast(x, wide), cast(v, wide)
    y = xp.cumulative_prod(z, axis=-1)
    terms = u / z if forward else u * y if u is v else reusing(u, "multiply", y)
    if forward:
        result = reusing(xp.cumulative_sum(terms, axis=-1), "multiply", y)
    else:
        result = reusing(routines.sums_from_end(terms), "divide", z)
    return _trusted(result, x, v, y, terms)


@fused(rows=True, least=_LARGE)
def _around_zero(x: Array, v: Array, *, forward: bool) -> tuple[Array, Array]:
    """`_by_division` for rows that have zeros.

    From the first zero on, the running product has a slope in that entry alone.
    """
    xp, wide, zero = namespace(x), routines.widest(x), x == 0
    count = xp.cumulative_sum(zero, axis=-1, dtype=xp.int32)
    before, first = count == 0, zero & (count == 1)
    z, u = cast(xp.where(first, 1, x), wide), cast(v, wide)
    y = xp.cumulative_prod(z, axis=-1)
    if forward:
        terms = xp.where(before, u / z, 1)
        lone = xp.sum(xp.where(first, u, 0 * u), axis=-1, keepdims=True)
        result = xp.where(before, xp.cumulative_sum(terms, axis=-1), lone) * y
        return _trusted(result, x, v, y, terms, count > 1)
    terms = u * y
    lone = xp.sum(xp.where(before, 0, terms), axis=-1, keepdims=True)
    sums = routines.sums_from_end(xp.where(before, terms, 0))
    result = xp.where(before, sums / z, xp.where(first, lone, 0))
    return _trusted(result, x, v, y, terms, count > 1)


def _first_trusted(x: Array, v: Array, last: Callable[..., Array], *ways: Any) -> Array:
    """For each row, the result of the first way that trusts its own, or else that of `last`."""
    if not ways:
        return last(x, v)
    result, trusted = ways[0](x, v)
    return branch(trusted, lambda: result, lambda x, v: _first_trusted(x, v, last, *ways[1:]), x, v)


def _in_blocks(f: Callable[..., Array], x: Array, v: Array) -> Array:
    if (size := routines.rows_per_block(x, v)) is None:
        return f(x, v)
    xp = namespace(x)
    rows = [xp.reshape(a, (-1, x.shape[-1])) for a in (x, v)]
    return xp.reshape(routines.in_blocks(f, rows, size), x.shape)


def _running(x: Array, v: Array, robust: Callable[..., Array], forward: bool) -> Array:
    """The first derivative of a running product: by division where that works, else by `robust`."""
    ways = [functools.partial(way, forward=forward) for way in (_by_division, _around_zero)]
    if compiles(x, v, least=_LARGE):
        return _first_trusted(x[None], v[None], functools.partial(_in_blocks, robust), *ways)[0]
    return _in_blocks(lambda x, v: _first_trusted(x, v, robust, *ways), x, v)


def push(x: Array, *vs: Array) -> Array:
    """`jets.push`, with a fast path for the first derivative."""
    return _running(x, vs[0], jets.push, forward=True) if len(vs) == 1 else jets.push(x, *vs)


def pull(x: Array, w: Array, *vs: Array) -> Array:
    """`jets.pull`, with a fast path for the first derivative."""
    return jets.pull(x, w, *vs) if vs else _running(x, w, jets.pull, forward=False)
