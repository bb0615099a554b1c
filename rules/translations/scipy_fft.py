"""Registers the translations of `scipy.fft`. The cosine and sine transforms run on the host."""

import functools
from typing import Any

import numpy as np
import scipy.fft

from rules import base
from rules._internal import Spec, integers, one_axis, ordered_axes, routines
from rules.authoring import Array, Option, is_complex, linear_rule, primitive, untraced, widened
from rules.translations import Translation, add_translations, uncovered
from rules.translations.matrices import array_of
from rules.translations.numpy_like import FFT

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
_TRANSPOSED = {1: 1, 2: 3, 3: 2, 4: 4}
_COUNTED_ONCE = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}
"""The entries that a transform counts once, where it counts the others twice."""


def _on_host(
    x: Array, family: str, dual: bool, type: int, axis: int, **options: Any
) -> list[Array]:
    """Up to the weights of the ends, the transpose of a transform is that of another type."""

    def weighted(x: Array, type: int, weight: float) -> Array:
        if dual and not options["orthogonalize"]:
            np.moveaxis(x, axis, 0)[_COUNTED_ONCE.get((family, type), [])] *= weight
        return x

    used = _TRANSPOSED[type] if dual else type
    y = getattr(scipy.fft, family)(weighted(x, used, 2), used, axis=axis, **options)
    return [weighted(y, type, 0.5)]


@primitive
def _transform(x: Array, *, dual: bool = False, **options: Any) -> Array:
    """SciPy's transform along an axis that is counted from the end, or if `dual`, its transpose."""
    x, run = widened(x), functools.partial(_on_host, dual=dual, **options)
    return routines.call_on_host(run, [Spec(x.shape, x.dtype)], [x])[0]


linear_rule(
    _transform, lambda y_bar, x, dual=False, **options: _transform(y_bar, dual=not dual, **options)
)


def _resized(x: Array, n: int, axis: int) -> Array:
    if n < x.shape[axis]:
        return x[(*[slice(None)] * axis, slice(n))]
    widths = [(0, n - m if a == axis else 0) for a, m in enumerate(x.shape)]
    return base.pad(x, widths) if n > x.shape[axis] else x


def _along(
    name: str, x: Array, type: Any, lengths: dict[int, int], norm: Any, orthogonalize: Any
) -> Array:
    """The transform along each axis in `lengths`, after cutting or padding to that length."""
    family, label = name.strip("in"), f"scipy.fft.{name}"
    if type not in (1, 2, 3, 4):
        raise ValueError(f"{label}: type must be 1, 2, 3 or 4, not {type!r}")
    if not isinstance(norm, str | None) or norm not in _OPPOSITE:
        raise ValueError(f"{label}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    orthogonal = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
    if orthogonal != (norm == "ortho") and is_complex(untraced(x)):  # SciPy ignores the option.
        uncovered(label, orthogonalize=orthogonalize, dtype=x.dtype)
    if name.startswith("i"):
        type, norm = _TRANSPOSED[type], _OPPOSITE[norm]
    options = {"family": family, "type": int(type), "norm": norm, "orthogonalize": orthogonal}
    for axis, n in lengths.items():
        if n < (least := 2 if (family, type) == ("dct", 1) else 1):
            raise ValueError(f"{label}: the length must be at least {least}, not {n}")
        x = _transform(_resized(x, n, axis), axis=axis - x.ndim, **options)
    return x


def _in_one_axis(name: str) -> Translation:
    def translation(
        x: Any,
        type: Option = 2,
        n: Option = None,
        axis: Option = -1,
        norm: Option = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        x, label = array_of(x), f"scipy.fft.{name}"
        axis = one_axis(label, axis, x.ndim)
        [n] = integers(label, "a length", [x.shape[axis] if n is None else n])
        return _along(name, x, type, {axis: n}, norm, orthogonalize)

    return translation


def _in_several_axes(name: str) -> Translation:
    def translation(
        x: Any,
        type: Option = 2,
        s: Option = None,
        axes: Option = None,
        norm: Option = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        orthogonalize: bool | None = None,
    ) -> Array:
        x, label = array_of(x), f"scipy.fft.{name}"
        if s is not None:
            s = integers(label, "a length", np.atleast_1d(s).tolist())
            axes = range(-len(s), 0) if axes is None else axes
        axes = ordered_axes(label, axes, x.ndim)
        if len(s := [-1] * len(axes) if s is None else s) != len(axes):
            raise ValueError(f"{label}: {len(s)} lengths do not match {len(axes)} axes")
        lengths = {a: x.shape[a] if n == -1 else n for a, n in zip(axes, s)}
        return _along(name, x, type, lengths, norm, orthogonalize)

    return translation


def _fourier(name: str) -> Translation:
    """NumPy's transform, with SciPy's name for the array and its options that only save time."""
    f, default = FFT[name], (-2, -1) if name.endswith("2") else None

    def in_one_axis(
        x: Any,
        n: Option = None,
        axis: Option = -1,
        norm: Option = None,
        overwrite_x: bool = False,
        workers: int | None = None,
    ) -> Array:
        return f(array_of(x), n, axis, norm)

    def in_several_axes(
        x: Any,
        s: Option = None,
        axes: Option = default,
        norm: Option = None,
        overwrite_x: bool = False,
        workers: int | None = None,
    ) -> Array:
        return f(array_of(x), s, axes, norm)

    return in_one_axis if name.endswith("fft") else in_several_axes


_NAMES = "dct", "dst", "idct", "idst"

add_translations(
    "scipy.fft",
    scipy.fft,
    {name: FFT[name] if name.endswith("shift") else _fourier(name) for name in FFT},
    {name: _in_one_axis(name) for name in _NAMES},
    {f"{name}n": _in_several_axes(f"{name}n") for name in _NAMES},
)
