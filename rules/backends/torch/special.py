"""Special functions in torch. `rules.backends.numpy.special` documents the contract."""

from collections.abc import Callable

import torch
from torch.special import digamma, erf, erfc, erfinv, expit, gammaln, i0e, i1e, ndtri

from rules.backends.arrays import Array
from rules.backends.batched import each, either, summation
from rules.backends.branching import branch
from rules.backends.torch.branching import as_one_operation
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


def log_ndtr(x: Array) -> Array:
    # torch's has no batching rule, so `vmap` would warn and loop over the batch.
    if torch.func.debug_unwrap(x) is x:
        return torch.special.log_ndtr(x)
    return as_one_operation(_log_ndtr, torch.empty_like, [x], {})


def _log_ndtr(x: Array) -> Array:
    return torch.special.log_ndtr(x)


def softplus(x: Array) -> Array:
    # At the default threshold of 20, the term that is dropped still shows in float64.
    return torch.nn.functional.softplus(x, threshold=40)


def trigamma(x: Array, series: Callable[[Array], Array]) -> Array:
    # torch's series stops at nine digits.
    return torch.polygamma(1, x) if x.dtype is torch.float32 else series(x)
