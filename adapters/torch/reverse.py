"""Plain reverse mode: the rrule runs once, and its residuals are saved tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from adapters.torch.batching import Tensors, is_legacy, through_legacy_vmap
from adapters.torch.closures import Opaque, lift
from adapters.torch.context import autocast, autocast_state, own
from adapters.torch.purity import refuse_hidden, unchanging
from rules.adapting import Call, rebuild, recorded, require_same
from rules.backends.torch import private

_RUN_AGAIN, _CARRIED = object(), object()
"""In place of a skeleton, for a pullback that cannot be taken apart."""


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given: Tensors = inputs
        if call.is_foreign:
            given = [*map(torch.Tensor.detach, inputs)]
            private.set_grad_enabled(True)  # Autograd restores the mode if this raises.
            raw_outputs, pullback = unchanging(call, call.rrule, given)
            private.set_grad_enabled(False)
            for y in raw_outputs:
                if y.requires_grad:
                    refuse_hidden(call, raw_outputs, given)
                    break
        else:
            raw_outputs, pullback = call.rrule(inputs)
        outputs = own(raw_outputs, inputs, keep_views=True)
        ctx.set_materialize_grads(False)
        residuals: list[Any] = []
        try:
            skeleton, saves_inputs = lift(pullback, residuals), False
        except Opaque:
            skeleton, residuals, outputs = _keep_whole(call, pullback, outputs)
            saves_inputs = True
        else:
            for k, residual in enumerate(residuals):
                for i, x in enumerate(given):
                    if residual is x:
                        residuals[k] = inputs[i]
                        break
                else:
                    for raw, y in zip(raw_outputs, outputs):
                        if residual is raw:
                            residuals[k] = y
                            break
                    else:
                        # An intermediate has no history, so a second derivative must recompute
                        # it. It is detached because a view of an output would close a cycle.
                        residuals[k], saves_inputs = residual.detach(), True
        ctx.save_for_backward(*residuals, *(inputs if saves_inputs else ()))
        autocast_was = autocast_state(inputs) if private.any_autocast_enabled() else None
        ctx.state = call, skeleton, saves_inputs, autocast_was
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        autocast_was = ctx.state[-1]
        if autocast_was is None and not private.any_autocast_enabled():
            return _backward(ctx, cotangents)
        with autocast(autocast_was, cotangents):
            return _backward(ctx, cotangents)


def _keep_whole(call: Call, pullback: Any, outputs: Tensors) -> tuple[Any, list[Any], Any]:
    """The skeleton, the residuals and the outputs, for a pullback that may hide a tensor."""
    if not call.is_foreign or private.is_recording():
        return _RUN_AGAIN, [], outputs
    if private.has_saved_tensor_hooks():  # They would not see what it holds.
        return _RUN_AGAIN, recorded(outputs), outputs
    # A saved tensor carries it, so that it is freed when autograd frees the others. It holds no
    # tensor that has a history, and so closes no cycle.
    holder = torch.empty(0, device="cpu")
    holder.pullback = pullback
    return _CARRIED, [holder], tuple(y.clone() for y in outputs)


def _backward(ctx: Any, cotangents: tuple[torch.Tensor | None, ...]) -> tuple[Any, ...]:
    call, skeleton, saves_inputs, _ = ctx.state
    saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
    if skeleton is _RUN_AGAIN:
        outputs, pullback = call.rrule(saved[-len(wanted) :])
        require_same(call.table.name, outputs, saved[: -len(wanted)])
    else:
        pullback = saved[0].pullback if skeleton is _CARRIED else rebuild(skeleton, saved)
        if saves_inputs and torch.is_grad_enabled() and not call.keeps_work:
            return None, *_with_history(call, pullback, saved[-len(wanted) :], cotangents, wanted)
    if len(cotangents) == 1 and not is_legacy(cotangents[0]):
        return None, *call.pull(pullback, cotangents, wanted)
    return None, *through_legacy_vmap(lambda v: call.pull(pullback, v, wanted), cotangents)


def _with_history(
    call: Call, first: Any, inputs: Tensors, cotangents: Tensors, wanted: Sequence[bool]
) -> Tensors:
    """The cotangents by a second run of the rule, which autograd records."""
    _, second = call.rrule(inputs)

    def pull(vectors: Tensors) -> Tensors:
        bars = call.pull(second, vectors, wanted)
        if call.is_foreign:
            with torch.no_grad():
                require_same(call.table.name, bars, call.pull(first, vectors, wanted))
        return bars

    return through_legacy_vmap(pull, cotangents)
