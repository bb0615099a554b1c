"""Building the mirrors: modules that have all the names of one of JAX's, looked up on demand."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from adapters.jax.mirrored_call import MirroredCall

_MIRRORS: set[str] = set()
_CALLS: dict[Any, MirroredCall] = {}


def _source(name: str) -> str:
    return name.removeprefix("adapters.")


def _mirrored(f: Any, path: str) -> Any:
    # Loaded on first use.
    from rules.translations import jax_overrides

    if (table := jax_overrides.overridden(f)) is None:
        return f
    if table not in _CALLS:
        call = MirroredCall(
            table, path, jax_overrides.gives_values(table), jax_overrides.stays_native
        )
        jax_overrides.add_alias(_CALLS.setdefault(table, call), table)
    return _CALLS[table]


def mirror(name: str) -> None:
    """Make the module `adapters.jax.x` a mirror of `jax.x`."""
    source = importlib.import_module(_source(name))

    def attribute(key: str) -> Any:
        if key == "__all__":
            return getattr(source, key, [k for k in vars(source) if not k.startswith("_")])
        value = getattr(source, key)
        if isinstance(value, ModuleType) and value.__name__ == f"{source.__name__}.{key}":
            return importlib.import_module(f"{name}.{key}")
        is_function = callable(value) and not isinstance(value, type)
        return _mirrored(value, f"{name}:{key}") if is_function else value

    # With an empty path, only `_Submodules` finds what lies below.
    vars(sys.modules[name]).update(__getattr__=attribute, __dir__=lambda: dir(source), __path__=[])
    _MIRRORS.add(name)


class _Submodules:
    """Finds and loads a mirror's submodules, which have no files."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name.rpartition(".")[0] in _MIRRORS and importlib.util.find_spec(_source(name)):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        mirror(module.__name__)


sys.meta_path.append(_Submodules())
