"""Names for the Python functions that a torch graph calls, since a graph can hold only strings.

A name covers a function and the arguments that are bound to it, and means the same in every
process. It is the text of a Python literal. A value that has no literal, such as a function or a
dtype, is written as a list that starts with its kind.
"""

import ast
import functools
import hashlib
import importlib
import inspect
import sys
from types import CodeType, FunctionType
from typing import Any

import torch

_NAMED: dict[tuple[str, str], Any] = {}
"""The first function seen under each name, so that a later redefinition is not mistaken for it."""


class _NamelessError(Exception):
    pass


def _contents(value: Any) -> Any:
    if type(value) is CodeType:
        return value.co_code, value.co_names, [*map(_contents, value.co_consts)]
    return sorted(map(repr, value)) if type(value) is frozenset else value


@functools.cache
def _digest(f: Any) -> str:
    """A hash of f's code and defaults.

    Another script or release may have a different function of the same name.
    """
    f = inspect.unwrap(f)
    text = repr((_contents(f.__code__), f.__defaults__, f.__kwdefaults__))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _find(module: str, qualname: str) -> Any:
    path, start = qualname.split("."), sys.modules.get(module)
    return functools.reduce(lambda holder, name: getattr(holder, name, None), path, start)


def _spelled(value: Any) -> Any:
    """`value` as a literal that `_built` can turn back into it."""
    cls = type(value)
    if cls in (bool, int, str, type(None)):
        return value
    if cls is tuple:
        return tuple(map(_spelled, value))
    if cls is dict:
        return {_spelled(k): _spelled(v) for k, v in value.items()}
    if cls in (float, torch.dtype, torch.device):
        return [cls.__name__, str(value)]
    if cls is functools.partial:
        return ["partial", *map(_spelled, (value.func, value.args, value.keywords))]
    if cls is FunctionType and type(inspect.unwrap(value)) is FunctionType:
        name = value.__module__, value.__qualname__
        if _find(*name) is value and _NAMED.setdefault(name, value) is value:
            return ["function", *name, _digest(value)]
    raise _NamelessError


def _function(module: str, qualname: str, digest: str) -> Any:
    if module.startswith("rules."):  # A saved file must not import arbitrary modules.
        importlib.import_module(module)
    if type(f := _find(module, qualname)) is not FunctionType:
        raise RuntimeError(f"the graph calls {module}.{qualname}. Import that before running it.")
    if _digest(f) != digest:
        raise RuntimeError(
            f"the graph calls {module}.{qualname}, whose code is not what it was when the graph "
            "was saved. Export the program again."
        )
    return f


_BUILDERS: dict[str, Any] = {
    "float": float,
    "dtype": lambda name: getattr(torch, name.removeprefix("torch.")),
    "device": torch.device,
    "partial": lambda f, args, keywords: functools.partial(f, *args, **keywords),
    "function": _function,
}


def _built(literal: Any) -> Any:
    if type(literal) is list:
        return _BUILDERS[literal[0]](*map(_built, literal[1:]))
    if type(literal) is dict:
        return {k: _built(v) for k, v in literal.items()}
    return tuple(map(_built, literal)) if type(literal) is tuple else literal


def name_of(functions: tuple[Any, ...]) -> str | None:
    """A name for these functions that holds in any process, or None if they can have none.

    They must be module-level functions, with at most literals bound to them.
    """
    try:
        return repr(_spelled(functions))
    except _NamelessError:
        return None


def named(name: str) -> tuple[Any, ...]:
    """The functions that `name_of` gave this name, in whichever process."""
    if not name.startswith("(["):
        raise RuntimeError(
            f"the graph calls {name!r}, which exists only in the process that exported or traced "
            "it. Export the program again."
        )
    return _built(ast.literal_eval(name))
