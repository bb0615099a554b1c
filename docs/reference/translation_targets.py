"""Which of our functions a library function leads to, read from the code of its translation."""

import dis
import importlib
import inspect
import itertools
from collections.abc import Callable, Collection, Iterator
from types import CodeType, ModuleType
from typing import Any

from rules import base, linalg
from rules.core.dispatch import tables

Function = Callable[..., Any]

_VARIANTS = {
    "lapack_eigh": linalg.eigh,
    "lapack_svd": linalg.svd,
    "on_diagonal": linalg.diag,
    "round_to_decimals": base.round,
}
"""Internal functions that a public one describes."""

_CONVERSIONS = {base.astype, base.reshape, base.stack}
"""What a translation calls to bring its arguments into shape."""


def library_tables() -> list[tables.Table]:
    """Those of the libraries' own functions."""
    for library in tables._TRANSLATIONS:
        importlib.import_module(library)
    tables.load_translations()
    return [t for f, t in tables.TABLES.items() if f is t.function and not tables.is_ours(f)]


def _loaded(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """The globals that the code reads, or of a module the attribute that it reads."""
    for step, following in itertools.pairwise(dis.get_instructions(code)):
        if step.opname == "LOAD_GLOBAL":
            value = scope.get(step.argval)
            yield vars(value).get(following.argval) if isinstance(value, ModuleType) else value
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _loaded(inner, scope)


def _held(f: Function) -> list[Any]:
    """The functions that a translation was made from."""
    cells = [cell.cell_contents for cell in getattr(f, "__closure__", None) or ()]
    return [g for g in (*cells, *getattr(f, "args", ())) if inspect.isfunction(g)]


def _reached(translation: Function, public: Collection[Function]) -> set[Function]:
    """The public functions that a translation calls, itself or through its helpers."""
    seen, left = set(), [translation]
    while left:
        f = left.pop()
        f = getattr(f, "func", f)  # A partial application.
        if inspect.isfunction(f) and (f := _VARIANTS.get(f.__name__, f)) not in seen:
            seen.add(f)
            if f.__module__.startswith("rules.translations"):
                f = inspect.unwrap(f)
                left += [*_held(f), *_loaded(f.__code__, f.__globals__)]
    return {f for f in seen if f in public}


def targets(table: tables.Table, public: Collection[Function]) -> set[Function]:
    """The functions that do a translation's work, by the first of these guesses that finds any."""
    reached = _reached(table.body, public)
    names = {table.name.rpartition(".")[2], getattr(table.body, "__name__", "").lstrip("_")}
    return (
        {f for f in reached if f.__name__ in names}
        or reached.intersection(_held(table.body))
        or {f for f in reached if not f.__module__.startswith("rules.base")}
        or reached - _CONVERSIONS
        or reached & {base.reshape}
        or reached
    )
