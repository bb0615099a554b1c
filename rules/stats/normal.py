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

_ROOT_HALF = math.sqrt(0.5)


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


def _erf(z: Array) -> Array:
    """`erf`, likewise. Only a mask's zero can meet an infinite slope, as that of inf / scale."""
    bounded = finite(z)
    return only(bounded, special.erf(only(bounded, z, 0)), base.sign(detach(z)))


def _log_ratio(z: Array, c: Array) -> Array:
    """The logarithm of the normal density at z over that at c."""
    return (c - z) * (c / 2 + z / 2)


def _is_narrow(a: Array, b: Array) -> Array:
    return (b - a) * (1 + abs(a + b) / 2) < 0.05


def _mean_density(a: Array, h: Array) -> Array:
    """The mean of the normal density from a to a nearby a + h, over that at a."""
    # Taylor's series about the middle, whose terms are Hermite polynomials.
    slope = (a + h / 2) * h
    u, v = slope * slope, h * h
    sixth = (u * (u * (u - 15 * v) + 45 * v * v) - 15 * v * v * v) / 322560
    series = (u - v) / 24 + (u * (u - 6 * v) + 3 * v * v) / 1920 + sixth
    return base.exp(h / -2 * (a + h / 4)) * (1 + series)


def _mass(a: Array, b: Array) -> tuple[Array, Array]:
    """The normal probability between a and b > a, over the density at a point c; and c.

    c is at or near the highest density, so the quotient stays in range. Logarithms of the
    probabilities would cancel, far from the mean.
    """
    flipped, is_narrow = a > -b, _is_narrow(a, b)
    near, far = base.where(flipped, a, -b), base.where(flipped, b, -a)

    def narrow(near: Array, far: Array) -> Array:
        return (far - near) * _mean_density(near, far - near)

    def in_tail(near: Array, far: Array) -> Array:
        bounded = finite(far)
        far = only(bounded, far, near)
        beyond = base.exp(_log_ratio(far, near)) * special.erfcx(far * _ROOT_HALF)
        return special.erfcx(near * _ROOT_HALF) - only(bounded, beyond, 0)

    def around_mean(near: Array, far: Array) -> Array:
        return _erf(far * _ROOT_HALF) - _erf(near * _ROOT_HALF)

    def wide(near: Array, far: Array) -> Array:
        y = piecewise(near > 0, in_tail, around_mean, (near, 1.0, 0.0), (far, 2.0, 1.0))
        return y * math.sqrt(math.pi / 2)

    mass = piecewise(is_narrow, narrow, wide, (near, 0.0, 0.0), (far, 0.01, 1.0))
    return mass, base.where(is_narrow | (near > 0), base.where(flipped, a, b), 0)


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


def _narrow_quantile(q: Array, a: Array, b: Array) -> Array:
    mass = q * (b - a) * _mean_density(a, b - a)
    h = mass
    for _ in range(
        3
    ):  # Newton's method. Each step doubles the digits and the orders of derivative.
        h = h - (h * _mean_density(a, h) - mass) * base.exp(h * (a + h / 2))
    return a + h


def _wide_quantile(q: Array, a: Array, b: Array) -> Array:
    """Φ(z) = (1 - q) Φ(a) + q Φ(b), and the same holds for 1 - Φ. The lesser has the digits."""

    def mixed(low: Array, high: Array, of_low: Array, of_high: Array) -> Array:
        # By way of log q, the curvature in q would cancel.
        top = _log_ndtr(high)
        return top + base.log(of_high + of_low * base.exp(_log_ndtr(low) - top))

    below, above = mixed(a, b, 1 - q, q), mixed(-b, -a, q, 1 - q)
    z = _ndtri_exp(base.where(below < above, below, above))
    return base.where(below < above, z, -z)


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
        total, c = _mass(a, b)
        return _log_ratio(z, c) - base.log(total)

    def _tail(self, z: Array, a: Array, b: Array, *, upper: bool, log: bool) -> Array:
        if upper:
            z, a, b = -z, -b, -a
        (total, c), (below, c_below), (above, c_above) = _mass(a, b), _mass(a, z), _mass(z, b)
        # The lesser of p and 1 - p has the digits, and so do its derivatives.
        exponent, rest = _log_ratio(c_below, c), base.exp(_log_ratio(c_above, c)) * (above / total)
        is_small = rest > 0.5
        if not log:
            return base.where(is_small, base.exp(exponent) * (below / total), 1 - rest)
        small = exponent + (base.log(base.where(is_small, below, 1)) - base.log(total))
        return base.where(is_small, small, base.log1p(-base.where(is_small, 0, rest)))

    def _quantile(self, q: Array, a: Array, b: Array, *, upper: bool) -> Array:
        if upper:
            return -self._quantile(q, -b, -a, upper=False)
        bounds = (a, 0.0, 0.0), (b, 0.01, 1.0)
        z = piecewise(_is_narrow(a, b), _narrow_quantile, _wide_quantile, (q, 0.5, 0.5), *bounds)
        # Rounding must not take a sample out of the support, nor may a clip change its slopes.
        return base.clip(detach(z), detach(a), detach(b)) + (z - detach(z))


lognorm = LogNormal("lognorm")
truncnorm = TruncatedNormal("truncnorm")
