"""The Bessel functions and their first and second derivatives, in mpmath.

Derivatives in x come from the recurrences. Those in v are differences, with hundreds of spare bits.
"""

import functools
import math

from mpmath import mp

NAMES = ("jv", "yv", "iv", "kv", "ive", "kve", "log_iv", "log_kv")
PRECISION, STEP = 256, 2.0**-70
STENCILS = [{0: 1}, {1: 0.5, -1: -0.5}, {1: 1, 0: -2, -1: 1}]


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
        stencil = STENCILS[m]
        return float(sum(c * _in_x(name, v + k * STEP, x, n) for k, c in stencil.items()) / STEP**m)


def _orders_0_and_1(letter, x):
    """mpmath's K and Y are slow below 100. There order 0 is its series, and 1 minus its slope."""
    if letter == "j" or x > 100:
        return [getattr(mp, "bessel" + letter)(v, x) for v in (0, 1)]
    with mp.extraprec(3 * int(x) + 20):
        step, factor = (x * x / 4, 1) if letter == "k" else (-x * x / 4, -2 / mp.pi)
        term, log, value, slope, k = mp.one, -mp.log(x / 2) - mp.euler, 0, 0, 0
        while abs(term) > mp.eps:
            value, slope, k = value + term * log, slope + term * (2 * k * log - 1) / x, k + 1
            term, log = term * step / k**2, log + mp.one / k
        return [factor * value, -factor * slope]


def slope_of_whole_order(name, x):
    """That of "j0", "k1e" and their kin. A scaled one cancels by the size of x."""
    letter, order = name[0], int(name[1])
    with mp.extraprec(max(mp.mag(x), 0) if name.endswith("e") else 0):
        f = _orders_0_and_1(letter, x)
        slope = -f[1] if order == 0 else (-f[0] if letter == "k" else f[0]) - f[1] / x
        return mp.exp(x) * (slope + f[order]) if name.endswith("e") else slope


@functools.lru_cache(1 << 16)
def _in_the_plane(letter, v, z):
    """The letters "1" and "2" are the Hankel functions, which come from K lest J and Y cancel."""
    if letter in "12":
        turn = mp.j if letter == "1" else -mp.j
        if z.real <= 0 and (z.imag < 0) == (letter == "1"):  # K would be across its cut.
            return _in_the_plane("j", v, z) + turn * _in_the_plane("y", v, z)
        phase = mp.expjpi(-turn.imag * v / 2)
        return 2 / (mp.pi * turn) * phase * _in_the_plane("k", v, -turn * z)
    if letter in "ij" or abs(z) > 300:
        sign = -1 if letter == "j" and v < 0 and v % 2 == 1 else 1
        order = abs(v) if letter in "ij" and mp.isint(v) else v
        return sign * getattr(mp, "bessel" + letter)(order, z, maxprec=10**5, maxterms=10**6)
    with mp.extraprec(PRECISION + 3 * int(abs(z))):
        v = v + mp.ldexp(1, -PRECISION) * mp.isint(v)
        if letter == "k":
            return mp.pi / 2 * (mp.besseli(-v, z) - mp.besseli(v, z)) / mp.sinpi(v)
        return (mp.besselj(v, z) * mp.cospi(v) - mp.besselj(-v, z)) / mp.sinpi(v)


def _in_z(letter, v, z, n):
    below, above = {"i": (1, 1), "k": (-1, -1)}.get(letter, (1, -1))
    weights = [math.comb(n, k) * below ** (n - k) * above**k / 2**n for k in range(n + 1)]
    return sum(c * _in_the_plane(letter, v - n + 2 * k, z) for k, c in enumerate(weights))


def complex_truth(name, n, v, z, m=0):
    """The n-th derivative along the real axis at a complex z, by Leibniz's rule for any factor.

    It is differentiated m times in v too.
    """
    with mp.workprec(PRECISION):
        v, z = mp.mpf(float(v)), mp.mpc(complex(z))
        letter, factors = name[-1] if name.startswith("hankel") else name[0], [1] + [0] * n
        if name.startswith("spherical"):
            letter, v = name[-2], v + 0.5
            factors = [
                mp.sqrt(mp.pi / 2) / mp.sqrt(z) * mp.ff(-0.5, k) / z**k for k in range(n + 1)
            ]
        elif name == "kve":
            factors = [mp.exp(z)] * (n + 1)
        elif name == "ive":
            factors = [mp.exp(-abs(z.real)) * (-mp.sign(z.real)) ** k for k in range(n + 1)]
        terms = [
            math.comb(n, k) * c * weight * _in_z(letter, v + j * STEP, z, n - k)
            for k, c in enumerate(factors)
            for j, weight in STENCILS[m].items()
            if c
        ]
        return complex(sum(terms) / STEP**m)
