"""The gamma function, its reciprocal, and ratios of it."""

import math

from rules._internal import routines
from rules.authoring import Array, Numeric, elementwise, is_complex, namespace
from rules.special import gamma_ratio_kernels as kernels
from rules.special.evaluation import evaluate, gauss_legendre, is_single, require_real, run_kernel
from rules.special.host import in_scipy, on_host
from rules.special.log_gamma import _drop, digamma, polygamma

_SMALL = 1 / 8
"""Over this share of the distance to a pole, six nodes integrate a polygamma function."""


@elementwise(lambda y, x: _gamma_times(y, x, digamma(x)))
def gamma(x: Numeric, /) -> Numeric:
    """Γ(x). Its slope is Γ(x) digamma(x).

    It is infinite at ±0, with that sign, and NaN at the negative integers. Complex input runs on
    the host.
    """
    return in_scipy("gamma", x) if is_complex(x) else run_kernel(kernels.gamma, x)


@elementwise(
    None, lambda _, y, x, factor: _gamma_times(y, x, factor * digamma(x)), lambda _, y, x, factor: y
)
def _gamma_times(y: Array, x: Array, factor: Array) -> Array:
    """`y = gamma(x)` times a factor. The product may be in range where y underflows."""
    if is_complex(y):
        return y * factor
    xp = namespace(y)
    lost = xp.abs(y) < xp.finfo(y.dtype).smallest_normal
    return routines.either(
        lost, lambda: run_kernel(kernels.gamma_times, x, factor), lambda: y * factor
    )


@elementwise(lambda y, x: _reciprocal(x, n=1))
def rgamma(x: Numeric, /) -> Numeric:
    """1 / Γ(x).

    Its slope is -digamma(x) / Γ(x). It is smooth at the poles of Γ: at -k its value is 0 and its
    slope is (-1)^k k!. Every order exists there. Complex input runs on the host.
    """
    return in_scipy("rgamma", x) if is_complex(x) else run_kernel(kernels.reciprocal, x, n=0)


@elementwise(lambda y, x, *, n: _reciprocal(x, n=n + 1))
def _reciprocal(x: Numeric, *, n: int) -> Numeric:
    """The n-th derivative of 1 / Γ."""
    if is_complex(x):
        return evaluate(on_host, x, kernel=kernels.complex_reciprocal, options=(n,))
    return run_kernel(kernels.reciprocal, x, n=n)


def _to_pole(x: Array) -> Array:
    """The distance to the nearest pole of Γ."""
    xp = namespace(x)
    return xp.where(x > 0, x, xp.abs(x - xp.round(x)))


def _is_near_pole(x: Array) -> Array:
    return _to_pole(x) < 0.01


def _is_near_zero(below: Array, *above: Array) -> Array:
    """Whether a ratio is near a zero, which a pole below the line gives it.

    There y times a digamma is 0 times infinity, so the slope comes from that of `rgamma`. That
    needs each factor to be in range, and further from a pole.
    """
    xp, end = namespace(below), 30 if is_single(below) else 165
    near = _is_near_pole(below) & (below > -end)
    for x in above:
        near = near & (_to_pole(x) > 4 * _to_pole(below)) & (xp.abs(x) < end)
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


def _beside_zero(y: Array, a: Array, b: Array) -> tuple[Array, Array, Array, Array]:
    """Flags for where `y = beta(a, b)` is near a zero, and y, a and b, made harmless elsewhere."""
    xp, near = namespace(y), _is_near_zero(a + b, a, b)
    return near, xp.where(near, y, 0), xp.where(near, a, 1), xp.where(near, b, 1)


def _trigamma_of_sum(a: Array, b: Array) -> Array:
    """ψ₁(a + b), with its poles where `_drop_unless` has them, so that their squares cancel."""
    xp, left = namespace(a, b), a + b < -0.5
    offset = xp.where(left, (a - xp.round(a)) + (b - xp.round(b)), 0.5)
    y = polygamma(1, xp.where(left, 1 - (a + b), a + b))
    return xp.where(left, (math.pi / xp.sin(math.pi * (offset - xp.round(offset)))) ** 2 - y, y)


def _beta_twice_in_first(_: Array, y: Array, a: Array, b: Array) -> Array:
    xp, (near, y0, a0, b0) = namespace(y), _beside_zero(y, a, b)
    first, a, b = _drop_unless(near, a, b), xp.where(near, 1, a), xp.where(near, 1, b)
    across = (a > 0) & (a + b < 0)
    second = xp.where(across, polygamma(1, a) - _trigamma_of_sum(a, b), _drop(a, b, n=1))
    away = y * first * first + y * second
    s, psi = a0 + b0, digamma(a0)
    beside = gamma(a0) * (_reciprocal(s, n=2) + 2 * psi * _reciprocal(s, n=1)) * gamma(b0)
    return xp.where(near, beside + y0 * (psi * psi + polygamma(1, a0)), away)


def _is_short(step: Array, x: Array) -> Array:
    xp = namespace(x)
    return (xp.abs(step) < _SMALL) & (xp.abs(step) < _SMALL * _to_pole(x))


def _chord(x: Array, step: Array) -> tuple[Array, Array]:
    """(ψ(x + step) - ψ(x)) / step, and its slope in the step. For a short step they are means."""
    xp, short = namespace(x), _is_short(step, x)
    nodes, weights = gauss_legendre(6).tolist()
    points = xp.stack([x + t * xp.where(short, step, 0) for t in nodes])
    first, second = polygamma(1, points), polygamma(2, points)
    mean = sum(w * first[k] for k, w in enumerate(weights))
    slope = sum(w * nodes[k] * second[k] for k, w in enumerate(weights))
    x, step = xp.where(short, 1, x), xp.where(short, 1, step)
    chord = -_drop(x, step, n=0) / step
    long_slope = (polygamma(1, x + step) - chord) / step
    return xp.where(short, mean, chord), xp.where(short, slope, long_slope)


def _beta_in_both(_: Array, y: Array, a: Array, b: Array) -> Array:
    """The pole 1 / a has no mixed derivative, so for a small a or b the product rule cancels.

    B(a, b) = B(a + 1, b) + B(a, b + 1) turns it into (a + b + 1) B(a + 1, b + 1) times
    (a + b) P Q - P' - Q', whose terms have one sign. P is the `_chord` from b + 1 by a, and Q that
    from a + 1 by b.
    """
    xp, (near, y0, a0, b0) = namespace(y), _beside_zero(y, a, b)
    s, psi, phi = a0 + b0, digamma(a0), digamma(b0)
    beside = gamma(a0) * (_reciprocal(s, n=2) + (psi + phi) * _reciprocal(s, n=1)) * gamma(b0)

    small = _is_short(a, b + 1) | _is_short(b, a + 1)
    p, q = xp.where(small, a, 1), xp.where(small, b, 1)
    (P, P_dot), (Q, Q_dot) = _chord(q + 1, p), _chord(p + 1, q)
    shifted = (p + q + 1) * beta(p + 1, q + 1) * ((p + q) * P * Q - P_dot - Q_dot)

    away = y * _drop_unless(near, a, b) * _drop_unless(near, b, a)
    away = away - y * _trigamma_of_sum(xp.where(near, 1, a), xp.where(near, 1, b))
    return xp.where(small, shifted, xp.where(near, beside + y0 * psi * phi, away))


@elementwise(None, _beta_twice_in_first, _beta_in_both)
def _beta_in_first(y: Array, a: Array, b: Array) -> Array:
    """The slope of `y = beta(a, b)`, differentiated as a function of a and b alone."""
    near, y0, a0, b0 = _beside_zero(y, a, b)
    beside = gamma(a0) * _reciprocal(a0 + b0, n=1) * gamma(b0) + y0 * digamma(a0)
    return namespace(y).where(near, beside, y * _drop_unless(near, a, b))


@elementwise(lambda y, a, b: _beta_in_first(y, a, b), lambda y, a, b: _beta_in_first(y, b, a))
def beta(a: Numeric, b: Numeric, /) -> Numeric:
    """Γ(a) Γ(b) / Γ(a + b), for real input.

    The slope in a is y (ψ(a) - ψ(a + b)), and likewise in b. Where Γ(a + b) alone has a pole, the
    value is 0 and the slopes are their limits.
    """
    require_real("beta", a, b)
    return run_kernel(kernels.beta, a, b)
