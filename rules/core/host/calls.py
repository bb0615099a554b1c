"""The derivatives of a host primitive, each of which is one call to the host.

Reverse mode runs the rrule once, for the value and for every pullback. To differentiate a
derivative, the rule runs on the framework's arrays instead, which works if it is written in terms
of primitives and operators.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rules.backends import kind, quiet
from rules.backends.arrays import LIBRARY, Array, Known
from rules.core.calls.call import Call, Flags
from rules.core.dispatch.registry import frule, rrule
from rules.core.frameworks.configs import RuleConfig, frule_via_ad, rrule_via_ad
from rules.core.host import kept_runs
from rules.core.host.as_written import AsWritten, is_ndarray
from rules.core.host.callbacks import Part, Spec, has_shape, on_host
from rules.core.host.direct import first_run
from rules.core.primitives.functions import plain_primitive
from rules.core.values.arguments import is_floating
from rules.core.values.nesting import nest, replace
from rules.core.values.purity import recorded
from rules.core.values.tangents import (
    AbstractZero,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Thunk,
    add_tangents,
)
from rules.core.values.trees import Slot, flatten, map_leaves

_NEUTRAL = {Slot, int, float, bool, str, type(None)}


class HostCall(Call):
    """The `Call` of a host primitive, whose rules run on the host through two primitives below.

    What it returns as a pullback holds only arrays. The real one stays in `kept_runs`.
    """

    __slots__ = ()
    keeps_work = True

    def rrule(self, arrays: Sequence[Array], is_eager: bool = False) -> tuple[list[Array], Any]:
        *outputs, token = _run(list(arrays), call=self)
        return outputs, (list(arrays), recorded(outputs), token)

    def pull(self, pullback: Any, cotangents: Sequence[Any], wanted: Flags) -> list[Any]:
        self._refuse_settings(wanted)
        arrays, before, token = pullback
        options: Any = {"reverse": True, "wanted": wanted, "before": before, "token": token}
        return _derivative(list(arrays), list(cotangents), call=self, **options)

    def push(self, arrays: Sequence[Array], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        self._refuse_settings([t is not None for t in tangents])
        outputs = self.through_rules(arrays)
        return outputs, self.tangents_of(outputs, arrays, tangents)

    def tangents_of(self, outputs: Sequence[Array], arrays: Any, tangents: Any) -> list[Any]:
        wanted = [is_floating(y) for y in outputs]
        options: Any = {"reverse": False, "wanted": wanted, "before": recorded(outputs)}
        return _derivative(list(arrays), list(tangents), call=self, **options)

    def on_host(self, f: Any, operands: Any, vectors: Any, like: Any, **options: Any) -> Any:
        """`f(part, *operands, *vectors)`. If vectorized, it takes the operands' batch at once."""
        table: Any = self.table
        together = len(operands) if table.vectorized else 0
        return on_host(table.name, f, (*operands, *vectors), like, together, **options)

    def result_like(self, arrays: Sequence[Array]) -> Any:
        table: Any = self.table
        if table.broadcasts and self._is_like_first(arrays):
            return arrays[0]
        args, kwargs = self.arguments(arrays)
        return table.declared(args, kwargs)

    def _is_like_first(self, arrays: Sequence[Array]) -> bool:
        """Whether broadcasting and promotion surely give the shape and dtype of `arrays[0]`."""
        if self.kwargs or not _NEUTRAL.issuperset(map(type, self.args)):
            return False
        first = arrays[0]
        for x in arrays:
            if type(x) is not type(first) or not LIBRARY[type(x)]:
                return False
            if x is not first and (x.shape != first.shape or x.dtype != first.dtype):
                return False
        return kind(first) in "fc"


@plain_primitive
def _run(xs: list, *, call: HostCall) -> list:
    """Run the rrule on the host. It returns the outputs, then the token that finds its pullback."""

    def first(part: Part, xs: list) -> Any:
        (y, run), token = first_run(call, xs, part.batch), kept_runs.new_token(part.batch)
        if run:
            part.held.append(kept_runs.file(token, run))
        return y, token

    like = call.result_like(xs), Spec([kept_runs.TOKEN_SIZE], np.dtype(np.int32))
    # Another package's adapter gives NumPy arrays, which are not copied on the way to the host.
    keeper, xs = kept_runs.Keeper(), map_leaves(np.copy, xs, is_ndarray)
    y, token = call.on_host(first, [xs], [], like, keep=keeper.take)
    keeper.hand_over(token)
    return [*call._outputs(y, xs), token]


@rrule.register(_run)
def _(xs: list, *, call: HostCall) -> Reverse:
    outputs, kept = call.rrule(xs)

    def cotangent(ys_bar: list, i: int) -> Any:
        wanted = [k == i and is_floating(x) for k, x in enumerate(xs)]
        return nest(Slot(i), call.pull(kept, _or_none(ys_bar[:-1]), wanted))

    def pullback(ys_bar: list) -> tuple:
        return NoTangent(), [Thunk(functools.partial(cotangent, ys_bar, i)) for i in range(len(xs))]

    return [*outputs, kept[-1]], pullback


@frule.register(_run)
def _(dots: Dots, xs: list, *, call: HostCall) -> Forward:
    *outputs, token = _run(xs, call=call)
    ys_dot = call.tangents_of(outputs, xs, _or_none(dots[1]))
    return [*outputs, token], [NoTangent() if dot is None else dot for dot in (*ys_dot, None)]


def _resume(
    call: HostCall, wanted: Flags, part: Part, xs: list, before: list, token: Array, vs: list
) -> list:
    """The vjp by the kept run that has this token, or by a new run if that is gone or stale."""
    if (run := kept_runs.find(token)) is None or run.is_overwritten():
        # Under `vmap`, JAX pulls back through the side of a `cond` that a batch element did not
        # take. It gives zeros for the residuals, and discards the result.
        issued = token.any(-1)
        if not issued.any():
            return [np.zeros_like(x) if flag else None for x, flag in zip(xs, wanted)]
        written = AsWritten(call, xs, part.batch)
        ys, again = written.rrule()
        if not issued.all():
            for y, recorded_y in zip(written.in_order(ys), before):
                if recorded_y is not None:
                    recorded_y[~issued] = y[~issued]
        written.require_same(ys, before)
        if run is None:
            part.held.append(run := kept_runs.file(token, again))
        else:  # Whoever keeps the old run alive keeps the new one.
            run.work, run.is_overwritten = again.work, again.is_overwritten
    run.is_spent = True
    return run.work(vs, wanted)


@plain_primitive
def _derivative(
    xs: list,
    vs: list,
    *,
    call: HostCall,
    reverse: bool,
    wanted: Flags,
    before: Known = (),
    token: Any = None,
) -> list:
    """The vjp or the jvp at `xs`. Both `vs` and the result hold None for what is left out."""
    if all(v is None for v in vs) or not any(wanted):
        return [None] * len(wanted)
    like = xs
    if not reverse:
        like = []
        like = call.in_order(flatten(call.result_like(xs), like, has_shape), like)
    like = [y if flag else None for y, flag in zip(like, wanted)]
    # Outputs in half precision are not compared. They reach the host in single precision, so the
    # check would not allow for their rounding.
    before = [None if y is None or y.dtype.itemsize == 2 else y for y in before]
    if token is not None:
        resume = quiet(functools.partial(_resume, call, wanted))
        return call.on_host(resume, [xs, before, token], [vs], like, keep=kept_runs.shelve)

    def anew(part: Part, xs: list, vs: list, before: list) -> list:
        written = AsWritten(call, xs, part.batch)
        return written.derivative(vs, before, reverse=reverse, wanted=wanted)

    return call.on_host(quiet(anew), [xs, vs, before], [], like)


@contextlib.contextmanager
def _second_order(config: RuleConfig, call: Call) -> Iterator[None]:
    """A context for differentiating a host rule, which explains the error if that fails."""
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
    return lambda *moved: AsWritten(call, replace(xs, positions, moved)).derivative(vs, **options)


@rrule.register(_derivative)
def _(config: RuleConfig, xs: list, vs: list, *, call: HostCall, **options: Any) -> Reverse:
    before, token = options.pop("before", ()), options.pop("token", None)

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
        if token is not None:  # The rule is about to run again, and must give what it gave then.
            _derivative(xs, vs, call=call, before=before, **options)
        xs_bar = [Thunk(functools.partial(in_x, ws, i)) for i in range(len(xs))]
        return NoTangent(), xs_bar, Thunk(lambda: in_v(ws))

    return _derivative(xs, vs, call=call, before=before, token=token, **options), pullback


@frule.register(_derivative)
def _(
    config: RuleConfig, dots: Dots, xs: list, vs: list, *, call: HostCall, **options: Any
) -> Forward:
    # The rule runs again for the tangent, so the value is by a new run too, which is checked.
    before, _ = options.pop("before", ()), options.pop("token", None)
    ws_dot = _derivative(xs, _or_none(dots[2]), call=call, **options)
    ws_dot = [NoTangent() if w is None else w for w in ws_dot]
    if moving := [i for i, dot in enumerate(_or_none(dots[1])) if dot is not None]:
        f, xs_dot = _in(moving, xs, vs, call, **options), [dots[1][i] for i in moving]
        with _second_order(config, call):
            _, in_x = frule_via_ad(config, (NoTangent(), *xs_dot), f, *[xs[i] for i in moving])
        ws_dot = add_tangents(ws_dot, in_x)
    return _derivative(xs, vs, call=call, before=before, **options), ws_dot
