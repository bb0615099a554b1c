"""Products whose factors, or partial products, may leave the floating-point range.

An exponent here is a whole number, held in a real floating array.
"""

import math

from rules.backends import like, namespace
from rules.backends.arrays import Array


def times_power_of_two(x: Array, e: Array) -> Array:
    """x 2^e, exact unless the result is out of range."""
    xp = namespace(x)
    # Three normal powers of two reach from the least subnormal to overflow.
    limit = 3.0 * (math.frexp(xp.finfo(x.dtype).max)[1] - 4)
    # XLA would multiply constant powers together first, so they are made to depend on x.
    two, e = like(2.0, x), xp.where(x == 0, 0, xp.clip(e, -limit, limit))
    third = xp.trunc(e / 3)
    power = two**third
    return x * power * power * two ** (e - 2 * third)


def log2_size(x: Array) -> Array:
    """log2|x|, and 0 where that is not finite."""
    xp = namespace(x)
    sizes = xp.log2(xp.abs(x))
    return xp.where(xp.isfinite(sizes), sizes, 0)
