"""Special functions in torch. `rules.backends.numpy.special` documents the contract."""

from collections.abc import Callable

import torch
from torch.special import digamma, erf, erfc, erfinv, expit, gammaln, i0e, i1e, log_ndtr, ndtri

from rules.backends.arrays import Array
from rules.backends.batched import each, either, summation
from rules.backends.branching import branch
from rules.backends.torch.buffers import reusing

__all__ = [
    "digamma",
    "each",
    "either",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammaln",
    "i0e",
    "i1e",
    "log_ndtr",
    "ndtri",
    "summation",
]


def _erfcx_near(x: Array) -> Array:
    return reusing(reusing(x * x, "exp", []), "multiply", [erfc(x)])


def _erfcx_anywhere(x: Array) -> Array:
    return branch(x < 4, lambda: _erfcx_near(x), torch.special.erfcx, x)


def erfcx(x: Array) -> Array:
    if not (x.is_cpu and x.numel()):
        return torch.special.erfcx(x)
    # torch's kernel is not vectorized. Below 4, rounding the square costs 4 eps at most.
    return branch(x.max() < 4, lambda: _erfcx_near(x), _erfcx_anywhere, x)


def softplus(x: Array) -> Array:
    # At the default threshold of 20, the term that is dropped still shows in float64.
    return torch.nn.functional.softplus(x, threshold=40)


def trigamma(x: Array, series: Callable[[Array], Array]) -> Array:
    # torch's series stops at nine digits.
    return torch.polygamma(1, x) if x.dtype is torch.float32 else series(x)
