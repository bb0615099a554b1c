"""`logsumexp`, its gradient `softmax`, and the logarithm of that.

With p the softmax, the derivatives are built from v - Σ p v and its transpose. Where one p is
near 1 these cancel. Both are projections, so applying one again changes nothing but the rounding
error, which it removes.
"""

import math
from typing import Any

from rules.backends import (
    backend_of,
    branch,
    is_complex,
    like,
    namespace,
    narrowed,
    reusing,
    widened,
    with_repair,
)
from rules.backends.arrays import Array, Axes, Numeric, Option
from rules.core.axes import Reduction, axes_of
from rules.core.primitives import builtin
from rules.core.products import scale
from rules.core.registry import frule, rrule
from rules.core.tangents import Dots, Forward, NoTangent, Reverse, Thunk, is_zero


def _operand(name: str, x: Numeric, axis: Axes) -> tuple[Array, tuple[int, ...]]:
    if is_complex(x):
        raise TypeError(f"{name}: expected real numbers, not complex ones")
    x = widened(x)
    return x, axes_of(name, axis, x.ndim)


def _sum(x: Array, axes: tuple[int, ...]) -> Array:
    return backend_of(x).accurate_sum(x, axes)


def _below_peak(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """`x` less its largest entry, and that entry. Equal infinities are a tie."""
    xp = namespace(x)
    peak = xp.max(x, axis=axes, keepdims=True)
    return xp.where(x == peak, 0, x - peak), peak


def _log_total(s: Array, axes: tuple[int, ...]) -> Array:
    """log Σ exp(s), where the largest of `s` is 0 and the rest may add less than eps."""
    xp = namespace(s)
    ties = xp.sum(s == 0, axis=axes, keepdims=True, dtype=s.dtype)
    return xp.log1p(_sum(xp.where(s == 0, 0, xp.exp(s)), axes) + (ties - 1))


def _plain_logsumexp(x: Array, axes: tuple[int, ...]) -> Array:
    xp = namespace(x)
    peak = xp.max(x, axis=axes, keepdims=True)
    total = _sum(reusing(x - peak, "exp"), axes)
    return xp.where((total < 1.125) & (xp.abs(peak) < 0.25), math.nan, peak + xp.log(total))


def _careful_logsumexp(x: Array, axes: tuple[int, ...]) -> Array:
    s, peak = _below_peak(x, axes)
    return peak + _log_total(s, axes)


@builtin
def logsumexp(a: Numeric, axis: Option = None, *, keepdims: bool = False) -> Numeric:
    """log Σ exp(a) over the given axes, for real `a`; -inf if they are empty.

    The gradient is `softmax`, so entries that tie at +inf, or that are all -inf, share it evenly.
    """
    over, (x, axes) = Reduction("logsumexp", a, axis, keepdims), _operand("logsumexp", a, axis)
    if 0 in x.shape:
        y = _sum(x, axes) - math.inf
    else:
        y = with_repair(_plain_logsumexp, _careful_logsumexp, x, heavy=True, axes=axes)
    return over.drop(narrowed(y, a))


@rrule.register(logsumexp)
def _(a: Numeric, axis: Any, *, keepdims: bool = False) -> Reverse:
    over = Reduction("logsumexp", a, axis, keepdims)

    def pullback(y_bar: Numeric) -> tuple:
        p = softmax(widened(a), over.axes)
        return NoTangent(), scale(like(over.keep(y_bar), p), p), NoTangent()

    return logsumexp(a, axis, keepdims=keepdims), pullback


@frule.register(logsumexp)
def _(dots: Dots, a: Numeric, axis: Any, *, keepdims: bool = False) -> Forward:
    y, over = logsumexp(a, axis, keepdims=keepdims), Reduction("logsumexp", a, axis, keepdims)
    p = softmax(widened(a), over.axes)
    return y, over.drop(_expectation(like(dots[1], p), p, over.axes))


def _careful_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    e = namespace(x).exp(_below_peak(x, axes)[0])
    return e / _sum(e, axes)


@builtin
def softmax(x: Numeric, axis: Option = None) -> Numeric:
    """exp(x) over its sum along the given axes, for real `x`.

    Entries that tie at +inf, or that are all -inf, share the total evenly, where SciPy gives NaN.
    The derivative keeps its relative accuracy when one entry takes nearly everything.
    """
    z, axes = _operand("softmax", x, axis)
    if 0 in z.shape or not axes:
        return narrowed(_careful_softmax(z, ()), x)
    fast = backend_of(z).reductions.softmax
    return narrowed(with_repair(fast, _careful_softmax, z, axes=axes), x)


def _expectation(v: Array, p: Array, axes: tuple[int, ...]) -> Array:
    return _sum(scale(v, p), axes)


def _centered(v: Array, p: Array, axes: tuple[int, ...]) -> Array:
    v = v - _expectation(v, p, axes)
    return v - _expectation(v, p, axes)


def _balanced(v: Array, p: Array, axes: tuple[int, ...]) -> Array:
    """The transpose of `_centered`."""
    v = v - scale(_sum(v, axes), p)
    return v - scale(_sum(v, axes), p)


def _unrounded(y: Array, axis: Axes) -> tuple[Array, tuple[int, ...]]:
    """A softmax in working precision, scaled to add up to 1 again if it was rounded to half."""
    p, axes = _operand("softmax", y, axis)
    return (p if p.dtype == getattr(y, "dtype", p.dtype) else p / _sum(p, axes)), axes


@rrule.register(softmax)
def _(x: Numeric, axis: Any) -> Reverse:
    y = softmax(x, axis)

    def pullback(y_bar: Numeric) -> tuple:
        p, axes = _unrounded(y, axis)
        return NoTangent(), _covariance(p, like(y_bar, p), axes=axes), NoTangent()

    return y, pullback


@frule.register(softmax)
def _(dots: Dots, x: Numeric, axis: Any) -> Forward:
    y = softmax(x, axis)
    p, axes = _unrounded(y, axis)
    return y, _covariance(p, like(dots[1], p), axes=axes)


def _plain_covariance(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    return backend_of(p).reductions.softmax_product(p, v, axes)


def _careful_covariance(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    return scale(_centered(v, p, axes), p)


@builtin
def _covariance(p: Array, v: Array, *, axes: tuple[int, ...]) -> Array:
    """p (v - Σ p v), the Jacobian of softmax. Its rules assume that `p` stays normalized."""
    if 0 in p.shape or not axes:
        return _careful_covariance(p, v, axes)
    unsaturated = namespace(p).max(p, axis=axes) < 0.875
    return branch(
        unsaturated, lambda: _plain_covariance(p, v, axes), lambda: _careful_covariance(p, v, axes)
    )


@rrule.register(_covariance)
def _(p: Array, v: Array, *, axes: tuple[int, ...]) -> Reverse:
    def pullback(u: Array) -> tuple:
        p_bar = Thunk(lambda: scale(_centered(u, p, axes), _centered(v, p, axes)))
        return NoTangent(), p_bar, Thunk(lambda: _covariance(p, u, axes=axes))

    return _covariance(p, v, axes=axes), pullback


@frule.register(_covariance)
def _(dots: Dots, p: Array, v: Array, *, axes: tuple[int, ...]) -> Forward:
    _, p_dot, v_dot = dots
    in_p = p_dot if is_zero(p_dot) else _balanced(scale(p_dot, _centered(v, p, axes)), p, axes)
    in_v = v_dot if is_zero(v_dot) else _covariance(p, v_dot, axes=axes)
    return _covariance(p, v, axes=axes), in_p + in_v


@builtin
def log_softmax(x: Numeric, axis: Option = None) -> Numeric:
    """The logarithm of `softmax`, accurate in value and derivative where that is near 0 or 1."""
    z, axes = _operand("log_softmax", x, axis)
    if 0 in z.shape:
        return narrowed(z, x)
    s, _ = _below_peak(z, axes)
    return narrowed(s - _log_total(s, axes), x)


@rrule.register(log_softmax)
def _(x: Numeric, axis: Any) -> Reverse:
    def pullback(y_bar: Numeric) -> tuple:
        z, axes = _operand("log_softmax", x, axis)
        return NoTangent(), _balanced(like(y_bar, z), softmax(z, axes), axes), NoTangent()

    return log_softmax(x, axis), pullback


@frule.register(log_softmax)
def _(dots: Dots, x: Numeric, axis: Any) -> Forward:
    z, axes = _operand("log_softmax", x, axis)
    return log_softmax(x, axis), _centered(like(dots[1], z), softmax(z, axes), axes)
