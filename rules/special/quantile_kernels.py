"""The quantiles of the gamma and beta distributions, in NumPy and double precision.

SciPy's lose digits far in the tails and at large shapes, so they only start Newton's method.
"""

from collections.abc import Callable

import numpy as np

from rules._internal import quiet
from rules.authoring import Array
from rules.special import incomplete_beta_kernels as beta
from rules.special import incomplete_gamma_kernels as gamma

_TINY, _EPS = np.finfo(float).tiny, np.finfo(float).eps
_STEPS = 50


def _refined(x: Array, target: Array, tail: Callable[[Array, Array], tuple[Array, Array]]) -> Array:
    """Newton's method on log F against log x, with NaN where it fails. It overwrites x.

    `tail(at, x)` is F and its slope, for the entries at these positions.
    """
    (at,) = np.nonzero((x >= _TINY) & (x < np.inf) & (target >= _TINY))
    for _ in range(_STEPS):
        if not at.size:
            break
        F, slope = tail(at, x[at])
        residual = np.log(F / target[at])
        step = np.where(abs(residual) < 4 * _EPS, 0, residual * (F / slope / x[at]))
        # An upper tail falls exponentially in x, so a step outwards in log x would overshoot.
        x[at] += x[at] * np.where((slope < 0) & (step < 0), -step, np.expm1(-step))
        at = at[(abs(residual) > 1e-9) & (abs(step) > 2 * _EPS) & (x[at] >= _TINY)]
    x[at] = np.nan
    return x


@quiet
def of_gamma(a: Array, p: Array, complement: bool = False) -> Array:
    """The x at which P(a, x), or with `complement` 1 - P(a, x), is p, for vectors."""
    import scipy.special

    upper = (p > 0.5) != complement

    def tail(at: Array, x: Array) -> tuple[Array, Array]:
        F, is_upper = np.empty_like(x), upper[at]
        for side in (False, True):
            chosen = is_upper == side
            F[chosen] = gamma.integral(a[at][chosen], x[chosen], 0, side)
        return F, np.where(is_upper, -1, 1) * gamma.density(a[at], x, 0)

    # Up to this shape SciPy's are right to rounding.
    target = np.where(a < 1e4, 0, np.minimum(p, 1 - p))
    inverse = scipy.special.gammainccinv if complement else scipy.special.gammaincinv
    return _refined(inverse(a, p), target, tail)


@quiet
def of_beta(a: Array, b: Array, p: Array) -> Array:
    """For the x at which I(a, b, x) = p: x up to 1/2, and -(1 - x) beyond, with -0 for x = 1."""
    import scipy.special

    high = (p > scipy.special.betainc(a, b, 0.5)) | (p == 1)
    a, b, upper = np.where(high, b, a), np.where(high, a, b), (p > 0.5) != high
    target, z = np.minimum(p, 1 - p), np.empty_like(p)
    z[~upper] = scipy.special.betaincinv(a[~upper], b[~upper], target[~upper])
    z[upper] = scipy.special.betainccinv(a[upper], b[upper], target[upper])
    # The power series' first term is used where SciPy fails, or stops short of underflow.
    log_p = np.where(upper, np.log1p(-target), np.log(target))
    first = np.exp((log_p + beta.log_normalizer(a, b)) / a)
    z = np.where((z > 2 * _TINY) & (first * (1 + b) > _EPS), z, first)

    def tail(at: Array, z: Array) -> tuple[Array, Array]:
        args, one = (a[at], b[at], z, 1 - z), np.ones_like(z)
        p, q, x, y = (np.where(upper[at], args[i ^ 1], args[i]) for i in range(4))
        F = beta.integral(p, q, x, y, one, 0, 0)
        return F, np.where(upper[at], -1, 1) * beta.density(*args, one, 0, 0)

    in_domain = (a > 0) & (b > 0) & (a + b < np.inf) & (target >= 0)
    z = _refined(np.where(in_domain, z, np.nan), target, tail)
    # At some shapes, such as a = 1000 with a huge b, SciPy's is too far off to start from.
    failed = in_domain & (np.isnan(z) | ((z < _TINY) & (first > 2 * _TINY)))
    for side, inverse in enumerate([scipy.special.gammaincinv, scipy.special.gammainccinv]):
        at = failed & (upper == side)
        z[at] = inverse(a[at], target[at]) / (a[at] + b[at])
    z = _refined(z, failed * target, tail)
    return np.where(high, -z, z)
