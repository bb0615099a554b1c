"""Plain reverse mode: the rrule runs once, and its residuals are saved tensors."""

from typing import Any

import torch

from adapters.torch.batching import is_legacy, through_legacy_vmap
from adapters.torch.closures import Opaque, lift
from adapters.torch.context import autocast, autocast_state, own
from rules.backends.torch import private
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
        saves_inputs = skeleton is None
        for k, residual in enumerate(residuals):
            for x in inputs:
                if residual is x:
                    break
            else:
                for raw, y in zip(raw_outputs, outputs):
                    if residual is raw:
                        residuals[k] = y
                        break
                else:
                    # An intermediate has no history, so a second derivative must recompute it.
                    # It is detached because a view of an output would close a cycle.
                    residuals[k], saves_inputs = residual.detach(), True
        ctx.save_for_backward(*residuals, *(inputs if saves_inputs else ()))
        ctx.state = call, skeleton, saves_inputs, autocast_state(inputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        autocast_was = ctx.state[-1]
        if autocast_was is None and not private.any_autocast_enabled():
            return _backward(ctx, cotangents)
        with autocast(autocast_was, cotangents):
            return _backward(ctx, cotangents)


def _backward(ctx: Any, cotangents: tuple[torch.Tensor | None, ...]) -> tuple[Any, ...]:
    call, skeleton, saves_inputs, _ = ctx.state
    saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
    if skeleton is None or (saves_inputs and torch.is_grad_enabled()):
        _, pullback = call.rrule(saved[-len(wanted) :])
    else:
        pullback = rebuild(skeleton, saved)
    if len(cotangents) == 1 and not is_legacy(cotangents[0]):
        return None, *call.pull(pullback, cotangents, wanted)
    return None, *through_legacy_vmap(lambda v: call.pull(pullback, v, wanted), cotangents)
