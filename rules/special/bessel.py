"""Modified Bessel functions of the first kind, of real input."""

import functools
import math

from rules._internal import routines
from rules.authoring import Array, Numeric, elementwise, namespace
from rules.special.evaluation import evaluate, horner, is_single, library_kernel, require_real


@elementwise(lambda y, x: i1(x))
def i0(x: Numeric, /) -> Numeric:
    """The modified Bessel function of order 0, for real input. Its slope is i1(x)."""
    require_real("i0", x)
    return evaluate(lambda x: _unscaled(i0e(x), x), x)


@elementwise(lambda y, x: _i0_derivative(x, n=2))
def i1(x: Numeric, /) -> Numeric:
    """The modified Bessel function of order 1, for real input.

    Its slope is i0(x) - y / x. Near 0, derivatives of every order come from the series.
    """
    require_real("i1", x)
    return evaluate(lambda x: _unscaled(i1e(x), x), x)


@elementwise(lambda y, x: _scaled_derivative(x, order=0, n=1))
def i0e(x: Numeric, /) -> Numeric:
    """exp(-|x|) i0(x), for real input.

    Its slope is i1e(x) - sign(x) y, in a form that does not cancel as x grows. At the kink at 0
    that is 0.
    """
    return library_kernel("i0e", x)


@elementwise(lambda y, x: _scaled_derivative(x, order=1, n=1))
def i1e(x: Numeric, /) -> Numeric:
    """exp(-|x|) i1(x), for real input.

    Its slope is i0e(x) - y (sign(x) + 1 / x), in a form that does not cancel as x grows. At 0 that
    is 1/2, and the curvature, which jumps, is 0.
    """
    return library_kernel("i1e", x)


def _unscaled(y: Array, x: Array) -> Array:
    """y exp(|x|), which is in range a little longer than the exponential."""
    xp = namespace(x)
    half = xp.exp(xp.abs(x) / 2)
    return xp.where(xp.isinf(x), xp.copysign(half, y), y * half * half)


@functools.cache
def _in_i0_and_i1(n: int) -> tuple[list[int], list[int]]:
    """The polynomials p and q in 1/x for which the n-th derivative of i0 is p i0 + q i1."""
    if n == 0:
        return [1], [0]
    p, q = _in_i0_and_i1(n - 1)
    return (
        [b - (k - 1) * a for k, (a, b) in enumerate(zip([0, *p], [*q, 0]))],
        [a - k * b for k, (a, b) in enumerate(zip([*p, 0], [0, *q]))],
    )


@elementwise(lambda y, x, *, n: _i0_derivative(x, n=n + 1))
def _i0_derivative(x: Array, *, n: int) -> Array:
    xp, first = namespace(x), (n + 1) // 2
    powers = range(first, first + n + (6 if is_single(x) else 11))
    near = horner([math.perm(2 * k, n) / (4**k * math.factorial(k) ** 2) for k in powers], x * x)
    p, q = _in_i0_and_i1(n)
    far = _unscaled(horner(p, 1 / x) * i0e(x) + horner(q, 1 / x) * i1e(x), x)
    return xp.where(xp.abs(x) < n, near * x if n % 2 else near, far)


@functools.cache
def _asymptotic_series(order: int, n: int, count: int) -> list[float]:
    """Hankel's series in 1/x, differentiated n times, less its factor x^-(n + 1/2)."""
    c, coefficients = (2 * math.pi) ** -0.5, []
    for k in range(count):
        coefficients.append(c * math.prod(-(k + j + 0.5) for j in range(n)))
        c *= ((2 * k + 1) ** 2 - 4 * order**2) / (8 * (k + 1))
    return coefficients


@elementwise(lambda y, x, *, order, n: _scaled_derivative(x, order=order, n=n + 1))
def _scaled_derivative(x: Array, *, order: int, n: int) -> Array:
    """The n-th derivative of `i0e` or `i1e`, whose formulas in those two cancel as x grows.

    For x > 0 it is the mean over an angle t of cos(order t) wⁿ exp(xw), with w = cos t - 1. The
    midpoint rule converges fast on that, until the asymptotic series takes over.
    """
    xp, limit = namespace(x), (11 if is_single(x) else 24) + n
    size, count, near = xp.abs(x), limit + 2, 0
    for j in range(count):
        t = math.pi * (j + 0.5) / count
        w = -2 * math.sin(t / 2) ** 2
        near = near + math.cos(order * t) * w**n / count * xp.exp(size * w)
    far = horner(_asymptotic_series(order, n, limit), 1 / size) * size ** -(n + 0.5)
    y = xp.where(size < limit, near, far)
    return y * routines.unit(x) if (order + n) % 2 else y
