"""The meanings of NumPy's linear algebra, which `jax.numpy` shares."""

import math
from typing import Any

from rules import linalg
from rules.backends.arrays import Array, Option
from rules.core.axes import axes_of
from rules.core.composites import unboxed
from rules.keys import same, uncovered


def norm(x: Array, ord: Any = None, axis: Option = None, keepdims: bool = False) -> Array:
    """A vector norm over one axis, and a matrix norm over two."""
    if axis is None and ord is None:
        return linalg.norm(x, 2, keepdims=keepdims)
    given = range(x.ndim) if axis is None else axis if isinstance(axis, (tuple, list)) else [axis]
    axes = axes_of("linalg.norm", tuple(given), x.ndim)
    if len(axes) not in (1, 2):
        raise ValueError(f"linalg.norm: with an order or axes, expected 1 or 2 axes: {len(axes)}")
    if ord is None or (ord == "fro" and len(axes) == 2):
        return linalg.norm(x, 2, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return linalg.norm(x, ord, axis=axes, keepdims=keepdims)
    ord = unboxed(ord)
    if ord not in (1, -1, math.inf, -math.inf):
        uncovered("linalg.norm", ord=ord)
    sums = linalg.norm(x, 1, axis=given[0] if abs(ord) == 1 else given[1], keepdims=True)
    return linalg.norm(sums, math.copysign(math.inf, ord), axis=axes, keepdims=keepdims)


LINALG = {**same(linalg, "det slogdet"), "norm": norm}
