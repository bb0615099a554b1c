"""Student's t distribution.

Its tail is I(df/2, 1/2, 1 / (1 + t²/df)) / 2. That has a kink at t = 0, where a series is used
instead, and t² overflows far out, where the integral's leading term is used. With a large df
the terms of the slope in df cancel, so there it is a correction to the normal distribution.
"""

import math
from typing import ClassVar

from rules import base, special
from rules.authoring import Array, Numeric, detach
from rules.special.evaluation import horner, is_single
from rules.stats.arguments import piecewise
from rules.stats.densities import LOG_2PI
from rules.stats.distributions import Continuous
from rules.stats.normal import norm
from rules.stats.tails import beta_quantile, beta_tail, shares

_LOG_2 = math.log(2)


def _far(x: Array) -> float:
    """The |t| / √df beyond which 1 + t²/df rounds to t²/df."""
    return 1e4 if is_single(x) else 1e8


def _is_central(t: Array, df: Array) -> Array:
    return (t * t < 1e-3) & (t * t < 1e-3 * df)


def _log_height(df: Array) -> Array:
    return -special.betaln(df / 2, 0.5) - base.log(df) / 2


def _mean_density(t: Array, df: Array) -> Array:
    """The mean of the density from 0 to a small t, over that at 0."""
    square, total = t * t, 1
    for k in reversed(range(5)):
        total = 1 - square * total * (0.5 + (k + 0.5) / df) * ((k + 0.5) / (k + 1.5) / (k + 1))
    return total


def _log_far_tail(df: Array) -> Array:
    """The logarithm of c, where far out the tail is c (|t| / √df)^-df."""
    return -base.log(df) - special.betaln(df / 2, 0.5)


def _logpdf(t: Array, df: Array) -> Array:
    log_base = piecewise(
        abs(t) > _far(t) * base.sqrt(df),
        lambda t: 2 * base.log(abs(t)) - base.log(df),
        lambda t: base.log1p(t / df * t),
        (t, 1.0, 1.0),
    )
    return _log_height(df) - (df + 1) / 2 * log_base


def _cdf(t: Array, df: Array, log: bool) -> Array:
    def central(t: Array, df: Array) -> Array:
        y = 0.5 + t * base.exp(_log_height(df)) * _mean_density(t, df)
        return base.log(y) if log else y

    def far(t: Array, df: Array) -> Array:
        y = _log_far_tail(df) - df * (base.log(abs(t)) - base.log(df) / 2)
        return y if log else base.exp(y)

    def between(t: Array, df: Array) -> Array:
        x, y = shares(t / df * t)
        both = beta_tail(df / 2, 0.5, y, x, False, log)
        return both - _LOG_2 if log else both / 2

    def outer(t: Array, df: Array) -> Array:
        is_far = abs(t) > _far(t) * base.sqrt(df)
        tail = piecewise(is_far, far, between, (t, 10.0, 1.0), (df, 1.0, 1.0))
        return base.where(t < 0, tail, base.log1p(-base.exp(tail)) if log else 1 - tail)

    return piecewise(_is_central(t, df), central, outer, (t, 0.0, 1.0), (df, 1.0, 1.0))


def _ppf(q: Array, df: Array) -> Array:
    def linear(q: Array, df: Array) -> Array:
        return (q - 0.5) * base.exp(-_log_height(df))

    def central(q: Array, df: Array) -> Array:
        t = first = linear(q, df)
        for _ in range(4):  # Each gains three digits, and two orders of derivative.
            t = first / _mean_density(t, df)
        return t

    def log_ratio(p: Array, df: Array) -> Array:
        return (_log_far_tail(df) - base.log(p)) / df

    def far(p: Array, df: Array) -> Array:
        return base.exp(log_ratio(p, df) + base.log(df) / 2)

    def between(p: Array, df: Array) -> Array:
        y, x = beta_quantile(df / 2, 0.5, 2 * p, False)
        return base.sqrt(df * x / y)

    def outer(q: Array, df: Array) -> Array:
        p = base.where(q < 0.5, q, 1 - q)
        is_far = log_ratio(p, df) > math.log(_far(q))
        size = piecewise(is_far, far, between, (p, 0.25, 0.25), (df, 1.0, 1.0))
        return base.where(q < 0.5, -size, size)

    return piecewise(_is_central(linear(q, df), df), central, outer, (q, 0.5, 0.25), (df, 1.0, 1.0))


def _is_nearly_normal(t: Array, df: Array) -> Array:
    """Whether the series below are accurate in double precision."""
    return (df > 300) & (t / df * t < 0.01)


def _log1p_over(u: Array) -> Array:
    """log(1 + u) / u, by a series, whose slope does not cancel."""
    return horner([(-1) ** k / (k + 1) for k in range(6 if is_single(u) else 10)], u)


def _nearly_normal_logpdf(t: Array, df: Array) -> Array:
    r = 1 / df
    log_height = r * horner([-1 / 4, 1 / 24, -1 / 20, 17 / 112], r * r) - LOG_2PI / 2
    return log_height - t / 2 * t * ((1 + r) * _log1p_over(t * r * t))


def _stretch(v: Array, r: Array) -> Array:
    """The normal deviate over √(v / r), where v = log(1 + t²/df) and r = 1 / (df - 1/2).

    This is the start of Hill's asymptotic series.
    """
    fourth = ((4 * v + 33 * r) * v + 240 * r * r) * v + 855 * r * r * r
    return 1 + r * ((v + 3 * r) / 48 - fourth / 23040)


def _to_normal(t: Array, df: Array) -> Array:
    """The point at which the normal distribution has the same tails."""
    u = t / df * t
    shrink = _log1p_over(u)
    return t * (base.sqrt((1 - 0.5 / df) * shrink) * _stretch(u * shrink, 1 / (df - 0.5)))


def _from_normal(z: Array, df: Array) -> Array:
    y, r = z, 1 / (df - 0.5)
    for _ in range(3):
        y = z / _stretch(y * r * y, r)
    return y * base.sqrt((1 + r / 2) * special.exprel(y * r * y))


class Student(Continuous):
    """Student's t distribution: `t(df, loc=0, scale=1)`. An infinite `df` gives the normal one."""

    _shapes: ClassVar = {"df": 1.0}

    def _support(self, df: Array) -> tuple[Numeric, Numeric]:
        return -math.inf, math.inf

    def _logpdf(self, z: Array, df: Array) -> Array:
        flags = _is_nearly_normal(z, df)
        return piecewise(flags, _nearly_normal_logpdf, _logpdf, (z, 1.0, 1.0), (df, 1e3, 1.0))

    def _tail(self, z: Array, df: Array, *, upper: bool, log: bool) -> Array:
        return piecewise(
            _is_nearly_normal(z, df),
            lambda t, df: norm._tail(_to_normal(t, df), upper=False, log=log),
            lambda t, df: _cdf(t, df, log),
            (-z if upper else z, 1.0, 1.0),
            (df, 1e3, 1.0),
        )

    def _quantile(self, q: Array, df: Array, *, upper: bool) -> Array:
        z = piecewise(
            _is_nearly_normal(special.ndtri(detach(q)), df),
            lambda q, df: _from_normal(special.ndtri(q), df),
            _ppf,
            (q, 0.25, 0.25),
            (df, 1e3, 1.0),
        )
        return -z if upper else z


t = Student("t")
