"""Padding. The adjoint takes the interior, and adds each copy's cotangent to its source."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rules._internal import (
    LIBRARY,
    atoms,
    is_framework_array,
    replaced,
    require_broadcast,
    routines,
    shape_of,
    sizes,
)
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Option,
    Reverse,
    converted,
    frule,
    is_complex,
    kind,
    namespace,
    primitive,
    rrule,
    widened,
)
from rules.base.manipulation.selections import ALL

Widths = Sequence[Sequence[int]]
_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _widths(pad_width: Any, ndim: int) -> Widths:
    try:
        widths = np.broadcast_to(np.asarray(pad_width), (ndim, 2)).tolist()
    except (TypeError, ValueError):
        raise ValueError(f"pad: {pad_width!r} does not give two widths for {ndim} axes") from None
    return [sizes("pad", "the widths", pair) for pair in widths]


def _interior(shape: Sequence[int], widths: Widths) -> tuple[slice, ...]:
    return tuple(slice(before, before + n, 1) for n, (before, _) in zip(shape, widths))


def _border(x: Array, n: int, width: Sequence[int], mode: Any) -> Array:
    """The positions that the padding of one axis copies: those before, then those after."""
    if not n:
        raise ValueError(f"pad: an empty axis cannot be extended in mode {mode!r}")
    i = routines.index_range(x, sum(width)) - width[0]
    xp = namespace(i)
    i = xp.where(i < 0, i, i + n)
    if mode == "edge":
        return xp.where(i < 0, 0, n - 1)
    if mode == "wrap":
        return i % n
    mirror = max(2 * n - 2, 1) if mode == "reflect" else 2 * n - 1
    i = i % (mirror + (mode == "symmetric"))
    return xp.where(i < n, i, mirror - i)


def _pad_with_constants(x: Array, widths: Widths, values: Any) -> Array:
    if not (LIBRARY[type(values)] or isinstance(values, (int, float, complex))):
        values = np.asarray(values)
    if kind(values) not in ("bifc" if is_complex(x) else "bif"):
        raise TypeError(f"pad: the constant {values!r} does not fit the dtype {x.dtype}")
    if not LIBRARY[type(values)]:
        shape = tuple(n + sum(width) for n, width in zip(x.shape, widths))
        return routines.embed(x, shape, _interior(x.shape, widths), values)
    require_broadcast("pad", shape_of(values), (x.ndim, 2))
    xp, values = namespace(x), converted(values, x.dtype, x)
    for axis, (width, pair) in enumerate(zip(widths, xp.broadcast_to(values, (x.ndim, 2)))):
        ends = [xp.broadcast_to(v, replaced(x.shape, axis, m)) for v, m in zip(pair, width)]
        x = routines.concat([ends[0], x, ends[1]], axis)
    return x


@primitive
def pad(
    x: Array, pad_width: Option, mode: Option = "constant", *, constant_values: Any = None
) -> Array:
    """NumPy's `pad`, in the modes "constant", "edge", "reflect", "symmetric" and "wrap".

    The pullback takes the interior, and adds each copy's cotangent to its source. `constant_values`
    is 0 by default, and has no derivative.
    """
    if not isinstance(mode, str) or mode not in _MODES:
        raise ValueError(f"pad: the mode must be one of {_MODES}, not {mode!r}")
    if mode != "constant" and constant_values is not None:
        raise ValueError(f"pad: the mode {mode!r} takes no constant_values")
    if not is_framework_array(x) and any(map(is_framework_array, atoms(constant_values))):
        raise TypeError("pad: a NumPy array cannot be padded with a framework's constant_values")
    widths = _widths(pad_width, x.ndim)
    if mode == "constant" or not any(map(any, widths)):
        return _pad_with_constants(x, widths, 0 if constant_values is None else constant_values)
    for axis, width in enumerate(widths):
        if any(width):
            border = routines.gather(x, (*[ALL] * axis, _border(x, x.shape[axis], width, mode)))
            before, after = routines.split(border, width, axis)
            x = routines.concat([before, x, after], axis)
    return x


@frule.register(pad)
def _(dots: Dots, x: Array, pad_width: Any, mode: Any, *, constant_values: Any = None) -> Forward:
    return pad(x, pad_width, mode, constant_values=constant_values), pad(dots[1], pad_width, mode)


def _fold(y_bar: Array, shape: Sequence[int], widths: Widths, mode: str) -> Array:
    """The adjoint of `pad`: the interior of y_bar, plus each border entry added to its source."""
    if mode == "constant":
        return y_bar[_interior(shape, widths)]
    for axis, (n, width) in enumerate(zip(shape, widths)):
        if any(width):
            before, inner, after = routines.split(widened(y_bar), (width[0], n, width[1]), axis)
            picks = (*[ALL] * axis, _border(y_bar, n, width, mode))
            y_bar = routines.scatter(inner, picks, routines.concat([before, after], axis))
    return y_bar


@rrule.register(pad)
def _(x: Array, pad_width: Any, mode: Any, *, constant_values: Any = None) -> Reverse:
    y = pad(x, pad_width, mode, constant_values=constant_values)
    shape, widths = x.shape, _widths(pad_width, x.ndim)
    return y, lambda y_bar: (NoTangent(), _fold(y_bar, shape, widths, mode), *[NoTangent()] * 2)
