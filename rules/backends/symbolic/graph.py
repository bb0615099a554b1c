"""What a formula computes for one batch element, as a graph of operations on single numbers.

Every operation is pure, so the compiler may leave one out or repeat it.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)

clock = itertools.count().__next__
"""Nodes are numbered as they are made, so each comes after its arguments."""


class Node:
    """One number. `op` names a method or an instruction in `codegen`, and `data` is its setting.

    A node `varies` if it differs along a long row. It `mixes` batch elements if it depends on
    `any` or `all` over the batch, which only the condition of a loop may do.
    """

    __slots__ = ("args", "data", "dtype", "mixes", "number", "op", "varies")

    def __init__(self, op: str, dtype: Any, args: Sequence["Node"] = (), data: Any = None) -> None:
        self.op, self.dtype, self.args, self.data, self.number = op, dtype, args, data, clock()
        self.varies: bool = op != "reduce" and any(x.varies for x in args)
        self.mixes: bool = op == "across" or any(x.mixes for x in args)


def constant(value: Any, dtype: Any) -> Node:
    with np.errstate(over="ignore"):
        return Node("constant", dtype, data=dtype.type(value))


def ancestors(roots: Iterable[Node], stop: Callable[[Node], bool]) -> tuple[list[Node], list[Node]]:
    """What the roots depend on, in order and themselves included: up to `stop`, and at it."""
    inside: set[Node] = set()
    border: set[Node] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in inside and node not in border:
            (border if stop(node) else inside).add(node)
            pending += node.args if node in inside else ()
    first, second = (sorted(nodes, key=lambda x: x.number) for nodes in (inside, border))
    return first, second


def captured(roots: Sequence[Node], start: int) -> list[Node] | None:
    """The nodes from before `start` that a loop's or a branch's body reads.

    It is None if the body reduces a long row, since that takes a pass of its own.
    """
    inside, border = ancestors(roots, lambda x: x.number < start)
    return None if any(x.op == "reduce" for x in inside) else border


def results(region: Node, likes: Sequence[Node]) -> list[Node]:
    """The values of a loop or a branch, which have the dtypes of `likes`."""
    return [Node("result", like.dtype, [region], i) for i, like in enumerate(likes)]
