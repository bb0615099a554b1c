"""`logsumexp`. Its value and its gradient share the peak and the total of each row."""

import math
from typing import Any

from rules._internal import reusing, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Numeric,
    Option,
    Reduction,
    Reverse,
    Thunk,
    branch,
    conj,
    detach,
    frule,
    is_complex,
    is_zero,
    like,
    namespace,
    narrowed,
    primitive,
    rrule,
    strong_product,
    widened,
)
from rules.base.elementwise.exponentials import excess_over
from rules.special.normalizers import (
    below_peak,
    covariance,
    expectation,
    is_quick,
    log_total,
    operand,
    softmax,
    starts_finite,
    total_of,
)


def _quick_terms(x: Array, peak: Array) -> Array:
    # On the CPU torch's exp2 takes a third of the time of its exp.
    return reusing(reusing(x - peak, "multiply", math.log2(math.e)), "exp2")


def _terms(x: Array, peak: Array) -> Array:
    return namespace(x).exp(excess_over(x, peak))


def _sums(a: Numeric, axis: Any) -> tuple[Array, ...]:
    """The largest entry and Σ exp(a - largest); or nothing, for complex `a` or no sum."""
    x, axes = operand("logsumexp", a, axis)
    if is_complex(x) or 0 in x.shape or not axes:
        return ()
    x = detach(x)
    peak = namespace(x).max(x, axis=axes, keepdims=True)
    return peak, _total(peak, x, axes)


def _total(peak: Array, x: Array, axes: tuple[int, ...]) -> Array:
    if not is_quick(x, axes):
        return _careful_total(x, peak, axes)
    finite = namespace(x).isfinite(peak)
    return branch(
        finite, lambda: total_of(_quick_terms(x, peak), axes), _careful_total, x, peak, axes=axes
    )


def _careful_total(x: Array, peak: Array, axes: tuple[int, ...]) -> Array:
    return total_of(_terms(x, peak), axes)


def _careful_value(x: Array, axes: tuple[int, ...]) -> Array:
    s, peak = below_peak(x, axes)
    return peak + log_total(s, axes)


def _value(x: Array, peak: Array, total: Array, axes: tuple[int, ...]) -> Array:
    if routines.has_values(x) and not routines.branches_cheaply(x):
        return _careful_value(x, axes)  # The test below would wait for the device.
    xp = namespace(x)
    near_zero = (total < 1.125) & (xp.abs(peak) < 0.25)
    return branch(~near_zero, lambda: peak + xp.log(total), _careful_value, x, axes=axes)


@primitive
def logsumexp(a: Numeric, axis: Option = None, *, keepdims: bool = False) -> Numeric:
    """log Σ exp(a) over the given axes, on the principal branch; -inf if they are empty.

    The gradient is `softmax`, so entries that tie at +inf, or that are all -inf, share it evenly.
    """
    return _logsumexp(a, axis, keepdims=keepdims, sums=_sums(a, axis))


@primitive
def _logsumexp(a: Numeric, axis: Option, *, keepdims: bool, sums: Known) -> Numeric:
    over, x = Reduction("logsumexp", a, axis, keepdims), widened(a)
    if sums:
        y = _value(x, sums[0], sums[1], over.axes)
    elif 0 in x.shape:
        y = namespace(x).log(total_of(x, over.axes))
    else:
        y = _careful_value(x, axes=over.axes)
    return over.drop(narrowed(y, a))


@rrule.register(logsumexp)
@rrule.register(_logsumexp)
def _(a: Numeric, axis: Any, *, keepdims: bool = False, sums: Known = None) -> Reverse:
    over = Reduction("logsumexp", a, axis, keepdims)
    sums = _sums(a, axis) if sums is None else sums

    def pullback(y_bar: Numeric) -> tuple:
        x = widened(a)
        w = like(over.keep(y_bar), x)
        if sums:
            return NoTangent(), _shares(x, w, axes=over.axes, sums=sums), NoTangent()
        return NoTangent(), strong_product(w, conj(softmax(x, over.axes))), NoTangent()

    return _logsumexp(a, axis, keepdims=keepdims, sums=sums), pullback


@frule.register(logsumexp)
@frule.register(_logsumexp)
def _(dots: Dots, a: Numeric, axis: Any, *, keepdims: bool = False, sums: Known = None) -> Forward:
    y, over = logsumexp(a, axis, keepdims=keepdims), Reduction("logsumexp", a, axis, keepdims)
    p = softmax(widened(a), over.axes)
    return y, over.drop(expectation(like(dots[1], p), p, over.axes))


@primitive
def _shares(x: Array, w: Array, *, axes: tuple[int, ...], sums: Known) -> Array:
    """w softmax(x), for real `x`, in one temporary."""

    def guarded(x: Array, w: Array, peak: Array, total: Array) -> Array:
        # XLA still shares these terms with `_total`. Without the broadcast `torch.compile` would
        # share their mask, and it stores booleans slowly.
        xp = namespace(x)
        return xp.where(w == 0, 0, _terms(x, xp.broadcast_to(peak, x.shape)) * (w / total))

    if not is_quick(x, axes):
        return guarded(x, w, *sums)
    y = reusing(routines.softmax(x, axes), "multiply", w)
    return branch(starts_finite(y, axes), lambda: y, guarded, x, w, *sums)


@rrule.register(_shares)
def _(x: Array, w: Array, *, axes: tuple[int, ...], sums: Known) -> Reverse:
    def pullback(u: Array) -> tuple:
        p = softmax(x, axes)
        x_bar = Thunk(lambda: strong_product(w, covariance(p, u, axes=axes)))
        return NoTangent(), x_bar, Thunk(lambda: expectation(u, p, axes))

    return _shares(x, w, axes=axes, sums=sums), pullback


@frule.register(_shares)
def _(dots: Dots, x: Array, w: Array, *, axes: tuple[int, ...], sums: Known) -> Forward:
    (_, x_dot, w_dot), p = dots, softmax(x, axes)
    in_x = x_dot if is_zero(x_dot) else strong_product(w, covariance(p, x_dot, axes=axes))
    return _shares(x, w, axes=axes, sums=sums), in_x + strong_product(w_dot, p)
