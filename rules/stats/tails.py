"""Tails and quantiles of the gamma and beta distributions, from either end."""

from rules import base, special
from rules.authoring import Array
from rules.special import incomplete_beta, log_tails, quantiles


def gamma_tail(a: Array, x: Array, upper: bool, log: bool) -> Array:
    if log:
        return (special.log_gammaincc if upper else special.log_gammainc)(a, x)
    return (special.gammaincc if upper else special.gammainc)(a, x)


def beta_tail(a: Array, b: Array, x: Array, y: Array, upper: bool, log: bool) -> Array:
    """It takes y = 1 - x too, which the caller may know better than 1 - x does."""
    if upper:
        a, b, x, y = b, a, y, x
    if log:
        return log_tails._log_beta(a, b, x, y)
    return incomplete_beta._integral(a, b, x, y, 1, m=0, n=0)


def beta_quantile(a: Array, b: Array, q: Array, upper: bool) -> tuple[Array, Array]:
    """x and 1 - x, each with its own digits."""
    if upper:
        return beta_quantile(b, a, q, False)[::-1]
    return quantiles._ends(quantiles._offset(a, b, q))


def shares(odds: Array) -> tuple[Array, Array]:
    """x and y with x + y = 1 and x / y = odds. The lesser gives the slope, which would cancel."""
    y = 1 / (1 + odds)
    return base.where(odds > 1, 1 - y, odds * y), y


def log_complement(log_p: Array) -> Array:
    """log(1 - p), for p < 1."""
    small = log_p < -0.7
    of_small = base.log1p(-base.exp(base.where(small, log_p, -1)))
    return base.where(small, of_small, base.log(-base.expm1(base.where(small, -1, log_p))))
