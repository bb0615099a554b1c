"""Special functions in torch. `rules.backends.numpy.special` documents the contract."""

from collections.abc import Callable

import torch
from torch.special import digamma, erf, erfc, erfinv, expit, gammaln, i0e, i1e, log_ndtr, ndtri

from rules.backends.arrays import Array
from rules.backends.torch import private
from rules.backends.torch.branching import branch

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammaln",
    "i0e",
    "i1e",
    "log_ndtr",
    "ndtri",
]


def erfcx(x: Array) -> Array:
    if not (x.is_cpu and x.numel()):
        return torch.special.erfcx(x)
    # torch's kernel is not vectorized. Below 4, rounding the square costs 4 eps at most.
    return branch(x.max() < 4, lambda: (x * x).exp_().mul_(erfc(x)), lambda: torch.special.erfcx(x))


def softplus(x: Array) -> Array:
    # At the default threshold of 20, the term that is dropped still shows in float64.
    return torch.nn.functional.softplus(x, threshold=40)


def expit_slope(x: Array) -> Array:
    lesser = torch.copysign(x, -1).sigmoid_()
    # `addcmul_` has no batching rule.
    if private.transforms_active():
        return lesser - lesser * lesser
    return lesser.addcmul_(lesser, lesser, value=-1)


def trigamma(x: Array, series: Callable[[Array], Array]) -> Array:
    # torch's series stops at nine digits.
    return torch.polygamma(1, x) if x.dtype is torch.float32 else series(x)
