"""The normal distribution, and those that are made by transforming or truncating it."""

import math
from typing import ClassVar

from rules import base, special
from rules.authoring import Array, Numeric, Over, detach, elementwise, namespace
from rules.special.error_functions import _inverse_mills
from rules.special.evaluation import evaluate
from rules.stats.arguments import finite, only, piecewise
from rules.stats.densities import LOG_2PI
from rules.stats.distributions import Continuous
from rules.stats.tails import log_complement


class Normal(Continuous):
    """The normal distribution: `norm(loc=0, scale=1)`."""

    def _support(self) -> tuple[Numeric, Numeric]:
        return -math.inf, math.inf

    def _logpdf(self, z: Array) -> Array:
        return z / -2 * z - LOG_2PI / 2

    def _tail(self, z: Array, *, upper: bool, log: bool) -> Array:
        return (special.log_ndtr if log else special.ndtr)(-z if upper else z)

    def _quantile(self, q: Array, *, upper: bool) -> Array:
        return -special.ndtri(q) if upper else special.ndtri(q)


norm = Normal("norm")


class LogNormal(Continuous):
    """The distribution of exp(s z), for a standard normal z: `lognorm(s, loc=0, scale=1)`."""

    _shapes: ClassVar = {"s": 1.0}

    def _logpdf(self, z: Array, s: Array) -> Array:
        log_z = base.log(z)
        return norm._logpdf(log_z / s) - log_z - base.log(s)

    def _tail(self, z: Array, s: Array, *, upper: bool, log: bool) -> Array:
        return norm._tail(base.log(z) / s, upper=upper, log=log)

    def _quantile(self, q: Array, s: Array, *, upper: bool) -> Array:
        return base.exp(s * norm._quantile(q, upper=upper))


def _log_ndtr(z: Array) -> Array:
    """`log_ndtr`, with a slope of 0 at the infinities."""
    bounded = finite(z)
    return only(bounded, special.log_ndtr(only(bounded, z, 0)), base.minimum(detach(z), 0))


def _log_mass(a: Array, b: Array) -> Array:
    """The logarithm of the normal probability between a and b, for a < b."""

    def narrow(a: Array, b: Array) -> Array:
        # Taylor's series about the middle, whose terms are Hermite polynomials.
        middle, h = (a + b) / 2, b - a
        u, v = (middle * h) * (middle * h), h * h
        sixth = (u * (u * (u - 15 * v) + 45 * v * v) - 15 * v * v * v) / 322560
        series = (u - v) / 24 + (u * (u - 6 * v) + 3 * v * v) / 1920 + sixth
        return norm._logpdf(middle) + base.log(h) + base.log1p(series)

    def wide(a: Array, b: Array) -> Array:
        flipped = a > -b
        far, near = _log_ndtr(base.where(flipped, -b, a)), _log_ndtr(base.where(flipped, -a, b))
        return near + log_complement(far - near)

    is_narrow = (b - a) * (1 + abs(a + b) / 2) < 0.05
    return piecewise(is_narrow, narrow, wide, (a, 0.0, 0.0), (b, 0.01, 1.0))


def _solve_log_ndtr(y: Array) -> Array:
    xp = namespace(y)
    asymptote = -xp.sqrt(-2 * y - xp.log(-2 * y) - LOG_2PI)
    z = xp.where(y < -30, asymptote, special.ndtri(xp.exp(y)))
    for _ in range(3):
        z = z - (special.log_ndtr(z) - y) / _inverse_mills(z)
    return z


@elementwise(lambda z, y: Over(_inverse_mills(z)))
def _ndtri_exp(y: Numeric) -> Numeric:
    """The z at which log_ndtr(z) = y, for z ≤ 0, by Newton's method."""
    return evaluate(_solve_log_ndtr, y)


class TruncatedNormal(Continuous):
    """The standard normal between a and b, moved and scaled: `truncnorm(a, b, loc=0, scale=1)`.

    The bounds are in units of `scale` from `loc`. One may be infinite, and then has a slope of 0.
    """

    _shapes: ClassVar = {"a": 0.0, "b": 1.0}

    def _valid(self, a: Array, b: Array) -> Array:
        return a < b

    def _support(self, a: Array, b: Array) -> tuple[Numeric, Numeric]:
        return a, b

    def _powers(self, a: Array, b: Array) -> tuple[Numeric | None, Numeric | None]:
        return 0, 0

    def _interior(self, a: Array, b: Array) -> Numeric:
        a, b = detach(a), detach(b)
        margin = base.minimum((b - a) / 2, 1)
        return base.minimum(base.maximum(a + margin, 0), b - margin)

    def _logpdf(self, z: Array, a: Array, b: Array) -> Array:
        return norm._logpdf(z) - _log_mass(a, b)

    def _tail(self, z: Array, a: Array, b: Array, *, upper: bool, log: bool) -> Array:
        if upper:
            z, a, b = -z, -b, -a
        below, above = _log_mass(a, z), _log_mass(z, b)
        return (special.log_expit if log else special.expit)(below - above)

    def _quantile(self, q: Array, a: Array, b: Array, *, upper: bool) -> Array:
        if upper:
            return -self._quantile(q, -b, -a, upper=False)
        # Φ(z) = (1 - q) Φ(a) + q Φ(b), and the same holds for 1 - Φ. The lesser has the digits.
        log_rest, log_q = base.log1p(-q), base.log(q)
        below = base.logaddexp(log_rest + _log_ndtr(a), log_q + _log_ndtr(b))
        above = base.logaddexp(log_rest + _log_ndtr(-a), log_q + _log_ndtr(-b))
        z = _ndtri_exp(base.where(below < above, below, above))
        z = base.where(below < above, z, -z)
        # Rounding must not take a sample out of the support, nor may a clip change its slopes.
        return base.clip(detach(z), detach(a), detach(b)) + (z - detach(z))


lognorm = LogNormal("lognorm")
truncnorm = TruncatedNormal("truncnorm")
