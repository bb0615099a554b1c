"""How NumPy would have laid out a tracer's array, which decides whether `reshape` copies it.

Our kernels need not give their results the layout that NumPy's give. So a layout counts as known
only for an argument, for a new array, and for what NumPy is sure to make of those. A tracer with
such an array `has_layout`, and its value is then laid out in the same way.
"""

import operator
from typing import Any

import numpy as np

from rules.backends import detach
from rules.backends.arrays import LIBRARY, TRACED
from rules.core.tracing.entries import holding, is_traced
from rules.core.tracing.swaps import SWAPPING


def _named(names: str) -> set[Any]:
    return {getattr(np, name) for name in names.split()}


_ELEMENTWISE = {
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod),
    *(operator.neg, operator.pos, operator.abs),
    *_named("astype copy empty_like full_like ones_like zeros_like"),
}
"""Functions that, like ufuncs, give their result the order of their operands."""

_PRODUCTS = {operator.matmul, np.matmul, np.dot, np.outer, np.linalg.inv, np.linalg.solve}
"""Functions that make a matrix in C order of any matrices."""

_KEEPING_C = _PRODUCTS | _named(
    """clip column_stack concatenate cumprod cumsum diff hstack max mean min pad prod repeat roll
    stack sum take tile tril triu vstack where"""
)
"""Functions that give a new array in C order, if that is the order of their operands."""

_NEUTRAL = {"axis", "copy", "dtype", "keepdims"}
"""Keywords that have no say in the layout of a result."""

_NO_ARRAYS = (int, float, complex, tuple, type, type(None), np.generic, np.dtype)


def guide(x: Any) -> np.ndarray | None:
    """An array that is laid out as `x` would be without `grad`, or None if that is not known."""
    if (view := x.viewed) is None:
        return detach(x) if x.has_layout else None
    if view.part or not view.memory.has_layout:
        return None
    return detach(x) if view.memory.store is None else view.places


def order_of(a: Any) -> str | None:
    """The order, "C" or "F", in which an array is contiguous, and None for anything else."""
    if type(a) is not np.ndarray:
        return None
    return "C" if a.flags.c_contiguous else "F" if a.flags.f_contiguous else None


def laid_out(y: Any, order: Any) -> Any:
    """`y`, which shares no memory yet, with `order` as its layout. None leaves that unknown."""
    if is_traced(y) and type(value := detach(y)) is np.ndarray:
        y.has_layout = order is not None
        if order and not value.flags[order]:
            y.value = holding(y.value, np.asarray(value, order=order))
    return y


def _strides(x: Any) -> list[int] | None:
    """The sizes of the steps along the axes of `x` that have several entries."""
    a = guide(x) if is_traced(x) else x
    return None if a is None else [abs(s) for n, s in zip(a.shape, a.strides) if n > 1]


def _descends(strides: list[int] | None) -> bool:
    if not strides:
        return False
    return strides[-1] > 0 and all(map(operator.gt, strides, strides[1:]))


def _order_of_result(f: Any, args: tuple[Any, ...], y: Any) -> str | None:
    """The order of the new array `y` that NumPy's `f` makes of `args`, or None if it is unsure."""
    is_elementwise = f in _ELEMENTWISE or (type(f) is np.ufunc and not f.signature)
    if not (is_elementwise or f in _KEEPING_C or type(getattr(f, "__self__", None)) is np.ufunc):
        return None
    arrays = []
    for x in (*args[0], *args[1:]) if args and type(args[0]) in (list, tuple) else args:
        if is_traced(x) or type(x) is np.ndarray:
            arrays.append(x)
        elif not isinstance(x, _NO_ARRAYS):
            return None
    if len(shape := y.shape) < 2 or (f in _PRODUCTS and all(x.ndim == 2 for x in (y, *arrays))):
        return "C"
    arrays = [x for x in arrays if len(own := x.shape) - own.count(1) > 1]
    strides = [*map(_strides, arrays)]
    if all(map(_descends, strides)):
        return "C"
    if is_elementwise and all(x.shape == shape for x in arrays):
        return "F" if all(_descends(s and s[::-1]) for s in strides) else None
    return None


def with_layout(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], y: Any) -> Any:
    """The new tracer `y`, with the layout that `f` gives its result, if that is known."""
    if SWAPPING or not y.shape or not _NEUTRAL.issuperset(kwargs):
        return y
    return laid_out(y, _order_of_result(f, args, y))


def are_in_c_order(args: tuple[Any, ...]) -> bool:
    """A quick test for the commonest operands of a ufunc, whose tracers hold plain values."""
    for x in args:
        if LIBRARY[type(x)] == TRACED:
            is_known, x = x.has_layout and x.viewed is None, x.value
        else:
            is_known = True
        if type(x) is np.ndarray and x.ndim > 1 and not (is_known and x.flags.c_contiguous):
            return False
    return True
