"""Reading entries and placing them, at a cost in proportion to their number, at every order.

`taken` and `placed` are each other's adjoints. They are not primitives because a pullback gives a
whole cotangent, so that n reads of one entry each would cost n².
"""

import operator
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends.arrays import LIBRARY, TRACED

Values = Sequence[Any]
BASIC = {int, np.intp, slice, type(None), type(...)}
"""The types of the commonest parts of an index that gives a view."""


class Stale:
    """The `owner` of a tracer that an update of another may or may not have changed in NumPy.

    It acts as a trace that has ended, so using the tracer raises.
    """

    level, is_open, chains = sys.maxsize, False, False
    complaint = (
        "an array was used after another that may share its memory, as the result of `reshape` or "
        "`ravel` may, had been changed in place. Take a `.copy()` of one of them."
    )


class Constant:
    """The `owner` of a tracer that has no derivative, but can be assigned values that have one.

    It acts as a trace that is outside all others, and never ends.
    """

    level, is_open, chains = -1, True, False

    @staticmethod
    def split(arrays: Values) -> tuple[list[Any], list[Any]]:
        return [*map(without_constant, arrays)], [None] * len(arrays)

    @staticmethod
    def apply(call: Any, values: Values, tags: Values) -> list[Any]:
        return call.through_rules(values)


class _Local(threading.local):
    is_tracing = False
    """Whether this thread is running a function that is being differentiated."""


LOCAL = _Local()


def is_traced(x: Any) -> bool:
    return LIBRARY[type(x)] == TRACED


def without_constant(x: Any) -> Any:
    """The array inside `x` if it is a tracer with no derivative, and else `x`."""
    return x.value if is_traced(x) and x.owner is Constant else x


def holding(y: Any, value: Any) -> Any:
    """A new tracer with the derivatives of `y`, around another array of the same numbers."""
    return type(y)(y.owner, holding(y.value, value), y.tag) if is_traced(y) else value


def require_open(owner: Any) -> None:
    if not owner.is_open:
        raise ValueError(owner.complaint)


def taken(x: Any, index: Any) -> Any:
    """`x[index]`, for an array and an index that nothing will change."""
    if not is_traced(x):
        return x[index]
    require_open(owner := x.owner)
    y = taken(x.value, index)
    return y if owner is Constant else type(x)(owner, y, owner.tag_of_taken(x, index, y))


def placed(
    shape: tuple[int, ...], dtype: Any, indices: Values, parts: Values, is_exact: bool = False
) -> Any:
    """The sum of arrays of this shape, each of which has one of `parts` at its index.

    A part has the shape that its index selects. If `is_exact`, the sum starts from -0.0, which
    keeps the sign of a zero that is added to it.
    """
    if tracers := [*filter(is_traced, parts)]:
        require_open(owner := max([x.owner for x in tracers], key=operator.attrgetter("level")))
        values, tags = owner.split(parts)
        y = placed(shape, dtype, indices, values, is_exact)
        if owner is Constant:
            return y
        return type(tracers[0])(owner, y, owner.tag_of_placed(y, indices, tags))
    y = np.zeros(shape, dtype)
    if is_exact:
        np.negative(y, out=y)
    for index, part in zip(indices, parts):
        if type(index) in BASIC or (type(index) is tuple and BASIC.issuperset(map(type, index))):
            y[index] += part
        else:
            np.add.at(y, index, part)
    return y


def summed(x: Any, indices: Values, parts: Values) -> Any:
    """`placed` in the shape and dtype of `x`, for parts of which None is zero."""
    indices = [index for index, part in zip(indices, parts) if part is not None]
    y = placed(x.shape, x.dtype, indices, [part for part in parts if part is not None])
    return y if x.shape else taken(y, ())


class Reads:
    """One step of a backward pass for several reads of one array, which share its cotangent.

    It stands where the first of them was made. `room` is how many more entries it takes: as many in
    all as the array has, unless that is small, so that neither the work nor the waiting cotangents
    exceed the reads.
    """

    __slots__ = ("dtype", "indices", "inputs", "outputs", "room", "shape")

    def __init__(self, x: Any) -> None:
        self.inputs, self.shape, self.dtype = [x.tag], x.value.shape, x.value.dtype
        self.room = max(x.value.size, 1024)
        self.outputs: list[int] = []
        self.indices: list[Any] = []

    def start(self, y_bars: Values) -> Callable[[Sequence[bool]], Values]:
        return lambda wanted: [summed(self, self.indices, y_bars)]


class Placement:
    """The step of a backward pass for a call of `placed`."""

    __slots__ = ("indices", "inputs", "outputs")

    def __init__(self, output: int, indices: Values, inputs: Values) -> None:
        self.outputs, self.indices, self.inputs = [output], indices, inputs

    def start(self, y_bars: Values) -> Callable[[Sequence[bool]], Values]:
        return lambda wanted: [
            taken(y_bars[0], index) if w else None for index, w in zip(self.indices, wanted)
        ]
