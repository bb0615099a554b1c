"""Keeping `torch.compile` out of dispatch.

This is the core's one piece of torch. It cannot live in the adapter, because a program's first
call may be a compiled one and Dynamo cannot trace an import.

A step of a graph takes and returns only tensors, literals and plain containers. So classes and
functions travel by key, and a record as its class and its fields.
"""

import sys
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar

from rules.core.arguments import CARRIERS, is_framework_array
from rules.core.trees import Node, Slot, flatten, is_record, map_leaves, new_record, slots_of

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "chainrules: by key"
# Dynamo reads an attribute when it gets there, where it would copy a dict beforehand.
_HELD = SimpleNamespace(plan=None)


def _constant(f: F) -> F:
    """Dynamo runs a function with this mark instead of tracing it, and keeps the result."""
    f.__dict__["_dynamo_marked_constant"] = True
    return f


def _key(value: Any) -> str:
    """A string, since Dynamo would turn an integer that varies into a symbol."""
    return f"n{id(value)}"


def _hold(value: Any) -> str:
    setattr(_HELD, _key(value), value)
    return _key(value)


def _held(key: str) -> Any:
    return getattr(_HELD, key)


@_constant
def _remember(value: Any) -> bool:
    """Whether a graph may hold `value`. Dynamo would not notice a change in a closure."""
    _hold(value)
    return isinstance(value, type) or value in CARRIERS or not value.__closure__


@_constant
def _slots(cls: type) -> tuple[str, ...] | None:
    return slots_of(cls) if is_record(cls) else None


@_constant
def _allow(key: str) -> bool:
    # This waits for tracing, since importing Dynamo takes over a second.
    sys.modules["torch"].compiler.allow_in_graph(_held(key))
    return True


@_constant
def _plan() -> Any:
    return _HELD.plan


def _pack(value: Any, unfit: list[Any]) -> Any:
    """Dynamo traces this. Taking an `id` guards the graph on that object."""
    cls = type(value)
    if cls in (tuple, list):
        return cls([_pack(part, unfit) for part in value])
    if cls is dict:
        return {key: _pack(part, unfit) for key, part in value.items()}
    if cls is FunctionType:
        if not _remember(value):
            unfit.append(value)
        return _MARK, _key(value), None
    if isinstance(value, sys.modules["torch"].Tensor) or (slots := _slots(cls)) is None:
        return value
    _remember(cls)
    fields = {name: getattr(value, name) for name in slots} if slots else value.__dict__
    return _MARK, _key(cls), {name: _pack(part, unfit) for name, part in fields.items()}


def _is_packed(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) == 3 and type(value[0]) is str and value[0] == _MARK
    return isinstance(value, (sys.modules["torch"].SymInt, sys.modules["torch"].SymFloat))


def _unpack(value: Any) -> Any:
    if type(value) is not tuple:
        # Rules dispatch on Python numbers. Converting a symbol guards the graph on its value.
        return int(value) if isinstance(value, sys.modules["torch"].SymInt) else float(value)
    _, key, fields = value
    if fields is None:
        return _held(key)
    return new_record(_held(key), map_leaves(_unpack, fields, _is_packed).items())


def _as_plan(skeleton: Any) -> Any:
    if type(skeleton) is Slot:
        return "slot", skeleton.index
    if type(skeleton) is not Node:
        return "constant", _hold(skeleton)
    cls, keys = skeleton.layout.cls, tuple(skeleton.layout.keys)
    kind = "record" if is_record(cls) else "mapping" if issubclass(cls, dict) else "sequence"
    return kind, _hold(cls), keys, tuple(map(_as_plan, skeleton.children))


def _follow(plan: Any, tensors: Any) -> Any:
    """Dynamo traces this."""
    if len(plan) == 2:
        return tensors[plan[1]] if plan[0] == "slot" else _held(plan[1])
    kind, key, keys, parts = plan
    cls, parts = _held(key), [_follow(part, tensors) for part in parts]
    if kind == "sequence":
        return cls(*parts) if hasattr(cls, "_make") else cls(parts)
    return new_record(cls, zip(keys, parts)) if kind == "record" else cls(zip(keys, parts))


def hide_from_dynamo(
    enter: Callable[..., Any], name: str, *, traceable: bool = True
) -> Callable[..., Any]:
    """A function that calls `enter`, and that Dynamo records as one step instead of tracing.

    If it is not `traceable` on fake tensors, it breaks the graph instead.
    """

    def in_graph(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_leaves(_unpack, (args, kwargs), _is_packed)
        tensors: list[Any] = []
        _HELD.plan = _as_plan(flatten(enter(*args, **kwargs), tensors, is_framework_array))
        return tuple(tensors)

    # Where this is a method, Dynamo cannot tell what a function in the closure is.
    step = _hold(in_graph)

    def function(*args: Any, **kwargs: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or not torch.compiler.is_dynamo_compiling():
            return enter(*args, **kwargs)
        unfit: list[Any] = []
        if traceable:
            packed, keywords = _pack((args, kwargs), unfit)
        if unfit or not traceable:
            return torch.compiler.disable(enter)(*args, **kwargs)
        _allow(step)
        tensors = _held(step)(*packed, **keywords)
        return _follow(_plan(), tensors)

    # Dynamo tells functions apart by their code object. If all primitives shared one, a graph
    # compiled for `sin` would be reused for `cos`, silently.
    function.__code__ = function.__code__.replace(co_name=name)
    return function
