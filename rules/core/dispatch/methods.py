"""A list of methods, from which plum chooses by the types of the arguments."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from rules.core.values.registry_version import RegistryVersion

Rule = Callable[..., Any]


def opted_out(*args: Any) -> None:
    """The placeholder that `opt_out` registers as a rule, to say that there is none on purpose."""


def signature_of(method: Rule, types: Sequence[Any] | None, *, skip: int = 0) -> Any:
    """plum's signature of a method, without its first `skip` parameters."""
    import plum

    if method is opted_out:
        return plum.Signature(*(types or ())[skip:], varargs=object, precedence=1)
    whole = plum.Signature(*types) if types else plum.Signature.from_callable(method)
    return plum.Signature(*whole.types[skip:], varargs=whole.varargs)


class Methods:
    """The kernels of one function, or its rules in one mode."""

    _lock = threading.RLock()

    def __init__(self, name: str) -> None:
        self.name = name
        self.rules: list[tuple[Rule, Sequence[Any] | None]] = []
        self.sources: list[Any] = []
        """The functions that their authors wrote."""
        self.any = False
        self._dispatcher: Any = None
        self._known = 0

    def add(self, rule: Rule, types: Sequence[Any] | None, sources: Sequence[Any] = ()) -> None:
        """Add a method, which is chosen by `types` if they are given, and else by its annotations.

        If a shorthand built the rule, `sources` are the functions that its author supplied.
        """
        with self._lock:
            self.rules.append((rule, types))
            self.sources += filter(None, sources or [rule])
            self.any |= rule is not opted_out
            RegistryVersion.advance()

    def _dispatching(self) -> Any:
        import plum  # It takes longer to import than all the rest.

        with self._lock:
            if self._dispatcher is None:
                self._dispatcher = plum.Function(self.rules[0][0])
                self._dispatcher.__name__ = self.name
                plum.Function._instances.remove(self._dispatcher)  # It would live for ever.
            for rule, types in self.rules[self._known :]:
                self._known += 1
                self._dispatcher.register(rule, signature_of(rule, types))
            return self._dispatcher

    def only(self, keeps: Callable[..., bool]) -> "Methods":
        """A copy with the methods for which `keeps(method, types)` holds."""
        rest = Methods(self.name)
        rest.rules = [m for m in self.rules if keeps(*m)]
        rest.sources, rest.any = self.sources, self.any
        return rest

    def listed(self) -> list[Any]:
        """plum's methods, each with a `signature` and an `implementation`."""
        with self._lock:
            return list(self._dispatching().methods) if self.rules else []

    def go_by_types(self) -> bool:
        """Whether no annotation depends on values, so that a choice may be cached by type."""
        return all(method.signature.is_faithful for method in self.listed())

    def choose(self, args: tuple[Any, ...]) -> Rule | None:
        """The most specific method."""
        if not self.rules:
            return None
        import plum

        with self._lock:
            try:
                return self._dispatching().resolve_method(args)[0]
            except plum.NotFoundLookupError:
                return None

    def signature(self, rule: Rule, args: tuple[Any, ...], skip: int = 0) -> Any:
        """The signature by which `rule` matches `args`, with one type for each after `skip`."""
        import plum

        found = (m.signature for m in self.listed() if m.implementation is rule)
        signature = min(s for s in found if s.match(args))
        return plum.Signature(*signature.expand_varargs(len(args))[skip:])
