"""Traces, each of which is one differentiation in forward or reverse mode.

A trace runs rules on the values inside its tracers, which may be tracers of an outer trace.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.core.calls.call import Call
from rules.core.tracing.entries import (
    LOCAL,
    Constant,
    Placement,
    Reads,
    Stale,
    summed,
    taken,
    without_constant,
)
from rules.core.tracing.layouts import guide, laid_out, order_of
from rules.core.tracing.sweeps import Step
from rules.core.tracing.tracers import Tracer, concrete
from rules.core.values.arguments import is_data, is_floating
from rules.core.values.copies import shared_copy

Values = Sequence[Any]


def _run_as(is_tracing: bool, f: Callable[[Any], Any], arguments: Any) -> Any:
    outer, LOCAL.is_tracing = LOCAL.is_tracing, is_tracing
    try:
        return f(arguments)
    finally:
        LOCAL.is_tracing = outer


def assignable(array: Any, has_layout: bool = True) -> Any:
    """A fresh floating array, as one that takes values with derivatives of any trace.

    Until it is given one, it serves wherever a plain array is only read. Any other value is
    returned as it is, and so is every value outside a function that is being differentiated.
    It `has_layout` if the plain call's array lies in memory as this one does.
    """
    if LOCAL.is_tracing and type(array) is np.ndarray and array.dtype.kind in "fc":
        return laid_out(Tracer(Constant, array, None), order_of(array) if has_layout else None)
    return array


def unshared(x: Any) -> Any:
    """A new tracer for the same value, which an update in place of `x` does not affect."""
    if type(x) is not Tracer:
        return x
    return x.value.copy("K") if x.owner is Constant else Tracer(x.owner, x.value, x.tag)


def _kept(x: Any) -> Any:
    return shared_copy(x) if type(x) is np.ndarray else unshared(x)


def _placed_like(y: Any, x: Any) -> Any:
    """The tracer `y`, with the layout of the argument `x` that it stands for."""
    return laid_out(y, order_of(guide(x) if type(x) is Tracer else x))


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
        values = [x.value if own else unshared(without_constant(x)) for x, own in pairs]
        return values, [x.tag if own else None for x, own in pairs]

    def join(self, values: Values, tags: Values) -> list[Any]:
        """The reverse of `split`: make a tracer of each value that has a tag and can move."""
        follows = is_data if self.chains else is_floating
        return [
            Tracer(self, without_constant(x), without_constant(tag))
            if tag is not None and follows(x)
            else unshared(x)
            for x, tag in zip(values, tags)
        ]

    def run(self, f: Callable[[Any], Values], values: Values, tags: Values) -> Any:
        try:
            if self.chains:
                arguments = self.join([*map(unshared, values)], tags)
            else:
                arguments = [*map(_placed_like, self.join([*map(_kept, values)], tags), values)]
            results = _run_as(not self.chains, f, arguments)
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
        if call.is_foreign:
            is_tracing = Tracer in map(type, [*values, *tags])
            return self.join(*_run_as(is_tracing, lambda xs: call.push(xs, tags), values))
        return self.join(*call.push(values, tags))

    def tag_of_taken(self, x: Tracer, index: Any, y: Any) -> Any:
        is_whole = getattr(x.tag, "shape", None) == x.shape
        return taken(x.tag if is_whole else np.broadcast_to(x.tag, x.shape), index)

    def tag_of_placed(self, y: Any, indices: Values, tags: Values) -> Any:
        return summed(y, indices, tags)


class ReverseTrace(Trace):
    """A trace that records its calls as `steps`, for a backward pass.

    They are a flat list, so that neither that pass nor freeing them recurses.
    """

    def __init__(self, chains: bool = False) -> None:
        super().__init__(chains)
        self.steps: list[Any] = []
        self.numbers = itertools.count()
        self.reads: dict[int, Reads] = {}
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
        if call.is_foreign:  # A user's kernel gets plain arrays, and so should make plain ones.
            ys, pullback = _run_as(Tracer in map(type, values), call.rrule, values)
        else:
            ys, pullback = call.rrule(values)
        outputs = self.numbered(ys)
        self.steps.append(Step(call, pullback, tags, outputs, () if self.chains else values))
        return self.join(ys, outputs)

    def tag_of_taken(self, x: Tracer, index: Any, y: Any) -> int:
        reads = self.reads.get(x.tag)
        if reads is None or reads.room <= 0:
            self.steps.append(reads := Reads(x))
            self.reads[x.tag] = reads
        reads.room -= y.size
        reads.indices.append(index)
        reads.outputs.append(number := next(self.numbers))
        return number

    def tag_of_placed(self, y: Any, indices: Values, tags: Values) -> int:
        self.steps.append(Placement(number := next(self.numbers), indices, tags))
        return number
