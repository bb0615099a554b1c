"""`softmax` and its logarithm.

With p the softmax, the derivatives are built from v - Σ p v and its transpose. Where one p is
near 1 these cancel. Both are projections, so applying one again changes nothing but the rounding
error, which it removes.
"""

from typing import Any

from rules.authoring import (
    Array,
    Axes,
    Dots,
    Forward,
    Map,
    NoTangent,
    Numeric,
    Option,
    Reverse,
    axes_of,
    branch,
    builtin,
    conj,
    frule,
    is_complex,
    like,
    namespace,
    narrowed,
    partials,
    real_part,
    routines,
    rrule,
    scale,
    widened,
    with_repair,
)
from rules.base.elementwise.exponentials import excess_over, log1p


def operand(name: str, x: Numeric, axis: Axes) -> tuple[Array, tuple[int, ...]]:
    x = widened(x)
    return x, axes_of(name, axis, x.ndim)


def total_of(x: Array, axes: tuple[int, ...]) -> Array:
    return routines.accurate_sum(x, axes)


def below_peak(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """`x` less its largest real part, and that part."""
    peak = namespace(x).max(real_part(x), axis=axes, keepdims=True)
    return excess_over(x, peak), peak


def log_total(s: Array, axes: tuple[int, ...]) -> Array:
    """log Σ exp(s), where the largest real part is 0 and the rest may add less than eps."""
    xp, top = namespace(s), real_part(s) == 0
    ties = xp.sum(top, axis=axes, keepdims=True, dtype=s.dtype)
    rest = xp.where(top, xp.expm1(s) if is_complex(s) else 0, xp.exp(s))
    return log1p(total_of(rest, axes) + (ties - 1))


def _careful_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    e = namespace(x).exp(below_peak(x, axes)[0])
    return e / total_of(e, axes)


@builtin
def softmax(x: Numeric, axis: Option = None) -> Numeric:
    """exp(x) over its sum along the given axes.

    Entries that tie at +inf, or that are all -inf, share the total evenly, where SciPy gives NaN.
    The derivative keeps its relative accuracy when one entry takes nearly everything.
    """
    z, axes = operand("softmax", x, axis)
    if 0 in z.shape or not axes or is_complex(z):
        return narrowed(_careful_softmax(z, () if 0 in z.shape else axes), x)
    return narrowed(with_repair(routines.softmax, _careful_softmax, z, axes=axes), x)


def expectation(v: Array, p: Array, axes: tuple[int, ...]) -> Array:
    return total_of(scale(v, p), axes)


def _centered(v: Array, p: Array, axes: tuple[int, ...]) -> Array:
    v = v - expectation(v, p, axes)
    return v - expectation(v, p, axes)


def _balanced(v: Array, p: Array, axes: tuple[int, ...]) -> Array:
    """The transpose of `_centered`."""
    v = v - scale(total_of(v, axes), p)
    return v - scale(total_of(v, axes), p)


def _unrounded(y: Array, axis: Axes) -> tuple[Array, tuple[int, ...]]:
    """A softmax in working precision, scaled to add up to 1 again if it was rounded to half."""
    p, axes = operand("softmax", y, axis)
    return (p if p.dtype == getattr(y, "dtype", p.dtype) else p / total_of(p, axes)), axes


@rrule.register(softmax)
def _(x: Numeric, axis: Any) -> Reverse:
    y = softmax(x, axis)

    def pullback(y_bar: Numeric) -> tuple:
        p, axes = _unrounded(y, axis)
        return NoTangent(), covariance(conj(p), like(y_bar, p), axes=axes), NoTangent()

    return y, pullback


@frule.register(softmax)
def _(dots: Dots, x: Numeric, axis: Any) -> Forward:
    y = softmax(x, axis)
    p, axes = _unrounded(y, axis)
    return y, covariance(p, like(dots[1], p), axes=axes)


def _careful_covariance(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    return scale(_centered(v, p, axes), p)


@builtin
def covariance(p: Array, v: Array, *, axes: tuple[int, ...]) -> Array:
    """p (v - Σ p v), the Jacobian of softmax. Its rules assume that `p` stays normalized."""
    if 0 in p.shape or not axes or is_complex(p):
        return _careful_covariance(p, v, axes)
    unsaturated = namespace(p).max(p, axis=axes) < 0.875
    return branch(
        unsaturated,
        lambda: routines.softmax_product(p, v, axes),
        lambda: _careful_covariance(p, v, axes),
    )


def _covariance_in_p(y: Array, p: Array, v: Array, *, axes: tuple[int, ...]) -> Map:
    centered = _centered(v, p, axes)
    return Map(
        lambda p_dot: _balanced(scale(p_dot, centered), p, axes),
        lambda y_bar: scale(_centered(y_bar, conj(p), axes), conj(centered)),
    )


def _covariance_in_v(y: Array, p: Array, v: Array, *, axes: tuple[int, ...]) -> Map:
    return Map(lambda u: covariance(p, u, axes=axes), lambda u: covariance(conj(p), u, axes=axes))


partials(covariance, _covariance_in_p, _covariance_in_v)


@builtin
def log_softmax(x: Numeric, axis: Option = None) -> Numeric:
    """The logarithm of `softmax`, accurate in value and derivative where that is near 0 or 1."""
    z, axes = operand("log_softmax", x, axis)
    if 0 in z.shape:
        return narrowed(z, x)
    s, _ = below_peak(z, axes)
    return narrowed(s - log_total(s, axes), x)


def _log_softmax_map(y: Array, x: Numeric, axis: Axes) -> Map:
    """y moves by v - Σ p v when x moves by v."""
    z, axes = operand("log_softmax", x, axis)
    p = softmax(z, axes)
    return Map(
        lambda v: _centered(like(v, z), p, axes), lambda v: _balanced(like(v, z), conj(p), axes)
    )


partials(log_softmax, _log_softmax_map, None)
