"""Student's t distribution.

Its tail is I(df/2, 1/2, 1 / (1 + t²/df)) / 2. That has a kink at t = 0, where a series is used
instead, and t² overflows far out, where the integral's leading term is used.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

from rules import base, special
from rules.authoring import Array, Numeric
from rules.special.evaluation import is_single
from rules.stats.arguments import all_set, piecewise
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


def _or_normal(
    formula: Callable[..., Array], normal: Callable[..., Array], x: Array, df: Array, **options: Any
) -> Array:
    """The formula, or its limit where df is infinite."""
    is_finite = df < math.inf
    if all_set(is_finite):
        return formula(x, df, **options)
    y = formula(x, base.where(is_finite, df, 1), **options)
    return base.where(is_finite, y, normal(base.where(is_finite, 0.5, x), **options))


class Student(Continuous):
    """Student's t distribution: `t(df, loc=0, scale=1)`. An infinite `df` gives the normal one."""

    _shapes: ClassVar = {"df": 1.0}

    def _support(self, df: Array) -> tuple[Numeric, Numeric]:
        return -math.inf, math.inf

    def _logpdf(self, z: Array, df: Array) -> Array:
        return _or_normal(_logpdf, norm._logpdf, z, df)

    def _tail(self, z: Array, df: Array, *, upper: bool, log: bool) -> Array:
        def normal(z: Array, log: bool) -> Array:
            return norm._tail(z, upper=False, log=log)

        return _or_normal(_cdf, normal, -z if upper else z, df, log=log)

    def _quantile(self, q: Array, df: Array, *, upper: bool) -> Array:
        z = _or_normal(_ppf, special.ndtri, q, df)
        return -z if upper else z


t = Student("t")
