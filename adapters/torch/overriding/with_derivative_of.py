"""A tensor with the value of one computation and the derivatives of another."""

from collections.abc import Sequence
from typing import Any

import torch

from rules.backends.torch import private


class _WithDerivativeOf(torch.autograd.Function):
    """Returns `value`, and passes derivatives to and from `source`.

    It saves nothing, so its result may be changed in place.
    """

    @staticmethod
    def forward(value: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        # torch would take an input that is returned as it is for a view.
        return value.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, y_bar: torch.Tensor | None) -> tuple[Any, ...]:
        return None, y_bar

    @staticmethod
    def jvp(ctx: Any, _: Any, source_dot: torch.Tensor) -> torch.Tensor:
        # torch turns forward grad off here, which would cut off an outer level.
        with private.set_forward_grad_enabled(True):
            return source_dot.clone()

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], *pair: torch.Tensor) -> tuple[torch.Tensor, int]:
        value, source = (
            x.expand(info.batch_size, *x.shape).clone() if dim is None else x.movedim(dim, 0)
            for x, dim in zip(pair, dims)
        )
        return _WithDerivativeOf.apply(value, source), 0


_apply = private.bare_apply(None, _WithDerivativeOf)


def with_derivative_of(value: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """`value`, which nothing else may hold, differentiated as `source` is."""
    if source.dtype != value.dtype:
        source = source.to(value.dtype)
    # The public `apply` binds a signature on every call, and only transforms need it.
    is_plain = not (private.transforms_active() or private.is_wrapped(source))
    return (_apply if is_plain else _WithDerivativeOf.apply)(value, source)
