"""A shorter way for the commonest call: its rrule is known, and gives one array.

On small arrays the bookkeeping of a `Call` would cost more than the arithmetic.
"""

from collections.abc import Sequence
from typing import Any

from rules.backends.arrays import LIBRARY, Array
from rules.core.calls.call import Call, Flags
from rules.core.dispatch.methods import Rule
from rules.core.dispatch.resolutions import Resolution
from rules.core.dispatch.tables import Table
from rules.core.values.arguments import is_framework_array
from rules.core.values.nesting import is_wanted, unnest
from rules.core.values.pullbacks import ProjectedPullback, check_count, fitted_cotangent
from rules.core.values.spaces import space_of
from rules.core.values.trees import Node, Slot, rebuild

_SLOTS = [Slot(k) for k in range(16)]
"""No longer signature is resolved ahead."""


class FlatCall(Call):
    __slots__ = ("found", "spaces")
    spaces: Any

    def __init__(
        self, table: Table, kernel: Rule, args: Any, kwargs: Any, found: Resolution
    ) -> None:
        self.table, self.kernel, self.args, self.kwargs = table, kernel, args, kwargs
        self.found, self.is_foreign = found, table.is_foreign
        self.is_output, self.watch = is_framework_array, None

    @classmethod
    def by_position(
        cls, table: Table, kernel: Rule, args: Any, kwargs: Any, found: Resolution
    ) -> "FlatCall":
        """From arguments that hold nothing to copy, and no array but at `found.arrays`."""
        args = list(args)
        for i, slot in zip(found.arrays, _SLOTS):
            args[i] = slot
        return cls(table, kernel, args, kwargs, found)

    def rrule(self, arrays: Sequence[Array]) -> tuple[list[Array], Any]:
        args, self.spaces = [*self.args], []
        for i, skeleton in enumerate(args):
            if type(skeleton) is Slot:
                args[i] = x = arrays[skeleton.index]
            elif type(skeleton) is Node:
                args[i] = x = rebuild(skeleton, arrays)
            else:
                continue
            self.spaces.append((i, skeleton, space_of(x)))
        found: Any = self.found
        y, body = found.rrule(*args, *found.defaults, **self.kwargs)
        if type(y) is type(arrays[0]) or LIBRARY[type(y)] == LIBRARY[type(arrays[0])]:
            self.output = _SLOTS[0]
            return [y], body
        pullback = ProjectedPullback(self.table.name, body, [*map(space_of, args)], space_of(y))
        return self._outputs(y, arrays), pullback

    def pull(self, pullback: Any, cotangents: Sequence[Any], wanted: Flags) -> list[Any]:
        if self.output is not _SLOTS[0] and type(pullback) is ProjectedPullback:
            return super().pull(pullback, cotangents, wanted)
        flat: list[Any] = [None] * len(wanted)
        if cotangents[0] is None:
            return flat
        bars = pullback(cotangents[0])
        if type(bars) is not tuple or len(bars) <= len(self.args):
            check_count(self.table.name, bars, len(self.args))
        for i, skeleton, space in self.spaces:
            if type(skeleton) is Slot:
                if wanted[k := skeleton.index]:
                    flat[k] = fitted_cotangent(self.table.name, space, bars[i + 1])
            elif is_wanted(skeleton, wanted):
                unnest(skeleton, space.reduce_lazily(bars[i + 1]), wanted, flat)
        return flat
