"""Both modes of a function, from the linear map by which each argument moves its result."""

import dis
import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from rules.backends import narrowed, widened
from rules.backends.arrays import LIBRARY, Array
from rules.core.dispatch.tables import table_of
from rules.core.values.arguments import is_floating
from rules.core.values.tangents import (
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
    add_tangents,
    is_zero,
)
from rules.core.values.trees import ArrayFree, map_leaves

Partial = Callable[..., Any] | None


class Map(NamedTuple):
    """A partial derivative: what it does to a tangent, and its adjoint if that is another map."""

    push: Callable[[Array], Any]
    pull: Callable[[Array], Any] | None = None


def _mentioned(f: FunctionType) -> set[Any]:
    values = (instruction.argval for instruction in dis.get_instructions(f))
    return {name for value in values for name in (value if isinstance(value, tuple) else [value])}


def _reads_option(partial: Partial, name: str) -> bool:
    if not isinstance(partial, FunctionType):
        return partial is not None
    return bool({name, inspect.getfullargspec(partial).varkw or name} & _mentioned(partial))


def parameters_read(partial: Partial, count: int) -> list[bool]:
    """For each of a function's first parameters, whether its body may mention it."""
    if not isinstance(partial, FunctionType):
        return [partial is not None] * count
    code, names = partial.__code__, _mentioned(partial)
    places = [*code.co_varnames[: code.co_argcount]]
    if code.co_flags & inspect.CO_VARARGS:
        places += [code.co_varnames[code.co_argcount + code.co_kwonlyargcount]] * count
    return [name in names for name in places[:count]] + [False] * (count - len(places))


def with_arity(method: Callable[..., Any], count: int) -> Callable[..., Any]:
    """`method`, with a signature of `count` positional parameters and any keywords.

    A rule needs one because plum dispatches on it, and a C function's table takes its parameters
    from it.
    """
    rule: Any = functools.partial(method)
    rule.__name__ = rule.__qualname__ = method.__name__
    positional = inspect.Parameter.POSITIONAL_ONLY
    parameters = [inspect.Parameter(f"x{i}", positional) for i in range(count)]
    options = inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)
    rule.__dict__["__signature__"] = inspect.Signature([*parameters, options])
    return rule


def _is_half(x: Any) -> bool:
    return bool(LIBRARY[type(x)]) and x.dtype.itemsize == 2 and is_floating(x)


def _wide(value: Any) -> Any:
    if LIBRARY[type(value)]:
        return widened(value) if value.dtype.itemsize == 2 and is_floating(value) else value
    return map_leaves(widened, value, _is_half)


class _Partials(ArrayFree):
    def __init__(self, f: Callable[..., Any], maps: Sequence[Partial]) -> None:
        self.f, self.maps = f, maps

    @functools.cached_property
    def needed(self) -> list[bool]:
        """For the result and then each argument, whether any map reads it.

        The others are dropped, since torch would save everything that the pullback holds.
        """
        reads = [parameters_read(m, len(self.maps) + 1) for m in self.maps]
        return [any(column) for column in zip(*reads)]

    @functools.cached_property
    def unread(self) -> list[str]:
        """The `Known` options that no map reads."""
        known = table_of(self.f).parameters.known
        return [name for name in known if not any(_reads_option(m, name) for m in self.maps)]

    def _evaluate(self, args: Sequence[Any], options: Any) -> tuple[Any, list[Any]]:
        """The result, and what to keep for the maps. An argument is widened again when read."""
        wide = [_wide(x) if m else x for x, m in zip(args, self.maps)]
        y = result = self.f(*wide, **options)
        if any(w is not x for w, x in zip(wide, args)):
            data = [x for x, m in zip(args, self.maps) if m and x is not None]
            result = map_leaves(lambda part: narrowed(part, *data), y, is_floating)
        return result, [x if flag else None for x, flag in zip((y, *args), self.needed)]

    def partial(self, i: int, given: Sequence[Any], options: Any) -> Any:
        y, *args = given
        args = [
            (widened if LIBRARY[type(x)] else _wide)(x) if m else x for x, m in zip(args, self.maps)
        ]
        return self.maps[i](y, *args, **options)  # type: ignore[misc]

    def rrule(self, *args: Any, **options: Any) -> Reverse:
        y, given = self._evaluate(args, options)
        options.update(dict.fromkeys(self.unread))
        return y, functools.partial(_pullback, self, options, given)

    def frule(self, dots: Dots, *args: Any, **options: Any) -> Forward:
        (y, given), y_dot = self._evaluate(args, options), ZeroTangent()
        for i, dot in enumerate(dots[1:]):
            if self.maps[i] and not is_zero(dot):
                r = self.partial(i, given, options)
                y_dot = add_tangents(y_dot, r.push(_wide(dot)) if type(r) is Map else r)
        return y, y_dot


def _cotangent(rule: _Partials, i: int, given: Sequence[Any], options: Any, y_bar: Any) -> Any:
    r = rule.partial(i, given, options)
    return (r.pull or r.push)(y_bar) if type(r) is Map else r


def _pullback(rule: _Partials, options: Any, given: Sequence[Any], y_bar: Any) -> tuple:
    y_bar = _wide(y_bar)
    return NoTangent(), *[
        Thunk(functools.partial(_cotangent, rule, i, given, options, y_bar)) if m else NoTangent()
        for i, m in enumerate(rule.maps)
    ]


def partials(f: Callable[..., Any], *maps: Partial, types: Sequence[Any] | None = None) -> None:
    """Register both rules of `f`, from one function or None per positional parameter.

    `maps[i](y, *args, **options)` returns the `Map` by which `args[i]` moves `y`, or a zero, or
    `not_implemented`. It runs only for a derivative that is wanted, sees half precision as single,
    and what it does not mention is not kept. `types` default to the annotations of `f`.
    """
    table = table_of(f)
    if not maps or not all(m is None or callable(m) for m in maps):
        raise TypeError(f"partials: give one function or None per argument of {table.name}")
    rule = _Partials(f, maps)
    types = types or [table.declared_type(i) for i in range(len(maps))]
    table.rrules.add(with_arity(rule.rrule, len(maps)), types, maps)
    table.frules.add(with_arity(rule.frule, len(maps) + 1), [tuple, *types], maps)
