"""Translations of torch's reductions, shapes and indexing.

torch lets a 0-d tensor have the dims 0 and -1, and takes an empty tuple of dims for all.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch

from rules import base, fft, special
from rules.authoring import Array, Axes, Numeric, Option, axes_of, untraced
from rules.translations import Translation, Translations, numpy_like, same, uncovered
from rules.translations.numpy_like import as_dtype, ravel, swapaxes


def axes(x: Array, dim: Any) -> Axes:
    if isinstance(dim, (tuple, list)):
        dims = tuple(map(operator.index, dim))
        return None if not dims or (not x.ndim and dims in ((0,), (-1,))) else dims
    dim = None if dim is None else operator.index(dim)
    return None if not x.ndim and dim in (0, -1) else dim


def _on_a_line(f: Translation, x: Array, dim: int, **options: Any) -> Array:
    """Apply f, which keeps the shape, along a dim. A 0-d tensor is taken as a vector."""
    return f(x, axis=dim, **options) if x.ndim else f(ravel(x), axis=dim, **options)[0]


def _reduction(f: Translation) -> Translation:
    def translation(
        input: Array, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
    ) -> Array:
        return as_dtype(f(as_dtype(input, dtype), axis=axes(input, dim), keepdims=keepdim), dtype)

    return translation


def _spread(f: Translation) -> Translation:
    def translation(
        input: Array,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Array:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        correction = int(unbiased) if correction is None else correction
        return f(input, axis=axes(input, dim), correction=correction, keepdims=keepdim)

    return translation


def _extreme(over: Translation, between: Translation, native: Translation) -> Translation:
    """A tensor in second place is the other operand, unless `keepdim` follows."""

    def translation(
        input: Array, other: Any = None, keepdim: Any = None, *, dim: Any = None
    ) -> Any:
        if keepdim is None and isinstance(untraced(other), torch.Tensor):
            return between(input, other)
        if other is None and dim is None:
            return over(input)
        dim, keepdim = operator.index(other if dim is None else dim), bool(keepdim)
        found = native(untraced(input).detach(), dim, keepdim)
        return type(found)((over(input, axis=axes(input, dim), keepdims=keepdim), found.indices))

    return translation


def _median(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of the middle pair, where ours takes their mean."""
    if dim is None:
        if 0 in input.shape:
            uncovered("torch.median", shape=input.shape)
        # Asking `median` for indices raises on CUDA in deterministic mode.
        x = untraced(input).detach().flatten()
        middle = x.median()
        place = ((x == middle) | x.isnan()).to(torch.uint8).argmax(0, keepdim=True)
        return base.reshape(base.take(ravel(input), place, axis=0), ())
    found = torch.median(untraced(input).detach(), dim, keepdim)
    if not input.ndim:
        return type(found)((1 * input, found.indices))
    places = found.indices if keepdim else found.indices.unsqueeze(dim)
    values = base.take_along_axis(input, places, axis=dim)
    return type(found)((base.reshape(values, found.indices.shape), found.indices))


def _sort(input: Array, dim: int = -1, descending: bool = False, *, stable: Any = False) -> Any:
    found = torch.sort(untraced(input).detach(), dim=dim, descending=descending, stable=stable)
    return type(found)((_on_a_line(base.sort, input, dim, descending=descending), found.indices))


def _along_dim(f: Translation) -> Translation:
    def translation(input: Array, dim: int, dtype: Any = None) -> Array:
        return as_dtype(_on_a_line(f, as_dtype(input, dtype), dim), dtype)

    return translation


def as_layer(f: Translation) -> Translation:
    """`torch.nn.functional` has one more parameter, which only places a warning."""

    def translation(
        input: Array, dim: Any = None, _stacklevel: int = 3, dtype: Any = None
    ) -> Array:
        return uncovered("softmax", dim=dim) if dim is None else f(input, dim, dtype)

    return translation


def _diff(
    input: Array, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None
) -> Array:
    parts = [x for x in (prepend, input, append) if x is not None]
    return base.diff(base.concat(parts, axis=dim) if parts[1:] and n else input, n=n, axis=dim)


def _squeeze(input: Array, dim: Any = None) -> Array:
    """A dim whose length is not 1 is left alone."""
    chosen = axes_of("torch.squeeze", dim if input.ndim else None, input.ndim)
    return base.squeeze(input, axis=tuple(a for a in chosen if input.shape[a] == 1))


def _flatten(input: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    shape = tuple(input.shape) or (1,)
    start, end = (
        len(shape) + axes_of("torch.flatten", d, len(shape))[0] for d in (start_dim, end_dim)
    )
    if start > end:
        raise ValueError("torch.flatten: start_dim comes after end_dim")
    return base.reshape(
        input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])
    )


def _broadcast_to(input: Array, size: Sequence[int]) -> Array:
    lengths = enumerate(size, -len(size))
    return base.broadcast_to(input, tuple(input.shape[a] if n == -1 else n for a, n in lengths))


def _cat(tensors: Sequence[Array], dim: int = 0) -> Array:
    """A tensor of shape (0,) joins anything."""
    kept = [x for x in tensors if tuple(x.shape) != (0,)]
    y = base.concat(kept, axis=dim) if kept else base.concat(tensors)
    dtype = functools.reduce(torch.promote_types, [x.dtype for x in tensors])
    return y if y.dtype == dtype else base.astype(y, dtype)


def _from_the_front(index: Any, input: Array) -> Any:
    """torch refuses a negative index here, so it becomes one that is out of range for us too."""
    return index.masked_fill(index < 0, max(input.shape, default=1))


def _gather(input: Array, dim: int, index: Any) -> Array:
    """The index may be smaller than the input, and does not broadcast."""
    index = _from_the_front(index, input)
    if not (input.ndim and index.ndim and index.numel()):
        return base.reshape(base.take(ravel(input), index.flatten(), axis=0), index.shape)
    window = [slice(n) for n in index.shape]
    window[dim] = slice(None)
    return base.take_along_axis(input[tuple(window)], index, axis=dim)


def _take_along_dim(input: Array, indices: Any, dim: int | None = None) -> Array:
    if dim is None:
        input, indices, dim = ravel(input), indices.flatten(), 0
    return base.take_along_axis(input, indices, axis=dim)


def _index_select(input: Array, dim: int, index: Any) -> Array:
    index = _from_the_front(index.flatten(), input)
    return _on_a_line(lambda x, axis: base.take(x, index, axis=axis), input, dim)


def _repeat_interleave(input: Array, repeats: Any, dim: int | None = None) -> Array:
    return base.repeat(input, repeats, axis=dim)


_PADDINGS = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(input: Array, pad: Sequence[int], mode: str = "constant", value: Option = None) -> Array:
    """The widths start from the last dim, and a negative one crops."""
    cropped = min(pad, default=0) < 0
    if mode not in _PADDINGS or len(pad) % 2 or (cropped and mode in ("reflect", "circular")):
        uncovered("torch.nn.functional.pad", pad=pad, mode=mode)
    widths = [(0, 0)] * (input.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2]))[::-1]
    options = {"constant_values": value} if value else {}
    y = base.pad(
        input, [(max(a, 0), max(b, 0)) for a, b in widths], mode=_PADDINGS[mode], **options
    )
    return y[tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in widths)] if cropped else y


def full_like(input: Array, fill_value: Numeric, *, dtype: Any = None) -> Array:
    template = torch.zeros_like(untraced(input), dtype=dtype)
    return numpy_like.full_like(template, fill_value)


METHODS: Translations = {
    "sum": _reduction(base.sum),
    "prod": _reduction(base.prod),
    "mean": _reduction(base.mean),
    "amax": _reduction(base.max),
    "amin": _reduction(base.min),
    "logsumexp": _reduction(special.logsumexp),
    "var": _spread(base.var),
    "std": _spread(base.std),
    "max": _extreme(base.max, base.maximum, torch.max),
    "min": _extreme(base.min, base.minimum, torch.min),
    "median": _median,
    "sort": _sort,
    "cumsum": _along_dim(base.cumulative_sum),
    "cumprod": _along_dim(base.cumulative_prod),
    "softmax": _along_dim(special.softmax),
    "log_softmax": _along_dim(special.log_softmax),
    "diff": _diff,
}
"""Those that are methods of a tensor too, and that `override` reaches."""

LAYOUTS: Translations = {
    "reshape": lambda input, shape: base.reshape(input, tuple(shape)),
    "ravel": ravel,
    "flatten": _flatten,
    "squeeze": _squeeze,
    "unsqueeze": lambda input, dim: base.expand_dims(input, axis=dim),
    "permute": lambda input, dims: base.permute_dims(input, tuple(dims)),
    "transpose": lambda input, dim0, dim1: swapaxes(input, dim0, dim1) if input.ndim else 1 * input,
    "movedim moveaxis": lambda input, source, destination: base.moveaxis(
        input, source, destination
    ),
    "broadcast_to": _broadcast_to,
    "cat concat concatenate": _cat,
    "stack": lambda tensors, dim=0: base.stack(tensors, axis=dim),
    "unbind": lambda input, dim=0: base.unstack(input, axis=dim),
    "flip": lambda input, dims: base.flip(input, axis=tuple(dims) if input.ndim else ()),
    "roll": lambda input, shifts, dims=None: base.roll(input, shifts, axis=axes(input, dims)),
    "repeat_interleave": _repeat_interleave,
    "tile": lambda input, dims: base.tile(input, tuple(dims)),
    "tril": lambda input, diagonal=0: base.tril(input, k=diagonal),
    "triu": lambda input, diagonal=0: base.triu(input, k=diagonal),
    "take": lambda input, index: base.take(ravel(input), index, axis=0),
    "take_along_dim": _take_along_dim,
    "gather": _gather,
    "index_select": _index_select,
    "full_like": full_like,
}
"""Those that only move entries about."""


def _over_dim(f: Translation) -> Translation:
    return lambda input, n=None, dim=-1, norm=None: f(input, n=n, axis=dim, norm=norm or "backward")


def _over_dims(f: Translation, default: Axes) -> Translation:
    def translation(input: Array, s: Any = None, dim: Any = default, norm: Any = None) -> Array:
        dim = (dim,) if isinstance(dim, int) else dim
        return f(input, s=s, axes=dim, norm=norm or "backward")

    return translation


_VOLUMES = same(fft, "fftn ifftn rfftn irfftn")

FFT: Translations = {
    **{name: _over_dim(f) for name, f in same(fft, "fft ifft rfft irfft hfft ihfft").items()},
    **{name: _over_dims(f, None) for name, f in _VOLUMES.items()},
    **{f"{name[:-1]}2": _over_dims(f, (-2, -1)) for name, f in _VOLUMES.items()},
    "fftshift": lambda input, dim=None: fft.fftshift(input, axes=dim),
    "ifftshift": lambda input, dim=None: fft.ifftshift(input, axes=dim),
}
