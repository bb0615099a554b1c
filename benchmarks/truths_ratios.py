"""The gamma function and its ratios, and relatives of the error function, in mpmath."""

import functools
import itertools
import math

import numpy as np
from mpmath import mp

from benchmarks.truths import Truth, _erfcinv, _psi
from benchmarks.truths_distributions import _shapes, _truths
from benchmarks.truths_tails import _spare


def _is_pole(x):
    return x <= 0 and x == mp.floor(x)


def _rgamma_slope(x):
    return (-1) ** int(-x) * mp.factorial(-x) if _is_pole(x) else -_psi(0, x) * mp.rgamma(x)


def _poch_slope(i, z, m):
    with _spare(z, m):
        return mp.rf(z, m) * (_psi(0, z + m) - (0 if i else _psi(0, z)))


def _beta_slope(a, b):
    with _spare(a, b):
        return mp.beta(a, b) * (_psi(0, a) - _psi(0, a + b))


def _pairs(f, dtype, count):
    """The shapes of the beta distribution and numbers between the poles, where f is in range."""
    between = [-x - 0.37 for x in np.round(np.geomspace(0.1, 150, math.isqrt(count)))]
    axis = np.array([*_shapes(dtype, count), 7.7, 23.1, -1.002, *between], dtype).tolist()
    low, high = float(np.finfo(dtype).tiny), float(np.finfo(dtype).max)
    with mp.workprec(1100):
        rows = [pair for pair in itertools.product(axis, axis) if low < abs(f(*pair)) < high]
    return np.array(rows, dtype).T.copy()


def _real_part(f, x):
    y = f(x)
    return y if isinstance(y, tuple) else y.real


def _owens_t_in_h(h, a):
    return -mp.npdf(h) * mp.erf(max(-30, min(a * h / mp.sqrt(2), 30))) / 2


TRUTHS = [
    *_truths(
        "gamma",
        lambda x: mp.gamma(x) * _psi(0, x),
        domain=lambda x: abs(x) < 200 and not _is_pole(x),
    ),
    *_truths("rgamma", _rgamma_slope, domain=lambda x: abs(x) < 200),
    *_truths(
        "poch",
        lambda z, m: _poch_slope(0, z, m),
        lambda z, m: _poch_slope(1, z, m),
        domain=lambda z, m: not _is_pole(z + m),
        points=functools.partial(_pairs, mp.rf),
    ),
    *_truths(
        "beta",
        _beta_slope,
        lambda a, b: _beta_slope(b, a),
        domain=lambda a, b: not _is_pole(a + b),
        points=functools.partial(_pairs, mp.beta),
    ),
    *_truths(
        "erfcinv",
        lambda y: -mp.sqrt(mp.pi) / 2 * mp.exp(_erfcinv(min(y, 2 - y)) ** 2),
        domain=lambda y: 0 < y < 2,
    ),
    *_truths("exp1", lambda x: -mp.exp(-x) / x, domain=lambda x: 0 < x < 1000),
    *_truths("expi", lambda x: mp.exp(x) / x, domain=lambda x: abs(x) < 1000),
    *_truths(
        "owens_t",
        _owens_t_in_h,
        lambda h, a: mp.exp(-h * h * (1 + a * a) / 2) / (2 * mp.pi * (1 + a * a)),
        domain=lambda h, a: abs(h) < 100,
    ),
    Truth(
        "wofz, real part",
        "special",
        "wofz",
        1,
        0,
        lambda x: -2 * x * mp.exp(-x * x),
        lambda x: abs(x) < 100,
        _real_part,
    ),
]
