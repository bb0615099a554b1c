"""The second result of a function that `has_aux`, which may hold arrays anywhere."""

import collections
from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any

from rules.backends.arrays import LIBRARY, Array
from rules.core.tracing.tracers import is_tracer
from rules.core.values.arguments import is_framework_array
from rules.core.values.trees import atoms, flatten, pytree_first, rebuild


def _holder(x: Any) -> Any:
    """The dict or the sequence in which the parts of `x` can be replaced, or None."""
    if LIBRARY[type(x)] or isinstance(x, (type, FunctionType, ModuleType)):
        return None
    return x if isinstance(x, (dict, list, collections.deque)) else getattr(x, "__dict__", None)


class Auxiliary:
    """`value`, taken apart into its `arrays` and the rest. The function was given `inputs`.

    An object that is none of our containers cannot be built again, so the tracers of this
    differentiation are replaced inside it.
    """

    def __init__(self, value: Any, inputs: Sequence[Array]) -> None:
        self.arrays: list[Array] = []
        self.skeleton = flatten(value, self.arrays, is_framework_array, open_=pytree_first)
        self.held: list[tuple[Any, Any, Any]] = []
        if is_tracer(inputs[0]):
            self._search(atoms(value), inputs[0].owner)

    def _search(self, waiting: list[Any], trace: Any) -> None:
        def is_own(x: Any) -> bool:
            return is_tracer(x) and x.owner is trace

        seen = set()
        while waiting:
            if (holder := _holder(waiting.pop())) is None or id(holder) in seen:
                continue
            seen.add(id(holder))
            for key, part in holder.items() if isinstance(holder, dict) else enumerate(holder):
                inside = atoms(part) if isinstance(part, tuple) else [part]
                if any(map(is_own, inside)):
                    self.held.append((holder, key, flatten(part, self.arrays, is_own)))
                waiting += inside

    def built(self, arrays: Sequence[Array]) -> Any:
        for holder, key, skeleton in self.held:
            holder[key] = rebuild(skeleton, arrays)
        return rebuild(self.skeleton, arrays)
