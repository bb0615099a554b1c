"""The table of a host primitive, which adapts its NumPy rules to a framework's arrays."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends import backend_of
from rules.core.calls.call import Call
from rules.core.dispatch.methods import Methods, Rule, opted_out
from rules.core.dispatch.tables import Table
from rules.core.frameworks.configs import followed
from rules.core.host.as_written import AsWritten, is_ndarray
from rules.core.host.callbacks import Part, Spec, has_shape, mismatch
from rules.core.host.calls import HostCall
from rules.core.host.likes import settled
from rules.core.host.native_calls import HostsTurn, NativeCall
from rules.core.host.natives import Natives, libraries_named
from rules.core.primitives.state import watch
from rules.core.values.arguments import is_floating, is_framework_array, is_numeric
from rules.core.values.masks import all_are_masks
from rules.core.values.nesting import nest, spread
from rules.core.values.purity import recorded, require_same
from rules.core.values.sparse_tensors import is_sparse_tensor, scipy_example, unpacked
from rules.core.values.tangents import (
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Thunk,
)
from rules.core.values.trees import Node, Slot, atoms, flatten, map_leaves, rebuild

_PLAIN = frozenset({np.ndarray, float, int})


class _AsNumpy(Table):
    """The same methods, chosen as if the framework's arrays were NumPy's."""

    def find(self, mode: str, args: tuple[Any, ...]) -> Rule | None:
        return super().find(mode, map_leaves(_example, args, is_framework_array))


def _example(x: Any) -> Any:
    return scipy_example(x) if is_sparse_tensor(x) else np.empty(())


class HostTable(Table):
    call_type = HostCall
    serves_native_call = False

    def __init__(self, kernel: Callable[..., Any], result_like: Any, vectorized: bool) -> None:
        super().__init__(kernel)
        self.kernel, self.result_like = kernel, result_like or _broadcast_like
        self.vectorized, self.broadcasts = vectorized, result_like is None
        self.natives = {m: Natives(self.name, m == "frule") for m in ("kernel", "rrule", "frule")}

    @property
    def is_declared(self) -> bool:
        return self.has_natives or super().is_declared

    @property
    def has_methods(self) -> bool:
        return any(m.any for m in (*self.lists("rrule"), *self.lists("frule")))

    def lists(self, mode: str) -> list[Methods]:
        return [*super().lists(mode), *self.natives[mode].by_library.values()]

    def add_native(self, mode: str, method: Rule, types: Any, source: Rule) -> bool:
        if (libraries := libraries_named(method, types)) == {"numpy"}:
            return False
        self.has_natives = True
        self.lists(mode)[0].sources.append(source)
        self.natives[mode].add(method, types, libraries)
        return "numpy" not in libraries

    def differentiate_natively(self, apply: Any, call: Call, arrays: list[Any]) -> Any:
        """The result of a differentiated call, or `NotImplemented` to leave it to the host."""
        args, kwargs = call.arguments(arrays)
        args = self.complete(args)
        has_rrule = bool(self.natives["rrule"].matches(args))
        if not (has_rrule or self.natives["frule"].matches(args)):
            if self.answers(args):
                return NotImplemented
            kernel = functools.partial(self.natives["kernel"].run, args, kwargs)
            return followed(self.name, kernel, arrays)
        table = copy.copy(self)
        table.serves_native_call, table.as_written = True, self.as_written
        native = NativeCall(table, call.kernel, call.args, call.kwargs)
        on_host = not has_rrule and bool(self._host_rule("rrule", args))
        outputs = native.applied(apply, arrays, on_host)
        return rebuild(native.output, outputs)

    def after(self, mode: str, method: Rule, types: Any = None) -> Table:
        rest = super().after(mode, method, types)
        if vars(rest).get("as_written") is self.as_written:
            del vars(rest)["as_written"]
        return rest

    @functools.cached_property
    def as_written(self) -> Table:
        table = _AsNumpy(self.function, self.name)
        table.rrules, table.frules = self.rrules, self.frules
        return table

    def evaluate(self, /, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        if _PLAIN.issuperset(map(type, given)) or not any(map(is_framework_array, atoms(given))):
            return self.kernel(*args, **kwargs)
        if kwargs and (self.vectorized or self.has_natives):
            args, kwargs = self.bind(args, kwargs)
        if self.has_natives:
            y = self.natives["kernel"].run(self.complete(args), kwargs)
            if y is not NotImplemented:
                return y
        call, xs = _flat_call(self, args, kwargs, is_framework_array)

        def value(part: Part, xs: list) -> Any:
            return AsWritten(call, xs, part.batch).value()

        return call.on_host(value, [xs], [], call.result_like(xs))

    def declared(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        like = self.result_like(*args, **kwargs)
        if not any(map(has_shape, atoms(like))):
            raise mismatch(self.name, "the arguments do not broadcast, or nothing is declared")
        return settled(like, (args, kwargs))

    def find(self, mode: str, args: tuple[Any, ...]) -> Rule | None:
        if self.has_natives and (matches := self.natives[mode].matches(args)):
            is_withdrawn = matches[0].method is opted_out
            return opted_out if is_withdrawn else functools.partial(self._native_rule, mode)
        return self._host_rule(mode, args)

    def _native_rule(self, mode: str, /, *given: Any, **kwargs: Any) -> Any:
        if (result := self.natives[mode].run(given, kwargs)) is not NotImplemented:
            return result
        args = given[mode == "frule" :]
        if (rule := self._host_rule(mode, args)) is None or rule is opted_out:
            raise self.declined(mode, args)
        if mode == "rrule" and self.serves_native_call:
            raise HostsTurn
        return rule(*given, **kwargs)

    def _host_rule(self, mode: str, args: tuple[Any, ...]) -> Rule | None:
        if self.has_natives and self.natives[mode].opts_out(args):
            return opted_out
        rule = self.as_written.find(mode, args)
        if rule is None or rule is opted_out:
            return rule
        if not any(map(is_framework_array, atoms(args))):
            return functools.partial(_on_numpy, self.name, rule) if mode == "rrule" else rule
        return functools.partial(_rrule if mode == "rrule" else _frule, self)


def _broadcast_like(*args: Any, **kwargs: Any) -> Any:
    operands = list(filter(is_numeric, atoms(args)))
    backend = backend_of(*operands)
    first, *rest = [x.shape for x in operands if getattr(x, "shape", ())] or [()]
    try:  # NumPy would fix a size that is a symbol.
        shape = first if all(first == s for s in rest) else np.broadcast_shapes(first, *rest)
    except ValueError:
        return None
    dtype = backend.result_type(*operands)
    return Spec(shape, dtype if backend.kind(dtype) in "fc" else backend.default_float())


def _flat_call(table: Table, args: Any, kwargs: Any, is_leaf: Any) -> tuple[HostCall, list[Any]]:
    leaves: list[Any] = []
    skeletons = [flatten(a, leaves, is_leaf) for a in args]
    keywords = {k: flatten(v, leaves, is_framework_array) for k, v in kwargs.items()}
    if any(map(is_sparse_tensor, leaves)):
        args, kwargs = unpacked(table.name, (args, kwargs))
        return _flat_call(table, args, kwargs, is_leaf)
    return HostCall(table, table.function, skeletons, keywords), leaves


def _direct_call(table: HostTable, args: Any, kwargs: Any) -> tuple[HostCall, list[Any]]:
    """The `HostCall` and its leaves, for a direct call of `rrule` or `frule`.

    Unlike under a framework, floating NumPy arrays and numbers get derivatives too.
    """
    args, kwargs = map_leaves(np.copy, (args, kwargs), is_ndarray)
    call, xs = _flat_call(table, args, kwargs, lambda x: is_floating(x) or is_framework_array(x))
    call.live = not all_are_masks()
    return call, _batchable(call, xs, xs)


def _batchable(call: Any, values: list[Any], leaves: list[Any]) -> list[Any]:
    """`values` as the framework's arrays, if the primitive is vectorized.

    Only those reach the host with the batch axes that a vectorized rule expects.
    """
    if not call.table.vectorized:
        return values
    arrays = list(filter(is_framework_array, leaves))
    return [x if x is None or is_framework_array(x) else call._placed(x, arrays) for x in values]


def _on_numpy(name: str, rule: Rule, /, *args: Any, **kwargs: Any) -> Reverse:
    """The rrule, which runs again if what its pullback reads has been overwritten."""
    y, kept = rule(*args, **kwargs)
    is_overwritten, before = watch(kept), recorded([*filter(is_numeric, atoms(y))])

    def pullback(y_bar: Any) -> Any:
        # That of a sum has strides of 0, which BLAS cannot take and a C function would misread.
        y_bar = map_leaves(np.ndarray.copy, y_bar, is_ndarray)
        if not is_overwritten():
            return kept(y_bar)
        again, anew = rule(*args, **kwargs)
        require_same(name, [*filter(is_numeric, atoms(again))], before)
        return anew(y_bar)

    return y, pullback


def _rrule(table: HostTable, /, *args: Any, **kwargs: Any) -> Reverse:
    """The rrule for a direct call on a framework's arrays.

    Any cotangent may be wanted, so each is a thunk that makes its own call to the host.
    """
    call, leaves = _direct_call(table, args, kwargs)
    outputs, kept = call.rrule(leaves)

    def cotangent(y_bar: Any, i: int) -> Any:
        flat = spread([call.output], [y_bar], [True] * len(outputs))
        wanted = [k == i and is_floating(x) for k, x in enumerate(leaves)]
        return nest(Slot(i), call.pull(kept, flat, wanted))

    def pullback(y_bar: Any) -> tuple:
        bars = [Thunk(functools.partial(cotangent, y_bar, i)) for i in range(len(leaves))]
        return NoTangent(), *[
            nest(s, bars)
            if type(s) in (Slot, Node) and i not in table.parameters.options
            else NoTangent()
            for i, s in enumerate(call.args)
        ]

    return rebuild(call.output, outputs), pullback


def _frule(table: HostTable, dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
    call, leaves = _direct_call(table, args, kwargs)
    tangents = spread(call.args, dots[1:], [True] * len(leaves))
    outputs, y_dots = call.push(leaves, _batchable(call, tangents, leaves))
    return rebuild(call.output, outputs), nest(call.output, y_dots)
