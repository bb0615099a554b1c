"""Variance and standard deviation.

With d the deviations from the mean and k the degrees of freedom, the gradient of the variance is
2 d / k. That of the standard deviation is u / √k, where u = d / |d|.
"""

import math

from rules._internal import routines
from rules.authoring import (
    Array,
    Axes,
    Map,
    Numeric,
    Reduction,
    conj,
    like,
    linear_rule,
    namespace,
    narrowed,
    partials,
    primitive,
    real_part,
    strong_product,
    strong_quotient,
    widened,
)
from rules.base.reductions import statistics_kernels as kernels
from rules.base.reductions.sums import count_along


def _weight(name: str, over: Reduction, correction: float) -> float:
    """One over the degrees of freedom, and NaN if there are none."""
    if isinstance(correction, complex) or not hasattr(correction, "__float__"):
        raise TypeError(f"{name}: correction must be a real number, not {correction!r}")
    freedom = over.count - float(correction)
    return 1 / freedom if freedom > 0 and over.count else math.nan


def _inner(v: Array, g: Array, axes: tuple[int, ...]) -> Array:
    return routines.accurate_sum(real_part(strong_product(v, conj(g))), axes)


def _times(tangent: Array, factor: float) -> Array:
    return (
        strong_product(tangent, like(factor, tangent)) if math.isnan(factor) else tangent * factor
    )


def _with_gradient(factor: float, g: Array, over: Reduction) -> Map:
    """The partial of a real reduction whose gradient is `factor * g`."""
    return Map(
        lambda x_dot: over.drop(_inner(_times(like(x_dot, g), factor), g, over.axes)),
        lambda y_bar: strong_product(_times(like(over.keep(y_bar), g), factor), g),
    )


@primitive
def var(
    x: Numeric, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Numeric:
    """The sum of |x - mean|² over the count less `correction`; NaN unless that is positive.

    With k that divisor, the gradient is 2 (x - mean) / k.
    """
    over = Reduction("var", x, axis, keepdims)
    y = kernels.spread(widened(x), over.axes, _weight("var", over, correction), root=False)
    return over.drop(narrowed(y, x))


def _var_map(
    y: Array, x: Numeric, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Map:
    over = Reduction("var", x, axis, keepdims)
    d = _deviations(widened(x), axes=over.axes)
    return _with_gradient(2 * _weight("var", over, correction), d, over)


partials(var, _var_map)


@primitive
def std(
    x: Numeric, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Numeric:
    """The square root of `var`, which is right even where `var` itself overflows or underflows.

    With k the count less `correction`, the gradient is (x - mean) / (k y). At constant input it is
    0, and the Hessian is NaN.
    """
    over = Reduction("std", x, axis, keepdims)
    y = kernels.spread(widened(x), over.axes, _weight("std", over, correction), root=True)
    return over.drop(narrowed(y, x))


def _std_map(
    y: Array, x: Numeric, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Map:
    over = Reduction("std", x, axis, keepdims)
    u = _direction(widened(x), axes=over.axes)
    return _with_gradient(math.sqrt(_weight("std", over, correction)), u, over)


partials(std, _std_map)


@primitive
def _deviations(x: Array, *, axes: tuple[int, ...]) -> Array:
    """d = x - mean, an orthogonal projection."""
    return kernels.deviations(x, axes)


linear_rule(_deviations, lambda y_bar, x, *, axes: _deviations(y_bar, axes=axes))


@primitive
def _direction(x: Array, *, axes: tuple[int, ...]) -> Array:
    """u = d / |d|, or 0 if d is."""
    return kernels.direction(x, axes)


def _direction_change(x: Array, u: Array, v: Array, axes: tuple[int, ...]) -> Array:
    """u moves by (v - mean v - <v, u> u) / |d| when x moves by v. This is its own adjoint."""
    xp, y, n = namespace(x), std(x, axis=axes, keepdims=True), count_along(x, axes)
    change = (_deviations(v, axes=axes) - strong_product(_inner(v, u, axes), u)) / n**0.5
    return strong_quotient(xp.where(y == 0, 0, change), xp.where(y == 0, 1, y))


partials(_direction, lambda u, x, *, axes: Map(lambda v: _direction_change(x, u, v, axes)))
