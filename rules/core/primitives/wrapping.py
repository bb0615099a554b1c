"""`wrap`, which makes a framework use the rules of a callable that is not a primitive."""

import functools
import pkgutil
import sys
from collections.abc import Callable
from typing import Any, cast

from rules.backends.arrays import F
from rules.core.dispatch.tables import TABLES, Table, call_method, known_table, lookup, table_of
from rules.core.primitives.functions import primitive_function
from rules.core.values.arguments import PRIMITIVES
from rules.core.values.trees import ArrayFree


class Wrapped(ArrayFree):
    """What `wrap` returns. Unlike a closure, it can be pickled."""

    def __init__(self, f: Callable[..., Any], table: Table) -> None:
        functools.update_wrapper(self, table.body or f, updated=())
        self._key, self._function = f, primitive_function(table, table.body or f)
        self.register, self._respelled = table.add_kernel, table.respelled

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            args, kwargs = self._respelled(args, kwargs)
        return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        # JAX's own functions cannot be pickled, though they can be found by name.
        module, name = (getattr(self._key, a, "") for a in ("__module__", "__name__"))
        if getattr(sys.modules.get(module), name, None) is self._key:
            return _wrap_named, (f"{module}:{name}",)
        return wrap, (self._key,)

    def __deepcopy__(self, memo: Any) -> "Wrapped":
        return self

    def __repr__(self) -> str:
        return f"wrap({self._key!r})"


def _wrap_named(name: str) -> Any:
    return wrap(pkgutil.resolve_name(name))


def wrap(f: F) -> F:
    """`f`, differentiated by its rules instead of by the framework's own.

    `f` is a library function such as `torch.linalg.det`, or any callable that has rules. The
    result has its signature and docstring, and can be pickled. A primitive is returned as it is.
    """
    if lookup(f) is None and known_table(method := call_method(type(f))):
        return cast(F, functools.partial(wrap(method), f))
    table = table_of(f)
    if table.function in PRIMITIVES:
        return f
    if table.wrapped is None:
        table.wrapped = Wrapped(table.function, table)
        TABLES[table.wrapped] = table
    return cast(F, table.wrapped)
