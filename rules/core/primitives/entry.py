"""Sending a primitive's call to its kernel, or to an adapter if it is being differentiated."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends import BACKENDS
from rules.backends.arrays import LIBRARY, PLUGGED_IN
from rules.backends.silence import ERROR_STATE, SILENT, loud
from rules.core.calls.call import Call
from rules.core.calls.flat_call import Flat, FlatCall
from rules.core.dispatch import composites, debugging
from rules.core.dispatch.tables import Table, opted_out
from rules.core.frameworks.adapters import ADAPTERS
from rules.core.tracing import boxes
from rules.core.values.arguments import CARRIERS, Survey, inspect_arguments, is_framework_array
from rules.core.values.surroundings import refuse_hidden_attributes, run_on_constants, snapshot
from rules.core.values.trees import Slot, flatten, map_leaves, rebuild


def _is_numpy_scalar(value: Any) -> bool:
    return isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0


class _Plan:
    """What the types of a call's arguments decide, if none is a container but a tuple of axes."""

    __slots__ = ("adapter", "arrays", "copies", "defect", "flat", "is_strict", "mixed", "tuples")

    def __init__(self, survey: Survey, types: list[type]) -> None:
        self.mixed = any(LIBRARY[cls] == "numpy" for cls in types)
        self.copies = any(issubclass(cls, np.ndarray) for cls in types)
        self.arrays, self.tuples = survey.arrays, survey.nested
        backend = BACKENDS[survey.library]
        self.defect, self.is_strict = backend.defect, backend.is_strict
        self.adapter = None if survey.library == "numpy" else ADAPTERS[survey.library]
        self.flat: Flat | None = None


class _Entry:
    def __init__(self, table: Table, kernel: Callable[..., Any]) -> None:
        self.table, self.kernel = table, kernel
        self.loud = loud(kernel)
        self.plans: dict[tuple[Any, ...], _Plan | None] = {}

    def _plan(self, values: tuple[Any, ...]) -> _Plan | None:
        types = list(map(type, values))
        survey = Survey(self.table.name, types)
        plain = not (survey.numbers_only or survey.library in PLUGGED_IN)
        return (
            _Plan(survey, types)
            if plain and all(type(values[i]) is tuple for i in survey.nested)
            else None
        )

    def inspect_and_enter(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        table, name, values = self.table, self.table.name, (*args, *kwargs.values())
        survey, arrays, opaque = inspect_arguments(name, values)
        if opaque and any(map(boxes.is_box, opaque)):
            return boxes.apply(table, args, kwargs)
        backend = BACKENDS[survey.library]
        if backend.is_strict and backend.is_strict():
            return backend.lenient(self.inspect_and_enter)(args, kwargs)
        key = (*map(type, values), *kwargs)
        if key not in self.plans:
            composites.check_arguments(table, args, kwargs)
            self.plans[key] = self._plan(values)
        for value in opaque:
            refuse_hidden_attributes(name, value)
        if survey.library == "numpy" or not ADAPTERS[survey.library].is_active(arrays):
            if table.is_foreign and (opaque or any(map(callable, values))):
                y = run_on_constants(name, self.kernel, args, kwargs)
            else:
                y = self.kernel(*args, **kwargs)
            return map_leaves(lambda y: y.item(), y, _is_numpy_scalar) if survey.numbers_only else y
        # A framework that another package adds unwraps its arrays before it runs a rule.
        is_output = boxes.is_data if survey.library in PLUGGED_IN else is_framework_array
        return self.differentiate(ADAPTERS[survey.library], is_output, args, kwargs)

    def differentiate(self, adapter: Any, is_output: Any, args: Any, kwargs: Any) -> Any:
        table = self.table
        if table.has_methods:
            args, kwargs = table.bind(args, kwargs)
        if table.opts_out and table.find("rrule", table.complete(args)) is opted_out:
            return (self.kernel if table.function in CARRIERS else table.function)(*args, **kwargs)
        if table.body and not (table.has_methods and table.answers(args)):
            return debugging.named(table, table.body)(*args, **kwargs)
        arrays: list[Any] = []
        args, kwargs = snapshot((args, kwargs))
        args = [flatten(a, arrays, is_framework_array) for a in args]
        kwargs = {k: flatten(v, arrays, is_framework_array) for k, v in kwargs.items()}
        call = (table.call_type or Call)(table, self.kernel, args, kwargs, is_output)
        outputs = adapter.apply(call, arrays)
        return rebuild(call.output, outputs)


def entry_of(table: Table, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A plain function, since Dynamo cannot always look at a bound method."""
    entry = _Entry(table, kernel)

    def enter(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs:
            values = (*args, *kwargs.values())
            plan = entry.plans.get((*map(type, values), *kwargs))
        else:
            values, plan = args, entry.plans.get(tuple(map(type, args)))
        if plan is None or (plan.is_strict and plan.is_strict()):
            return entry.inspect_and_enter(args, kwargs)
        for i in plan.tuples:
            if not {int}.issuperset(map(type, values[i])):
                return entry.inspect_and_enter(args, kwargs)
        arrays = []
        for i in plan.arrays:
            if plan.defect(values[i]):
                return entry.inspect_and_enter(args, kwargs)
            arrays.append(values[i])
        # Most calls come from inside a rule and differentiate nothing, so ask before building.
        if plan.adapter is None:
            return (entry.loud if ERROR_STATE.get(None) is SILENT else entry.kernel)(
                *args, **kwargs
            )
        if not plan.adapter.is_active(arrays):
            return (entry.kernel if plan.mixed else entry.loud)(*args, **kwargs)
        flat = plan.flat
        if flat is None or flat.rules is not entry.table.rrules.by_types or debugging.DEPTH:
            plan.flat = None if plan.copies else Flat.of(entry.table, args, kwargs, plan.arrays)
            return entry.differentiate(plan.adapter, is_framework_array, args, kwargs)
        call = FlatCall(flat, entry.kernel, args, kwargs)
        outputs = plan.adapter.apply(call, arrays)
        return outputs[0] if type(call.output) is Slot else rebuild(call.output, outputs)

    return enter
