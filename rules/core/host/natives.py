"""The kernels and rules that a host primitive has for one framework's own arrays."""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

import numpy as np

from rules.backends import backend_of, floating, like
from rules.backends.arrays import LIBRARY, Array
from rules.core.dispatch.methods import Methods, Rule, opted_out
from rules.core.values.arguments import is_floating, is_framework_array, is_numeric
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.trees import atoms, map_leaves

Args = tuple[Any, ...]


def _libraries(hint: Any) -> Iterator[str]:
    """The libraries whose arrays an annotation names."""
    for member in get_args(hint):
        yield from _libraries(member)
    if isinstance(hint, type) and not get_args(hint):
        library = hint.library if Array in hint.__mro__ else LIBRARY[hint]  # type: ignore[attr-defined]
        yield from [library] if library else []


def libraries_named(method: Rule, types: Any = None) -> set[str]:
    """The frameworks that the annotations name, and "numpy" if the method also suits the host."""
    parameters = inspect.signature(method, eval_str=True).parameters.values()
    named = [set(_libraries(hint)) for hint in types or [p.annotation for p in parameters]]
    suits_host = all("numpy" in libraries for libraries in named if libraries)
    return set[str]().union(*named) - {"numpy"} | ({"numpy"} if suits_host else set())


def _as_array(x: Any, args: Args) -> Array:
    """A Python number or a NumPy array as an array of the framework of `args`."""
    arrays = [*filter(is_framework_array, atoms(args))]
    if is_floating(x) and not hasattr(x, "dtype"):
        return like(x, floating(next(filter(is_floating, arrays), arrays[0])))
    backend = backend_of(*arrays)
    return backend.from_numpy(np.array(x), backend.device(*arrays))


def _converted(argument: Any, convert: Rule) -> Any:
    """`argument` with `convert` applied to its numbers and NumPy arrays.

    An integer inside a container is left as it is, since it may be a size or an axis.
    """

    def is_converted(x: Any) -> bool:
        return is_numeric(x) and not is_framework_array(x) and (type(x) is not int or x is argument)

    return map_leaves(convert, argument, is_converted)


class Match(NamedTuple):
    """A method, and the positions of the arguments that it needs converted."""

    method: Rule
    positions: list[int]
    signature: Any

    def precedes(self, other: "Match") -> bool:
        if self.method is opted_out and other.method is not opted_out:
            return not other.precedes(self)
        if len(self.positions) != len(other.positions):
            return len(self.positions) < len(other.positions)
        return bool(self.signature < other.signature)


class Natives:
    """The native kernels of one function, or its native rules in one mode.

    `skip` is the number of parameters before the function's own.
    """

    def __init__(self, name: str, skip: int = 0) -> None:
        self.name, self.skip = name, skip
        self.by_library: dict[str, Methods] = {}
        self._cache: dict[Any, tuple[int, list[Match]]] = {}

    def add(self, method: Rule, types: Any, libraries: set[str]) -> None:
        for library in libraries - {"numpy"}:
            self.by_library.setdefault(library, Methods(self.name)).add(method, types)

    def matches(self, args: Args) -> list[Match]:
        """The methods that take the complete `args`, the most specific first."""
        if not (self.by_library and (arrays := [*filter(is_framework_array, atoms(args))])):
            return []
        if (methods := self.by_library.get(LIBRARY[type(arrays[0])] or "")) is None:
            return []
        key, version = (methods, *map(type, args)), RegistryVersion.number
        if (known := self._cache.get(key)) and known[0] == version:
            return known[1]
        left = [found for m in methods.listed() if (found := self._match(m, args, arrays[0]))]
        ranked = []
        while left:
            ranked.append(next(a for a in left[::-1] if not any(b.precedes(a) for b in left)))
            left = [a for a in left if a is not ranked[-1]]
        if methods.go_by_types():
            self._cache[key] = version, ranked
        return ranked

    def _match(self, listed: Any, args: Args, array: Array) -> Match | None:
        import plum

        signature, given = listed.signature, [*[()] * self.skip, *args]
        hints = signature.expand_varargs(len(given))
        positions = [
            i for i, x in enumerate(given[: len(hints)]) if not plum.isinstance(x, hints[i])
        ]
        if listed.implementation is opted_out:
            return (
                Match(opted_out, [], plum.Signature(*hints)) if signature.match((*given,)) else None
            )
        for i in positions:
            given[i] = _converted(given[i], lambda _: array)
        if signature.match(tuple(given)):
            return Match(listed.implementation, positions, signature)
        return None

    def opts_out(self, args: Args) -> bool:
        return any(match.method is opted_out for match in self.matches(args))

    def run(self, args: Args, kwargs: dict[str, Any]) -> Any:
        """The result of the first method that serves this call, or else `NotImplemented`."""
        for method, positions, _ in self.matches(args[self.skip :]):
            if method is opted_out:
                break
            given = [*args]
            for i in positions:
                given[i] = _converted(args[i], lambda x: _as_array(x, args[self.skip :]))
            if (result := method(*given, **kwargs)) is not NotImplemented:
                return result
        return NotImplemented
