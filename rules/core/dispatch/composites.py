"""Rules for a function that is written in terms of other functions with rules.

A framework differentiates such a function by itself, primitive by primitive. `rrule` and `frule`
have no framework to lean on, so they run the body on boxes, which chain the primitives' rules.
"""

import functools
from typing import Any

from rules.core.dispatch.tables import NoRuleError, Rule, Table, format_hint
from rules.core.tracing.boxes import Box, gather, is_box, is_data, untraced
from rules.core.values.arguments import describe, is_floating
from rules.core.values.nesting import nest, spread
from rules.core.values.tangents import Dots, Forward, NoTangent, Reverse, Thunk
from rules.core.values.trees import Node, Slot, flatten, rebuild

__all__ = ["check_arguments", "derive", "untraced"]


def _is_array_or_floating(value: Any) -> bool:
    return is_data(value) and type(value) is not int


def _flatten_data(table: Table, args: tuple[Any, ...]) -> tuple[list[Any], list[Any]]:
    """Integers may be indices or axes, unless the annotation admits arrays or they come first."""
    parameters, leaves, skeletons = table.parameters, list[Any](), []
    for i, a in enumerate(args):
        is_leaf = _is_array_or_floating if i == 0 else is_floating
        is_leaf = is_data if parameters.array_hint(i) else is_leaf
        is_leaf = _is_array_or_floating if i >= len(parameters.names) else is_leaf
        skeletons.append(a if i in parameters.options else flatten(a, leaves, is_leaf))
    return skeletons, leaves


def _run(table: Table, skeletons: list[Any], boxes: list[Box], kwargs: dict[str, Any]) -> Any:
    """The result, its skeleton, and its boxes."""
    assert table.body is not None
    outputs: list[Box] = []
    skeleton = flatten(
        table.body(*[rebuild(s, boxes) for s in skeletons], **kwargs), outputs, is_box
    )
    return rebuild(skeleton, [box.value for box in outputs]), skeleton, outputs


def _rrule(table: Table, /, *args: Any, **kwargs: Any) -> Reverse:
    skeletons, leaves = _flatten_data(table, args)
    trace, uses = object(), [list[Any]() for _ in leaves]
    boxes = [Box(trace, x, uses=u) for x, u in zip(leaves, uses)]
    y, skeleton, outputs = _run(table, skeletons, boxes, kwargs)
    count = len(outputs)
    for i, box in enumerate(outputs):
        box.uses.append(lambda sweep, i=i: sweep[trace][i])

    def pullback(y_bar: Any) -> tuple[Any, ...]:
        sweep = {trace: spread([skeleton], [y_bar], [True] * count)}
        bars = [Thunk(lambda u=u: nest(Slot(0), [gather(u, sweep)])) for u in uses]  # type: ignore[misc]
        return NoTangent(), *[
            nest(s, bars) if type(s) in (Slot, Node) else NoTangent() for s in skeletons
        ]

    return y, pullback


def _frule(table: Table, dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
    skeletons, leaves = _flatten_data(table, args)
    trace, flat = object(), spread(skeletons, dots[1:], [True] * len(leaves))
    boxes = [x if dot is None else Box(trace, x, dot=dot) for x, dot in zip(leaves, flat)]
    y, skeleton, outputs = _run(table, skeletons, boxes, kwargs)
    return y, nest(skeleton, [box.dot for box in outputs])


def check_arguments(table: Table, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raise if a parameter that is annotated as an array, or as None, is given something else."""
    if not (table.body or table.has_methods):
        return
    for i, value in enumerate(table.bind(args, kwargs)[0]):
        hint = table.parameters.array_hint(i)
        if value is not None and table.parameters.annotations[i : i + 1] == [None]:
            raise NoRuleError(f"{table.name}: no rule covers {table.parameters.names[i]}=")
        if hint and not isinstance(value, hint):
            raise NoRuleError(
                f"{table.name}: the argument {table.parameters.names[i]!r} must be a dense array "
                f"({format_hint(hint)}), not {describe(value)}"
            )


def derive(table: Table, mode: str, args: tuple[Any, ...]) -> Rule:
    """The rule that follows from the table's body."""
    check_arguments(table, args, {})
    return functools.partial(_rrule if mode == "rrule" else _frule, table)
