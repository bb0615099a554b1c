"""Discrete Fourier transforms.

The adjoint of a transform is its inverse under the opposite `norm`, cut or padded back to the
input's shape. A half spectrum holds each interior frequency once where the whole holds it twice,
so the real transforms also weight those by 2 or 1/2. Half precision is computed in float32.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rules._internal import complex_dtype, integers, one_axis, ordered_axes, routines
from rules.authoring import (
    Array,
    Option,
    is_complex,
    like,
    linear_rule,
    namespace,
    narrowed,
    primitive,
    real_dtype,
    widened,
)
from rules.base.manipulation.shapes import roll

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
_FROM_HALF = ("irfft", "irfftn", "hfft")
_TO_HALF = ("rfft", "rfftn", "ihfft")


class _Plan(NamedTuple):
    """The axes of a transform, and the length of the whole signal along each."""

    lengths: tuple[int, ...]
    axes: tuple[int, ...]


def _plan(name: str, shape: Sequence[int], s: Any, axes: Any) -> _Plan:
    several = name.endswith("n")
    if s is not None:
        s = integers(name, "a length", s if several else [s])
    if not several:
        axes = one_axis(name, axes, len(shape))
    elif axes is None and s is not None:
        axes = range(-len(s), 0)
    axes = ordered_axes(name, axes, len(shape))
    lengths = [shape[a] for a in axes]
    if not axes and name in _FROM_HALF + _TO_HALF:
        raise ValueError(f"{name}: there must be an axis to transform")
    if name in _FROM_HALF:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if s is not None:
        if len(s) != len(axes):
            raise ValueError(f"{name}: {len(s)} lengths do not match {len(axes)} axes")
        lengths = [whole if several and n == -1 else n for n, whole in zip(s, lengths)]
    if any(n < 1 for n in lengths):
        raise ValueError(f"{name}: a transform needs at least one point, not {min(lengths)}")
    return _Plan(tuple(lengths), axes)


def _call(name: str, f: Callable[..., Array], x: Array, plan: _Plan, norm: Any) -> Array:
    if name.endswith("n"):
        return f(x, s=plan.lengths, axes=plan.axes, norm=norm)
    return f(x, n=plan.lengths[0], axis=plan.axes[0], norm=norm)


def _of_nothing(name: str, x: Array, plan: _Plan) -> Array:
    """The transform of an empty array, which torch refuses."""
    lengths = dict(zip(plan.axes, plan.lengths))
    if name in _TO_HALF:
        lengths[plan.axes[-1]] = plan.lengths[-1] // 2 + 1
    dtype = real_dtype(x) if name in _FROM_HALF else complex_dtype(x)
    shape = tuple(lengths.get(a, n) for a, n in enumerate(x.shape))
    return namespace(x).zeros(shape, dtype=dtype, device=routines.device(x))


def _transform(name: str, x: Array, s: Any, axes: Any, norm: Any) -> Array:
    if not isinstance(norm, str | None) or norm not in _OPPOSITE:
        raise ValueError(f"{name}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if name in _TO_HALF and is_complex(x):
        raise TypeError(f"{name}: the input must be real, not {x.dtype}")
    plan, wide = _plan(name, x.shape, s, axes), widened(x)
    if not plan.axes:
        return routines.full(x.shape, wide, complex_dtype(wide), None)
    if math.prod(x.shape):
        y = _call(name, getattr(namespace(x).fft, name), wide, plan, norm or "backward")
    else:
        y = _of_nothing(name, wide, plan)
    return y if is_complex(y) else narrowed(y, x)


def _weighted(half: Array, plan: _Plan, weight: float) -> Array:
    """A half spectrum, with `weight` on every frequency other than 0 and Nyquist's."""
    xp, n, axis = namespace(half), plan.lengths[-1], plan.axes[-1]
    count = (n - 1) // 2
    interior = xp.broadcast_to(like(weight, half), (count,))
    weights = routines.embed(interior, (n // 2 + 1,), (slice(1, 1 + count, 1),), 1)
    return half * xp.reshape(weights, (-1, *[1] * (half.ndim - 1 - axis)))


def _resized(x: Array, shape: Sequence[int]) -> Array:
    """`x` cut, or padded with zeros, at the end of each axis."""
    shared = tuple(slice(0, min(m, n), 1) for m, n in zip(x.shape, shape))
    if x.shape != shape:
        x = x[shared]
    return x if x.shape == shape else routines.embed(x, shape, shared)


def _fourier_rule(f: Callable[..., Array], inverse: Callable[..., Array]) -> None:
    name = f.__name__

    def adjoint(y_bar: Array, x: Any, s: Any, axes: Any, norm: Any) -> Array:
        plan = _plan(name, x.shape, s, axes)
        if name in _TO_HALF:
            y_bar = _weighted(y_bar, plan, 0.5)
        x_bar = _call(name, inverse, y_bar, plan, _OPPOSITE[norm])
        if name in _FROM_HALF:
            x_bar = _weighted(x_bar, plan, 2.0)
        return _resized(x_bar, x.shape)

    linear_rule(f, adjoint)


@primitive
def fft(x: Array, /, n: Option = None, axis: Option = -1, norm: Option = "backward") -> Array:
    """The transform along an axis, after cutting or zero-padding it to `n` points.

    It is linear. Its adjoint is `ifft` under the opposite `norm`, padded or cut to x's shape.
    """
    return _transform("fft", x, n, axis, norm)


@primitive
def ifft(x: Array, /, n: Option = None, axis: Option = -1, norm: Option = "backward") -> Array:
    """The inverse of `fft`. It is linear, and its adjoint is `fft` under the opposite `norm`."""
    return _transform("ifft", x, n, axis, norm)


@primitive
def fftn(x: Array, /, s: Option = None, axes: Option = None, norm: Option = "backward") -> Array:
    """The transform along several axes, after cutting or zero-padding them to the lengths `s`.

    It is linear. Its adjoint is `ifftn` under the opposite `norm`, padded or cut to x's shape.
    """
    return _transform("fftn", x, s, axes, norm)


@primitive
def ifftn(x: Array, /, s: Option = None, axes: Option = None, norm: Option = "backward") -> Array:
    """The inverse of `fftn`. It is linear, and its adjoint is `fftn` under the opposite `norm`."""
    return _transform("ifftn", x, s, axes, norm)


@primitive
def rfft(x: Array, /, n: Option = None, axis: Option = -1, norm: Option = "backward") -> Array:
    """The `n // 2 + 1` non-negative frequencies of the transform of a real signal.

    It is linear. Its adjoint halves each frequency but 0 and Nyquist's, and is then `irfft` under
    the opposite `norm`.
    """
    return _transform("rfft", x, n, axis, norm)


@primitive
def irfft(x: Array, /, n: Option = None, axis: Option = -1, norm: Option = "backward") -> Array:
    """The real signal of `n` points that has this half spectrum.

    The imaginary parts at frequency 0 and at Nyquist's are ignored, and have derivative 0. The
    adjoint is `rfft` under the opposite `norm`, with the other frequencies doubled.
    """
    return _transform("irfft", x, n, axis, norm)


@primitive
def rfftn(x: Array, /, s: Option = None, axes: Option = None, norm: Option = "backward") -> Array:
    """`fftn` of a real array, with the non-negative frequencies alone along the last of `axes`.

    It is linear. Its adjoint halves frequencies as that of `rfft` does, and is then `irfftn` under
    the opposite `norm`.
    """
    return _transform("rfftn", x, s, axes, norm)


@primitive
def irfftn(x: Array, /, s: Option = None, axes: Option = None, norm: Option = "backward") -> Array:
    """The inverse of `rfftn`. The part of `x` that no real signal has is ignored.

    Its adjoint is `rfftn` under the opposite `norm`, with frequencies doubled as for `irfft`.
    """
    return _transform("irfftn", x, s, axes, norm)


@primitive
def hfft(x: Array, /, n: Option = None, axis: Option = -1, norm: Option = "backward") -> Array:
    """The real spectrum of `n` points of a Hermitian signal, given its first half.

    It ignores the same imaginary parts as `irfft`. Its adjoint is `ihfft` under the opposite
    `norm`, with each entry but the first and Nyquist's doubled.
    """
    return _transform("hfft", x, n, axis, norm)


@primitive
def ihfft(x: Array, /, n: Option = None, axis: Option = -1, norm: Option = "backward") -> Array:
    """The inverse of `hfft`.

    It is linear. Its adjoint halves each entry but the first and Nyquist's, and is then `hfft`
    under the opposite `norm`.
    """
    return _transform("ihfft", x, n, axis, norm)


for _f, _g in (fft, ifft), (fftn, ifftn), (rfft, irfft), (rfftn, irfftn), (hfft, ihfft):
    _fourier_rule(_f, _g)
    _fourier_rule(_g, _f)


def _roll_by_half(name: str, x: Array, axes: Any, sign: int) -> Array:
    axes = ordered_axes(name, axes, x.ndim)
    return roll(x, [sign * (x.shape[a] // 2) for a in axes], axes)


@primitive
def fftshift(x: Array, /, axes: Option = None) -> Array:
    """A spectrum with frequency 0 moved to the middle of these axes; by default, of all.

    It is linear, and its adjoint is `ifftshift`.
    """
    return _roll_by_half("fftshift", x, axes, 1)


@primitive
def ifftshift(x: Array, /, axes: Option = None) -> Array:
    """The inverse of `fftshift`, from which it differs along an axis of odd length.

    It is linear, and its adjoint is `fftshift`.
    """
    return _roll_by_half("ifftshift", x, axes, -1)


linear_rule(fftshift, lambda y_bar, x, axes: ifftshift(y_bar, axes))
linear_rule(ifftshift, lambda y_bar, x, axes: fftshift(y_bar, axes))
