"""Special functions of a real float32 or float64 array, with SciPy's names and meanings."""

from collections.abc import Callable

import numpy as np

from rules.backends.arrays import Array


def _from_scipy(name: str) -> Callable[[Array], Array]:
    def kernel(x: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return kernel


erf, erfc, erfcx, erfinv = map(_from_scipy, ["erf", "erfc", "erfcx", "erfinv"])
log_ndtr, ndtri, expit = map(_from_scipy, ["log_ndtr", "ndtri", "expit"])
gammaln, digamma, i0e, i1e = map(_from_scipy, ["gammaln", "digamma", "i0e", "i1e"])


def softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def expit_differential(t: Array, x: Array) -> Array:
    e = np.exp(-np.abs(x))
    return t * (e / (1 + e) ** 2)


def trigamma(x: Array, series: Callable[[Array], Array]) -> Array:
    return series(x)
