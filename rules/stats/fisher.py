"""The F distribution.

z dfn / dfd is the odds of a beta variable. Towards either end those odds, or a slope in them,
overflow long before the result does. There the tail's power series is used, in logarithms.
"""

import math
from typing import ClassVar

from rules import base, special
from rules.authoring import Array, Numeric, detach, elementwise
from rules.special.evaluation import is_single, run_kernel
from rules.special.incomplete_beta_kernels import log_normalizer
from rules.special.log_gamma import _drop
from rules.stats.arguments import finite, nan_unless, piecewise
from rules.stats.densities import log_beta_density
from rules.stats.distributions import Continuous
from rules.stats.tails import beta_quantile, beta_tail, log_complement, shares


@elementwise(lambda _, a, b: _drop(1 + a, b, n=0) + 1 / (a + b), lambda _, a, b: _drop(b, a, n=0))
def _log_normalizer(a: Numeric, b: Numeric) -> Numeric:
    """log(a B(a, b)), which vanishes with a. At small odds r, the tail is r^a over a B(a, b)."""
    return run_kernel(log_normalizer, a, b)


def _is_far(z: Array, dfn: Array, dfd: Array) -> Array:
    """Whether two terms of the series are enough."""
    odds, limit = dfn / dfd * z, (1e-4 if is_single(z) else 1e-8) / (1 + dfn + dfd)
    return (odds < limit) | (odds * limit > 1)


def _from_nearer_end(z: Array, dfn: Array, dfd: Array) -> tuple[Array, ...]:
    """Whether that is the upper end; its shape and the other's; and the odds of being beyond z."""
    high = z > dfd / dfn
    a, b = base.where(high, dfd, dfn) / 2, base.where(high, dfn, dfd) / 2
    return high, a, b, a / b * base.where(high, 1 / base.where(high, z, 1), z)


def _far_logpdf(z: Array, dfn: Array, dfd: Array) -> Array:
    high, a, b, odds = _from_nearer_end(z, dfn, dfd)
    power = special.xlogy(dfn / 2 - 1, base.where(high, 1, z))
    power = power - (dfd / 2 + 1) * base.log(base.where(high, z, 1))
    return power + a * base.log(a / b) - (a + b) * base.log1p(odds) - special.betaln(a, b)


def _logpdf(z: Array, dfn: Array, dfd: Array) -> Array:
    ratio = dfn / dfd
    log_slope = base.log(ratio) - 2 * base.log1p(ratio * z)
    return log_beta_density(dfn / 2, dfd / 2, *shares(ratio * z)) + log_slope


def _far_tail(z: Array, dfn: Array, dfd: Array, upper: bool, log: bool) -> Array:
    high, a, b, odds = _from_nearer_end(z, dfn, dfd)
    log_odds = base.where(high, -base.log(z), base.log(z)) + base.log(a / b)
    y = a * (log_odds - (a + b) / (a + 1) * odds) - _log_normalizer(a, b)
    own, other = (y, log_complement(y)) if log else (base.exp(y), -base.expm1(y))
    return base.where(high == upper, own, other)


class Fisher(Continuous):
    """The F distribution, of a ratio of variances: `f(dfn, dfd, loc=0, scale=1)`."""

    _shapes: ClassVar = {"dfn": 1.0, "dfd": 1.0}

    def _powers(self, dfn: Array, dfd: Array) -> tuple[Numeric | None, Numeric | None]:
        return dfn / 2 - 1, None

    def _logpdf(self, z: Array, dfn: Array, dfd: Array) -> Array:
        args = (z, 1e-9, 1.0), (dfn, 1.0, 1.0), (dfd, 1.0, 1.0)
        return piecewise(_is_far(z, dfn, dfd), _far_logpdf, _logpdf, *args)

    def _tail(self, z: Array, dfn: Array, dfd: Array, *, upper: bool, log: bool) -> Array:
        y = piecewise(
            _is_far(z, dfn, dfd),
            lambda z, dfn, dfd: _far_tail(z, dfn, dfd, upper, log),
            lambda z, dfn, dfd: beta_tail(dfn / 2, dfd / 2, *shares(dfn / dfd * z), upper, log),
            *[(z, 1e-9, 1.0), (dfn, 1.0, 1.0), (dfd, 1.0, 1.0)],
        )
        return nan_unless(finite(dfn + dfd), y, z, dfn, dfd)

    def _quantile(self, q: Array, dfn: Array, dfd: Array, *, upper: bool) -> Array:
        def log_odds(q: Array, dfn: Array, dfd: Array) -> Array:
            """Those of the upper tail, from its leading term."""
            log_tail = base.log(q) if upper else base.log1p(-q)
            return (log_tail + _log_normalizer(dfd / 2, dfn / 2)) / (dfd / 2)

        def far(q: Array, dfn: Array, dfd: Array) -> Array:
            return base.exp(base.log(dfd) - base.log(dfn) - log_odds(q, dfn, dfd))

        def between(q: Array, dfn: Array, dfd: Array) -> Array:
            x, y = beta_quantile(dfn / 2, dfd / 2, q, upper)
            return dfd / dfn * x / y

        size = log_odds(*map(detach, (q, dfn, dfd))) + base.log1p(dfn + dfd)
        is_far = size < math.log(1e-8 if is_single(q) else 1e-60)
        return piecewise(is_far, far, between, (q, 0.5, 0.5), (dfn, 1.0, 1.0), (dfd, 1.0, 1.0))


f = Fisher("f")
