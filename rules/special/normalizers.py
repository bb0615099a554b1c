"""`softmax` and its logarithm.

With p the softmax, the derivatives are built from v - Σ p v and its transpose. Where one p is
near 1 these cancel. Both are projections, so applying one again changes nothing but the rounding
error, which it removes.
"""

import math
from collections.abc import Callable
from typing import Any

from rules._internal import along, compiles, reusing, routines, surely_finite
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
    conj,
    frule,
    fused,
    is_complex,
    like,
    namespace,
    narrowed,
    partials,
    primitive,
    real_part,
    rrule,
    strong_product,
    widened,
)
from rules.base.elementwise.exponentials import excess_over, log1p
from rules.base.reductions.sums import count_along

_SHORT = 1024
"""The libraries add in sequence, which is accurate enough for rows of this length."""


_LARGE = 1 << 16
"""This many entries are worth compiling for, in the short rows on which the libraries are slow."""


def operand(name: str, x: Numeric, axis: Axes) -> tuple[Array, tuple[int, ...]]:
    x = widened(x)
    return x, axes_of(name, axis, x.ndim)


def total_of(x: Array, axes: tuple[int, ...]) -> Array:
    return routines.accurate_sum(x, axes)


def below_peak(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """`x` less its largest real part, and that part."""
    peak = namespace(x).max(real_part(x), axis=axes, keepdims=True)
    return x - peak if is_quick(x, axes) and surely_finite(peak) else excess_over(x, peak), peak


def is_quick(x: Array, axes: tuple[int, ...]) -> bool:
    """Whether to try the library's kernel on the rows of `x`, and mend those that it gets wrong."""
    return bool(axes) and not is_complex(x) and routines.branches_cheaply(x) and 0 not in x.shape


def _is_compiled(axes: tuple[int, ...], *arrays: Array, log: bool = False) -> bool:
    """Whether to use `_on_rows`. It takes a batch of rows that lie along the last axis.

    The library's softmax of longer rows is hard to beat. Its `log` needs more repairs.
    """
    if axes != (-1,) or arrays[0].ndim < 2 or not compiles(*arrays, least=_LARGE):
        return False
    length = arrays[0].shape[-1]
    least = _LARGE if length <= 16 else 1 << 18 if log else 1 << 21 if length >= 128 else math.inf
    return all(compiles(x, least=least) for x in arrays)


@fused(rows=True, least=_LARGE)
def _on_rows(*arrays: Array, formula: Callable[..., Array]) -> Array:
    """A careful formula, which once compiled is as fast as the library's kernel."""
    return formula(*arrays, (-1,))


def starts_finite(x: Array, axes: tuple[int, ...]) -> Array:
    """Which rows start with a finite entry. A row of `routines.softmax` is NaN in all or none."""
    for axis in axes:
        x = along(x, axis, 0, 1)
    return namespace(x).isfinite(x)


def _exponentials(s: Array, axes: tuple[int, ...]) -> tuple[Array, Numeric]:
    """exp(s) times a factor for each row, and that factor."""
    if not is_quick(s, axes):
        return namespace(s).exp(s), 1
    # The fused kernel has the fastest exponential, above all where that underflows.
    p = routines.softmax(s, axes)
    return p, namespace(s).max(p, axis=axes, keepdims=True)


def log_total(s: Array, axes: tuple[int, ...]) -> Array:
    """log Σ exp(s), where the largest real part is 0 and the rest may add less than eps."""
    xp = namespace(s)
    if is_complex(s):
        top = s.real == 0
        ties = xp.sum(top, axis=axes, keepdims=True, dtype=s.dtype)
        return log1p(total_of(xp.where(top, xp.expm1(s), xp.exp(s)), axes) + (ties - 1))
    e, unit = _exponentials(s, axes)
    total, rest = (total_of(terms, axes) / unit for terms in (e, routines.zero_with(s, e)))
    return log1p(rest + (xp.round(total - rest) - 1))


def _careful_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    e = namespace(x).exp(below_peak(x, axes)[0])
    return e / total_of(e, axes)


def _is_traced(x: Array) -> bool:
    return not (routines.has_values(x) or is_complex(x) or 0 in x.shape)


def _traced_total(x: Array, peak: Array, axes: tuple[int, ...]) -> Array:
    """Σ exp(x - peak). XLA fuses exp into the sum only if no `where` comes before it."""
    xp = namespace(x)
    return branch(
        xp.isfinite(peak),
        lambda: total_of(xp.exp(x - peak), axes),
        lambda: total_of(xp.exp(excess_over(x, peak)), axes),
    )


def _traced_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    s, peak = below_peak(x, axes)
    return namespace(x).exp(s) / _traced_total(x, peak, axes)


@primitive
def softmax(x: Numeric, axis: Option = None) -> Numeric:
    """exp(x) over its sum along the given axes.

    y_dot = y (x_dot - Σ y x_dot), which keeps its relative accuracy when one entry takes nearly
    everything. Entries that tie at +inf, or that are all -inf, share the total evenly, where SciPy
    gives NaN.
    """
    z, axes = operand("softmax", x, axis)
    if _is_compiled(axes, z):
        return narrowed(_on_rows(z, formula=_careful_softmax), x)
    if _is_traced(z):
        return narrowed(_traced_softmax(z, axes), x)
    if not is_quick(z, axes):
        return narrowed(_careful_softmax(z, () if 0 in z.shape else axes), x)
    p = routines.softmax(z, axes)
    p = branch(starts_finite(p, axes), lambda: p, _careful_softmax, z, axes=axes)
    return narrowed(p, x)


def expectation(v: Array, p: Array, axes: tuple[int, ...]) -> Array:
    return total_of(strong_product(v, p), axes)


def _centered(v: Array, p: Array, axes: tuple[int, ...]) -> Array:
    v = v - expectation(v, p, axes)
    return v - expectation(v, p, axes)


def _careful_balance(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    v = v - strong_product(total_of(v, axes), p)
    return v - strong_product(total_of(v, axes), p)


def _rebalanced(p: Array, v: Array, y: Array, careful: Any, axes: tuple[int, ...]) -> Array:
    """The temporary y, less p Σ y. A row that is not finite is `careful(p, v, axes)` instead."""
    total = total_of(y, axes)
    y = routines.add_product(y, p, total, sign=-1, overwrite=True)
    return branch(namespace(y).isfinite(total), lambda: y, careful, p, v, axes=axes)


@primitive
def _balance(p: Array, v: Array, *, axes: tuple[int, ...]) -> Array:
    """v - p Σ v, the transpose of `_centered`."""
    if not is_quick(p, axes) or v.dtype != p.dtype:
        return _careful_balance(p, v, axes)
    y = routines.add_product(v, p, total_of(v, axes), sign=-1, overwrite=False)
    return _rebalanced(p, v, y, _careful_balance, axes)


def _balance_in_p(y: Array, p: Array, v: Array, *, axes: tuple[int, ...]) -> Map:
    total = -total_of(v, axes)
    return Map(
        lambda p_dot: strong_product(p_dot, total), lambda y_bar: strong_product(y_bar, conj(total))
    )


def _balance_in_v(y: Array, p: Array, v: Array, *, axes: tuple[int, ...]) -> Map:
    return Map(lambda u: _balance(p, u, axes=axes), lambda u: _centered(u, conj(p), axes))


partials(_balance, _balance_in_p, _balance_in_v)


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
    return strong_product(_centered(v, p, axes), p)


def _saturated_covariance(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    return _rebalanced(p, v, routines.softmax_product(p, v, axes), _careful_covariance, axes)


@primitive
def covariance(p: Array, v: Array, *, axes: tuple[int, ...]) -> Array:
    """p (v - Σ p v), the Jacobian of softmax. Its rules assume that `p` stays normalized."""
    if 0 in p.shape or not axes or is_complex(p):
        return _careful_covariance(p, v, axes)
    if _is_compiled(axes, p, v):
        return _on_rows(p, v, formula=_careful_covariance)
    xp = namespace(p, v)
    if not is_quick(p, axes):
        # A row of p is NaN throughout or nowhere, so one mask for each row is guard enough.
        mean = total_of(p * v, axes)
        finite = xp.isfinite(mean)
        if _is_traced(p):
            masked = branch(finite, lambda: ~finite, lambda: total_of(xp.abs(v), axes) == 0)
        else:  # A branch would wait for the device.
            masked = total_of(xp.abs(v), axes) == 0
        return xp.where(masked, 0, routines.softmax_product(p, v - mean, axes))
    return branch(
        xp.max(p, axis=axes, keepdims=True) < 0.875,
        lambda: routines.softmax_product(p, v, axes),
        _saturated_covariance,
        p,
        v,
        axes=axes,
    )


def _covariance_in_p(y: Array, p: Array, v: Array, *, axes: tuple[int, ...]) -> Map:
    centered = _centered(v, p, axes)
    return Map(
        lambda p_dot: _balance(p, strong_product(p_dot, centered), axes=axes),
        lambda y_bar: strong_product(_centered(y_bar, conj(p), axes), conj(centered)),
    )


def _covariance_in_v(y: Array, p: Array, v: Array, *, axes: tuple[int, ...]) -> Map:
    return Map(lambda u: covariance(p, u, axes=axes), lambda u: covariance(conj(p), u, axes=axes))


partials(covariance, _covariance_in_p, _covariance_in_v)


def _careful_log_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    s, _ = below_peak(x, axes)
    return reusing(s, "subtract", log_total(s, axes))


def _traced_log_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    s, peak = below_peak(x, axes)
    total = _traced_total(x, peak, axes)
    return s - branch(
        total > math.e,
        lambda: namespace(x).log(total),
        lambda: log_total(excess_over(x, peak), axes),
    )


@primitive
def log_softmax(x: Numeric, axis: Option = None) -> Numeric:
    """The logarithm of `softmax`, accurate in value and derivative where that is near 0 or 1.

    With p the softmax, y_dot = x_dot - Σ p x_dot, and x_bar = y_bar - conj(p) Σ y_bar.
    """
    z, axes = operand("log_softmax", x, axis)
    if 0 in z.shape:
        return narrowed(z, x)
    if _is_compiled(axes, z, log=True):
        return narrowed(_on_rows(z, formula=_careful_log_softmax), x)
    if _is_traced(z):
        return narrowed(_traced_log_softmax(z, axes), x)
    if not is_quick(z, axes) or count_along(z, axes) > _SHORT:
        return narrowed(_careful_log_softmax(z, axes), x)
    y = routines.log_softmax(z, axes)
    far_from_zero = namespace(y).max(y, axis=axes, keepdims=True) < -1
    return narrowed(branch(far_from_zero, lambda: y, _careful_log_softmax, z, axes=axes), x)


def _log_softmax_pullback(z: Array, v: Array, axes: tuple[int, ...]) -> Array:
    return _careful_balance(_careful_softmax(z, axes), v, axes)


def _log_softmax_map(y: Array, x: Numeric, axis: Axes) -> Map:
    """y moves by v - Σ p v when x moves by v."""
    z, axes = operand("log_softmax", x, axis)

    def pull(v: Array) -> Array:
        if _is_compiled(axes, z, v, log=True):
            return _on_rows(z, v, formula=_log_softmax_pullback)
        return _balance(conj(softmax(z, axes)), v, axes=axes)

    return Map(lambda v: _centered(like(v, z), softmax(z, axes), axes), lambda v: pull(like(v, z)))


partials(log_softmax, _log_softmax_map, None)
