"""Traces, each of which is one differentiation in forward or reverse mode.

A trace runs rules on the values inside its tracers, which may be tracers of an outer trace.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.core.calls.call import Call
from rules.core.tracing.sweeps import Step
from rules.core.tracing.tracers import Stale, Tracer, concrete
from rules.core.values.arguments import is_data, is_floating

Values = Sequence[Any]


def unshared(x: Any) -> Any:
    """A new tracer for the same value, which an update in place of `x` does not affect."""
    return Tracer(x.owner, x.value, x.tag) if type(x) is Tracer else x


def note_views(inputs: Values, y: Tracer) -> None:
    """Record that `y` is a view of the first tracer in `inputs` whose memory it may share."""
    if type(memory := concrete(y)) is np.ndarray:
        for x in inputs:
            if type(x) is Tracer and (
                memory.base is x.value or np.may_share_memory(memory, concrete(x))
            ):
                return x.adopt(y)


class Trace:
    """One differentiation. Traces nest, and a later one is the inner one, with a higher `level`.

    A trace that `chains` serves `rrule` or `frule` of a built-in composite, by chaining the rules
    in its body. It follows integers as well as floating values.
    """

    _levels = itertools.count()
    complaint = (
        "a value was kept, and used after its differentiation had ended. Keep "
        "`rules.ignore_derivatives(x)` instead."
    )

    def __init__(self, chains: bool = False) -> None:
        self.level, self.is_open, self.chains = next(self._levels), True, chains

    def split(self, arrays: Values) -> tuple[list[Any], list[Any]]:
        """Unwrap this trace's tracers into values and tags. Any other array has the tag None."""
        pairs = [(x, type(x) is Tracer and x.owner is self) for x in arrays]
        values = [x.value if own else unshared(x) for x, own in pairs]
        return values, [x.tag if own else None for x, own in pairs]

    def join(self, values: Values, tags: Values) -> list[Any]:
        """The reverse of `split`: make a tracer of each value that has a tag and can move."""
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
        call.live = None if self.chains else True
        return self.join(*call.push(values, tags))


class ReverseTrace(Trace):
    """A trace that records its calls as `steps`, for a backward pass.

    They are a flat list, so that neither that pass nor freeing them recurses.
    """

    def __init__(self, chains: bool = False) -> None:
        super().__init__(chains)
        self.steps: list[Any] = []
        self.numbers = itertools.count()
        self.needs_masks = False
        """Whether the backward pass must find the masks even if the gradient is finite.

        Under `debug`, or for a second derivative at a kink, a mask that is taken for live does harm
        that the gradient does not show.
        """

    def numbered(self, values: Values) -> list[int]:
        return [next(self.numbers) for _ in values]

    def apply(self, call: Call, values: Values, tags: Values) -> list[Any]:
        call.live = None
        if call.watch or (call.table.through_kinks and Tracer in map(type, values)):
            self.needs_masks = True
        ys, pullback = call.rrule(values)
        outputs = self.numbered(ys)
        self.steps.append(Step(call, pullback, tags, outputs, () if self.chains else values))
        return self.join(ys, outputs)
