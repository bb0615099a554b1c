"""Translations of NumPy's array functions, which `jax.numpy` shares."""

import functools
from collections.abc import Sequence
from typing import Any

from rules import base, fft, special
from rules.authoring import Array, Axes, Numeric, Option, as_array, floating, kind, untraced
from rules.base.elementwise.rounding import round_to_decimals
from rules.core.shorthands.layouts import integers, ordered_axes
from rules.translations import Translation, Translations, masked_reductions, same, uncovered


def ravel(a: Numeric) -> Array:
    return base.reshape(a, (-1,))


def along(a: Numeric, axis: int | None) -> tuple[Array, int]:
    """The array and the axis to work along. An axis of None flattens the array."""
    return (ravel(a), 0) if axis is None else (a, axis)


def as_dtype(a: Numeric, dtype: Any) -> Array:
    return a if dtype is None else base.astype(a, dtype)


def is_whole(a: Numeric) -> bool:
    return kind(untraced(a)) in "bi"


def inexact(a: Numeric) -> Numeric:
    """Integers and booleans as real numbers."""
    return base.astype(a, floating(untraced(a)).dtype) if is_whole(a) else a


def _total(f: Translation) -> Translation:
    def translation(
        a: Numeric,
        axis: Axes = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Array:
        if axis is dtype is initial is where is None and not keepdims:
            return f(a)  # Keywords make a call slower, and most losses end in this one.
        a = as_dtype(a, dtype)
        if initial is None and where is None:
            return as_dtype(f(a, axis=axis, keepdims=keepdims), dtype)
        y = masked_reductions.total(f, a, initial, where, axis=axis, keepdims=keepdims)
        return as_dtype(y, dtype)

    return translation


def _mean(
    a: Numeric,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = None,
) -> Array:
    a = as_dtype(a, dtype)
    if where is None:
        return as_dtype(base.mean(a, axis=axis, keepdims=keepdims), dtype)
    return as_dtype(masked_reductions.mean(a, where, axis, keepdims), dtype)


def _spread(f: Translation) -> Translation:
    def translation(
        a: Numeric,
        axis: Axes = None,
        dtype: Any = None,
        out: None = None,
        ddof: Option = 0,
        keepdims: bool = False,
        *,
        where: Any = None,
        correction: float | None = None,
    ) -> Array:
        if correction is not None and ddof:
            raise ValueError(f"{f.__name__}: give ddof or correction, not both")
        if dtype is not None:
            kind_given, a = kind(untraced(a)), base.astype(a, dtype)
            if kind_given == "c" or kind(untraced(a)) != "f":
                uncovered(f.__name__, dtype=dtype)
        if where is None:
            return f(a, axis=axis, correction=correction or ddof, keepdims=keepdims)
        return masked_reductions.spread(f, a, where, axis, correction or ddof, keepdims)

    return translation


def _extreme(f: Translation) -> Translation:
    def translation(
        a: Numeric,
        axis: Axes = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Array:
        if initial is None and (where is None or where is True):
            return f(a, axis=axis, keepdims=keepdims)
        return masked_reductions.extreme(f, a, initial, where, axis, keepdims)

    return translation


def _running(f: Translation) -> Translation:
    def translation(a: Numeric, axis: int | None = None, dtype: Any = None) -> Array:
        a, axis = along(a, axis)
        return f(a, axis=axis, dtype=dtype)

    return translation


def _median(
    a: Numeric,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    return base.median(a, axis=axis, keepdims=keepdims)


def _sort(
    a: Array,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    """The algorithm doesn't change the values."""
    a, axis = along(a, axis)
    return base.sort(a, axis=axis, descending=descending)


def _partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    a, axis = along(a, axis)
    return base.partition(a, kth, axis=axis)


def _take(a: Array, indices: Any, axis: int | None = None) -> Array:
    a, axis = along(a, axis)
    return base.take(a, indices, axis)


def _take_along_axis(arr: Array, indices: Any, axis: int | None = -1) -> Array:
    arr, axis = along(arr, axis)
    return base.take_along_axis(arr, indices, axis)


def rounded(a: Numeric, decimals: Option = 0) -> Array:
    return round_to_decimals(a, decimals) if decimals else base.round(a)


def _fabs(x: Numeric, /) -> Array:
    return base.abs(inexact(x))


def _rint(x: Numeric, /) -> Array:
    return base.round(inexact(x))


def _angle(z: Numeric, deg: bool = False) -> Array:
    return base.rad2deg(base.angle(z)) if deg else base.angle(z)


def _nan_to_num(
    x: Numeric, copy: bool = True, nan: Option = 0.0, posinf: Option = None, neginf: Option = None
) -> Array:
    if not copy:
        uncovered("nan_to_num", copy=copy)
    return base.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


def _reshape(a: Numeric, shape: Any, order: str = "C") -> Array:
    return base.reshape(a, shape) if order == "C" else uncovered("reshape", order=order)


def _transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    return base.permute_dims(a, tuple(reversed(range(a.ndim)) if axes is None else axes))


def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    if not all(-a.ndim <= axis < a.ndim for axis in (axis1, axis2)):
        raise ValueError(f"swapaxes: {axis1} or {axis2} is out of range for {a.ndim} dimensions")
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return base.permute_dims(a, tuple(axes))


def full_like(a: Array, fill_value: Numeric, dtype: Any = None) -> Array:
    """The template lends its library and device as well as its shape."""
    a = as_array(untraced(a))
    everywhere, dtype = (a == a) | (a != a), a.dtype if dtype is None else dtype
    return base.astype(base.where(everywhere, fill_value, base.astype(everywhere, dtype)), dtype)


def _polyval(p: Any, x: Numeric) -> Array:
    """The highest power comes first. Integers stay integers."""
    listed = isinstance(p, (tuple, list))
    if not listed and p.ndim != 1:
        uncovered("polyval", ndim=p.ndim)
    if not len(p):
        uncovered("polyval", p=p)
    if is_whole(x) and all(map(is_whole, p if listed else [p])):
        return functools.reduce(lambda y, c: y * x + c, p if listed else base.unstack(p), x * False)
    return base.polyval(x, p[::-1])


FUNCTIONS: Translations = {
    **same(
        base,
        """abs absolute=abs acos arccos=acos acosh arccosh=acosh add asin arcsin=asin
        asinh arcsinh=asinh atan arctan=atan atan2 arctan2=atan2 atanh arctanh=atanh cbrt ceil conj
        conjugate=conj copysign cos cosh deg2rad radians=deg2rad divide true_divide=divide exp exp2
        expm1 floor floor_divide fmod hypot imag ldexp log log1p log2 log10 logaddexp maximum
        minimum multiply negative positive pow power=pow rad2deg degrees=rad2deg real reciprocal
        remainder mod=remainder sign sin sinc sinh sqrt square subtract tan tanh trunc
        where astype cumulative_sum cumulative_prod block""",
    ),
    "fabs": _fabs,
    "rint": _rint,
    "i0": special.i0,
    "angle": _angle,
    "round around": rounded,
    "nan_to_num": _nan_to_num,
    "polyval": _polyval,
    "sum": _total(base.sum),
    "prod": _total(base.prod),
    "mean": _mean,
    "var": _spread(base.var),
    "std": _spread(base.std),
    "max amax": _extreme(base.max),
    "min amin": _extreme(base.min),
    "median": _median,
    "cumsum": _running(base.cumulative_sum),
    "cumprod": _running(base.cumulative_prod),
    "diff": lambda a, n=1, axis=-1: base.diff(a, n=n, axis=axis),
    "sort": _sort,
    "partition": _partition,
    "reshape": _reshape,
    "ravel": ravel,
    "squeeze": lambda a, axis=None: base.squeeze(a, axis),
    "expand_dims": lambda a, axis: base.expand_dims(a, axis),
    "transpose permute_dims": _transpose,
    "swapaxes": swapaxes,
    "moveaxis": lambda a, source, destination: base.moveaxis(a, source, destination),
    "broadcast_to": lambda array, shape: base.broadcast_to(array, shape),
    "concatenate concat": lambda arrays, axis=0: base.concat(arrays, axis=axis),
    "stack": lambda arrays, axis=0: base.stack(arrays, axis=axis),
    "unstack": lambda x, /, *, axis=0: base.unstack(x, axis=axis),
    "flip": lambda m, axis=None: base.flip(m, axis),
    "roll": lambda a, shift, axis=None: base.roll(a, shift, axis),
    "repeat": lambda a, repeats, axis=None: base.repeat(a, repeats, axis),
    "tile": lambda A, reps: base.tile(A, reps),
    "pad": base.pad,
    "full_like": full_like,
    "tril": lambda m, k=0: base.tril(m, k),
    "triu": lambda m, k=0: base.triu(m, k),
    "take": _take,
    "take_along_axis": _take_along_axis,
}

CONSTANTS = """
    equal not_equal greater greater_equal less less_equal isclose allclose array_equal
    logical_and logical_or logical_xor logical_not all any isfinite isinf isnan signbit isin
    bitwise_and bitwise_or bitwise_xor bitwise_invert bitwise_left_shift bitwise_right_shift
    argmax argmin argsort argpartition argwhere nonzero count_nonzero searchsorted
    empty_like ones_like zeros_like shape ndim size
"""


def _over_axis(f: Translation) -> Translation:
    return lambda a, n=None, axis=-1, norm=None: f(a, n=n, axis=axis, norm=norm or "backward")


def _over_axes(f: Translation, default: Axes) -> Translation:
    def translation(
        a: Array, s: Option = None, axes: Option = default, norm: Option = None
    ) -> Array:
        name = f.__name__
        if s is not None:
            s = integers(name, "a length", s)
            axes = range(-len(s), 0) if axes is None else axes
        axes = ordered_axes(name, axes, a.ndim)
        if not axes:  # The libraries differ.
            uncovered(name, axes=axes)
        if s and s[-1] == -1:  # The input's length, even if that is a half spectrum's.
            s = (*s[:-1], a.shape[axes[-1]])
        return f(a, s=s, axes=axes, norm=norm or "backward")

    return translation


_LINES = same(fft, "fft ifft rfft irfft hfft ihfft")
_VOLUMES = same(fft, "fftn ifftn rfftn irfftn")

FFT: Translations = {
    **{name: _over_axis(f) for name, f in _LINES.items()},
    **{name: _over_axes(f, None) for name, f in _VOLUMES.items()},
    **{f"{name[:-1]}2": _over_axes(f, (-2, -1)) for name, f in _VOLUMES.items()},
    "fftshift": lambda x, axes=None: fft.fftshift(x, axes=axes),
    "ifftshift": lambda x, axes=None: fft.ifftshift(x, axes=axes),
}
