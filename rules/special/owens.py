"""Owen's T function, which gives the skew normal and the bivariate normal distribution."""

import math

from rules._internal import routines, tabulated
from rules.authoring import Array, Numeric, elementwise, namespace, strong_product
from rules.special.error_functions import _bell, erf
from rules.special.evaluation import gauss_legendre, is_single, on_columns, require_real, run_kernel

_ROOT_HALF = math.sqrt(0.5)


def _times(h: Array, a: Array) -> Array:
    """h a, with a huge factor in place of an infinite one, whose slopes would be NaN."""
    xp = namespace(h, a)
    large = float(xp.finfo(h.dtype).max) ** 0.5
    h, a = (xp.where(x == math.inf, large, xp.where(x == -math.inf, -large, x)) for x in (h, a))
    return h * a


def _in_h(y: Array, h: Array, a: Array) -> Array:
    return _bell(h, rate=0.5, height=-((8 * math.pi) ** -0.5)) * erf(_times(h, a) * _ROOT_HALF)


def _in_a(y: Array, h: Array, a: Array) -> Array:
    decay = _bell(h, rate=0.5, height=0.5 / math.pi) * _bell(_times(h, a), rate=0.5, height=1.0)
    return decay * _lorentzian(a)


@elementwise(lambda y, a: -2 * strong_product(y, a) * y)
def _lorentzian(a: Array) -> Array:
    return 1 / (1 + a * a)


@elementwise(_in_h, _in_a)
def owens_t(h: Numeric, a: Numeric, /) -> Numeric:
    """T(h, a), the integral of exp(-h² (1 + t²) / 2) / (2π (1 + t²)) from 0 to a, for real input.

    The slope in a is the integrand. That in h is -erf(a h / √2) / 2 times the normal density at h.
    """
    require_real("owens_t", h, a)
    return run_kernel(_owens_t, h, a)


def _by_quadrature(h: Array, a: Array) -> Array:
    """For columns h ≥ 0 and 0 ≤ a ≤ 1. It stops where the integrand has become negligible."""
    xp, (count, reach) = namespace(h), (14, 6) if is_single(h) else (28, 8.7)
    nodes, weights = xp.unstack(tabulated(h, gauss_legendre, count))
    end = xp.where(h * a > reach, reach / h, a)
    t = end * nodes
    total = xp.sum(weights * xp.exp((h * t) ** 2 / -2) / (1 + t * t), axis=-1, keepdims=True)
    return xp.where(h == math.inf, 0 * a, xp.exp(h * h / -2) * (total * end / (2 * math.pi)))


def _owens_t(h: Array, a: Array) -> Array:
    """T(h, a) + T(a h, 1 / a) = p / 2 + q / 2 - p q, with p and q the normal tails at h and a h."""
    xp = namespace(h)
    h, slope = xp.abs(h), xp.abs(a)
    is_steep, ah = slope > 1, xp.where(h == 0, 0, slope * h)
    columns = xp.where(is_steep, ah, h), xp.where(is_steep, 1 / slope, slope)
    y = on_columns(_by_quadrature, columns, 2048, False)
    p, q = (routines.erfc(x * _ROOT_HALF) / 2 for x in (h, ah))
    return xp.copysign(xp.where(is_steep, p / 2 + q * (0.5 - p) - y, y), a)
