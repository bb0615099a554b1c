"""Working on part of an array, so that a repair costs in proportion to the members that need it.

That takes arrays whose values may decide a shape. Any others are treated whole.
"""

import math
from collections.abc import Callable
from typing import Any

from rules.backends import branch, lasting_branch, namespace, quiet, routines, with_repair
from rules.backends.arrays import Array, Numeric

_WORTHWHILE = 1 << 14
"""Fewer entries are repaired sooner than they are picked out."""

_RUN = 128
"""Entries are judged by the sums of runs this long, since a mask costs ten times a sum."""

_CACHED = 1 << 18
"""This many entries stay in the cache, with their temporaries."""


def _can_pick(arrays: tuple[Numeric, ...]) -> bool:
    sizes = (math.prod(getattr(x, "shape", ())) for x in arrays)
    return routines.are_plain(*arrays) and max(sizes) >= _WORTHWHILE


def in_runs(f: Callable[..., Array], x: Array, **options: object) -> Array:
    """`f(x, **options)`, for an elementwise `f` of many passes that keeps the dtype."""
    if not routines.are_plain(x) or math.prod(x.shape) <= _CACHED:
        return f(x, **options)
    xp = namespace(x)
    flat = xp.reshape(x, (-1,))
    result = xp.empty_like(flat)
    for start in range(0, flat.shape[0], _CACHED):
        result[start : start + _CACHED] = f(flat[start : start + _CACHED], **options)
    return xp.reshape(result, x.shape)


def _mended(result: Array, robust: Callable[..., Array], arrays: Any, options: Any) -> Array | None:
    """`result` with its doubtful runs worked out again; None if they are the greater part."""
    xp, shape = namespace(result), result.shape
    flat = xp.reshape(result, (-1,))
    count, device = flat.shape[0] // _RUN, routines.device(flat)
    sums = xp.sum(xp.reshape(flat[: count * _RUN], (count, _RUN)), axis=-1)
    (runs,) = xp.nonzero(~xp.isfinite(sums))
    if 2 * runs.shape[0] > count:
        return None
    within = xp.reshape(runs[:, None] * _RUN + xp.arange(_RUN, device=device), (-1,))
    at = xp.concat([within, xp.arange(count * _RUN, flat.shape[0], device=device)])

    def picked(x: Numeric) -> Numeric:
        return xp.reshape(xp.broadcast_to(x, shape), (-1,))[at] if getattr(x, "ndim", 0) else x

    if at.shape[0]:
        flat[at] = robust(*map(picked, arrays), **options)
    return xp.reshape(flat, shape)


@quiet
def _repair_entries(fast: Any, robust: Any, arrays: Any, zeros: Any, options: Any) -> Array:
    result = fast(*arrays, **options)
    if math.isfinite(abs(namespace(result).sum(result))):
        return result
    mended = _mended(result, robust, arrays, options)
    if mended is None and zeros is not None:
        mended = _mended(routines.zero_with(zeros, result), robust, arrays, options)
    return robust(*arrays, **options) if mended is None else mended


def with_entry_repair(
    fast: Callable[..., Array],
    robust: Callable[..., Array],
    *arrays: Numeric,
    zeros: Numeric | None = None,
    **options: Any,
) -> Array:
    """`with_repair` for elementwise functions of `arrays` alone. `fast` returns a fresh array.

    The true result is 0 wherever `zeros` is, which spares `robust` the commonest trouble.
    """
    if _can_pick(arrays):
        return _repair_entries(fast, robust, arrays, zeros, options)
    return with_repair(fast, robust, *arrays, **options)


def member_branch(
    flags: Array,
    if_all: Callable[[], Array],
    otherwise: Callable[..., Array],
    *arrays: Array,
    lasting: bool = False,
    **options: object,
) -> Array:
    """A `branch`, or a `lasting_branch`, in which only unflagged members need `otherwise`.

    A member is what one flag broadcasts over, and `otherwise(*arrays, **options)` treats each
    apart. The result, and each array that is not 0-d, has the axes of `flags`. `if_all()` may run
    whatever the flags, and returns an array that can be overwritten.
    """
    if not _can_pick((flags, *arrays)):
        if lasting:
            return lasting_branch(flags, if_all, otherwise, *arrays, **options)
        return branch(flags, if_all, lambda: otherwise(*arrays, **options))
    if flags.all():
        return if_all()
    xp, batch = namespace(flags), tuple(a for a, n in enumerate(flags.shape) if n > 1)
    if 2 * xp.count_nonzero(flags) < math.prod(flags.shape):
        return otherwise(*arrays, **options)
    front, lengths = tuple(range(len(batch))), tuple(flags.shape[a] for a in batch)
    at = xp.nonzero(xp.reshape(~flags, lengths))

    def picked(x: Array) -> Array:
        """The members lie along the first axis of the batch, and the others keep a length of 1."""
        if not x.ndim:
            return x
        x = xp.moveaxis(x, batch, front)
        rest = x.shape[len(batch) :]
        members = xp.broadcast_to(x, (*lengths, *rest))[at]
        return xp.moveaxis(members[:, *[None] * (len(batch) - 1)], front, batch)

    result, mended = if_all(), xp.moveaxis(otherwise(*map(picked, arrays), **options), batch, front)
    xp.moveaxis(result, batch, front)[at] = mended[:, *[0] * (len(batch) - 1)]
    return result
