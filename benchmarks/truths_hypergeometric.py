"""The hypergeometric functions and their derivatives, in mpmath.

Derivatives in x come from shifted parameters. The others are differences, with many spare bits.
"""

import functools
import operator

import numpy as np
from mpmath import mp

from benchmarks.truths import Truth

PRECISION, STEP = 320, 2.0**-90


def derivative(wrt, *args):
    """Of ₁F₁ for three arguments and ₂F₁ for four, once in each place that `wrt` lists."""
    with mp.workprec(PRECISION):
        *tops, c, x = args = [mp.mpf(v) for v in args]
        if not wrt:
            f = mp.hyp1f1 if len(tops) == 1 else mp.hyp2f1
            return mp.re(f(*args, maxterms=10**6, maxprec=10**5, zeroprec=4000))
        first, *rest = sorted(wrt)
        if first == len(args) - 1:
            factor = mp.fprod(tops) / c
            return factor and factor * derivative(rest, *[a + 1 for a in (*tops, c)], x)
        up, down = ([*args[:first], args[first] + h, *args[first + 1 :]] for h in (STEP, -STEP))
        return (derivative(rest, *up) - derivative(rest, *down)) / (2 * STEP)


def _parameters(random, count):
    """Of both signs, from 0.03 to 30. A third are whole or half numbers."""
    sizes = np.exp(random.uniform(np.log(0.03), np.log(30), count))
    sizes = np.where(random.random(count) < 1 / 3, np.ceil(2 * sizes) / 2, sizes)
    return sizes * random.choice([1, 1, -1], count)


def _off_poles(c):
    return np.where((c <= 0) & (c == np.rint(c)), c + 0.25, c)


def confluent_points(dtype, count):
    random = np.random.default_rng(0)
    a, b = _parameters(random, count), _parameters(random, count)
    x = np.geomspace(1e-3, 1e6, count) * random.choice([1, -1], count)
    return np.array([a, _off_poles(b), np.where(x > 700, abs(x) ** (1 / 2.2), x)], dtype)


def gauss_points(dtype, count):
    """In every third, c - a - b is whole or within rounding of it."""
    random = np.random.default_rng(0)
    a, b, c = (_parameters(random, count) for _ in range(3))
    c[::3] = (a + b + random.integers(-3, 4, count))[::3]
    near_one = 1 - np.geomspace(np.finfo(dtype).eps, 0.5, count)
    choices = [near_one, random.uniform(-1, 1, count), -np.geomspace(1e8, 1, count)]
    return np.array([a, b, _off_poles(c), np.choose(random.integers(0, 3, count), choices)], dtype)


TRUTHS = [
    Truth(
        f"{name}, argument {i + 1}",
        *("special", name, arity, i, functools.partial(derivative, [i])),
        *(lambda *xs: True, operator.call, points),
    )
    for name, arity, points in [("hyp1f1", 3, confluent_points), ("hyp2f1", 4, gauss_points)]
    for i in range(arity)
]
