"""Rules under `torch.func` and forward AD, where `forward` may keep no state."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from adapters.torch.batching import Tensors, through_legacy_vmap, vmap_with_nones
from adapters.torch.context import autocast, autocast_state, own, unshared
from adapters.torch.foreign import guarded_rule, is_users
from adapters.torch.purity import Reads, moves, unchanging
from rules.adapting import Call, Flags, recorded, require_same
from rules.backends.torch import private


class Stateless:
    """A call whose derivatives need only its inputs, since each runs the rule again."""

    def __init__(self, call: Call, inputs: Tensors) -> None:
        self.call = call
        self.autocast = autocast_state(inputs)
        self.outside: Tensors = []
        """What a user's kernel read beside its inputs."""

    def _run(self, inputs: Tensors) -> Tensors:
        return self.call.primal(inputs)

    def primal(self, inputs: Tensors) -> Tensors:
        if not self.call.is_foreign:
            return self._run(inputs)
        # Here torch unwraps the tensors of every transform, and leaves no sign of them.
        with Reads(self.call.table.name, inputs) as reads:
            outputs = unchanging(self.call, self._run, inputs)
        self.outside = reads.outside
        return outputs

    def record(self, outputs: Tensors) -> Tensors:
        """Copies of the outputs that a user's rule must reproduce when it runs later."""
        is_checked = self.call.is_foreign and not private.is_recording()
        return recorded(outputs) if is_checked else []

    def vjp(self, inputs: Tensors, before: Tensors, cotangents: Tensors, wanted: Flags) -> Tensors:
        with autocast(self.autocast, cotangents):
            outputs, pullback = self.call.rrule(inputs)
            require_same(self.call.table.name, outputs, before)
            return self.call.pull(pullback, cotangents, wanted)

    def jvp(self, inputs: Tensors, before: Tensors, tangents: Tensors) -> Tensors:
        outputs, dots = self.call.push(inputs, tangents)
        require_same(self.call.table.name, outputs, before)
        return list(map(_tangent_of, outputs, dots))


class Keeping(Stateless):
    """A call that runs its rrule only once, as a host primitive's does.

    The pullback is kept elsewhere, and the token that finds it is appended to the outputs.
    """

    def _run(self, inputs: Tensors) -> Tensors:
        outputs, (_, _, token) = self.call.rrule(inputs)
        return [*outputs, token]

    def record(self, outputs: Tensors) -> Tensors:
        return [*recorded(outputs[:-1]), outputs[-1]]

    def vjp(self, inputs: Tensors, before: Tensors, cotangents: Tensors, wanted: Flags) -> Tensors:
        return self.call.pull((inputs, before[:-1], before[-1]), cotangents[:-1], wanted)

    def jvp(self, inputs: Tensors, before: Tensors, tangents: Tensors) -> Tensors:
        return [*super().jvp(inputs, [] if private.is_recording() else before[:-1], tangents), None]


def _tangent_of(y: torch.Tensor, y_dot: torch.Tensor | None) -> torch.Tensor | None:
    """`y_dot` as torch requires it: a tensor for a floating output, and None for any other."""
    if not (y.is_floating_point() or y.is_complex()):
        return None
    return torch.zeros_like(y) if y_dot is None else y_dot


class Batched:
    """`vmap` of a stateless call, which is again a stateless call."""

    def __init__(self, inner: "Stateless | Batched", dims: Sequence[int | None]) -> None:
        self.inner = inner
        self.call: Call = inner.call
        self.dims = tuple(dims)

    def primal(self, inputs: Tensors) -> Tensors:
        return torch.vmap(self.inner.primal, (self.dims,))(tuple(inputs))

    def record(self, outputs: Tensors) -> Tensors:
        return self.inner.record(outputs)

    def jvp(self, inputs: Tensors, before: Tensors, tangents: Tensors) -> Tensors:
        dims = self.dims, [0] * len(before), self.dims
        return vmap_with_nones(self.inner.jvp, dims, inputs, before, tangents)

    def vjp(self, inputs: Tensors, before: Tensors, cotangents: Tensors, wanted: Flags) -> Tensors:
        vjp = functools.partial(self.inner.vjp, wanted=wanted)
        dims = self.dims, [0] * len(before), [0] * len(cotangents)
        bars = vmap_with_nones(vjp, dims, inputs, before, cotangents)
        return [
            bar if bar is None else bar.sum(0) if dim is None else bar.movedim(0, dim)
            for bar, dim in zip(bars, self.dims)
        ]


def _derivative(ctx: Any, run: Any, inputs: Tensors, vectors: Tensors, own: bool) -> Tensors:
    """`run(vectors)`, guarded if more than the node's `own` transform, if any, follows it."""
    tensors = [x for x in (*inputs, *vectors) if x is not None]
    is_higher = len(private.levels(tensors)) > own or any(map(_moves_outside, tensors))
    if is_higher and is_users(call := ctx.call.call):
        return through_legacy_vmap(lambda v: guarded_rule(call, lambda: run(v), inputs, v), vectors)
    return through_legacy_vmap(run, vectors)


def _moves_outside(x: torch.Tensor) -> bool:
    """Whether plain autograd or forward AD follows `x`."""
    if private.is_wrapped(x):
        is_recorded = torch.func.debug_unwrap(x).requires_grad and torch.is_grad_enabled()
        return is_recorded or private.in_plain_forward_ad()
    return not private.is_legacy_batched(x) and moves(x)


class Transformable(torch.autograd.Function):
    """The `autograd.Function` for `torch.func` and forward AD, which runs a `Stateless` call."""

    @staticmethod
    def forward(call: Stateless | Batched, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return own(call.primal(inputs), inputs, keep_views=False)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.call, *tensors = inputs
        ctx.set_materialize_grads(False)
        tensors += ctx.call.record(output)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        held = ctx.saved_tensors
        saved, wanted = [*map(private.alive, held)], ctx.needs_input_grad[1:]
        vjp = functools.partial(ctx.call.vjp, saved[: len(wanted)], saved[len(wanted) :])
        inputs, own = saved[: len(wanted)], any(map(private.is_followed, held[: len(wanted)]))
        return None, *_derivative(ctx, lambda v: vjp(v, wanted), inputs, cotangents, own)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        # torch turns forward grad off here, which makes jacfwd(jacfwd(f)) silently zero.
        # With it back on, the inputs must lose this level's tangent or the rule recurses.
        with private.set_forward_grad_enabled(True):
            saved, n = ctx.saved_tensors, len(tangents)
            inputs = [forward_ad.unpack_dual(t, level=0).primal for t in saved[:n]]
            jvp = functools.partial(ctx.call.jvp, inputs, saved[n:])
            dots = _derivative(ctx, jvp, inputs, tangents, any(map(private.is_followed, saved[:n])))
            return tuple(unshared(dots, (*inputs, *tangents)))

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], call: Any, *inputs: torch.Tensor) -> tuple[Any, Any]:
        outputs = Transformable.apply(Batched(call, dims[1:]), *inputs)
        return outputs, (0,) * len(outputs)
