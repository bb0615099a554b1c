"""The gamma function, its reciprocal, and ratios of it.

Left of 1/2 they come from the reflection formula, Γ(x) Γ(1 - x) = π / sin πx.
"""

import math

import numpy as np

from rules._internal import routines
from rules.authoring import Array, namespace
from rules.special.evaluation import is_single
from rules.special.gamma_kernels import (
    higher_polygamma,
    log_beta,
    stirling_limit,
    stirling_remainder,
)
from rules.special.incomplete_gamma_kernels import _factorial, _log1p, _moments
from rules.special.log_gamma import digamma


def is_pole(x: Array) -> Array:
    return (x <= 0) & (x == namespace(x).round(x))


def _parity(k: Array) -> Array:
    """(-1)^k for a whole number k."""
    return 1 - 2 * namespace(k).abs(k - 2 * namespace(k).round(k / 2))


def _sinpi(x: Array) -> Array:
    xp = namespace(x)
    return _parity(xp.round(x)) * xp.sin(math.pi * (x - xp.round(x)))


def _cospi(x: Array) -> Array:
    xp = namespace(x)
    return _parity(xp.round(x)) * xp.sin(math.pi * (0.5 - xp.abs(x - xp.round(x))))


def _sign(x: Array) -> Array:
    """That of Γ(x)."""
    xp = namespace(x)
    return xp.where(x < 0, _parity(xp.floor(x)), 1)


def _is_normal(y: Array) -> Array:
    size = namespace(y).abs(y)
    return (size >= 2.0 ** (-126 if is_single(y) else -1022)) & (size < math.inf)


def _split_factorial(x: Array) -> tuple[Array, Array, Array]:
    """t, which is x or left of 1/2 is -x, and two finite factors of Γ(1 + t).

    t stops where every result is out of range.
    """
    xp, end = namespace(x), 45 if is_single(x) else 200
    t = xp.where(x < 0.5, -x, x)
    t = xp.where(t > end, end, t)
    is_small = t < stirling_limit(x)
    power = xp.where(is_small, 1, t ** (t / 2))
    rest = routines.either(
        is_small,
        lambda: _factorial(t),
        lambda: power * xp.exp(-t) * xp.sqrt(2 * math.pi * t) * xp.exp(stirling_remainder(t)),
    )
    return t, rest, power


def gamma(x: Array, sine: Array | None = None) -> Array:
    """`sine` is sin πx, if the caller knows it better than x tells."""
    xp, (t, u, v) = namespace(x), _split_factorial(x)
    right = u / t * v
    right = xp.where(x == xp.round(x), xp.round(right), right)
    sine = _sinpi(x) if sine is None else sine
    left = xp.where(sine == 0, math.nan, math.pi / (sine * u)) / v
    return xp.where(x == 0, 1 / x, xp.where(x < 0.5, left, right))


def gamma_times(x: Array, factor: Array) -> Array:
    """Γ(x) times a factor, which may bring it back from underflow left of 0."""
    xp, (_, u, v) = namespace(x), _split_factorial(x)
    # The maximum keeps XLA from dividing by the product of u and v, which overflows.
    size = xp.maximum(xp.abs(math.pi / (_sinpi(x) * u) * factor), xp.zeros_like(x)) / v
    return xp.copysign(size, _sign(x) * factor)


def _reciprocal_ratio(x: Array, is_left: Array, waves: list[Array], n: int) -> Array:
    """The n-th derivative of 1 / Γ, over 1 / Γ(x), or on the left over Γ(1 - x).

    There 1 / Γ is sin(πx) Γ(1 - x) / π. The `waves` are sin πx and cos πx.
    """
    xp = namespace(x)
    at = xp.where(is_left, 1 - x, x)
    psi = [higher_polygamma(at, k) if k else digamma(at) for k in range(n)]
    bell = _moments([xp.where(is_left, (-1) ** (k + 1) * p, -p) for k, p in enumerate(psi)])
    left = sum(
        math.comb(n, k) * math.pi ** (k - 1) * (-1) ** (k // 2) * waves[k % 2] * bell[n - k]
        for k in range(n + 1)
    )
    return xp.where(is_left, left, bell[n])


def reciprocal(x: Array, n: int) -> Array:
    """The n-th derivative of 1 / Γ."""
    xp, is_left, (t, u, v) = namespace(x), x < 0.5, _split_factorial(x)
    waves = [_sinpi(x), _cospi(x)] if n else [_sinpi(x)]
    ratio = _reciprocal_ratio(xp.where(is_left, -t, t), is_left, waves, n)
    scaled = xp.where(is_left, ratio * u, ratio * t / u)
    return xp.where(is_left, scaled * v, scaled / v)


def complex_reciprocal(z: np.ndarray, n: int) -> np.ndarray:
    """Likewise, on NumPy. Away from the poles it needs no reflection, whose sine would overflow."""
    from scipy import special

    is_left, whole = (z.real < 0.5) & (abs(z.imag) < 1), np.round(z.real)
    waves = [_parity(whole) * wave(math.pi * (z - whole)) for wave in (np.sin, np.cos)]
    scale = np.where(is_left, special.gamma(1 - z), special.rgamma(z))
    return _reciprocal_ratio(z, is_left, waves, n) * scale


def _by_stirling(a: Array, m: Array, s: Array) -> Array:
    """Γ(s) / Γ(a) for large a and s = a + m. The large terms cancel in the formula."""
    xp, half = namespace(a), s ** (m / 2)
    exponent = (a - 0.5) * _log1p(m / a) - m + (stirling_remainder(s) - stirling_remainder(a))
    y = xp.where((half == 0) | (half == math.inf), half, half * xp.exp(exponent) * half)
    return xp.where(a == math.inf, half, y)


def _ratio(a: Array, m: Array, s: Array, sine: Array) -> Array:
    """Γ(s) / Γ(a), where s = a + m, and `sine` is sin πs if s is below 1/2."""
    xp, limit = namespace(a), stirling_limit(a)

    def by_logarithms() -> Array:
        log = routines.gammaln(xp.where(s < 0, 1 - s, s))
        log = xp.where(s < 0, -log - xp.log(xp.abs(sine) / math.pi), log)
        # SciPy's gammaln of a subnormal number is infinite.
        below = xp.where(xp.abs(a) < 1e-20, -xp.log(xp.abs(a)), routines.gammaln(a))
        size = xp.exp(log - below) * _sign(a)
        return xp.where((s < 0) & (sine < 0), -size, size)

    def directly() -> Array:
        above, below = gamma(s, sine), reciprocal(a, 0)
        in_range = _is_normal(above) & _is_normal(below)
        return routines.either(in_range, lambda: above * below, by_logarithms)

    return routines.either((a >= limit) & (s >= limit), lambda: _by_stirling(a, m, s), directly)


def poch(a: Array, m: Array) -> Array:
    xp, s = namespace(a), a + m
    is_left, is_whole = (a <= 0) & (s <= 0), m == xp.round(m)
    # Reducing a and m apart keeps the digits that their sum would lose beside a pole.
    sine = _parity(xp.round(m)) * _parity(xp.round(a))
    sine = sine * _sinpi((a - xp.round(a)) + (m - xp.round(m)))
    sine = xp.where(xp.abs(s) < 0.5, _sinpi(s), sine)
    y = _ratio(xp.where(is_left, 1 - s, a), m, xp.where(is_left, 1 - a, s), sine)
    y = xp.where(is_left, y * xp.where(is_whole, _parity(m), _sinpi(a) / sine), y)
    y = xp.where(is_whole & (m > 0) & (a == xp.round(a)), xp.round(y), y)
    at_pole = (s <= 0) & (sine == 0)
    y = xp.where(is_pole(a) == at_pole, y, xp.where(at_pole, math.inf, xp.zeros_like(y)))
    return xp.where(xp.isnan(s) | (s == -math.inf), math.nan, xp.where(m == 0, 1, y))


def beta(a: Array, b: Array) -> Array:
    """Γ(p) / poch(q, p), where p is the nearer to 0, unless that leaves the range on the way."""
    xp = namespace(a, b)
    swapped = (xp.abs(a) > xp.abs(b)) | ((a == -b) & (a < 0))
    p, q = xp.where(swapped, b, a), xp.where(swapped, a, b)
    # Where the poles of Γ(q) and Γ(p + q) cancel, B(p, q) = (-1)^p B(p, 1 - p - q).
    cancels = is_pole(q) & is_pole(p + q) & (p > 0) & (p == xp.round(p))
    q = xp.where(cancels, 1 - (p + q), q)
    above, below = gamma(p), poch(q, p)
    y = routines.either(
        (_is_normal(above) & _is_normal(below)) | is_pole(q) | is_pole(p + q),
        lambda: above / below,
        lambda: _sign(p) * _sign(q) * _sign(p + q) * xp.exp(log_beta(p, q)),
    )
    y = xp.where(cancels, _parity(p) * y, y)
    return xp.where((is_pole(p) & ~xp.isnan(q)) | (is_pole(q) & (below == 0)), math.inf, y)
