"""Loops and branches on symbols. A state is a symbol or a number, or tuples, lists and dicts."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rules.backends.symbolic import namespace as xp
from rules.backends.symbolic.graph import INT32, Node, captured, clock, results
from rules.backends.symbolic.symbols import Symbol, convert, refuse, result_type


def mapped(f: Callable[..., Any], state: Any, *others: Any) -> Any:
    """`f` of corresponding leaves, in the containers of the first state."""
    if isinstance(state, dict):
        return {k: mapped(f, x, *[other[k] for other in others]) for k, x in state.items()}
    if isinstance(state, tuple | list):
        parts = [mapped(f, *xs) for xs in zip(state, *others, strict=True)]
        return getattr(state, "_make", type(state))(parts)
    return None if state is None else f(state, *others)


def leaves(state: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, state)
    return found


def _nodes(state: Any) -> list[Node]:
    return [node for x in leaves(state) for node in x.nodes.flat]


def _filled(state: Any, nodes: Iterator[Node]) -> Any:
    def fill(x: Symbol) -> Symbol:
        return x.with_nodes(np.fromiter(nodes, object, x.nodes.size).reshape(x.nodes.shape))

    return mapped(fill, state)


def _started(x: Any) -> Symbol:
    if isinstance(x, float):
        refuse("a loop must start from arrays, and not from Python floats")
    return x if isinstance(x, Symbol) else convert(x, INT32 if type(x) is int else result_type(x))


def _unchanged(before: Symbol, after: Any) -> Symbol:
    after = after if isinstance(after, Symbol) else xp.full_like(before, after)
    if (after.shape, after.dtype) != (before.shape, before.dtype):
        refuse(f"a loop changes {before.dtype} {before.shape} to {after.dtype} {after.shape}")
    return after


def while_loop(going: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
    """The elements that share a vector step on until none of them is `going`."""
    state = mapped(_started, state)
    first, start = _nodes(state), clock()
    current = [Node("variable", x.dtype) for x in first]
    inside = _filled(state, iter(current))
    condition = going(inside).nodes.item()
    following = _nodes(mapped(_unchanged, inside, step(inside)))
    if (outer := captured([condition, *following], start)) is None:
        refuse("a loop cannot reduce a long row")
    loop = Node("loop", None, [*first, *outer], (first, current, condition, following))
    loop.mixes = any(x.mixes for x in (*first, *following))
    return _filled(state, iter(results(loop, first)))


def repeat(step: Callable[[Any, Any], Any], state: Any, count: int) -> Any:
    return while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, step(*s)), (0, state))[1]


def branch(flags: Symbol, if_all: Callable[[], Any], otherwise: Any, *arrays: Any) -> Any:
    """Each element takes its own side, and `otherwise` runs only for a vector that needs it."""
    if flags.batched and flags.nodes.ndim and not flags.long:
        flags = xp.all(flags, axis=tuple(range(-flags.nodes.ndim, 0)))
    flag = flags.nodes.item()

    def chosen(robust: Any, fast: Any) -> Symbol:
        ndim = max(x.nodes.ndim for x in (robust, fast) if isinstance(x, Symbol))
        return xp.where(flags.with_nodes(np.full((1,) * ndim, flag)), fast, robust)

    usual, start = if_all(), clock()
    both = mapped(chosen, otherwise(*arrays), usual)
    if (outer := captured(_nodes(both), start)) is None:
        return both
    plain = _nodes(mapped(lambda y, x: xp.where(True, x, y), both, usual))
    plain = [select.args[1] for select in plain]
    region = Node("branch", None, [flag, *plain, *outer], (flag, plain, _nodes(both)))
    return _filled(both, iter(results(region, plain)))


def with_repair(fast: Any, robust: Any, arrays: Sequence[Any], options: Any, heavy: bool) -> Any:
    y = fast(*arrays, **options)
    return branch(xp.isfinite(y), lambda: y, functools.partial(robust, **options), *arrays)
