"""The two modes of a `ScalarRule` whose function returns a tuple or a list of results."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules.backends import (
    kind,
    like,
    namespace,
    widened,
)
from rules.backends.arrays import Array
from rules.core.dispatch.tables import table_of
from rules.core.shorthands.slopes import SEQUENCES, count_error, is_sequence, pull, push
from rules.core.values import masks
from rules.core.values.arguments import is_floating
from rules.core.values.spaces import space_of
from rules.core.values.tangents import (
    AbstractZero,
    Dots,
    MissingTangent,
    NoTangent,
    Thunk,
    ZeroTangent,
)
from rules.core.values.trees import is_atom, map_leaves


def _operands_of_several(rule: Any, ys: Any, args: Sequence[Any]) -> list[Any]:
    """`(ys, *args)` as the partials take them, in the precision of the finest result."""
    if not (isinstance(ys, SEQUENCES) and all(map(is_atom, ys))):
        raise TypeError(
            f"{table_of(rule.f).name}: scalar_rule takes several results only in one flat tuple or "
            "list. For another container, register an rrule or an frule."
        )
    wide = map_leaves(widened, ys, is_floating)
    used = [False, *[i not in rule.unread for i in range(1, len(args) + 1)]]
    if not (floats := [*filter(is_floating, wide)]):
        return []
    # A real result comes first, so that a real argument stays real unless all are complex.
    finest = min(floats, key=lambda y: (namespace(y).finfo(y.dtype).eps, kind(y) == "c"))
    return [None if 0 in rule.unread else wide, *rule.operands((None, *args), used, finest)[1:]]


def _slopes(rule: Any, i: int, count: int, operands: Sequence[Any], options: Any) -> list:
    """The partial of each result in argument `i`, with None where it does not depend on it."""
    rs = rule.partials[i](*operands, **options)
    if isinstance(rs, (AbstractZero, MissingTangent)):
        rs = [rs] * count
    if not is_sequence(rs) or len(rs) != count:
        raise count_error(rule.f, count, rs)
    return [None if type(r) in (int, float) and r == 0 else r for r in rs]


def push_several(rule: Any, dots: Dots, ys: Any, args: Sequence[Any], options: Any) -> Any:
    operands, ys_dot = _operands_of_several(rule, ys, args), [ZeroTangent()] * len(ys)
    for i, (partial, dot) in enumerate(zip(rule.partials, dots[1:])):
        if operands and partial and not isinstance(dot, AbstractZero):
            for k, (y, r) in enumerate(zip(ys, _slopes(rule, i, len(ys), operands, options))):
                if r is not None and is_floating(y):
                    undefined = functools.partial(operator.ne, y, y)
                    ys_dot[k] = ys_dot[k] + push(rule.f, r, like(dot, widened(y)), undefined)
    return ys_dot


def pullback_of_several(rule: Any, ys: Any, args: Sequence[Any], options: Any) -> Any:
    operands, spaces = _operands_of_several(rule, ys, args), [*map(space_of, args)]
    nans = [y != y if is_floating(y) else None for y in ys]
    return functools.partial(_pull_several, rule, options, spaces, nans, operands)


def _term(rule: Any, r: Any, y_bar: Array, nans: Any) -> Any:
    return pull(rule.f, r, widened(y_bar), None, lambda: nans)


def _pull_several(
    rule: Any, options: Any, spaces: Any, nans: Any, operands: Any, ys_bar: Any
) -> tuple:
    shapes_differ = len({np.shape(flags) for flags in nans if flags is not None}) > 1

    def cotangent(i: int) -> Any:
        x_bar = ZeroTangent()
        for r, y_bar, flags in zip(_slopes(rule, i, len(nans), operands, options), ys_bar, nans):
            if not (r is None or flags is None or isinstance(y_bar, AbstractZero)):
                term = masks.run_for(y_bar, _term, rule, r, y_bar, flags)
                if shapes_differ:  # The sum would broadcast a smaller term, and count it again.
                    term = spaces[i].reduce(term)
                if type(term) is MissingTangent:
                    return term
                x_bar = x_bar + term
        return x_bar

    return NoTangent(), *[
        Thunk(functools.partial(cotangent, i)) if partial and operands else NoTangent()
        for i, partial in enumerate(rule.partials)
    ]
