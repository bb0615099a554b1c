"""Making arguments of the tracers that a function reads from a closure, a global or an object."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rules.core.frameworks.configs import Arrays, Flat
from rules.core.tracing.tracers import concrete, is_tracer
from rules.core.tracing.traces import Trace

SWAPPING: list[None] = []
"""Empty unless some thread is replacing tracers. It is quicker to read than `_LOCAL`."""


class _Local(threading.local):
    swap: Callable[[Any], Any] | None = None


_LOCAL = _Local()


def swapped(arrays: Sequence[Any]) -> list[Any] | None:
    """The arrays that replace these operands during closure conversion, or None if none do."""
    new = [*map(_LOCAL.swap, arrays)] if _LOCAL.swap else arrays
    return [*new] if any(x is not y for x, y in zip(arrays, new)) else None


@contextlib.contextmanager
def _swapping(swap: Callable[[Any], Any]) -> Iterator[None]:
    outer, _LOCAL.swap = _LOCAL.swap, swap
    SWAPPING.append(None)
    try:
        yield
    finally:
        SWAPPING.pop()
        _LOCAL.swap = outer


def on_constants(f: Flat, arrays: Arrays, seen: dict[int, Any]) -> Arrays:
    """`f(arrays)`, with every tracer that already exists treated as a constant.

    The tracers that `f` read are added to `seen`, by id.
    """
    now = Trace().level

    def swap(x: Any) -> Any:
        is_outside = is_tracer(x) and x.owner.level < now
        return concrete(seen.setdefault(id(x), x)) if is_outside else x

    with _swapping(swap):
        return [*map(swap, f(arrays))]


def closed(f: Flat, arrays: Arrays) -> tuple[Flat, Arrays, Arrays]:
    """The tracer's `RuleConfig.closed`, which makes arguments of the tracers that `f` reads."""
    seen, n = dict[int, Any](), len(arrays)
    outputs = on_constants(f, arrays, seen)

    def explicit(given: Arrays) -> Arrays:
        swaps = dict(zip(seen, given[n:]))
        with _swapping(lambda x: swaps.get(id(x), x)):
            return [swaps.get(id(y), y) for y in f(given[:n])]

    return explicit if seen else f, [*seen.values()], outputs
