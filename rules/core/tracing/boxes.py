"""Values that chain the rules of the functions applied to them, where no framework does."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from rules.backends import kind
from rules.core.calls.call import Call
from rules.core.dispatch.registry import prepare
from rules.core.dispatch.tables import NoRuleError, Table, lookup
from rules.core.values.arguments import is_numeric
from rules.core.values.nesting import nest, spread
from rules.core.values.pullbacks import ProjectedPullback
from rules.core.values.trees import flatten, map_leaves, rebuild


def _call(f: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return apply(lookup(f) or Table(f), args, kwargs)


def _method(f: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: _call(f, *args, **kwargs)


def _both_ways(op: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _method(op), lambda self, other: _call(op, other, self)


def _comparison(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: op(self.value, untraced(other))


class Box:
    """A value with its tangent, in forward mode, or with the steps that use it, in reverse.

    `trace` identifies the differentiation that it belongs to.
    """

    __slots__ = ("dot", "trace", "uses", "value")

    def __init__(self, trace: object, value: Any, *, dot: Any = None, uses: Any = None) -> None:
        self.trace = trace
        self.value = value
        self.dot = dot
        self.uses = uses

    shape = property(lambda self: getattr(self.value, "shape", ()))
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: np.size(self.value))
    dtype = property(lambda self: self.value.dtype)
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real, imag = property(_method(np.real)), property(_method(np.imag))
    sum, mean, conj, conjugate = map(_method, (np.sum, np.mean, np.conj, np.conj))

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __neg__, __abs__, __getitem__ = map(_method, (operator.neg, abs, operator.getitem))
    __lt__, __le__ = map(_comparison, (operator.lt, operator.le))
    __gt__, __ge__ = map(_comparison, (operator.gt, operator.ge))
    __eq__, __ne__ = map(_comparison, (operator.eq, operator.ne))

    def reshape(self, *shape: Any) -> Any:
        return _call(np.reshape, self, shape[0] if len(shape) == 1 else shape)

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return _call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, f: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return _call(f, *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NoRuleError("a value that is being differentiated reached a function with no rule")

    __float__ = __complex__ = __array__


def is_box(value: object) -> bool:
    return type(value) is Box


def untraced(value: Any) -> Any:
    """What a composite's body may inspect. No derivative flows through it."""
    return map_leaves(lambda box: box.value, value, is_box)


def is_data(value: Any) -> bool:
    return is_numeric(value) and kind(value) != "b"


class _Step:
    """One primitive on the tape. It holds the uses of its outputs, never the boxes."""

    def __init__(self, call: Call, pullback: Any, uses: list[list[Any]], inputs: int) -> None:
        self.call, self.pullback, self.uses, self.inputs = call, pullback, uses, inputs

    def cotangent(self, index: int, sweep: dict[Any, Any]) -> Any:
        if self not in sweep:
            sweep[self] = [gather(uses, sweep) for uses in self.uses]
            if type(self.pullback) is ProjectedPullback:
                sweep[self] = self.pullback(nest(self.call.output, sweep[self]), lazy=True)[1:]
        wanted = [i == index for i in range(self.inputs)]
        if type(self.pullback) is ProjectedPullback:
            return spread(self.call.args, sweep[self], wanted)[index]
        return self.call.pull(self.pullback, sweep[self], wanted)[index]


def gather(uses: list[Any], sweep: dict[Any, Any]) -> Any:
    """A box's cotangent. Only the steps that depend on the box are pulled back."""
    parts = [part for use in uses if (part := use(sweep)) is not None]
    return functools.reduce(operator.add, parts) if parts else None


def apply(table: Table, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function on arguments that hold boxes."""
    if table.body and not table.has_methods:
        table.bind(args, kwargs)
        return table.body(*args, **kwargs)
    args, kwargs = table.bind(args, kwargs)
    if not table.has_methods:
        raise table.no_rule("rrule", untraced(args))
    args = tuple(untraced(a) if i in table.parameters.options else a for i, a in enumerate(args))
    boxes: list[Box] = []
    skeletons = [flatten(a, boxes, is_box) for a in args]
    call = Call(table, table.function, skeletons, untraced(kwargs), is_data)
    values = [box.value for box in boxes]
    prepare(table.function, untraced(args), call.kwargs)
    if not boxes:
        return table.function(*args, **call.kwargs)
    trace = boxes[0].trace
    if any(box.trace is not trace or is_box(box.value) for box in boxes):
        raise NotImplementedError(f"{table.name}: nested differentiation needs torch or JAX")
    if boxes[0].uses is None:
        outputs, dots = call.push(values, [box.dot for box in boxes])
        return rebuild(call.output, [Box(trace, y, dot=dot) for y, dot in zip(outputs, dots)])
    outputs, pullback = call.rrule(values)
    step = _Step(call, pullback, [[] for _ in outputs], len(boxes))
    for i, box in enumerate(boxes):
        box.uses.append(functools.partial(step.cotangent, i))
    return rebuild(call.output, [Box(trace, y, uses=u) for y, u in zip(outputs, step.uses)])
