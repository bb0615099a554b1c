"""The `RuleConfig` by which a rule calls back into torch's differentiation."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from adapters.torch.closure_conversion import Snapshots, closed
from adapters.torch.foreign import guarded_kernel
from adapters.torch.overriding.mode import with_current_override
from rules.adapting import Arrays, Flat, RuleConfig, WithAux
from rules.backends.torch import private

_EXITS = {"item", "tolist", "numpy", "__array__", "__float__", "__complex__", "__dlpack__"}


class _Seal(TorchFunctionMode):
    """A mode that raises when a differentiated tensor is converted to a number or to NumPy.

    torch allows that, and the derivative is then silently 0.
    """

    def __torch_function__(
        self, f: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(f, "__name__", None) in _EXITS and private.is_wrapped(args[0]):
            raise TypeError("a tensor that is being differentiated was converted out of torch")
        return f(*args, **kwargs or {})


class TorchConfig(RuleConfig):
    """The `RuleConfig` that differentiates with torch, for `rrule_via_ad` and `frule_via_ad`."""

    def vjp(self, f: Flat, arrays: Arrays) -> tuple[Arrays, Flat]:
        return self.vjp_with_aux(lambda xs: (f(xs), []), arrays)[:2]

    def vjp_with_aux(self, f: WithAux, arrays: Arrays) -> tuple[Arrays, Flat, Arrays]:
        count, snapshots = 0, Snapshots()

        def padded(*xs: torch.Tensor) -> tuple[Arrays, Arrays]:
            nonlocal count
            with snapshots:
                ys, aux = f(xs)
            count = len(ys)
            return list(ys) or [xs[0]], list(aux)  # torch refuses a function with no output.

        def pullback(cotangents: Arrays) -> Arrays:
            snapshots.require_unchanged()
            return pull(list(cotangents))

        with private.without_saved_tensor_hooks():
            outputs, pull, aux = torch.func.vjp(padded, *arrays, has_aux=True)
        return outputs[:count], pullback, aux

    def jvp(self, f: Flat, arrays: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        if private.in_plain_forward_ad():
            return super().jvp(f, arrays, tangents)  # Dual levels cannot be nested.
        # `make_dual` refuses a broadcast array.
        arrays = tuple(x.contiguous() for x in arrays)
        return torch.func.jvp(lambda *xs: list(f(xs)), arrays, tuple(tangents))

    def constant(self, f: Flat) -> Flat:
        def run(arrays: Arrays) -> Arrays:
            with torch.no_grad():
                ys = f(arrays)
            return (
                [y.detach() for y in ys]
                if private.is_intercepted() or any([y.requires_grad for y in ys])
                else ys
            )

        return run

    def closed(self, name: str, f: Flat, arrays: Arrays) -> tuple[Flat, Arrays, Arrays]:
        explicit, tensors, outputs = closed(name, f, arrays)
        return with_current_override(explicit), tensors, outputs

    def stacked(self, f: Callable[[torch.Tensor], Arrays], rows: torch.Tensor) -> Arrays:
        return torch.vmap(f)(rows)

    def followed(self, name: str, kernel: Callable[[], Any], arrays: Arrays) -> Any:
        return guarded_kernel(name, kernel, arrays)

    def sealed(self) -> TorchFunctionMode:
        return _Seal()
