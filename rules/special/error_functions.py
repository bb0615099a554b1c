"""The error function and the normal distribution."""

import functools
import math

from rules._internal import reusing, routines
from rules.authoring import (
    Array,
    Numeric,
    Over,
    elementwise,
    is_complex,
    namespace,
    strong_product,
    with_repair,
)
from rules.base.elementwise.exponentials import exp
from rules.special import faddeeva
from rules.special.evaluation import evaluate, horner, is_single, library_kernel, require_real

_ROOT_HALF = math.sqrt(0.5)
_ERF_HEIGHT = 2 / math.sqrt(math.pi)
_CROSSOVER = 1.4
"""From here on, the recurrence for the derivatives of erfcx runs downwards."""


@elementwise(lambda y, x: _bell(x, rate=1.0, height=_ERF_HEIGHT))
def erf(z: Numeric, /) -> Numeric:
    """The error function. Its slope is 2 exp(-z²) / √π."""
    return library_kernel("erf", z, faddeeva.complex_erf)


@elementwise(lambda y, x: _bell(x, rate=1.0, height=-_ERF_HEIGHT))
def erfc(x: Numeric, /) -> Numeric:
    """1 - erf(x), accurate in the tail. Its slope is -2 exp(-x²) / √π."""
    return library_kernel("erfc", x, faddeeva.complex_erfc)


@elementwise(lambda y, x: y * _erfcx_ratio(x, n=1))
def erfcx(x: Numeric, /) -> Numeric:
    """exp(x²) erfc(x). Its slope is 2xy - 2/√π, or where that cancels, a continued fraction."""
    return library_kernel("erfcx", x, faddeeva.complex_erfcx)


@elementwise(lambda y, x: exp(y * y) / _ERF_HEIGHT)
def erfinv(y: Numeric, /) -> Numeric:
    """The x with erf(x) = y, for real input. Its slope is √π exp(x²) / 2, and infinite at ±1."""
    return library_kernel("erfinv", y)


@elementwise(lambda x, y: Over(_steepness_at(y, x), None, -1))
def erfcinv(y: Numeric, /) -> Numeric:
    """The x with erfc(x) = y, for real input.

    Its slope is -√π exp(x²) / 2, and infinite at 0 and 2.
    """
    require_real("erfcinv", y)
    return evaluate(_erfcinv, y)


def _erfcinv(y: Array) -> Array:
    xp = namespace(y)

    def by_newton() -> Array:
        """On log erfc, where y / 2 would underflow."""
        log_y = xp.log(y)
        x = xp.sqrt(-log_y - xp.log(-math.pi * log_y) / 2)
        for _ in range(2):
            scaled = routines.erfcx(x)
            x = x + (xp.log(scaled) - log_y - x * x) * scaled / _ERF_HEIGHT
        return x

    is_tiny = (y > 0) & (y < 2 * xp.finfo(y.dtype).smallest_normal)
    return routines.either(is_tiny, by_newton, lambda: 0 - _ROOT_HALF * routines.ndtri(y / 2))


@elementwise(lambda f, y, x: 2 * x, None)
def _steepness_at(y: Array, x: Array) -> Array:
    """Minus the slope of erfc at `x = erfcinv(y)`, differentiated as a function of y alone.

    exp(-x²) would multiply the rounding error of x by its square.
    """
    xp = namespace(y)
    tail = xp.minimum(y, 2 - y)
    return xp.where(tail == 0, 0, tail * (_ERF_HEIGHT / routines.erfcx(xp.abs(x))))


@elementwise(lambda y, x: _bell(x, rate=0.5, height=(2 * math.pi) ** -0.5))
def ndtr(x: Numeric, /) -> Numeric:
    """The standard normal distribution function. Its slope is the density, exp(-x²/2) / √(2π)."""
    # torch's own adds 1 to erf, and so loses the lower tail.
    return evaluate(lambda x: reusing(erfc(x * -_ROOT_HALF), "multiply", 0.5), x)


@elementwise(lambda y, x: _inverse_mills(x))
def log_ndtr(x: Numeric, /) -> Numeric:
    """The logarithm of `ndtr`.

    Its slope is the normal density over ndtr(x). It and its derivatives are accurate in both tails.
    """
    return library_kernel("log_ndtr", x, faddeeva.complex_log_ndtr)


@elementwise(lambda y, p: Over(_density_at_quantile(p, y)))
def ndtri(p: Numeric, /) -> Numeric:
    """The inverse of `ndtr`, for real input.

    Its slope is 1 over the normal density at y, and infinite at 0 and 1.
    """
    return library_kernel("ndtri", p)


@elementwise(lambda y, x, *, rate, height: strong_product(-2 * rate * y, x))
def _bell(x: Array, *, rate: float, height: float) -> Array:
    """height exp(-rate x²). The height goes in the exponent, so that nothing underflows early."""
    square = x * x if rate == 1 else reusing(x * rate, "multiply", x)
    y = reusing(reusing(reusing(square, "negative"), "add", math.log(abs(height))), "exp")
    return y if height > 0 else reusing(y, "negative")


@elementwise(lambda y, x, *, n: y * (_erfcx_ratio(x, n=n + 1) - y))
def _erfcx_ratio(x: Array, *, n: int) -> Array:
    """r(n), the n-th derivative of erfcx over the one before.

    The recurrence r(k+1) = 2x + 2k / r(k) is stable upwards for small or negative x, and
    downwards for the rest.
    """
    xp, y = namespace(x), erfcx(x)
    upwards, far = 2 * x - _ERF_HEIGHT / y, x.real > _CROSSOVER
    if is_complex(x):
        far = far | ((x * x).real < -250)
    else:
        slope = horner(_slope_series()[: 15 if is_single(x) else None], x - _CROSSOVER)
        upwards = xp.where(x > 0.5, slope / y, upwards)
    for k in range(1, n):
        upwards = 2 * x + 2 * k / upwards
    return xp.where(far, _downwards(x, n, n + (18 if is_single(x) else 88)), upwards)


def _downwards(x: Numeric, n: int, depth: int) -> Numeric:
    """-x r(k) is kept as a fraction, since a complex division at each step is slow to compile."""
    v = 0.5 / (x * x)
    top, bottom = 2 * depth + 2, 1 + namespace(x).sqrt(1 + (4 * depth + 2) * v)
    for k in range(depth, n - 1, -1):
        top, bottom = k * bottom, bottom + v * top
    return -top / bottom / x


@functools.cache
def _slope_series() -> list[float]:
    """The Taylor coefficients of the slope of erfcx at `_CROSSOVER`. To its left none cancel."""
    ratios = [float(_downwards(_CROSSOVER, n, n + 100)) for n in range(1, 29)]
    value = _ERF_HEIGHT / (2 * _CROSSOVER - ratios[0])
    return [value * math.prod(ratios[: k + 1]) / math.factorial(k) for k in range(len(ratios))]


@elementwise(lambda y, x: strong_product(y, _erfcx_ratio(x * -_ROOT_HALF, n=1)) * _ROOT_HALF)
def _inverse_mills(x: Array) -> Array:
    """The normal density over the distribution function."""
    xp = namespace(x)
    if not is_complex(x):
        y = math.sqrt(2 / math.pi) / routines.erfcx(x * -_ROOT_HALF)
        # At the end of the range erfcx is subnormal.
        return with_repair(lambda y, x: y, lambda y, x: xp.where(x < -1e10, -x, y), y, x)
    # A complex quotient by an overflowed erfcx would be NaN.
    direct = xp.exp(x * x / -2) * (2 * math.pi) ** -0.5 / ndtr(x)
    scaled = math.sqrt(2 / math.pi) / erfcx(x * -_ROOT_HALF)
    return xp.where(x.real > xp.abs(x.imag), direct, scaled)


@elementwise(lambda y, p, quantile: -quantile, None)
def _density_at_quantile(p: Array, quantile: Array) -> Array:
    """The normal density at `quantile = ndtri(p)`, differentiated as a function of p alone.

    exp(-quantile² / 2) would multiply the quantile's rounding error by its square.
    """
    xp = namespace(p)
    tail = xp.minimum(p, 1 - p)
    return xp.where(tail == 0, 0, tail * _inverse_mills(-xp.abs(quantile)))
