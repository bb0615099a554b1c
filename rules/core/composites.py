"""Rules for a function that is written in terms of other functions with rules.

A framework differentiates such a function by itself, primitive by primitive. `rrule` and `frule`
have no framework to lean on, so they run the body on boxes, which chain the primitives' rules.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import kind
from rules.backends.arrays import LIBRARY
from rules.core.arguments import describe
from rules.core.calls import Call, nest, unnest
from rules.core.registry import prepare
from rules.core.tables import NoRuleError, Rule, Table, format_hint, table_of
from rules.core.tangents import Dots, Forward, NoTangent, Reverse, Thunk, is_zero
from rules.core.trees import Node, Slot, flatten, map_leaves, rebuild


def _operator(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: apply(table_of(op), operands, {})


def _both_ways(op: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(op), lambda self, other: apply(table_of(op), (other, self), {})


class Box:
    """A value with its tangent, in forward mode, or with the steps that use it, in reverse."""

    __slots__ = ("dot", "uses", "value")
    __array_ufunc__ = None

    def __init__(self, value: Any, *, dot: Any = None, uses: list[Any] | None = None) -> None:
        self.value = value
        self.dot = dot
        self.uses = uses

    shape = property(lambda self: getattr(self.value, "shape", ()))
    ndim = property(lambda self: len(self.shape))
    dtype = property(lambda self: self.value.dtype)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __neg__ = _operator(operator.neg)
    __getitem__ = _operator(operator.getitem)


def _is_box(value: object) -> bool:
    return type(value) is Box


def unboxed(value: Any) -> Any:
    """What a composite's body may inspect. No derivative flows through it."""
    return map_leaves(lambda box: box.value, value, _is_box)


def _is_data(value: Any) -> bool:
    return kind(value) != "b" if LIBRARY[type(value)] else isinstance(value, (float, complex))


def _is_floating(value: Any) -> bool:
    return _is_data(value) and kind(value) in "fc"


class _BoxedCall(Call):
    __slots__ = ()
    is_output = staticmethod(lambda value: _is_data(value) or type(value) is int)


class _Step:
    """One primitive on the tape. It holds the uses of its outputs, never the boxes."""

    def __init__(self, call: Call, pullback: Any, uses: list[list[Any]], inputs: int) -> None:
        self.call, self.pullback, self.uses, self.inputs = call, pullback, uses, inputs

    def cotangent(self, index: int, sweep: dict[Any, Any]) -> Any:
        if self not in sweep:
            cotangents = [_gather(uses, sweep) for uses in self.uses]
            sweep[self] = self.pullback(nest(self.call.output, cotangents), lazy=True)[1:]
        return _pick(self.call.args, sweep[self], index, self.inputs)


def _pick(skeletons: Sequence[Any], tangents: Sequence[Any], index: int, count: int) -> Any:
    flat, wanted = [None] * count, [i == index for i in range(count)]
    for skeleton, tangent in zip(skeletons, tangents):
        unnest(skeleton, tangent, wanted, flat)
    return flat[index]


def _gather(uses: list[Any], sweep: dict[Any, Any]) -> Any:
    """A box's cotangent. Only the steps that depend on the box are pulled back."""
    parts = [part for use in uses if (part := use(sweep)) is not None]
    return functools.reduce(operator.add, parts) if parts else None


def apply(table: Table, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function on arguments that hold boxes."""
    if table.body and not table.has_methods:
        return table.body(*args, **kwargs)
    args, kwargs = table.bind(args, kwargs)
    args = tuple(unboxed(a) if i in table.parameters.options else a for i, a in enumerate(args))
    boxes: list[Box] = []
    skeletons = [flatten(a, boxes, _is_box) for a in args]
    call = _BoxedCall(table, table.function, skeletons, unboxed(kwargs))
    values = [box.value for box in boxes]
    prepare(table.function, unboxed(args), call.kwargs)
    if not boxes:
        return table.function(*args, **call.kwargs)
    if boxes[0].uses is None:
        outputs, dots = call.push(values, [box.dot for box in boxes])
        return rebuild(call.output, [Box(y, dot=dot) for y, dot in zip(outputs, dots)])
    outputs, pullback = call.rrule(values)
    step = _Step(call, pullback, [[] for _ in outputs], len(boxes))
    for i, box in enumerate(boxes):
        assert box.uses is not None
        box.uses.append(functools.partial(step.cotangent, i))
    return rebuild(call.output, [Box(y, uses=uses) for y, uses in zip(outputs, step.uses)])


def _flatten_data(table: Table, args: tuple[Any, ...]) -> tuple[list[Any], list[Any]]:
    """Integers may be indices or axes, unless the annotation admits arrays or they come first."""
    parameters, leaves, skeletons = table.parameters, list[Any](), []
    for i, a in enumerate(args):
        is_leaf = _is_data if i == 0 else _is_floating
        is_leaf = _BoxedCall.is_output if parameters.array_hint(i) else is_leaf
        skeletons.append(a if i in parameters.options else flatten(a, leaves, is_leaf))
    return skeletons, leaves


def _run(table: Table, skeletons: list[Any], boxes: list[Box], kwargs: dict[str, Any]) -> Any:
    """The result, its skeleton, and its boxes."""
    assert table.body is not None
    outputs: list[Box] = []
    skeleton = flatten(
        table.body(*[rebuild(s, boxes) for s in skeletons], **kwargs), outputs, _is_box
    )
    return rebuild(skeleton, [box.value for box in outputs]), skeleton, outputs


def _rrule(table: Table, /, *args: Any, **kwargs: Any) -> Reverse:
    skeletons, leaves = _flatten_data(table, args)
    uses: list[list[Any]] = [[] for _ in leaves]
    y, skeleton, outputs = _run(
        table, skeletons, [Box(x, uses=u) for x, u in zip(leaves, uses)], kwargs
    )
    count = len(outputs)
    for i, box in enumerate(outputs):
        box.uses.append(lambda sweep, i=i: _pick([skeleton], [sweep[None]], i, count))

    def pullback(y_bar: Any) -> tuple[Any, ...]:
        sweep = {None: y_bar}
        bars = [Thunk(lambda u=u: nest(Slot(0), [_gather(u, sweep)])) for u in uses]  # type: ignore[misc]
        return NoTangent(), *[
            nest(s, bars) if type(s) in (Slot, Node) else NoTangent() for s in skeletons
        ]

    return y, pullback


def _frule(table: Table, dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
    skeletons, leaves = _flatten_data(table, args)
    flat = [None] * len(leaves)
    for skeleton, dot in zip(skeletons, dots[1:]):
        if not is_zero(dot):
            unnest(skeleton, dot, [True] * len(leaves), flat)
    boxes = [x if dot is None else Box(x, dot=dot) for x, dot in zip(leaves, flat)]
    y, skeleton, outputs = _run(table, skeletons, boxes, kwargs)
    return y, nest(skeleton, [box.dot for box in outputs])


def check_arguments(table: Table, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raise if a parameter that is annotated as an array, or as None, is given something else."""
    if not (table.body or table.has_methods):
        return
    for i, value in enumerate(table.bind(args, kwargs)[0]):
        hint = table.parameters.array_hint(i)
        if value is not None and table.parameters.annotations[i : i + 1] == [None]:
            raise NoRuleError(f"{table.name}: no rule covers {table.parameters.names[i]}=")
        if hint and not isinstance(value, hint):
            raise NoRuleError(
                f"{table.name}: the argument {table.parameters.names[i]!r} must be a dense array "
                f"({format_hint(hint)}), not {describe(value)}"
            )


def derive(table: Table, mode: str, args: tuple[Any, ...]) -> Rule:
    """The rule that follows from the table's body."""
    check_arguments(table, args, {})
    return functools.partial(_rrule if mode == "rrule" else _frule, table)
