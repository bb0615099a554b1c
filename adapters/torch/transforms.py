"""Rules under `torch.func` and forward AD, where `forward` may keep no state."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from adapters.torch.context import autocast, autocast_state, own
from rules.backends.torch import private
from rules.core.calls import Call

Tensors = Sequence[Any]


class Stateless:
    """A call whose derivatives need only its inputs."""

    def __init__(self, call: Call, inputs: Tensors) -> None:
        self.call = call
        self.autocast = autocast_state(inputs)

    def primal(self, inputs: Tensors) -> Tensors:
        return self.call.primal(inputs)

    def vjp(self, inputs: Tensors, cotangents: Tensors, wanted: Sequence[bool]) -> Tensors:
        with autocast(self.autocast):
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
        return self._map(self.inner.jvp, inputs, tangents, self.dims)

    def vjp(self, inputs: Tensors, cotangents: Tensors, wanted: Sequence[bool]) -> Tensors:
        def vjp(inputs: Tensors, cotangents: Tensors) -> Tensors:
            return self.inner.vjp(inputs, cotangents, wanted)

        bars = self._map(vjp, inputs, cotangents, [0] * len(cotangents))
        return [
            bar if bar is None else bar.sum(0) if dim is None else bar.movedim(0, dim)
            for bar, dim in zip(bars, self.dims)
        ]

    def _map(
        self, f: Callable[..., Tensors], inputs: Tensors, vectors: Tensors, dims: Sequence[Any]
    ) -> Tensors:
        present: list[bool] = []

        def without_nones(inputs: Tensors, vectors: Tensors) -> Tensors:
            # `vmap` can return only tensors.
            results = f(inputs, vectors)
            present.extend(r is not None for r in results)
            return [r for r in results if r is not None]

        dims = tuple(None if v is None else dim for v, dim in zip(vectors, dims))
        results = iter(torch.vmap(without_nones, (self.dims, dims))(tuple(inputs), tuple(vectors)))
        return [next(results) if here else None for here in present]


class Transformable(torch.autograd.Function):
    @staticmethod
    def forward(call: Stateless | Batched, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(own(y, inputs) for y in call.primal(inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.call, *tensors = inputs
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        return None, *ctx.call.vjp(ctx.saved_tensors, cotangents, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        # torch turns forward grad off here, which makes jacfwd(jacfwd(f)) silently zero.
        # With it back on, the inputs must lose this level's tangent or the rule recurses.
        with private.set_forward_grad_enabled(True):
            inputs = [forward_ad.unpack_dual(t, level=0).primal for t in ctx.saved_tensors]
            return tuple(ctx.call.jvp(inputs, tangents))

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], call: Any, *inputs: torch.Tensor) -> tuple[Any, Any]:
        outputs = Transformable.apply(Batched(call, dims[1:]), *inputs)
        return outputs, (0,) * len(outputs)
