"""Plain reverse mode: the rrule runs once, and its residuals are saved tensors."""

from typing import Any

import torch

from adapters.torch.batching import through_legacy_vmap
from adapters.torch.closures import Opaque, lift
from adapters.torch.context import autocast, autocast_state, own
from rules.core.calls import Call
from rules.core.trees import rebuild


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        raw_outputs, pullback = call.rrule(inputs)
        outputs = own(raw_outputs, inputs, keep_views=True)
        ctx.set_materialize_grads(False)
        residuals: list[torch.Tensor] = []
        try:
            skeleton = lift(pullback, residuals)
        except Opaque:
            # Keeping the closure could leak a cycle, so `backward` runs the rule again.
            skeleton, residuals = None, []
        on_graph = dict(zip(map(id, (*raw_outputs, *inputs)), (*outputs, *inputs)))
        # An intermediate has no history, so a second derivative must recompute it.
        saves_inputs = skeleton is None or any(id(r) not in on_graph for r in residuals)
        # It is detached because a view of an output would close a cycle.
        residuals = [on_graph[id(r)] if id(r) in on_graph else r.detach() for r in residuals]
        ctx.save_for_backward(*residuals, *(inputs if saves_inputs else ()))
        ctx.state = call, skeleton, saves_inputs, autocast_state(inputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        call, skeleton, saves_inputs, autocast_was = ctx.state
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        with autocast(autocast_was, cotangents):
            if skeleton is None or (saves_inputs and torch.is_grad_enabled()):
                _, pullback = call.rrule(saved[-len(wanted) :])
            else:
                pullback = rebuild(skeleton, saved)
            return None, *through_legacy_vmap(lambda v: call.pull(pullback, v, wanted), cotangents)
