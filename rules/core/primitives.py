"""Functions that carry their rules into a framework.

An adapter is a module, named after its array library in the entry-point group `rules.adapters`,
with two functions:

    is_active(arrays)    might the framework be differentiating these, now or later?
    apply(call, arrays)  evaluate a `Call` under its rules, and return the flat outputs
"""

import functools
import gc
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from rules.backends import backend_of, quiet
from rules.core import composites
from rules.core.arguments import (
    CARRIERS,
    describe,
    hidden_arrays,
    inspect_arguments,
    is_framework_array,
)
from rules.core.calls import Call
from rules.core.dynamo import hide_from_dynamo
from rules.core.tables import TABLES, Table, is_ours, table_of
from rules.core.trees import flatten, map_leaves, rebuild

F = TypeVar("F", bound=Callable[..., Any])


@functools.cache
def adapter_for(library: str) -> Any:
    from importlib.metadata import entry_points

    for entry in entry_points(group="rules.adapters", name=library):
        return entry.load()
    raise RuntimeError(
        f"no adapter for {library} arrays: the entry-point group 'rules.adapters' has no "
        f"{library!r}. Install the package that provides it, instead of adding it to the path."
    )


def _refuse_hidden_arrays(name: str, holder: object, where: str) -> None:
    for x in hidden_arrays(holder):
        if backend_of(x).is_tracked(x):
            raise TypeError(
                f"{name}: a {describe(x)} that may be differentiated is hidden in {where}, where "
                "no rule can give it a derivative. Pass it as an argument, or in a tuple, a list "
                "or a dict."
            )


def _is_numpy_scalar(value: Any) -> bool:
    return isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0


def _entry(table: Table, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """The function that sends a call to the kernel, or to an adapter if it is differentiated."""
    name, checked = table.name, set()
    cells = getattr(inspect.unwrap(kernel), "__closure__", None)
    if is_ours(kernel):
        cells = None

    def enter(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values()) if kwargs else args
        survey, arrays, opaque = inspect_arguments(name, values)
        if opaque and any(type(value) is composites.Box for value in opaque):
            return composites.apply(table, args, kwargs)
        key = (*map(type, values), *kwargs)
        if key not in checked:
            composites.check_arguments(table, args, kwargs)
            checked.add(key)
        for value in opaque:
            _refuse_hidden_arrays(name, value, f"an object of type {type(value).__name__}")
        if cells:
            held = [v for v in gc.get_referents(*cells) if callable(v) or is_framework_array(v)]
            _refuse_hidden_arrays(name, held, "the function's closure")
        if survey.numbers_only:
            return map_leaves(lambda y: y.item(), kernel(*args, **kwargs), _is_numpy_scalar)
        if survey.library == "numpy":
            return kernel(*args, **kwargs)
        # Most calls come from inside a rule and differentiate nothing, so ask before building.
        adapter = adapter_for(survey.library)
        if not adapter.is_active(arrays):
            return kernel(*args, **kwargs)
        if table.body and not table.has_methods:
            return table.body(*args, **kwargs)
        args, kwargs = table.bind(args, kwargs)
        arrays = []
        call = Call(
            table,
            kernel,
            [flatten(a, arrays, is_framework_array) for a in args],
            kwargs and {k: flatten(v, arrays, is_framework_array) for k, v in kwargs.items()},
        )
        outputs = adapter.apply(call, arrays)
        return rebuild(call.output, outputs)

    return enter


def _carrier(table: Table, kernel: Callable[..., Any]) -> Any:
    function = functools.wraps(kernel)(hide_from_dynamo(_entry(table, kernel), table.name))
    CARRIERS.add(function)
    return function


def primitive(kernel: F) -> F:
    """A function that computes as `kernel`, and that frameworks differentiate by its rules.

    The rules may be registered at any time. A parameter annotated `Array` or `Numeric` is checked.
    """
    if not callable(kernel):
        raise TypeError(f"primitive: expected a function, not {describe(kernel)}")
    table = Table(kernel)
    table.function = _carrier(table, kernel)
    TABLES[table.function] = table
    return cast(F, table.function)


def builtin(kernel: F) -> F:
    """A primitive of this package: on NumPy, as in the frameworks, inf and NaN do not warn."""
    return primitive(quiet(kernel))


def composite(body: F) -> F:
    """A function whose rules follow from those of the primitives that it calls.

    The body sees shapes and dtypes, and may use arithmetic operators and indexing. It must reach
    everything else through functions that have rules.
    """
    function = builtin(body)
    TABLES[function].body = quiet(body)
    return function


@functools.cache
def wrap(f: F) -> F:
    """`f`, differentiated by its rules instead of by the framework's own."""
    table = table_of(f)
    wrapped = _carrier(table, table.body or f)
    TABLES[wrapped] = table
    return cast(F, wrapped)
