"""Loops in Python, for the libraries that run eagerly. JAX has its own, with these contracts."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import backend_of, namespace
from rules.backends.arrays import Array

CACHED = 1 << 18
"""About this many entries fit in the CPU's cache, together with their temporaries."""


def in_blocks(f: Callable[..., Array], arrays: Sequence[Array], size: int) -> Array:
    """Apply `f` to `size` rows of the arrays at a time, and put the results one above another."""
    count = arrays[0].shape[-2]
    first = f(*[x[..., :size, :] for x in arrays])
    if count <= size:
        return first
    # Small results kept in a list would pin the heap between the large temporaries.
    result = backend_of(first).new_zeros(first, (*first.shape[:-2], count, first.shape[-1]))
    result[..., :size, :] = first
    for start in range(size, count, size):
        rows = (..., slice(start, start + size), slice(None))
        result[rows] = f(*[x[rows] for x in arrays])
    return result


def entrywise_in_blocks(f: Callable[..., Array], x: Array, **options: object) -> Array:
    """`f(x, **options)` for an elementwise `f`, applied to blocks that fit in the CPU's cache.

    This pays if `f` makes many passes over its argument.
    """
    if not backend_of(x).arithmetic.are_plain(x) or math.prod(x.shape) <= CACHED:
        return f(x, **options)
    xp, block = namespace(x), functools.partial(f, **options)
    return xp.reshape(in_blocks(block, [xp.reshape(x, (-1, 1))], CACHED), x.shape)


def fold_true(f: Callable[[Any, Array], Any], state: Any, mask: Array, size: int) -> Any:
    """`state = f(state, positions)` over the flat positions where `mask` holds, `size` at a time.

    `f` may change the state in place. A tracing backend chooses its own number and order of
    positions, and pads them with `mask.size`. Its `scatter_add` drops what is out of range.
    """
    xp = namespace(mask)
    (positions,) = xp.nonzero(xp.reshape(mask, (-1,)))
    for start in range(0, positions.shape[0], size):
        state = f(state, positions[start : start + size])
    return state


def while_loop(going: Callable[[Any], Array], step: Callable[[Any], Any], state: Any) -> Any:
    """`state = step(state)` while `going(state)`. Under `vmap`, a finished element may step on."""
    while going(state):
        state = step(state)
    return state


def repeat(step: Callable[[Any, Any], Any], state: Any, count: int) -> Any:
    """`state = step(k, state)` for k in `range(count)`. A tracing backend traces the step once."""
    for k in range(count):
        state = step(k, state)
    return state


def iterates(step: Callable[[Any, Array], Array], x: Array, count: int) -> Any:
    """The `count` arrays that `repeat` would give to `step`, to be indexed inside a `repeat`."""
    found = [x]
    for k in range(count - 1):
        found.append(step(k, found[-1]))
    return found
