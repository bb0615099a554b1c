"""The incomplete beta function, the quantiles, Lambert's W and the elliptic integrals, in mpmath.

Slopes in a shape are differences taken with hundreds of spare bits.
"""

import functools
import itertools
import math
import operator

import numpy as np
from mpmath import mp

from benchmarks.truths import Truth, _gamma_density, _gammainc_in_a
from rules import special

STEP = 100
"""A difference's relative step is 2 to minus this power."""

QUANTILE_LIMIT = 1 << 14
"""At z standard deviations, rounding a quantile moves its density by z √a / 2 ulp."""


def _log_envelope(a, b, x, y):
    """log(x^a y^b / B(a, b)), from the smaller of x and y = 1 - x."""
    if x > y:
        return _log_envelope(b, a, y, x)
    with mp.extraprec(20 + max(0, mp.mag(a + b))):
        log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(mp.fadd(a, b, exact=True))
        return a * mp.log(x) + b * mp.log1p(-x) - log_beta


def beta_density(a, b, x, y):
    return mp.exp(_log_envelope(a, b, x, y)) / (x * y)


def _spare_bits(a, b, x, y):
    """What 1 - I loses, or None if it is far below every floating-point number."""
    lost = -_log_envelope(a, b, x, y) / mp.ln2
    return None if lost > 1200 else 64 * int(max(lost, 0) / 64 + 1) * ((a + b) * x > a or a < 1)


def _series(a, b, x):
    """I for x ≤ 1/2, as a sum of positive terms."""
    # mpmath sums in fixed point, where a small x would lose digits that a large b brings back.
    with mp.extraprec(max(0, mp.mag(b))):
        total = mp.hyper([a + b, 1], [a + 1], x, maxterms=10**7)
    return mp.exp(_log_envelope(a, b, x, 1 - x)) / a * total


def beta_tails(a, b, x, y):
    """I and 1 - I."""
    if x > y:
        return beta_tails(b, a, y, x)[::-1]
    if (spare := _spare_bits(a, b, x, y)) is None:
        return (mp.one, mp.zero) if (a + b) * x > a else (mp.zero, mp.one)
    with mp.extraprec(spare):
        lower = _series(a, b, x)
        return lower, 1 - lower


@functools.lru_cache(1 << 14)
def beta_in_shape(i, a, b, x, y):
    if x > y:
        return -beta_in_shape(1 - i, b, a, y, x)
    if (spare := _spare_bits(a, b, x, y)) is None:
        return mp.zero
    shape = (a, b)[i]
    with mp.extraprec(spare + max(0, -mp.mag(shape))):
        h = mp.ldexp(shape, -STEP)
        return (_series(a + h * (1 - i), b + h * i, x) - _series(a, b, x)) / h


def _root(x, target, tail, slope):
    """Newton's method on log F against log x. A start far below the doubles is exact already."""
    if x < mp.ldexp(1, -4000):
        return x
    for _ in range(60):
        F = tail(x)
        step = mp.log(F / target) * F / (x * slope(x))
        x *= mp.exp(-step)
        if abs(step) < mp.ldexp(1, -70):
            return x
    raise ArithmeticError("Newton's method did not converge")


@functools.lru_cache(1 << 14)
def beta_quantile(a, b, p):
    """x and 1 - x."""
    if p > beta_tails(a, b, mp.mpf(0.5), mp.mpf(0.5))[0] + mp.ldexp(1, -180) * p:
        return beta_quantile(b, a, mp.fsub(1, p, exact=True))[::-1]
    upper = int(p > 0.5)
    start = special.betaincinv(float(a), float(b), float(p))
    if upper and 1 - p < 1e-9:
        start = -special.quantile_kernels.of_beta(*np.array([[b], [a], [1 - p]], float))[0]
    x = _root(
        mp.mpf(start) if 1e-300 < start <= 0.5 else (p * a * mp.beta(a, b)) ** (1 / a),
        1 - p if upper else p,
        lambda x: beta_tails(a, b, x, 1 - x)[upper],
        lambda x: (-1) ** upper * beta_density(a, b, x, 1 - x),
    )
    return x, 1 - x


@functools.lru_cache(1 << 14)
def gamma_quantile(a, p):
    start = special.gammaincinv(float(a), float(p))
    x = mp.mpf(start) if start > 1e-300 else (p * mp.gamma(a + 1)) ** (1 / a)

    def lower(x):
        return x * _gamma_density(a, x) / a * mp.hyp1f1(1, a + 1, x, maxterms=10**7)

    with mp.extraprec(64):
        return _root(x, p, lower, lambda x: _gamma_density(a, x))


def _beta_quantile_in_shape(i, a, b, p):
    ends = beta_quantile(a, b, p)
    return -beta_in_shape(i, a, b, *ends) / beta_density(a, b, *ends)


def _gamma_quantile_in_shape(a, p):
    x = gamma_quantile(a, p)
    return -_gammainc_in_a(a, x) / _gamma_density(a, x)


def _lambertw_slope(z):
    w = mp.lambertw(z)
    return mp.exp(-w) / (1 + w)


def _ellipk_slope(m):
    with mp.extraprec(abs(mp.mag(m))):
        return (mp.ellipe(m) - (1 - m) * mp.ellipk(m)) / (2 * m * (1 - m))


def _ellipe_slope(m):
    with mp.extraprec(abs(mp.mag(m))):
        return (mp.ellipe(m) - mp.ellipk(m)) / (2 * m)


def _shapes(dtype, count):
    """Log-spaced from 0.001 to a million, and a tiny and a huge one."""
    far = float(np.finfo(dtype).max) ** 0.4
    return [1 / far, *np.geomspace(1e-3, 1e6, math.isqrt(count) // 2 + 2), 0.6, 2.5, far]


def _pairs(dtype, count):
    """mpmath's series would not end if both shapes were huge."""
    return [pair for pair in itertools.product(_shapes(dtype, count), repeat=2) if min(pair) < 2e6]


def _probabilities(dtype):
    info = np.finfo(dtype)
    return [float(info.tiny) ** 0.8, 1e-6, 0.2, 0.55, 0.9, 1 - 8 * float(info.eps)]


def _thinned(rows, dtype, count):
    """A seeded choice of the rows whose last entry lies strictly between 0 and 1."""
    rows = np.array(rows, dtype)
    rows = rows[(rows[:, -1] >= np.finfo(dtype).tiny) & (rows[:, -1] < 1)]
    return np.random.default_rng(0).permutation(rows)[: 3 * count].T.copy()


def beta_points(dtype, count):
    """Around the mean and into both tails, in standard deviations of the logit."""
    rows = [
        (a, b, special.expit(math.log((a + 1) / (b + 1)) + z * (1 / (a + 1) + 1 / (b + 1)) ** 0.5))
        for a, b in _pairs(dtype, count)
        for z in (-30, -6, -1, 0.1, 2, 10)
    ]
    return _thinned(rows, dtype, count)


def beta_levels(dtype, count):
    rows = [(a, b, p) for a, b in _pairs(dtype, count) for p in _probabilities(dtype)]
    return _thinned(rows, dtype, count)


def gamma_levels(dtype, count):
    rows = list(itertools.product(_shapes(dtype, count)[:-1], _probabilities(dtype)))
    return _thinned(rows, dtype, count)


def _truths(name, *slopes, domain=lambda *xs: True, points=None, last_limit=None):
    for i, slope in enumerate(slopes):
        label = name + (f", argument {i + 1}" if len(slopes) > 1 else "")
        settings = domain, operator.call, points, last_limit if slope is slopes[-1] else None
        yield Truth(label, "special", name, len(slopes), i, slope, *settings)


TRUTHS = [
    *_truths(
        "betainc",
        lambda a, b, x: beta_in_shape(0, a, b, x, 1 - x),
        lambda a, b, x: beta_in_shape(1, a, b, x, 1 - x),
        lambda a, b, x: beta_density(a, b, x, 1 - x),
        points=beta_points,
    ),
    *_truths(
        "betaincinv",
        functools.partial(_beta_quantile_in_shape, 0),
        functools.partial(_beta_quantile_in_shape, 1),
        lambda a, b, p: 1 / beta_density(a, b, *beta_quantile(a, b, p)),
        points=beta_levels,
        last_limit=QUANTILE_LIMIT,
    ),
    *_truths(
        "gammaincinv",
        _gamma_quantile_in_shape,
        lambda a, p: 1 / _gamma_density(a, gamma_quantile(a, p)),
        points=gamma_levels,
        last_limit=QUANTILE_LIMIT,
    ),
    *_truths("lambertw", _lambertw_slope, domain=lambda z: z > -1 / mp.e),
    *_truths("ellipk", _ellipk_slope, domain=lambda m: m < 1),
    *_truths("ellipe", _ellipe_slope, domain=lambda m: m < 1),
]
