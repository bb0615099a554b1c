"""Special functions of a real float32 or float64 array, named and defined as in SciPy."""

from collections.abc import Callable

import numpy as np

from rules.backends.arrays import Array
from rules.backends.batched import each, either, summation

__all__ = [
    "digamma",
    "each",
    "either",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "expit",
    "gammaln",
    "i0e",
    "i1e",
    "log_ndtr",
    "ndtri",
    "softplus",
    "summation",
    "trigamma",
]


def _from_scipy(name: str) -> Callable[[Array], Array]:
    def kernel(x: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return kernel


erf, erfc, erfcx, erfinv = map(_from_scipy, ["erf", "erfc", "erfcx", "erfinv"])
log_ndtr, ndtri, expit = map(_from_scipy, ["log_ndtr", "ndtri", "expit"])
gammaln, digamma, i0e, i1e = map(_from_scipy, ["gammaln", "digamma", "i0e", "i1e"])


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), without overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def trigamma(x: Array, series: Callable[[Array], Array]) -> Array:
    """`series(x)` for positive x, unless the library has a kernel as accurate and faster."""
    return series(x)
