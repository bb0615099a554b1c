"""The tracer's backward pass, from the cotangents of a trace's outputs to those of its inputs.

Each traced value has a number, and cotangents are kept in a dict by those numbers. A step is a
`Step`, a `Reads` or a `Placement`, or from the fast path for plain NumPy values, a tuple: the
output's number, the function's name, the pullback, and for each input its number, position and
space.

The tracer has the whole program, so it can tell a mask from a slope that vanishes. A cotangent is a
mask if it stays zero when every slope is taken as NaN.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends import quiet
from rules.core.calls.call import Call
from rules.core.shorthands.scalar_rules import cotangent_of
from rules.core.tracing.tracers import concrete, is_tracer
from rules.core.values import masks
from rules.core.values.pullbacks import check_count, fitted_cotangent
from rules.core.values.spaces import ArraySpace
from rules.core.values.tangents import Thunk

Values = Sequence[Any]
Bars = dict[int, Any]


class Step:
    """A call, with the numbers of its inputs and of its outputs."""

    __slots__ = ("call", "inputs", "layouts", "outputs", "pullback")

    def __init__(
        self, call: Call, pullback: Any, inputs: Values, outputs: Values, values: Values
    ) -> None:
        self.call, self.pullback, self.inputs, self.outputs = call, pullback, inputs, outputs
        arrays = [np.asarray(concrete(x)) for x in values] if call.is_foreign else []
        self.layouts = [(x.shape, x.dtype) for x in arrays]

    def start(self, y_bars: Values) -> Callable[[Sequence[bool]], Values]:
        return self.call.pull_lazily(self.pullback, y_bars)


def accumulate(bars: Bars, numbers: Values, parts: Values) -> Bars:
    """Add each of `parts` to the cotangent in `bars` that has its number, and return `bars`."""
    for i, part in zip(numbers, parts):
        if i is not None and part is not None:
            bars[i] = bars[i] + part if i in bars else part
    return bars


def _pull(steps: Values, bars: Bars) -> Bars:
    for step in reversed(steps):
        if type(step) is tuple:
            output, name, pullback, inputs = step
            if (y_bar := bars.pop(output, None)) is None:
                continue
            parts = None
            for i, position, space in inputs:
                is_quick = parts is None and type(y_bar) is np.ndarray
                if not is_quick or (part := cotangent_of(pullback, position, y_bar)) is None:
                    if parts is None:
                        check_count(name, parts := pullback(y_bar), inputs[-1][1])
                    if type(part := parts[position]) is Thunk:
                        part = part.compute()
                fits = type(part) is np.ndarray and type(space) is ArraySpace
                if not (fits and part.dtype is space.dtype and part.shape == space.shape):
                    part = fitted_cotangent(name, space, part)
                if part is not None:
                    bars[i] = bars[i] + part if i in bars else part
            continue
        y_bars = [bars.pop(i, None) for i in step.outputs]
        if any(bar is not None for bar in y_bars):
            accumulate(bars, step.inputs, step.start(y_bars)([i is not None for i in step.inputs]))
    return bars


def _outputs(step: Any) -> Values:
    return step[:1] if type(step) is tuple else step.outputs


def _is_constant_multiple(step: Any) -> bool:
    if type(step) is tuple:
        name, count = step[1], len(step[3])
    elif type(step) is not Step or step.call.is_foreign:
        return False
    else:
        name, count = step.call.table.name, len(step.inputs) - step.inputs.count(None)
    return count == 1 and name.rpartition(".")[2] in ("mul", "multiply")


def _filled(flags: Any, dtype: Any, fill: float = np.nan) -> Any:
    fill = complex(fill, fill) if dtype.kind == "c" else fill  # type: ignore[assignment]
    return np.where(flags, fill, 0).astype(dtype)[()]


def _marked(bar: Any, fill: float = np.nan) -> Any:
    """`fill` where a cotangent is not zero."""
    bar = np.asarray(concrete(bar))
    return _filled(bar != 0, np.result_type(bar, 1.0), fill)


def _live_inputs(step: Any, marks: Bars) -> Bars:
    """Pull `marks`, which are NaN at the live entries of a step's outputs, back to its inputs.

    The result is zero in the entries on which no live output depends.
    """
    if type(step) is Step and step.call.is_foreign and not step.call.table.has_scalar_rule:
        # A user's code may refuse NaN, or drop it.
        is_live = any(map(np.any, marks.values()))
        parts = [np.full(shape, is_live, dtype) for shape, dtype in step.layouts]
        return accumulate({}, step.inputs, parts)
    if _is_constant_multiple(step):  # A factor of 0 that never moves is a mask too.
        bars = _pull([step], {i: _marked(mark, 1) for i, mark in marks.items()})
        if not any(map(is_tracer, bars.values())):
            return bars
    return _pull([step], marks)


def _live_outputs(steps: Values, marks: Bars) -> Bars:
    """For each step by its place in the list, flags for the entries whose cotangent is no mask."""
    found = {}
    for k, step in reversed([*enumerate(steps)]):
        if own := {i: marks.pop(i) for i in _outputs(step) if i in marks}:
            flags = found[k] = dict[Any, Any]()
            for mark in own.values():
                flags[mark.shape] = flags.get(mark.shape, False) | (mark != 0)
            if len(own) > 1:
                flags["parts"] = [(i, mark != 0) for i, mark in own.items()]
            bars = _live_inputs(step, own)
            accumulate(marks, [*bars], [*map(_marked, bars.values())])
    return found


def _pull_with_masks(steps: Values, bars: Bars) -> Bars:
    local = masks.LOCAL
    marks = {
        i: _marked(np.ones_like(concrete(bar)) * masks.live_entries(bar)) for i, bar in bars.items()
    }
    outer, local.finding_masks = local.finding_masks, True
    try:
        live = masks.run_as(False, False, _live_outputs, steps, marks)
    finally:
        local.finding_masks = outer
    for k, step in reversed([*enumerate(steps)]):
        if "parts" in (flags := live.get(k, {})):
            flags["parts"] = [(bars.get(i), own) for i, own in flags["parts"]]
        bars = masks.run_as(False, live.pop(k, True), _pull, [step], bars)
    return bars


def _is_finite(bar: Any) -> bool:
    flags = np.isfinite(concrete(bar))
    return np.count_nonzero(flags) == flags.size  # It starts faster than `all`.


@quiet
def sweep(steps: Values, bars: Bars, needs_masks: bool) -> Bars:
    """The cotangents of the inputs of `steps`, given those of the outputs in `bars`.

    Finding the masks takes extra passes, so it is done only if `needs_masks`, or if the result is
    not finite when every zero is taken as live.
    """
    if not needs_masks:
        found = masks.run_as(False, True, _pull, steps, dict(bars))
        if all(map(_is_finite, found.values())):
            return found
    return _pull_with_masks(steps, bars)


class LazySweep:
    """A backward pass that computes each input's cotangent only when it is asked for.

    It runs only the steps that depend on that input, and reuses the work of earlier requests.
    """

    def __init__(self, steps: Sequence[Step], bars: Bars) -> None:
        self.steps, self.bars = steps, bars
        self.started: dict[Step, Any] = {}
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
