"""Functions that carry their rules into a framework."""

import functools
import gc
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np

from rules.backends import backend_of, quiet
from rules.backends.arrays import PLUGGED_IN
from rules.core import boxes, composites
from rules.core.arguments import (
    CARRIERS,
    describe,
    hidden_arrays,
    inspect_arguments,
    is_framework_array,
)
from rules.core.calls import Call
from rules.core.dynamo import hide_from_dynamo
from rules.core.frameworks import ADAPTERS
from rules.core.tables import TABLES, Table, call_method, is_ours, opted_out
from rules.core.trees import flatten, map_leaves, rebuild, see_into

F = TypeVar("F", bound=Callable[..., Any])


def _refuse_hidden_arrays(name: str, holder: object, where: str) -> None:
    for x in hidden_arrays(holder):
        if backend_of(x).is_tracked(x):
            raise TypeError(
                f"{name}: a {describe(x)} that may be differentiated is hidden in {where}, where "
                "no rule can give it a derivative. Pass it as an argument, or in a tuple, a list, "
                "a dict or a dataclass."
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
        if opaque and any(map(boxes.is_box, opaque)):
            return boxes.apply(table, args, kwargs)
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
        adapter = ADAPTERS[survey.library]
        if not adapter.is_active(arrays):
            return kernel(*args, **kwargs)
        args, kwargs = table.bind(args, kwargs) if table.has_methods else (args, kwargs)
        if table.opts_out and table.find("rrule", table.complete(args)) is opted_out:
            return (kernel if table.function in CARRIERS else table.function)(*args, **kwargs)
        if table.body and not (table.has_methods and table.answers(args)):
            return table.body(*args, **kwargs)
        arrays = []
        call = (table.call_type or Call)(
            table,
            kernel,
            [flatten(a, arrays, is_framework_array) for a in args],
            kwargs and {k: flatten(v, arrays, is_framework_array) for k, v in kwargs.items()},
            # Such a framework unwraps its arrays before it runs a rule.
            boxes.is_data if survey.library in PLUGGED_IN else is_framework_array,
        )
        outputs = adapter.apply(call, arrays)
        return rebuild(call.output, outputs)

    return enter


def carrier(table: Table, kernel: Callable[..., Any]) -> Any:
    traceable = not getattr(kernel, "loops_on_values", False)
    hidden = hide_from_dynamo(_entry(table, kernel), table.name, traceable=traceable)
    function = functools.wraps(kernel)(hidden)
    CARRIERS.add(function)
    return function


@overload
def primitive(kernel: F, /, *, host: bool = False, result_like: Any = None) -> F: ...
@overload
def primitive(*, host: bool = False, result_like: Any = None) -> Callable[[F], F]: ...
def primitive(kernel: Any = None, /, *, host: bool = False, result_like: Any = None) -> Any:
    """A function that computes as `kernel`, and that frameworks differentiate by its rules.

    The rules may be registered at any time. A parameter annotated `Array` or `Numeric` is checked.
    Given a class, it makes a primitive of calling an instance.

    With `host`, the kernel and its rules receive NumPy arrays. The result is one array with the
    broadcast shape and dtype of the arguments, unless `result_like(*args, **kwargs)` returns other
    arrays, in any structure, whose shapes and dtypes it has.
    """
    if result_like is not None and not (host and callable(result_like)):
        raise TypeError(
            "primitive: result_like is a function of the arguments, and needs host=True"
        )
    if kernel is None:
        return functools.partial(primitive, host=host, result_like=result_like)
    if isinstance(kernel, type) and (method := call_method(kernel)):
        see_into(kernel)
        kernel.__call__ = primitive(method, host=host, result_like=result_like)  # type: ignore[method-assign]
        return kernel
    if not callable(kernel):
        raise TypeError(f"primitive: expected a function, not {describe(kernel)}")
    if host:
        from rules.core.host import HostTable  # It builds on this module.

        table: Table = HostTable(kernel, result_like)
        kernel = functools.wraps(kernel)(functools.partial(HostTable.evaluate, table))
    else:
        table = Table(kernel)
    table.function = carrier(table, kernel)
    TABLES[table.function] = table
    return table.function


def builtin(kernel: F) -> F:
    """A primitive of this package: on NumPy, as in the frameworks, inf and NaN do not warn."""
    return primitive(quiet(kernel))


def loops_on_values(kernel: F) -> F:
    """Marks a kernel that `torch.compile` must leave out of its graphs."""
    kernel.__dict__["loops_on_values"] = True
    return kernel


def composite(body: F) -> F:
    """A function whose rules follow from those of the primitives that it calls.

    The body sees shapes and dtypes, and may use arithmetic operators and indexing. It must reach
    everything else through functions that have rules.
    """
    function = builtin(body)
    TABLES[function].body = quiet(body)
    return function
