"""Probability distributions, named as in `scipy.stats`, with slopes in every real argument."""

from rules.stats.counts import binom, nbinom, poisson
from rules.stats.fisher import f
from rules.stats.multivariate import dirichlet, multivariate_normal
from rules.stats.normal import lognorm, norm, truncnorm
from rules.stats.positive import beta, chi2, expon, gamma, weibull_min
from rules.stats.student import t

__all__ = [
    "beta",
    "binom",
    "chi2",
    "dirichlet",
    "expon",
    "f",
    "gamma",
    "lognorm",
    "multivariate_normal",
    "nbinom",
    "norm",
    "poisson",
    "t",
    "truncnorm",
    "weibull_min",
]
