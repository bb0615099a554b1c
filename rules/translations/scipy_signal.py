"""Registers the translations of `scipy.signal`.

Each result is a window of the full convolution, which has a start and a size along every axis. The
cotangent of either operand is another: a window of the convolution of the result's cotangent with
the other operand, reversed and conjugated. So a derivative costs as much as the value.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal

from rules import base, fft
from rules._internal import ordered_axes
from rules.authoring import (
    Array,
    Map,
    Numeric,
    Option,
    is_complex,
    kind,
    partials,
    primitive,
    promote,
    untraced,
    widened,
)
from rules.linalg.structures.host import per_matrix
from rules.translations import add_translations, uncovered
from rules.translations.matrices import array_of, constant

Window = tuple[tuple[int, int], ...]

_PADDING = {"fill": None, "pad": None, "wrap": "wrap", "circular": "wrap"}
_PADDING |= {"symm": "symmetric", "symmetric": "symmetric"}


def _window(name: str, mode: Any, first: Sequence[int], second: Sequence[int]) -> Window:
    pairs = [*zip(first, second)]
    if mode == "full":
        return tuple((0, n + k - 1) for n, k in pairs)
    if mode == "same":
        return tuple(((k - 1) // 2, n) for n, k in pairs)
    if mode != "valid":
        raise ValueError(f"{name}: mode must be 'full', 'same' or 'valid', not {mode!r}")
    if any(n < k for n, k in pairs) and any(n > k for n, k in pairs):
        raise ValueError(f"{name}: in the mode 'valid', one array must be as large in every axis")
    return tuple((min(n, k) - 1, abs(n - k) + 1) for n, k in pairs)


def _margins(window: Window, first: Sequence[int], second: Sequence[int]) -> list[tuple[int, int]]:
    """How far the window reads beyond each end of the first operand. It may stop short of one."""
    return [(k - 1 - start, start + size - n) for (start, size), n, k in zip(window, first, second)]


def _on_host(a: Array, b: Array, window: Window) -> list[Array]:
    convolve: Any = functools.partial(scipy.signal.convolve, method="direct")
    if kind(a) not in "fc":
        convolve = scipy.signal.convolve  # Both methods are exact.
    elif a.ndim == 2:
        convolve = scipy.signal.convolve2d
    a, b = (a, b) if a.size >= b.size else (b, a)
    # In these modes SciPy adds no zeros, which an infinite entry of b would turn into NaN.
    for mode in "full", "same":
        if window == _window("convolve", mode, a.shape, b.shape):
            return [convolve(a, b, mode)]
    margins = _margins(window, a.shape, b.shape)
    a = np.pad(a, np.maximum(margins, 0))
    read = [
        slice(max(-before, 0), n + min(after, 0)) for (before, after), n in zip(margins, a.shape)
    ]
    return [convolve(a[*read], b, "valid")]


@primitive
def _summed(a: Array, b: Array, *, window: Window) -> Array:
    """A window of the convolution, by SciPy's direct sums."""
    a, b = promote(a, b)
    like = [size for _, size in window], a.dtype
    arrays = [(widened(x) if kind(x) == "f" else x, x.ndim) for x in (a, b)]
    return per_matrix(functools.partial(_on_host, window=window), arrays, [like])[0]


def _conjugated(x: Array) -> Array:
    return base.conj(x) if is_complex(untraced(x)) else x


def _reversed(x: Array) -> Array:
    return base.flip(_conjugated(x))


def _by_operand(x: Array, other: Array, window: Window) -> Map:
    back = tuple((k - 1 - start, n) for (start, _), n, k in zip(window, x.shape, other.shape))
    return Map(
        lambda x_dot: _summed(x_dot, other, window=window),
        lambda y_bar: _summed(y_bar, _reversed(other), window=back),
    )


partials(
    _summed,
    lambda y, a, b, *, window: _by_operand(a, b, window),
    lambda y, a, b, *, window: _by_operand(b, a, window),
)


def _by_spectra(name: str, a: Array, b: Array, mode: Any, axes: Sequence[int]) -> Array:
    """Along the other axes, and wherever a length is 1, the arrays only broadcast."""
    axes = [i for i in axes if 1 not in (a.shape[i], b.shape[i])]
    if any(1 != n != k != 1 for i, (n, k) in enumerate(zip(a.shape, b.shape)) if i not in axes):
        raise ValueError(f"{name}: the shapes {tuple(a.shape)} and {tuple(b.shape)} do not fit")
    first, second = ([x.shape[i] for i in axes] for x in (a, b))
    windows = dict(zip(axes, _window(name, mode, first, second)))
    for i, (n, k) in enumerate(zip(a.shape, b.shape)):
        windows.setdefault(i, (max(k - n, 0) // 2, n) if mode == "same" else (0, max(n, k)))
    if axes:
        is_real = not any(map(is_complex, untraced((a, b))))
        forward, inverse = (fft.rfftn, fft.irfftn) if is_real else (fft.fftn, fft.ifftn)
        lengths = [scipy.fft.next_fast_len(n + k - 1, is_real) for n, k in zip(first, second)]
        y = inverse(forward(a, lengths, axes) * forward(b, lengths, axes), lengths, axes)
    else:
        y = base.multiply(a, b)
    return y[*[slice(start, start + size) for _, (start, size) in sorted(windows.items())]]


def _operands(
    name: str, in1: Any, in2: Any, ndim: int | None = None, may_be_empty: bool = False
) -> tuple[Array, Array]:
    a, b = array_of(in1), array_of(in2)
    shapes = f"the shapes {tuple(a.shape)} and {tuple(b.shape)}"
    if a.ndim != b.ndim or ndim not in (None, a.ndim):
        raise ValueError(
            f"{name}: expected arrays with {ndim or 'equally many'} axes, not {shapes}"
        )
    if 0 in (*a.shape, *b.shape) and not may_be_empty:
        raise ValueError(f"{name}: expected arrays that are not empty, not {shapes}")
    return a, b


def _nothing_like(a: Array, b: Array) -> Array:
    """An empty array with the library and the dtype of their product."""
    return promote(*[constant(x)[:0] for x in (a, b)])[0]


def _spectral(name: str) -> Any:
    def translation(in1: Any, in2: Any, mode: str = "full", axes: Option = None) -> Array:
        a, b = _operands(name, in1, in2, may_be_empty=True)
        if 0 in (*a.shape, *b.shape):
            return base.concat([base.reshape(x, -1)[:0] for x in (a, b)])
        if not a.ndim:
            return base.multiply(a, b)
        if not (chosen := ordered_axes(name, axes, a.ndim)):
            raise ValueError(f"{name}: axes must not be empty")
        return _by_spectra(name, a, b, mode, chosen)

    return translation


def _convolution(name: str, a: Array, b: Array, mode: Any, method: Any) -> Array:
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"{name}: method must be 'auto', 'direct' or 'fft', not {method!r}")
    window = _window(name, mode, a.shape, b.shape)
    if not a.ndim:
        return base.multiply(a, b)
    if method == "fft" and all(kind(x) == "b" for x in untraced((a, b))):
        uncovered(name, method=method, dtype=a.dtype)  # SciPy takes rounding errors for True.
    if method == "auto":
        shaped = [np.broadcast_to(0.0, tuple(x.shape)) for x in (a, b)]
        if mode == "valid":
            shaped.sort(key=np.size, reverse=True)
        method = scipy.signal.choose_conv_method(*shaped, mode)
    if method == "direct" or not any(kind(x) in "fc" for x in untraced((a, b))):
        return _summed(a, b, window=window)
    y = _by_spectra(name, a, b, mode, range(a.ndim))
    dtype = _nothing_like(a, b).dtype
    return y if y.dtype == dtype else base.astype(y, dtype)


def _convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Array:
    a, b = _operands(name := "scipy.signal.convolve", in1, in2)
    return _convolution(name, a, b, mode, method)


def _correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Array:
    a, b = _operands(name := "scipy.signal.correlate", in1, in2)
    return _convolution(name, a, _reversed(b), mode, method)


def _with_boundary(a: Array, b: Array, window: Window, padding: Any, fill: Numeric) -> Array:
    """A window of the convolution, with `a` extended as far as `b` reaches beyond it."""
    widths = _margins(window, a.shape, b.shape)
    if padding:
        a = base.pad(a, widths, padding)
    else:
        a = base.where(np.pad(np.ones(tuple(a.shape), bool), widths), base.pad(a, widths), fill)
    return _summed(a, b, window=tuple((k - 1, size) for (_, size), k in zip(window, b.shape)))


def _in_a_plane(name: str, correlates: bool) -> Any:
    def translation(
        in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Numeric = 0
    ) -> Array:
        a, b = _operands(name, in1, in2, ndim=2)
        if not isinstance(boundary, str) or boundary not in _PADDING:
            raise ValueError(f"{name}: boundary must be 'fill', 'wrap' or 'symm', not {boundary!r}")
        window = _window(name, mode, a.shape, b.shape)
        if correlates:
            if mode == "valid" and math.prod(a.shape) < math.prod(b.shape):
                a, b = _conjugated(a), _conjugated(b)  # Here SciPy conjugates the smaller array.
            b = _reversed(b)
            if mode == "same":  # Unlike `correlate`, it rounds the centre of an even kernel up.
                window = tuple((k // 2, n) for n, k in zip(a.shape, b.shape))
        is_bare = not _PADDING[boundary] and type(fillvalue) is int and not fillvalue
        if is_bare or mode == "valid":
            return _summed(a, b, window=window)
        fill, empty = array_of(fillvalue), _nothing_like(a, b)
        if math.prod(fill.shape) != 1 or (is_complex(untraced(fill)) and not is_complex(empty)):
            raise ValueError(f"{name}: fillvalue must be one number that fits {empty.dtype}")
        # Joining it to an empty array brings it to the operands' library.
        fill = base.astype(base.concat([fill, empty], axis=None), empty.dtype)
        return _with_boundary(a, b, window, _PADDING[boundary], fill)

    return translation


add_translations(
    "scipy.signal",
    scipy.signal,
    {
        "convolve": _convolve,
        "correlate": _correlate,
        "fftconvolve": _spectral("scipy.signal.fftconvolve"),
        "oaconvolve": _spectral("scipy.signal.oaconvolve"),
        "convolve2d": _in_a_plane("scipy.signal.convolve2d", correlates=False),
        "correlate2d": _in_a_plane("scipy.signal.correlate2d", correlates=True),
    },
)
