"""Distributions of counts.

Their masses are gamma and beta densities. Unlike exp(logpmf), those have the right slope where a
parameter is at the end of its range and the mass is 0.
"""

import math
from typing import ClassVar

from rules import base, special
from rules.authoring import Array, Numeric
from rules.special import incomplete_beta, incomplete_gamma
from rules.stats.arguments import piecewise
from rules.stats.densities import log_beta_density, log_gamma_density
from rules.stats.distributions import Discrete
from rules.stats.tails import beta_tail, gamma_tail


def _beta_density(a: Array, b: Array, p: Array) -> Array:
    return incomplete_beta._density(a, b, p, 1 - p, 1, m=0, n=0)


class Poisson(Discrete):
    """The Poisson distribution, of mean mu: `poisson(mu, loc=0)`."""

    _shapes: ClassVar = {"mu": 1.0}

    def _valid(self, mu: Array) -> Array:
        return mu >= 0

    def _mass(self, k: Array, mu: Array, *, log: bool) -> Array:
        return log_gamma_density(k + 1, mu) if log else incomplete_gamma._density(k + 1, mu, n=0)

    def _tail(self, k: Array, mu: Array, *, upper: bool, log: bool) -> Array:
        return gamma_tail(k + 1, mu, not upper, log)


class Binomial(Discrete):
    """The number of successes in n trials: `binom(n, p, loc=0)`. The integer n has a slope of 0."""

    _shapes: ClassVar = {"n": 1.0, "p": 0.5}

    def _valid(self, n: Array, p: Array) -> Array:
        return (n >= 0) & (n < math.inf) & (base.floor(n) == n) & (p >= 0) & (p <= 1)

    def _support(self, n: Array, p: Array) -> tuple[Numeric, Numeric]:
        return 0.0, n

    def _mass(self, k: Array, n: Array, p: Array, *, log: bool) -> Array:
        n = base.floor(n)
        if not log:
            return _beta_density(k + 1, n - k + 1, p) / (n + 1)
        # At the ends the coefficient is exactly 1, so a logarithm near 0 keeps its digits.
        at_end = special.xlogy(k, p) + special.xlog1py(n - k, -p)
        between = log_beta_density(k + 1, n - k + 1, p, 1 - p) - base.log1p(n)
        return base.where((k == 0) | (k == n), at_end, between)

    def _tail(self, k: Array, n: Array, p: Array, *, upper: bool, log: bool) -> Array:
        return beta_tail(k + 1, base.floor(n) - k, p, 1 - p, not upper, log)


class NegativeBinomial(Discrete):
    """The number of failures before n successes: `nbinom(n, p, loc=0)`. n need not be whole."""

    _shapes: ClassVar = {"n": 1.0, "p": 0.5}

    def _valid(self, n: Array, p: Array) -> Array:
        return (n > 0) & (p > 0) & (p <= 1)

    def _mass(self, k: Array, n: Array, p: Array, *, log: bool) -> Array:
        some = base.where(k == 0, 1, k)

        def logarithm(p: Array) -> Array:
            share = base.where(k == 0, 0.5, p)
            mass = log_beta_density(n, some + 1, share, 1 - share) + base.log(share)
            return base.where(k == 0, n * base.log(p), mass - base.log(n + some))

        def by_density(p: Array) -> Array:
            share = base.where(k == 0, 0.5, p)
            mass = _beta_density(n, some + 1, share) * share / (n + some)
            return base.where(k == 0, base.pow(p, n), mass)

        if log:
            return logarithm(p)
        # For a tiny p, the slope of the density overflows before that of the mass.
        return piecewise(p < 1e-10, lambda p: base.exp(logarithm(p)), by_density, (p, 0.5, 0.5))

    def _tail(self, k: Array, n: Array, p: Array, *, upper: bool, log: bool) -> Array:
        return beta_tail(n, k + 1, p, 1 - p, upper, log)


poisson = Poisson("poisson")
binom = Binomial("binom")
nbinom = NegativeBinomial("nbinom")
