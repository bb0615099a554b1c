"""Rules under `torch.func` and forward AD, where `forward` may keep no state."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from adapters.torch.batching import Tensors, through_legacy_vmap, vmap_with_nones
from adapters.torch.context import autocast, autocast_state, own, unshared
from rules.backends.torch import private
from rules.core.calls import Call


class Stateless:
    """A call whose derivatives need only its inputs."""

    def __init__(self, call: Call, inputs: Tensors) -> None:
        self.call = call
        self.autocast = autocast_state(inputs)

    def primal(self, inputs: Tensors) -> Tensors:
        return self.call.primal(inputs)

    def vjp(self, inputs: Tensors, cotangents: Tensors, wanted: Sequence[bool]) -> Tensors:
        with autocast(self.autocast, cotangents):
            return self.call.pull(self.call.rrule(inputs)[1], cotangents, wanted)

    def jvp(self, inputs: Tensors, tangents: Tensors) -> Tensors:
        return [_tangent_of(y, y_dot) for y, y_dot in zip(*self.call.push(inputs, tangents))]


def _tangent_of(y: torch.Tensor, y_dot: torch.Tensor | None) -> torch.Tensor | None:
    """torch asserts that a floating output has a tangent, and that no other has."""
    if not (y.is_floating_point() or y.is_complex()):
        return None
    return torch.zeros_like(y) if y_dot is None else y_dot


class Batched:
    """`vmap` of a stateless call, which is again a stateless call."""

    def __init__(self, inner: "Stateless | Batched", dims: Sequence[int | None]) -> None:
        self.inner = inner
        self.dims = tuple(dims)

    def primal(self, inputs: Tensors) -> Tensors:
        return torch.vmap(self.inner.primal, (self.dims,))(tuple(inputs))

    def jvp(self, inputs: Tensors, tangents: Tensors) -> Tensors:
        return vmap_with_nones(self.inner.jvp, (self.dims, self.dims), inputs, tangents)

    def vjp(self, inputs: Tensors, cotangents: Tensors, wanted: Sequence[bool]) -> Tensors:
        def vjp(inputs: Tensors, cotangents: Tensors) -> Tensors:
            return self.inner.vjp(inputs, cotangents, wanted)

        bars = vmap_with_nones(vjp, (self.dims, [0] * len(cotangents)), inputs, cotangents)
        return [
            bar if bar is None else bar.sum(0) if dim is None else bar.movedim(0, dim)
            for bar, dim in zip(bars, self.dims)
        ]


class Transformable(torch.autograd.Function):
    @staticmethod
    def forward(call: Stateless | Batched, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return own(call.primal(inputs), inputs, keep_views=False)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.call, *tensors = inputs
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        inputs, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        return None, *through_legacy_vmap(lambda v: ctx.call.vjp(inputs, v, wanted), cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        # torch turns forward grad off here, which makes jacfwd(jacfwd(f)) silently zero.
        # With it back on, the inputs must lose this level's tangent or the rule recurses.
        with private.set_forward_grad_enabled(True):
            inputs = [forward_ad.unpack_dual(t, level=0).primal for t in ctx.saved_tensors]
            dots = through_legacy_vmap(lambda v: ctx.call.jvp(inputs, v), tangents)
            return tuple(unshared(dots, (*inputs, *tangents)))

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], call: Any, *inputs: torch.Tensor) -> tuple[Any, Any]:
        outputs = Transformable.apply(Batched(call, dims[1:]), *inputs)
        return outputs, (0,) * len(outputs)
