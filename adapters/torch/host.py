"""Plain reverse mode for a host primitive, whose pullback stays on the autograd node."""

from collections.abc import Sequence
from typing import Any

import torch

from adapters.torch.batching import Tensors, through_legacy_vmap
from adapters.torch.context import autocast, autocast_state
from rules.adapting import Call, EagerRun, Flags
from rules.backends.torch import private
from rules.backends.torch.branching import holds_data
from rules.backends.torch.host import copy_from_host, copy_to_host, device


def can_keep(tensors: Sequence[torch.Tensor]) -> bool:
    """Whether `ReverseOnHost` serves. Saved-tensor hooks could not free its pullback."""
    is_watched = private.is_recording() or private.has_saved_tensor_hooks()
    return not is_watched and all(map(holds_data, tensors))


class ReverseOnHost(torch.autograd.Function):
    """Runs a host rrule in `forward`, and its pullback in `backward`."""

    @staticmethod
    def forward(ctx: Any, call: Call, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        xs = [*map(copy_to_host, inputs)]
        # With grad mode on, torch refuses to give a rule the values of a hidden tensor that
        # requires grad. Autograd restores the mode if this raises.
        private.set_grad_enabled(True)
        ctx.run = run = EagerRun(call, inputs, xs)
        private.set_grad_enabled(False)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs)
        ctx.autocast = autocast_state(inputs)
        return _outputs(run, inputs)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        inputs, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if _is_first_order([v for v in cotangents if v is not None]):
            vs = [v if v is None else copy_to_host(v) for v in cotangents]
            bars = [
                bar if bar is None else copy_from_host(bar, x.dtype, x.device)
                for bar, x in zip(ctx.run.pull(map(copy_to_host, inputs), vs, wanted), inputs)
            ]
        else:
            with autocast(ctx.autocast, cotangents):
                bars = [*_through_primitives(ctx.run, inputs, cotangents, wanted)]
        if not private.keeps_graph():
            del ctx.run  # Autograd frees the saved tensors now, but the node only with its outputs.
        return None, *bars


def _through_primitives(run: EagerRun, inputs: Tensors, vs: Tensors, wanted: Flags) -> Tensors:
    """The cotangents, in a way that can be differentiated, batched or recorded."""
    outputs = _outputs(run, inputs)
    before = [y if y.is_floating_point() or y.is_complex() else None for y in outputs]
    kept = inputs, before, copy_from_host(run.token(), torch.int32, outputs[0].device)
    return through_legacy_vmap(lambda vs: run.call.pull(kept, vs, wanted), vs)


def _outputs(run: EagerRun, inputs: Tensors) -> tuple[torch.Tensor, ...]:
    home = device(*inputs)
    return tuple([copy_from_host(y, spec.dtype, home) for y, spec in zip(run.values, run.specs)])


def _is_first_order(cotangents: Tensors) -> bool:
    """Whether there are cotangents, and nothing differentiates, batches or records their pass."""
    if (
        not cotangents
        or torch.is_grad_enabled()
        or private.is_intercepted()
        or private.is_recording()
    ):
        return False
    return all(map(holds_data, cotangents)) and not any(map(private.is_wrapped, cotangents))
