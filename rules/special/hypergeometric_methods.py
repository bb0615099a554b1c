"""The ways to compute ₁F₁ and ₂F₁, in the order in which to try them.

Each takes vectors of jets, and gives an infinite error where it does not apply. The conditions only
save time: it is the error that decides whether a result is used.
"""

import decimal
import functools
import math
from collections.abc import Callable

import numpy as np

from rules.special.balls import Jet, assemble, combine, epsilon, only, where
from rules.special.hypergeometric_series import (
    TERMS,
    degree,
    gamma_ratio,
    has_converged,
    is_moderate,
    series,
)

Method = Callable[..., Jet]
_STEPS = 4096
"""The most steps along the differential equation, and the most that are held at a time."""
_DIGIT_STEPS = 512 * 40
"""In `Decimal`s, the most steps times digits."""


def _sum(*args: Jet) -> Jet:
    return series(args[:-2], args[-2:-1], args[-1])


def _near_zero(*args: Jet) -> Jet:
    return only((abs(args[-1].rough) <= 0.5) | (degree(*args[:-2]) <= TERMS), _sum, *args)


def _confluent(a: Jet, b: Jet, x: Jet) -> Jet:
    return only(x.rough.real > -np.maximum(b.rough, 4), _sum, a, b, x)


def _kummer(a: Jet, b: Jet, x: Jet) -> Jet:
    """M(a, b, x) = exp(x) M(b - a, b, -x)."""
    return only(x.rough.real < 0, lambda a, b, x: x.exp() * _sum(b.plus(-a), b, -x), a, b, x)


def _far(a: Jet, b: Jet, x: Jet) -> Jet:
    """The expansion for large z = ±x, Re z ≥ 0. With p + q = b, exp(-z) M(p, b, z) / Γ(b) is

        z^-q ₂F₀(1 - p, q; 1 / z) / Γ(p) + exp(-z) (-z)^-p ₂F₀(p, 1 - q; -1 / z) / Γ(q).

    Near the real axis the second term changes its phase, and counts as error.
    """

    def expansion(a: Jet, b: Jet, x: Jet) -> Jet:
        negative, rest = x.rough.real < 0, b.plus(-a)
        p, q, z = where(negative, rest, a), where(negative, a, rest), where(negative, -x, x)
        r, log = x.full(1) / z, z.log()
        # A larger exponent would overflow even a Decimal, and the result is infinite either way.
        growth = x.full(np.where(negative, 0, np.where(x.rough.real > 1e15, 1e15, x.rough)))
        decay = x.full(np.where(negative, x.rough, 0))
        first = gamma_ratio([b], [p], growth - q * log) * series([(-p).plus(1), q], [], r)
        is_oblique = abs(x.rough.imag) > abs(x.rough.real) / 2
        log = (-z).log() if np.iscomplexobj(x.rough) else log
        second = gamma_ratio([b], [q], decay - p * log) * series([p, (-q).plus(1)], [], -r)
        rough = first.blurred(second.sizes(2 * math.pi**second.order))
        return where(is_oblique, first + second, rough) if is_oblique.any() else rough

    is_far = (abs(x.rough) > 100) | (abs(x.rough.imag) > 50)
    applies = is_far & is_moderate(a.rough, b.rough, b.rough - a.rough)
    return only(applies, expansion, a, b, x)


def _pfaff(method: Method) -> Method:
    """Extend a method that also takes u = 1 - x, and needs |u| ≤ 1, to every other x.

    F(a, b, c, x) = (1 - x)^-a F(a, c - b, c, x / (x - 1)).
    """

    def extended(a: Jet, b: Jet, c: Jet, x: Jet) -> Jet:
        outside, u = abs(x.rough) ** 2 > 2 * x.rough.real, (-x).plus(1)
        if not outside.any():
            return method(a, b, c, x, u)
        w, v = where(outside, -x / u, x), where(outside, x.full(1) / u, u)
        factor = where(outside, (-a * u.log()).exp(), x.full(1))
        return factor * method(a, where(outside, c.plus(-b), b), c, w, v)

    return lambda a, b, c, x: only((x.rough.real < 1) | (x.rough.imag != 0), extended, a, b, c, x)


def _gauss(a: Jet, b: Jet, c: Jet, x: Jet, u: Jet, *, reach: float) -> Jet:
    """The power series. Where c - a - b is large, its terms fall quickly even near 1."""
    is_steep = (c.rough - a.rough - b.rough > 20) & (abs(x.rough) < 1 - 1e-14)
    return only((abs(x.rough) <= reach) | is_steep | (degree(a, b) <= TERMS), _sum, a, b, c, x)


def _euler(a: Jet, b: Jet, c: Jet, x: Jet, u: Jet, *, reach: float) -> Jet:
    """F(a, b, c, x) = u^(c - a - b) F(c - a, c - b, c, x)."""
    return ((c - a - b) * u.log()).exp() * _gauss(c.plus(-a), c.plus(-b), c, x, u, reach=reach)


def _regular_part(a: Jet, b: Jet, c: Jet) -> Jet:
    """Γ(c) Γ(c - a - b) / (Γ(c - a) Γ(c - b)), which is F at 1 if that is finite."""
    return gamma_ratio([c, c.plus(-a).plus(-b)], [c.plus(-a), c.plus(-b)], a.full(0))


def _at_one(a: Jet, b: Jet, c: Jet, x: Jet) -> Jet:
    is_finite = c.plus(-a).plus(-b).rough > 0
    applies = (x.rough == 1) & is_finite & is_moderate(*[v.rough for v in (c, c - a, c - b)])
    return only(applies, _regular_part, a, b, c)


def _near_one(a: Jet, b: Jet, c: Jet, x: Jet, u: Jet) -> Jet:
    """The connection formula, in powers of u. Its two terms have poles where c - a - b is whole."""

    def connection(a: Jet, b: Jet, c: Jet, s: Jet, u: Jet) -> Jet:
        regular = _regular_part(a, b, c) * _sum(a, b, (-s).plus(1), u)
        singular = gamma_ratio([c, -s], [a, b], s * u.log())
        return regular + singular * _sum(c.plus(-a), c.plus(-b), s.plus(1), u)

    s = c.plus(-a).plus(-b)
    is_apart = abs(s.rough - np.rint(s.rough)) > float(epsilon(s.parts[0].value)) ** 0.15
    applies = is_apart & is_moderate(*[v.rough for v in (a, b, c, c - a, c - b, s, -s)])
    return only((abs(u.rough) < 0.5) & applies, connection, a, b, c, s, u)


def _transfer(a: Jet, b: Jet, c: Jet, u: Jet, end: Jet) -> Jet:
    """The matrices, on the two leading axes, that take (F, u dF/du) from u to `end`.

    They are Taylor series, from u (1 - u) F'' + (a + b + 1 - c - (a + b + 1) u) F' = a b F.
    """
    h, x = end - u, -u + 1
    scale = h / (u * x)
    drift, bend, square = (c - (a + b + 1) * x) * scale, (u - x) * scale, h * scale
    before, term = _stack(u.full(1), u.full(0)), _stack(u.full(0), h / u)
    value, slope = before + term, term
    for k in range(TERMS):
        pull = (a + k) * (b + k) * square / (k + 1)
        before, term = term, pull * before + (drift + bend * k) * term
        slope, term = slope + term, term / (k + 2)
        value = value + term
        if k % 4 == 3:
            # The steps are so short that the terms have long been falling by a half or more.
            tail = _stack(before, term).sizes(4 * (k + 2))
            tail = {key: size.sum(axis=0) for key, size in tail.items()}
            if (has_converged(value, tail) & has_converged(slope, tail)).all():
                break
    return _stack(value.blurred(tail), slope.blurred(tail) * (end / h))


def _stack(*jets: Jet) -> Jet:
    return combine(lambda *xs: np.stack(xs), *jets)


def _integrate(count: int, a: Jet, b: Jet, c: Jet, u: Jet) -> Jet:
    """F at 1 - u from its series at 1/2, in `count` geometric steps, which is a power of 2."""
    nodes = Jet.of(0.5 * (2 * u.rough) ** (np.arange(count)[:, None] / count), u.dtype)
    ends = combine(lambda inner, last: np.concatenate([inner[1:], last[None]]), nodes, u)
    M = _transfer(a, b, c, nodes, ends)
    # A product by halves overstates the error less than one from left to right.
    for _ in range(count.bit_length() - 1):
        later, earlier = M[:, :, 1::2], M[:, :, ::2]
        M = later[:, :1] * earlier[:1] + later[:, 1:] * earlier[1:]
    half = u.full(0.5)
    slope = -a * b / c * half * _sum(a.plus(1), b.plus(1), c.plus(1), half)
    return M[0, 0, 0] * _sum(a, b, c, half) + M[0, 1, 0] * slope


def _continued(a: Jet, b: Jet, c: Jet, x: Jet, u: Jet) -> Jet:
    """Along the differential equation, to which a whole c - a - b is nothing special."""
    p, q, r = a.rough, b.rough, c.rough
    rate = np.max([abs(r - p - q), abs(r), 2 * np.sqrt(abs(p * q))], axis=0)
    # More digits bear the cancellation in a longer step, and make each step dearer.
    digits = decimal.getcontext().prec
    stride, most = (digits / 5, _DIGIT_STEPS // digits) if u.dtype == object else (2, _STEPS)
    # A path that turns passes nearer to the singular point x = 0, and needs shorter steps.
    length = abs(np.log(2 * u.rough)) + 3 * abs(np.angle(u.rough))
    counts = np.exp2(np.ceil(np.log2(length * np.maximum(2, rate / stride))))
    applies = (abs(x.rough) > 0.75) & (counts <= most)

    def grouped(*args: Jet) -> Jet:
        pieces = []
        for count in map(int, np.unique(counts[applies])):
            group = np.flatnonzero(counts[applies] == count)
            for places in np.array_split(group, math.ceil(group.size * count / _STEPS)):
                pieces.append((places, _integrate(count, *[v[places] for v in args])))
        return assemble(pieces)

    return only(applies, grouped, a, b, c, u)


def _both_series(reach: float) -> list[Method]:
    return [_pfaff(functools.partial(f, reach=reach)) for f in (_gauss, _euler)]


CONFLUENT: list[Method] = [_near_zero, _far, _kummer, _confluent]
GAUSS: list[Method] = [
    _near_zero,
    _at_one,
    *_both_series(0.8),
    _pfaff(_near_one),
    *_both_series(0.98),
    _pfaff(_continued),
    *_both_series(0.995),
]
