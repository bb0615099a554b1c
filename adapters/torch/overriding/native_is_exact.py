"""Cheap proofs that torch's own derivatives of a call are as good as ours, at every order.

A call that passes keeps torch's graph, which costs a fraction of a rule on a small tensor. Most
functions have no such test, since their trouble does not show in the value: tanh's tail is one.
"""

import cmath
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.func import debug_unwrap

from rules.backends.torch import private
from rules.backends.torch.branching import holds_data

Test = Callable[[Any, tuple[Any, ...], dict[str, Any]], bool]
"""A test takes torch's result, `args` and `kwargs`, and says if torch's derivatives will do."""


def is_readable(x: torch.Tensor) -> bool:
    """Whether looking at values would neither stall a device nor fix a branch of a trace."""
    return x.is_cpu and holds_data(debug_unwrap(x)) and not private.is_recording()


def _values(x: torch.Tensor) -> torch.Tensor:
    """The plain values of `x`. Under `vmap` that is the whole batch, so all of it goes one way."""
    return debug_unwrap(x).detach()


def _is_finite(x: torch.Tensor) -> bool:
    return cmath.isfinite(_values(x).sum().item())


def _is_between(low: float, x: torch.Tensor, high: float) -> bool:
    if x.is_complex() or not x.numel():
        return False
    least, most = _values(x).aminmax()
    return low < least.item() and most.item() < high


def _finite(y: torch.Tensor, args: Any, kwargs: Any) -> bool:
    return _is_finite(y)


def _finite_and_real(y: torch.Tensor, args: Any, kwargs: Any) -> bool:
    return not y.is_complex() and _is_finite(y)


def _moderate(y: torch.Tensor, args: Any, kwargs: Any) -> bool:
    """Whether the powers of `y` that appear in the first few derivatives are in range."""
    bound = torch.finfo(y.dtype).max ** (1 / 8)
    return not y.is_complex() and _is_between(1 / bound, y.detach().abs(), bound)


def _logarithm(y: torch.Tensor, args: Any, kwargs: Any) -> bool:
    bound = math.log(torch.finfo(y.dtype).max) / 4
    return _is_between(-bound, y, bound)


def _quotient(y: torch.Tensor, args: Any, kwargs: Any) -> bool:
    """Whether the slope in the divisor, which is -y / divisor, is finite."""
    return len(args) == 2 and _is_finite(y.detach() / args[1])


def _number_over(y: torch.Tensor, args: Any, kwargs: Any) -> bool:
    """The test for a number over a tensor, which torch computes from the tensor's reciprocal."""
    return args[0].is_floating_point() and _moderate(args[0], args, kwargs) and _is_finite(y)


def _small_power(y: torch.Tensor, args: Any, kwargs: Any) -> bool:
    is_small = len(args) == 2 and type(args[1]) in (int, float) and args[1] in (2, 3, 4)
    return is_small and _finite_and_real(y, args, kwargs)


def _log_of_sum(y: torch.Tensor, args: Any, kwargs: Any) -> bool:
    """Whether `logsumexp` is small enough for torch's gradient.

    That gradient is exp(x - y), whose relative error is about |y| eps.
    """
    return y.dtype.itemsize >= 4 and _is_between(-128, y, 128) and args[0].numel() > 0


def _is_shared_out(y: torch.Tensor, args: Any, kwargs: Any) -> bool:
    """Whether no term makes up nearly all of a `logsumexp`.

    If one does, torch's second derivative loses its digits to cancellation.
    """
    peak = args[0].detach().amax(*args[1:], **kwargs)
    return _values(y.detach() - peak).min().item() > 1 / 256


NATIVE_IS_EXACT: dict[str, Test] = {
    "mul": _finite,
    **dict.fromkeys(("exp", "sin", "cos", "square"), _finite_and_real),
    **dict.fromkeys(("sqrt", "rsqrt", "reciprocal"), _moderate),
    "log": _logarithm,
    "div": _quotient,
    "Tensor.__rtruediv__": _number_over,
    "pow": _small_power,
    "logsumexp": _log_of_sum,
}
"""The test for each function that has one, by the function's canonical name."""

HIGHER_ORDERS: dict[str, Test] = {"logsumexp": _is_shared_out}
"""For functions of one tensor whose entry in `NATIVE_IS_EXACT` answers only for the gradient."""
