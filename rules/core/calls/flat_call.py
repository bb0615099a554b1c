"""A shorter way for the commonest call: its rrule is known, and gives one array.

On small arrays the bookkeeping of a `Call` would cost more than the arithmetic.
"""

import functools
from collections.abc import Sequence
from typing import Any

from rules.backends.arrays import LIBRARY, Array
from rules.core.calls.call import Call, Flags
from rules.core.dispatch.methods import Rule
from rules.core.dispatch.resolutions import Resolution
from rules.core.dispatch.tables import Table
from rules.core.values import masks
from rules.core.values.arguments import is_framework_array
from rules.core.values.nesting import is_wanted, unnest
from rules.core.values.pullbacks import ProjectedPullback, check_count, fit, fitted_cotangent
from rules.core.values.spaces import has_declared_space, space_of
from rules.core.values.trees import Node, Slot, rebuild

_SLOTS = [Slot(k) for k in range(16)]
"""No longer signature is resolved ahead."""


class FlatCall(Call):
    __slots__ = ("found", "projections", "spaces")
    spaces: Any
    projections: tuple[Any, ...]

    def __init__(
        self,
        table: Table,
        kernel: Rule,
        args: Any,
        kwargs: Any,
        found: Resolution,
        by_position: Any = (),
    ) -> None:
        """`args` are skeletons, but for the arrays that are still there `by_position`."""
        self.table, self.kernel, self.args, self.kwargs = table, kernel, [*args], kwargs
        self.found, self.is_foreign = found, table.is_user_code
        self.is_output, self.watch = is_framework_array, None
        self.masked, self.live = masks.LOCAL.masked, True
        for i, slot in zip(by_position, _SLOTS):
            self.args[i] = slot

    def entrywise(self) -> Any:
        rule = getattr(self.found.rrule, "entrywise", None)
        if rule is None or self.masked or self.kwargs or self.is_foreign or rule.kernels.any:
            return None
        self.output = _SLOTS[0]
        return rule

    def rrule(self, arrays: Sequence[Array]) -> tuple[list[Array], Any]:
        args, self.spaces, self.projections = [*self.args], [*map(space_of, arrays)], ()
        for i, skeleton in enumerate(args):
            if type(skeleton) is Slot:
                args[i] = arrays[skeleton.index]
            elif type(skeleton) is Node:
                args[i] = rebuild(skeleton, arrays)
                if has_declared_space(skeleton):
                    self.projections += ((i, space_of(args[i])),)
        found: Any = self.found
        rule = functools.partial(found.rrule, **self.kwargs) if self.kwargs else found.rrule
        y, body = masks.run_as(self.masked, self.live, rule, *args, *found.defaults)
        if type(y) is type(arrays[0]) or LIBRARY[type(y)] == LIBRARY[type(arrays[0])]:
            self.output = _SLOTS[0]
            return [y], body
        pullback = ProjectedPullback(self.table.name, body, [*map(space_of, args)], space_of(y))
        self.spaces = None
        return self._outputs(y, arrays), pullback

    def pull(self, pullback: Any, cotangents: Sequence[Any], wanted: Flags) -> list[Any]:
        if self.spaces is None:
            return super().pull(pullback, cotangents, wanted)
        return masks.run_as(self.masked, self.live, self._pull, pullback, cotangents, wanted)

    def _pull(self, pullback: Any, cotangents: Sequence[Any], wanted: Flags) -> list[Any]:
        flat: list[Any] = [None] * len(wanted)
        if cotangents[0] is None:
            return flat
        bars = pullback(cotangents[0])
        if type(bars) is not tuple or len(bars) <= len(self.args):
            check_count(self.table.name, bars, len(self.args))
        bars = [*bars[1:]]
        for i, space in self.projections:
            bars[i] = space.reduce_lazily(bars[i])
        for skeleton, bar in zip(self.args, bars):
            if type(skeleton) is Slot:
                flat[skeleton.index] = bar
            elif type(skeleton) is Node and (all(wanted) or is_wanted(skeleton, wanted)):
                spread = functools.partial(unnest, skeleton, wanted=wanted, flat=flat)
                fit(self.table.name, "result of the pullback", spread, bar)
        for k, bar in enumerate(flat):
            if bar is None or not wanted[k]:
                flat[k] = None
            elif not self.spaces[k].holds(bar):
                flat[k] = fitted_cotangent(self.table.name, self.spaces[k], bar)
        return flat
