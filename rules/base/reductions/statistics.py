"""Variance and standard deviation.

With d the deviations from the mean and k the degrees of freedom, the gradient of the variance is
2 d / k. That of the standard deviation is u / √k, where u = d / |d|.
"""

import math

from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    NoTangent,
    Numeric,
    Reduction,
    Reverse,
    along,
    backend_of,
    builtin,
    conj,
    frule,
    lasting_branch,
    like,
    linear_rule,
    log2_size,
    namespace,
    narrowed,
    real_part,
    reusing,
    routines,
    rrule,
    scale,
    shrink,
    widened,
)


def _count(x: Array, axes: tuple[int, ...]) -> int:
    return math.prod(x.shape[a] for a in axes)


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    return routines.accurate_sum(x, axes) / _count(x, axes)


def _shifted(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """`x` less a number near its mean, and the mean of what is left, which is then accurate."""
    xp, mean, first = namespace(x), _mean(x, axes), x
    if 0 in x.shape:
        return x, mean
    for axis in axes:
        first = along(first, axis, 0, 1)
    # Subtracting an entry, unlike a rounded mean, leaves exact zeros of a constant.
    s = x - xp.where(xp.abs(mean - first) <= xp.abs(first) / 64, first, mean)
    return s, _mean(s, axes)


def _scaled_deviations(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """The deviations in units of a power of two near the largest entry, and that unit."""
    xp = namespace(x)
    if 0 in x.shape:
        return x, xp.ones_like(real_part(_mean(x, axes)))
    limit = math.frexp(xp.finfo(x.dtype).max)[1] - 4.0
    size = log2_size(xp.max(xp.abs(x), axis=axes, keepdims=True))
    e, two = xp.clip(xp.round(size), -limit, limit), like(2.0, x)
    s, offset = _shifted(x * two**-e, axes)
    return s - offset, two**e


def _unscaled(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The deviations, the sum of their squares, and where nothing left the range."""
    s, offset = _shifted(x, axes)
    d, info = reusing(s, "subtract", offset), namespace(x).finfo(x.dtype)
    squares = backend_of(x).sum_of_squares(d, axes)
    floor = _count(x, axes) * float(info.smallest_normal / info.eps)
    return d, squares, (squares > floor) & (squares <= info.max)


def _scaled_spread(x: Array, weight: Array, axes: tuple[int, ...], root: bool) -> Array:
    xp, (d, unit) = namespace(x), _scaled_deviations(x, axes)
    y = backend_of(x).sum_of_squares(d, axes) * weight
    # Without the `where`, XLA may square the unit first.
    return xp.sqrt(y) * unit if root else xp.where(y == 0, 0, y * unit) * unit


def _spread(x: Array, axes: tuple[int, ...], weight: float, root: bool) -> Array:
    """`weight` times the sum of the squared deviations, or the root of that."""
    xp, (_, squares, safe) = namespace(x), _unscaled(x, axes)
    y = xp.sqrt(squares * weight) if root else squares * weight
    return lasting_branch(safe, lambda: y, _scaled_spread, x, like(weight, x), axes=axes, root=root)


def _weight(name: str, over: Reduction, correction: float) -> float:
    """One over the degrees of freedom, and NaN if there are none."""
    if isinstance(correction, complex) or not hasattr(correction, "__float__"):
        raise TypeError(f"{name}: correction must be a real number, not {correction!r}")
    freedom = over.count - float(correction)
    return 1 / freedom if freedom > 0 and over.count else math.nan


def _inner(v: Array, g: Array, axes: tuple[int, ...]) -> Array:
    return routines.accurate_sum(real_part(scale(v, conj(g))), axes)


def _rescaled_deviations(x: Array, axes: tuple[int, ...]) -> Array:
    d, unit = _scaled_deviations(x, axes)
    return d * unit


@builtin
def _deviations(x: Array, *, axes: tuple[int, ...]) -> Array:
    """`x` less its mean: an orthogonal projection."""
    s, offset = _shifted(x, axes)
    safe = namespace(x).isfinite(offset)
    return lasting_branch(
        safe, lambda: reusing(s, "subtract", offset), _rescaled_deviations, x, axes=axes
    )


linear_rule(_deviations, lambda y_bar, x, *, axes: _deviations(y_bar, axes=axes))


@builtin
def var(
    x: Numeric, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Numeric:
    """The sum of |x - mean|² over the count less `correction`; NaN unless that is positive."""
    over = Reduction("var", x, axis, keepdims)
    y = _spread(widened(x), over.axes, _weight("var", over, correction), root=False)
    return over.drop(narrowed(y, x))


@rrule.register(var)
def _(
    x: Numeric, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Reverse:
    over = Reduction("var", x, axis, keepdims)
    factor = 2 * _weight("var", over, correction)

    def pullback(y_bar: Numeric) -> tuple:
        d = _deviations(widened(x), axes=over.axes)
        return NoTangent(), scale(_times(like(over.keep(y_bar), d), factor), d)

    return var(x, axis=axis, correction=correction, keepdims=keepdims), pullback


def _times(tangent: Array, factor: float) -> Array:
    return scale(tangent, like(factor, tangent)) if math.isnan(factor) else tangent * factor


@frule.register(var)
def _(
    dots: Dots, x: Numeric, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Forward:
    over = Reduction("var", x, axis, keepdims)
    d = _deviations(widened(x), axes=over.axes)
    v = _times(like(dots[1], d), 2 * _weight("var", over, correction))
    y = var(x, axis=axis, correction=correction, keepdims=keepdims)
    return y, over.drop(_inner(v, d, over.axes))


@builtin
def std(
    x: Numeric, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Numeric:
    """The root of `var`, even where that is out of range.

    At constant input the gradient and the Hessian are 0.
    """
    over = Reduction("std", x, axis, keepdims)
    y = _spread(widened(x), over.axes, _weight("std", over, correction), root=True)
    return over.drop(narrowed(y, x))


@rrule.register(std)
def _(
    x: Numeric, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Reverse:
    over = Reduction("std", x, axis, keepdims)
    factor = math.sqrt(_weight("std", over, correction))

    def pullback(y_bar: Numeric) -> tuple:
        u = _direction(widened(x), axes=over.axes)
        return NoTangent(), scale(_times(like(over.keep(y_bar), u), factor), u)

    return std(x, axis=axis, correction=correction, keepdims=keepdims), pullback


@frule.register(std)
def _(
    dots: Dots, x: Numeric, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Forward:
    over = Reduction("std", x, axis, keepdims)
    u = _direction(widened(x), axes=over.axes)
    v = _times(like(dots[1], u), math.sqrt(_weight("std", over, correction)))
    y = std(x, axis=axis, correction=correction, keepdims=keepdims)
    return y, over.drop(_inner(v, u, over.axes))


def _scaled_direction(x: Array, axes: tuple[int, ...]) -> Array:
    xp, (d, _) = namespace(x), _scaled_deviations(x, axes)
    squares = backend_of(x).sum_of_squares(d, axes)
    return d / xp.sqrt(xp.where(squares == 0, 1, squares))


@builtin
def _direction(x: Array, *, axes: tuple[int, ...]) -> Array:
    """The deviations as a unit vector, or 0 if they all are."""
    xp, (d, squares, safe) = namespace(x), _unscaled(x, axes)
    return lasting_branch(
        safe, lambda: reusing(d, "divide", xp.sqrt(squares)), _scaled_direction, x, axes=axes
    )


def _turn(x: Array, u: Array, v: Array, axes: tuple[int, ...]) -> Array:
    """The derivative of the direction `u` along `v`, which is its own adjoint."""
    xp, y = namespace(x), std(x, axis=axes, keepdims=True)
    change = (_deviations(v, axes=axes) - scale(_inner(v, u, axes), u)) / _count(x, axes) ** 0.5
    return shrink(xp.where(y == 0, 0, change), xp.where(y == 0, 1, y))


@rrule.register(_direction)
def _(x: Array, *, axes: tuple[int, ...]) -> Reverse:
    u = _direction(x, axes=axes)
    return u, lambda v: (NoTangent(), _turn(x, u, v, axes))


@frule.register(_direction)
def _(dots: Dots, x: Array, *, axes: tuple[int, ...]) -> Forward:
    u = _direction(x, axes=axes)
    return u, _turn(x, u, dots[1], axes)
