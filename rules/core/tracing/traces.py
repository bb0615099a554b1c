"""One differentiation. Its rules run on what its tracers hold, which may be outer tracers."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends import quiet
from rules.core.calls.call import Call
from rules.core.tracing.tracers import Stale, Tracer, concrete
from rules.core.values.arguments import is_data, is_floating
from rules.core.values.pullbacks import check_count, fitted_cotangent

Values = Sequence[Any]


def unshared(x: Any) -> Any:
    """A tracer that `+=` on the program's own cannot reach."""
    return Tracer(x.owner, x.value, x.tag) if type(x) is Tracer else x


def note_views(inputs: Values, y: Tracer) -> None:
    if type(memory := concrete(y)) is np.ndarray:
        for x in inputs:
            if type(x) is Tracer and (
                memory.base is x.value or np.may_share_memory(memory, concrete(x))
            ):
                return x.adopt(y)


class Trace:
    """One that starts later is further inside.

    One that `chains` gives `rrule` or `frule` of a built-in body. It follows integers too.
    """

    _levels = itertools.count()
    complaint = (
        "a value was kept, and used after its differentiation had ended. Keep "
        "`rules.ignore_derivatives(x)` instead."
    )

    def __init__(self, chains: bool = False) -> None:
        self.level, self.is_open, self.chains = next(self._levels), True, chains

    def split(self, arrays: Values) -> tuple[list[Any], list[Any]]:
        """The values, and the tags. An array of any other trace is a constant, with None."""
        pairs = [(x, type(x) is Tracer and x.owner is self) for x in arrays]
        values = [x.value if own else unshared(x) for x, own in pairs]
        return values, [x.tag if own else None for x, own in pairs]

    def join(self, values: Values, tags: Values) -> list[Any]:
        follows = is_data if self.chains else is_floating
        return [
            Tracer(self, x, tag) if tag is not None and follows(x) else unshared(x)
            for x, tag in zip(values, tags)
        ]

    def run(self, f: Callable[[Any], Values], values: Values, tags: Values) -> Any:
        try:
            results = f(self.join([*map(unshared, values)], tags))
            if any(type(y) is Tracer and y.owner is Stale for y in results):
                raise ValueError(Stale.complaint)
            ys, tags = self.split(results)
            return [*map(unshared, ys)], tags
        finally:
            self.is_open = False

    def apply(self, call: Call, values: Values, tags: Values) -> list[Any]:
        raise NotImplementedError


class ForwardTrace(Trace):
    def apply(self, call: Call, values: Values, tags: Values) -> list[Any]:
        return self.join(*call.push(values, tags))


class _Step:
    """A call, with the numbers of its inputs and of its outputs."""

    __slots__ = ("call", "inputs", "outputs", "pullback")

    def __init__(self, call: Call, pullback: Any, inputs: Values, outputs: Values) -> None:
        self.call, self.pullback, self.inputs, self.outputs = call, pullback, inputs, outputs

    def start(self, y_bars: Values) -> Callable[[Sequence[bool]], Values]:
        return self.call.pull_lazily(self.pullback, y_bars)


class ReverseTrace(Trace):
    """The steps are a flat list, so neither a sweep nor freeing them recurses.

    A step on plain NumPy values is a tuple: its output's number, its name, its rule's pullback, and
    for each input the number, the position and the space.
    """

    def __init__(self, chains: bool = False) -> None:
        super().__init__(chains)
        self.steps: list[Any] = []
        self.numbers = itertools.count()

    def numbered(self, values: Values) -> list[int]:
        return [next(self.numbers) for _ in values]

    def apply(self, call: Call, values: Values, tags: Values) -> list[Any]:
        ys, pullback = call.rrule(values)
        outputs = self.numbered(ys)
        self.steps.append(_Step(call, pullback, tags, outputs))
        return self.join(ys, outputs)

    @quiet
    def sweep(self, bars: dict[int, Any]) -> dict[int, Any]:
        """From the cotangents of the outputs to those of the inputs, by number."""
        for step in reversed(self.steps):
            if type(step) is tuple:
                output, name, pullback, inputs = step
                if (y_bar := bars.pop(output, None)) is None:
                    continue
                parts = pullback(y_bar)
                if type(parts) is not tuple or len(parts) <= inputs[-1][1]:
                    check_count(name, parts, inputs[-1][1])
                for i, position, space in inputs:
                    if (part := fitted_cotangent(name, space, parts[position])) is not None:
                        bars[i] = bars[i] + part if i in bars else part
                continue
            y_bars = [bars.pop(i, None) for i in step.outputs]
            if any(bar is not None for bar in y_bars):
                accumulate(
                    bars, step.inputs, step.start(y_bars)([i is not None for i in step.inputs])
                )
        return bars


class LazySweep:
    """Each input's cotangent on demand, by the steps that depend on that input."""

    def __init__(self, steps: Sequence[_Step], bars: dict[int, Any]) -> None:
        self.steps, self.bars = steps, bars
        self.started: dict[_Step, Any] = {}
        self.settled: set[int] = set()

    @quiet
    def cotangent(self, number: int) -> Any:
        needed = {number}
        for step in self.steps:
            if not needed.isdisjoint(step.inputs):
                needed.update(step.outputs)
        needed -= self.settled
        bars = dict(self.bars)  # A rule may raise, and be asked again.
        for step in reversed(self.steps):
            wanted, y_bars = [i in needed for i in step.inputs], [*map(bars.get, step.outputs)]
            if any(wanted) and any(bar is not None for bar in y_bars):
                if step not in self.started:
                    self.started[step] = step.start(y_bars)
                accumulate(bars, step.inputs, self.started[step](wanted))
        self.bars, self.settled = bars, self.settled | needed
        return bars.get(number)


def accumulate(bars: dict[int, Any], numbers: Values, parts: Values) -> dict[int, Any]:
    for i, part in zip(numbers, parts):
        if i is not None and part is not None:
            bars[i] = bars[i] + part if i in bars else part
    return bars
