"""Making arguments of the tracers that a function reads from a closure, a global or an object."""

from typing import Any

from rules.core.frameworks.configs import Arrays, Flat
from rules.core.tracing.swaps import swapping
from rules.core.tracing.tracers import concrete, is_tracer
from rules.core.tracing.traces import Trace


def on_constants(f: Flat, arrays: Arrays, seen: dict[int, Any]) -> Arrays:
    """`f(arrays)`, with every tracer that already exists treated as a constant.

    The tracers that `f` read are added to `seen`, by id.
    """
    now = Trace().level

    def swap(x: Any) -> Any:
        is_outside = is_tracer(x) and 0 <= x.owner.level < now
        return concrete(seen.setdefault(id(x), x)) if is_outside else x

    with swapping(swap):
        return [*map(swap, f(arrays))]


def closed(f: Flat, arrays: Arrays) -> tuple[Flat, Arrays, Arrays]:
    """The tracer's `RuleConfig.closed`, which makes arguments of the tracers that `f` reads."""
    seen, n = dict[int, Any](), len(arrays)
    outputs = on_constants(f, arrays, seen)

    def explicit(given: Arrays) -> Arrays:
        swaps = dict(zip(seen, given[n:]))
        with swapping(lambda x: swaps.get(id(x), x)):
            return [swaps.get(id(y), y) for y in f(given[:n])]

    return explicit if seen else f, [*seen.values()], outputs
