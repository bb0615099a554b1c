"""Mirrors: modules that have all the names of a library's module, looked up on demand."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Replacement = Callable[[Any, str], Any]

_MIRRORS: dict[str, tuple[Replacement, bool]] = {}


def _source(name: str) -> str:
    return name.removeprefix("adapters.")


def mirror(name: str, replacement: Replacement, keeps: bool = False) -> None:
    """Make the module `adapters.x` a mirror of `x`, and likewise its submodules.

    `replacement(value, "adapters.x:key")` is what it has in place of `x.key`. If it `keeps` that,
    a later lookup is quick, but does not see a rule that was registered in the meantime.
    """
    source, names = importlib.import_module(_source(name)), vars(sys.modules[name])

    def attribute(key: str) -> Any:
        if key == "__all__":
            return getattr(source, key, [k for k in vars(source) if not k.startswith("_")])
        value = getattr(source, key)
        if isinstance(value, ModuleType) and value.__name__ == f"{source.__name__}.{key}":
            return importlib.import_module(f"{name}.{key}")
        value = replacement(value, f"{name}:{key}")
        return names.setdefault(key, value) if keeps else value

    # With an empty path, only `_Submodules` finds what lies below.
    names.update(__getattr__=attribute, __dir__=lambda: dir(source), __path__=[])
    _MIRRORS[name] = replacement, keeps
    if _Submodules not in map(type, sys.meta_path):
        sys.meta_path.append(_Submodules())


class _Submodules:
    """Finds and loads a mirror's submodules, which have no files."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name.rpartition(".")[0] in _MIRRORS and importlib.util.find_spec(_source(name)):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        mirror(module.__name__, *_MIRRORS[module.__name__.rpartition(".")[0]])
