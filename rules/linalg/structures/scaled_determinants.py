"""Determinants as a mantissa and a power of two.

The determinant of a structure is a product, whose factors may be out of range where it is not. The
exponent is a constant, so derivatives pass through the mantissa alone, even where that is 0.
"""

import functools
import math
from typing import Any, NamedTuple

from rules import base
from rules._internal import log2_size, quiet
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Map,
    Reverse,
    cast,
    frule,
    ignore_derivatives,
    is_complex,
    like,
    namespace,
    partials,
    primitive,
    real_dtype,
    rrule,
    strong_product,
    untraced,
    widened,
)
from rules.linalg.determinants.determinant import det, det_by_factors
from rules.linalg.determinants.log_determinants import slogdet
from rules.linalg.matrices import diagonal_of
from rules.linalg.structures.conversions import factorize, in_dtype, one_like
from rules.linalg.structures.factorized import DenseLU, Factorized

_RUN = 64
"""The product of so many mantissas is always in range."""


class Scaled(NamedTuple):
    mantissa: Array
    exponent: Array


def _rounded(x: Array) -> Array:
    xp = namespace(x)
    return cast(xp.round(x), xp.int32)


def _ldexp(x: Array, e: Array) -> Array:
    if is_complex(x):
        return base.complex(base.ldexp(base.real(x), e), base.ldexp(base.imag(x), e))
    return base.ldexp(x, e)


@quiet
def scaled(x: Array, exponent: Any = 0) -> Scaled:
    """x 2^exponent, with a mantissa between 0.7 and 1.5 in size."""
    x = in_dtype(x, widened(one_like(x)).dtype)
    e = _rounded(log2_size(ignore_derivatives(untraced(x))))
    return Scaled(_ldexp(x, -e), e + exponent)


@primitive
def _restored(m: Array, e: Array) -> Array:
    """m 2^e, whose pullback is NaN where underflow may have lost a gradient that is in range."""
    return _ldexp(m, e)


def _in_mantissa(y: Array, m: Array, e: Array) -> Map:
    """The cotangent of m is 2^e y_bar, and the factors' own scales multiply it only later.

    So it may underflow although the gradient would not. The slope of m is at most a product of
    two floats, so below the cube of the smallest normal number a gradient of 0 is right.
    """

    def pull(y_bar: Array) -> Array:
        xp = namespace(e)
        lowest = math.frexp(xp.finfo(real_dtype(untraced(m))).smallest_normal)[1]
        marks = xp.where((e < lowest) & (e > 3 * lowest), math.nan, 0.0)
        return _restored(y_bar, e) + strong_product(y_bar, like(marks, one_like(m)))

    return Map(lambda m_dot: _restored(m_dot, e), pull)


partials(_restored, _in_mantissa, None)


def unscaled(x: Scaled, A: Any) -> Array:
    """The number itself, in the precision of A."""
    return in_dtype(_restored(*x), one_like(A).dtype)


def times(a: Scaled, b: Scaled) -> Scaled:
    return scaled(base.multiply(a.mantissa, b.mantissa), a.exponent + b.exponent)


def power(a: Scaled, n: int) -> Scaled:
    def few(n: int) -> Scaled:
        # The rule of `pow` takes logarithms, which a complex 0 does not have.
        copies = base.broadcast_to(a.mantissa[..., None], (*a.mantissa.shape, n))
        return scaled(base.prod(copies, axis=-1), a.exponent * n)

    return few(n) if n <= _RUN else times(power(few(_RUN), n // _RUN), few(n % _RUN))


def scaled_product(x: Array) -> Scaled:
    """The product along the last axis."""
    (m, e), n = scaled(x), x.shape[-1]
    total = namespace(e).sum(e, axis=-1, dtype=e.dtype)
    if n <= _RUN:
        return scaled(base.prod(m, axis=-1), total)
    runs = base.reshape(m[..., : n - n % _RUN], (*m.shape[:-1], n // _RUN, _RUN))
    m, e = scaled_product(base.concat([base.prod(runs, axis=-1), m[..., n - n % _RUN :]], -1))
    return Scaled(m, e + total)


@primitive
def product_in_range(x: Array) -> Array:
    """`prod` along the last axis, with no overflow or underflow in a partial product.

    It takes the rules of `prod`, which avoid those already.
    """
    return unscaled(scaled_product(x), x)


@rrule.register(product_in_range)
def _(x: Array) -> Reverse:
    return product_in_range(x), rrule(base.prod, x, axis=-1)[1]


@frule.register(product_in_range)
def _(dots: Dots, x: Array) -> Forward:
    return product_in_range(x), frule(dots, base.prod, x, axis=-1)[1]


@functools.singledispatch
def scaled_det(A: Any) -> Scaled:
    F = factorize(A)
    return scaled(det(A)) if type(F) is type(A) else scaled_det(F)


@scaled_det.register(Factorized)
@quiet
def by_logarithm(A: Any) -> Scaled:
    sign, size = slogdet(A)
    bits = widened(ignore_derivatives(untraced(size))) / math.log(2)
    xp = namespace(bits)
    bits = xp.round(xp.where(xp.isfinite(bits), bits, 0))
    return scaled(sign * base.exp(size - bits * math.log(2)), _rounded(bits))


@scaled_det.register
@quiet
def _(A: DenseLU) -> Scaled:
    """To scale a column of the matrix is to scale that of U, and leaves the pivoting as it is."""
    lu, pivots = untraced(A.factors)
    xp, bits = namespace(lu), log2_size(diagonal_of(lu))
    totals = _rounded(xp.cumulative_sum(bits, axis=-1, include_initial=True))
    e = (totals[..., :-1] - totals[..., 1:])[..., None, :]
    factors = xp.tril(lu, k=-1) + _ldexp(xp.triu(lu), e), pivots
    M = _ldexp(in_dtype(A.matrix, lu.dtype), e)
    return scaled(det_by_factors(M, factors=factors), totals[..., -1])
