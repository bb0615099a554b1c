"""Products along axes.

Every derivative of a running product is `_push` or `_pull` with some number of directions, and
those two differentiate into each other. A whole product is the last entry of a running one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from rules._internal import as_one_operation, as_rows, axis_of, from_rows, swap_last
from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    Map,
    NoTangent,
    Numeric,
    Reduction,
    Reverse,
    Thunk,
    ZeroTangent,
    as_array,
    cast,
    conj,
    frule,
    is_zero,
    namespace,
    partials,
    primitive,
    promote,
    rrule,
    strong_product,
    widened,
)
from rules.base.reductions import product_kernels
from rules.base.reductions.sums import accumulate, at_least_1d, with_dtype


def _factors(name: str, x: Numeric, dtype: Any, v: Numeric) -> list[Array]:
    """The factors and a tangent, in the precision in which the rules work."""
    x, v = promote(widened(with_dtype(name, x, dtype)), widened(v))
    return [as_array(x), as_array(v)]


@primitive
def prod(x: Numeric, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Numeric:
    """The product over the given axes.

    The slope in an entry is the product of the others. Derivatives of every order take linear time,
    and are right with any number of zeros. They are in range whenever the true ones are, even if
    the product itself is not.
    """
    over = Reduction("prod", x, axis, keepdims)
    return over.drop(
        accumulate("prod", namespace(x).prod, as_rows(as_array(x), over.axes), dtype, axis=-1)
    )


@rrule.register(prod)
def _(x: Numeric, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Reverse:
    over = Reduction("prod", x, axis, keepdims)

    def pullback(y_bar: Numeric) -> tuple:
        z, w = _factors("prod", x, dtype, over.keep(y_bar))
        rows = _others(conj(as_rows(z, over.axes)), as_rows(w, over.axes))
        return NoTangent(), from_rows(rows, over.axes, z.shape)

    return prod(x, axis=axis, dtype=dtype, keepdims=keepdims), pullback


@frule.register(prod)
def _(
    dots: Dots, x: Numeric, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False
) -> Forward:
    y = prod(x, axis=axis, dtype=dtype, keepdims=keepdims)
    over = Reduction("prod", x, axis, keepdims)
    if not over.count:
        return y, ZeroTangent()
    z, v = (as_rows(a, over.axes) for a in _factors("prod", x, dtype, dots[1]))
    return y, over.drop(_slope(z, v))


@primitive
def cumulative_prod(
    x: Numeric, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running product along an axis, which starts from 1 with `include_initial`.

    The slope of a result in one of its factors is the product of its others. Its derivatives have
    the guarantees of those of `prod`.
    """
    x, name = at_least_1d(x), "cumulative_prod"
    axis = axis_of(name, axis, x.ndim) % x.ndim
    f = namespace(x).cumulative_prod
    return accumulate(name, f, x, dtype, axis=axis, include_initial=include_initial)


@rrule.register(cumulative_prod)
def _(
    x: Numeric, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Reverse:
    def pullback(y_bar: Array) -> tuple:
        xp, along = namespace(y_bar), axis_of("cumulative_prod", axis, y_bar.ndim)
        operands = _factors("cumulative_prod", at_least_1d(x), dtype, y_bar)
        z, w = (swap_last(a, along) for a in operands)
        rows = _pull(conj(z), w[..., 1:] if include_initial else w, ())
        return NoTangent(), xp.reshape(swap_last(rows, along), as_array(x).shape)

    return cumulative_prod(x, axis=axis, dtype=dtype, include_initial=include_initial), pullback


@frule.register(cumulative_prod)
def _(
    dots: Dots,
    x: Numeric,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    include_initial: bool = False,
) -> Forward:
    y = cumulative_prod(x, axis=axis, dtype=dtype, include_initial=include_initial)
    xp, along = namespace(y), axis_of("cumulative_prod", axis, y.ndim)
    operands = _factors("cumulative_prod", at_least_1d(x), dtype, at_least_1d(dots[1]))
    z, v = (swap_last(a, along) for a in operands)
    rows = _push(z, (v,))
    if include_initial:
        rows = xp.concat(
            [cast(xp.zeros_like(swap_last(y, along)[..., :1]), rows.dtype), rows], axis=-1
        )
    return y, swap_last(rows, along)


def _like_first(x: Array, *others: Array) -> Array:
    return namespace(x).empty_like(x)


def _run(kernel: Callable[..., Array], x: Array, *others: Array) -> Array:
    if 0 in x.shape:
        return namespace(x).zeros_like(x)
    return as_one_operation(kernel, _like_first, x, *others)


@primitive
def _others(x: Array, w: Array) -> Array:
    """For each entry, the product of the others in its row, times that row's weight in `w`."""
    return _run(product_kernels.others, x, w)


def _slope(x: Array, v: Array) -> Array:
    """The derivative of each row's product along `v`."""
    xp = namespace(x)
    ones = xp.ones_like(xp.sum(x[..., :1], axis=-1, keepdims=True))
    return xp.sum(strong_product(v, _others(x, ones)), axis=-1, keepdims=True)


def _curvature(x: Array, w: Array, v: Array) -> Array:
    """The Hessian of each row's product applied to `v`, times that row's weight in `w`."""
    xp = namespace(x)
    if 0 in x.shape:
        return xp.zeros_like(x)
    return _pull(x, xp.concat([xp.zeros_like(x[..., 1:]), w], axis=-1), (v,))


partials(
    _others,
    lambda y, x, w: Map(partial(_curvature, x, w), lambda u: _curvature(conj(x), conj(w), u)),
    lambda y, x, w: Map(partial(_others, x), lambda u: _slope(conj(x), u)),
)


@primitive
def _push(x: Array, vs: tuple) -> Array:
    """The derivative of the running product along all the directions `vs`."""
    return _run(product_kernels.push, x, *vs)


@primitive
def _pull(x: Array, w: Array, vs: tuple) -> Array:
    """The gradient of Σ w _push(x, vs), with nothing conjugated."""
    return _run(product_kernels.pull, x, w, *vs)


def _without(vs: tuple, i: int) -> tuple:
    return vs[:i] + vs[i + 1 :]


def _moved_directions(vs: tuple, x_dot: Any, vs_dot: Any) -> list[tuple]:
    """The directions of each term of the product rule. The order within them is immaterial."""
    pairs = [] if is_zero(vs_dot) else [(_without(vs, i), dot) for i, dot in enumerate(vs_dot)]
    return [(*rest, dot) for rest, dot in [(vs, x_dot), *pairs] if not is_zero(dot)]


@frule.register(_push)
def _(dots: Dots, x: Array, vs: tuple) -> Forward:
    terms = [_push(x, moved) for moved in _moved_directions(vs, *dots[1:])]
    return _push(x, vs), sum(terms, ZeroTangent())


@rrule.register(_push)
def _(x: Array, vs: tuple) -> Reverse:
    def pullback(u: Array) -> tuple:
        z, us = conj(x), tuple(map(conj, vs))
        vs_bar = tuple(Thunk(partial(_pull, z, u, _without(us, i))) for i in range(len(us)))
        return NoTangent(), Thunk(lambda: _pull(z, u, us)), vs_bar

    return _push(x, vs), pullback


@frule.register(_pull)
def _(dots: Dots, x: Array, w: Array, vs: tuple) -> Forward:
    _, x_dot, w_dot, vs_dot = dots
    terms = [_pull(x, w, moved) for moved in _moved_directions(vs, x_dot, vs_dot)]
    return _pull(x, w, vs), sum(terms, w_dot if is_zero(w_dot) else _pull(x, w_dot, vs))


@rrule.register(_pull)
def _(x: Array, w: Array, vs: tuple) -> Reverse:
    def pullback(u: Array) -> tuple:
        z, c, us = conj(x), conj(w), tuple(map(conj, vs))
        return (
            NoTangent(),
            Thunk(lambda: _pull(z, c, (*us, u))),
            Thunk(lambda: _push(z, (*us, u))),
            tuple(Thunk(partial(_pull, z, c, (*_without(us, i), u))) for i in range(len(us))),
        )

    return _pull(x, w, vs), pullback
