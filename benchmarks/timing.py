"""Comparing times on a machine whose speed drifts."""

import statistics
import time


def interleaved(first, second, seconds=1.0, rounds=5):
    """The median seconds of two functions, and of their ratio, over alternating calls."""
    first(), second()
    pairs, end = [], time.perf_counter() + seconds
    while len(pairs) < rounds or time.perf_counter() < end:
        # Whichever runs second inherits the other's cache and free list, so they take turns.
        turn = -1 if len(pairs) % 2 else 1
        pairs.append([_time(f) for f in (first, second)[::turn]][::turn])
    times = [statistics.median(column) for column in zip(*pairs)]
    return *times, statistics.median(a / b for a, b in pairs)


def _time(f):
    start = time.perf_counter()
    f()
    return time.perf_counter() - start
