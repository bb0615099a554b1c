"""The compiled forms of `rules.backends.batched`, which documents the contract."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends.symbolic import namespace as xp
from rules.backends.symbolic.control import _filled, _nodes, mapped, repeat
from rules.backends.symbolic.graph import Node, captured, clock, results
from rules.backends.symbolic.symbols import Symbol


def _if_any(flags: Symbol, f: Callable[[], Any]) -> Any:
    """`f()`, or zeros for a vector in which no flag is set."""
    idle, start = (~flags).nodes.item(), clock()
    y = f()
    if (outer := captured(_nodes(y), start)) is None:
        return y
    zeros = _nodes(mapped(xp.zeros_like, y))
    region = Node("branch", None, [idle, *zeros, *outer], (idle, zeros, _nodes(y)))
    return _filled(y, iter(results(region, zeros)))


def either(flags: Symbol, if_set: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    sides = _if_any(flags, if_set), _if_any(~flags, otherwise)
    return mapped(lambda y, z: xp.where(flags, y, z), *sides)


def each(f: Callable[..., Symbol], *arguments: Sequence[Symbol]) -> Sequence[Symbol]:
    return list(map(f, *arguments))


def summation(f: Callable[..., Any], table: Symbol, width: int) -> Callable[..., Any]:
    steps = table.with_nodes(np.stack(np.split(table.nodes, table.shape[-1] // width, axis=-1)))

    def sums(g: Callable[..., Any]) -> Any:
        def add(k: Symbol, totals: Any) -> Any:
            return mapped(xp.add, totals, g(*f(*steps[k])))

        zeros = mapped(xp.zeros_like, g(*f(*steps[0])))
        totals = repeat(add, zeros, steps.shape[0])
        return mapped(lambda y: xp.sum(y, axis=-1, keepdims=True), totals)

    return sums
