"""The libraries' own functions as keys for our rules, one module a library.

A module is imported when a lookup fails and its library is loaded. Each key maps to a function
with the library's own signature and meaning, written in terms of our primitives. An option that
it leaves out is refused, never ignored.
"""

from collections.abc import Callable, Mapping
from typing import Any

from rules.core.tables import TABLES, Table


def add_keys(prefix: str, module: Any, meanings: Mapping[str, Callable[..., Any]]) -> None:
    """Give each named function of `module` its meaning. Several names may share a function."""
    for name, meaning in meanings.items():
        f = getattr(module, name)
        table = Table(f, f"{prefix}.{name}")
        table.body = meaning
        TABLES.setdefault(f, table)


def uncovered(name: str, **options: Any) -> None:
    """Raise if any of the options is given, that is, not None."""
    for option, value in options.items():
        if value is not None:
            raise NotImplementedError(f"{name}: no rule covers {option}={value!r}")
