"""The adapter for our tracers.

`apply` unwraps only the innermost trace, and runs the rule on the values inside. Those may be
tracers of an outer trace, which then differentiates the rule. That gives every order.
"""

import functools
import operator
from typing import Any

import numpy as np

from rules.backends import BACKENDS, is_complex, namespace, quiet
from rules.backends.silence import ERROR_STATE, SILENT
from rules.core.calls.call import Call
from rules.core.dispatch import debugging
from rules.core.dispatch.resolutions import Resolution
from rules.core.dispatch.tables import Table
from rules.core.frameworks.configs import Arrays, Flat, RuleConfig
from rules.core.tracing import closure_conversion
from rules.core.tracing.assignments import refuse_lost_writes
from rules.core.tracing.entries import Constant
from rules.core.tracing.swaps import SWAPPING, swapped
from rules.core.tracing.sweeps import LazySweep, accumulate, sweep
from rules.core.tracing.tracers import Tracer, concrete, is_tracer
from rules.core.tracing.traces import (
    ForwardTrace,
    ReverseTrace,
    assignable,
    note_views,
    unshared,
)
from rules.core.values import masks
from rules.core.values.arguments import is_floating
from rules.core.values.copies import has_same_bits, shared_copy
from rules.core.values.nesting import nest
from rules.core.values.purity import hidden_error
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.spaces import ArraySpace, Space, space_of
from rules.core.values.tangents import Thunk
from rules.core.values.trees import Slot, atoms, map_leaves

_NUMPY = BACKENDS["numpy"]
_SPACES: dict[Any, Space] = {}
"""The spaces of recent NumPy arrays, by shape and dtype, which many steps share."""
_LITERALS = {int, float, complex, bool, str, slice, type(None), type(...)}


def is_active(arrays: Arrays) -> bool:
    return True  # A tracer exists only while it is being differentiated.


@quiet
def apply(call: Call, arrays: Arrays) -> Arrays:
    if SWAPPING and (others := swapped(arrays)):
        return call.through_rules(others)
    trace = max((x.owner for x in arrays), key=operator.attrgetter("level"))
    for x in arrays:
        if not x.owner.is_open:
            raise ValueError(f"{call.table.name}: {x.owner.complaint}")
    values, tags = trace.split(arrays)
    if trace.chains:
        # A body passes on its traced numbers as they come, even as settings. Those get no
        # derivative.
        tags = [None if fixed else tag for tag, fixed in zip(tags, call.settings(len(tags)))]
        return trace.apply(call, values, tags)
    for x in call.args:
        if type(x) is np.ndarray and x.dtype == object and any(map(is_tracer, x.flat)):
            raise TypeError(
                f"{call.table.name}: an array of dtype object hides the derivatives of its "
                "entries. Write `adapters.numpy.array(a.tolist())` for such an array `a`."
            )
    values = _numbers_as_arrays(call, values)
    outputs = (
        _apply_user_code(trace, call, values, tags)
        if call.is_foreign
        else trace.apply(call, values, tags)
    )
    if trace is Constant:
        outputs = [assignable(y, has_layout=False) for y in outputs]
    for y in filter(is_tracer, outputs):
        if is_tracer(y.value) and y.value.owner.level >= trace.level:
            raise hidden_error(call.table.name)
        note_views(arrays, y)
        if call.is_foreign and y.viewed is None and type(y.value) is np.ndarray:
            y.value = _own(y.value)  # The kernel may fill the same buffer again.
    return [*map(_own, outputs)]


def _own(y: Any) -> Any:
    """A copy of a NumPy result for the program, which may write into it.

    The original must stay as it is, since a pullback may read it.
    """
    return y.copy("K") if type(y) is np.ndarray else y


def _numbers_as_arrays(call: Call, values: list[Any]) -> list[Any]:
    """`values`, with Python numbers made NumPy scalars where the function takes only arrays.

    A rule takes a tracer for an array even if it holds a Python number, and passes it on as one.
    """
    for i, slot in enumerate(call.args):
        if type(slot) is Slot and type(x := values[slot.index]) in (float, complex):
            hint = call.table.parameters.array_hint(i) if call.table.is_declared else None
            if hint and not isinstance(x, hint):
                values[slot.index] = np.asarray(x)[()]
    return values


def _apply_user_code(trace: Any, call: Call, values: list[Any], tags: list[Any]) -> list[Any]:
    """`trace.apply` for a user's function, which raises if that changes an argument in place.

    Earlier pullbacks may read the same arrays, and would then be wrong.
    """
    given = [x for x in map(concrete, atoms(call.arguments(values))) if type(x) is np.ndarray]
    before = [x.copy("K") for x in given]
    outputs = trace.apply(call, values, tags)
    if not all(map(has_same_bits, given, before)):
        raise RuntimeError(
            f"{call.table.name}: the function changed an argument in place, which cannot be "
            "differentiated. Work on a copy."
        )
    return outputs


def _is_followed(table: Table, found: Resolution, args: tuple[Any, ...], kwargs: Any) -> bool:
    found.chosen(table, table.bind(args, kwargs)[0])
    return bool(found.rrule) and found.library == "numpy" and not table.is_user_code


def _new_space(x: np.ndarray) -> Space:
    if len(_SPACES) > 256:
        _SPACES.clear()
    return _SPACES.setdefault((x.shape, x.dtype), ArraySpace(x, _NUMPY))


def follow(table: Table, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A fast path that records the commonest kind of call without building a `Call`.

    It serves first order in reverse mode, where the result is one floating array. For any other
    call it returns NotImplemented.
    """
    trace, values, inputs, position = None, [], [], 0
    for x in args:
        cls, position = type(x), position + 1
        if cls is Tracer:
            if x.owner is not trace and trace is not None:
                return NotImplemented
            trace, value = x.owner, x.value
            if type(value) is np.ndarray:
                space = _SPACES.get((value.shape, value.dtype)) or _new_space(value)
            else:
                space = space_of(value)
            inputs.append((x.tag, position, space))
            x = value
        elif cls is np.ndarray and x.dtype.kind in "fciub":
            x = shared_copy(x)
        elif cls not in _LITERALS and not _is_literal(x):
            return NotImplemented
        values.append(x)
    if (
        type(trace) is not ReverseTrace
        or trace.chains
        or not trace.is_open
        or debugging.DEPTH
        or masks.LOCAL.masked
        or SWAPPING
    ):
        return NotImplemented
    if kwargs and not all(map(_is_literal, kwargs.values())):
        return NotImplemented
    found: Any = None if kwargs else table.resolutions.get(tuple(map(type, values)))
    if found is None or found.version != RegistryVersion.number:
        found = table.resolve(tuple(values), kwargs)
    if found.is_followed is None:
        found.is_followed = _is_followed(table, found, tuple(values), kwargs)
    if not found.is_followed:
        return NotImplemented
    for i in found.settings:
        if i < len(args) and type(args[i]) is Tracer:
            return NotImplemented
    token = ERROR_STATE.set(SILENT)
    try:
        y, pullback = found.rrule(*values, *found.defaults, **kwargs)
    finally:
        ERROR_STATE.reset(token)
    is_array = type(y) is np.ndarray
    if not (y.dtype.kind in "fc" if is_array else isinstance(y, (float, complex, np.inexact))):
        found.is_followed = False
        return NotImplemented
    result = Tracer(trace, y, next(trace.numbers))
    trace.steps.append((result.tag, table.name, pullback, inputs))
    if is_array and (y.base is not None or y is values[0]):
        note_views(args, result)
    return result


def _is_literal(x: Any) -> bool:
    if type(x) is tuple:
        return _LITERALS.issuperset(map(type, x))
    return type(x) in _LITERALS or isinstance(x, np.number)


def _dense(tangent: Any, x: Any) -> Any:
    if tangent is not None:
        return tangent
    x = concrete(x)
    return namespace(x).zeros_like(x) if hasattr(x, "dtype") else 0j if is_complex(x) else 0.0


class _Config(RuleConfig):
    def vjp(self, f: Flat, arrays: Arrays) -> tuple[Arrays, Flat]:
        trace = ReverseTrace()
        inputs = trace.numbered(arrays)
        ys, outputs = trace.run(f, arrays, inputs)
        refuse_lost_writes(trace)

        def pull(cotangents: Arrays) -> Arrays:
            bars = sweep(trace.steps, accumulate({}, outputs, cotangents), trace.needs_masks)
            return [_dense(bars.get(i), x) for i, x in zip(inputs, arrays)]

        return [*map(_own, ys)], pull

    def no_cotangent(self, y: Any) -> None:
        return None

    def jvp(self, f: Flat, arrays: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        trace = ForwardTrace()
        ys, dots = trace.run(f, arrays, tangents)
        refuse_lost_writes(trace)
        return [*map(_own, ys)], [_own(unshared(_dense(dot, y))) for dot, y in zip(dots, ys)]

    def constant(self, f: Flat) -> Flat:
        return lambda arrays: closure_conversion.on_constants(f, arrays, {})

    def closed(self, name: str, f: Flat, arrays: Arrays) -> tuple[Flat, Arrays, Arrays]:
        return closure_conversion.closed(f, arrays)

    def follows(self, value: Any) -> bool:
        return is_floating(value)


config = _Config()


def chain_rrules(f: Flat, values: Arrays) -> tuple[Arrays, Flat]:
    """As `config.vjp`, for a built-in body on any library. The cotangents are thunks."""
    trace = ReverseTrace(chains=True)
    inputs = trace.numbered(values)
    ys, outputs = trace.run(f, values, inputs)

    def pull(cotangents: Arrays) -> Arrays:
        lazy = LazySweep(trace.steps, accumulate({}, outputs, cotangents))
        return [Thunk(functools.partial(_on_demand, lazy, i)) for i in inputs]

    return ys, pull


def _on_demand(lazy: LazySweep, number: int) -> Any:
    return nest(Slot(0), [lazy.cotangent(number)])


def chain_frules(f: Flat, values: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
    """As `config.jvp`, for a built-in body on any library. A tangent of None is zero."""
    return ForwardTrace(chains=True).run(f, values, tangents)


def untraced(value: Any) -> Any:
    """`value` without its tracers, for the body of a built-in function to inspect.

    Use it only where no derivative has to flow, since none flows through the result.
    """
    return concrete(value) if is_tracer(value) else map_leaves(concrete, value, is_tracer)


def is_chained(x: Any) -> bool:
    """Whether `x` is traced for a direct `rrule` or `frule` of a built-in composite.

    The pullback of such a call may be given only part of a cotangent.
    """
    return is_tracer(x) and x.owner.chains
