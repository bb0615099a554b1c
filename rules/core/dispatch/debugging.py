"""Finding the rule in which a NaN, an infinite derivative or a convention first appears."""

import contextlib
import functools
import operator
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rules.backends import BACKENDS, as_array, detach, namespace, require
from rules.core.dispatch.methods import Rule
from rules.core.dispatch.tables import Table, is_ours
from rules.core.values.arguments import is_floating, is_framework_array, is_numeric
from rules.core.values.tangents import Dots, Forward, Reverse, Thunk, is_zero, unthunk
from rules.core.values.trees import atoms, map_leaves


class Watch(NamedTuple):
    """The state of `debug` on one thread."""

    strict: bool
    name: str | None = None
    """The built-in function that is running, whose name goes on errors in those that it calls."""
    in_rule: bool = False
    """Whether that function's own rule is running. `strict` judges it whole, not call by call."""


class _Local(threading.local):
    watch: Watch | None = None


LOCAL = _Local()
DEPTH: list[None] = []
"""Empty unless some thread is watching. It is quicker to read than `LOCAL`."""


@contextlib.contextmanager
def watching(watch: Watch | None) -> Iterator[None]:
    outer, LOCAL.watch = LOCAL.watch, watch
    DEPTH.append(None)
    try:
        yield
    finally:
        DEPTH.pop()
        LOCAL.watch = outer


@contextlib.contextmanager
def debug(*, strict: bool = False) -> Iterator[None]:
    """Raise FloatingPointError, with its name, at the first rule that turns finite input into NaN.

    With `strict`, also wherever a derivative that is asked for is infinite or a convention. It
    watches the calls that this thread makes inside the block, and their derivatives wherever those
    are taken.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(watching(Watch(bool(strict))))
        if sys.modules.get("jax"):
            stack.enter_context(BACKENDS["jax"].compiling_apart(bool(strict)))
        yield


def named(table: Table, f: Rule) -> Rule:
    """`f`, made to report what `debug` finds under the table's name, if that is a built-in's."""
    if (watch := LOCAL.watch) is None or watch.name or not _is_built_in(table):
        return f
    return watching(watch._replace(name=table.name))(f)


def _is_built_in(table: Table) -> bool:
    return is_ours(table.body or table.function) and not table.is_user_code


def _flag(test: str, x: Any) -> Any:
    """Whether any entry passes a test of the array API."""
    flag = namespace(x).any(getattr(namespace(x), test)(x))
    return flag if is_framework_array(x) else bool(flag)


def _is_finite(x: Any) -> Any:
    if type(x) in (float, complex):
        return x == x  # An infinite number is an option, as in the norm's order.
    return (_flag("isnan", x) | _flag("isinf", x)) ^ True


def _all_finite(*values: Any) -> Any:
    return functools.reduce(
        operator.and_, map(_is_finite, filter(is_floating, atoms(values))), True
    )


def _checked(what: str, finite: Any, result: Any, strict: bool = False) -> Any:
    def check(x: Any) -> Any:
        if type(x) is Thunk:
            return Thunk(lambda: _checked(what, finite, unthunk(x), strict))
        for test, fault in [("isnan", "NaN"), ("isinf", "an infinite derivative")][: 1 + strict]:
            error = FloatingPointError(f"{what} turned finite input into {fault}")
            require((finite & _flag(test, x)) ^ True, error)
        return x

    return map_leaves(check, result, lambda x: type(x) is Thunk or is_floating(x))


def _refuse_kink(name: str, table: Table, i: int, y: Any, args: Sequence[Any], kwargs: Any) -> None:
    if i < len(table.kinks) and (test := table.kinks[i]):
        y, (x, *others) = map_leaves(detach, (y, args), is_framework_array)
        flags = as_array(test(y, as_array(x), *others, **kwargs))
        message = f"{name}: there is no derivative here, and the rule would give a convention"
        require(~flags, FloatingPointError(message))


def _ones(tangent: Any) -> Any:
    """Ones in place of a tangent, to probe for an infinite slope that a zero would hide."""
    return namespace(tangent).ones_like(tangent) if is_numeric(tangent) else tangent


def watched(table: Table, mode: str, rule: Rule) -> Rule:
    """`rule`, wrapped in the checks of `debug` if that is on in the calling thread."""
    if (watch := LOCAL.watch) is None:
        return rule
    built_in, strict = _is_built_in(table), watch.strict and not watch.in_rule
    name = (built_in and watch.name) or table.name
    inside = watching(watch._replace(name=name, in_rule=True) if built_in else watch)

    def reverse(*args: Any, **kwargs: Any) -> Reverse:
        (y, pullback), finite = inside(rule)(*args, **kwargs), _all_finite(args, kwargs)
        what, pullback = f"{name}: the pullback", inside(pullback)

        def checked(i: int, y_bar: Any, bar: Any) -> Any:
            if strict:
                _refuse_kink(name, table, i, y, args, kwargs)
                if is_numeric(y_bar):
                    _checked(what, finite, inside(unthunk)(pullback(_ones(y_bar))[1 + i]), True)
            bar = inside(unthunk)(bar)
            return _checked(what, finite & _all_finite(y_bar), bar, watch.strict)

        def checked_pullback(y_bar: Any) -> Any:
            if not isinstance(bars := pullback(y_bar), (tuple, list)):
                return bars
            lazy = [functools.partial(checked, i, y_bar, bar) for i, bar in enumerate(bars[1:])]
            return *bars[:1], *map(Thunk, lazy)

        return _checked(f"{name}: the rrule", finite, y), checked_pullback

    def forward(dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
        y, y_dot = inside(rule)(dots, *args, **kwargs)
        what, finite = f"{name}: the frule", _all_finite(dots, args, kwargs)
        if strict:
            for i in (i for i, dot in enumerate(dots[1:]) if not is_zero(dot)):
                _refuse_kink(name, table, i, y, args, kwargs)
            _checked(what, finite, inside(rule)((*map(_ones, dots),), *args, **kwargs)[1], True)
        return _checked(what, finite, y), _checked(what, finite, y_dot, watch.strict)

    return reverse if mode == "rrule" else forward
