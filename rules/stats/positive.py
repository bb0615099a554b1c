"""Continuous distributions whose support begins at 0."""

import functools
import math
from typing import ClassVar

from rules import base, special
from rules.authoring import Array, Numeric, detach
from rules.special.evaluation import is_single
from rules.special.quantiles import _gammainccinv
from rules.stats.arguments import finite, only, piecewise
from rules.stats.densities import log_beta_density, log_gamma_density
from rules.stats.distributions import Continuous
from rules.stats.tails import beta_quantile, beta_tail, gamma_tail, log_complement

Powers = tuple[Numeric | None, Numeric | None]


class Exponential(Continuous):
    """The exponential distribution, of mean `scale`: `expon(loc=0, scale=1)`."""

    def _powers(self) -> Powers:
        return 0, None

    def _logpdf(self, z: Array) -> Array:
        return -z

    def _tail(self, z: Array, *, upper: bool, log: bool) -> Array:
        if upper:
            return -z if log else base.exp(-z)
        return log_complement(-z) if log else -base.expm1(-z)

    def _quantile(self, q: Array, *, upper: bool) -> Array:
        return -base.log(q) if upper else -base.log1p(-q)


expon = Exponential("expon")


def _power(z: Array, c: Array, limit: float) -> Array:
    """z^c, but a constant infinity from the limit on, since its slope there would overflow."""
    fits = base.pow(detach(z), detach(c)) < limit
    return only(fits, base.pow(only(fits, z, 1), c), math.inf)


class Weibull(Continuous):
    """The distribution whose `sf` is exp(-x^c): `weibull_min(c, loc=0, scale=1)`."""

    _shapes: ClassVar = {"c": 1.0}

    def _powers(self, c: Array) -> Powers:
        return c - 1, None

    def _logpdf(self, z: Array, c: Array) -> Array:
        return base.log(c) + special.xlogy(c - 1, z) - _power(z, c, math.inf)

    def _tail(self, z: Array, c: Array, *, upper: bool, log: bool) -> Array:
        if upper or not log:
            return expon._tail(_power(z, c, math.inf if log else 1e4), upper=upper, log=log)
        return piecewise(
            c * base.log(z) < -1,  # The power may underflow.
            lambda z: c * base.log(z) + base.log(special.exprel(-base.pow(z, c))),
            lambda z: log_complement(-_power(z, c, 1e4)),
            (z, 1.0, 1.0),
        )

    def _quantile(self, q: Array, c: Array, *, upper: bool) -> Array:
        return base.pow(expon._quantile(q, upper=upper), 1 / c)


class Gamma(Continuous):
    """The gamma distribution: `gamma(a, loc=0, scale=1)`. Its rate is 1 / `scale`."""

    _shapes: ClassVar = {"a": 1.0}

    def _powers(self, a: Array) -> Powers:
        return a - 1, None

    def _evaluate(self, method: str, x: Array, *parameters: Array) -> Array:
        """A small shape has samples so near 0 that x / scale underflows, or its slope overflows."""
        plain = functools.partial(super()._evaluate, method)
        if not method.endswith("pdf"):
            return plain(x, *parameters)

        def power_law(x: Array, a: Array, loc: Array, scale: Array) -> Array:
            y = (a - 1) * base.log(x - loc) - a * base.log(scale) - special.gammaln(a)
            return base.exp(y) if method == "pdf" else y

        a, loc, scale = parameters
        is_tiny = (x > loc) & (x - loc < scale * (1e-20 if is_single(x) else 1e-150))
        flags = is_tiny & (a > 0) & (a < 1) & finite(scale)
        args = (x, 1.0, 1.0), (a, 1.0, 1.0), (loc, 0.0, 0.0), (scale, 1.0, 1.0)
        return piecewise(flags, power_law, plain, *args)

    def _logpdf(self, z: Array, a: Array) -> Array:
        return log_gamma_density(a, z)

    def _tail(self, z: Array, a: Array, *, upper: bool, log: bool) -> Array:
        return gamma_tail(a, z, upper, log)

    def _quantile(self, q: Array, a: Array, *, upper: bool) -> Array:
        return (_gammainccinv if upper else special.gammaincinv)(a, q)


gamma = Gamma("gamma")


class ChiSquared(Continuous):
    """The chi-squared distribution: `chi2(df, loc=0, scale=1)`."""

    _shapes: ClassVar = {"df": 1.0}

    def _powers(self, df: Array) -> Powers:
        return df / 2 - 1, None

    def _logpdf(self, z: Array, df: Array) -> Array:
        return log_gamma_density(df / 2, z / 2) - math.log(2)

    def _tail(self, z: Array, df: Array, *, upper: bool, log: bool) -> Array:
        return gamma_tail(df / 2, z / 2, upper, log)

    def _quantile(self, q: Array, df: Array, *, upper: bool) -> Array:
        return 2 * gamma._quantile(q, df / 2, upper=upper)


class Beta(Continuous):
    """The beta distribution, from `loc` to `loc + scale`: `beta(a, b, loc=0, scale=1)`."""

    _shapes: ClassVar = {"a": 1.0, "b": 1.0}

    def _support(self, a: Array, b: Array) -> tuple[Numeric, Numeric]:
        return 0.0, 1.0

    def _powers(self, a: Array, b: Array) -> Powers:
        return a - 1, b - 1

    def _logpdf(self, z: Array, a: Array, b: Array) -> Array:
        return log_beta_density(a, b, z, 1 - z)

    def _tail(self, z: Array, a: Array, b: Array, *, upper: bool, log: bool) -> Array:
        return beta_tail(a, b, z, 1 - z, upper, log)

    def _quantile(self, q: Array, a: Array, b: Array, *, upper: bool) -> Array:
        return beta_quantile(a, b, q, upper)[0]


weibull_min = Weibull("weibull_min")
chi2 = ChiSquared("chi2")
beta = Beta("beta")
