"""Elementary functions of symbols, as polynomials that run in vector instructions.

Each is within 3 ulp over the whole range, and treats NaN, infinities, subnormal numbers and signed
zeros as C does.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends.symbolic.graph import INT32, INT64, Node, captured, clock, results
from rules.backends.symbolic.symbols import (
    Symbol,
    apply,
    convert,
    default_float,
    from_libm,
    intrinsic,
    record,
    where,
)

sqrt, copysign, fma, rint = map(intrinsic, ["sqrt", "copysign", "fmuladd", "roundeven"])

_LOG_2 = {
    4: (0.693359375, -2.12194440054690583e-4),
    8: (0.6931471803691238, 1.9082149292705877e-10),
}
"""By the size of the dtype: a head whose product with any exponent is exact, and the rest."""


def floating(x: Symbol) -> Symbol:
    return x if x.dtype.kind == "f" else convert(x, default_float())


def _is_single(x: Symbol) -> bool:
    return x.dtype.itemsize == 4


def _horner(coefficients: Sequence[float], x: Symbol) -> Symbol:
    total: Any = coefficients[-1]
    for c in coefficients[-2::-1]:
        total = fma(total, x, c)
    return total


def _bits(x: Symbol) -> Symbol:
    return record("bitcast", INT32 if _is_single(x) else INT64, x)


def _clipped(x: Symbol, low: float, high: float) -> Symbol:
    x = where(x < low, low, x)
    return where(x > high, high, x)


def _shift(x: Symbol) -> float:
    """Adding this rounds a number to a whole n, and leaves the exponent of 2ⁿ in the last bits."""
    info = np.finfo(x.dtype)
    return 1.5 * 2.0**info.nmant + info.maxexp - 1


def _power_of_two(shifted: Symbol) -> Symbol:
    """2ⁿ, from n plus `_shift`, for a whole n in the normal range."""
    return record("bitcast", shifted.dtype, _bits(shifted) << np.finfo(shifted.dtype).nmant)


def _reduced(x: Symbol) -> tuple[Symbol, Symbol]:
    """A whole n plus `_shift`, and p, with exp(x) = 2ⁿ (1 + p)."""
    head, rest = _LOG_2[x.dtype.itemsize]
    shifted = fma(x, 1 / math.log(2), _shift(x))
    n = shifted - _shift(x)
    r = fma(n, -rest, fma(n, -head, x))
    taylor = [1 / math.factorial(k) for k in range(2, 8 if _is_single(x) else 14)]
    return shifted, fma(r * r, _horner(taylor, r), r)


def _usually(flags: Symbol, usual: Symbol, general: Callable[[], Symbol]) -> Symbol:
    """`general()`, which equals `usual` where flagged, and is skipped if a whole vector is."""
    start, y = clock(), general()

    def entry(flag: Node, a: Node, b: Node) -> Node:
        outer = captured([b], start) or []
        return results(Node("branch", None, [flag, a, *outer], (flag, [a], [b])), [a])[0]

    return y.with_nodes(np.frompyfunc(entry, 3, 1)(flags.nodes, usual.nodes, y.nodes))


def exp(x: Symbol, times: float = 1.0) -> Symbol:
    """exp(x), `times` a power of two that is applied before the result can overflow."""
    x = floating(x)
    low, normal, high = (-105.0, 86.0, 90.0) if _is_single(x) else (-747.0, 707.0, 711.0)
    shifted, p = _reduced(x)
    shifted = shifted if times == 1 else shifted + math.log2(times)

    def in_two_steps() -> Symbol:
        half = rint((shifted - _shift(x)) * 0.5)
        # Some processors take a hundred cycles to underflow, so a result that must be 0 skips that.
        first = where(x < low, 0.0, _power_of_two(half + _shift(x)))
        y = fma(p, first, first) * _power_of_two(shifted - half)
        return where(x < low, 0.0, where(x > high, math.inf, y))

    scale = _power_of_two(shifted)
    return _usually(abs(x) < normal, fma(p, scale, scale), in_two_steps)


def expm1(x: Symbol) -> Symbol:
    x = floating(x)
    shifted, p = _reduced(_clipped(x, -40.0, 89.0 if _is_single(x) else 710.0))
    half = _power_of_two(shifted - 1)
    return where(shifted == _shift(x), copysign(p, x), fma(half, p, half - 0.5) * 2)


def _split(x: Symbol, least: float) -> tuple[Symbol, Symbol]:
    """m and an integer e with x = m 2ᵉ and least ≤ m < 2 least, for a finite positive x."""
    info = np.finfo(x.dtype)
    is_subnormal, shift = x < float(info.smallest_normal), info.nmant + 1
    bits = _bits(x * where(is_subnormal, convert(2.0**shift, x.dtype), 1.0))
    e = (bits - _bits(convert(least, x.dtype))) >> info.nmant
    m, e = record("bitcast", x.dtype, bits - (e << info.nmant)), convert(e, INT32)
    return m, where(is_subnormal, e - shift, e)


def frexp(x: Symbol) -> tuple[Symbol, Symbol]:
    m, e = _split(abs(x), 0.5)
    is_ordinary = (x != 0) & (abs(x) < math.inf)
    return where(is_ordinary, copysign(m, x), x), where(is_ordinary, e, 0)


def _log(x: Symbol, correction: Any) -> Symbol:
    """log(x) plus a small correction, from log(1 + f) = 2 atanh(s) with s = f / (2 + f)."""
    (m, e), (head, rest) = _split(x, math.sqrt(0.5)), _LOG_2[x.dtype.itemsize]
    e, f = convert(e, x.dtype), m - 1
    s = f / (2 + f)
    z = s * s
    tail = z * _horner([2 / k for k in range(3, 11 if _is_single(x) else 23, 2)], z)
    y = fma(e, head, f + fma(s, tail - f, fma(e, rest, correction)))
    return where((x > 0) & (x < math.inf), y, where(x == 0, -math.inf, where(x < 0, math.nan, x)))


def log(x: Symbol) -> Symbol:
    return _log(floating(x), 0.0)


def log1p(x: Symbol) -> Symbol:
    x = floating(x)
    u = 1 + x
    return where(u == 1, x, _log(u, (x - (u - 1)) / u))


def tanh(x: Symbol) -> Symbol:
    t = expm1(2 * _clipped(abs(floating(x)), 0.0, 20.0))
    return copysign(t / (t + 2), x)


def cosh(x: Symbol) -> Symbol:
    half = exp(abs(x), 0.5)
    return half + 0.25 / half


def sinh(x: Symbol) -> Symbol:
    size = abs(floating(x))
    t = expm1(size)
    return copysign(where(size > 20, exp(size, 0.5), (t + t / (t + 1)) * 0.5), x)


def asinh(x: Symbol) -> Symbol:
    size = abs(floating(x))
    is_large, square = size > 1e9, size * size
    y = log1p(where(is_large, size - 1, size + square / (1 + sqrt(1 + square))))
    return copysign(where(is_large, y + math.log(2), y), x)


def hypot(x: Any, y: Any) -> Symbol:
    """Outside the range in which squares are safe, both are scaled by a power of two."""
    larger = apply("intrinsic", abs(x), abs(y), data="maxnum", floating=True)
    edge = np.finfo(larger.dtype).maxexp // 4
    up, down = (convert(2.0**k, larger.dtype) for k in (edge * 11 // 4, -(edge * 11 // 4)))
    is_large, is_small = larger > 2.0**edge, larger < 2.0**-edge
    unit = where(is_large, down, where(is_small, up, 1.0))
    a, b = x * unit, y * unit
    length = sqrt(fma(a, a, b * b)) * where(is_large, up, where(is_small, down, 1.0))
    return where(larger == math.inf, math.inf, length)


def pow(x: Any, y: Any) -> Symbol:
    """Small whole powers are products. Others call the C library."""
    if isinstance(y, int | float) and (x.dtype.kind == "f" or (type(y) is int and y > 0)):
        if y in (1, 2, 3, 4):
            square = x * x
            return (x, square, square * x, square * square)[int(y) - 1]
        if y == 0:
            return where(True, 1, x)
        if y == -1:
            return 1 / x
        if y == 0.5:
            return sqrt(x)
    return from_libm("pow")(x, y)
