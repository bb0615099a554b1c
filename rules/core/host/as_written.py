"""Running a host primitive's kernel and rules as their author wrote them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends import backend_of
from rules.backends.arrays import Array
from rules.core.calls.call import Call, Flags
from rules.core.host.callbacks import Shape
from rules.core.host.kept_runs import Run
from rules.core.primitives.state import watch
from rules.core.values.arguments import is_numeric
from rules.core.values.nesting import is_wanted, nest, spread
from rules.core.values.purity import require_same
from rules.core.values.trees import Node, Slot, atoms, map_leaves


def is_ndarray(value: object) -> bool:
    return isinstance(value, np.ndarray)


def _map_constants(f: Callable[[Array], Array], skeleton: Any) -> Any:
    if type(skeleton) is Node:
        return Node(skeleton.layout, [_map_constants(f, child) for child in skeleton.children])
    return skeleton if type(skeleton) is Slot else map_leaves(f, skeleton, is_ndarray)


def _reordered(leaves: Sequence[Any], source: Any, target: Any) -> list[Any]:
    """The `leaves` of the skeleton `source`, in the order of the skeleton `target`.

    The two may differ because a rule may build a dict in another order than `result_like` does.
    """
    return spread([target], [nest(source, leaves)], [True] * len(leaves))


def _dense(tangents: Sequence[Any], likes: Sequence[Any], wanted: Flags) -> list[Any]:
    return [
        None if not flag else backend_of(y).xp.zeros_like(y) if t is None else t
        for t, y, flag in zip(tangents, likes, wanted)
    ]


class AsWritten:
    """Runs the user's kernel and rules for the call `outer` directly on the arrays `xs`.

    These are NumPy arrays on the host, which may have the leading axes `batch`, or a framework's
    arrays when a rule is itself differentiated. Tangents and cotangents are in the order of the
    outer call. Those that are `wanted` are returned as arrays even if they are zero.
    """

    def __init__(self, outer: Call, xs: Sequence[Any], batch: Shape = ()) -> None:
        table: Any = outer.table
        self.outer, self.given, self.batch, args = outer, xs, batch, outer.args
        self.rank, self.xs = 0, list(xs)
        if batch:
            if table.broadcasts:
                first = outer.arguments([x[(0,) * len(batch)] for x in xs])[0]
                self.rank = max(map(np.ndim, filter(is_numeric, atoms(first))), default=0)
            args = [_map_constants(self._repeated, skeleton) for skeleton in args]
            self.xs = [self._argument(i) for i in range(len(xs))]
        self.call = Call(table.as_written, table.function, args, outer.kwargs, is_numeric)
        self.call.masked, self.call.live = outer.masked, outer.live

    def _aligned(self, x: Array) -> Array:
        """`x`, with axes of length 1 inserted after the batch so that all arguments have one rank.

        Otherwise one argument's own axes would broadcast against another's batch axes.
        """
        shape = x.shape[len(self.batch) :]
        return x.reshape(*self.batch, *[1] * (self.rank - len(shape)), *shape)

    def _repeated(self, constant: Array) -> Array:
        return self._aligned(np.broadcast_to(constant, self.batch + constant.shape).copy())

    def _argument(self, i: int) -> Array:
        x, only = self.given[i], [k == i for k in range(len(self.given))]
        for name, skeleton in self.outer.kwargs.items():
            if is_wanted(skeleton, only):
                first = np.array(x[(0,) * len(self.batch)])
                if not np.array_equal(x, np.broadcast_to(first, x.shape), equal_nan=True):
                    raise ValueError(
                        f"{self.outer.table.name}: the keyword-only argument {name!r} varies over "
                        "a batch, but vectorized=True gives leading axes only to positional ones"
                    )
                return first
        return self._aligned(x)

    def has_rrule(self) -> bool:
        table = self.call.table
        return bool(table.find("rrule", table.complete(self.call.arguments(self.xs)[0])))

    def value(self) -> Any:
        table: Any = self.outer.table
        args, kwargs = self.call.arguments(self.xs)
        return table.kernel(*args, **kwargs)

    def require_same(self, ys: Sequence[Any], before: Sequence[Any]) -> None:
        if before:
            require_same(self.call.table.name, self.in_order(ys), before)

    def in_order(self, ys: Sequence[Any]) -> list[Any]:
        return _reordered(ys, self.call.output, self.outer.output)

    def rrule(self) -> tuple[list[Any], Run]:
        """The outputs, in the rule's order, and a `Run` that holds their pullback."""
        ys, pullback = self.call.rrule(self.xs)

        def pull(vs: Sequence[Any], wanted: Flags) -> list[Any]:
            vs = _reordered(vs, self.outer.output, self.call.output)
            bars = _dense(self.call.pull(pullback, vs, wanted), self.xs, wanted)
            if not self.batch:
                return bars
            return [b if b is None else np.reshape(b, x.shape) for b, x in zip(bars, self.given)]

        return ys, Run(pull, is_overwritten=watch(None if type(pullback) is tuple else pullback))

    def derivative(self, vs: Any, before: Any = (), *, reverse: bool, wanted: Flags) -> list[Any]:
        """The vjp or the jvp, from a new run of the rule, whose outputs must match `before`."""
        if reverse:
            ys, run = self.rrule()
            self.require_same(ys, before)
            return run.work(vs, wanted)
        if self.batch:
            vs = [v if v is None else self._aligned(v) for v in vs]
        ys, y_dots = self.call.push(self.xs, vs)
        self.require_same(ys, before)
        return _dense(self.in_order(y_dots), self.in_order(ys), wanted)
