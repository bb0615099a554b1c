"""The complete elliptic integrals, differentiable to any order.

They are π/2 times the hypergeometric function F(a, 1/2; 1; m), with a = 1/2 for K and -1/2 for E.
"""

import math
from typing import Any

from rules._internal import as_one_operation
from rules.authoring import Array, Numeric, elementwise, namespace
from rules.special.evaluation import evaluate, horner, is_single, require_real


@elementwise(lambda y, m: _derivative(m, a=0.5, n=1))
def ellipk(m: Numeric, /) -> Numeric:
    """K(m), the integral of 1 / √(1 - m sin² t) from 0 to π/2, for real input.

    The slope is (E - (1 - m) K) / (2 m (1 - m)), in a form that does not cancel: it is π/8 at 0.
    Every order exists, and nothing runs on the host. All are infinite at m = 1, and NaN beyond.
    """
    require_real("ellipk", m)
    return evaluate(_run, m, a=0.5, n=0)


@elementwise(lambda y, m: _derivative(m, a=-0.5, n=1))
def ellipe(m: Numeric, /) -> Numeric:
    """E(m), the integral of √(1 - m sin² t) from 0 to π/2, for real input.

    The slope is (E - K) / (2 m), in a form that does not cancel: it is -π/8 at 0. Every order
    exists, and nothing runs on the host. At m = 1 the value is 1 and the slope -inf. Beyond, both
    are NaN.
    """
    require_real("ellipe", m)
    return evaluate(_run, m, a=-0.5, n=0)


@elementwise(lambda y, m, *, a, n: _derivative(m, a=a, n=n + 1))
def _derivative(m: Numeric, *, a: float, n: int) -> Numeric:
    return evaluate(_run, m, a=a, n=n)


def _run(m: Array, **options: Any) -> Array:
    return as_one_operation(_kernel, _like, m, **options)


def _like(m: Array, **options: Any) -> Array:
    return m + m


def _by_means(m: Array, c: Numeric, s: Numeric) -> Array:
    """The integral of (c cos² t + s sin² t) / √(p² cos² t + q² sin² t), for p = 1 and q² = 1 - m.

    Gauss's transformation takes p and q to their means and keeps the integral. Nothing cancels.
    """
    xp = namespace(m)
    p, q = 1, xp.sqrt(1 - m)
    for _ in range(9 if is_single(m) else 13):
        total = p + q
        c, s = c / 2 + s / 2, c * (q / total) + s * (p / total)
        p, q = total / 2, xp.sqrt(p * q)
    return (c / 2 + s / 2) / p * (math.pi / 2)


def _by_series(m: Array, a: float, n: int) -> Array:
    """The n-th derivative, for |m| < 1/4."""
    coefficients = [math.pi / 2]
    for k in range(30 + 4 * n):
        coefficients.append(coefficients[-1] * (a + k) * (0.5 + k) / (k + 1) ** 2)
    return horner([c * math.perm(k, n) for k, c in enumerate(coefficients)][n:], m)


def _kernel(m: Array, a: float, n: int) -> Array:
    """Orders beyond the first follow from the hypergeometric equation, which is singular at 0."""
    xp, is_first_kind = namespace(m), a > 0
    if n != 1:
        y = before = _by_means(m, 1, 1 if is_first_kind else 1 - m)
    if n:
        y = _by_means(m, 0.5, 0) / (1 - m) if is_first_kind else _by_means(m, 0, -0.5)
    for k in range(n - 1):
        rise = (a + k) * (0.5 + k) * before / m + (a + 1.5 + 2 * k - (k + 1) / m) * y
        before, y = y, rise / (1 - m)
    if n > 1:
        y = xp.where(xp.abs(m) < 0.25, _by_series(m, a, n), y)
    at_one, far_left = (a * math.inf, 0) if n or is_first_kind else (1, math.inf)
    return xp.where(m == 1, at_one, xp.where(m == -math.inf, far_left, y))
