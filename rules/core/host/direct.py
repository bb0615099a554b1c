"""The short way to run a host rrule, which serves every call that has no batch axes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules.core.calls.call import Call, Flags
from rules.core.dispatch import debugging
from rules.core.dispatch.tables import Declined
from rules.core.host.as_written import AsWritten
from rules.core.host.callbacks import Shape
from rules.core.host.kept_runs import Run
from rules.core.primitives.state import watch
from rules.core.values import masks
from rules.core.values.nesting import nest
from rules.core.values.pullbacks import check_count, fit, fitted_cotangent
from rules.core.values.spaces import Space, has_declared_space, space_of
from rules.core.values.tangents import is_zero
from rules.core.values.trees import Node, rebuild


def first_run(call: Any, xs: list[Any], batch: Shape = ()) -> tuple[Any, Run | None]:
    """The result for the NumPy arrays `xs`, and a `Run` with its pullback if there is an rrule."""
    has_spaces = Node in map(type, call.args) and any(map(has_declared_space, call.args))
    if not (batch or has_spaces or debugging.DEPTH):
        table, (args, kwargs) = call.table.as_written, call.arguments(xs)
        if (found := table.resolve(args)).rules is None:
            found.chosen(table, args)
        if rule := found.rrule:
            rule = functools.partial(rule, **kwargs) if kwargs else rule
            try:
                y, pullback = masks.run_as(call.masked, call.live, rule, *args, *found.defaults)
            except Declined as error:  # The long way looks for an frule to transpose.
                if error.function is not table.function:
                    raise
            else:
                held = call, xs, space_of(y), pullback
                pull = functools.partial(masks.run_as, call.masked, call.live, _pull, *held)
                return y, Run(pull, is_overwritten=watch(pullback))
    written = AsWritten(call, xs, batch)
    if not written.has_rrule():
        return written.value(), None
    ys, kept = written.rrule()
    return rebuild(written.call.output, ys), kept


def _pull(
    call: Call, xs: list[Any], space: Space, pullback: Any, vs: Sequence[Any], wanted: Flags
) -> list[Any]:
    """The cotangents of the `xs` that are `wanted`, as arrays even if they are zero."""
    name, y_bar = call.table.name, nest(call.output, vs)
    if space.holds(y_bar) or not is_zero(y_bar := fit(name, "cotangent", space.accept, y_bar)):
        bars = pullback(y_bar)
        if type(bars) is not tuple or len(bars) <= len(call.args):
            check_count(name, bars, len(call.args))
    else:
        bars = ()
    flat = call.unpacked(bars, wanted)
    for k, bar in enumerate(flat):
        x = xs[k]
        if not wanted[k]:
            flat[k] = None
        elif not (
            type(bar) is type(x) is np.ndarray and bar.shape == x.shape and bar.dtype == x.dtype
        ):
            bar = bar if bar is None else fitted_cotangent(name, space_of(x), bar)
            flat[k] = np.zeros_like(x) if bar is None else bar
    return flat
