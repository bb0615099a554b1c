"""A shorter way for the commonest call: arrays by position, and one array back.

On small arrays the bookkeeping of a `Call` would cost more than the arithmetic.
"""

from collections.abc import Callable, Sequence
from typing import Any

from rules.backends.arrays import LIBRARY, Array
from rules.core.calls.call import Call, Flags
from rules.core.dispatch import debugging
from rules.core.dispatch.tables import Table, opted_out
from rules.core.values.arguments import is_framework_array
from rules.core.values.nesting import replace
from rules.core.values.pullbacks import ProjectedPullback, check_count, fit
from rules.core.values.spaces import space_of
from rules.core.values.tangents import AbstractZero, MissingTangent, unthunk
from rules.core.values.trees import Slot

_ONLY = Slot(0)


class Flat:
    """The rrule for one signature. It holds until `rules` is replaced by a registration."""

    __slots__ = ("defaults", "positions", "rule", "rules", "slots", "table")

    def __init__(self, table: Table, args: tuple[Any, ...], positions: list[int]) -> None:
        complete = table.complete(args)
        self.table, self.rules, self.positions = table, table.rrules.by_types, positions
        self.rule: Any = self.rules.get(tuple(map(type, complete)))
        self.defaults = complete[len(args) :]
        self.slots = [(i, Slot(k)) for k, i in enumerate(positions)]

    @classmethod
    def of(cls, table: Table, args: Any, kwargs: Any, positions: list[int]) -> "Flat | None":
        if table.call_type or debugging.DEPTH or not table.rrules.by_types:
            return None
        parameters = table.parameters
        if positions[-1] >= len(args) or not kwargs.keys() <= parameters.keywords:
            return None
        flat = cls(table, args, positions)
        fits = flat.rule not in (None, opted_out) and set(positions).isdisjoint(parameters.options)
        return flat if fits else None


class FlatCall(Call):
    __slots__ = ("flat", "spaces")
    spaces: Any

    def __init__(self, flat: Flat, kernel: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.table, self.kernel, self.kwargs, self.flat = flat.table, kernel, kwargs, flat
        self.is_output, self.watch = is_framework_array, None
        self.args = args = list(args)
        for i, slot in flat.slots:
            args[i] = slot

    def rrule(self, arrays: Sequence[Array]) -> tuple[list[Array], Any]:
        flat = self.flat
        args = replace(self.args, flat.positions, arrays)
        y, body = flat.rule(*args, *flat.defaults, **self.kwargs)
        if type(y) is not type(arrays[0]) and LIBRARY[type(y)] != LIBRARY[type(arrays[0])]:
            pullback = ProjectedPullback(self.table.name, body, [*map(space_of, args)], space_of(y))
            self.spaces = None
            return self._outputs(y, arrays), pullback
        self.output, self.spaces = _ONLY, [*map(space_of, arrays)]
        return [y], body

    def pull(self, pullback: Any, cotangents: Sequence[Any], wanted: Flags) -> list[Any]:
        if self.spaces is None:
            return super().pull(pullback, cotangents, wanted)
        flat: list[Any] = [None] * len(wanted)
        if cotangents[0] is None:
            return flat
        bars = pullback(cotangents[0])
        if type(bars) is not tuple or len(bars) <= len(self.args):
            check_count(self.table.name, bars, len(self.args))
        for k, i in enumerate(self.flat.positions):
            if wanted[k]:
                bar = unthunk(bars[i + 1])
                if not self.spaces[k].holds(bar):
                    bar = fit(self.table.name, "result of the pullback", self.spaces[k].reduce, bar)
                    if type(bar) is MissingTangent:
                        bar.refuse()
                    if isinstance(bar, AbstractZero):
                        continue
                flat[k] = bar
        return flat
