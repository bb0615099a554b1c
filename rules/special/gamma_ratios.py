"""The gamma function, its reciprocal, and ratios of it."""

import math

from rules.authoring import Array, Numeric, elementwise, namespace
from rules.special import gamma_ratio_kernels as kernels
from rules.special.evaluation import is_single, require_real, run_kernel
from rules.special.log_gamma import _drop, digamma


@elementwise(lambda y, x: y * digamma(x))
def gamma(x: Numeric, /) -> Numeric:
    """Γ(x), for real input. Its slope is Γ(x) digamma(x).

    It is infinite at ±0, with that sign, and NaN at the negative integers.
    """
    require_real("gamma", x)
    return run_kernel(kernels.gamma, x)


@elementwise(lambda y, x: _reciprocal(x, n=1))
def rgamma(x: Numeric, /) -> Numeric:
    """1 / Γ(x), for real input.

    Its slope is -digamma(x) / Γ(x). It is smooth at the poles of Γ: at -k its value is 0 and its
    slope is (-1)^k k!. Every order exists there.
    """
    require_real("rgamma", x)
    return run_kernel(kernels.reciprocal, x, n=0)


@elementwise(lambda y, x, *, n: _reciprocal(x, n=n + 1))
def _reciprocal(x: Numeric, *, n: int) -> Numeric:
    """The n-th derivative of 1 / Γ."""
    return run_kernel(kernels.reciprocal, x, n=n)


def _is_near_pole(x: Array) -> Array:
    xp = namespace(x)
    return (x < 0.5) & (xp.abs(x - xp.round(x)) < 0.01)


def _is_near_zero(below: Array, *above: Array) -> Array:
    """Whether a ratio is near a zero, which a pole below the line gives it.

    There y times a digamma is 0 times infinity, so the slope comes from that of `rgamma`. That
    needs each factor to be in range.
    """
    xp, end = namespace(below), 30 if is_single(below) else 165
    near = _is_near_pole(below) & (below > -end)
    for x in above:
        near = near & ~_is_near_pole(x) & (xp.abs(x) < end)
    return near


def _drop_unless(unused: Array, a: Array, b: Array) -> Array:
    """ψ(a) - ψ(a + b). Near a pole of the second, by ψ(x) = ψ(1 - x) - π cot πx.

    The cotangent takes a and b reduced apart, since their sum is rounded. If a is near a pole too,
    the two cotangents go over one denominator. At two poles the result is the limit along a.
    """
    xp, s = namespace(a, b), a + b
    u, v = a - xp.round(a), b - xp.round(b)
    reflected = _is_near_pole(s) & ((a <= 0) | (s <= 0)) & ~unused
    both, alone = reflected & _is_near_pole(a), reflected & ~_is_near_pole(a) & (s < -0.5)
    cotangent = 1 / xp.tan(math.pi * xp.where(alone, (u + v) - xp.round(u + v), 0.25))
    counts = both & ((u != 0) | (v != 0))
    u, v = math.pi * xp.where(counts, u, 0.25), math.pi * xp.where(counts, v, 0)
    poles = xp.where(alone, cotangent, -xp.sin(v) / xp.sin(u + v) * (1 / xp.sin(u)))
    a, b = xp.where(both, 1 - a, a), xp.where(both, -b, xp.where(alone, 1 - s - a, b))
    return _drop(xp.where(unused, 1, a), xp.where(unused, 1, b), n=0) + math.pi * poles


def _poch_in_z(y: Array, z: Array, m: Array) -> Array:
    xp, s = namespace(y), z + m
    near = _is_near_zero(z, s)
    away = -y * _drop_unless(near, z, m)
    z, s = xp.where(near, z, 1), xp.where(near, s, 1)
    beside = gamma(s) * _reciprocal(z, n=1) + xp.where(near, y, 0) * digamma(s)
    return xp.where(near, beside, away)


@elementwise(_poch_in_z, lambda y, z, m: y * digamma(z + m))
def poch(z: Numeric, m: Numeric, /) -> Numeric:
    """The rising factorial Γ(z + m) / Γ(z), for real input. It is finite where both overflow.

    The slope in m is y ψ(z + m). That in z is y (ψ(z + m) - ψ(z)), which does not cancel for a
    small m. Where Γ(z) alone has a pole, the value is 0 and the slope in z is its limit. Where both
    have one, the value and the slope in z are those of the rational function z (z + 1) ... of that
    whole m, and the slope in m is not finite.
    """
    require_real("poch", z, m)
    return run_kernel(kernels.poch, z, m)


def _beta_in_first(y: Array, a: Array, b: Array) -> Array:
    xp, s = namespace(y), a + b
    near = _is_near_zero(s, a, b)
    away = y * _drop_unless(near, a, b)
    a, b, s = (xp.where(near, x, 1) for x in (a, b, s))
    beside = gamma(a) * _reciprocal(s, n=1) * gamma(b) + xp.where(near, y, 0) * digamma(a)
    return xp.where(near, beside, away)


@elementwise(_beta_in_first, lambda y, a, b: _beta_in_first(y, b, a))
def beta(a: Numeric, b: Numeric, /) -> Numeric:
    """Γ(a) Γ(b) / Γ(a + b), for real input.

    The slope in a is y (ψ(a) - ψ(a + b)), and likewise in b. Where Γ(a + b) alone has a pole, the
    value is 0 and the slopes are their limits.
    """
    require_real("beta", a, b)
    return run_kernel(kernels.beta, a, b)
