"""Rules for a function that is written in terms of other functions with rules.

A framework differentiates such a body by itself, primitive by primitive. So does `rrule`, through
the config of the arguments. Our own bodies call nothing but primitives, so the tracer chains their
rules on any library's arrays, which is quicker and keeps each cotangent lazy.
"""

import functools
from typing import Any

from rules.backends import floating
from rules.backends.arrays import LIBRARY
from rules.core.dispatch.methods import Rule
from rules.core.dispatch.tables import Table, is_ours
from rules.core.frameworks.adapters import ADAPTERS, TRACED
from rules.core.frameworks.configs import config_for, frule_via_ad, rrule_via_ad
from rules.core.values.arguments import describe, is_data, is_floating
from rules.core.values.nesting import nest, spread
from rules.core.values.tangents import (
    Dots,
    Forward,
    NoTangent,
    Reverse,
    is_zero,
    not_implemented,
)
from rules.core.values.trees import Node, Slot, atoms, flatten, is_record, opener, rebuild


def _is_array_or_floating(value: Any) -> bool:
    return is_data(value) and type(value) is not int


def _flatten_data(table: Table, args: tuple[Any, ...]) -> tuple[list[Any], list[Any]]:
    """The skeletons of the arguments, and the leaves that the tracer is to follow.

    An integer may be an index or an axis, so it counts as data only where the parameter's
    annotation admits arrays. An integer array also counts in the first argument, and in `*args`.
    """
    parameters, leaves, skeletons = table.parameters, list[Any](), []
    for i, a in enumerate(args):
        is_leaf = _is_array_or_floating if i == 0 else is_floating
        is_leaf = is_data if parameters.array_hint(i) else is_leaf
        is_leaf = _is_array_or_floating if i >= len(parameters.names) else is_leaf
        is_leaf = is_floating if is_record(type(a)) else is_leaf
        skeletons.append(a if i in parameters.options else flatten(a, leaves, is_leaf))
    return skeletons, leaves


class _Body:
    """A call of a built-in composite's body, as a function between flat lists of arrays."""

    def __init__(self, table: Table, body: Rule, args: Any, kwargs: dict[str, Any]) -> None:
        self.body, self.kwargs = body, kwargs
        self.skeletons, self.leaves = _flatten_data(table, args)

    def __call__(self, leaves: list[Any]) -> list[Any]:
        outputs: list[Any] = []
        y = self.body(*[rebuild(s, leaves) for s in self.skeletons], **self.kwargs)
        self.output = flatten(y, outputs, lambda x: LIBRARY[type(x)] == TRACED)
        return outputs


def _chained_rrule(table: Table, body: Rule, /, *args: Any, **kwargs: Any) -> Reverse:
    f = _Body(table, body, args, kwargs)
    outputs, pull = ADAPTERS[TRACED].chain_rrules(f, f.leaves)
    output, skeletons, count = f.output, f.skeletons, len(outputs)

    def pullback(y_bar: Any) -> tuple[Any, ...]:
        bars = pull(spread([output], [y_bar], [True] * count))
        return NoTangent(), *[
            nest(s, bars) if type(s) in (Slot, Node) else NoTangent() for s in skeletons
        ]

    return rebuild(output, outputs), pullback


def _chained_frule(table: Table, body: Rule, dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
    f = _Body(table, body, args, kwargs)
    tangents = spread(f.skeletons, dots[1:], [True] * len(f.leaves))
    outputs, y_dots = ADAPTERS[TRACED].chain_frules(f, f.leaves, tangents)
    return rebuild(f.output, outputs), nest(f.output, y_dots)


def _unreachable(table: Table, value: Any) -> Any:
    """A `not_implemented` tangent if `value` has arrays in an object we cannot open, else None."""
    for x in atoms(value):
        held = () if callable(x) or LIBRARY[type(x)] else getattr(x, "__dict__", {}).values()
        if any(LIBRARY[type(v)] and is_floating(v) for v in held):
            return not_implemented(
                f"{table.name} cannot see into a {describe(x)}. Make it a dataclass, or call "
                "`register_container`."
            )
    return None


def _as_real(table: Table, args: tuple[Any, ...]) -> list[Any]:
    """The arguments with integer data made floating, which a framework can differentiate."""
    hints = map(table.parameters.array_hint, range(len(args)))
    return [
        floating(x) if h and LIBRARY[type(x)] and is_data(x) else x for x, h in zip(args, hints)
    ]


def _rrule_by_config(table: Table, body: Rule, /, *args: Any, **kwargs: Any) -> Reverse:
    y, pull = rrule_via_ad(config_for(table.name, args), body, *_as_real(table, args), **kwargs)
    missing = [None, *[_unreachable(table, x) for x in args]]
    return y, lambda y_bar: tuple(m or bar for m, bar in zip(missing, pull(y_bar, lazy=True)))


def _frule_by_config(table: Table, body: Rule, dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
    for x, dot in zip(args, dots[1:]):
        if not is_zero(dot) and (missing := _unreachable(table, x)):
            missing.refuse()
    config = config_for(table.name, args)
    return frule_via_ad(config, dots, body, *_as_real(table, args), **kwargs)


def _holds_user_code(value: Any) -> bool:
    if (open_ := opener(cls := type(value))) is None:
        return callable(value) or (hasattr(value, "shape") and not LIBRARY[cls])
    return not (is_ours(cls) or cls in (tuple, list, dict)) or any(
        map(_holds_user_code, open_(value)[1])
    )


def runs_user_code(body: Rule, args: tuple[Any, ...]) -> bool:
    """Whether a body may run a user's code: its own, or that of a part of one of our types."""
    ours = [x for x in args if is_ours(type(x)) and opener(type(x))]
    return not is_ours(body) or any(map(_holds_user_code, ours))


def derive(table: Table, body: Rule, mode: str, args: tuple[Any, ...]) -> Rule:
    """The rule in `mode` that follows from `body`.

    The tracer chains the rules in a built-in body. A body that may run a user's code is
    differentiated by the framework.
    """
    if not (runs_user_code(body, args) or (table.is_user_code and body is table.body)):
        return functools.partial(_chained_rrule if mode == "rrule" else _chained_frule, table, body)
    return functools.partial(_rrule_by_config if mode == "rrule" else _frule_by_config, table, body)
