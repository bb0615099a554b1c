"""Logarithms of the gamma and beta densities, of which most distributions here are made.

With large shapes the textbook's terms cancel near the mean, which in float32 leaves no digit at a
shape of a million. There the large terms of Stirling's series are cancelled in the formula.
"""

import math

from rules import base, special
from rules.authoring import Array
from rules.special.gamma_kernels import stirling_remainder
from rules.stats.arguments import all_set, finite

LOG_2PI = math.log(2 * math.pi)
_LARGE = 20


def log_gamma_density(a: Array, x: Array) -> Array:
    """The logarithm of x^(a-1) exp(-x) / Γ(a)."""
    plain = special.xlogy(a - 1, x) - x - special.gammaln(a)
    central = (a > _LARGE) & (abs(x - a) < a / 2)
    if all_set(~central):
        return plain
    a, x = base.where(central, a, _LARGE), base.where(central, x, _LARGE)
    spread = (a - 1) * base.log1p((x - a) / a) - (x - a)
    return base.where(central, spread - (base.log(a) + LOG_2PI) / 2 - stirling_remainder(a), plain)


def log_power(c: Array, x: Array, y: Array) -> Array:
    """c log x, from the lesser of x and y = 1 - x."""
    low = x <= y
    return special.xlogy(c, base.where(low, x, 1)) + special.xlog1py(c, base.where(low, 0, -y))


def log_beta_density(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The logarithm of x^(a-1) y^(b-1) / B(a, b), where y = 1 - x."""
    plain = log_power(a - 1, x, y) + log_power(b - 1, y, x) - special.betaln(a, b)
    gap = abs(b * x - a * y)
    central = (a > _LARGE) & (b > _LARGE) & (gap < a / 2) & (gap < b / 2) & finite(a + b)
    if all_set(~central):
        return plain
    a, b = base.where(central, a, _LARGE), base.where(central, b, _LARGE)
    gap = b * base.where(central, x, 0.5) - a * base.where(central, y, 0.5)
    spread = (a - 1) * base.log1p(gap / a) + (b - 1) * base.log1p(-gap / b)
    height = (base.log(a + b) + base.log1p(a / b) + base.log1p(b / a) - LOG_2PI) / 2
    remainders = stirling_remainder(a + b) - stirling_remainder(a) - stirling_remainder(b)
    return base.where(central, spread + height + remainders, plain)
