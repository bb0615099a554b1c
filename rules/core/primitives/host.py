"""Primitives whose kernel and rules take NumPy arrays only.

The value and each first derivative are one call to the host, and the derivative runs its rule
anew there. To differentiate that again, the rule runs on the framework's arrays instead, which
works if it is written in terms of primitives and operators.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rules.backends import backend_of, quiet
from rules.backends.arrays import Array, Known
from rules.core.calls.call import Call, Flags
from rules.core.dispatch.methods import Rule, opted_out
from rules.core.dispatch.registry import frule, rrule
from rules.core.dispatch.tables import Table
from rules.core.frameworks.configs import RuleConfig, frule_via_ad, rrule_via_ad
from rules.core.primitives.callbacks import Spec, has_shape, on_host
from rules.core.primitives.definitions import primitive
from rules.core.values.arguments import is_floating, is_framework_array, is_numeric
from rules.core.values.nesting import nest, replace, spread
from rules.core.values.surroundings import recorded, require_same
from rules.core.values.tangents import (
    AbstractZero,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Thunk,
    add_tangents,
)
from rules.core.values.trees import Node, Slot, atoms, flatten, map_leaves, rebuild


class HostCall(Call):
    __slots__ = ()

    def rrule(self, arrays: Sequence[Array]) -> tuple[list[Array], Any]:
        return self._deferred(arrays)

    def pull(self, pullback: Any, cotangents: Sequence[Any], wanted: Flags) -> list[Any]:
        self._refuse_settings(wanted)
        (arrays, before), vs = pullback, list(cotangents)
        return _derivative(arrays, vs, call=self, reverse=True, wanted=wanted, before=before)

    def push(self, arrays: Sequence[Array], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        self._refuse_settings([t is not None for t in tangents])
        outputs = self._through_rules(arrays)
        wanted = [is_floating(y) for y in outputs]
        options: Any = {"reverse": False, "wanted": wanted, "before": recorded(outputs)}
        return outputs, _derivative(list(arrays), list(tangents), call=self, **options)

    def as_written(
        self,
        xs: Sequence[Any],
        vs: Sequence[Any],
        before: Any = (),
        *,
        reverse: bool,
        wanted: Flags,
    ) -> Any:
        """The derivative by the rules themselves, on any library. What is `wanted` is dense."""
        table: Any = self.table
        call = Call(table.as_written, table.function, self.args, self.kwargs, is_numeric)
        ys, rest = call.rrule(xs) if reverse else call.push(xs, vs)
        if before:
            require_same(table.name, _reordered(ys, call.output, self.output), before)
        if reverse:
            ys, rest = list(xs), call.pull(rest, _reordered(vs, self.output, call.output), wanted)
        else:
            ys, rest = (_reordered(part, call.output, self.output) for part in (ys, rest))
        return [
            None if not flag else backend_of(y).xp.zeros_like(y) if r is None else r
            for y, r, flag in zip(ys, rest, wanted)
        ]


def _reordered(leaves: Sequence[Any], source: Any, target: Any) -> list[Any]:
    """A rule may build a dict in another order than `result_like` does."""
    return spread([target], [nest(source, leaves)], [True] * len(leaves))


class _AsWritten(Table):
    """The same methods, chosen as if the framework's arrays were NumPy's."""

    def find(self, mode: str, args: tuple[Any, ...]) -> Rule | None:
        return super().find(mode, map_leaves(lambda x: np.empty(()), args, is_framework_array))


class HostTable(Table):
    call_type = HostCall

    def __init__(self, kernel: Callable[..., Any], result_like: Any) -> None:
        super().__init__(kernel)
        self.kernel, self.result_like = kernel, result_like or _broadcast_like

    @functools.cached_property
    def as_written(self) -> Table:
        table = _AsWritten(self.function, self.name)
        table.rrules, table.frules = self.rrules, self.frules
        return table

    def evaluate(self, /, *args: Any, **kwargs: Any) -> Any:
        if not any(map(is_framework_array, atoms((args, kwargs)))):
            return self.kernel(*args, **kwargs)
        like = self.result_like(*args, **kwargs)
        return on_host(self.name, lambda a, k: self.kernel(*a, **k), (args, kwargs), like)

    def find(self, mode: str, args: tuple[Any, ...]) -> Rule | None:
        rule = self.as_written.find(mode, args)
        if rule is None or rule is opted_out or not any(map(is_framework_array, atoms(args))):
            return rule
        return functools.partial(_rrule if mode == "rrule" else _frule, self)


def _broadcast_like(*args: Any, **kwargs: Any) -> Any:
    operands = list(filter(is_numeric, atoms(args)))
    backend = backend_of(*operands)
    try:
        shape = np.broadcast_shapes(*[getattr(x, "shape", ()) for x in operands])
    except ValueError:
        return None
    dtype = backend.result_type(*operands)
    return Spec(shape, dtype if backend.kind(dtype) in "fc" else backend.default_float())


def _flat_call(table: Table, args: Any, kwargs: dict[str, Any]) -> tuple[HostCall, list[Any]]:
    leaves: list[Any] = []
    skeletons = [
        flatten(a, leaves, lambda x: is_floating(x) or is_framework_array(x)) for a in args
    ]
    keywords = {k: flatten(v, leaves, is_framework_array) for k, v in kwargs.items()}
    return HostCall(table, table.function, skeletons, keywords), leaves


def _rrule(table: Table, /, *args: Any, **kwargs: Any) -> Reverse:
    """For a direct call on a framework's arrays, which may want any cotangent."""
    call, leaves = _flat_call(table, args, kwargs)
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


def _frule(table: Table, dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
    call, leaves = _flat_call(table, args, kwargs)
    outputs, y_dots = call.push(leaves, spread(call.args, dots[1:], [True] * len(leaves)))
    return rebuild(call.output, outputs), nest(call.output, y_dots)


@primitive
def _derivative(
    xs: list, vs: list, *, call: HostCall, reverse: bool, wanted: Flags, before: Known = ()
) -> list:
    """The vjp or the jvp at `xs`. Both `vs` and the result hold None for what is left out."""
    if all(v is None for v in vs) or not any(wanted):
        return [None] * len(wanted)
    table: Any = call.table
    args, kwargs = call.arguments(xs)
    like = xs if reverse else [y for y in atoms(table.result_like(*args, **kwargs)) if has_shape(y)]
    derivative = quiet(functools.partial(call.as_written, reverse=reverse, wanted=wanted))
    # The host would not know that a copy in single precision had been rounded to half.
    before = [None if y is None or y.dtype.itemsize == 2 else y for y in before]
    return on_host(
        table.name, derivative, (xs, vs, before), [y if w else None for y, w in zip(like, wanted)]
    )


@contextlib.contextmanager
def _second_order(config: RuleConfig, call: Call) -> Iterator[None]:
    try:
        with config.sealed():
            yield
    except Exception as error:
        raise NotImplementedError(
            f"{call.table.name} has no derivative of this order: its rules run on the host, and "
            "only rules written in terms of primitives and operators can be differentiated again. "
            f"The attempt raised {type(error).__name__}: {error}"
        ) from error


def _or_none(tangents: Sequence[Any]) -> list[Any]:
    return [None if isinstance(t, AbstractZero) else t for t in tangents]


def _in(positions: list[int], xs: list, vs: list, call: HostCall, **options: Any) -> Any:
    """The derivative, by the rules as written, as a function of some of `xs`."""
    return lambda *moved: call.as_written(replace(xs, positions, moved), vs, **options)


@rrule.register(_derivative)
def _(config: RuleConfig, xs: list, vs: list, *, call: HostCall, **options: Any) -> Reverse:
    before = options.pop("before", ())

    def in_x(ws: list, i: int) -> Any:
        with _second_order(config, call):
            return rrule_via_ad(config, _in([i], xs, vs, call, **options), xs[i])[1](ws)[1]

    def in_v(ws: list) -> list:
        given = [v is not None for v in vs]
        bars = _derivative(
            xs, _or_none(ws), call=call, reverse=not options["reverse"], wanted=given
        )
        return [NoTangent() if bar is None else bar for bar in bars]

    def pullback(ws: list) -> tuple:
        xs_bar = [Thunk(functools.partial(in_x, ws, i)) for i in range(len(xs))]
        return NoTangent(), xs_bar, Thunk(lambda: in_v(ws))

    return _derivative(xs, vs, call=call, before=before, **options), pullback


@frule.register(_derivative)
def _(
    config: RuleConfig, dots: Dots, xs: list, vs: list, *, call: HostCall, **options: Any
) -> Forward:
    before = options.pop("before", ())
    ws_dot = _derivative(xs, _or_none(dots[2]), call=call, **options)
    ws_dot = [NoTangent() if w is None else w for w in ws_dot]
    if moving := [i for i, dot in enumerate(_or_none(dots[1])) if dot is not None]:
        f, xs_dot = _in(moving, xs, vs, call, **options), [dots[1][i] for i in moving]
        with _second_order(config, call):
            _, in_x = frule_via_ad(config, (NoTangent(), *xs_dot), f, *[xs[i] for i in moving])
        ws_dot = add_tangents(ws_dot, in_x)
    return _derivative(xs, vs, call=call, before=before, **options), ws_dot
