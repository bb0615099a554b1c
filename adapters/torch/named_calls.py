"""Exporting a call that needs Python when it runs, to branch on values, to loop or to call NumPy.

The graph holds one operator, `by_name`, with the name of the function that the program called and
its other arguments. So it does not depend on how that function is written. Lowering the graph for
inference turns the operator into `value_by_name`, which autograd does not follow.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from adapters.torch.batching import Tensors
from rules.adapting import Table, atoms, map_leaves
from rules.backends.torch import operators, private
from rules.backends.torch.branching import holds_data
from rules.backends.torch.names import Input, is_ours, name_of, named

_inside = threading.local()
_named = functools.lru_cache(1024)(named)


@contextlib.contextmanager
def _unnamed() -> Iterator[None]:
    """A context in which every call goes its usual way."""
    before, _inside.call = getattr(_inside, "call", False), True
    try:
        yield
    finally:
        _inside.call = before


def _tensors(value: Any) -> list[torch.Tensor]:
    return [*filter(torch.is_tensor, atoms(value))]


def _replaced(value: Any, tensors: Any) -> Any:
    rest = iter(tensors)
    return map_leaves(lambda _: next(rest), value, torch.is_tensor)


def export(table: Table, enter: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """`enter(args, kwargs)`, recorded by name if it needs Python and has a name.

    A trial on the fake tensors, which leaves nothing in the graph, shows what it needs. A user's
    torch code is always recorded step by step, so that the graph runs without it.
    """
    is_known = is_ours(table.function) or table.call_type
    is_nested = getattr(_inside, "call", False) or private.is_transformed()
    if is_nested or not (is_known and private.is_recording()):
        return enter(args, kwargs)
    inputs = _tensors(given := (args, kwargs))
    name = name_of((table.function, *_replaced(given, map(Input, range(len(inputs))))))
    if not name or all(map(holds_data, inputs)):
        return enter(args, kwargs)
    with _unnamed():
        with private.unrecorded(), torch.no_grad(), operators.noting() as in_python:
            y = enter(args, kwargs)
        if not private.is_exporting():  # Dynamo runs a call first, for the shapes alone.
            return y
        if not in_python:
            return enter(args, kwargs)
    return _replaced(y, torch.ops.chainrules.by_name(name, inputs))


def _run(name: str, inputs: Tensors) -> Tensors:
    f, *arguments = _named(name)
    args, kwargs = map_leaves(lambda i: inputs[i], arguments, lambda x: type(x) is Input)
    with _unnamed():
        return _tensors(f(*args, **kwargs))


def _value(name: str, inputs: Tensors) -> Tensors:
    if private.dual_level_entered():  # torch would take the tangent for zero.
        raise RuntimeError("a graph that was lowered for inference has no derivative")
    outputs: list[torch.Tensor] = []
    with private.able_to_differentiate():  # As `root` does, to find its value.
        ys = _run(name, [x.detach() for x in inputs])
    for y in ys:
        outputs.append(operators.dense(y.detach(), [*inputs, *outputs]))
    return outputs


_value_by_name = torch.library.custom_op(
    "chainrules::value_by_name",
    _value,
    mutates_args=(),
    schema="(str name, Tensor[] inputs) -> Tensor[]",
    tags=operators.TAGS,
)


@_value_by_name.register_fake
def _(name: str, inputs: Tensors) -> Tensors:
    with torch.no_grad(), operators.noting():
        return _value(name, inputs)


def _eagerly(name: str, inputs: Tensors) -> Tensors:
    # The graph may take views that suit the strides it was traced with, or write to a result.
    return [y.clone(memory_format=torch.contiguous_format) for y in _run(name, inputs)]


def _by_name(name: str, inputs: Tensors) -> Tensors:
    return (_value_by_name if private.is_recording() else _eagerly)(name, inputs)


_library = torch.library.Library("chainrules", "FRAGMENT")
_library.define("by_name(str name, Tensor[] inputs) -> Tensor[]")
_library.impl("by_name", _by_name, "CompositeImplicitAutograd")
# The transforms of `torch.func` then meet the function itself, as they do in eager code.
for _operator in "by_name", "value_by_name":
    _library.impl(_operator, _eagerly, "FuncTorchDynamicLayerFrontMode")
