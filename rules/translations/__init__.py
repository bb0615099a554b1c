"""The functions of NumPy, SciPy, torch, JAX and Python, written in terms of our primitives.

A translation has the signature and the behaviour of a library function, such as `np.linalg.norm`,
and so gives it our rules. An option that a translation leaves out, or annotates `None`, is refused
and never ignored.

Each library has a module here that registers its translations. That module is imported when a
lookup fails, if the program has imported the library.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from rules.core.dispatch.tables import TABLES, NoRuleError, Table
from rules.core.shorthands.constants import non_differentiable

Translation = Callable[..., Any]
Translations = Mapping[str, Translation]


def add_translations(prefix: str, module: Any, *tables: Translations) -> None:
    """Register translations for functions of `module`. Of two for one function, the first wins.

    An entry may name several aliases, separated by spaces.
    """
    for names, translation in (item for translations in tables for item in translations.items()):
        for name in names.split():
            f = getattr(module, name)
            table = Table(f, f"{prefix}.{name}")
            table.body, table.leading = translation, _required_names(f)
            TABLES.setdefault(f, table)


def _required_names(f: Any) -> tuple[str, ...]:
    """The names of f's required parameters, from its code, since `inspect.signature` is slow."""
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


def same(module: Any, names: str) -> Translations:
    """Translations that are just functions of our `module`. `theirs=ours` gives another name."""
    pairs = [entry.partition("=") for entry in names.split()]
    return {theirs: getattr(module, ours or theirs) for theirs, _, ours in pairs}


class UncoveredError(NoRuleError, NotImplementedError):
    """A library's function was given an option that no rule covers."""


def uncovered(name: str, **options: Any) -> NoReturn:
    """Refuse these options of the library function `name`."""
    given = ", ".join(f"{option}={value!r}" for option, value in options.items())
    raise UncoveredError(f"{name}: no rule covers {given}")
