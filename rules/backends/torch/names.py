"""Names for the Python functions that a torch graph calls, since a graph can hold only strings.

A name covers a function and the arguments that are bound to it, and means the same in every
process. It is the text of a Python literal. A value that has no literal, such as a function or a
dtype, is written as a list that starts with its kind.
"""

import ast
import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
import textwrap
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any

import numpy as np
import torch

_NAMED: dict[tuple[str, str], Any] = {}
"""The first function seen under each name, so that a later redefinition is not mistaken for it."""


class Input(int):
    """Stands among the arguments for the operator's tensor at this position."""


class _NamelessError(Exception):
    pass


def is_ours(f: Any) -> bool:
    return _is_in_rules(str(getattr(f, "__module__", "")))


def _is_in_rules(module: str) -> bool:
    return module.partition(".")[0] == "rules"


def _contents(value: Any) -> Any:
    if type(value) is CodeType:
        return [(step.opname, _contents(step.argval)) for step in dis.get_instructions(value)]
    return sorted(map(repr, value)) if type(value) is frozenset else value


def _source(f: Any) -> str:
    """The source of `f` without its decorators, docstring, comments and layout."""
    node: Any = ast.parse(textwrap.dedent(inspect.getsource(f))).body[0]
    return ast.unparse(node.args) + ast.unparse(node.body[bool(ast.get_docstring(node)) :])


@functools.cache
def _digest(f: Any) -> str:
    """A hash of what f computes, or nothing if f is a public function of ours.

    Another script or release may have a different function of the same name. Ours are known by
    their source, which is the same under every Python. A user's may have none, or have been edited
    since it was imported, so it is known by its instructions.
    """
    if is_ours(f) and f.__name__ in getattr(sys.modules[f.__module__], "__all__", ()):
        return ""
    if isinstance(f := inspect.unwrap(f), (np.ufunc, BuiltinFunctionType)):
        text = repr(f)
    elif type(f) is not FunctionType:
        raise _NamelessError
    elif is_ours(f) and f.__name__.isidentifier():
        text = _source(f)
    else:
        cells = tuple(cell.cell_contents for cell in f.__closure__ or ())
        text = repr((_contents(f.__code__), f.__defaults__, f.__kwdefaults__, _spelled(cells)))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _find(module: str, qualname: str) -> Any:
    """What has this name. A saved file must not import anything, so neither does this."""
    found: Any = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found


def _place(value: Any) -> tuple[str, str]:
    """The module and the qualified name under which a function or a class is found."""
    places = [(value.__module__, value.__qualname__)]
    if _find(*places[0]) is not value and hasattr(value, "__wrapped__"):
        # As after `g = primitive(f)`. A module is listed before those that import from it.
        places = [
            (module, name)
            for module in sorted(sys.modules, key=lambda module: module == "__main__")
            for name, x in list(getattr(sys.modules[module], "__dict__", {}).items())
            if x is value
        ]
    if places and _find(*places[0]) is value and _NAMED.setdefault(places[0], value) is value:
        return places[0]
    raise _NamelessError


def _is_record(cls: Any) -> bool:
    return isinstance(cls, type) and (
        hasattr(cls, "_fields") if issubclass(cls, tuple) else dataclasses.is_dataclass(cls)
    )


def _spelled(value: Any) -> Any:
    """`value` as a literal that `_built` can turn back into it."""
    cls = type(value)
    if cls in (bool, int, str, bytes, type(None)):
        return value
    if cls in (tuple, torch.Size):
        return tuple(map(_spelled, value))
    if cls is dict and all(type(k) in (int, str) for k in value):
        return {k: _spelled(v) for k, v in value.items()}
    if cls in (float, complex, Input, torch.dtype, torch.device, type(...)):
        return [cls.__name__, str(value)]
    if cls is list:
        return ["list", *map(_spelled, value)]
    if cls is slice:
        return ["slice", *map(_spelled, (value.start, value.stop, value.step))]
    if (cls is np.ndarray or issubclass(cls, np.generic)) and value.dtype.kind in "biufc":
        return ["numpy", value.tobytes(), value.dtype.str, value.shape, cls is np.ndarray]
    if cls is functools.partial:
        return ["partial", *map(_spelled, (value.func, value.args, value.keywords))]
    if cls is FunctionType:
        return ["function", *_place(value), _digest(value)]
    if _is_record(cls) and (isinstance(value, tuple) or not hasattr(cls, "__slots__")):
        fields = getattr(value, "_asdict", lambda: vars(value))()
        return ["record", *_place(cls), _spelled(fields)]
    raise _NamelessError


def _function(module: str, qualname: str, digest: str) -> Any:
    if type(f := _find(module, qualname)) is not FunctionType:
        raise _absent(module, qualname)
    if name_of((f,)) is None or _digest(f) != digest:
        raise RuntimeError(
            f"the graph calls {module}.{qualname}, whose code is not what it was when the graph "
            "was saved. Export the program again."
        )
    return f


def _record(module: str, qualname: str, fields: dict[str, Any]) -> Any:
    if not _is_record(cls := _find(module, qualname)):
        raise _absent(module, qualname)
    if issubclass(cls, tuple):
        return cls(**fields)
    vars(record := object.__new__(cls)).update(fields)
    return record


def _absent(module: str, qualname: str) -> RuntimeError:
    advice = (
        "Export the program again." if _is_in_rules(module) else "Import that before running it."
    )
    return RuntimeError(f"the graph needs {module}.{qualname}, which is not defined. {advice}")


def _numpy(data: bytes, dtype: str, shape: tuple[int, ...], is_array: bool) -> Any:
    x = np.frombuffer(data, dtype).reshape(shape).copy()
    return x if is_array else x[()]


_BUILDERS: dict[str, Any] = {
    **{cls.__name__: cls for cls in (float, complex, Input, slice, torch.device)},
    "dtype": lambda name: vars(torch)[name.removeprefix("torch.")],
    "ellipsis": lambda _: ...,
    "list": lambda *items: list(items),
    "numpy": _numpy,
    "partial": lambda f, args, keywords: functools.partial(f, *args, **keywords),
    "function": _function,
    "record": _record,
}


def _built(literal: Any) -> Any:
    if type(literal) is list:
        return _BUILDERS[literal[0]](*map(_built, literal[1:]))
    if type(literal) is dict:
        return {k: _built(v) for k, v in literal.items()}
    return tuple(map(_built, literal)) if type(literal) is tuple else literal


def name_of(values: tuple[Any, ...]) -> str | None:
    """A name for these values that holds in any process, or None if they can have none.

    They must be made of literals, NumPy arrays, and module-level functions and dataclasses.
    """
    try:
        return repr(_spelled(values))
    except _NamelessError:
        return None


def named(name: str) -> tuple[Any, ...]:
    """The values that `name_of` gave this name, in whichever process."""
    if not name.startswith("("):
        raise RuntimeError(
            f"the graph calls {name!r}, which exists only in the process that exported or traced "
            "it. Export the program again, with module-level functions in place of closures."
        )
    return _built(ast.literal_eval(name))
