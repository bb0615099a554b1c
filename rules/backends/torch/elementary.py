"""What the elementary functions need beyond the array API."""

from collections.abc import Callable

import torch

from rules.backends.arrays import Array
from rules.backends.branching import with_repair
from rules.backends.torch.branching import can_fuse
from rules.backends.torch.buffers import reusing

exp2 = torch.exp2
fmod = torch.fmod


def _to_the_end(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """sinh or cosh, repaired so that it is finite wherever the true value is.

    torch's vectorized versions overflow as soon as exp does, which is slightly too early.
    """

    def by_halves(x: Array) -> Array:
        y = f(x)
        return torch.where(y.isinf(), 2 * torch.cosh(x / 2) * f(x / 2).abs().copysign(y), y)

    return lambda x: f(x) if x.is_complex() else with_repair(f, by_halves, x, entrywise=True)


cosh, sinh = _to_the_end(torch.cosh), _to_the_end(torch.sinh)


def sech(x: Array) -> Array:
    e = (-x.abs()).exp()
    return 2 * e / (1 + e * e)


def tanh_differential(t: Array, x: Array) -> Array:
    if not x.is_complex() and can_fuse(t, x):
        # sech² x = 4 s (1 - s) for s = expit(-2|x|), whose kernel takes a quarter of cosh's time.
        s = x.abs().mul_(-2).sigmoid_()
        if s.min() >= torch.finfo(s.dtype).smallest_normal:
            return torch.ops.aten.sigmoid_backward(t, s, grad_input=s).mul_(4)
    divisor = torch.cosh(x)
    return reusing(t / divisor, "divide", [divisor])
