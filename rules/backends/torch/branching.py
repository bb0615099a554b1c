"""Branching on values in torch, where a tensor may be batched, fake or on another device."""

import cmath
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import array_api_compat.torch as xp
import torch
from torch.func import debug_unwrap

from rules.backends import filled
from rules.backends.arrays import Array, Numeric
from rules.backends.torch import private
from rules.backends.torch.buffers import is_spare
from rules.backends.torch.operators import call_as_operator, note, overwrite_unless
from rules.backends.torch.private import is_recording

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def holds_data(x: Array) -> bool:
    """Whether `x` is an ordinary tensor with values in memory, unlike a fake or a meta tensor."""
    # The batching behind `is_grads_batched` cannot be unwrapped.
    return type(x) in _PLAIN and not x.is_meta and not private.is_legacy_batched(x)


def has_values(x: Array) -> bool:
    return holds_data(x) and not (private.is_wrapped(x) or is_recording())


def number(x: Array) -> float | None:
    if not (x.is_cpu and holds_data(x)) or is_recording() or private.is_transformed():
        return None
    return None if x.requires_grad and torch.is_grad_enabled() else x.item()


def are_plain(*arrays: Numeric) -> bool:
    if private.is_transformed() or is_recording():
        return False
    tracks = torch.is_grad_enabled()
    return all(
        x.is_cpu and holds_data(x) and not (private.is_wrapped(x) or (tracks and x.requires_grad))
        if isinstance(x, torch.Tensor)
        else x is None or isinstance(x, (int, float, complex))
        for x in arrays
    )


def branches_cheaply(x: Array) -> bool:
    return not is_recording() and x.is_cpu and holds_data(debug_unwrap(x))


def zero_with(t: Numeric, y: Array) -> Array:
    alike = isinstance(t, torch.Tensor) and t.dtype == y.dtype and y.is_floating_point()
    if not (alike and are_plain(t, y)):
        return xp.where(t == 0, 0, y)
    # Comparisons and `where` are not vectorized on the CPU. The pullback of `relu` is.
    size, kernel = t.abs(), torch.ops.aten.threshold_backward
    return kernel(y, size, 0, grad_input=size) if t.shape == y.shape else kernel(y, size, 0)


def _is_finite(x: Array) -> bool:
    # A reduction takes longer to start than a short list takes to add.
    return cmath.isfinite(sum(x.tolist()) if x.ndim == 1 and x.numel() <= 32 else x.sum().item())


def eager_product(t: Array, r: Array, kept: Sequence[Any] | None) -> tuple[Array | None, bool]:
    if torch.is_grad_enabled() or private.is_transformed() or is_recording():
        return None, False
    if not (type(t) is torch.Tensor and t.is_cpu and r.is_cpu) or private.is_legacy_batched(t):
        return None, False
    product = r.mul_(t) if kept is not None and is_spare(r, t, kept) else t * r
    return product, _is_finite(product)


def _repair(fast: Callable[..., Any], robust: Callable[..., Any], *arrays: Array) -> Any:
    result = fast(*arrays)
    # Unwrapping reads the whole `vmap` batch, so every batch element takes the same branch.
    whole = debug_unwrap(result) if private.is_wrapped(result) else result
    return result if _is_finite(whole) else robust(*arrays)


def _can_overwrite(*arrays: Numeric) -> bool:
    """Whether the current trace can safely record an operator on these that writes in place."""
    # Inductor fails to compile such an operator if any of its tensors is complex.
    if any(isinstance(x, torch.Tensor) and x.is_complex() for x in arrays):
        return False
    return private.is_functionalizing() and not private.is_transformed()


def with_repair(
    fast: Callable[..., Any],
    robust: Callable[..., Any],
    arrays: Sequence[Array],
    options: dict[str, Any],
    heavy: bool,
) -> Any:
    if options:
        fast, robust = functools.partial(fast, **options), functools.partial(robust, **options)
    if is_recording():
        if not heavy:
            return robust(*arrays)
        if _can_overwrite(*arrays) and _can_overwrite(result := fast(*arrays)):
            return overwrite_unless(result.sum().isfinite(), result, robust, arrays)
        repair = functools.partial(_repair, fast, robust)
        return call_as_operator(repair, fast, arrays)
    for x in arrays:
        if isinstance(x, torch.Tensor) and not (
            (heavy or x.is_cpu) and holds_data(debug_unwrap(x) if private.is_wrapped(x) else x)
        ):
            return robust(*arrays)
    return _repair(fast, robust, *arrays)


def as_one_operation(
    f: Callable[..., Any],
    like: Callable[..., Any],
    arrays: Sequence[Array],
    options: dict[str, Any],
) -> Any:
    if not is_recording() and all(debug_unwrap(x) is x and holds_data(x) for x in arrays):
        return f(*arrays, **options)
    bound = functools.partial(f, **options), functools.partial(like, **options)
    return call_as_operator(*bound, arrays)


def branch(
    flags: Array, if_all: Callable[[], Any], otherwise: Callable[..., Any], *arrays: Array
) -> Any:
    if is_recording():
        if arrays and _can_overwrite(*arrays) and _can_overwrite(result := if_all()):
            return overwrite_unless(flags, result, otherwise, arrays)
        return otherwise(*arrays)
    flags = debug_unwrap(flags)
    return if_all() if holds_data(flags) and flags.all() else otherwise(*arrays)


def require(flags: Array, error: Exception, *numbers: Any) -> Array | None:
    """Raise `error` unless every flag is set.

    TorchScript drops assertions. So under `torch.jit.trace` this returns NaN for failure and 0 for
    success, for the caller to add to its result.
    """
    flags = debug_unwrap(flags)
    if torch.jit.is_tracing():
        return torch.where(flags.all(), 0.0, torch.nan)
    if not is_recording() and holds_data(flags):
        if not flags.all():
            raise filled(error, [debug_unwrap(torch.as_tensor(x)).max() for x in numbers])
    elif not flags.is_meta:
        # On a GPU, a failed assertion would leave the device unusable until the process ends.
        private.assert_async(flags.all().cpu(), re.sub(r"{\d.*?}", "?", str(error)))
    return None


def while_loop(going: Callable[[Any], Array], step: Callable[[Any], Any], state: Any) -> Any:
    while (flags := going(state)) is not False:
        if flags is not True:
            flags = debug_unwrap(flags)
            if not holds_data(flags) and note(step):
                return step(state)  # Only the shapes are wanted, which no later step changes.
            if not holds_data(flags) and private.is_exporting():
                raise RuntimeError(
                    "torch.export cannot record a loop that runs until its values converge"
                )
            if not flags.any():
                break
        state = step(state)
    return state
