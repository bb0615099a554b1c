"""Calling back into torch."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from rules.adapting import Arrays, Flat, RuleConfig
from rules.backends.torch import private

_EXITS = {"item", "tolist", "numpy", "__array__", "__float__", "__complex__", "__dlpack__"}


class _Seal(TorchFunctionMode):
    """torch lets a differentiated tensor become a number, whose derivative is then silently 0."""

    def __torch_function__(
        self, f: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(f, "__name__", None) in _EXITS and private.is_wrapped(args[0]):
            raise TypeError("a tensor that is being differentiated was converted out of torch")
        return f(*args, **kwargs or {})


class TorchConfig(RuleConfig):
    def vjp(self, f: Flat, arrays: Arrays) -> tuple[Arrays, Flat]:
        count = 0

        def padded(*xs: torch.Tensor) -> list[torch.Tensor]:
            nonlocal count
            count = len(ys := f(xs))
            return list(ys) or [xs[0]]  # torch refuses a function with no output.

        with private.without_saved_tensor_hooks():
            outputs, pull = torch.func.vjp(padded, *arrays)
        return outputs[:count], lambda cotangents: pull(list(cotangents))

    def jvp(self, f: Flat, arrays: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        if private.dual_level_entered() and not private.transforms_active():
            return super().jvp(f, arrays, tangents)  # Dual levels cannot be nested.
        # `make_dual` refuses a broadcast array.
        arrays = tuple(x.contiguous() for x in arrays)
        return torch.func.jvp(lambda *xs: list(f(xs)), arrays, tuple(tangents))

    def stacked(self, f: Callable[[torch.Tensor], Arrays], rows: torch.Tensor) -> Arrays:
        return torch.vmap(f)(rows)

    def is_cut_off(self, result: torch.Tensor) -> bool:
        return not result.requires_grad

    def sealed(self) -> TorchFunctionMode:
        return _Seal()
