"""Taking the tensors out of a pullback, so that autograd can own them.

Left in a closure on `ctx` they would leak a cycle, and escape checkpointing, saved-tensor hooks
and the check for changes in place.
"""

import functools
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rules.adapting import (
    MAX_DEPTH,
    PRIMITIVES,
    AbstractZero,
    ArrayFree,
    MissingTangent,
    Node,
    ProjectedPullback,
    Slot,
    cached_by_type,
    opener,
)

_TENSOR_FREE = (
    *(int, float, complex, str, range, type, types.NoneType, types.EllipsisType),
    *(types.ModuleType, np.generic, np.dtype, np.ufunc),
    *(torch.dtype, torch.device, torch.Size, torch.SymInt, torch.SymFloat),
    *(AbstractZero, MissingTangent, ArrayFree),
)


class Opaque(Exception):
    """The pullback holds something that may hide a tensor."""


_Builder = types.SimpleNamespace
"""A layout that has only `build(parts)`. No class written in Python is as quick to make."""
_slot = functools.cache(Slot)


def _function(code: types.CodeType, namespace: dict[str, Any], parts: Sequence[Any]) -> Any:
    defaults, keyword_defaults, attributes, *contents = parts
    cells = tuple(map(types.CellType, contents))
    function = types.FunctionType(code, namespace, None, defaults, cells)
    function.__kwdefaults__ = keyword_defaults
    if attributes:
        function.__dict__.update(attributes)
    return function


def _open_function(f: Any) -> tuple[Any, Sequence[Any]]:
    if f in PRIMITIVES if f.__dict__ else not (f.__closure__ or f.__defaults__ or f.__kwdefaults__):
        return None, ()
    try:
        contents = [cell.cell_contents for cell in f.__closure__ or ()]
    except ValueError:  # A variable that this branch of the rule never assigned.
        raise Opaque from None
    # Holding `f` itself would keep its tensors alive.
    builder = _Builder(build=functools.partial(_function, f.__code__, f.__globals__))
    return builder, (f.__defaults__, f.__kwdefaults__, f.__dict__ or None, *contents)


def _open_pullback(pullback: ProjectedPullback) -> tuple[Any, Sequence[Any]]:
    shell = pullback.with_body(None)
    return _Builder(build=lambda parts: shell.with_body(*parts)), (pullback.body,)


_PARTIAL = _Builder(build=lambda parts: functools.partial(parts[1], *parts[2:], **parts[0] or {}))
_SLICE = _Builder(build=lambda parts: slice(*parts))


def _open_other(value: Any) -> tuple[Any, Sequence[Any]]:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return None, ()
    # A built-in may be a method of a tensor.
    if isinstance(value, types.BuiltinFunctionType) and isinstance(value.__self__, _TENSOR_FREE):
        return None, ()
    raise Opaque


_OPENERS: dict[type, Any] = {
    types.FunctionType: _open_function,
    ProjectedPullback: _open_pullback,
    functools.partial: lambda f: (_PARTIAL, (f.keywords or None, f.func, *f.args)),
    slice: lambda s: (_SLICE, (s.start, s.stop, s.step)),
}


@cached_by_type
def _opener(cls: type) -> Any:
    if issubclass(cls, _TENSOR_FREE):
        return None
    return _OPENERS.get(cls) or opener(cls) or _open_other


def lift(
    value: Any, tensors: list[torch.Tensor], on_host: list[Any] | None = None, depth: int = 0
) -> Any:
    """Move the tensors in `value` to `tensors`, and return a skeleton for `rebuild`.

    Its floating NumPy arrays stay, and are listed in `on_host`.
    """
    cls: type = type(value)
    open_ = _opener(cls)
    if open_ is None:
        return value
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return _slot(len(tensors) - 1)
    if depth > MAX_DEPTH:
        raise Opaque
    if cls is np.ndarray and on_host is not None and value.dtype.kind in "fc":
        on_host.append(value)
    count = len(tensors)
    builder, children = open_(value)
    parts = list(children)
    for i, child in enumerate(parts):
        if type(child) is torch.Tensor:
            parts[i] = _slot(len(tensors))
            tensors.append(child)
        elif child is not None and _opener(type(child)):
            parts[i] = lift(child, tensors, on_host, depth + 1)
    return Node(builder, parts) if len(tensors) > count else value
