"""`logsumexp` with weights or a mask, and `softmax` with a mask."""

import math
from collections.abc import Callable
from typing import Any

from rules import base, special
from rules._internal import shape_of
from rules.authoring import (
    Array,
    Axes,
    Reduction,
    common_shape,
    elementwise,
    floating,
    namespace,
    promote,
    untraced,
    widened,
)
from rules.base.elementwise.exponentials import excess_over
from rules.translations import uncovered
from rules.translations.masked_reductions import mask_for
from rules.translations.matrices import constant


def normalized(f: Callable[..., Array], x: Array, axis: Axes, where: Any) -> Array:
    """`softmax` or `log_softmax` under a mask. A row whose unmasked entries are all -inf is NaN."""
    if where is None:
        return f(x, axis=axis)
    mask = mask_for(f.__name__, x, where)
    x = base.where(mask, x, -math.inf)
    has_weight = namespace(mask).any(constant(x) != -math.inf, axis=axis, keepdims=True)
    y = f(base.where(mask & ~has_weight, math.nan, x), axis=axis)
    return base.where(mask, y, 0 if f is special.softmax else -math.inf)


@elementwise(lambda y, b, a, peak: _term(1, a, peak), lambda y, b, a, peak: y, None)
def _term(b: Any, a: Array, peak: Array) -> Array:
    """b exp(a - peak), which is 0 where b is, even if the exponential overflows."""
    b, a, peak = promote(b, a, peak)
    xp = namespace(a)
    return xp.where(b == 0, 0, b * xp.exp(excess_over(a, peak)))


def _weighted(a: Array, b: Array, over: Reduction) -> tuple[Array, Array]:
    """S and m, where Σ b exp(a) = S exp(m) and no term of S is much above 1.

    The derivative in b is exp(a - m) / S even where b is 0, unless `a` is not finite there.
    """
    a0, b0 = promote(constant(a), constant(b))
    xp, is_off = namespace(a0), b0 == 0
    log_b = xp.log(xp.maximum(xp.abs(b0), xp.finfo(b0.dtype).smallest_normal))
    peak = xp.max(xp.where(is_off, -math.inf, a0.real + log_b), axis=over.axes, keepdims=True)
    # A sum of no terms is 0 whatever `a`, and its logarithm sends back an infinite cotangent.
    is_empty = peak == -math.inf
    a = base.where(is_off & ~xp.isfinite(a0), -math.inf, base.where(is_empty, a0, a))
    peak = xp.where(is_empty, 0, peak)
    return base.sum(_term(b, a, peak), axis=over.axes, keepdims=True), peak


def logsumexp(a: Any, axis: Axes, b: Any, keepdims: bool, return_sign: bool, where: Any) -> Any:
    """log Σ b exp(a), or with `return_sign` the logarithm of its size, and its sign."""
    if b is None and not return_sign:
        a = a if where is None else base.where(where, a, -math.inf)
        return special.logsumexp(a, axis=axis, keepdims=keepdims)
    b = 1 if b is None else b
    model = floating(promote(*untraced((a, b)))[0])
    if where is not None:
        b = base.where(where, b, 0)
    shape = common_shape("logsumexp", *map(shape_of, untraced((a, b))))
    if not shape or 0 in shape:
        uncovered("logsumexp", b=f"of shape {shape}")
    a, b = (base.astype(base.broadcast_to(x, shape), widened(model).dtype) for x in (a, b))
    over = Reduction("logsumexp", untraced(a), axis, keepdims)
    total, peak = _weighted(a, b, over)

    def result(y: Array) -> Array:
        y = base.reshape(y, over.shape)
        return base.astype(y, model.dtype) if model.dtype.itemsize == 2 else y

    if return_sign:
        return result(base.log(base.abs(total)) + peak), result(base.sign(total))
    return result(base.log(total) + peak)
