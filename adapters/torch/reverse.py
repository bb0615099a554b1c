"""Plain reverse mode: the rrule runs once, and its residuals are saved tensors."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from adapters.torch.batching import Tensors, through_legacy_vmap
from adapters.torch.closures import Opaque, lift
from adapters.torch.context import autocast, autocast_state, own
from adapters.torch.foreign import guarded_rule, is_users
from adapters.torch.purity import refuse_hidden, unchanging
from rules.adapting import Call, UnaryPullback, rebuild, recorded, require_same
from rules.backends.torch import private

_RUN_AGAIN, _CARRIED = object(), object()
"""Markers in place of a skeleton, for a pullback that cannot be taken apart.

The first means that the backward pass runs the rule again, and the second that a saved tensor
carries the whole pullback.
"""
_is_on_cpu, _is_legacy = operator.attrgetter("is_cpu"), private.is_legacy_batched


class Reverse(torch.autograd.Function):
    """Runs a call's rrule in `forward`, and its pullback in `backward`."""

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
            raw_outputs, pullback = call.rrule(inputs, all(map(_is_on_cpu, inputs)))
        outputs = own(raw_outputs, inputs, keep_views=True)
        ctx.set_materialize_grads(False)
        residuals: Sequence[Any]
        if is_unary := type(pullback) is UnaryPullback:
            skeleton, residuals, saves_inputs = pullback.func, pullback.args, False
            if outputs[0] is not raw_outputs[0]:
                residuals = [outputs[0] if r is raw_outputs[0] else r for r in residuals]
        else:
            try:
                skeleton = lift(pullback, residuals := [], on_host := list[Any]())
            except Opaque:
                skeleton, residuals, outputs = _keep_whole(call, pullback, outputs)
                saves_inputs = True
            else:
                saves_inputs = _attach(residuals, (*given, *raw_outputs), (*inputs, *outputs))
                # A NumPy array may be an intermediate too.
                if on_host and call.is_foreign and not call.table.is_linear:
                    saves_inputs |= any(all(x is not a for a in call.args) for x in on_host)
        ctx.save_for_backward(*((*residuals, *inputs) if saves_inputs else residuals))
        autocast_was = autocast_state(inputs) if private.any_autocast_enabled() else None
        ctx.state = call, skeleton, is_unary, saves_inputs, autocast_was
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        autocast_was = ctx.state[-1]
        if autocast_was is None and not private.any_autocast_enabled():
            return _backward(ctx, cotangents)
        with autocast(autocast_was, cotangents):
            return _backward(ctx, cotangents)


def _attach(residuals: list[Any], seen: Tensors, recorded_as: Tensors) -> bool:
    """Replace the inputs and outputs as the rule saw them by the tensors that autograd records.

    Returns whether any other residual is left. Such an intermediate has no history, so a second
    derivative must compute it again from the inputs.
    """
    has_intermediates = False
    for k, residual in enumerate(residuals):
        for i, tensor in enumerate(seen):
            if residual is tensor:
                residuals[k] = recorded_as[i]
                break
        else:
            # It is detached because a view of an output would close a cycle.
            residuals[k], has_intermediates = residual.detach(), True
    return has_intermediates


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
    call, saved = ctx.state[0], ctx.saved_tensors
    if (torch.is_grad_enabled() or private.dual_level_entered()) and is_users(call):

        def guarded(vectors: Tensors) -> Tensors:
            return guarded_rule(call, lambda: _pulled(ctx, saved, vectors), saved, vectors)

        return None, *through_legacy_vmap(guarded, cotangents)
    return None, *_pulled(ctx, saved, cotangents)


def _pulled(ctx: Any, saved: Tensors, cotangents: Tensors) -> Tensors:
    call, skeleton, is_unary, saves_inputs, _ = ctx.state
    wanted = ctx.needs_input_grad[1:]
    if is_unary:
        pullback = UnaryPullback(skeleton, *saved)
    elif skeleton is _RUN_AGAIN:
        outputs, pullback = call.rrule(saved[-len(wanted) :])
        require_same(call.table.name, outputs, saved[: -len(wanted)])
    else:
        pullback = saved[0].pullback if skeleton is _CARRIED else rebuild(skeleton, saved)
        if saves_inputs and torch.is_grad_enabled() and not call.keeps_work:
            return _with_history(call, pullback, saved[-len(wanted) :], cotangents, wanted)
    if len(cotangents) == 1 and (cotangents[0] is None or not _is_legacy(cotangents[0])):
        return call.pull(pullback, cotangents, wanted)
    return through_legacy_vmap(lambda v: call.pull(pullback, v, wanted), cotangents)


def _with_history(
    call: Call, first: Any, inputs: Tensors, cotangents: Tensors, wanted: Sequence[bool]
) -> Tensors:
    """The cotangents by a second run of the rule, which autograd records for a higher order.

    For a user's rule they are checked against those of the `first` pullback.
    """
    _, second = call.rrule(inputs)

    def pull(vectors: Tensors) -> Tensors:
        bars = call.pull(second, vectors, wanted)
        if call.is_foreign:
            with torch.no_grad():
                require_same(call.table.name, bars, call.pull(first, vectors, wanted))
        return bars

    return through_legacy_vmap(pull, cotangents)
