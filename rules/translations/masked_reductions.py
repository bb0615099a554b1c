"""Reductions with `where=` and `initial=`.

An entry that is masked is replaced before any arithmetic, so its value reaches no derivative.
"""

import math
from collections.abc import Callable
from typing import Any

from rules import base
from rules._internal import shape_of
from rules.authoring import (
    Array,
    Axes,
    Numeric,
    Reduction,
    common_shape,
    kind,
    namespace,
    promote,
    real_dtype,
    untraced,
    widened,
)
from rules.translations import uncovered
from rules.translations.matrices import constant

Reducer = Callable[..., Array]


def mask_for(name: str, a: Numeric, where: Any) -> Array:
    """`where` as a boolean array of the shape of `a`."""
    a = untraced(a)
    if not hasattr(a, "dtype"):
        uncovered(name, a=a, where=where)
    xp = namespace(a, where)
    mask = xp.asarray(True if where is None else where)
    if kind(mask) != "b" or common_shape(name, a.shape, mask.shape) != a.shape:
        uncovered(name, where=f"{mask.dtype} of shape {mask.shape}")
    return xp.broadcast_to(mask, a.shape)


def _start(name: str, initial: Numeric, y: Array) -> Array:
    """`initial` in the shape and dtype of `y`."""
    if shape_of(untraced(initial)):
        raise ValueError(f"{name}: initial must be a scalar")
    return base.astype(base.broadcast_to(initial, (1, *y.shape)), y.dtype)[0]


def total(f: Reducer, a: Array, initial: Any, where: Any, **options: Any) -> Array:
    """A masked `sum` or `prod`, whichever f is."""
    name, (combine, unit) = f.__name__, (base.add, 0) if f is base.sum else (base.multiply, 1)
    y = f(base.where(mask_for(name, a, where), a, unit), **options)
    return y if initial is None else combine(y, _start(name, initial, y))


def extreme(f: Reducer, a: Array, initial: Any, where: Any, axis: Axes, keepdims: bool) -> Array:
    """A masked `max` or `min`, whichever f is."""
    name, (combine, sign) = f.__name__, (base.maximum, -1) if f is base.max else (base.minimum, 1)
    mask = mask_for(name, a, where)
    if initial is None:
        raise ValueError(f"{name}: `where` needs `initial`")
    if not Reduction(name, untraced(a), axis, keepdims).count:
        return _start(
            name, initial, base.astype(base.sum(a, axis=axis, keepdims=keepdims), a.dtype)
        )
    fill = sign * math.inf if kind(untraced(a)) == "f" else _start(name, initial, a)
    y = f(base.where(mask, a, fill), axis=axis, keepdims=keepdims)
    return combine(y, _start(name, initial, y))


def _widened(a: Array) -> Array:
    return base.astype(a, widened(constant(a)).dtype)


def _narrowed(y: Array, a: Array) -> Array:
    return base.astype(y, a.dtype) if kind(untraced(a)) == "f" else y


def _count(mask: Array, a: Array, axis: Axes, keepdims: bool) -> Array:
    mask, a = promote(mask, constant(a))
    return base.astype(base.sum(base.real(mask), axis=axis, keepdims=keepdims), real_dtype(a))


def _mean(a: Array, mask: Array, axis: Axes, keepdims: bool) -> Array:
    summed = base.sum(base.where(mask, a, 0), axis=axis, keepdims=keepdims)
    return base.divide(summed, _count(mask, a, axis, keepdims))


def mean(a: Array, where: Any, axis: Axes, keepdims: bool) -> Array:
    mask = mask_for("mean", a, where)
    return _narrowed(_mean(_widened(a), mask, axis, keepdims), a)


def spread(f: Reducer, a: Array, where: Any, axis: Axes, correction: Any, keepdims: bool) -> Array:
    """A masked `var` or `std`. Masked entries are set to the mean, and so add no deviation."""
    mask, x = mask_for(f.__name__, a, where), _widened(a)
    # The mean of equal entries is exact only the second time.
    x = base.where(mask, x, 0) - _mean(constant(x), mask, axis, True)
    y = f(base.where(mask, x, _mean(x, mask, axis, True)), axis=axis, keepdims=keepdims)
    freedom = _count(mask, x, axis, keepdims) - float(correction)
    count = Reduction(f.__name__, mask, axis, keepdims).count
    ratio = base.divide(count, base.where(freedom > 0, freedom, math.nan))
    return _narrowed(base.multiply(y, ratio if f is base.var else base.sqrt(ratio)), a)
