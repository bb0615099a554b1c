"""What the elementary functions need beyond the array API."""

from collections.abc import Callable

import torch

from rules.backends.arrays import Array
from rules.backends.branching import with_repair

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
