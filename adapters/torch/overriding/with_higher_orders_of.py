"""A result whose gradient is torch's own, unless that gradient is to be differentiated again."""

from collections.abc import Callable
from typing import Any

import torch

from rules.backends.torch import private

Unary = Callable[[torch.Tensor], torch.Tensor]


class _WithHigherOrdersOf(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, by_rule: Unary, native: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        ctx.by_rule = by_rule
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x)
        return native.detach()

    @staticmethod
    def backward(ctx: Any, y_bar: torch.Tensor | None) -> tuple[Any, ...]:
        if y_bar is None or not torch.is_grad_enabled():
            return None, y_bar, None
        x = ctx.saved_tensors[0].clone()  # A gradient in `x` itself would run its hooks.
        return None, None, *torch.autograd.grad(ctx.by_rule(x), x, y_bar, create_graph=True)


_apply = private.bare_apply(None, _WithHigherOrdersOf)


def with_higher_orders_of(by_rule: Unary, native: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """`native`, which torch computed from `x`, with the higher derivatives of `by_rule(x)`.

    It serves only plain reverse mode, where `create_graph` tells whether they will be wanted.
    """
    return _apply(by_rule, native, x)
