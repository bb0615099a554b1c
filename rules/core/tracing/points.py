"""A call of a function, taken apart into the flat arrays that a `RuleConfig` differentiates."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from rules.backends import floating, like
from rules.backends.arrays import LIBRARY, TRACED, Array
from rules.core.dispatch.conversions import conversion_of, converted_arguments
from rules.core.dispatch.tables import NoRuleError
from rules.core.frameworks.configs import config_for
from rules.core.tracing.traces import unshared
from rules.core.values.arguments import describe, is_data, is_floating, is_framework_array
from rules.core.values.nesting import replace
from rules.core.values.trees import Node, Slot, atoms, flatten, pytree_first, rebuild

Function = Callable[..., Any]
Argnums = int | Sequence[int]
_PLAIN_CONTAINERS = (tuple, list, dict)


def require_function(name: str, f: Any) -> None:
    if not callable(f):
        raise TypeError(f"{name}: expected a function, not a {describe(f)}")


def _is_empty(x: Any) -> bool:
    return type(x) in _PLAIN_CONTAINERS and not atoms(x)


def arranged(skeleton: Any, parts: Sequence[Any]) -> Any:
    """Derivatives in the structure of their values, with None for what has none.

    An empty container is kept for loops over values and derivatives, except in an object.
    """
    if type(skeleton) is Node:
        keeps = skeleton.layout.cls in _PLAIN_CONTAINERS
        return skeleton.layout.build_tangent(
            [
                deepcopy(c) if keeps and _is_empty(c) else arranged(c, parts)
                for c in skeleton.children
            ]
        )
    return parts[skeleton.index] if type(skeleton) is Slot else None


def real(x: Any) -> Any:
    """`x`, as a real number or array if it is an integer one."""
    if is_floating(x) or not is_data(x):
        return x
    return floating(x) if LIBRARY[type(x)] else float(x)


def _own(bar: Any) -> Any:
    """A cotangent that the program may write into.

    It is copied because a NumPy cotangent may be a read-only view, or be shared by two arguments.
    """
    return bar.copy() if type(bar) is np.ndarray else unshared(bar)


class Point:
    """The arguments of a call. `inputs` are the arrays in those at `argnums`.

    The arrays in `beside` are no arguments, but have a say in which library differentiates.
    """

    def __init__(
        self, name: str, argnums: Argnums, args: Any, kwargs: Any, beside: Sequence[Any] = ()
    ) -> None:
        self.name, self.is_single, self.kwargs = name, isinstance(argnums, int), kwargs
        self.positions = positions = [argnums] if isinstance(argnums, int) else list(argnums)
        if not all(-len(args) <= i < len(args) for i in positions):
            raise TypeError(
                f"{name}: argnums is {argnums}, but {len(args)} arguments are positional"
            )
        if len({i % len(args) for i in positions}) < len(positions):
            raise ValueError(f"{name}: argnums {argnums} names an argument twice")
        leaves: list[Any] = []
        self.conversions = [
            None if type(args[i]) is np.ndarray else conversion_of(args[i]) for i in positions
        ]
        if any(self.conversions):
            given = converted_arguments(self.conversions, [args[i] for i in positions])
            args = replace(args, positions, given)
        self.args = args
        self.skeletons = [self._flatten(args[i], i, leaves) for i in positions]
        others = [*kwargs.values(), *beside]
        if len(args) > len(positions):
            others += replace(args, positions, [None] * len(positions))
        arrays = [x for x in (*leaves, *(others and atoms(others))) if is_framework_array(x)]
        self.config = config_for(name, arrays)
        # The tracer takes numbers and NumPy arrays as they are. A framework needs its own.
        arrays = [x for x in arrays if LIBRARY[type(x)] != TRACED]
        self.model = floating(max(arrays, key=is_floating)) if arrays else None
        self.inputs = [*map(self.placed, leaves)] if arrays else leaves

    def _flatten(self, value: Any, position: int, leaves: list[Any]) -> Any:
        """An integer counts as real if it is the argument itself, and else as a setting."""
        skeleton = flatten(real(value), leaves, is_floating, open_=pytree_first)
        if type(skeleton) not in (Slot, Node):
            advice = "A class of your own must be a dataclass, or be given to `register_container`."
            if pytree_first(type(value)):
                advice = "An integer in a container is a setting: write 1.0 for 1."
            raise TypeError(
                f"{self.name}: argument {position}, a {describe(value)}, holds no floating array. "
                + advice
            )
        return skeleton

    def placed(self, x: Any) -> Any:
        """A floating number or array, in the library that differentiates."""
        return x if self.model is None or self.config.follows(x) else like(x, self.model)

    def call(self, f: Function, arrays: Sequence[Array]) -> Any:
        """`f` of the arguments, with these arrays in place of the `inputs`."""
        given = [rebuild(skeleton, arrays) for skeleton in self.skeletons]
        try:
            return f(*replace(self.args, self.positions, given), **self.kwargs)
        except ValueError as error:
            # For `a[i] = x`, NumPy puts an error of its own, about sequences, in front of ours.
            if type(cause := error.__cause__) is NoRuleError and "with a sequence" in str(error):
                raise cause.with_traceback(error.__traceback__) from None
            raise

    def arranged(self, parts: Sequence[Any]) -> Any:
        """Cotangents of the `inputs`, as those of the arguments."""
        parts = [*map(_own, parts)]
        trees = tuple(arranged(s, parts) for s in self.skeletons)
        if any(self.conversions) and all(
            x.shape == y.shape for x, y in zip(parts, self.inputs) if hasattr(y, "shape")
        ):
            trees = tuple(s.outward(t) if s else t for s, t in zip(self.conversions, trees))
        return trees[0] if self.is_single else trees
