"""Derivatives of a running product, of any order, with no division and no limit of range.

Each number is held as a mantissa and an integer exponent. The derivative along v_1, ..., v_k is the
coefficient of ε_1 ... ε_k in the product of the x + Σ ε_i v_i, where each ε_i² is 0. A jet is the
list of all 2^k coefficients: bit i of a position in it says whether that term has ε_i. Scans run on
the last axis.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from rules._internal import routines, times_power_of_two
from rules.authoring import Array, cast, is_complex, like, namespace


class Extended(NamedTuple):
    """The number m 2^e, whose separate exponent keeps it from overflowing or underflowing."""

    m: Array
    e: Array

    def rounded(self) -> Array:
        return _ldexp(self.m, self.e)


Jet = list[Extended]


def _ldexp(m: Array, e: Array) -> Array:
    return times_power_of_two(m, like(e, m))


def extended(x: Array, e: Array | int = 0) -> Extended:
    """x 2^e, with a mantissa whose size is between 1/2 and 2 unless it is 0 or not finite."""
    xp = namespace(x)
    if not is_complex(x):
        m, shift = routines.frexp(x)
        return Extended(m, shift + e)
    shift = routines.frexp(xp.maximum(xp.abs(x.real), xp.abs(x.imag)))[1]
    return Extended(_ldexp(x, -shift), shift + e)


def _plus(a: Extended, b: Extended) -> Extended:
    xp = namespace(a.m)
    e = xp.where(a.m == 0, b.e, xp.where(b.m == 0, a.e, xp.maximum(a.e, b.e)))
    # A term that is this far below the other is lost in rounding.
    terms = [c.m * like(2.0, c.m) ** like(xp.clip(c.e - e, -100, 0), c.m) for c in (a, b)]
    return extended(terms[0] + terms[1], e)


def _coefficient(a: Jet, b: Jet, bits: int, weighted: bool) -> Extended:
    """The coefficient at position `bits` of the product of two jets.

    A zero in a tangent's coefficient gives 0 even against infinity. With `weighted`, all of `b`
    counts as a tangent.
    """
    terms = []
    for i in (i for i in range(bits + 1) if i & bits == i):
        p, q = a[i], b[bits - i]
        m = p.m * q.m
        for factor, is_tangent in ((p, i), (q, weighted or bits - i)):
            m = namespace(m).where(factor.m == 0, 0, m) if is_tangent else m
        terms.append(Extended(m, p.e + q.e))
    return functools.reduce(_plus, terms) if bits else extended(*terms[0])


def _times(a: Jet, b: Jet, weighted: bool = False) -> Jet:
    return [_coefficient(a, b, bits, weighted) for bits in range(len(a))]


def _parts(jet: Jet) -> list[Array]:
    return [part for number in jet for part in number]


def _from_parts(parts: Sequence[Array]) -> Jet:
    return list(map(Extended, parts[::2], parts[1::2]))


def _jet(x: Array, vs: Sequence[Array], order: int) -> Jet:
    given = {0: x} | {1 << i: v for i, v in enumerate(vs)}
    return [extended(given.get(bits, namespace(x).zeros_like(x))) for bits in range(1 << order)]


def _running_product(jet: Jet) -> Jet:
    def combine(earlier: list[Array], later: list[Array]) -> list[Array]:
        return _parts(_times(_from_parts(earlier), _from_parts(later)))

    return _from_parts(routines.scan(combine, _parts(jet)))


def _compose(earlier: list[Array], later: list[Array]) -> list[Array]:
    """Compose two maps s -> a s + b. Each is given as the parts of the jet a, then those of b."""
    half = len(earlier) // 2
    a, b, c, d = map(_from_parts, (earlier[:half], earlier[half:], later[:half], later[half:]))
    return _parts([*_times(c, a), *map(_plus, _times(c, b, weighted=True), d)])


def _delayed(x: Array, vs: Sequence[Array]) -> Jet:
    """The jet of the factors, shifted one place to the right, with 1 as the first factor."""
    xp = namespace(x)
    x = xp.concat([xp.ones_like(x[..., :1]), x[..., :-1]], axis=-1)
    vs = [xp.concat([xp.zeros_like(v[..., :1]), v[..., :-1]], axis=-1) for v in vs]
    return _jet(x, vs, len(vs))


def push(x: Array, *vs: Array) -> Array:
    """The derivative of the running product of `x` along all of `vs`."""
    return cast(_running_product(_jet(x, vs, len(vs)))[-1].rounded(), x.dtype)


def pull(x: Array, w: Array, *vs: Array) -> Array:
    """The gradient of Σ w push(x, *vs).

    Entry i is the product of the factors before i, times s_i = w_i + x_(i+1) s_(i+1).
    """
    flip = functools.partial(namespace(x).flip, axis=-1)
    before = _running_product(_delayed(x, vs))
    maps = _delayed(flip(x), [flip(v) for v in vs]) + _jet(flip(w), (), len(vs))
    composed = routines.scan(_compose, _parts(maps))
    s = _from_parts([flip(part) for part in composed[len(maps) :]])
    return cast(_coefficient(before, s, len(s) - 1, weighted=True).rounded(), x.dtype)
