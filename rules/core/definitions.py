"""`primitive` and `composite`: functions that a framework differentiates by our rules."""

import functools
from collections.abc import Callable
from typing import Any, overload

from rules.backends import quiet
from rules.backends.arrays import F
from rules.core.dispatch.tables import call_method, table_of
from rules.core.host.tables import HostTable
from rules.core.primitives.functions import plain_primitive, primitive_function
from rules.core.primitives.static_types import ArrayFunction, C, Decorator, P, R
from rules.core.values.arguments import describe
from rules.core.values.trees import see_into


@overload
def primitive(  # type: ignore[overload-overlap]
    kernel: C, /, *, host: bool = False, result_like: Any = None, vectorized: bool = False
) -> C: ...
@overload
def primitive(
    kernel: Callable[P, R],
    /,
    *,
    host: bool = False,
    result_like: Any = None,
    vectorized: bool = False,
) -> ArrayFunction[P, R]: ...
@overload
def primitive(
    *, host: bool = False, result_like: Any = None, vectorized: bool = False
) -> Decorator: ...
def primitive(
    kernel: Any = None, /, *, host: bool = False, result_like: Any = None, vectorized: bool = False
) -> Any:
    """A function that computes as `kernel`, and that frameworks differentiate by its rules.

    The rules may be registered at any time. A parameter annotated `Array` or `Numeric` is checked.
    Given a class, it makes a primitive of calling an instance. A type checker takes a result that
    is annotated `Array`, or not at all, for the type of a torch or JAX array among the arguments.

    With `host`, the kernel and its rules receive NumPy arrays. The result is one array with the
    broadcast shape and dtype of the arguments, unless `result_like(*args, **kwargs)` returns other
    arrays, in any structure, whose shapes and dtypes it has. Under `vmap` they receive one batch
    element at a time, or if `vectorized`, the whole batch on leading axes.
    """
    if result_like is not None and not (host and callable(result_like)):
        raise TypeError(
            "primitive: result_like is a function of the arguments, and needs host=True"
        )
    if type(vectorized) is not bool or (vectorized and not host):
        raise TypeError("primitive: vectorized is True or False, and True needs host=True")
    options: Any = {"host": host, "result_like": result_like, "vectorized": vectorized}
    if kernel is None:
        return functools.partial(primitive, **options)
    if isinstance(kernel, type) and (method := call_method(kernel)):
        see_into(kernel)
        kernel.__call__ = primitive(method, **options)  # type: ignore[method-assign]
        return kernel
    if not callable(kernel):
        raise TypeError(f"primitive: expected a function, not {describe(kernel)}")
    if not host:
        return plain_primitive(kernel)
    table = HostTable(kernel, result_like, vectorized)
    evaluate = functools.wraps(kernel)(functools.partial(table.evaluate))
    table.function = primitive_function(table, evaluate)
    return table.function


def loops_on_values(kernel: F) -> F:
    """Marks a kernel that runs a user's code in a loop, until the values converge.

    `torch.compile` cannot trace such a loop, so it must leave the call out of its graph.
    """
    kernel.__dict__["loops_on_values"] = True
    return kernel


def calls_user_code(kernel: F) -> F:
    """Marks a built-in kernel whose rules run a user's code, so it is checked as a user's is."""
    kernel.__dict__["calls_user_code"] = True
    return kernel


def calls_back(kernel: F) -> F:
    """Marks a kernel that is given a function, which may read state that a compiler would miss."""
    kernel.__dict__["calls_back"] = True
    return kernel


def composite(body: Callable[P, R]) -> ArrayFunction[P, R]:
    """A function whose rules follow from those of the primitives that it calls.

    The body sees shapes and dtypes, and may use arithmetic operators and indexing. It must reach
    everything else through functions that have rules.

    A type checker takes a result that is annotated `Array`, or not at all, to be of the type of a
    torch or JAX array among the arguments.
    """
    function = primitive(quiet(body))
    table = table_of(function)
    table.body, table.is_user_code = quiet(body), getattr(body, "loops_on_values", False)
    return function
