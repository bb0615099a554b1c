"""Finding the rule in which a NaN first appears."""

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import Any

from rules.backends import namespace, require
from rules.core.arguments import is_floating, is_framework_array
from rules.core.tables import Rule
from rules.core.tangents import Dots, Forward, Reverse, Thunk, unthunk
from rules.core.trees import atoms, map_leaves

DEPTH: list[None] = []
"""One entry per open `debug()`. It is global, since a backward pass may run on another thread."""


@contextlib.contextmanager
def debug() -> Iterator[None]:
    """Raise FloatingPointError, with its name, at the first rule that turns finite input into NaN.

    It watches the rules that run or are traced inside the block, and their pullbacks wherever
    those are called.
    """
    DEPTH.append(None)
    try:
        yield
    finally:
        DEPTH.pop()


def _is_finite(x: Any) -> Any:
    if type(x) in (float, complex):
        return x == x  # An infinite number is an option, as in the norm's order.
    flag = namespace(x).all(namespace(x).isfinite(x))
    return flag if is_framework_array(x) else bool(flag)


def _all_finite(*values: Any) -> Any:
    return functools.reduce(
        operator.and_, map(_is_finite, filter(is_floating, atoms(values))), True
    )


def _checked(what: str, finite: Any, result: Any) -> Any:
    def check(x: Any) -> Any:
        if type(x) is Thunk:
            return Thunk(lambda: _checked(what, finite, unthunk(x)))
        has_nan = namespace(x).any(namespace(x).isnan(x))
        broken = finite & (has_nan if is_framework_array(x) else bool(has_nan))
        require(broken ^ True, FloatingPointError(f"{what} turned finite input into NaN"))
        return x

    return map_leaves(check, result, lambda x: type(x) is Thunk or is_floating(x))


def watched(name: str, mode: str, rule: Rule) -> Rule:
    def reverse(*args: Any, **kwargs: Any) -> Reverse:
        (y, pullback), finite = rule(*args, **kwargs), _all_finite(args, kwargs)

        def checked_pullback(y_bar: Any) -> tuple:
            return _checked(f"{name}: the pullback", finite & _all_finite(y_bar), pullback(y_bar))

        return _checked(f"{name}: the rrule", finite, y), checked_pullback

    def forward(dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
        result = rule(dots, *args, **kwargs)
        return _checked(f"{name}: the frule", _all_finite(dots, args, kwargs), result)

    return reverse if mode == "rrule" else forward
