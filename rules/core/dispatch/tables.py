"""Each function's methods, and how a function is found."""

import functools
import importlib
import inspect
import sys
import threading
from collections.abc import Callable, Sequence
from types import FunctionType, UnionType
from typing import Any, get_args

from rules.backends.arrays import Array, Known, Option
from rules.core.values.arguments import CARRIERS, describe
from rules.core.values.trees import ArrayFree

Rule = Callable[..., Any]


class NoRuleError(TypeError):
    """No rule matches the function and the types of its arguments."""


def opted_out(*args: Any) -> None:
    """The method that stands where a function has no rule on purpose."""


class Parameters:
    """What the core needs of a function's signature."""

    def __init__(self, signature: inspect.Signature) -> None:
        self.signature = signature
        positional = [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.names = [p.name for p in positional]
        self.annotations = [p.annotation for p in positional]
        self.defaults = tuple(p.default for p in positional)
        self.required = sum(p.default is p.empty for p in positional)
        kinds = {p.kind for p in signature.parameters.values()}
        self.variadic = inspect.Parameter.VAR_POSITIONAL in kinds
        self.keywords = {n for n, p in signature.parameters.items() if p.kind == p.KEYWORD_ONLY}
        self.known = {n for n, p in signature.parameters.items() if p.annotation is Known}
        self.options = [i for i, hint in enumerate(self.annotations) if hint is Option]

    def array_hint(self, position: int) -> Any:
        """The annotation of a parameter that is declared to take arrays, else None."""
        hint = self.annotations[position] if position < len(self.names) else None
        members = get_args(hint) if isinstance(hint, UnionType) else [hint]
        return hint if Array in members else None


class Methods:
    """The rules of one function in one mode."""

    _lock = threading.RLock()
    edition = 0
    """How many rules have been registered, for any function."""

    def __init__(self) -> None:
        self.rules: list[tuple[Rule, Sequence[Any] | None]] = []
        self.by_types: dict[tuple[type, ...], Rule | None] = {}
        self._dispatcher: Any = None
        self._known = 0
        self.any = False

    def add(self, rule: Rule, types: Sequence[Any] | None) -> None:
        with self._lock:
            self.rules.append((rule, types))
            self.by_types = {}
            Methods.edition += 1
            self.any |= rule is not opted_out

    def dispatcher(self, name: str) -> Any:
        import plum  # It takes longer to import than all the rest.

        with self._lock:
            if self._dispatcher is None:
                self._dispatcher = plum.Function(self.rules[0][0])
                self._dispatcher.__name__ = name
                plum.Function._instances.remove(self._dispatcher)  # It would live for ever.
            for rule, types in self.rules[self._known :]:
                self._known += 1
                if rule is opted_out:
                    signature = plum.Signature(*types or (), varargs=object, precedence=1)
                elif types:
                    signature = plum.Signature(*types)
                else:
                    signature = plum.Signature.from_callable(rule)
                self._dispatcher.register(rule, signature)
            return self._dispatcher

    def resolve(self, name: str, args: tuple[Any, ...]) -> Rule | None:
        """The most specific rule. It is cached unless some annotation depends on values."""
        if not self.rules:
            return None
        import plum

        with self._lock:
            dispatcher = self.dispatcher(name)
            try:
                rule = dispatcher.resolve_method(args)[0]
            except plum.NotFoundLookupError:
                return None
            if all(method.signature.is_faithful for method in dispatcher.methods):
                self.by_types[tuple(map(type, args))] = rule
            return rule


class Table(ArrayFree):
    """The rules of one function.

    `body`, if there is one, computes the function from other functions that have rules, and
    answers wherever no method does.
    """

    call_type: Any = None
    """What an adapter is given in place of a plain `Call`."""

    def __init__(self, function: Any, name: str | None = None) -> None:
        self.function = function
        self.name: str = name or getattr(function, "__name__", type(function).__name__)
        self.rrules, self.frules = Methods(), Methods()
        self.body: Rule | None = None
        self.opts_out = self.is_constant = self.is_elementwise = False
        self.wrapped: Any = None
        self.kinks: Sequence[Rule | None] = ()
        self.known: dict[tuple[type, ...], Any] = {}
        self.is_foreign = False
        """Whether the kernel runs a user's code, which may read or change anything."""

    def methods(self, mode: str) -> Methods:
        return self.rrules if mode == "rrule" else self.frules

    @property
    def has_methods(self) -> bool:
        return self.rrules.any or self.frules.any

    @functools.cached_property
    def parameters(self) -> Parameters:
        """Those of the function. A C function has none, or has `out`, so its first rule's serve."""
        source = self.body or self.function
        if inspect.isfunction(inspect.unwrap(source)):
            return Parameters(inspect.signature(source))
        methods, skip = (self.rrules, 0) if self.rrules.any else (self.frules, 1)
        rule = next(rule for rule, _ in methods.rules if rule is not opted_out)
        return Parameters(inspect.Signature([*inspect.signature(rule).parameters.values()][skip:]))

    def declared_type(self, position: int) -> Any:
        """The annotation of a primitive's parameter if it admits arrays, else `object`."""
        kernel = getattr(self.function, "__wrapped__", None)
        return (kernel and Parameters(inspect.signature(kernel)).array_hint(position)) or object

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Move the keywords that can be positional into `args`, up to the last one given."""
        if not (self.body or (kwargs and self.has_methods)):
            return args, kwargs
        parameters = self.parameters
        names = parameters.names
        fits = parameters.required <= len(args) and (len(args) <= len(names) or parameters.variadic)
        if fits and kwargs.keys() <= parameters.keywords:
            return args, kwargs
        try:
            bound = parameters.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise NoRuleError(f"{self.name}: no rule covers this call: {error}") from None
        if kwargs.keys().isdisjoint(names):
            return args, kwargs
        count = 1 + max(i for i, name in enumerate(names) if name in bound.arguments)
        bound.apply_defaults()
        return bound.args[:count], {k: v for k, v in kwargs.items() if k not in names}

    def complete(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Append the defaults, so that a rule always sees every positional parameter."""
        if not (self.body or self.has_methods) or len(args) < self.parameters.required:
            return args
        return args + self.parameters.defaults[len(args) :]

    def find(self, mode: str, args: tuple[Any, ...]) -> Rule | None:
        """The method for the complete arguments, if any."""
        methods = self.methods(mode)
        if mode == "frule":
            args = ((), *args)
        return methods.by_types.get(tuple(map(type, args))) or methods.resolve(self.name, args)

    def answers(self, args: tuple[Any, ...]) -> bool:
        """Whether a method of either mode matches."""
        args = self.complete(args)
        return bool(self.find("rrule", args) or self.find("frule", args))

    def signatures(self, mode: str) -> list[str]:
        methods = self.methods(mode)
        found = [
            _format(self.name, m.signature.types[mode == "frule" :], m.signature.has_varargs)
            for m in (methods.dispatcher(self.name).methods if methods.rules else ())
            if m.implementation is not opted_out
        ]
        if self.body:
            found.append(f"{self.name}({', '.join(self.parameters.signature.parameters)})")
        return found

    def no_rule(self, mode: str, args: tuple[Any, ...]) -> NoRuleError:
        known = self.signatures(mode)
        return NoRuleError(
            f"no {mode} for {self.name}({', '.join(map(describe, args))}); "
            + (f"there are: {'; '.join(known)}" if known else f"it has no {mode} at all")
        )


def format_hint(hint: Any) -> str:
    if members := get_args(hint):
        names = " | ".join(sorted(map(format_hint, members)))
        return names.replace("Array | complex | float | int", "Numeric").replace("NoneType", "None")
    return getattr(hint, "__name__", str(hint))


def _format(name: str, hints: Sequence[Any], varargs: bool) -> str:
    return f"{name}({', '.join([*map(format_hint, hints), *['...'] * varargs])})"


def is_ours(f: Any) -> bool:
    return str(getattr(f, "__module__", "")).startswith("rules.")


TABLES: dict[Any, Table] = {}

# A library's own functions become keys once the program has imported it.
_KEYS = {
    "math": "rules.keys.python",
    "numpy": "rules.keys.numpy",
    "scipy.fft": "rules.keys.scipy_fft",
    "scipy.linalg": "rules.keys.scipy_linalg",
    "scipy.special": "rules.keys.scipy_special",
    "torch": "rules.keys.torch",
    "jax": "rules.keys.jax",
}


def load_keys() -> None:
    for library, keys in _KEYS.items():
        if sys.modules.get(library):
            importlib.import_module(keys)


def known_table(f: Any) -> Table | None:
    try:
        table = TABLES.get(f)
    except TypeError:  # Unhashable.
        return None
    if table is None and type(f) is FunctionType and (reference := CARRIERS.get(f)):
        return reference()
    return table


def lookup(f: Any) -> Table | None:
    if (table := known_table(f)) is None:
        load_keys()
        return known_table(f)
    return table


def call_method(cls: type) -> Any:
    """What calling an instance runs, if that is written in Python. The object's rules are its."""
    method = inspect.getattr_static(cls, "__call__", None)
    return method if inspect.isfunction(method) else None


def table_of(f: Any) -> Table:
    """The table of `f`, made if there is none."""
    if not callable(f):
        raise TypeError(f"only a callable can have rules, not {describe(f)}")
    return lookup(f) or TABLES.setdefault(f, Table(f))
