"""The logarithms of the incomplete gamma and beta functions, in mpmath.

The tail that lies away from the mean is a continued fraction or a series of positive terms. Slopes
in a shape are differences taken with spare bits.
"""

import functools
import itertools
import math

import numpy as np
from mpmath import mp

from benchmarks.truths_distributions import STEP, _log_envelope, _pairs, _shapes, _truths
from rules import special


def _fraction(first, terms):
    """first + p1 / (q1 + p2 / (q2 + ...)), by Lentz's method."""
    value, c, d, steps = first, first, mp.zero, [1, 1]
    for p, q in terms:
        c, d = q + p / c or mp.eps**2, 1 / (q + p * d or mp.eps**2)
        # A single step can be tiny long before the end.
        value, steps = value * c * d, [steps[1], abs(c * d - 1)]
        if max(steps) < mp.ldexp(mp.eps, 20):
            return value


def _both(log_tail):
    """The logarithms of a tail and of its complement."""
    if log_tail < -5000:
        return log_tail, mp.zero
    return log_tail, mp.log1p(-mp.exp(log_tail)) if log_tail < -1 else mp.log(-mp.expm1(log_tail))


def _spare(*shapes):
    return mp.extraprec(30 + sum(abs(mp.mag(shape)) for shape in shapes))


def _log_gamma_envelope(a, x):
    return a * mp.log(x) - x - mp.loggamma(a)


@functools.lru_cache(1 << 14)
def log_gamma_tails(a, x):
    """log P and log Q."""
    with _spare(a, max(x, 1)):
        envelope = _log_gamma_envelope(a, x)
        if x < a + 30 + 8 * mp.sqrt(a):
            with mp.extraprec(100):
                series = mp.hyp1f1(1, a + 1, x, maxterms=10**7)
                return _both(_log_gamma_envelope(a, x) + mp.log(series / a))
        terms = ((k * (a - k), x + 2 * k + 1 - a) for k in itertools.count(1))
        return _both(envelope - mp.log(_fraction(x + 1 - a, terms)))[::-1]


@functools.lru_cache(1 << 14)
def log_beta_tails(a, b, x):
    """log I and log(1 - I)."""

    def lower(a, b, x, y):
        def terms():
            for k in itertools.count():
                yield -(a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1)), 1
                yield (k + 1) * (b - k - 1) * x / ((a + 2 * k + 1) * (a + 2 * k + 2)), 1

        return _both(_log_envelope(a, b, x, y) - mp.log(a * _fraction(mp.one, terms())))

    with _spare(a, b), mp.extraprec(100):
        y = mp.fsub(1, x, exact=True)
        # Each fraction converges slowly just beyond the mean, if its argument is near 1.
        if x * b < a + 30 if x < 0.5 else y * a > b + 30:
            return lower(a, b, x, y)
        return lower(b, a, y, x)[::-1]


def _in_shape(tails, side, i, *args):
    h = mp.ldexp(args[i], -STEP)
    moved = [*args[:i], args[i] + h, *args[i + 1 :]]
    return (tails(*moved)[side] - tails(*args)[side]) / h


def _gamma_in_x(side, a, x):
    log_tail = log_gamma_tails(a, x)[side]
    with _spare(a, max(x, 1)):
        return (-1) ** side * mp.exp(_log_gamma_envelope(a, x) - log_tail) / x


def _beta_in_x(side, a, b, x):
    log_tail = log_beta_tails(a, b, x)[side]
    with _spare(a, b):
        return (-1) ** side * mp.exp(_log_envelope(a, b, x, 1 - x) - log_tail) / (x * (1 - x))


def _chosen(rows, dtype, count, below=math.inf):
    with np.errstate(over="ignore"):
        rows = np.array(rows).astype(dtype)
    rows = rows[(rows[:, -1] >= np.finfo(dtype).tiny) & (rows[:, -1] < below)]
    return np.random.default_rng(0).permutation(rows)[: 2 * count].T.copy()


def gamma_points(dtype, count):
    """Around the mean, and far beyond where either tail underflows."""
    far, shapes = float(np.finfo(dtype).max) ** 0.9, _shapes(dtype, count)
    rows = [(a, x) for a in shapes for x in (1 / far, 1e-3, 0.9, 1.1, 800, far)]
    spreads = -100, -30, -6, -1, 0.1, 2, 10, 100
    rows += [(a, (a + 1) * math.exp(z / (a + 1) ** 0.5)) for a in shapes[:-1] for z in spreads]
    return _chosen(rows, dtype, count)


def beta_points(dtype, count):
    """Likewise, in standard deviations of the logit."""
    rows = [
        (a, b, special.expit(math.log((a + 1) / (b + 1)) + z * (1 / (a + 1) + 1 / (b + 1)) ** 0.5))
        for a, b in _pairs(dtype, count)
        for z in (-300, -50, -6, -1, 0.1, 2, 10, 50)
    ]
    return _chosen(rows, dtype, count, below=1)


TRUTHS = []
for side, ending in enumerate(["inc", "incc"]):
    TRUTHS += _truths(
        f"log_gamma{ending}",
        functools.partial(_in_shape, log_gamma_tails, side, 0),
        functools.partial(_gamma_in_x, side),
        points=gamma_points,
    )
    TRUTHS += _truths(
        f"log_beta{ending}",
        *[functools.partial(_in_shape, log_beta_tails, side, i) for i in range(2)],
        functools.partial(_beta_in_x, side),
        points=beta_points,
    )
