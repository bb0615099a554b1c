"""Branching on values, in a way that holds under every transform and compiler.

Where values can be read, a branch redoes only the part of a batch that needs it, so that one hard
row does not slow all the others.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from rules.backends import backend_of, namespace, quiet, routines
from rules.backends.arrays import Array, Numeric

_WORTHWHILE = 1 << 14
"""Below this many entries, it is faster to redo a whole array than to pick out what failed."""

_RUN = 128
"""Failed entries are found by summing runs this long, which is ten times faster than a mask."""


def branch(
    flags: Array,
    if_all: Callable[[], Any],
    otherwise: Callable[..., Any],
    *arrays: Array,
    costly: bool = False,
    **options: object,
) -> Any:
    """`if_all()` if every flag is set, else `otherwise(*arrays, **options)`.

    `otherwise` must be right either way, since it is all that runs where no branch can be taken.

    Given `arrays`, the branch stays one under `torch.compile`, and `otherwise` may be handed only
    the batch elements whose flag is not set. That asks more of the caller:

    - Both functions return one array. `if_all()` may run whatever the flags, and its result may be
      overwritten. The conditions of `as_one_operation` apply to `otherwise`.
    - The axes of `flags` are the leading axes of the result and of each array that is not 0-d.
      `otherwise` treats separately what each flag broadcasts over. A 0-d flag picks nothing out.

    Picking out those batch elements pays only for large arrays on the CPU, unless `otherwise` is
    `costly`. With `costly`, they are picked out wherever values can be read, and the results go
    into a copy of `if_all()`. Where values cannot be read, `otherwise` runs on the whole batch.
    """
    if options:
        otherwise = functools.partial(otherwise, **options)
    if costly:
        if not all(map(routines.has_values, (flags, *arrays))):
            return otherwise(*arrays)
        if flags.all():
            return if_all()
        if not flags.any():
            return otherwise(*arrays)
        result = if_all()
        copy = namespace(result).astype(result, result.dtype, copy=True)
        return _redo(flags, copy, otherwise, arrays)
    if not (arrays and _picking_pays((*arrays, flags))):
        return backend_of(flags).branch(flags, if_all, otherwise, *arrays)
    if flags.all():
        return if_all()
    if 2 * namespace(flags).count_nonzero(flags) < math.prod(flags.shape):
        return otherwise(*arrays)
    return _redo(flags, if_all(), otherwise, arrays)


def with_repair(
    fast: Callable[..., Any],
    robust: Callable[..., Any],
    *arrays: Numeric,
    heavy: bool = False,
    entrywise: bool = False,
    zero_with: Numeric | None = None,
    **options: object,
) -> Any:
    """`fast(*arrays, **options)` if that is finite throughout, else `robust` in its place.

    `fast` reports trouble, underflow included, as inf or NaN. `robust` is right for any input,
    and is all that runs where no branch can be taken. Both return one array.

    `heavy` makes the branch a real one under compilation and on a GPU. Then the conditions of
    `as_one_operation` apply to both functions.

    `entrywise` promises that `fast` returns a fresh array, and that both functions are elementwise
    or, with `heavy`, are reductions that keep their axes. Then `robust` may be handed only the part
    that failed. If the true result is 0 wherever some array is 0, pass that array as `zero_with`,
    and those entries need no repair.
    """
    if entrywise and _picking_pays(arrays):
        if heavy:
            return _repair_rows(fast, robust, *arrays, **options)
        return _repair_entries(fast, robust, arrays, zero_with, options)
    if entrywise and heavy:
        robust = _picking_at_run_time(fast, robust)
    return backend_of(*arrays).with_repair(fast, robust, arrays, options, heavy)


def surely(flags: Array) -> bool:
    """Whether every flag is known to be set. It is False if tracing or `vmap` hides the values."""
    return routines.has_values(flags) and bool(flags.all())


def _picking_pays(arrays: tuple[Numeric, ...]) -> bool:
    """Whether the arrays are large and plain enough to redo only the part that failed."""
    for x in arrays:
        # The sizes of an array that is being traced may be symbolic, and must not be compared.
        if type(size := math.prod(getattr(x, "shape", ()))) is int and size >= _WORTHWHILE:
            return routines.are_plain(*arrays)
    return False


def _redo(flags: Array, result: Array, f: Callable[..., Array], arrays: tuple[Array, ...]) -> Array:
    """`result`, overwritten by `f` of the batch elements whose flag is not set."""
    xp, batch = namespace(flags), tuple(a for a, n in enumerate(flags.shape) if n > 1)
    front, lengths = tuple(range(len(batch))), tuple(flags.shape[a] for a in batch)
    at = xp.nonzero(xp.reshape(~flags, lengths))

    def picked(x: Array) -> Array:
        """The batch elements to redo, along the first batch axis.

        The other batch axes get length 1.
        """
        if not x.ndim:
            return x
        x = xp.moveaxis(x, batch, front)
        chosen = xp.broadcast_to(x, (*lengths, *x.shape[len(batch) :]))[at]
        return xp.moveaxis(chosen[:, *[None] * (len(batch) - 1)], front, batch)

    redone = xp.moveaxis(f(*map(picked, arrays)), batch, front)
    xp.moveaxis(result, batch, front)[at] = redone[:, *[0] * (len(batch) - 1)]
    return result


def _redo_runs(result: Array, robust: Callable[..., Array], arrays: Any) -> Array | None:
    """`result`, with each run of entries that is not finite redone; None if most are not."""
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
        flat[at] = robust(*map(picked, arrays))
    return xp.reshape(flat, shape)


@quiet
def _repair_entries(fast: Any, robust: Any, arrays: Any, zero_with: Any, options: Any) -> Array:
    result, robust = fast(*arrays, **options), functools.partial(robust, **options)
    if math.isfinite(abs(namespace(result).sum(result))):
        return result
    redone = _redo_runs(result, robust, arrays)
    if redone is None and zero_with is not None:
        redone = _redo_runs(routines.zero_with(zero_with, result), robust, arrays)
    return robust(*arrays) if redone is None else redone


@quiet
def _repair_rows(fast: Any, robust: Any, *arrays: Array, **options: Any) -> Array:
    if not _picking_pays(arrays):
        return robust(*arrays, **options)
    result = fast(*arrays, **options)
    return branch(namespace(result).isfinite(result), lambda: result, robust, *arrays, **options)


@functools.cache
def _picking_at_run_time(fast: Any, robust: Any) -> Callable[..., Array]:
    """A `robust` that redoes only the rows that failed, if it is given real values.

    A compiled torch graph gives it those at run time. It is cached because JAX recompiles for each
    new function object.
    """
    return functools.partial(_repair_rows, fast, robust)
