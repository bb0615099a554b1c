"""Plain reverse mode for a built-in elementwise function of one tensor.

Its residuals are known beforehand, which on a small tensor saves a quarter of the time.
"""

from typing import Any

import torch

from adapters.torch.batching import through_legacy_vmap
from adapters.torch.context import autocast, own
from rules.backends.torch import private

DTYPES = torch.float32, torch.float64
"""Those that a partial takes as they are."""


class Entrywise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rule: Any, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = own((rule.kernel(x),), (x,), keep_views=True)
        reads_y, reads_x = rule.reads[0]
        ctx.rule = rule
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(outputs[0] if reads_y else None, x if reads_x else None)
        return outputs

    @staticmethod
    def backward(ctx: Any, y_bar: torch.Tensor | None) -> tuple[Any, ...]:
        y, x = ctx.saved_tensors
        if y_bar is None:
            return None, None
        if not (private.any_autocast_enabled() or private.is_legacy_batched(y_bar)):
            return None, ctx.rule.pull(y, x, y_bar)
        with autocast(None, [y_bar]):
            return None, *through_legacy_vmap(lambda v: [ctx.rule.pull(y, x, *v)], [y_bar])
