"""Keeping `torch.compile` out of dispatch, by making each call of a primitive one step of a graph.

Dynamo is the part of `torch.compile` that traces Python code. This is the core's one piece of
torch. It cannot live in the adapter, because a program's first call may be a compiled one and
Dynamo cannot trace an import.

A step takes and returns only tensors, literals and plain containers. So a class or a function is
stored here and passed as a string key, and a dataclass is passed as its class and its fields.
"""

import sys
import weakref
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from rules.backends.arrays import F
from rules.core.dispatch import debugging
from rules.core.dispatch.tables import known_table
from rules.core.frameworks.adapters import ADAPTERS
from rules.core.primitives.state import LITERALS, checksum, reached, users_functions
from rules.core.values import masks
from rules.core.values.arguments import PRIMITIVES, is_framework_array
from rules.core.values.trees import (
    Node,
    Slot,
    atoms,
    flatten,
    is_record,
    is_registered,
    map_leaves,
    new_record,
    slots_of,
)

_MARK = "chainrules: by key"
# Dynamo reads an attribute when it gets there, where it would copy a dict beforehand.
_HELD = SimpleNamespace(plan=None)
_STEPS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
"""The steps by key. They are held weakly, so that a primitive can be freed if no graph has it."""
_READS = "is given a function that may read anything"
_LOOPS = "loops until values converge"
_PLANS = "reads sparse patterns, on which the size of its result depends"
_SCIPY = "is given a sparse matrix of SciPy's, which is converted outside the graph"


def _constant(f: F) -> F:
    """Dynamo runs a function with this mark instead of tracing it, and keeps the result.

    It is what `torch.compiler.assume_constant_result` sets, but `rules` must not import torch.
    """
    f.__dict__["_dynamo_marked_constant"] = True
    return f


def _key(value: Any) -> str:
    """The key of an object. It is a string, since Dynamo turns a varying integer into a symbol."""
    return f"n{id(value)}"


def _hold(value: Any) -> str:
    setattr(_HELD, _key(value), value)
    return _key(value)


def _held(key: str) -> Any:
    return getattr(_HELD, key)


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, checksum(value)
    if type(value) is FunctionType:
        return id(value.__code__)
    return value if isinstance(value, LITERALS) else is_framework_array(value) and id(value)


def _state(key: str) -> str:
    """A fingerprint of the Python state that the function held under `key` reads.

    A graph would freeze that state, so it must be compiled again when the fingerprint changes.
    """
    if not hasattr(_HELD, key) or key.startswith("_"):
        raise AttributeError(key)
    if (table := known_table(_held(key))) and table.call_type and not table.has_natives:
        return "on the host"  # It runs anew at every call, until a native method is registered.
    return repr([*map(_frozen, reached(_held(key)))])


# Dynamo guards a graph on what it reads of a module, and does not trace the lookup.
_STATE = ModuleType("state")
vars(_STATE)["__getattr__"] = _state


@_constant
def _hold_users(step: str) -> str:
    """The key of a step's primitive if it has a user's code, and else the empty string."""
    table = vars(_STEPS[step])["table"]
    return _hold(table.function) if users_functions(table) else ""


@_constant
def _guard(value: Any) -> bool:
    """Guard the graph on `value`. From torch 2.16, reading it is not enough if nothing uses it."""
    return True


def _guard_state(key: str) -> bool:
    """Guard the graph on the state that the function under `key` reads. Dynamo traces this."""
    return _guard(key and getattr(_STATE, key))


@_constant
def _remember(value: Any) -> bool:
    """Hold a class or a function under its key, and return whether a graph may use it.

    It may not use a closure, since Dynamo would not notice a change in it.
    """
    _hold(value)
    return isinstance(value, type) or value in PRIMITIVES or not value.__closure__


@_constant
def _is_known_primitive(f: Any) -> bool:
    return f in PRIMITIVES


@_constant
def _slots(cls: type) -> tuple[str, ...] | None:
    return slots_of(cls) if is_record(cls) or is_registered(cls) else None


@_constant
def _is_scipys(cls: type) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and issubclass(cls, (sparse.sparray, sparse.spmatrix))


@_constant
def _can_list_attributes() -> bool:
    return sys.modules["torch"].__version__ >= "2.12"


@_constant
def _allow(key: str) -> bool:
    # This waits for tracing, since importing Dynamo takes over a second.
    sys.modules["torch"].compiler.allow_in_graph(_held(_hold(_STEPS[key])))
    return True


@_constant
def _disable(key: str, reason: str) -> bool:
    disabled = sys.modules["torch"].compiler.disable(vars(_STEPS[key])["enter"], reason=reason)
    setattr(_HELD, f"{key}_disabled", disabled)
    return True


@_constant
def _plan() -> Any:
    return _HELD.plan


def _packed_as(how: str, held: Any, names: Any = (), parts: Any = ()) -> tuple[Any, ...]:
    """The tuple that stands for an object in a graph, which `_unpack` reads.

    Taking an `id`, as `_key` does, guards the graph on that object.
    """
    return _MARK, how, _key(held), tuple(names), tuple(parts)


def _is_primitive(f: Any) -> bool:
    """Whether `f` is a primitive. Dynamo traces this.

    It avoids `_remember`, to which Dynamo cannot hand a function that the graph itself defines.
    """
    return type(f) is FunctionType and hasattr(f, "__wrapped__") and _is_known_primitive(f)


def _pack(value: Any, unfit: list[str]) -> Any:
    """`value` in a form that a step can take. Dynamo traces this.

    Lists and dicts are packed too, since a graph would turn them into classes of its own. `unfit`
    collects the reasons why a graph cannot hold the value.
    """
    cls = type(value)
    if cls is tuple:
        return tuple([_pack(part, unfit) for part in value])
    if cls is list:
        return _MARK, "list", None, (), _pack(tuple(value), unfit)
    if cls is dict:
        return _MARK, "dict", None, tuple(value), _pack(tuple(value.values()), unfit)
    if cls is FunctionType:
        if not _remember(value):
            unfit.append(_READS)
        _guard_state(_key(value))
        return _packed_as("held", value)
    if isinstance(value, sys.modules["torch"].Tensor):
        return value
    if _is_scipys(cls):
        unfit.append(_SCIPY)
        return value
    if (slots := _slots(cls)) is None:
        return value
    _remember(cls)
    if getattr(cls, "loops_on_values", False):
        unfit.append(_LOOPS)
    if not slots and not _can_list_attributes():
        unfit.append("is given an object whose attributes torch 2.11 cannot list")
        return value
    names = slots or tuple(vars(value))
    return _packed_as("record", cls, names, [_pack(getattr(value, n), unfit) for n in names])


def _build(how: str, key: str, names: Any, parts: list[Any]) -> Any:
    if how in ("list", "dict"):
        return parts if how == "list" else dict(zip(names, parts))
    held = _held(key)
    if how == "sequence":
        return held(*parts) if hasattr(held, "_make") else held(parts)
    if how == "layout":
        return held.unflatten(held.static, parts)
    if how == "record":
        return new_record(held, zip(names, parts))
    return held(zip(names, parts)) if how == "mapping" else held


def _is_packed(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) == 5 and type(value[0]) is str and value[0] == _MARK
    return isinstance(value, (sys.modules["torch"].SymInt, sys.modules["torch"].SymFloat))


def _unpack(value: Any) -> Any:
    if type(value) is not tuple:
        # Rules dispatch on Python numbers. Converting a symbol guards the graph on its value.
        return int(value) if isinstance(value, sys.modules["torch"].SymInt) else float(value)
    _, how, key, names, parts = value
    return _build(how, key, names, map_leaves(_unpack, list(parts), _is_packed))


def _as_plan(skeleton: Any) -> Any:
    """The skeleton of a step's result as nested tuples, which Dynamo can keep as a constant."""
    if type(skeleton) is Slot:
        return (skeleton.index,)
    if type(skeleton) is not Node:
        return "held", _hold(skeleton), (), ()
    if is_registered(skeleton.layout.cls):
        return "layout", _hold(skeleton.layout), (), tuple(map(_as_plan, skeleton.children))
    cls, names = skeleton.layout.cls, tuple(skeleton.layout.keys)
    how = "record" if is_record(cls) else "mapping" if issubclass(cls, dict) else "sequence"
    return how, _hold(cls), names, tuple(map(_as_plan, skeleton.children))


def _follow(plan: Any, tensors: Any) -> Any:
    """Build a step's result from its tensors and the plan from `_as_plan`. Dynamo traces this."""
    if len(plan) == 1:
        return tensors[plan[0]]
    return _build(plan[0], plan[1], plan[2], [_follow(part, tensors) for part in plan[3]])


def holds_proxies(record: Any) -> bool:
    """Whether `record` holds Dynamo's proxies in place of tensors.

    Dynamo builds a frozen dataclass around proxies in order to put it in a graph.
    """
    return any(type(x).__module__.startswith("torch.fx") for x in atoms(record))


def hide_from_dynamo(
    enter: Callable[..., Any],
    name: str,
    *,
    table: Any = None,
    traceable: bool = True,
    calls_back: bool = False,
    reason: str = _LOOPS,
) -> Callable[..., Any]:
    """A function that calls `enter(args, kwargs)`, and that Dynamo records as one step.

    If it is not `traceable` on fake tensors, it breaks the graph instead, for this `reason`. So it
    does if it `calls_back` a function other than a primitive, as no guard covers what that reads.
    The graph is compiled again when the state changes that a user's methods in `table` read.
    """

    # Where `function` is a method, Dynamo cannot take a table in its closure.
    has_table = table is not None

    def export(args: Any, kwargs: Any) -> Any:
        return ADAPTERS["torch"].export(table, enter, args, kwargs)

    def in_graph(is_masked: bool, *packed: Any) -> Any:
        args, kwargs = map_leaves(_unpack, packed, _is_packed)
        tensors: list[Any] = []
        is_exported = has_table and sys.modules["torch"].compiler.is_exporting()
        y = masks.run_as(is_masked, None, export if is_exported else enter, args, kwargs)
        _HELD.plan = _as_plan(flatten(y, tensors, is_framework_array))
        return tuple(tensors)

    # Where this is a method, Dynamo cannot tell what a function in the closure is.
    step, in_graph.__dict__["enter"] = _key(in_graph), enter
    in_graph.__dict__["table"] = table
    _STEPS[step] = enter.__dict__["step"] = in_graph

    def function(*args: Any, **kwargs: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None:
            return enter(args, kwargs)
        if not torch.compiler.is_dynamo_compiling():
            return (export if has_table and torch.compiler.is_exporting() else enter)(args, kwargs)
        # After a break, Dynamo skips a call whose tensors are all inside objects, and would compile
        # each function that dispatch runs instead. It skips no function that names NumPy.
        _: object = np
        unfit = [] if traceable else [reason]
        if calls_back:
            unfit += [_READS for f in args if callable(f) and not _is_primitive(f)]
        if args and hasattr(type(args[0]), "_plans") and args[0]._plans(name, args[1:]):
            unfit.append(_PLANS)
        if not unfit:
            packed = _pack((args, kwargs), unfit)
        if unfit:
            _disable(step, f"{name} {unfit[0]}")
            return _held(f"{step}_disabled")(args, kwargs)
        _allow(step)
        _guard(debugging.LOCAL.watch is not None and bool(debugging.LOCAL.watch.strict))
        _guard_state(_hold_users(step))
        tensors = _held(step)(masks.LOCAL.masked, *packed)
        return _follow(_plan(), tensors)

    # Dynamo tells functions apart by their code object. If all primitives shared one, a graph
    # compiled for `sin` would be reused for `cos`, silently.
    function.__code__ = function.__code__.replace(co_name=name)
    return function
