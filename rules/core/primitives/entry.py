"""Sending a primitive's call to its kernel, or to an adapter if it is being differentiated."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends import BACKENDS
from rules.backends.arrays import LIBRARY, PLUGGED_IN
from rules.backends.silence import ERROR_STATE, SILENT, loud
from rules.core.calls.call import SLOTS, Call
from rules.core.dispatch import debugging
from rules.core.dispatch.composites import runs_user_code
from rules.core.dispatch.conversions import converted_arguments
from rules.core.dispatch.helpers import answer_for_helpers, is_ours
from rules.core.dispatch.methods import Rule, opted_out
from rules.core.dispatch.resolutions import Resolution
from rules.core.dispatch.tables import NoRuleError, Table
from rules.core.frameworks.adapters import ADAPTERS, TRACED
from rules.core.frameworks.configs import followed
from rules.core.values.arguments import (
    PRIMITIVES,
    gathered,
    inspect_arguments,
    is_data,
    is_framework_array,
)
from rules.core.values.purity import refuse_hidden_attributes, run_on_constants, snapshot
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.sparse_tensors import is_sparse_tensor, unpacked
from rules.core.values.trees import Slot, map_leaves, rebuild

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_INDICES = {int, slice, type(None), type(...)}


def _is_numpy_scalar(value: Any) -> bool:
    return isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0


def _inspect_and_enter(
    table: Table, kernel: Rule, args: Args, kwargs: Kwargs, has_sparse: bool = False
) -> Any:
    """The general path of a call, which takes any arguments and makes every check."""
    if table.converts_arguments and any(others := [*map(table.conversion_of, args)]):
        return _inspect_and_enter(table, kernel, converted_arguments(others, args), kwargs)
    if table.uncovers and len(args) == 2:
        args = table.uncovers(*args), args[1]
    found, name, values = table.resolve(args, kwargs), table.name, (*args, *kwargs.values())
    survey, arrays, opaque = inspect_arguments(name, values, found, table.takes)
    if table.is_user_code and not has_sparse and any(map(is_sparse_tensor, arrays)):
        # Dynamo gives up on a frame that holds one, and would compile each function below instead.
        enter = BACKENDS["torch"].private.uncompiled(_inspect_and_enter)
        return enter(table, kernel, args, kwargs, True)
    backend = BACKENDS[survey.library]
    if backend.is_strict and backend.is_strict():
        return backend.lenient(_inspect_and_enter)(table, kernel, args, kwargs)
    if found.refusal:
        raise NoRuleError(found.refusal)
    if found.kernel:
        args, kwargs = table.bind(args, kwargs)
        kernel = found.kernel
        if not any(found.chosen(table, args).values()):
            is_named = debugging.DEPTH and is_ours(kernel)
            return (debugging.named(table, kernel) if is_named else kernel)(*args, **kwargs)
    if table.is_user_code and table.body:
        opaque, values = [], ()  # The framework follows a body into whatever it reads.
    for value in opaque:
        refuse_hidden_attributes(name, value)
    if survey.library != "numpy" and ADAPTERS[survey.library].is_active(arrays):
        return _differentiate(table, kernel, found, survey.library, args, kwargs, has_sparse)
    if (table.is_user_code or found.kernel) and (opaque or any(map(callable, values))):
        y = run_on_constants(name, kernel, args, kwargs)
    else:
        y = kernel(*args, **kwargs)
    return map_leaves(lambda y: y.item(), y, _is_numpy_scalar) if survey.numbers_only else y


def _enter_with_containers(
    table: Table, kernel: Rule, found: Resolution, args: Args, kwargs: Kwargs
) -> Any:
    """A faster path, for containers that hold only literals and valid arrays of one library.

    Anything else goes on to `_inspect_and_enter`.
    """
    arrays: list[Any] = []
    is_simple = not (found.kernel or found.refusal or table.converts_arguments)
    if not (is_simple and gathered((*args, *kwargs.values()), arrays) and arrays):
        return _inspect_and_enter(table, kernel, args, kwargs)
    library: Any = LIBRARY[type(arrays[0])]
    backend = BACKENDS[library]
    for x in arrays:
        if (
            LIBRARY[type(x)] != library
            or backend.defect(x)
            or (backend.is_strict and backend.is_strict())
        ):
            return _inspect_and_enter(table, kernel, args, kwargs)
    if library != "numpy" and ADAPTERS[library].is_active(arrays):
        return _differentiate(table, kernel, found, library, args, kwargs)
    return kernel(*args, **kwargs)


def _differentiate(
    table: Table,
    kernel: Rule,
    found: Resolution,
    library: str,
    args: Args,
    kwargs: Kwargs,
    has_sparse: bool = False,
) -> Any:
    """Take the arguments apart into a `Call` and its arrays, and hand those to the adapter.

    If no rule applies and there is a body, the body runs instead, for the framework to follow.
    """
    given = args, kwargs
    if found.binds:
        args, kwargs = table.bind(args, kwargs)
    rules = found.chosen(table, args)
    if table.opts_out and table.find("rrule", table.complete(args)) is opted_out:
        if table.call_type and library != TRACED:
            return followed(table.name, functools.partial(kernel, *args, **kwargs), (args, kwargs))
        return (kernel if table.function in PRIMITIVES else table.function)(*args, **kwargs)
    # Another package's arrays are unwrapped before a rule runs, and their values choose it.
    unwraps = library in PLUGGED_IN
    if found.body and not (table.has_methods if unwraps else any(rules.values())):
        return debugging.named(table, found.body)(*given[0], **given[1])
    kind = (library != TRACED and table.call_type) or Call
    if has_sparse:
        args, kwargs = unpacked(table.name, (args, kwargs), constants=kind is not Call)
    arrays: list[Any] = []
    skeletons = [snapshot(a, arrays, library) for a in args]
    count = len(arrays)
    keywords = {k: snapshot(v, arrays, library) for k, v in kwargs.items()}
    special = unwraps or table.call_type or debugging.DEPTH or count < len(arrays)
    known = found if found.rrule and not (special or table.parameters.options) else None
    is_output = is_data if unwraps else is_framework_array
    call = kind(table, kernel, skeletons, keywords, is_output, known)
    call.is_foreign = table.is_user_code or bool(
        found.kernel and runs_user_code(found.kernel, args)
    )
    if table.has_natives and library != TRACED:
        host: Any = table
        y = host.differentiate_natively(ADAPTERS[library].apply, call, arrays)
        if y is not NotImplemented:
            return y
    outputs = ADAPTERS[library].apply(call, arrays)
    if has_sparse and any(map(is_sparse_tensor, outputs)):
        raise TypeError(f"{table.name}: a sparse result has no derivative, so return its values")
    return rebuild(call.output, outputs)


def entry_of(table: Table, kernel: Rule) -> Callable[[Args, Kwargs], Any]:
    """The function `enter(args, kwargs)` that every call of a primitive goes through.

    It has the fastest path, for types that were resolved before, and falls back on the others. It
    is a plain function, since Dynamo cannot always look at a bound method.
    """
    resolutions, bare = table.resolutions, loud(kernel)
    table.enter = lambda rest, args, kwargs: _inspect_and_enter(rest, kernel, args, kwargs)

    def enter(args: Args, kwargs: Kwargs) -> Any:
        try:
            if kwargs:
                values = (*args, *kwargs.values())
                found = resolutions.get((*map(type, values), *kwargs))
            else:
                values, found = args, resolutions.get(tuple(map(type, args)))
            if (
                found is None
                or found.version != RegistryVersion.number
                or (found.is_strict and found.is_strict())
            ):
                return _inspect_and_enter(table, kernel, args, kwargs)
            if not found.is_plain:
                return _enter_with_containers(table, kernel, found, args, kwargs)
            for i in found.nested:
                if not _INDICES.issuperset(map(type, values[i])):
                    return _enter_with_containers(table, kernel, found, args, kwargs)
            arrays = []
            for i in found.arrays:
                if found.defect(values[i]):
                    return _inspect_and_enter(table, kernel, args, kwargs)
                arrays.append(values[i])
            # Most calls come from inside a rule and differentiate nothing, so ask before building.
            if (library := found.library) == "numpy":
                return (bare if ERROR_STATE.get(None) is SILENT else kernel)(*args, **kwargs)
            adapter = ADAPTERS[library]
            if library == TRACED:
                if found.body and not (found.rrule or table.has_methods or table.opts_out):
                    return debugging.named(table, found.body)(*args, **kwargs)
                if (y := adapter.follow(table, args, kwargs)) is not NotImplemented:
                    return y
            elif not adapter.is_active(arrays):
                return (kernel if found.mixed else bare)(*args, **kwargs)
            if not found.is_flat or debugging.DEPTH:
                return _differentiate(table, kernel, found, library, args, kwargs)
            skeletons = [*args]
            for i, slot in zip(found.arrays, SLOTS):
                skeletons[i] = slot
            call = Call(table, kernel, skeletons, kwargs, is_framework_array, found)
            outputs = adapter.apply(call, arrays)
            return outputs[0] if type(call.output) is Slot else rebuild(call.output, outputs)
        except Exception as error:
            answer_for_helpers(table, error)
            raise

    return enter
