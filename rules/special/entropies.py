"""Products with a logarithm, and the relative exponential: removable singularities at 0."""

import itertools
import math

from rules._internal import routines, surely_finite
from rules.authoring import (
    Array,
    Numeric,
    elementwise,
    is_complex,
    namespace,
    real_part,
    strong_quotient,
    with_repair,
)
from rules.base.elementwise.exponentials import log, log1p
from rules.special.evaluation import evaluate, horner, is_single, require_real


@elementwise(lambda _, x, y: log(y), lambda _, x, y: strong_quotient(x, y))
def xlogy(x: Numeric, y: Numeric, /) -> Numeric:
    """x log y.

    The slopes are log y and x / y. Where x is 0, so are the value and the slope in y.
    """
    return evaluate(lambda x, y: _weighted(x, y, log(y)), x, y)


@elementwise(lambda _, x, y: log1p(y), lambda _, x, y: strong_quotient(x, 1 + y))
def xlog1py(x: Numeric, y: Numeric, /) -> Numeric:
    """x log(1 + y).

    The slopes are log(1 + y) and x / (1 + y). Where x is 0, so are the value and the slope in y.
    """
    return evaluate(lambda x, y: _weighted(x, y, log1p(y)), x, y)


@elementwise(lambda y, x: -1 - log(x))
def entr(x: Numeric, /) -> Numeric:
    """-x log x, for real input.

    Its slope is -1 - log x. At 0 it is 0 with infinite slope, and below that -inf with slope NaN.
    """
    require_real("entr", x)
    return evaluate(lambda x: namespace(x).where(x < 0, -math.inf, xlogy(-x, x)), x)


@elementwise(lambda y, x: _moment(x, n=1))
def exprel(x: Numeric, /) -> Numeric:
    """(exp(x) - 1) / x, which is smooth through 0, where it is 1.

    Its slope is (exp(x) - y) / x. Near 0, derivatives of every order come from the series.
    """
    return evaluate(_moment, x, n=0)


def _weighted(x: Array, y: Array, logarithm: Array) -> Array:
    def masked(x: Array, y: Array, logarithm: Array) -> Array:
        if surely_finite(y):
            return routines.zero_with(x, x * logarithm)
        return namespace(x).where((x == 0) & (y == y), 0, x * logarithm)

    return with_repair(
        lambda x, y, logarithm: x * logarithm, masked, x, y, logarithm, entrywise=True
    )


@elementwise(lambda y, x, *, n: _moment(x, n=n + 1))
def _moment(x: Array, *, n: int) -> Array:
    """The n-th derivative of `exprel`: the integral of tⁿ exp(xt) over t from 0 to 1."""
    xp, radius, eps = namespace(x), max(n, 1), 1e-8 if is_single(x) else 1e-17
    powers = itertools.takewhile(lambda k: radius**k > eps * math.factorial(k), itertools.count())
    series = horner([1 / (math.factorial(k) * (n + k + 1)) for k in powers], x)
    # Integration by parts, with a factor held back so that nothing overflows early.
    rising = real_part(x) > 0
    exponential = xp.exp(xp.where(rising, x / 2, x))
    held = xp.where(rising, exponential, 1)
    total = (exponential - 1 / held) / x
    for k in range(1, n + 1):
        total = (exponential - k * total) / x
    far = total * held if is_complex(x) else xp.where(held == math.inf, held, total * held)
    return xp.where(xp.abs(x) < radius, series, far)
