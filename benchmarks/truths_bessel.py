"""The Bessel functions and their first and second derivatives, in mpmath.

Derivatives in x come from the recurrences. Those in v are differences, with hundreds of spare bits.
"""

import functools
import math

from mpmath import mp

NAMES = ("jv", "yv", "iv", "kv", "ive", "kve", "log_iv", "log_kv")
PRECISION, STEP = 256, 2.0**-70


@functools.lru_cache(1 << 16)
def _function(letter, v, x):
    """mpmath's own K and Y are slow at small x, so there they come from I and J."""
    limits = {"maxprec": 10**5, "maxterms": 10**6}
    if letter in "ij":
        sign = -1 if letter == "j" and v < 0 and v % 2 == 1 else 1
        return sign * getattr(mp, "bessel" + letter)(abs(v) if mp.isint(v) else v, x, **limits)
    if x > 300:
        return getattr(mp, "bessel" + letter)(v, x, **limits)
    with mp.extraprec(PRECISION + 3 * int(x) * (letter == "k")):
        v = v + mp.ldexp(1, -PRECISION) * mp.isint(v)
        if letter == "k":
            return mp.pi / 2 * (mp.besseli(-v, x) - mp.besseli(v, x)) / mp.sinpi(v)
        return (mp.besselj(v, x) * mp.cospi(v) - mp.besselj(-v, x)) / mp.sinpi(v)


def _in_x(name, v, x, n):
    if name.startswith("log"):
        f, *ds = (_in_x(name[4:], v, x, k) for k in range(n + 1))
        if f <= 0:
            return mp.nan
        return mp.log(f) if n == 0 else ds[0] / f if n == 1 else ds[1] / f - (ds[0] / f) ** 2
    if name.endswith("e"):
        rate = 1 if name == "kve" else -1
        terms = [math.comb(n, k) * rate ** (n - k) * _in_x(name[:2], v, x, k) for k in range(n + 1)]
        return mp.exp(rate * x) * sum(terms)
    below, above = {"i": (1, 1), "k": (-1, -1)}.get(name[0], (1, -1))
    weights = [math.comb(n, k) * below ** (n - k) * above**k / 2**n for k in range(n + 1)]
    return sum(c * _function(name[0], v - n + 2 * k, x) for k, c in enumerate(weights))


def truth(name, wrt, v, x):
    """`wrt` is "" for the value, or "v", "x", "vv", "vx" or "xx". NaN if it is not real."""
    m, n = wrt.count("v"), wrt.count("x")
    with mp.workprec(PRECISION):
        v, x = mp.mpf(float(v)), mp.mpf(float(x))
        stencil = [{0: 1}, {1: 0.5, -1: -0.5}, {1: 1, 0: -2, -1: 1}][m]
        return float(sum(c * _in_x(name, v + k * STEP, x, n) for k, c in stencil.items()) / STEP**m)
