"""The libraries' own functions as keys for our rules, in one table a library.

A table is imported when a lookup fails and its library is loaded. Each key maps to a function
with the library's own signature and meaning, written in terms of our primitives. An option that
it leaves out, or annotates `None`, is refused, never ignored.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from rules.core.dispatch.tables import TABLES, NoRuleError, Table
from rules.core.shorthands.constants import non_differentiable

Meanings = Mapping[str, Callable[..., Any]]


def add_keys(prefix: str, module: Any, *tables: Meanings) -> None:
    """Give each named function of `module` its meaning. Aliases are separated by spaces."""
    for names, meaning in (item for meanings in tables for item in meanings.items()):
        for name in names.split():
            f = getattr(module, name)
            table = Table(f, f"{prefix}.{name}")
            table.body, table.leading = meaning, _required_names(f)
            TABLES.setdefault(f, table)


def _required_names(f: Any) -> tuple[str, ...]:
    """Those of a function in Python, from its code, which is quicker to read than a signature."""
    if not inspect.isfunction(f := inspect.unwrap(f)):
        return ()
    return f.__code__.co_varnames[: f.__code__.co_argcount - len(f.__defaults__ or ())]


def add_constants(prefix: str, module: Any, names: str) -> None:
    """Declare the named functions of `module` non-differentiable."""
    for name in names.split():
        f = getattr(module, name)
        if f not in TABLES:
            TABLES[f] = Table(f, f"{prefix}.{name}")
            non_differentiable(f)


def same(module: Any, names: str) -> Meanings:
    """Functions that mean what ours of the same name do; `theirs=ours` where the names differ."""
    pairs = [entry.partition("=") for entry in names.split()]
    return {theirs: getattr(module, ours or theirs) for theirs, _, ours in pairs}


class UncoveredError(NoRuleError, NotImplementedError):
    """A library's function was given an option that no rule covers."""


def uncovered(name: str, **options: Any) -> NoReturn:
    given = ", ".join(f"{option}={value!r}" for option, value in options.items())
    raise UncoveredError(f"{name}: no rule covers {given}")
