"""Replacing the tracers that a function reads, while it is being closure-converted."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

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
def swapping(swap: Callable[[Any], Any]) -> Iterator[None]:
    outer, _LOCAL.swap = _LOCAL.swap, swap
    SWAPPING.append(None)
    try:
        yield
    finally:
        SWAPPING.pop()
        _LOCAL.swap = outer
