"""The logarithm of the gamma function, its derivatives, and sums of them."""

import math
import operator

import numpy as np

from rules._internal import LIBRARY, library_of
from rules.authoring import Array, Numeric, elementwise, kind, like, namespace, promote
from rules.special import gamma_kernels
from rules.special.evaluation import evaluate, library_kernel, require_real


@elementwise(lambda y, x: digamma(x))
def gammaln(x: Numeric, /) -> Numeric:
    """log |Γ(x)|, for real input.

    Its slope is digamma(x), which is NaN at the negative integers.
    """
    return library_kernel("gammaln", x)


@elementwise(lambda y, x: polygamma(1, x))
def digamma(z: Numeric, /) -> Numeric:
    """ψ, the derivative of log Γ. Its slope is polygamma(1, z)."""
    return library_kernel("digamma", z, gamma_kernels.complex_digamma)


@elementwise(None, lambda y, n, x: polygamma(n + 1, x), types=[Numeric, Numeric])
def polygamma(n: Numeric, x: Numeric) -> Numeric:
    """The n-th derivative of `digamma`. Its slope is polygamma(n + 1, x).

    n is an integer or an array of them, with no derivative. A negative n raises if it is a number,
    and gives NaN if it is in an array.
    """
    if kind(n) != "i":
        raise TypeError("polygamma: the order n must be an integer, or an array of integers")
    if LIBRARY[type(n)] and not isinstance(n, np.integer):
        return evaluate(_polygamma_of_orders, _beside(x, n), n=n)
    if n < 0:
        raise ValueError(f"polygamma: the order n must not be negative, but is {n}")
    return evaluate(gamma_kernels.higher_polygamma, x, n=int(n)) if n else digamma(x)


@elementwise(lambda y, a, b: _drop(a, b, n=0), lambda y, a, b: _drop(b, a, n=0))
def betaln(a: Numeric, b: Numeric, /) -> Numeric:
    """log |Γ(a) Γ(b) / Γ(a + b)|, for real input.

    The slope in a is ψ(a) - ψ(a + b). Neither it nor the value cancels when b is much less than a.
    """
    require_real("betaln", a, b)
    return evaluate(gamma_kernels.log_beta, a, b)


@elementwise(lambda y, a, d: sum(digamma(_in_domain(a, d) - j / 2) for j in range(d)), None)
def multigammaln(a: Numeric, d: int) -> Numeric:
    """The logarithm of the gamma function of dimension d, for real a; NaN unless a > (d - 1)/2.

    Its slope is the sum of digamma(a - j/2) for j from 0 to d - 1.
    """
    require_real("multigammaln", a)
    if not isinstance(d, int | np.integer):
        raise TypeError(f"multigammaln: the dimension d must be an int, not {type(d).__name__}")
    if d < 1:
        raise ValueError(f"multigammaln: the dimension d must be positive, but is {d}")
    return evaluate(_multigammaln, a, d=operator.index(d))


def _in_domain(a: Array, d: int) -> Array:
    # Adding NaN, unlike selecting it, carries it into the higher derivatives.
    xp = namespace(a)
    return a + xp.where(a > (int(d) - 1) / 2, xp.zeros_like(a), math.nan)


def _multigammaln(a: Array, d: int) -> Array:
    a = _in_domain(a, d)
    return sum(gammaln(a - j / 2) for j in range(d)) + d * (d - 1) / 4 * math.log(math.pi)


def _beside(x: Numeric, n: Array) -> Array:
    """`x` in the library of the array of orders, but in its own precision."""
    return x if library_of(x, n) == library_of(x) else promote(x, n)[0]


def _polygamma_of_orders(x: Array, n: Array) -> Array:
    xp = namespace(x)
    n, x = xp.broadcast_arrays(like(n, x), x)
    lowest = xp.where(n == 0, digamma(x), math.nan)
    return xp.where(n > 0, gamma_kernels.higher_polygamma(x, n), lowest)


@elementwise(
    lambda y, a, b, *, n: _drop(a, b, n=n + 1), lambda y, a, b, *, n: -polygamma(n + 1, a + b)
)
def _drop(a: Array, b: Array, *, n: int) -> Array:
    """ψₙ(a) - ψₙ(a + b)."""
    xp = namespace(a, b)
    right, left = (a > 0) & (a + b > 0), (a < 0) & (a + b < 0)
    # This close to b = 0 the drop is linear in b, and lifting b keeps its terms from underflowing.
    eps = float(xp.finfo(a.dtype).eps)
    lift = xp.where(right & (xp.abs(b) < a * eps**3), 1 / eps, xp.ones_like(b))
    y = (
        gamma_kernels.polygamma_drop(xp.where(left, 1 - a, a), xp.where(left, -b, b * lift), n)
        / lift
    )
    plain = polygamma(n, a) - polygamma(n, a + b)
    if n < 2:
        # The reflection formula, with its two cotangents over one denominator, and its slope.
        s, t = math.pi * (a - xp.round(a)), math.pi * (b - xp.round(b))
        reflected = y - (poles := math.pi / xp.sin(s) * (xp.sin(t) / xp.sin(s + t)))
        if n:
            reflected = poles * math.pi / xp.sin(s) * (xp.sin(2 * s + t) / xp.sin(s + t)) - y
        plain = xp.where(left, reflected, plain)
    return xp.where(right & (b < math.inf), y, plain)
