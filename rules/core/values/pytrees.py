"""Making a dataclass a pytree of whichever frameworks the program has loaded."""

import dataclasses
import functools
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import BACKENDS
from rules.core.values.trees import fields_of, new_record

IsStatic = Callable[[dataclasses.Field, Any], bool]

_SEEN: dict[str, int] = {"jax": 0, "torch": 0}
_LOCK = threading.RLock()


def _flatten(is_static: IsStatic, none_is_leaf: bool, record: Any) -> tuple[list[Any], Any]:
    values = fields_of(record)
    static = {
        field.name: values[field.name]
        for field in dataclasses.fields(record)
        if field.name in values
        and (is_static(field, values[field.name]) or (none_is_leaf and values[field.name] is None))
    }
    children = [value for name, value in values.items() if name not in static]
    return children, (tuple(values), tuple(static.items()))


def _unflatten(cls: type, layout: Any, children: Sequence[Any]) -> Any:
    names, static, rest = layout[0], dict(layout[1]), iter(children)
    return new_record(cls, [(n, static[n] if n in static else next(rest)) for n in names])


def register_pytrees(classes: list[type], is_static: IsStatic) -> None:
    """Register the dataclasses in `classes` as pytrees of the frameworks that are loaded.

    Importing a framework just for this would take seconds, so one that is loaded later is served by
    a later call. Each call handles only the classes that are new to a framework, so it must always
    be given the same list, which may only grow.
    """
    with _LOCK:
        for library, count in _SEEN.items():
            if count < len(classes) and sys.modules.get(library):
                backend, _SEEN[library] = BACKENDS[library], len(classes)
                flatten = functools.partial(_flatten, is_static, library == "torch")
                for cls in classes[count:]:
                    if dataclasses.is_dataclass(cls) and not backend.pytree_functions(cls):
                        backend.register_pytree(cls, flatten, functools.partial(_unflatten, cls))
