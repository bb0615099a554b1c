"""Repairs that cost in proportion to the vectors that need them, where values can be read."""

import math
from collections.abc import Callable

from rules.authoring import Array, namespace, routines

_WORTHWHILE = 1 << 14


def surely(flags: Array) -> bool:
    """Whether every flag is set. It is False where a tracer or a batch hides them."""
    return routines.is_readable(flags) and bool(flags.all())


def is_worth_amending(x: Array, axes: tuple[int, ...], *others: Array) -> bool:
    many = len(axes) < x.ndim and math.prod(x.shape) >= _WORTHWHILE
    return many and all(map(routines.is_readable, (x, *others)))


def amended(
    sound: Array,
    fast: Callable[[], Array],
    robust: Callable[..., Array],
    x: Array,
    *others: Array,
    axes: tuple[int, ...],
) -> Array:
    """`robust(x, *others, axes=axes)`, with `fast()` standing in for the vectors that are `sound`.

    The vectors of `x` lie along the axes. The flags and the others have length 1 there.
    The caller has asked `is_worth_amending`, and what `fast` returns is overwritten.
    """
    xp = namespace(x)
    if 2 * xp.count_nonzero(sound) <= math.prod(sound.shape):
        return robust(x, *others, axes=axes)
    result, last = fast(), tuple(range(-len(axes), 0))
    if surely(sound):
        return result
    others = tuple(xp.broadcast_to(z, sound.shape) for z in others)
    flags, target, *arrays = (xp.moveaxis(z, axes, last) for z in (~sound, result, x, *others))
    picks = xp.nonzero(xp.reshape(flags, flags.shape[: x.ndim - len(axes)]))
    target[picks] = robust(*[z[picks] for z in arrays], axes=last)
    return result
